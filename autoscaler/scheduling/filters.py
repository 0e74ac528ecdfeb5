"""kube-scheduler's filters, each a mask over rows for one class of pods."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from autoscaler.cluster import keys, wire
from autoscaler.cluster.classes import PodClass
from autoscaler.cluster.pods import Pod
from autoscaler.cluster.resources import PODS
from autoscaler.cluster.selectors import ANY_NODE, NodeSelector, tolerates
from autoscaler.cluster.snapshot import Ints, Mask
from autoscaler.scheduling import topology
from autoscaler.scheduling.claims import VolumeNeeds
from autoscaler.scheduling.columns import every
from autoscaler.scheduling.devices.needs import NO_NEEDS
from autoscaler.scheduling.simulation import Simulation

# Up to this many rows, it is quicker to look each up than to go through a whole column.
_FEW = 256
_CORDON = wire.Taint(keys.UNSCHEDULABLE_TAINT, effect="NoSchedule")


class Demand:
    """What some pods ask of a node in one simulation: their class, volumes, devices and gang's domain."""

    def __init__(self, sim: Simulation, pod: Pod) -> None:
        self.sim = sim
        self.pod_class: PodClass = sim.snapshot.classes.of(pod)
        self.pod, self.shape = pod, pod.shape
        self.volumes: VolumeNeeds = sim.mounts.claims.needs(pod)
        self.devices = sim.devices.needs(pod)
        self.confinement = sim.snapshot.confined.get(pod.key) if pod.node else None
        self.amounts = sim.snapshot.demand(pod.shape)
        self.columns: list[int] = self.amounts.nonzero()[0].tolist()
        self.repelled = topology.repelled_by(sim, self.pod_class)
        # A pod that runs is not moved on a guess. One that waits has nothing to lose.
        is_wary = pod.node and sim.snapshot.classes.with_unread_terms
        self.perhaps_repelled = topology.perhaps_repelled_by(sim, self.pod_class) if is_wary else {}
        self.filters = [each for each in FILTERS if each.applies(self)]

    @property
    def needs_only_room(self) -> bool:
        """Whether other pods matter to it only through the resources that they take."""
        return not self.confinement and [each for each in self.filters if not each.fixed] == [ROOM]

    def feasible(self, rows: Ints, *, ignoring: "Filter | None" = None) -> Ints:
        """Those of `rows` that pass every filter, in the order given."""
        for each in self.filters:
            if len(rows) and not each.implied and each is not ignoring:
                passes = each.passes(self, rows)
                rows = rows if passes.all() else rows.compress(passes)
        return rows

    def failed_filters(self, rows: Ints) -> dict[int, "Filter"]:
        """For each of `rows` that is ruled out, the first filter to do so."""
        found: dict[int, Filter] = {}
        for each in self.filters:
            if len(rows):
                passes = each.passes(self, rows)
                found |= dict.fromkeys(rows[~passes].tolist(), each)
                rows = rows[passes]
        return found

    def suits(self, rows: Ints) -> Mask:
        """Where it could run, given the right neighbours. Prototypes' rows may be asked about."""
        return every(each.passes(self, rows) for each in self.filters if each.fixed)

    def hopeless(self, rows: Ints) -> Mask:
        """Where evicting other pods cannot help."""
        return ~every(each.passes(self, rows) for each in self.filters if not each.resolvable)

    def lacking(self, row: int) -> list[str]:
        """The resources that this row is short of."""
        free = self.sim.free[row]
        return self.names(column for column in self.columns if free[column] < self.amounts[column])

    def names(self, columns: Iterable[int]) -> list[str]:
        """The resources that it asks for in these columns."""
        return [
            name
            for column in columns
            for name in self.sim.snapshot.resource_columns.names_in(column, self.shape)
        ]


@dataclass(frozen=True, eq=False)
class Filter:
    """One of kube-scheduler's filters, and how to word its rejection."""

    plugin: str
    """The scheduler's name for it."""
    resolvable: bool
    """Whether evicting other pods may help."""
    applies: Callable[[Demand], object]
    passes: Callable[[Demand, Ints], Mask]
    complaint: str | Callable[[Demand, int], str]
    implied: bool = False
    """Whether another rejects all that it does, so that it only tells hopeless rows from the rest."""
    follows_pods: bool = False
    """Whether other pods bear on it, though evicting them is not held to help."""

    @property
    def fixed(self) -> bool:
        """Whether its verdict is the same whatever pods run."""
        return not self.resolvable and not self.follows_pods

    def explain(self, demand: Demand, row: int) -> str:
        return self.complaint if isinstance(self.complaint, str) else self.complaint(demand, row)


