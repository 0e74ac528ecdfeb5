"""Checks of the permissions that pools with a pattern need."""

from collections.abc import Iterator, Mapping

from nodegroups import Check, CloudError, Origin, Verdict
from providers.aws._api import Api
from providers.aws._endpoint_checks import ON_DEMAND_PRICES, SPOT_PRICES, Read
from providers.aws._fleet_driver import TERMINATE_INSTANCES
from providers.aws._fleet_listing import DESCRIBE_INSTANCES
from providers.aws._fleet_orders import CREATE_FLEET
from providers.aws._node_class.checks import TEMPLATE_WRITES
from providers.aws._node_class.source import NodeClassSource
from providers.aws._offerings import DESCRIBE_OFFERINGS
from providers.aws._policy_checks import NEVER_REMOVED, judge, principal_arn, simulate, unchecked
from providers.aws._reservations import DESCRIBE_RESERVATIONS
from providers.aws._source import LaunchSource

_NO_OFFERINGS, _NO_LAUNCH = "a pool has no offerings", "a pool cannot buy machines"
_PASS_ROLE = "iam:PassRole"
# The kind of resource that each is tried on, and what its denial costs.
_WRITES = {
    CREATE_FLEET: ("fleet", _NO_LAUNCH),
    "ec2:RunInstances": ("instance", _NO_LAUNCH),
    "ec2:CreateTags": ("instance", _NO_LAUNCH),
    TERMINATE_INSTANCES: ("instance", NEVER_REMOVED),
}


def fleet_reads(*, prices: bool) -> Iterator[Read]:
    yield Read(DESCRIBE_INSTANCES, {"MaxResults": 5}, "created groups are not seen", Verdict.FAILED)
    for action in (DESCRIBE_OFFERINGS, "ec2:DescribeInstanceTypes", "ec2:DescribeSubnets"):
        yield Read(action, {"MaxResults": 5}, _NO_OFFERINGS, Verdict.FAILED)
    yield Read("ec2:DescribeImages", {"Owners": ["self"]}, _NO_OFFERINGS, Verdict.FAILED)
    yield Read(DESCRIBE_RESERVATIONS, {"MaxResults": 5}, "capacity reservations are not filled first")
    if prices:
        yield from (ON_DEMAND_PRICES, SPOT_PRICES)


def check_fleet_writes(
    api: Api, cluster: str, sources: Mapping[tuple[str, str], LaunchSource]
) -> Iterator[Check]:
    """By IAM's simulation, with the tags of each pool's machines."""
    if not sources:
        return
    try:
        principal = principal_arn(api)
        _, partition, _, _, account, *_ = principal.split(":")
        for (pool, name), source in sources.items():
            origin = Origin(cluster=cluster, pool=pool, pattern=name, machine_type="m5.large")
            tags = {**source.tags, **origin.tags()}
            context = {"ec2:CreateAction": "CreateFleet"}
            for prefix in ("aws:RequestTag/", "ec2:ResourceTag/"):
                context |= {prefix + key: value for key, value in tags.items()}
            writes = _WRITES | (TEMPLATE_WRITES if isinstance(source, NodeClassSource) else {})
            for action, (kind, without) in writes.items():
                arn = f"arn:{partition}:ec2:{api.region}:{account}:{kind}/*"
                for result in simulate(api, principal, [action], arn, tags, context):
                    yield judge(result, without, f"the machines of pool {pool}")
        yield from _check_pass_role(api, principal)
    except CloudError as error:
        yield from unchecked([*_WRITES, _PASS_ROLE], error)


def _check_pass_role(api: Api, principal: str) -> Iterator[Check]:
    """A launch template names only the instance profile, and to learn its role takes another permission."""
    subject = f"permission for {_PASS_ROLE}"
    for result in simulate(
        api, principal, [_PASS_ROLE], "*", {}, {"iam:PassedToService": "ec2.amazonaws.com"}
    ):
        if result["EvalDecision"] == "allowed":
            yield Check(subject, Verdict.PASSED, "by IAM's simulation")
        else:
            remedy = f"Make sure that the IAM policy allows {_PASS_ROLE} on the role of the nodes."
            yield Check(subject, Verdict.NOT_CHECKED, "it is not allowed for every role", remedy)
