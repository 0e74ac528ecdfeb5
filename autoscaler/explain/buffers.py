"""What `plan` and `explain` say of CapacityBuffers."""

from collections.abc import Callable, Iterator, Sequence

from autoscaler.cluster.dumps import Manifest
from autoscaler.cluster.scalables import Json, Reference, Scalable, decode_scalable, path_of
from autoscaler.cluster.snapshot import Snapshot
from autoscaler.explain import documents as d
from autoscaler.explain.forecast import Forecast
from autoscaler.explain.remedies import advise
from autoscaler.planning import reasons
from autoscaler.planning.model import BufferOutcome
from autoscaler.planning.reasons import Reason, count
from nodegroups import CloudError
from nodegroups.kube import Client, NotFound

PRICING = (
    "A buffer pays its pods' share of each node's price, by the resource that they take most of, "
    "and all of a node that holds only buffers."
)


def load_scalables(snapshot: Snapshot, client: Client | None, dump: Sequence[Manifest]) -> None:
    """Read the workloads that buffers name, from the cluster or else the dump."""
    named = {reference for each in snapshot.buffers.values() if (reference := each.scalable)}
    if client:
        found = {reference: _from_cluster(client, reference) for reference in named}
        snapshot.scalables |= {reference: each for reference, each in found.items() if each}
        return
    for manifest in dump if named else ():
        reference = Reference(manifest.api_group, manifest.kind, f"{manifest.namespace}/{manifest.name}")
        if reference in named:
            snapshot.scalables[reference] = decode_scalable(manifest.as_dict())


def _from_cluster(client: Client, reference: Reference) -> Scalable | None:
    get: Callable[[str], Json] = client.get
    try:
        return decode_scalable(get(path) if (path := path_of(reference, get)) else None)
    except NotFound:
        return decode_scalable(None)
    except CloudError:  # anyone may name an API that is down, and the rest can still be answered
        return None


def buffer_entries(forecast: Forecast) -> list[d.Buffer]:
    return [buffer_entry(forecast, key) for key in sorted(forecast.snapshot.buffers)]


def buffer_entry(forecast: Forecast, key: str) -> d.Buffer:
    unplanned = (
        reasons.BufferNotPlanned() if forecast.settings.headroom.reads_buffers else reasons.BuffersOff()
    )
    outcome = forecast.plan.buffers.get(key, BufferOutcome(pods=0, reasons=(unplanned,)))
    return d.Buffer(
        buffer=key,
        pods=outcome.pods,
        ready=outcome.ready,
        upcoming=outcome.upcoming,
        nodes=dict(sorted(outcome.nodes.items())),
        hourly_price=d.money(outcome.hourly_price),
        estimated=outcome.estimated,
        reasons=[advice for reason in outcome.reasons for advice in _advice(reason)],
    )


def _advice(reason: Reason) -> Iterator[d.Advice]:
    if not (isinstance(reason, reasons.NoGroupFits) and reason.groups):
        yield advise(reason)
        return
    for group, cause in reason.groups:
        advice = advise(cause)
        yield d.Advice(advice.code, f"{group}: {advice.message}", advice.remedy)


def headline(entry: d.Buffer, price: str) -> str:
    if not entry.pods:
        return "no pods"
    parts = [f"{entry.ready:,} with room now"]
    parts += [f"{entry.upcoming:,} on nodes to come"] * bool(entry.upcoming)
    parts += [f"{short:,} with none"] if (short := entry.pods - entry.ready - entry.upcoming) else []
    cost = f"{price} an hour{' (estimate)' * entry.estimated}"
    return f"{count(entry.pods, 'pod')}, {', '.join(parts)}; {cost}"
