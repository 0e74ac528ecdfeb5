"""Replaces several nodes by several, with the solver that buys for pending pods."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import compress, islice

import numpy as np

from autoscaler.cluster import keys
from autoscaler.cluster.classes import PodClass
from autoscaler.cluster.pods import Pod
from autoscaler.cluster.snapshot import Ints
from autoscaler.planning.disruption.candidates import Candidate, Nodes, needs_room
from autoscaler.planning.disruption.methods.consolidation.memory import Search
from autoscaler.planning.disruption.methods.consolidation.savings import Savings, price_of
from autoscaler.planning.disruption.methods.consolidation.selection import Choice, choose, is_hopeless
from autoscaler.planning.disruption.replacements import too_little_choice
from autoscaler.planning.disruption.reschedule import Rows
from autoscaler.planning.model import Command, Offering, OutOfTime, Placement, is_below
from autoscaler.planning.provisioning import Floats, LinearProgram, OfferingTable, cheapest_fleet
from autoscaler.scheduling.devices.amounts import UNLIMITED
from autoscaler.scheduling.devices.needs import DeviceNeeds
from autoscaler.scheduling.packing import Batch, batches

# How much of a cluster one choice looks at, and how many pairs of a batch and a place for it.
_MOST_NODES, _MOST_HOSTS, _MOST_OFFERINGS, _MOST_PAIRS = 48, 12, 20, 1400
# The share of room that whole pods leave unused is unknown, so it is guessed several times.
_LEAST_WASTE, _SOME_WASTE, _MOST_WASTE = 0.01, 0.04, 0.08
# Keeps a node rather than buy its like.
_TIE_BREAK = 1e-3


class Repacker:
    """Chooses sets of nodes that are worth emptying together, and finds the cheapest fleet for their pods."""

    def __init__(self, savings: Savings) -> None:
        self._savings = savings
        self._situation, self._sim = savings.context.situation, savings.context.situation.sim
        self._rescheduler, self._replacements = savings.context.rescheduler, savings.context.replacements

    def rankings(self, candidates: Nodes) -> list[list[Candidate]]:
        """Sets of nodes that the same offerings may replace; in each, first those that waste most per pod."""
        kinds: dict[Hashable, list[Candidate]] = defaultdict(list)
        for each in filter(self._savings.is_priced, candidates):
            zone = None if each.pool.allow.worse_zone_balance else each.zone
            arch = None if each.pool.allow.other_architecture else each.node.labels.get(keys.ARCH)
            devices = each.node.gpu_resource, self._sim.devices.count(each.row) > 0
            kinds[each.pool.name, each.spot, zone, arch, devices].append(each)
        return [self._by_waste(nodes) for nodes in kinds.values()]

    def selections(self, ranked: Iterable[Candidate], most: int) -> Iterator[list[Candidate]]:
        """Different guesses at which of the first of these nodes are best emptied."""
        window, waiting = self._window(ranked)
        if not window:
            return
        choice = self._choice(window, waiting, most)
        if is_hopeless(choice) or not (bold := choose(choice, _LEAST_WASTE)):
            return
        yield [window[index] for index in bold]
        if (wary := choose(choice, _MOST_WASTE)) != bold:  # if the two agree, so would a guess between them
            for chosen in dict.fromkeys(map(tuple, [choose(choice, _SOME_WASTE), wary])):
                if chosen and list(chosen) != bold:
                    yield [window[index] for index in chosen]

    def repack(self, old: Nodes, out_of_time: OutOfTime) -> Command | None:
        names, gaps = [each.name for each in old], self._savings.gaps
        with self._sim.trial():
            self._rescheduler.open_empty_zones(names)
            waiting = self._rescheduler.remove_pods(names)
            if not (families := self._families(old, waiting)):
                placed = self._rescheduler.place(waiting, gaps)
                return None if any(batch.pods for batch in waiting) else self._propose(old, placed, {})
            gaps = gaps[~self._sim.leaving[gaps]]
            for batch in waiting:
                gaps = self._rescheduler.open_to(batch, gaps)
            purchases = self._replacements.purchases.copy()
            found = cheapest_fleet(self._sim, waiting, families, purchases, gaps, out_of_time)
            placed = {pod.key: row for pod, row in found.estimate.pods()}
            return None if found.unplaced else self._propose(old, placed, found.estimate.nodes)

    def repack_as_before(self, old: Nodes, earlier: Placement) -> Command | None:
        """The same purchases, for the pods that are on the nodes now."""
        names, allowed = [each.name for each in old], self._offerings_for(old)
        purchases, bought = self._replacements.purchases.copy(), {}
        with self._sim.trial():
            self._rescheduler.open_empty_zones(names)
            for offering in map(self._situation.fleet.current, earlier.replacements):
                if offering is None or offering not in allowed or purchases.blocker(offering):
                    return None
                purchases.add(offering)
                bought[self._rescheduler.add(offering)] = offering
            hosts = np.array([*self._savings.gaps, *bought], np.int64)
            placed, left = self._rescheduler.reschedule(names, [hosts], earlier.destinations, list(bought))
            return None if left or bought.keys() - placed.values() else self._propose(old, placed, bought)

    def _by_waste(self, nodes: list[Candidate]) -> list[Candidate]:
        if len(nodes) < 2 or not (offerings := self._offerings_for(nodes)):
            return nodes
        snapshot, rows = self._situation.snapshot, [each.row for each in nodes]
        load = (snapshot.requested - snapshot.requested_by_daemons - snapshot.requested_by_mirrors)[rows]
        worth = load @ self._rates(offerings, load.sum(axis=0))
        prices = np.array([each.price.hourly for each in nodes])
        if self._sim.devices.count(rows[0]):
            worth = np.maximum(worth, prices * [self._sim.devices.utilisation(row) or 0 for row in rows])
        waste = prices - worth
        return [nodes[i] for i in np.argsort(-waste / [each.pods for each in nodes], kind="stable")]

    def _window(self, ranked: Iterable[Candidate]) -> tuple[list[Candidate], list[Batch]]:
        """As many of the first nodes as one choice can look at, and their pods."""
        window: list[Candidate] = []
        pods: list[Pod] = []
        classes: set[tuple[PodClass, DeviceNeeds]] = set()
        for each in islice(ranked, _MOST_NODES):
            own = [pod for pod in self._sim.pods_on(each.row) if needs_room(self._situation, pod)]
            classes.update((self._sim.snapshot.classes.of(pod), self._sim.devices.needs(pod)) for pod in own)
            if window and len(classes) * (len(window) + _MOST_HOSTS + _MOST_OFFERINGS) > _MOST_PAIRS:
                break
            window.append(each)
            pods += own
        return window, batches(self._sim, pods)

    def _choice(self, window: Nodes, waiting: Sequence[Batch], most: int) -> Choice:
        sim, own = self._sim, np.array([each.row for each in window])
        others = np.setdiff1d(self._savings.gaps, own)
        room = (sim.free[others, :2] / np.maximum(sim.free[own, :2].max(axis=0), 1)).min(axis=1)
        rows = np.concatenate([own, others[np.argsort(-room, kind="stable")[:_MOST_HOSTS]]])
        holds = np.zeros((len(rows), len(waiting)), np.int64)
        for column, batch in enumerate(waiting):
            usable = np.isin(rows, batch.demand.feasible(rows))
            holds[usable, column] = batch.room(rows[usable])
        table = OfferingTable(sim, self._families(window, waiting), waiting)
        offered = np.reshape([table.holds[batch] for batch in waiting], (len(waiting), -1)).T
        kinds = _undominated(table, offered)
        if len(kinds) > _MOST_OFFERINGS:
            kinds = self._along_the_range(table, kinds, waiting)
        homes = {pod.key: each.name for each in window for pod in sim.pods_on(each.row)}
        counts = [Counter(homes[pod.key] for pod in batch.pods) for batch in waiting]
        pods = np.array([[count[each.name] for count in counts] for each in window])
        prices = np.array([each.price.hourly for each in window])
        disruption_costs = window[0].pool.saving_threshold * prices.sum() * pods.sum(axis=1) / pods.sum()
        if window[0].pool.name in self._savings.move_costs.by_trend:
            disruption_costs = np.array(list(map(self._savings.move_costs.of, window)))
        holds, devices = np.vstack([holds, offered[kinds]]), table.devices(waiting, rows)
        free_devices = np.vstack([devices.room[len(offered) :], devices.room[kinds]])
        taken = devices.sizes.astype(np.int64)
        # A place that a column is not about has room in it for all the pods that it holds.
        free_devices = np.where(
            free_devices < UNLIMITED, free_devices, np.maximum(holds, pods.sum(axis=0)) @ taken
        )
        return Choice(
            gains=prices * (1 - _TIE_BREAK) - disruption_costs,
            pods=pods,
            sizes=np.hstack([[batch.demand.amounts for batch in waiting], taken]),
            free=np.hstack([np.vstack([sim.free[rows], table.free[kinds]]), free_devices.astype(np.int64)]),
            holds=holds,
            prices=table.prices[kinds],
            most=most,
            devices=taken.shape[1],
        )

    def _along_the_range(self, table: OfferingTable, kinds: Ints, waiting: Sequence[Batch]) -> Ints:
        """Some of these, which come cheapest first. Of a catalogue, the best value at each level of price."""
        if not table.is_catalogue(self._replacements.purchases):
            return kinds[np.linspace(0, len(kinds) - 1, _MOST_OFFERINGS).round().astype(np.int64)]
        load = np.sum([batch.demand.amounts * len(batch.pods) for batch in waiting], axis=0)
        worth = table.free @ self._rates(table.offerings, load) / np.maximum(table.prices, 1e-9)
        return np.array([level[worth[level].argmax()] for level in np.array_split(kinds, _MOST_OFFERINGS)])

    def _families(self, old: Nodes, waiting: Sequence[Batch]) -> list[list[Offering]]:
        """What the solver may buy, each offering in a family of its own."""
        offerings, upcoming = self._cheaper(old), set(self._situation.upcoming.groups.values())
        if any(each.group in upcoming for each in offerings):  # a run that was killed may have bought those
            return []
        offerings = list(filter(self._replacements.spot.stays_covered([e.name for e in old]), offerings))
        offerings = self._replacements.worth_trying(offerings, waiting)
        return [[offering] for offering in offerings if self._any_zone_will_do(offering, waiting)]

    def _cheaper(self, old: Nodes) -> list[Offering]:
        price = price_of(old)
        return [offering for offering in self._offerings_for(old) if is_below(offering.price.hourly, price)]

    def _offerings_for(self, old: Nodes) -> list[Offering]:
        replacements, first = self._replacements, old[0]
        switch_for = replacements.switch_for(old)
        priced = filter(self._savings.is_priced, replacements.within_reach(old))
        offerings = [each for each in priced if not switch_for(each)]
        if first.zone and not first.pool.allow.worse_zone_balance:
            offerings = [each for each in offerings if replacements.zones(each) & {first.zone, None}]
        if first.spot and (spot := [each for each in offerings if each.spot]):
            offerings = spot if first.pool.allow.spot_to_spot else []
        return offerings if all(map(self._savings.is_priced, old)) else []

    def _any_zone_will_do(self, offering: Offering, waiting: Sequence[Batch]) -> bool:
        """Whether it is all one to these pods in which of its group's zones a node comes."""
        outcomes = self._situation.fleet.outcomes(offering)
        if len(outcomes) == 1:
            return True
        rows = np.array([self._sim.template_nodes[outcome.template_node] for outcome in outcomes])
        for batch in waiting:
            shape = batch.demand.shape
            rules = (rule for rules in (shape.spread, shape.affinity, shape.anti_affinity) for rule in rules)
            if any(rule.key != keys.HOSTNAME for rule in rules) or len(set(batch.demand.suits(rows))) > 1:
                return False
        return True

    def _propose(self, old: Nodes, placed: Rows, bought: dict[int, Offering]) -> Command | None:
        """Each new node must leave as much choice as a lone replacement would."""
        free, cheaper = self._replacements.free, self._cheaper(old)
        for row, offering in bought.items():
            load = free(offering) - self._sim.free[row]
            choice = [other for other in cheaper if (free(other) >= load).all()]
            for needs in filter(None, set(map(self._sim.devices.needs, self._sim.pods_on(row)))):
                rows = np.array([self._sim.template_nodes[each.template_node] for each in choice], np.int64)
                choice = list(compress(choice, self._sim.devices.offered(needs, rows)))
            if too_little_choice(old, choice, spot_to_spot=old[0].spot and offering.spot):
                return None
        proposal = self._savings.propose(old, Search.REPACK, self._rescheduler.placement(placed, bought))
        return proposal if isinstance(proposal, Command) else None

    def _rates(self, offerings: Sequence[Offering], load: Ints) -> Floats:
        """What a unit of each resource is worth, if parts of nodes could be bought to cover this load."""
        free = np.maximum([self._replacements.free(offering) for offering in offerings], 0)
        scale = np.maximum(free.max(axis=0), 1)
        program = LinearProgram(load * free.any(axis=0) / scale, np.full(len(scale), np.inf))
        program.add(np.array([offering.price.hourly for offering in offerings], float), free / scale)
        optimum = program.solve()
        return optimum.duals / scale if optimum else np.zeros(len(scale))


def _undominated(table: OfferingTable, holds: Ints) -> Ints:
    """The offerings that no cheaper one matches, cheapest first."""
    kept: list[int] = []
    for kind in np.argsort(table.prices, kind="stable").tolist():
        has_the_room = (table.free[kept] >= table.free[kind]).all(axis=1)
        holds_the_pods = (holds[kept] >= holds[kind]).all(axis=1)
        if holds[kind].any() and not (has_the_room & holds_the_pods).any():
            kept.append(kind)
    return np.array(kept, np.int64)
