"""Turns a pattern whose node class is an EC2NodeClass into a launch source."""

from collections.abc import Sequence

from nodegroups import BadConfiguration, Context, GroupState, Pattern, Taint
from providers.aws._api import Api
from providers.aws._asg import Asg
from providers.aws._node_class.images import resolve_images
from providers.aws._node_class.joining import kubelet_labels
from providers.aws._node_class.launch_templates import LaunchTemplates
from providers.aws._node_class.lookups import Lookups
from providers.aws._node_class.parsing import parse
from providers.aws._node_class.source import MOST_USER_DATA, NodeClassSource, too_long
from providers.aws._node_class.spec import (
    CLUSTER_TAG,
    CUSTOM,
    KIND,
    OWNER_TAG,
    POOL_TAG,
    NodeClass,
    class_name,
)

_UNREGISTERED = "karpenter.sh/unregistered"


class NodeClassSources:
    """The `SourceReader` for EC2NodeClasses."""

    def __init__(self, context: Context, api: Api) -> None:
        self._cluster, self._clock, self._region = context.cluster_name, context.clock, api.region
        self.lookups = Lookups(api, context.clock)
        self.templates = LaunchTemplates(api, context.clock, context.cluster_name)

    def read(self, pattern: Pattern, group: GroupState[Asg] | None) -> NodeClassSource | None:
        manifest = pattern.node_class
        if manifest is None or manifest.get("kind") != KIND:
            return None
        name = class_name(manifest)
        if not self._cluster:
            raise BadConfiguration(f"{name} needs the name of the EKS cluster. Pass --cluster-name.")
        try:
            return self._resolve(name, parse(manifest), pattern)
        except BadConfiguration as error:
            raise BadConfiguration(f"{name}: {error}") from None

    def _resolve(self, name: str, node_class: NodeClass, pattern: Pattern) -> NodeClassSource:
        spec, lookups, is_custom = node_class.spec, self.lookups, node_class.family == CUSTOM
        taints = _custom_taints(spec.user_data, pattern) if is_custom else _all_taints(pattern)
        cluster = lookups.cluster(self._cluster)
        if cluster is None and (node_class.alias or not is_custom):
            raise BadConfiguration(
                f"EKS has no cluster {self._cluster!r} in {self._region}. Check --cluster-name. "
                "Outside EKS, use the amiFamily Custom, and no alias."
            )
        if spec.role:
            lookups.require_role(node_class)
        # Karpenter's stock IAM policy allows only what has these three.
        own = {POOL_TAG: pattern.pool, CLUSTER_TAG: self._cluster, OWNER_TAG + self._cluster: "owned"}
        source = NodeClassSource(
            name=name,
            subnets=lookups.subnets(spec.subnet_selector_terms),
            tags=spec.tags | own,
            node_class=node_class,
            cluster=cluster,
            images=resolve_images(node_class, lookups, cluster.version if cluster else "", self._clock.now()),
            security_groups=lookups.security_groups(spec.security_group_selector_terms),
            labels={} if is_custom else kubelet_labels(pattern.labels),
            taints=taints,
            region=self._region,
            templates=self.templates,
        )
        if len(sample := source.user_data({}, max_pods=110)) > MOST_USER_DATA:
            raise BadConfiguration(too_long(sample))
        return source


def _all_taints(pattern: Pattern) -> Sequence[Taint]:
    """The API server refuses a node that has one key and effect twice."""
    return list(
        {(each.key, each.effect): each for each in (*pattern.startup_taints, *pattern.taints)}.values()
    )


def _custom_taints(user_data: str, pattern: Pattern) -> Sequence[Taint]:
    """Custom user data is passed on as it is. It registers the taints, or keeps pods off until we do."""
    taints = _all_taints(pattern)
    if _UNREGISTERED in user_data:
        return taints
    if lacking := next((taint for taint in taints if taint.key not in user_data), None):
        raise BadConfiguration(
            f"its amiFamily is Custom, and spec.userData does not name the NodePool's taint {lacking}. "
            f"Have the kubelet register with it, or with {_UNREGISTERED}:NoExecute."
        )
    return taints