def _nowhere(_: Demand, rows: Ints) -> Mask:
    return np.zeros(len(rows), bool)


def _by_origin(demand: Demand, mask: Mask, rows: Ints) -> Mask:
    if len(rows) > _FEW and mask.all():
        return np.ones(len(rows), bool)
    return mask.take(demand.sim.origin.take(rows))


def _selected(demand: Demand, selectors: Iterable[NodeSelector], rows: Ints) -> Mask:
    return every(_by_origin(demand, demand.sim.columns.matching(s), rows) for s in selectors)


def _in_gang_domain(demand: Demand, rows: Ints) -> Mask:
    assert demand.confinement
    return _selected(demand, [demand.confinement.nodes], rows)


def _tolerated(demand: Demand, rows: Ints) -> Mask:
    passes = _by_origin(demand, demand.sim.columns.tolerated(demand.shape.tolerations), rows)
    return (
        passes
        if tolerates(demand.shape.tolerations, topology.REMOVAL_TAINT)
        else passes & ~demand.sim.leaving.take(rows)
    )


def _untolerated(demand: Demand, row: int) -> str:
    taints = [t.key for t in demand.sim.node(row).taints if not tolerates(demand.shape.tolerations, t)]
    return f"untolerated taint {min(taints, default=keys.HARD_TAINT)}"


def _within(demand: Demand, amounts: Ints, rows: Ints, columns: Iterable[int]) -> Mask:
    considered = amounts if len(rows) > _FEW else amounts.take(rows, axis=0)
    fits = np.ones(len(considered), bool)
    for column in columns:
        fits &= considered[:, column] >= demand.amounts[column]
    return fits.take(rows) if considered is amounts else fits


def _large_enough(demand: Demand, rows: Ints) -> Mask:
    columns = [column for column in demand.columns if demand.sim.snapshot.resources[column] != PODS]
    return _within(demand, demand.sim.allocatable, demand.sim.origin[rows], columns)


def _shortage(demand: Demand, row: int) -> str:
    return (
        f"not enough {' or '.join('room for pods' if name == PODS else name for name in demand.lacking(row))}"
    )


def _ports_free(demand: Demand, rows: Ints) -> Mask:
    shape, sim = demand.shape, demand.sim

    def rivals() -> list[PodClass]:
        return [c for c in sim.snapshot.classes if c.shape.ports and c.shape.shares_a_port(shape)]

    free: Mask = np.equal(sim.count(shape.ports, rivals)[rows], 0)
    for origin, static in sim.static_ports.items():
        if static.shares_a_port(shape):
            free &= sim.origin[rows] != origin
    return free


def _volume_obstacle(demand: Demand, row: int) -> str:
    obstacle = demand.sim.mounts.obstacle(demand.pod, demand.sim.origin[[row]])
    return obstacle or "other claims take the free volumes there"


def _disks_free(demand: Demand, rows: Ints) -> Mask:
    mounts = demand.sim.mounts
    taken = any(mounts.in_use_anywhere(claim, demand.sim.alive) for claim in demand.volumes.single_use)
    disks = demand.volumes.disks
    rivals = [disk._replace(read_only=False) for disk in disks]
    rivals += (disk._replace(read_only=True) for disk in disks if not disk.read_only)
    free: Mask = np.equal(mounts.in_use(rivals, rows), 0)
    return free & (not taken)


def _needs_devices(demand: Demand) -> bool:
    return demand.devices is not NO_NEEDS


def _devices_offered(demand: Demand, rows: Ints) -> Mask:
    return demand.sim.devices.offered(demand.devices, rows)


def _devices_free(demand: Demand, rows: Ints) -> Mask:
    return demand.sim.devices.room(demand.devices, rows, 1) > 0


def _device_shortage(demand: Demand, row: int) -> str:
    return demand.sim.devices.complaint(demand.devices, row)


