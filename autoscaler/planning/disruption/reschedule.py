"""Takes the pods off some nodes in the plan's simulation, and finds them room on others."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import count

import numpy as np

from autoscaler.cluster.keys import ZONE
from autoscaler.cluster.pods import Pod
from autoscaler.cluster.snapshot import Ints
from autoscaler.planning import reasons
from autoscaler.planning.disruption.candidates import needs_room
from autoscaler.planning.disruption.headroom import buffer_in_the_way
from autoscaler.planning.model import Grow, NodeState, Offering, Placement, Situation
from autoscaler.planning.reasons import Reason
from autoscaler.scheduling.columns import every
from autoscaler.scheduling.packing import Batch, batches
from autoscaler.scheduling.reserved import place_as_planned

Rows = dict[str, int]
"""By pod key, the row that it was placed on."""
Places = Mapping[str, str | int]

# Pods go to the first host that takes them, so the filters seldom need to see more than these.
_FIRST_HOSTS = 32
_MOST_CREATED_FALLBACKS = 8


class Rescheduler:
    """Moves pods in the plan's simulation, in which it counts the room of expendable pods as free."""

    def __init__(
        self,
        situation: Situation,
        orders: Iterable[Grow],
        closed: Collection[str] = (),
        avoided: Collection[str] = (),
    ) -> None:
        """`closed` names the nodes that are about to go, and `avoided` those too that will go later."""
        self._situation = situation
        self._sim = situation.sim
        situation.drop_expendable_pods()
        situation.upcoming.complete(orders)
        rows, nodes = situation.snapshot.rows, situation.snapshot.nodes
        ready = [n for n, state in situation.fleet.states.items() if state is NodeState.READY and n in nodes]
        if unmatched := _may_be_upcoming(situation):
            ready = [name for name in ready if name not in unmatched]
        self.last_resort: Ints = np.array(
            [rows[name] for name in ready if name in avoided and name not in situation.unhealthy], np.int64
        )
        """The rows of the avoided nodes that work. A pod that goes there is moved twice."""
        ready = [name for name in ready if name not in closed]
        self.ready: Ints = np.array([rows[name] for name in ready], np.int64)
        """The rows of the ready nodes that are not closed. Pods are placed on none that is leaving."""
        unneeded = situation.memory.unneeded_since
        staying = sorted(name for name in ready if not (name in unneeded and nodes[name].soft_tainted))
        self.staying: Ints = np.array([rows[name] for name in staying], np.int64)
        """Those of `ready` that do not carry the soft taint for being unneeded."""

    def reschedule(
        self,
        nodes: Iterable[str],
        hosts: Iterable[Ints],
        planned: Places | None = None,
        new_rows: Sequence[int] = (),
        *,
        in_order: bool = False,
    ) -> tuple[Rows, list[Batch]]:
        """Taint these nodes and move their pods. Returns where they went, and those that found no room.

        Each pod tries its `planned` destination, which is a node or an index into `new_rows`, and then each
        array of `hosts`. There it takes the gap that suits it best or, with `in_order`, the first.
        """
        waiting = self.remove_pods(nodes)
        placed = self._place_as_planned(waiting, planned, new_rows) if planned else {}
        for rows in hosts:
            placed |= self.place(waiting, rows, in_order=in_order)
        return placed, [batch for batch in waiting if batch.pods]

    def try_with_new_nodes(
        self,
        nodes: Sequence[str],
        hosts: Iterable[Ints],
        choose: Callable[[list[Batch]], Sequence[Offering] | Reason],
        planned: Places | None = None,
        always: bool = False,
    ) -> Placement | Reason:
        """Where the pods would go if these nodes were deleted, or replaced. It changes nothing.

        `choose` gives the offerings that hold the pods which fit on no host, the best first. As many nodes
        of that one are bought as it takes; with `always`, one even if all fit.
        """
        with self._sim.trial():
            self.open_empty_zones(nodes)
            placed, left = self.reschedule(nodes, hosts, planned)
            if self.place(left, np.fromiter(self._situation.upcoming.groups, np.int64)):
                return reasons.NeedsStartingNode()
            if not (left or always):
                return self.placement(placed, {})
            offerings = choose(left)
            if isinstance(offerings, Reason):
                return offerings
            bought: dict[int, Offering] = {}
            while not bought or any(batch.pods for batch in left):
                bought[row := self.add(offerings[0])] = offerings[0]
                if not (found := self.place(left, np.array([row]))) and any(batch.pods for batch in left):
                    return reasons.NoReplacementFits(next(batch.pods[0].key for batch in left if batch.pods))
                placed |= found
            fallbacks = self._fallbacks(offerings[1:]) if len(bought) == 1 else ()
            return replace(self.placement(placed, bought), fallbacks=fallbacks)

    def _fallbacks(self, offerings: Sequence[Offering]) -> tuple[Offering, ...]:
        """A catalogue has hundreds, and each that is tried creates a group."""
        groups, created = self._situation.fleet.groups, count()
        return tuple(
            e for e in offerings if not groups[e.group].origin or next(created) < _MOST_CREATED_FALLBACKS
        )

    def no_room(self, pod: Pod) -> Reason:
        """For a pod that found none. It names the volume or the gang that pins it, or the device it lacks."""
        others = self.ready[self.ready != self._sim.snapshot.rows.get(pod.node, -1)]
        if held := buffer_in_the_way(self._situation, pod, others):
            return held
        if not len(others):
            return reasons.NoRoomElsewhere(pod.key)
        gang = str(self._sim.snapshot.confined.get(pod.key, ""))
        return reasons.NoRoomElsewhere(
            pod.key, self._sim.mounts.obstacle(pod, others), self._lacks(pod, others), gang
        )

    def _lacks(self, pod: Pod, rows: Ints) -> str:
        """Why none of these rows has its devices, if so. It tells of one that would if they were free."""
        devices = self._sim.devices
        if not (needs := devices.needs(pod)):
            return ""
        with self._sim.trial():
            self.remove_pods([pod.node] if pod.node else [])  # the last to leave frees a claim
            if devices.room(needs, rows, 1).any():
                return ""
            row = int(rows[devices.offered(needs, rows).argmax()])
            return f"on {self._sim.node(row).name}, {devices.complaint(needs, row)}"

    def placement(self, placed: Rows, bought: Mapping[int, Offering]) -> Placement:
        """The same in terms that outlast this simulation. `bought` is by row."""
        index = {row: number for number, row in enumerate(bought)}
        places = {key: index.get(row, self._sim.node(row).name) for key, row in placed.items()}
        return Placement(places, tuple(bought.values()))

    def add(self, offering: Offering) -> int:
        return self._sim.add_nodes(offering.template_node, 1)[0]

    def remove_pods(self, nodes: Iterable[str]) -> list[Batch]:
        """Taint these nodes, and take off them the pods that need room elsewhere."""
        sim, pods = self._sim, []
        for name in nodes:
            row = sim.snapshot.rows[name]
            sim.set_leaving(row)
            for pod in sim.pods_on(row):
                if needs_room(self._situation, pod):
                    sim.unplace(pod, row)
                    pods.append(pod)
        return batches(sim, pods)

    def open_empty_zones(self, nodes: Iterable[str]) -> None:
        """For the spread of these nodes' pods, a zone that a group can reach counts even with no node."""
        sim = self._sim
        pods = (pod for name in nodes for pod in sim.snapshot.pods_on(name) if pod.shape.spread)
        rules = (rule for pod in pods if needs_room(self._situation, pod) for rule in pod.shape.spread)
        if any(rule.key == ZONE for rule in rules):
            present = set(sim.domains(ZONE)[sim.alive].tolist())
            for template_node, row in sim.template_nodes.items():
                if (zone := int(sim.columns.codes(ZONE)[row])) and zone not in present:
                    present.add(zone)
                    sim.add_nodes(template_node, 1)

    def place(self, waiting: Sequence[Batch], rows: Ints, *, in_order: bool = False) -> Rows:
        """As many as fit. They are taken out of their batches."""
        if not (len(rows) and any(batch.pods for batch in waiting)):
            return {}
        rows = rows.compress(~self._sim.leaving.take(rows))
        free = np.ascontiguousarray(self._sim.free.take(rows, axis=0).T)  # never less room than there is

        def settle(batch: Batch) -> Rows:
            demand = batch.demand
            roomy = rows.compress(every(free[column] >= demand.amounts[column] for column in demand.columns))
            hosts = self.open_to(batch, roomy)
            found = []
            if not in_order:
                hosts = self._best_gaps_first(batch, hosts)
            if len(hosts) > _FIRST_HOSTS and (len(batch.pods) == 1 or demand.needs_only_room):
                found = batch.settle(hosts[:_FIRST_HOSTS])
            if batch.pods:
                found += batch.settle(hosts)
            return {pod.key: row for pod, row in found}

        return _until_settled(waiting, settle)

    def open_to(self, batch: Batch, rows: Ints) -> Ints:
        """The room of expendable pods is only for pods that may preempt them."""
        if self._sim.unsimulated(batch.demand.pod):
            return rows[:0]
        contested = () if batch.demand.shape.preempts else self._situation.rows_with_expendable_pods
        return rows[~np.isin(rows, contested)] if contested else rows

    def _place_as_planned(self, waiting: Sequence[Batch], planned: Places, new_rows: Sequence[int]) -> Rows:
        situation = self._situation

        def row_of(place: str | int | None) -> int | None:
            if isinstance(place, int):
                return new_rows[place] if place < len(new_rows) else None
            row = situation.snapshot.rows.get(place or "")
            is_ready = situation.fleet.states.get(place or "") is NodeState.READY
            is_ready &= place not in situation.unhealthy
            return row if is_ready and not self._sim.leaving[row] else None

        def settle(batch: Batch) -> Rows:
            sent = defaultdict(list)
            for pod in batch.pods:
                if (row := row_of(planned.get(pod.key))) is not None:
                    sent[row].append(pod)
            usable = self.open_to(batch, np.fromiter(sent, np.int64)).tolist()
            found, _ = place_as_planned(batch, {row: sent[row] for row in usable})
            placed = {pod.key: row for pod, row in found}
            batch.pods = [pod for pod in batch.pods if pod.key not in placed]
            return placed

        return _until_settled(waiting, settle)

    def _best_gaps_first(self, batch: Batch, rows: Ints) -> Ints:
        """The gaps that are shaped most like the pod come first, so that no core is left without memory."""
        demand, sim = batch.demand, self._sim
        rows = rows[(sim.free[rows][:, demand.columns] >= demand.amounts[demand.columns]).all(axis=1)]
        if len(rows) < 2:
            return rows
        scale = np.maximum(sim.allocatable[sim.origin[rows], :2].sum(axis=0), 1)
        gaps = sim.free[rows, :2] / scale
        likeness = gaps @ (demand.amounts[:2] / scale) / np.maximum(np.linalg.norm(gaps, axis=1), 1e-18)
        return rows[np.argsort(-likeness, kind="stable")]


def _may_be_upcoming(situation: Situation) -> set[str]:
    """The new nodes that no refresh has matched to a group yet. Their room may be counted as upcoming."""
    fleet, nodes = situation.fleet, situation.snapshot.nodes
    waits = [group.options.max_node_provision_time for group in fleet.groups.values() if group.upcoming]
    unmanaged = nodes.keys() - fleet.members.keys() if waits else ()
    return {name for name in unmanaged if situation.now - nodes[name].created < max(waits)}


def _until_settled(waiting: Sequence[Batch], settle: Callable[[Batch], Rows]) -> Rows:
    """Settle each batch, and go back to those for which the others' pods may have opened a node."""
    placed: Rows = {}
    while waiting:
        before = len(placed)
        for batch in waiting:
            if batch.pods:
                placed |= settle(batch)
        waiting = [batch for batch in waiting if batch.pods and batch.follows_others and len(placed) > before]
    return placed
