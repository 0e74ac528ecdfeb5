"""Which groups are ours: those named by `--nodes`, and those that carry the discovery tags."""

from collections.abc import Iterator
from typing import Any

from nodegroups import BadConfiguration, CloudError, Context, NodesSpec
from providers.aws._api import DESCRIBE_GROUPS, Api
from providers.aws._asg import Asg

_PAGE = 100
_EXAMPLE = "asg:tag=k8s.io/cluster-autoscaler/enabled,k8s.io/cluster-autoscaler/CLUSTER"


class Discovery:
    def __init__(self, context: Context, api: Api) -> None:
        self._api = api
        self._tags = _wanted_tags(context)
        self.named: dict[str, NodesSpec] = {}
        for spec in context.nodes:
            if (first := self.named.setdefault(spec.name, spec)) != spec:
                raise BadConfiguration(f"--nodes={first} and --nodes={spec} disagree. Remove one of them.")
        self.is_used = bool(self.named or self._tags)
        if not (self.is_used or context.node_classes):
            raise BadConfiguration(
                "No Auto Scaling group is chosen. "
                f"Pass --nodes=MIN:MAX:NAME, or --node-group-auto-discovery={_EXAMPLE}."
            )

    def all(self) -> dict[str, Asg]:
        filters = [
            {"Name": f"tag:{key}", "Values": [value]} if value else {"Name": "tag-key", "Values": [key]}
            for key, value in self._tags.items()
        ]
        found = {asg.name: asg for asg in self._describe(Filters=filters)} if filters else {}
        names = [name for name in self.named if name not in found]
        for start in range(0, len(names), _PAGE):
            batch = self._describe(AutoScalingGroupNames=names[start : start + _PAGE])
            found |= {asg.name: asg for asg in batch}
        return found

    def one(self, name: str) -> Asg:
        if (asg := next(self._describe(AutoScalingGroupNames=[name]), None)) is None:
            raise self.missing(name)
        tagged = all(key in asg.tags and value in ("", asg.tags[key]) for key, value in self._tags.items())
        if not (tagged or name in self.named):
            raise BadConfiguration(f"{name} no longer carries the tags of --node-group-auto-discovery")
        return asg

    def missing(self, name: str) -> CloudError:
        return CloudError(
            f"{self._api.region} has no Auto Scaling group {name!r}. Check the name and AWS_REGION."
        )

    def _describe(self, **selection: Any) -> Iterator[Asg]:
        return map(Asg, self._api.items(DESCRIBE_GROUPS, "AutoScalingGroups", MaxRecords=_PAGE, **selection))


def _wanted_tags(context: Context) -> dict[str, str]:
    """The tags of all specs together, as the Cluster Autoscaler takes them. An empty value matches any."""
    tags: dict[str, str] = {}
    for spec, terms in zip(context.discovery, context.discovery_terms("asg", _EXAMPLE), strict=True):
        kind, first = terms[0] if terms else ("", "")
        pairs = [(key.strip(), value.strip()) for key, value in (first.partition("=")[::2], *terms[1:])]
        if kind != "tag" or not all(key for key, _ in pairs):
            raise BadConfiguration(
                f"--node-group-auto-discovery={spec!r} does not list tags. Write it like {_EXAMPLE}."
            )
        tags |= dict(pairs)
    return tags
