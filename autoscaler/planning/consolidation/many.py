"""Replaces several nodes by several, with the solver that buys for pending pods."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence

import numpy as np

from autoscaler.cluster import keys
from autoscaler.cluster.snapshot import Ints
from autoscaler.planning.buying.programme import Floats, Programme
from autoscaler.planning.buying.solver import cheapest_fleet
from autoscaler.planning.consolidation.candidates import Resident
from autoscaler.planning.consolidation.catalogue import hourly, is_below, refusal, too_few, zones_of
from autoscaler.planning.consolidation.rooms import Seats, unseated
from autoscaler.planning.consolidation.trials import Trials
from autoscaler.planning.estimate import Offer
from autoscaler.planning.fleet import Group
from autoscaler.planning.moves import Method, Move
from autoscaler.planning.situation import Situation
from autoscaler.scheduling.packing import Batch

SIZES = (1, 2, 3, 4, 6, 8, 12, 16, 24)
_MOST_PODS = 400


class Repacker:
    def __init__(self, situation: Situation, trials: Trials) -> None:
        self._situation, self._trials, self._sim = situation, trials, situation.sim

    def rankings(self, candidates: Sequence[Resident]) -> Iterator[list[Resident]]:
        """Nodes that the same groups may replace; first those that waste most for each pod on them."""
        kinds: dict[Hashable, list[Resident]] = defaultdict(list)
        for each in candidates:
            if self._trials.catalogue.is_priced([each]):
                allow = each.pool.allow
                zone = None if allow.worse_zone_balance else each.zone
                arch = None if allow.other_architecture else each.node.labels.get(keys.ARCH)
                kinds[each.pool.name, each.spot, zone, arch, each.node.gpu_resource].append(each)
        snapshot = self._situation.snapshot
        loads = snapshot.requested - snapshot.requested_by_daemons - snapshot.requested_by_mirrors
        for nodes in kinds.values():
            load = loads[[each.row for each in nodes]]
            if groups := self._groups_for([min(nodes, key=lambda each: each.name)]):
                waste = np.array([each.price for each in nodes]) - load @ self._rates(
                    groups, load.sum(axis=0)
                )
                order = np.argsort(-waste / [each.pods for each in nodes], kind="stable")
                yield [nodes[i] for i in order if waste[i] > 0]

    def repack(self, old: Sequence[Resident], out_of_time: Callable[[], bool]) -> Move | None:
        trials, rooms, price = self._trials, self._trials.rooms, sum(each.price for each in old)
        groups = [group for group in self._groups_for(old) if is_below(hourly(group), price)]
        starting = set(rooms.coming.values())  # those may be what a run that was killed had bought
        if not groups or starting & {g.id for g in groups} or sum(each.pods for each in old) > _MOST_PODS:
            return None
        with self._sim.trial():
            waiting = trials.lift(old)
            offers = [
                [Offer(group, group.prototypes[0])] for group in groups if self._is_even(group, waiting)
            ]
            gaps = rooms.open_to_all(waiting, trials.gaps)
            found = cheapest_fleet(
                self._sim, waiting, offers, trials.catalogue.cart.copy(), gaps, out_of_time
            )
            if found.unplaced:
                return None
            seats = {pod.key: row for pod, row in found.estimate.pods()}
            return self._checked(
                old, seats, {row: offer.group for row, offer in found.estimate.nodes.items()}
            )

    def recheck(self, old: Sequence[Resident], move: Move) -> Move | None:
        """The same purchases, for the pods that are on the nodes now."""
        rooms, cart, bought = self._trials.rooms, self._trials.catalogue.cart.copy(), {}
        groups = {group.id: group for group in self._groups_for(old)}
        with self._sim.trial():
            waiting = self._trials.lift(old)
            for group in map(groups.get, move.buys):
                if group is None or refusal(cart, group):
                    return None
                cart.add(Offer(group, group.prototypes[0]))
                bought[rooms.add(group)] = group
            seats = rooms.seat_as_planned(waiting, move, list(bought))
            seats |= rooms.seat(waiting, [*self._trials.gaps.tolist(), *bought])
            if unseated(waiting) or bought.keys() - seats.values():
                return None
            return self._checked(old, seats, bought)

    def _groups_for(self, old: Sequence[Resident]) -> list[Group]:
        catalogue, first = self._trials.catalogue, old[0]
        forbidden = catalogue.forbidden(old)
        groups = [group for group in catalogue.within_reach(old) if not forbidden(group)]
        if first.zone and not first.pool.allow.worse_zone_balance:
            groups = [group for group in groups if zones_of(group) & {first.zone, None}]
        if first.spot and (spot := [group for group in groups if group.spot]):
            return spot if first.pool.allow.spot_to_spot else []
        return groups if catalogue.is_priced(old) else []

    def _is_even(self, group: Group, waiting: Sequence[Batch]) -> bool:
        """Whether it is all one to these pods in which of its zones a node comes."""
        if len(group.prototypes) == 1:
            return True
        rows = np.array([self._sim.prototypes[prototype] for prototype in group.prototypes])
        for batch in waiting:
            shape = batch.demand.shape
            zoned = any(
                r.key != keys.HOSTNAME
                for each in (shape.spread, shape.affinity, shape.anti_affinity)
                for r in each
            )
            if zoned or len(set(batch.demand.suits(rows).tolist())) > 1:
                return False
        return True

    def _checked(self, old: Sequence[Resident], seats: Seats, bought: dict[int, Group]) -> Move | None:
        """Each new node must leave as much choice as a lone replacement would."""
        catalogue, price = self._trials.catalogue, sum(each.price for each in old)
        cheaper = [group for group in self._groups_for(old) if is_below(hourly(group), price)]
        for row, group in bought.items():
            load = catalogue.free(group) - self._sim.free[row]
            choice = [other for other in cheaper if (catalogue.free(other) >= load).all()]
            if too_few(old, choice, spot_to_spot=old[0].spot and group.spot):
                return None
        move = self._trials.priced(old, Method.MANY, seats, bought)
        return move if isinstance(move, Move) else None

    def _rates(self, groups: Sequence[Group], load: Ints) -> Floats:
        """What a unit of each resource is worth, if parts of nodes could be bought to cover this load."""
        free = np.maximum([self._trials.catalogue.free(group) for group in groups], 0)
        scale = np.maximum(free.max(axis=0), 1)
        programme = Programme(load * free.any(axis=0) / scale, np.full(len(scale), np.inf))
        programme.add(np.array([hourly(group) for group in groups], float), free / scale)
        optimum = programme.solve()
        return optimum.duals / scale if optimum else np.zeros(len(scale))
