"""Decides which groups grow, and by how much, for all pending pods in one plan."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import chain, groupby
from operator import attrgetter

import numpy as np

from autoscaler.cluster.snapshot import Ints
from autoscaler.planning import reasons
from autoscaler.planning.model import (
    Gang,
    GangOutcome,
    Group,
    Memory,
    OutOfTime,
    Plan,
    Situation,
)
from autoscaler.planning.provisioning.ahead import leave_out, pods_to_come
from autoscaler.planning.provisioning.buffers_room import Headroom
from autoscaler.planning.provisioning.choices import SLICE_TIME, Choice, Scope
from autoscaler.planning.provisioning.estimate import Estimate, Estimator
from autoscaler.planning.provisioning.gangs.placer import GangPlacer
from autoscaler.planning.provisioning.gangs.sources import pending_gangs
from autoscaler.planning.provisioning.misfits import no_group_fits, with_own_claims
from autoscaler.planning.provisioning.orders import Orders
from autoscaler.planning.provisioning.placer import PendingPodPlacer, ProvisioningMemory
from autoscaler.planning.provisioning.pod_sources import pending_pods
from autoscaler.planning.provisioning.portions import by_priority, is_for_solver, take_slice
from autoscaler.planning.provisioning.solver.offering_table import OfferingTable
from autoscaler.planning.provisioning.solver.packing import Packing
from autoscaler.planning.provisioning.solver.search import cheapest_fleet
from autoscaler.planning.reasons import Reason
from autoscaler.planning.settings import lifecycle_of_group
from autoscaler.scheduling.packing import Batch


def provision(situation: Situation) -> Plan:
    """Place the gangs and the pods of all sources in the simulation, and buy for those that find no room."""
    gangs = pending_gangs(situation)
    members = {pod.key: pod for gang in gangs for pod in gang.pods}
    headroom = Headroom(situation)
    pods = pending_pods(situation, members, headroom.pods)
    too_small = [group for group in situation.fleet.groups.values() if _is_too_small(situation, group)]
    if not (pods or gangs or too_small or headroom.pods):
        return headroom.added_to(Plan())
    placer = PendingPodPlacer(situation)
    placer.admit(pods, members)
    orders = Orders(situation, placer)
    outcomes = _serve_gangs(situation, placer, orders, gangs, too_small) if gangs else {}
    _serve_pods(situation, placer, orders, -math.inf, too_small)
    if headroom.pods:
        headroom.place(placer, orders)
        _serve_pods(situation, placer, orders, headroom.pods[0].shape.priority, [])
    grow = orders.result()
    reservations, nominations = placer.planned.result(
        {key for each in outcomes.values() for key in each.rows}
    )
    gang_nodes = {uid: situation.sim.node(row).name for uid, row in placer.on_ready.items()} if gangs else {}
    plan = Plan(
        memory=Memory(parts=(ProvisioningMemory(reservations, placer.predicted_since, gang_nodes),)),
        grow=grow,
        pending={key: why for key, why in placer.reasons.items() if key not in situation.snapshot.virtual},
        gangs=outcomes,
        nominations=nominations,
        abandon=placer.needed_again,
        warnings=orders.warnings(),
    )
    return headroom.added_to(plan)


def _serve_gangs(
    situation: Situation, placer: PendingPodPlacer, orders: Orders, gangs: list[Gang], too_small: list[Group]
) -> dict[str, GangOutcome]:
    """Each gang, after the ordinary pods of a higher priority.

    Those of its own priority come after it if it has its nodes, and before it if it must buy: the scheduler
    gives them the first node to arrive, so a gang cannot count on the last ones that the limits allow.
    """
    gang_placer = GangPlacer(situation, placer, orders, gangs)
    for priority, tier in groupby(gangs, attrgetter("priority")):
        _serve_pods(situation, placer, orders, priority + 1, too_small)
        left = gang_placer.place(list(tier), until_one_buys=placer.has_waiting(priority))
        if left:
            _serve_pods(situation, placer, orders, priority, too_small)
            gang_placer.place(left)
        gang_placer.place_the_rest()
    return gang_placer.outcomes


def _serve_pods(
    situation: Situation, placer: PendingPodPlacer, orders: Orders, down_to: float, too_small: list[Group]
) -> None:
    """Place the waiting pods down to this priority, and buy for the rest. It empties `too_small`."""
    pending, later = take_slice(situation, placer.place(down_to))
    placer.reasons |= dict.fromkeys((p.key for p in later if p.unschedulable), reasons.WorkLimitReached())
    if pending or too_small:
        scale_up = _ScaleUp(situation, placer, orders, pending)
        while too_small:
            scale_up.fill_to_minimum(too_small.pop(0))
        scale_up.buy_for_pods()


def _is_too_small(situation: Situation, group: Group) -> bool:
    settings = situation.settings
    if settings.scale_up.enforce_node_group_min_size:
        return group.target < _least(group)
    # Where a replacement in place takes two calls, a restart between them leaves the group one short.
    if not (group.can_replace and group.target == group.min_size - 1):
        return False
    lifecycle = lifecycle_of_group(settings, group.id)
    return lifecycle.handle_interruptions or bool(set(lifecycle.causes) - {"FallenBack"})


def _least(group: Group) -> int:
    """A machine that will never be a node makes up no minimum, and can go only once another is asked for."""
    return group.min_size + len(group.lost) if group.min_size else 0


class _ScaleUp:
    """The choice of offerings for some ordinary pods that found no room."""

    def __init__(
        self, situation: Situation, placer: PendingPodPlacer, orders: Orders, pending: list[Batch]
    ) -> None:
        self._situation, self._sim = situation, situation.sim
        self._placer, self._orders, self._pending = placer, orders, pending
        self._chooser, self._purchases = orders.chooser, orders.purchases
        self._scope = Scope(self._purchases, self._chooser.offerings, lambda: placer.rows)
        self._is_declined = False

    @cached_property
    def _estimator(self) -> Estimator:
        return Estimator(self._sim, self._pending)

    def buy_for_pods(self) -> None:
        late = False
        for scope in self._chooser.in_stages(self._scope):
            late = late or self._buy(scope)
        self._explain_the_rest(late)

    def _buy(self, scope: Scope) -> bool:
        """Returns whether time ran out."""
        limit = self._chooser.limit
        if scope.by_price or is_for_solver(self._situation, self._pending):
            self._buy_cheapest_fleet(scope, limit(SLICE_TIME))
            return False
        if self._placer.lost_the_plan and self._chooser.wanted(self._estimator, scope):
            self._release_guesses()
            rows = self._open_rows()
            solution = cheapest_fleet(self._sim, self._pending, [], self._purchases, rows, limit(SLICE_TIME))
            self._accept(Choice(solution.estimate, {}))
        out_of_time, late = limit(SLICE_TIME), False
        for portion in self._portions(scope):
            estimator = self._estimator if portion is self._pending else Estimator(self._sim, portion)
            late = late or self._buy_by_choices(estimator, scope, out_of_time)
        return late

    def fill_to_minimum(self, group: Group) -> None:
        """These nodes come anyway, so pending pods get their room before any other is bought."""
        estimate = Estimate()
        offerings, purchases = self._chooser.offerings.get(group.id, ()), self._purchases
        while purchases.size(group.id) < _least(group) and (turn := purchases.in_turn(offerings)):
            self._purchases.add(turn[0])
            estimate.nodes[self._sim.add_nodes(turn[0].template_node, 1)[0]] = turn[0]
        self._placer.accept(estimate, self._pending)

    def _portions(self, scope: Scope) -> list[list[Batch]]:
        """The expander chooses for each in turn. Later ones fill the room that earlier ones leave."""
        if len(tiers := by_priority(self._pending)) > 1 and self._limits_bind(scope):
            return tiers
        return [self._pending]

    def _limits_bind(self, scope: Scope, more: Sequence[Batch] = ()) -> bool:
        """Whether pods must compete for nodes, so that priority has to come before a good packing."""
        with self._sim.trial():
            families = [each for group, each in self._chooser.offerings.items() if group in scope.groups]
            table = OfferingTable(self._sim, families, pending := [*self._pending, *more])
            packing = Packing(table, pending, self._purchases, self._placer.rows)
            packing.buy_greedily(Estimate.waste)
            return packing.limited

    def _buy_by_choices(self, estimator: Estimator, scope: Scope, out_of_time: OutOfTime) -> bool:
        """Returns whether time ran out."""
        for choice in self._chooser.by_expander(estimator, scope):
            if isinstance(choice.refusal, reasons.ExpanderDeclined):
                self._is_declined = True
                return False
            self._accept(choice)
            if not choice.estimate.nodes or out_of_time():
                return True
        return False

    def _buy_cheapest_fleet(self, scope: Scope, out_of_time: OutOfTime) -> None:
        wanted = self._chooser.wanted(self._estimator, scope)
        helped = dict.fromkeys(chain.from_iterable(wanted.values()))
        if not helped or self._placer.hold_displaced(list(helped)):
            return
        self._release_guesses()
        scope = scope._replace(rows=self._open_rows)
        coming = pods_to_come(self._situation, np.array(self._placer.ready, np.int64))
        if coming and self._limits_bind(scope, coming):
            coming = []
        if coming:
            scope = scope._replace(purchases=self._purchases.copy())
        for choice in self._chooser.by_solver([*self._pending, *coming], scope, out_of_time):
            if coming:
                leave_out(self._situation, coming, choice.estimate, self._purchases)
            self._accept(choice)

    def _release_guesses(self) -> None:
        self._placer.release_guesses(self._pending)
        del self._estimator

    def _open_rows(self) -> Ints:
        """Those that the solver packs. Pods that follow others may be let onto any node by the new ones."""
        following = any(batch.follows_others for batch in self._pending if batch.pods)
        return self._placer.rows if following else np.fromiter(self._situation.upcoming.groups, np.int64)

    def _accept(self, choice: Choice) -> None:
        self._orders.record(choice, self._placer.accept(choice.estimate, self._pending))

    def _explain_the_rest(self, late: bool) -> None:
        left = [batch for batch in self._pending if batch.pods]
        causes: list[Reason] = [reasons.WorkLimitReached()] * len(left)
        if left and not late:
            demands = [batch.demand for batch in left]
            causes = no_group_fits(self._situation, self._purchases, demands, self._chooser.buyer.min_values)
        if self._is_declined and not late:
            offered = set(chain.from_iterable(self._chooser.wanted(self._estimator, self._scope).values()))
            causes = [
                reasons.ExpanderDeclined() if b in offered else why
                for b, why in zip(left, causes, strict=True)
            ]
        for batch, reason in zip(left, causes, strict=True):
            waiting = (pod for pod in batch.pods if pod.unschedulable)
            self._placer.reasons |= {pod.key: with_own_claims(reason, batch.demand, pod) for pod in waiting}
