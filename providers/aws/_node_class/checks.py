"""The further permissions that node classes need, for `doctor` to try."""

from collections.abc import Iterator, Sequence
from functools import partial

from nodegroups import BadConfiguration, Pattern, Verdict
from providers.aws._endpoint_checks import Read
from providers.aws._node_class.launch_templates import CREATE_TEMPLATE, DELETE_TEMPLATE, DESCRIBE_TEMPLATES
from providers.aws._node_class.lookups import (
    DESCRIBE_CLUSTER,
    DESCRIBE_SECURITY_GROUPS,
    GET_PARAMETER,
    GET_PROFILE,
)
from providers.aws._node_class.parsing import parse
from providers.aws._node_class.spec import KIND

TEMPLATE_WRITES = {
    CREATE_TEMPLATE: ("launch-template", "a pool cannot buy machines"),
    DELETE_TEMPLATE: ("launch-template", "empty groups and their launch templates pile up"),
}
_PUBLIC_PARAMETER = "/aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-x86_64"


def node_class_reads(patterns: Sequence[Pattern], cluster: str) -> Iterator[Read]:
    needed = partial(Read, without="a node class gives no machines", verdict=Verdict.FAILED)
    for manifest in (each.node_class for each in patterns if cluster):
        if not manifest or manifest.get("kind") != KIND:
            continue
        yield needed(DESCRIBE_CLUSTER, {"name": cluster})
        yield from (
            needed(each, {"MaxResults": 5}) for each in (DESCRIBE_SECURITY_GROUPS, DESCRIBE_TEMPLATES)
        )
        try:
            node_class = parse(manifest)
        except BadConfiguration:
            continue  # its catalogue says why
        if node_class.spec.role:
            yield needed(GET_PROFILE, {"InstanceProfileName": node_class.profile})
        names = [term.ssm_parameter for term in node_class.spec.ami_selector_terms if term.ssm_parameter]
        for name in [_PUBLIC_PARAMETER] if node_class.alias else names:
            yield needed(GET_PARAMETER, {"Name": name})
