"""What taking some nodes away would save. Here, and only here, a replacement must be cheaper."""

import math
from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from autoscaler.cluster import keys
from autoscaler.cluster.snapshot import Ints
from autoscaler.planning import reasons
from autoscaler.planning.disruption.budgets import nodes_above_minimum
from autoscaler.planning.disruption.candidates import Candidate, Nodes, command_for
from autoscaler.planning.disruption.context import Context
from autoscaler.planning.disruption.drain_rules import shared_claim_blockers
from autoscaler.planning.disruption.methods.consolidation.memory import Search
from autoscaler.planning.disruption.methods.consolidation.screening import Screening
from autoscaler.planning.disruption.replacements import too_little_choice
from autoscaler.planning.disruption.reschedule import Places
from autoscaler.planning.model import Command, Offering, Placement, Saving, estimates_among, is_below
from autoscaler.planning.reasons import Reason
from autoscaler.scheduling.packing import Batch


def price_of(nodes: Nodes | Sequence[Offering]) -> float:
    return sum(each.price.hourly for each in nodes)


def saving_command(
    old: Nodes, search: Search, placement: Placement, kept_busy: Nodes = (), prepaid: float = 0
) -> Command:
    """`prepaid` is how much more of the savings plans it uses."""
    new = placement.replacements
    estimates = estimates_among([*(each.price for each in old), *(each.price for each in new)])
    saving = Saving(search, price_of(old) - (price_of(new) + price_of(kept_busy) - prepaid), estimates)
    return command_for(old, placement, placement.describe(len(old), saving), saving)