ROOM = Filter(
    "NodeResourcesFit",
    True,
    lambda _: True,
    lambda d, rows: _within(d, d.sim.free, rows, d.columns),
    _shortage,
)
# The scheduler preempts for no device: its dry run leaves the victims' claims allocated.
DEVICES = Filter(
    "DynamicResources", False, _needs_devices, _devices_free, _device_shortage, follows_pods=True
)
SKEW = Filter(
    "PodTopologySpread",
    True,
    lambda d: d.shape.spread,
    lambda d, rows: topology.Skew(d.sim, d.pod_class).admits(rows),
    "its topology spread would be too uneven",
)
UNREAD_TERMS = Filter(
    "InterPodAffinity",
    True,
    lambda d: d.perhaps_repelled,
    lambda d, rows: topology.others_anti_affinity(d.sim, d.perhaps_repelled, rows),
    lambda d, _: topology.why_perhaps_repelled(d.sim, d.perhaps_repelled),
)

# Those that no eviction can mend come first, so that the first that fails is the one worth telling.
FILTERS = [
    Filter("SchedulingGates", False, lambda d: d.shape.gated, _nowhere, "the pod has scheduling gates"),
    Filter("VolumeBinding", False, lambda d: d.volumes.problem, _nowhere, lambda d, _: d.volumes.problem),
    Filter(
        "NodeUnschedulable",
        False,
        lambda d: not tolerates(d.shape.tolerations, _CORDON),
        lambda d, rows: _by_origin(d, d.sim.columns.uncordoned, rows),
        "the node is cordoned",
    ),
    Filter("TaintToleration", False, lambda _: True, _tolerated, _untolerated),
    Filter(
        "NodeAffinity",
        False,
        lambda d: d.shape.nodes != ANY_NODE,
        lambda d, rows: _selected(d, [d.shape.nodes], rows),
        "node selector or affinity does not match",
    ),
    Filter("PodGroup", False, lambda d: d.confinement, _in_gang_domain, lambda d, _: str(d.confinement)),
    Filter(
        "NodeDeclaredFeatures",
        False,
        lambda d: d.shape.features,
        lambda d, rows: _by_origin(d, d.sim.columns.declaring(d.shape.features), rows),
        "the node lacks a feature that the pod uses",
    ),
    Filter("NodeResourcesFit", False, lambda _: True, _large_enough, _shortage, implied=True),
    Filter(
        "VolumeBinding",
        False,
        lambda d: d.volumes.nodes,
        lambda d, rows: _selected(d, d.volumes.nodes, rows),
        _volume_obstacle,
    ),
    Filter(
        "VolumeBinding",
        False,
        lambda d: d.volumes.open_claims,
        lambda d, rows: d.sim.mounts.bindable(d.volumes.open_claims, d.sim.origin[rows]),
        _volume_obstacle,
    ),
    Filter(
        "VolumeZone",
        False,
        lambda d: d.volumes.zones,
        lambda d, rows: _selected(d, d.volumes.zones, rows),
        _volume_obstacle,
    ),
    Filter(
        "PodTopologySpread",
        False,
        lambda d: d.shape.spread,
        lambda d, rows: topology.spread_labels(d.sim, d.pod_class, rows),
        "the node lacks a label that the pod spreads over",
    ),
    Filter(
        "InterPodAffinity",
        False,
        lambda d: d.shape.affinity,
        lambda d, rows: topology.affinity(d.sim, d.pod_class, rows),
        "no pod that it must be near is there",
        follows_pods=True,
    ),
    Filter("DynamicResources", False, _needs_devices, _devices_offered, _device_shortage, implied=True),
    DEVICES,
    Filter("NodePorts", True, lambda d: d.shape.ports, _ports_free, "a host port is taken"),
    ROOM,
    Filter(
        "VolumeRestrictions",
        True,
        lambda d: d.volumes.disks or d.volumes.single_use,
        _disks_free,
        lambda d, _: f"{d.volumes.exclusive} is in use by another pod",
    ),
    Filter(
        "NodeVolumeLimits",
        True,
        lambda d: d.volumes.own or d.volumes.shared,
        lambda d, rows: d.sim.mounts.room(d.volumes, rows, d.sim.origin[rows]) > 0,
        lambda d, row: d.sim.mounts.shortage(d.volumes, row, d.sim.origin[row]),
    ),
    SKEW,
    Filter(
        "InterPodAffinity",
        True,
        lambda d: d.shape.anti_affinity,
        lambda d, rows: topology.anti_affinity(d.sim, d.pod_class, rows),
        "a pod that it avoids is there",
    ),
    Filter(
        "InterPodAffinity",
        True,
        lambda d: d.repelled,
        lambda d, rows: topology.others_anti_affinity(d.sim, d.repelled, rows),
        "a pod that avoids it is there",
    ),
    UNREAD_TERMS,
]
