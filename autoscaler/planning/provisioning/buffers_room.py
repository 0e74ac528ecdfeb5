"""Finds room for the buffers' pods, once every other pod has taken or bought its own."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

from autoscaler.planning import reasons
from autoscaler.planning.model import (
    Grow,
    HeadroomMoves,
    Memory,
    NodeState,
    Plan,
    Situation,
    Stage,
    buffer_of,
    placed_headroom,
)
from autoscaler.planning.provisioning.buffers import asks, pods_of
from autoscaler.planning.provisioning.buffers_report import report
from autoscaler.planning.provisioning.misfits import limited_groups
from autoscaler.planning.provisioning.orders import Orders
from autoscaler.planning.provisioning.placer import PendingPodPlacer
from autoscaler.planning.reasons import Reason
from autoscaler.scheduling.packing import Batch, batches, settle_all
from autoscaler.scheduling.reserved import place_as_planned

_UNTOUCHED = (Stage.TAINTING, Stage.TAINTED, Stage.AWAITING, Stage.UNDOING)


@dataclass(frozen=True)
class HeadroomMemory:
    """By key, the node that each of the buffers' pods was on."""

    nodes: Mapping[str, str] = field(default_factory=dict)


class Headroom:
    """One plan's buffers. Their pods stay where they were, as if bound, until a real pod takes the room."""

    def __init__(self, situation: Situation) -> None:
        self._situation = situation
        self._asks = asks(situation)
        self.pods = [pod for ask in self._asks for pod in pods_of(situation, ask)]
        self._was_on = situation.memory.recall(HeadroomMemory).nodes
        self._why: Mapping[str, Reason] = {}  # by pod key
        self._yields: Reason | None = None

    def place(self, placer: PendingPodPlacer, orders: Orders) -> None:
        """Call it after all other pods. It queues in `placer` those that are not back on their nodes."""
        situation, self._why = self._situation, placer.reasons
        situation.drop_expendable_pods()
        unknown = {pod.key: what for pod in self.pods if (what := situation.sim.unsimulated(pod))}
        placer.reasons |= {key: reasons.NotSimulated(key, what) for key, what in unknown.items()}
        waiting = batches(situation.sim, (pod for pod in self.pods if pod.key not in unknown))
        given_up = self._give_way(placer, orders)
        placer.ready = ready = sorted(set(placer.ready) - given_up, key=self._preference)
        with self._untainted(tainted := [row for row in self._tainted() if row not in given_up]):
            self._return(waiting, self._was_on, {*ready, *tainted})
        self._return(waiting, situation.memory.recall(HeadroomMoves).destinations, set(ready))
        self._gather(ready)
        # Before any machine that was bought for them, or a ready node would go while that one is awaited.
        settle_all(waiting, np.array(ready, np.int64))
        if self._yields:
            settle_all(waiting, placer.rows)
        else:
            placer.enqueue(pod for batch in waiting for pod in batch.pods)

    def added_to(self, plan: Plan) -> Plan:
        """The plan of provisioning, with what it makes of the buffers."""
        if not self._asks:
            return plan
        situation, placed = self._situation, placed_headroom(self._situation)
        ready = ((pod, row) for pod, row in placed if row not in situation.upcoming.groups)
        memory = HeadroomMemory({pod.key: situation.sim.node(row).name for pod, row in ready})
        have_room = {pod.key for pod, _ in placed}
        lacking = (pod for pod in self.pods if pod.key not in have_room)
        why = {buffer_of(pod) or "": self._yields or self._why.get(pod.key) for pod in lacking}
        plan = replace(plan, grow=list(map(self._with_reason, plan.grow)))
        return plan + Plan(memory=Memory(parts=(memory,))) + report(situation, self._asks, placed, why)

    def _with_reason(self, grow: Grow) -> Grow:
        virtual = self._situation.snapshot.virtual
        buffers = Counter(buffer_of(virtual[key]) if key in virtual else None for key in grow.pods)
        if not buffers or None in buffers:
            return grow
        ((buffer, pods),) = buffers.most_common(1)
        return replace(grow, reason=reasons.BufferNeedsRoom(buffer or "", pods))

    def _is_idle(self, row: int) -> bool:
        """Whether it holds nothing but the buffers' pods, and those that come with a node."""
        return all(pod.is_daemon_or_mirror or buffer_of(pod) for pod in self._situation.sim.pods_on(row))

    def _preference(self, row: int) -> tuple[bool, bool, str]:
        """The room on a node that stays anyway costs nothing."""
        name = self._situation.sim.node(row).name
        return name in self._situation.memory.unneeded_since, self._is_idle(row), name

    def _tainted(self) -> Iterator[int]:
        """The rows of the leaving nodes whose commands have not passed validation.

        That moves the buffers' pods off them with the real ones, or else ends the command.
        """
        situation, fleet = self._situation, self._situation.fleet
        passed = {
            name for each in fleet.in_flight if each.evictable is not None for name in each.command.nodes
        }
        for name, leaving in fleet.leaving.items():
            works = fleet.states.get(name) is NodeState.READY and name not in situation.unhealthy
            is_untouched = leaving.stage in _UNTOUCHED and name not in fleet.notices and name not in passed
            if works and is_untouched and situation.sim.leaving[situation.snapshot.rows[name]]:
                yield situation.snapshot.rows[name]

    @contextmanager
    def _untainted(self, rows: Sequence[int]) -> Iterator[None]:
        for row in rows:
            self._situation.sim.set_leaving(row, False)
        yield
        for row in rows:
            self._situation.sim.set_leaving(row)

    def _return(self, waiting: Sequence[Batch], nodes: Mapping[str, str], usable: set[int]) -> None:
        """Place each pod on its node of `nodes`, if it still fits there."""
        rows = self._situation.snapshot.rows
        for batch in waiting if nodes else ():
            sent = defaultdict(list)
            for pod in batch.pods:
                if (row := rows.get(nodes.get(pod.key, ""), -1)) in usable:
                    sent[row].append(pod)
            placed = {pod.key for pod, _ in place_as_planned(batch, sent)[0]}
            batch.pods = [pod for pod in batch.pods if pod.key not in placed]

    def _gather(self, ready: Sequence[int]) -> None:
        """Empty each node that only the buffers keep, if their pods fit on other nodes that are in use."""
        sim, held = self._situation.sim, defaultdict(list)
        promised = self._situation.fleet.destinations
        ready = [row for row in ready if sim.node(row).name not in promised]
        for pod, row in placed_headroom(self._situation):
            held[row].append(pod)
        idle = set(filter(self._is_idle, ready))
        unneeded = self._situation.memory.unneeded_since
        in_use = (row for row in ready if row in held or row not in idle)
        hosts = np.array([row for row in in_use if sim.node(row).name not in unneeded], np.int64)
        hopeless: set[frozenset[tuple[str | None, int]]] = set()
        for row in sorted(idle & held.keys(), key=lambda row: (len(held[row]), sim.node(row).name)):
            pods = list(filter(buffer_of, sim.pods_on(row)))
            if (load := frozenset(Counter(map(buffer_of, pods)).items())) in hopeless:
                continue
            mark, others = sim.mark(), hosts[hosts != row]
            for pod in pods:
                sim.unplace(pod, row)
            if len(settle_all(batches(sim, pods), others)) == len(pods):
                hosts = others
            else:
                sim.undo(mark)
                hopeless.add(load)

    def _give_way(self, placer: PendingPodPlacer, orders: Orders) -> set[int]:
        """The rows of idle nodes whose removal would let a real pod buy within the cluster's limits."""
        situation, blocked = self._situation, dict[tuple[str, int], str]()
        real = (each for each in placer.reasons.items() if each[0] not in situation.snapshot.virtual)
        for key, why in {id(why): (key, why) for key, why in real}.values():
            short, why = (why.short, why.cause) if isinstance(why, reasons.GangShort) else (1, why)
            blocked |= {(group, short): key for group in limited_groups(why)}
        if not blocked:
            return set()
        purchases, idle = orders.purchases, self._removable_idle_nodes()
        for (group_id, short), key in blocked.items():
            group = situation.fleet.groups[group_id]
            one = purchases.share(group.offerings[0])
            # A gang's trial has used what the limits leave, and given it back. A node for each member that
            # is still short may be too many, but with too few the buffers would give way in vain, for ever.
            nodes = purchases.limits.room_for(one) + short
            if purchases.size(group_id) + nodes > group.max_size:
                continue
            needed = {limit: amount * nodes for limit, amount in one.items()}
            limits, rows = purchases.limits.copy(), set()
            for name in self._of_no_use(key, idle, placer):
                share = limits.share(situation.snapshot.nodes[name], situation.fleet.group_of(name))
                if any(map(share.get, limits.exceeded(needed))):
                    limits.take({limit: -amount for limit, amount in share.items()})
                    rows.add(situation.snapshot.rows[name])
            if not limits.exceeded(needed):
                self._yields = reasons.YieldsToPod(key)
                return rows
        return set()

    def _of_no_use(self, key: str, names: list[str], placer: PendingPodPlacer) -> list[str]:
        """This pod's gang has counted the nodes that its members fill, and would be shorter without them."""
        sim, snapshot, why = self._situation.sim, self._situation.snapshot, placer.reasons[key]
        if not (names and isinstance(why, reasons.GangShort)):
            return names
        members = (pod for pod in snapshot.unbound.values() if placer.reasons.get(pod.key) is why)
        idle = [snapshot.rows[name] for name in reversed(names)]
        rows = np.array([*sorted({*placer.rows.tolist()} - {*idle}), *idle], np.int64)
        with sim.trial():
            used = {row for _, row in settle_all(batches(sim, members), rows)}
        return [name for name in names if snapshot.rows[name] not in used]

    def _removable_idle_nodes(self) -> list[str]:
        """Those that are on their way out come first, and then those that no buffer has used."""
        situation, fleet, used = self._situation, self._situation.fleet, set(self._was_on.values())
        found: list[str] = []

        def turn(name: str) -> tuple[bool, bool, str]:
            return not situation.is_leaving(situation.snapshot.nodes[name]), name in used, name

        for group in fleet.groups.values():
            idle = (name for name in group.nodes if self._is_idle(situation.snapshot.rows[name]))
            may_go = (name for name in idle if not situation.snapshot.nodes[name].opted_out)
            found += sorted(may_go, key=turn)[: max(len(group.nodes) - group.min_size, 0)]
        return sorted(found, key=turn) if situation.settings.scale_down.scale_down_enabled else []
