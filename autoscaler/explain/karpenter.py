"""Karpenter's nodes without a cloud: each NodePool may buy the kinds of machine that its cluster has now."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from autoscaler.cluster import keys
from autoscaler.cluster.karpenter import POOL_LABEL, is_well_known
from autoscaler.cluster.managers import KARPENTER, manager_of
from autoscaler.cluster.nodes import Node
from autoscaler.cluster.pools import InferredGroup
from autoscaler.cluster.snapshot import Snapshot
from nodegroups import (
    CapacityType,
    GroupState,
    Instance,
    InstanceState,
    NodeTemplate,
    Offering,
    Origin,
    Pattern,
    Refused,
)
from nodegroups._dumps import RecordedDriver

CLUSTER = "dump"
FROM_NODES = (
    "No cloud was asked, so a NodePool can buy only the types, zones and capacity types that Karpenter's "
    "nodes have, and no node class was checked. Add --cloud-provider to choose among all."
)
NOT_OURS = "Karpenter's nodes are not counted: only --karpenter-node-pools makes them ours."
NOT_READ = "The NodePools are not read. Add --karpenter-node-pools to plan with them."
NONE_FOUND = "No NodePool was found. Dump nodepools too, or allow list on them."
# Of the well-known labels, those that tell of a node's pool, class or state.
_OF_THE_NODE = re.compile(r"karpenter\.sh/.*|.*nodeclass|.*/capacity-reservation-.*")


class DumpedKarpenter(RecordedDriver[None]):
    """A `CreatingDriver` that only lists. `groups` are those of the other nodes."""

    def __init__(self, groups: Mapping[str, GroupState[None]], nodes: Sequence[Node]) -> None:
        alike: dict[Origin, list[Node]] = defaultdict(list)
        for node in nodes:
            alike[_origin(node)].append(node)
        adopted = {origin.name: _adopted(origin, own) for origin, own in alike.items()}
        super().__init__({**groups, **adopted})
        self._samples = {_on_sale(origin): own for origin, own in alike.items()}

    def use_patterns(self, patterns: Sequence[Pattern]) -> None:
        """Its nodes' labels tell their pools, so it needs no NodeClaims."""

    def read_offerings(self, pattern: Pattern, source: GroupState[None] | None) -> Sequence[Offering]:
        return list(self._offerings(pattern)) if source is None else []

    def created_group_id(self, origin: Origin) -> str:
        return origin.name

    def create(self, offering: Offering, pattern: Pattern, source: GroupState[None] | None) -> None:
        raise Refused("no group can be created from a dump")

    def destroy(self, group: GroupState[None]) -> None:
        raise Refused("no group can be deleted from a dump")

    def _offerings(self, pattern: Pattern) -> Iterator[Offering]:
        for origin, nodes in self._samples.items():
            like = _template(nodes)
            labels = {
                k: v for k, v in like.labels.items() if is_well_known(k) and not _OF_THE_NODE.fullmatch(k)
            }
            template = replace(like, labels={**labels, **pattern.labels}, taints=tuple(pattern.taints))
            yield Offering(origin=replace(origin, pool=pattern.pool), template=template)


def karpenter_nodes(snapshot: Snapshot) -> list[Node]:
    nodes = snapshot.nodes.values()
    return [node for node in nodes if node.labels.get(POOL_LABEL) and manager_of(node) == KARPENTER]


def _origin(node: Node) -> Origin:
    labels, kinds = node.labels, {each.value: each for each in CapacityType}
    return Origin(
        cluster=CLUSTER,
        pool=labels[POOL_LABEL],
        pattern=CLUSTER,
        version=Origin.ADOPTED,
        machine_type=labels.get(keys.INSTANCE_TYPE, node.name),
        zone=labels.get(keys.ZONE, ""),
        capacity_type=kinds.get(labels.get(keys.CAPACITY_TYPE, ""), CapacityType.ON_DEMAND),
    )


def _on_sale(origin: Origin) -> Origin:
    """What room a reservation has left is not in a dump, so more of its type are taken to be on demand."""
    kind = CapacityType.ON_DEMAND if origin.capacity_type is CapacityType.RESERVED else origin.capacity_type
    return replace(origin, pool="", version="", capacity_type=kind)


def _template(nodes: Sequence[Node]) -> NodeTemplate:
    return InferredGroup("", "", POOL_LABEL, nodes).template()


def _adopted(origin: Origin, nodes: Sequence[Node]) -> GroupState[None]:
    machines = [
        Instance(id=n.name, state=InstanceState.RUNNING, provider_id=n.provider_id or None, node_name=n.name)
        for n in nodes
    ]
    return GroupState(
        id=origin.name,
        min_size=0,
        max_size=len(nodes),
        target=len(nodes),
        instances=machines,
        native=None,
        template=_template(nodes),
        origin=origin,
    )
