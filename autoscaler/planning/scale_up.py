"""Decides which groups grow, and by how much, for all pending pods in one plan."""

from collections import defaultdict
from collections.abc import Callable
from functools import cached_property

import numpy as np

from autoscaler.planning import reasons
from autoscaler.planning.balancing import similar_groups
from autoscaler.planning.estimate import Cart, Estimator, Offer
from autoscaler.planning.expanders import PRIORITY_CONFIG_MAP, Expander, Option
from autoscaler.planning.fleet import Group
from autoscaler.planning.limits import Headroom
from autoscaler.planning.pending import Seating
from autoscaler.planning.plan import Grow, Plan
from autoscaler.planning.reasons import Reason
from autoscaler.planning.situation import Situation
from autoscaler.scheduling.packing import Batch


def scale_up(situation: Situation, plan: Plan) -> None:
    fleet, settings = situation.fleet, situation.settings.scale_up
    short = [
        g for g in fleet.groups.values() if settings.enforce_node_group_min_size and g.target < g.min_size
    ]
    if not (situation.snapshot.unbound or fleet.leaving or short):
        return
    out_of_time = situation.work_limit(settings.max_binpacking_time)
    seating = Seating(situation, plan, out_of_time)
    if (pending := seating.seat()) or short:
        purchase = _Purchase(situation, plan, seating, pending)
        purchase.buy_for_pods(out_of_time)
        for group in short:
            purchase.fill_to_minimum(group)
        plan.grow += purchase.orders()


class _Purchase:
    def __init__(self, situation: Situation, plan: Plan, seating: Seating, pending: list[Batch]) -> None:
        self._situation, self._plan, self._seating, self._pending = situation, plan, seating, pending
        self._sim, self._groups = situation.sim, situation.fleet.groups
        room = {group.id: group.max_size - group.target for group in self._groups.values()}
        self._cart = Cart(Headroom.to_grow(situation), room, seating.zones)
        self._estimator = Estimator(self._sim, pending)
        self._offers = {
            group.id: [Offer(group, prototype) for prototype in group.prototypes]
            for group in self._groups.values()
            if group.prototypes and not group.cannot_grow
        }
        self._chosen_by: dict[str, str] = {}
        self._bought: dict[int, str] = {}
        self._served: dict[str, list[str]] = defaultdict(list)

    def buy_for_pods(self, out_of_time: Callable[[], bool]) -> None:
        """Let the expander choose, then choose again for the pods that are left."""
        late = False
        while not late:
            options, late = self._options(out_of_time)
            if not options:
                break
            option, how = self._expander.choose(list(options))
            estimate = self._estimator.estimate(options[option], self._cart, self._seating.rows)
            for row, offer in estimate.nodes.items():
                self._bought[row] = group = offer.group.id
                self._chosen_by.setdefault(
                    group, how if group == option.group else f"balanced with {option.group}"
                )
            for pod, row in self._seating.accept(estimate, self._pending):
                if row in self._bought:
                    self._served[self._bought[row]].append(pod.key)
                    self._plan.pending.pop(pod.key, None)
        self._explain_the_rest(late)

    def fill_to_minimum(self, group: Group) -> None:
        while group.target + self._cart.added[group.id] < group.min_size and (
            turn := self._cart.in_turn(self._offers.get(group.id, ()))
        ):
            self._cart.add(turn[0])

    def orders(self) -> list[Grow]:
        orders = []
        for group_id, nodes in self._cart.added.items():
            group, pods = self._groups[group_id], tuple(self._served[group_id])
            reason: Reason = reasons.BelowMinSize(group.min_size)
            if pods:
                reason = reasons.PodsNeedRoom(len(pods), pods[0], self._chosen_by[group_id])
            orders.append(Grow(group_id, group.target, nodes, reason, pods))
        return orders

    @cached_property
    def _expander(self) -> Expander:
        priorities = self._situation.snapshot.config_map(PRIORITY_CONFIG_MAP)
        expander = Expander(self._situation.settings.scale_up.expander, priorities, self._situation.random)
        self._plan.warnings += expander.warnings
        return expander

    @cached_property
    def _similar(self) -> dict[str, list[Group]]:
        groups, situation = [self._groups[group] for group in self._offers], self._situation
        return similar_groups(
            self._sim, groups, situation.settings.balance, situation.fleet.balancing_ignored_labels
        )

    def _options(self, out_of_time: Callable[[], bool]) -> tuple[dict[Option, list[Offer]], bool]:
        """Each way to grow, with the offers that it draws on; and whether time ran out."""
        wanted = {
            group: batches
            for group, offers in self._offers.items()
            if self._cart.in_turn(offers) and (batches := self._estimator.wanting(offers))
        }
        failures = {group: self._failure(self._groups[group], batches) for group, batches in wanted.items()}
        options: dict[Option, list[Offer]] = {}
        figures: dict[tuple[str, ...], tuple[int, int, float]] = {}
        rank, rows = 0.0, self._seating.rows
        # A group that has failed these pods is tried again only after all the others have had their turn.
        for group in sorted(wanted, key=failures.__getitem__):
            if options and failures[group] > rank:
                break
            rank = failures[group]
            family = tuple(g.id for g in self._similar[group] if g.id == group or failures.get(g.id) == 0)
            offers = [offer for member in family for offer in self._offers[member]]
            if family not in figures:
                if out_of_time() and options:
                    return options, True
                with self._sim.trial():
                    estimate = self._estimator.estimate(offers, self._cart.copy(), rows)
                figures[family] = len(estimate.nodes), estimate.pods_on_new_nodes().total(), estimate.waste()
            nodes, pods, waste = figures[family]
            if nodes:
                options[Option(group, nodes, pods, waste)] = offers
        return options, bool(options) and out_of_time()

    @staticmethod
    def _failure(group: Group, batches: list[Batch]) -> float:
        """When the group last failed while one of these pods waited; 0 if it has not."""
        if group.failed_at and any(pod.created <= group.failed_at for batch in batches for pod in batch.pods):
            return group.failed_at
        return 0

    def _explain_the_rest(self, late: bool) -> None:
        left = [batch for batch in self._pending if batch.pods]
        with self._sim.trial():
            rows = {
                group.id: self._sim.add_nodes(group.prototypes[0], 1)[0]
                for group in self._groups.values()
                if group.prototypes and left and not late
            }
            for batch in left:
                reason = reasons.WorkLimitReached() if late else self._no_group_fits(batch, rows)
                self._plan.pending |= {pod.key: reason for pod in batch.pods if pod.unschedulable}

    def _no_group_fits(self, batch: Batch, rows: dict[str, int]) -> Reason:
        obstacles = batch.demand.obstacles(np.array(list(rows.values()), np.int64))

        def cause(group: Group) -> Reason:
            if not group.prototypes:
                return group.unreadable or reasons.NoTemplate()
            if obstacle := obstacles.get(rows[group.id]):
                return reasons.DoesNotFit(obstacle.plugin, obstacle.explain(batch.demand, rows[group.id]))
            refusal = group.cannot_grow or self._cart.refusal(Offer(group, group.prototypes[0]))
            # All groups' nodes were added at once, which can even out a spread that one node alone cannot.
            return refusal or reasons.DoesNotFit(
                "PodTopologySpread", "its topology spread would be too uneven"
            )

        return reasons.NoGroupFits(tuple((group.id, cause(group)) for group in self._groups.values()))
