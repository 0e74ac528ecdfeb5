"""One way to give a gang room, tried in the simulation."""

from collections import Counter
from collections.abc import Iterable, Sequence
from enum import Enum, auto

import numpy as np

from autoscaler.cluster.pods import Pod
from autoscaler.cluster.snapshot import Ints
from autoscaler.planning.model import Offering, OutOfTime, Situation
from autoscaler.planning.provisioning.choices import Choice, Scope
from autoscaler.planning.provisioning.estimate import Estimate, Estimator
from autoscaler.planning.provisioning.gangs.domains import Domain
from autoscaler.planning.provisioning.orders import Orders
from autoscaler.planning.provisioning.placer import PendingPodPlacer
from autoscaler.planning.provisioning.portions import is_for_solver
from autoscaler.planning.provisioning.solver.search import cheapest_fleet
from autoscaler.planning.reasons import Reason
from autoscaler.scheduling.packing import Batch, settle_all
from autoscaler.scheduling.reserved import place_as_planned


class Fit(Enum):
    """How pods are put on the nodes that are there, or upcoming."""

    FIRST = auto()  # where the last plan had them, and then the largest first
    FEWEST_NODES_FIRST = auto()  # the pods that fit the fewest nodes first
    SOLVED = auto()
    NONE = auto()


class Trial:
    """Some of a gang's pods in one domain. It changes only the simulation, and records what it did there."""

    def __init__(
        self,
        situation: Situation,
        placer: PendingPodPlacer,
        orders: Orders,
        pods: Sequence[Batch],
        domain: Domain,
    ) -> None:
        self._situation, self._sim = situation, situation.sim
        self._placer, self._orders = placer, orders
        self.domain, self._given = domain, pods
        self.left = [Batch(batch.demand, batch.pods) for batch in pods]
        self.placed: list[tuple[Pod, int]] = []
        self.unzoned: dict[int, Offering] = {}  # by row, upcoming machines that had none
        self.bought: dict[int, Offering] = {}  # by row
        self.chosen_by: dict[str, str | Reason] = {}
        self.refusal: Reason | None = None  # the expander's
        self.purchases = orders.purchases

    @property
    def is_done(self) -> bool:
        return not any(batch.pods for batch in self.left)

    @property
    def buys(self) -> Counter[str]:
        """By group, how many nodes."""
        return Counter(offering.group for offering in self.bought.values())

    def fit(self, how: Fit, out_of_time: OutOfTime) -> None:
        if how is Fit.NONE or not self.domain.rows:
            return
        rows = self._rows()
        if how is Fit.SOLVED:
            self._take(cheapest_fleet(self._sim, self.left, [], self.purchases, rows, out_of_time).estimate)
            return
        if how is Fit.FIRST:
            self._return_to_planned_nodes()
        else:
            self.left.sort(key=lambda batch: len(batch.demand.feasible(rows)))
        self.placed += settle_all(self.left, rows)

    def fit_unzoned(self) -> None:
        for group in self.domain.groups:
            if self._placer.unzoned.get(group, 0) > 0 and not self.is_done:
                estimate = self._placer.estimate_unzoned(group, self.left, self._rows())
                self.unzoned |= estimate.nodes
                self._take(estimate)

    def buy(self, out_of_time: OutOfTime, *, solve: bool = False) -> None:
        """As the flags say or, with `solve`, whatever gives the most pods room."""
        if self.is_done:
            return
        self.purchases = self.purchases.copy()
        chooser, scope = self._orders.chooser, Scope(self.purchases, self.domain.groups, self._open_rows)
        solve = solve and not chooser.expander.may_decline  # the solver would not ask it
        for stage in [scope] if solve else chooser.in_stages(scope):
            if self.is_done:
                return
            if solve or stage.by_price or is_for_solver(self._situation, self.left):
                # A gang fails with any of its nodes, so more types would only add to the risk.
                choices = chooser.by_solver(self.left, stage, out_of_time, ranked=not solve, spread=False)
                self._accept(choices, stop=False)
            else:
                self._accept(chooser.by_expander(Estimator(self._sim, self.left), stage), stop=True)

    def _accept(self, choices: Iterable[Choice], *, stop: bool) -> None:
        for estimate, chosen_by, refusal in choices:
            self.refusal = refusal
            self.bought |= {
                row: self._situation.fleet.current(each) or each for row, each in estimate.nodes.items()
            }
            self.chosen_by = chosen_by | self.chosen_by
            self._take(estimate)
            if self.is_done or (stop and not estimate.nodes):
                return

    def _take(self, estimate: Estimate) -> None:
        self.placed += estimate.pods()
        for batch, rows in estimate.placed.items():
            batch.pods = batch.pods[len(rows) :]
        if estimate.nodes and not self.is_done:
            self.placed += settle_all(self.left, self._open_rows())

    def _return_to_planned_nodes(self) -> None:
        rows = set(self.domain.rows)
        for batch in sorted(self.left, key=lambda batch: bool(batch.demand.shape.affinity)):
            sent = {
                row: pods for row, pods in self._placer.planned.sent_to(batch.pods).items() if row in rows
            }
            if returned := place_as_planned(batch, sent)[0]:
                keys = {pod.key for pod, _ in returned}
                batch.pods = [pod for pod in batch.pods if pod.key not in keys]
                self.placed += returned

    def _rows(self) -> Ints:
        return np.array([*self.domain.rows, *self.unzoned, *self.bought], np.int64)

    def _open_rows(self) -> Ints:
        """Pods that follow others may be let onto any node by the new ones."""
        if any(batch.follows_others for batch in self.left):
            return self._rows()
        return np.array([*self.unzoned, *self.bought], np.int64)

    def keep_purchases_of(self, group: str) -> list[Offering]:
        """Drop the nodes that it bought of other groups, with their pods. Returns those nodes."""
        dropped = {row: offering for row, offering in self.bought.items() if offering.group != group}
        self.bought = {row: offering for row, offering in self.bought.items() if row not in dropped}
        self.placed = [(pod, row) for pod, row in self.placed if row not in dropped]
        self.chosen_by = {name: how for name, how in self.chosen_by.items() if name == group}
        return list(dropped.values())

    def judged(self) -> Estimate:
        """What was bought, with the pods on it."""
        rows = {pod.key: row for pod, row in self.placed}
        placed = {batch: [rows[pod.key] for pod in batch.pods if pod.key in rows] for batch in self._given}
        return Estimate(self.bought, placed)
