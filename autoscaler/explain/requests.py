"""How ProvisioningRequests stand, as documents and as lines."""

from collections.abc import Iterator

from autoscaler.cluster.provisioning_requests import ProvisioningRequest
from autoscaler.explain import documents as d
from autoscaler.explain.forecast import Forecast
from autoscaler.explain.remedies import advise, group_verdicts
from autoscaler.planning import reasons
from autoscaler.planning.provisioning import request_gang_key
from autoscaler.planning.reasons import Reason, count


def request_entries(forecast: Forecast) -> list[d.Request]:
    requests = forecast.snapshot.provisioning_requests
    return [_entry(forecast, requests[key]) for key in sorted(requests)]


def explain_request(forecast: Forecast, key: str) -> d.RequestDocument:
    outcome = forecast.plan.requests.get(key)
    cause = outcome.reason.cause if outcome and isinstance(outcome.reason, reasons.RequestLacksRoom) else None
    return d.RequestDocument(
        request=_entry(forecast, forecast.snapshot.provisioning_requests[key]),
        groups=group_verdicts(cause) if isinstance(cause, reasons.NoGroupFits) else [],
    )


def headline(entry: d.Request) -> str:
    return f"{entry.request}, for {count(entry.pods, 'pod')}, is {entry.state}: {entry.reason.message}"


def request_lines(document: d.RequestDocument, nodes: str) -> Iterator[str]:
    entry = document.request
    yield f"ProvisioningRequest {headline(entry)}"
    if entry.reason.remedy:
        yield f"  {entry.reason.remedy}"
    if entry.nodes:
        yield f"  It has room on {nodes}"
    yield from (f"  It awaits {count(n, 'node')} of {group}" for group, n in entry.awaits.items())
    yield from (f"  It buys {count(n, 'node')} of {group}" for group, n in entry.buys.items())
    for verdict in document.groups:
        if why := verdict.reason:
            yield f"  {verdict.title}: {why.message}"
            yield from [f"    {why.remedy}"] * bool(why.remedy)


def _entry(forecast: Forecast, request: ProvisioningRequest) -> d.Request:
    outcome = forecast.plan.requests.get(request.key)
    gang = forecast.plan.gangs.get(request_gang_key(request.key))
    return d.Request(
        request.key,
        request.class_name,
        request.size,
        outcome.state.value if outcome else "unanswered",
        advise(outcome.reason if outcome else _why_unanswered(forecast, request)),
        sorted(gang.nodes) if gang else [],
        dict(gang.awaits) if gang else {},
        dict(gang.buys) if gang else {},
    )


def _why_unanswered(forecast: Forecast, request: ProvisioningRequest) -> Reason:
    settings, fleet = forecast.settings.requests, forecast.fleet
    if not settings.enable_provisioning_requests:
        return reasons.RequestNotServed("--enable-provisioning-requests is off")
    if not request.is_for(settings.check_capacity_processor_instance):
        return reasons.RequestNotServed("its class or its processorInstance is another controller's")
    if forecast.plan.memory.interrupted and not fleet.stale:
        return fleet.unhealthy or reasons.NoReadyNode()
    return reasons.StaleView()
