"""Chooses offerings for some pods, by the expander or by the solver."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import cached_property, partial
from itertools import filterfalse, groupby
from typing import NamedTuple

from autoscaler.cluster.pods import Pod
from autoscaler.cluster.snapshot import Ints
from autoscaler.planning import reasons
from autoscaler.planning.model import Group, Offering, OutOfTime, Purchases, Situation, estimates_among
from autoscaler.planning.provisioning.balancing import similar_groups
from autoscaler.planning.provisioning.catalogue.buyer import Buyer, Offer
from autoscaler.planning.provisioning.estimate import Estimate, Estimator, weighed
from autoscaler.planning.provisioning.expanders import Expander, Option, deciding, expander_of
from autoscaler.planning.provisioning.solver.search import cheapest_fleet
from autoscaler.planning.reasons import Reason
from autoscaler.scheduling.packing import Batch

# Pods wait while a plan is made. What it has no time for is left to the next, which follows at once.
SLICE_TIME, _COMPARING_TIME = 3, 1


class Choice(NamedTuple):
    """Nodes that were added to the simulation and to the purchases, and by group how they were chosen."""

    estimate: Estimate
    chosen_by: dict[str, str | Reason]
    refusal: Reason | None = None
    """Why the expander chose nothing."""


class Scope(NamedTuple):
    """What a choice may draw on."""

    purchases: Purchases
    groups: Collection[str]
    rows: Callable[[], Ints]
    """The rows whose room is free, as they are after the choices so far."""
    by_price: bool = False
    """Whether the solver chooses by price, whatever the expander."""


class Chooser:
    """One plan's available offerings, and its ways to choose among them.

    Both ways give one choice after another. Take each one's pods out of their batches before the next.
    """

    def __init__(self, situation: Situation) -> None:
        self._situation = situation
        self._sim, self._groups = situation.sim, situation.fleet.groups
        unavailable = situation.fleet.unavailable
        available = {g.id: list(filterfalse(unavailable, g.offerings)) for g in self._groups.values()}
        self.offerings = {group: offerings for group, offerings in available.items() if offerings}
        self.warnings: list[str] = []

    @cached_property
    def expander(self) -> Expander:
        expander = expander_of(self._situation)
        self.warnings += expander.warnings + expander.unmatched(self._made)
        return expander

    @cached_property
    def buyer(self) -> Buyer:
        return Buyer(self._situation, self.offerings)

    def in_stages(self, scope: Scope) -> list[Scope]:
        """Its groups in the order in which they are bought from, where not all are chosen the same way.

        Pools with a pattern go by price. They come before the other groups of their weight and priority.
        """
        settings = self._situation.settings
        if not settings.config.has_patterns or deciding(settings.scale_up.expander) == "price":
            return [scope]
        groups = sorted((g for g in self.offerings if g in scope.groups), key=self._stages.__getitem__)
        stages = groupby(groups, lambda group: not self._stages[group][1])
        return [scope._replace(groups=set(each), by_price=by_price) for by_price, each in stages] or [scope]

    @cached_property
    def _stages(self) -> dict[str, tuple[float, bool]]:
        return {group: (-self.expander.rank(group), not self._has_pattern(group)) for group in self.offerings}

    def _has_pattern(self, group: str) -> bool:
        config = self._situation.settings.config
        return config.has_patterns and bool((pool := config.pool_of(group)) and pool.source)

    @cached_property
    def _made(self) -> list[str]:
        """The groups that somebody made."""
        return [group for group in self.offerings if not self._groups[group].origin]

    def limit(self, seconds: float) -> OutOfTime:
        return self._situation.work_limit(min(seconds, self._situation.settings.scale_up.max_binpacking_time))

    def wanted(self, estimator: Estimator, scope: Scope) -> dict[str, list[Batch]]:
        """The groups that may grow, each with the batches that it might serve."""
        offered = ((group, each) for group, each in self.offerings.items() if group in scope.groups)
        may_grow = {group: each for group, each in offered if not all(map(scope.purchases.blocker, each))}
        return {group: batches for group, each in may_grow.items() if (batches := estimator.wanting(each))}

    def by_expander(self, estimator: Estimator, scope: Scope) -> Iterator[Choice]:
        """Let the expander choose, then choose again for what is left. Stop at one that has no nodes."""
        compared, refusal = self.limit(_COMPARING_TIME), None
        while options := estimator.compare(partial(self._options, scope=scope, out_of_time=compared)):
            if isinstance(chosen := self.expander.choose(list(options)), Reason):
                refusal = chosen
                if isinstance(refusal, reasons.WorkLimitReached):
                    break
                # Groups that have failed the pods were not among the options yet.
                scope = scope._replace(groups=set(scope.groups) - {option.group for option in options})
                continue
            option, how = chosen
            estimate = estimator.estimate(options[option], scope.purchases, scope.rows())
            groups = dict.fromkeys(offering.group for offering in estimate.nodes.values())
            balanced = f"balanced with {option.group}"
            yield Choice(estimate, {group: how if group == option.group else balanced for group in groups})
        if refusal:
            yield Choice(Estimate(), {}, refusal)

    def by_solver(
        self,
        pending: list[Batch],
        scope: Scope,
        out_of_time: OutOfTime,
        *,
        ranked: bool = True,
        spread: bool = True,
    ) -> Iterator[Choice]:
        """Solve for all pods among the groups that rank first, then for what is left among the next.

        With `spread`, what is bought of a pool's spot offerings is spread over several types.
        """
        wanted = self.wanted(Estimator(self._sim, pending), scope)
        ranks = {g: (self.failed_at(g, batches), -self.expander.rank(g)) for g, batches in wanted.items()}
        ranks = ranks if ranked else dict.fromkeys(ranks, (0, 0))
        by_price = scope.by_price or deciding(self._situation.settings.scale_up.expander) == "price"
        for rank in sorted(set(ranks.values())):
            groups = [group for group in ranks if ranks[group] == rank]
            families = self._families([group for group in groups if not self._groups[group].origin], ranks)
            if any(map(self._has_pattern, groups)):
                created = [each for g in groups if self._groups[g].origin for each in self.offerings[g]]
                offer = Offer(families, created, scope.purchases, scope.rows, out_of_time)
                for estimate, chosen_by in self.buyer.buy(pending, offer, spread=spread):
                    yield Choice(
                        estimate, {offering.group: chosen_by for offering in estimate.nodes.values()}
                    )
                continue
            priced = families if by_price else weighed(families, pending)
            solution = cheapest_fleet(self._sim, pending, priced, scope.purchases, scope.rows(), out_of_time)
            nodes = solution.estimate.nodes
            estimates = estimates_among(offering.price for family in families for offering in family)
            cheapest = reasons.CheapestFleet(len(nodes), solution.price, solution.bound, estimates)
            how = cheapest if by_price else reasons.SmallestFleet(len(nodes))
            yield Choice(solution.estimate, {offering.group: how for offering in nodes.values()})

    def _families(self, groups: list[str], ranks: dict[str, tuple[float, float]]) -> list[list[Offering]]:
        """These groups, each with the similar ones that have not failed the pods."""
        families, taken = [], set[str]()
        for group in sorted(groups, key=self.expander.priority, reverse=True):
            similar = [g.id for g in self._similar[group] if g.id in ranks and g.id not in taken]
            if group not in taken:
                taken.update(members := [each for each in similar if each == group or not ranks[each][0]])
                families.append([offering for member in members for offering in self.offerings[member]])
        return families

    @cached_property
    def _similar(self) -> dict[str, list[Group]]:
        return similar_groups(self._situation, [self._groups[group] for group in self._made])

    def _options(
        self, estimator: Estimator, scope: Scope, out_of_time: OutOfTime
    ) -> dict[Option, list[Offering]]:
        """Each way to grow, with the offerings that it draws on. If time runs out, only the likeliest."""
        wanted = self.wanted(estimator, scope)
        failures = {group: self.failed_at(group, batches) for group, batches in wanted.items()}
        options: dict[Option, list[Offering]] = {}
        by_family: dict[tuple[str, ...], Option] = {}
        rank, rows = 0.0, scope.rows()

        def likeliest_first(group: str) -> tuple[float, float, float]:
            return failures[group], -self.expander.rank(group), estimator.mismatch(self.offerings[group])

        # A group that has failed these pods is tried again only after all the others have had their turn.
        for group in sorted(wanted, key=likeliest_first):
            if options and failures[group] > rank:
                break
            rank = failures[group]
            family = tuple(g.id for g in self._similar[group] if g.id == group or failures.get(g.id) == 0)
            offerings = [offering for member in family for offering in self.offerings[member]]
            if family not in by_family:
                if out_of_time() and options:
                    break
                with self._sim.trial():
                    estimate = estimator.estimate(offerings, scope.purchases.copy(), rows)
                pods = estimate.pods_on_new_nodes().total()
                figures = len(estimate.nodes), pods, estimate.waste(), estimate.price_per_pod()
                by_family[family] = Option(group, *figures, estimate.pods)
            if (option := replace(by_family[family], group=group)).nodes:
                options[option] = offerings
        return options

    def failed_at(self, group_id: str, batches: list[Batch]) -> float:
        """When the group last failed while one of these pods waited, or began to rest; 0 if neither."""
        group, time = self._groups[group_id], self._groups[group_id].failed_at or 0
        has_failed = time and any(self._waits_since(pod) <= time for batch in batches for pod in batch.pods)
        return max(time if has_failed else 0, group.rests_since or 0)

    def _waits_since(self, pod: Pod) -> float:
        """A pod that has notice may be months old, and only a recent failure tells of its next node."""
        if pod.node not in self._situation.fleet.notices:
            return pod.created
        return self._situation.now - self._situation.settings.health.max_node_group_backoff_duration
