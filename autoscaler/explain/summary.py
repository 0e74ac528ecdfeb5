"""A forecast as the document of `autoscaler plan`."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from autoscaler.control.created_groups import has_own_back_off
from autoscaler.control.rolls import causes_of, shown, state_of
from autoscaler.explain import documents as d
from autoscaler.explain.buffers import buffer_entries
from autoscaler.explain.documents import Why, money
from autoscaler.explain.forecast import Forecast
from autoscaler.explain.gangs import gang_entries
from autoscaler.explain.remedies import advise
from autoscaler.explain.requests import request_entries
from autoscaler.explain.waivers import waivers
from autoscaler.planning import reasons
from autoscaler.planning.model import Command, Group, NodeState, Price, Roll, bases
from autoscaler.planning.reasons import Reason


def summarise(forecast: Forecast) -> d.PlanDocument:
    fleet, plan = forecast.fleet, forecast.plan
    grow = [
        d.Growth(
            order.group,
            order.nodes,
            order.size,
            list(order.pods),
            money(order.nodes * _hourly(fleet.groups[order.group])),
            Why.of(order.reason),
        )
        for order in plan.grow
    ]
    remove = [
        d.Removal(
            order.node,
            order.group,
            money(price.hourly) if (price := fleet.prices.get(order.node)) else 0,
            destinations(forecast, order.node),
            Why.of(order.reason),
            command.cause,
            order.in_place,
        )
        for command in forecast.commands
        for order in command.removals
    ]
    replace = [_replacement(forecast, each) for each in forecast.commands if forecast.bought[each.nodes]]
    give_up = [
        *(d.GiveUp(order.group, order.requests, None, Why.of(order.reason)) for order in plan.withdraw),
        *(d.GiveUp(order.group, 1, order.instance, Why.of(order.reason)) for order in plan.discard),
    ]
    bought = Counter({each.group: each.nodes for each in grow})
    bought.update(purchase.group for each in replace for purchase in each.buys)
    change = bought.copy()
    change.subtract(each.group for each in remove)
    for each in give_up:
        change[each.group] -= each.machines
    whys = {id(reason): Why.of(reason) for reason in {id(r): r for r in plan.pending.values()}.values()}
    return d.PlanDocument(
        groups=[
            _entry(group, change[group.id])
            for group in fleet.groups.values()
            if group.exists or group.target or change[group.id]
        ],
        grow=grow,
        remove=remove,
        replace=replace,
        give_up=give_up,
        pending=[d.Waiting(key, whys[id(plan.pending[key])]) for key in sorted(plan.pending)],
        kept=[d.Kept(name, why_kept(forecast, name)) for name in sorted(forecast.kept)],
        price=_cost(forecast, bought, remove),
        gangs=gang_entries(plan),
        wanted=wanted(forecast, sorted(plan.wanted)),
        requests=request_entries(forecast),
        rolls=[roll_entry(forecast, roll) for roll in shown(plan.rolls)],
        buffers=buffer_entries(forecast),
        create_groups=new_groups(forecast, bought),
        delete_groups=[
            d.DeletedGroup(order.group, Why.of(order.reason))
            for order in plan.delete_groups
            if order.group not in bought  # by a later move
        ],
    )


def ailments(forecast: Forecast, name: str) -> list[Reason]:
    """They keep no node, but are the first thing to know of it."""
    node = forecast.snapshot.nodes[name]
    found: list[Reason] = [reasons.NotReady()] if forecast.fleet.states[name] is NodeState.UNREADY else []
    return [*found, reasons.Cordoned()] if node.cordoned else found


def why_kept(forecast: Forecast, name: str) -> Why:
    """A reason that tells of its pods comes after any ailment, as the node would else seem to be at work."""
    reason = forecast.kept[name]
    is_about_pods = isinstance(reason, reasons.InUse) or hasattr(reason, "pod")
    first = ailments(forecast, name) if is_about_pods else []
    return Why(reason.code, ", and ".join(map(str, [*first, reason])))


def new_groups(forecast: Forecast, ids: Iterable[str]) -> list[d.NewGroup]:
    """Those of these groups that would be created."""
    groups = filter(None, map(forecast.fleet.groups.get, dict.fromkeys(ids)))
    return [d.NewGroup.of(group.id, group.origin) for group in groups if group.origin and not group.exists]


def wanted(forecast: Forecast, names: Iterable[str]) -> list[d.Wanted]:
    """Those of these nodes that must go."""
    causes, why = causes_of(forecast.plan), forecast.plan.wanted
    deadlines = {name: d.timestamp(n.deadline) for name, n in forecast.fleet.notices.items() if n.deadline}
    return [d.Wanted(n, causes[n], Why.of(why[n]), deadlines.get(n)) for n in names if n in why]


def roll_entry(forecast: Forecast, roll: Roll) -> d.Roll:
    kept, by_code = forecast.kept, defaultdict(list)
    for name in roll.left:
        if name in kept and name not in forecast.fleet.leaving:
            by_code[kept[name].code].append(name)
    return d.Roll(
        roll.pool,
        roll.cause,
        state_of(roll, forecast.plan).value,
        len(roll.left),
        roll.in_flight,
        roll.gone,
        [d.Held(names, advise(kept[names[0]])) for names in sorted(by_code.values(), key=len, reverse=True)],
        None if roll.ends_at is None else d.timestamp(roll.ends_at),
    )


def destinations(forecast: Forecast, node: str) -> list[d.Destination]:
    keys = sorted(pod.key for pod in forecast.snapshot.pods_on(node))
    return [d.Destination(key, forecast.destinations[key]) for key in keys if key in forecast.destinations]


def stamp(document: d.Document, forecast: Forecast) -> None:
    """Add what every answer says."""
    groups = forecast.fleet.groups.values()
    document.time = d.timestamp(forecast.now)
    document.warnings += [*forecast.warnings, *waivers(forecast, document)]
    for group in groups:
        document.warnings += (
            f"{group.id}: {each}" for each in (*group.status.warnings, group.unreadable) if each
        )
    document.warnings = list(dict.fromkeys(document.warnings))
    document.back_offs = [
        d.BackOff(group.id, d.timestamp(group.backed_off.until), Why.of(group.backed_off))
        for group in groups
        if group.backed_off and has_own_back_off(group)
    ]


def _replacement(forecast: Forecast, command: Command) -> d.Replacement:
    bought = forecast.bought[command.nodes]
    old, new = (
        [forecast.fleet.prices[name] for name in command.nodes],
        [each.price for each in bought.values()],
    )
    saving = (
        command.saving.hourly if command.saving else sum(p.hourly for p in old) - sum(p.hourly for p in new)
    )
    purchases = [d.Purchase(name, offering.group) for name, offering in bought.items()]
    return d.Replacement(
        list(command.nodes), purchases, money(saving), any(p.estimated for p in (*old, *new))
    )


def _price(group: Group) -> Price | None:
    return offering.price if (offering := group.offering()) else None


def _hourly(group: Group) -> float:
    return price.hourly if (price := _price(group)) else 0


def _entry(group: Group, change: int) -> d.GroupEntry:
    price = _price(group)
    return d.GroupEntry(
        group.id,
        group.min_size,
        group.max_size,
        group.target,
        group.target + change,
        money(price.hourly) if price else None,
        price.source.value if price else None,
    )


def _cost(forecast: Forecast, bought: Counter[str], remove: list[d.Removal]) -> d.Cost:
    """Of the groups' nodes, with those that are on their way."""
    fleet = forecast.fleet
    before = sum(price.hourly for price in fleet.prices.values())
    before += sum(group.upcoming * _hourly(group) for group in fleet.groups.values())
    after = before - sum(fleet.prices[each.node].hourly for each in remove if each.node in fleet.prices)
    after += sum(nodes * _hourly(fleet.groups[group]) for group, nodes in bought.items())
    prices = [
        *fleet.prices.values(),
        *(_price(g) for g in fleet.groups.values() if g.upcoming or bought[g.id]),
    ]
    estimated = any(price is None or price.estimated for price in prices)
    return d.Cost(money(before), money(after), estimated, bases(filter(None, prices)))