class Savings:
    """Tries deletions and replacements, and prices them. Each trial leaves the simulation as it found it."""

    def __init__(self, context: Context, screening: Screening) -> None:
        self.context = context
        self.move_costs = screening.move_costs
        situation = context.situation
        self._has_patterns = situation.settings.config.has_patterns
        self._may_be_committed = self._has_patterns or situation.settings.config.savings_plans
        self._trusts_estimates = situation.settings.consolidation.replace_on_estimates
        spare = nodes_above_minimum(situation)
        empty = (e for e in screening.nodes.values() if not e.pods and e.name not in screening.receiving)
        may_go = (each for each in empty if not (each.node.opted_out or each.pool.wait == math.inf))
        self._idle = {
            each.name: each
            for each in may_go
            if spare[each.group.id] > 0 and each.name not in context.outlook.closed
        }
        """Empty nodes that could go. To put a pod on one is to pay for it."""
        self._idle_rows = np.array([each.row for each in self._idle.values()], np.int64)
        taken = [*self._idle_rows, *(situation.snapshot.rows[name] for name in screening.receiving)]
        staying = context.rescheduler.staying
        self.gaps: Ints = staying[~(np.isin(staying, taken) | situation.sim.leaving[staying])]
        """The rows of the ready nodes whose room costs nothing, and that no command counts on."""

    def with_one_node(self, old: Nodes, search: Search, planned: Places | None = None) -> Command | Reason:
        """Delete them, or replace them by one node. `planned` says where to try each pod first."""
        names, hosts = [each.name for each in old], [self.gaps, self._idle_rows]
        if self.move_costs.by_trend:  # those with the soft taint are the next to go
            hosts.insert(0, self._untainted_gaps)
        if self._has_patterns:
            hosts.insert(0, self.context.replacements.spot.same_types(names, self.gaps))
        choose = partial(self._cheaper_offerings, old)
        placement = self.context.rescheduler.try_with_new_nodes(names, hosts, choose, planned)
        return placement if isinstance(placement, Reason) else self.propose(old, search, placement)

    def propose(self, old: Nodes, search: Search, placement: Placement) -> Command | Reason:
        """The command, if it is worth the pods that it disturbs."""
        if held := next(shared_claim_blockers(self.context.situation, [each.name for each in old]), None):
            return held
        kept_busy = [self._idle[name] for name in placement.existing_nodes & self._idle.keys()]
        unused = self.context.replacements.spot.newly_unused(
            [each.name for each in old], placement.replacements, [each.name for each in kept_busy]
        )
        prepaid = max(-unused, 0)
        before, after = price_of(old), price_of(placement.replacements) + price_of(kept_busy) - prepaid
        least = self.move_costs.least_saving(old, buys=bool(placement.replacements or kept_busy))
        if least is not None and not is_below(after + least, before):
            return self.move_costs.refusal(old, before - after, len(placement.destinations))
        if unused > 0 and is_below(before, after + unused):
            return reasons.Committed()
        command = saving_command(old, search, placement, kept_busy, prepaid)
        saved = command.saving.hourly if command.saving else 0
        if (least := sum(map(self.move_costs.for_balance, old))) and is_below(saved, least):
            return reasons.SavesTooLittle(saved, len(placement.destinations))
        if self._may_be_committed and self.context.replacements.spot.wastes_commitment(
            command.nodes, placement
        ):
            return reasons.Committed()
        if crowding := self.crowding(command):
            reason, worth = crowding
            if not (search is Search.SINGLE_NODE and command.saving and command.saving.hourly > worth):
                return reason
        return command

    def crowding(self, command: Command) -> tuple[Reason, float] | None:
        """As `SpotRules` has it. Only a lone node that saves so much may go all the same, and only last."""
        if not self._has_patterns:
            return None
        return self.context.replacements.spot.crowding(set(command.nodes), command.placement)

    def is_priced(self, each: Candidate | Offering) -> bool:
        return self._trusts_estimates or not each.price.estimated

    def prepaid(self, old: Nodes, offerings: Sequence[Offering]) -> list[Offering]:
        """Those that would add nothing to the bill, as a savings plan has room for them."""
        if not self.context.situation.settings.config.savings_plans:
            return []
        return self.context.replacements.spot.prepaid([each.name for each in old], offerings)

    @cached_property
    def _untainted_gaps(self) -> Ints:
        sim = self.context.situation.sim
        return self.gaps.compress([not sim.node(row).soft_tainted for row in self.gaps])

    def _cheaper_offerings(self, old: Nodes, left: Sequence[Batch]) -> list[Offering] | Reason:
        """The offerings of which one node would hold `left` for less than `old` costs, cheapest first."""
        if not all(map(self.is_priced, old)):
            return reasons.PriceUnknown()
        replacements, price = self.context.replacements, price_of(old)
        switch_for = replacements.switch_for(old, left)
        large = list(filter(self.is_priced, replacements.large_enough(old, left)))
        holds, groups = replacements.holder(left), self.context.situation.fleet.groups

        def suits(offering: Offering) -> bool:
            return not switch_for(offering) and holds(offering)

        reserved = (
            each for each in large if groups[each.group].reserved and is_below(each.price.hourly, price)
        )
        if paid_for := list(filter(suits, reserved)) or list(filter(suits, self.prepaid(old, large))):
            return paid_for
        spot_to_spot = all(each.spot for each in old) and any(suits(each) for each in large if each.spot)
        if spot_to_spot and not all(each.pool.allow.spot_to_spot for each in old):
            return reasons.SpotToSpotOff()
        cheaper = [e for e in large if is_below(e.price.hourly, price) and (e.spot or not spot_to_spot)]
        offerings = _without_types_that_we_have(old, list(filter(suits, cheaper)))
        if self._may_be_committed:
            stays_covered = replacements.spot.stays_covered([each.name for each in old])
            offerings = list(filter(stays_covered, offerings)) or offerings
        if not offerings:
            for each in cheaper:
                if (switch := switch_for(each)) and holds(each):
                    return reasons.NotAllowed(each.group, switch)
            if any(map(suits, large)):
                return reasons.NoCheaperGroup(price)
            return reasons.NoReplacementFits(left[0].pods[0].key)
        if reason := too_little_choice(old, offerings, spot_to_spot=spot_to_spot):
            return reason
        if spot_to_spot and len(old) == 1:
            # With dearer ones among the fallbacks, the new node might be replaced next.
            lists = (offerings[:size] for size in range(1, len(offerings) + 1))
            offerings = next(each for each in lists if not too_little_choice(old, each, spot_to_spot=True))
        return replacements.spot.least_crowded_first(offerings, left)


def _without_types_that_we_have(old: Nodes, offerings: list[Offering]) -> list[Offering]:
    """Several nodes are not replaced by the like of one of them, nor by anything dearer.

    Say that two large nodes and a small one could be replaced by a small one. Deleting the large ones saves
    as much, and moves fewer pods. Only a type that is cheaper than small is worth buying.
    """
    types = {offering.machine_type for offering in offerings}
    alike = [e.price.hourly for e in old if e.node.labels.get(keys.INSTANCE_TYPE, e.group.id) in types]
    if len(old) == 1 or not alike:
        return offerings
    return [offering for offering in offerings if is_below(offering.price.hourly, min(alike))]
