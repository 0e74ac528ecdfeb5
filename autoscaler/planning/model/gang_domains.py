"""Which value of its topology key a gang keeps to, and which groups are sure to deliver that value."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from functools import cache

from autoscaler.cluster.keys import HOSTNAME, ZONE
from autoscaler.cluster.pod_group_refs import PodGroupRef
from autoscaler.cluster.pod_groups import Confinement, PodGroup
from autoscaler.cluster.pods import Pod
from autoscaler.cluster.selectors import NAME_FIELD, NodeSelector, Requirement, equal_to
from autoscaler.cluster.snapshot import Snapshot
from autoscaler.planning.model.fleet import Fleet, Group, NodeState

EACH_ITS_OWN = ("a value for each node",)


def running_members(snapshot: Snapshot) -> defaultdict[PodGroupRef, list[Pod]]:
    """By PodGroup, the pods that have a node and are not terminating."""
    bound = defaultdict(list)
    for pod in snapshot.pods.values():
        if (ref := pod.traits.pod_group) and pod.node and pod.deleted is None:
            bound[ref].append(pod)
    return bound


def topology_of(snapshot: Snapshot, fleet: Fleet, group: PodGroup, bound: Iterable[Pod]) -> tuple[str, str]:
    """Its topology key, and the value that these running members fix. Each is empty if there is none."""
    key = ZONE if group.needs_one_network and _has_zones(fleet) else group.topology_key
    if not key:
        return "", ""
    nodes = filter(None, (snapshot.nodes.get(pod.node) for pod in bound))
    return key, min(filter(None, (node.labels.get(key) for node in nodes)), default="")


def _has_zones(fleet: Fleet) -> bool:
    return any(each.zone for group in fleet.groups.values() for each in group.offerings)


def promised_value(snapshot: Snapshot, fleet: Fleet, group: Group, key: str) -> Hashable:
    """The value of this label that all of a group's next nodes will have. None if that is not sure.

    A label that no template has, such as a rack, is taken to be the same throughout a group of one zone,
    until its nodes show otherwise.
    """
    templates = [offering.node for offering in group.offerings]
    if key == HOSTNAME or any(node.labels.get(key) == node.name for node in templates):
        return EACH_ITS_OWN
    values = {node.labels.get(key) for node in templates}
    if len(values) != 1 or (values == {None} and len(templates) > 1):
        return None
    if None not in values and (key == ZONE or (group.declared and key in group.declared.labels)):
        return values.pop()
    nodes, states = snapshot.nodes, fleet.states
    known = (name for name in group.nodes if key in nodes[name].labels or states[name] is NodeState.READY)
    shown = {nodes[name].labels.get(key) for name in known}
    if shown:
        return shown.pop() if len(shown) == 1 else None
    return "the nodes of", group.id


def confinements(snapshot: Snapshot, fleet: Fleet) -> dict[str, Confinement]:
    """By pod key, where the successor of each running member of a gang with a topology key has to run."""
    if not snapshot.pod_groups.have_topology:
        return {}
    templates = frozenset(each.node.name for group in fleet.groups.values() for each in group.offerings)
    is_real = Requirement(NAME_FIELD, "NotIn", templates)

    @cache
    def templates_by_value(key: str) -> dict[Hashable, set[str]]:
        names: dict[Hashable, set[str]] = defaultdict(set)
        for group in fleet.groups.values():
            names[promised_value(snapshot, fleet, group, key)].update(e.node.name for e in group.offerings)
        return names

    @cache
    def nodes_with(key: str, value: str) -> NodeSelector:
        """A template node counts by what its group promises, whatever its own label says."""
        is_promised = Requirement(NAME_FIELD, "In", frozenset(templates_by_value(key).get(value, ())))
        return frozenset({equal_to({key: value}) | {is_real}, frozenset({is_promised})})

    found: dict[str, Confinement] = {}
    for ref, bound in running_members(snapshot).items():
        group = snapshot.pod_groups.find(ref)
        if group is None or (group.minimum <= 1 and len(bound) == 1):  # a lone pod takes its domain along
            continue
        key, value = topology_of(snapshot, fleet, group, bound)
        if value:
            confinement = Confinement(key, value, nodes_with(key, value))
            found |= {pod.key: confinement for pod in bound}
    return found
