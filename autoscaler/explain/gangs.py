"""What `plan` and `explain` say of gangs."""

from autoscaler.explain import documents as d
from autoscaler.explain.remedies import advise
from autoscaler.planning.model import GangOutcome, GangState, Plan
from autoscaler.planning.provisioning import request_gang_key
from autoscaler.planning.reasons import count


def gang_entries(plan: Plan) -> list[d.Gang]:
    """Those that are still to have their minimum, in the order in which they get room."""
    requests = set(map(request_gang_key, plan.requests))  # these have entries of their own
    gangs = (each for key, each in plan.gangs.items() if key not in requests)
    return [_entry(each) for each in gangs if each.gang.minimum or each.reason]


def gang_of(plan: Plan, pod: str) -> GangOutcome | None:
    return next((each for each in plan.gangs.values() if any(p.key == pod for p in each.gang.pods)), None)


def gang_entry_of(plan: Plan, pod: str) -> d.Gang | None:
    outcome = gang_of(plan, pod)
    return _entry(outcome) if outcome and (outcome.gang.minimum or outcome.reason) else None


def gang_line(gang: d.Gang) -> str:
    def nodes(by_group: dict[str, int]) -> str:
        return ", ".join(f"{count(number, 'node')} of {group}" for group, number in by_group.items())

    parts = [f"buys {nodes(gang.buys)}"] * bool(gang.buys) + [f"awaits {nodes(gang.awaits)}"] * bool(
        gang.awaits
    )
    fate = " and ".join(parts) or "has it"
    if gang.state == GangState.SHORT:
        fate = f"is {gang.short} short" if gang.short else "gets none"
        fate += f" ({gang.reason.code})" if gang.reason else ""
    return f"{gang.gang} needs room for {count(gang.minimum, 'member')}, and {fate}"


def _entry(outcome: GangOutcome) -> d.Gang:
    gang, reason = outcome.gang, outcome.reason
    figures = len(gang.pods), gang.minimum, outcome.short, dict(outcome.awaits), dict(outcome.buys)
    return d.Gang(gang.key, outcome.state.value, *figures, advise(reason) if reason else None)
