"""What each blocker costs: all are lifted, and each further move's saving goes to those that held it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from autoscaler.explain import documents as d
from autoscaler.explain.forecast import Forecast
from autoscaler.explain.remedies import advise
from autoscaler.explain.savings import holds, rules
from autoscaler.explain.savings.holds import Hold, Holds
from autoscaler.explain.savings.stage import Stage
from autoscaler.planning.disruption import nodes_above_minimum

_SHOWN = 5
_Key = tuple[str, str]  # a subject, and a reason's code


@dataclass
class _Account:
    """What one blocker has been charged."""

    first: Hold
    hourly: float = 0
    nodes: dict[str, None] = field(default_factory=dict)
    shared_with: dict[str, None] = field(default_factory=dict)


def costliest_blockers(stage: Stage, seconds: float) -> list[d.CostlyBlocker]:
    """For a stage that has settled. Their costs add up to no more than lifting them all would save."""
    ledger, found = _Ledger(stage), holds.protections(stage)
    if found or any(group.min_size for group in stage.fleet.groups.values()):
        stage, forecast = holds.unprotected(stage, found).settle(seconds, "unprotected node")
        ledger.charge_moves(forecast, found)
        if forecast.is_cut_short:
            return ledger.costliest("at-least")
    # In turn, so that no rule is charged for a node that can go in spite of it.
    for search in (rules.rules_on_pods, rules.rules_on_nodes):
        if found := search(stage):
            stage, forecast = rules.without_rules(stage, found).settle(seconds, f"{search.__name__} node")
            ledger.charge_moves(forecast, found)
            if forecast.is_cut_short:
                return ledger.costliest("at-least")
    if found := holds.buffers(stage):
        _, forecast = holds.without_buffers(stage).settle(seconds, "unbuffered node")
        ledger.charge_moves(forecast, _with_senders(found, forecast))
        if forecast.is_cut_short:
            return ledger.costliest("at-least")
    return ledger.costliest("settled")


def _with_senders(buffers: Holds, forecast: Forecast) -> Holds:
    """A buffer also holds a node whose pods need its room elsewhere."""
    senders = {
        name: [hold for host in command.placement.existing_nodes for hold in buffers.get(host, ())]
        for command in forecast.commands
        for name in command.nodes
    }
    return senders | buffers


def blockers_by_price_held(stage: Stage) -> list[d.CostlyBlocker]:
    """For a stage that has not settled. Each is charged its part of the whole price of the nodes it holds."""
    ledger, found, spare = _Ledger(stage), holds.protections(stage), nodes_above_minimum(stage.situation())
    buffers = holds.buffers(stage)
    for group in stage.fleet.groups.values():
        for name in group.nodes:
            own = [*found.get(name, ()), *buffers.get(name, ())]
            own += [holds.at_minimum(group)] * (spare[group.id] <= 0)
            ledger.charge(name, own, stage.fleet.prices[name].hourly)
    return ledger.costliest("at-most")


class _Ledger:
    """The blockers' accounts.

    A node that had no blocker, and goes all the same, is charged to those whose moves sent it pods.
    """

    def __init__(self, stage: Stage) -> None:
        self._groups, self._spare = stage.fleet.groups, nodes_above_minimum(stage.situation())
        self._accounts: dict[_Key, _Account] = {}
        self._of_node: Holds = defaultdict(list)
        self._inherited: Holds = defaultdict(list)

    def charge_moves(self, forecast: Forecast, lifted: Holds) -> None:
        for name, own in lifted.items():
            self._of_node[name] += own
        prices = {name: price.hourly for name, price in forecast.fleet.prices.items()}
        for command in forecast.commands:
            bought, held = forecast.bought[command.nodes], {}
            for removal in command.removals:
                at_minimum = self._spare[removal.group] <= 0
                self._spare[removal.group] -= 1
                own = [holds.at_minimum(self._groups[removal.group])] if at_minimum else []
                if own := own + self._of_node[removal.node] or self._inherited[removal.node]:
                    held[removal.node] = own
            self._spare.update(each.group for each in bought.values())
            prices |= {name: each.price.hourly for name, each in bought.items()}
            saving = sum(map(prices.__getitem__, command.nodes)) - sum(map(prices.__getitem__, bought))
            total = sum(map(prices.__getitem__, held))
            for name, own in held.items():
                self.charge(name, own, saving * prices[name] / total if total else 0)
            causes = list({hold.subject: hold for own in held.values() for hold in own}.values())
            for name in (*bought, *command.placement.existing_nodes):
                self._inherited[name] = self._inherited[name] or causes

    def charge(self, node: str, own: Iterable[Hold], hourly: float) -> None:
        """In equal parts, as the node goes only if all are lifted."""
        distinct: dict[_Key, Hold] = {}
        for hold in own:
            distinct.setdefault((hold.subject, hold.reason.code), hold)
        for key, hold in distinct.items():
            account = self._accounts.setdefault(key, _Account(hold))
            account.hourly += hourly / len(distinct)
            account.nodes[node] = None
            account.shared_with |= {other: None for other, _ in distinct if other != hold.subject}

    def costliest(self, accuracy: d.Accuracy) -> list[d.CostlyBlocker]:
        ranked = sorted(self._accounts.values(), key=lambda each: (-d.money(each.hourly), each.first.subject))
        return [
            d.CostlyBlocker(
                subject=each.first.subject,
                reason=advise(each.first.reason),
                hourly_price=d.money(each.hourly),
                accuracy=accuracy,
                nodes=sorted(each.nodes),
                shared_with=sorted(each.shared_with),
            )
            for each in ranked[:_SHOWN]
            if d.money(each.hourly) > 0
        ]
