"""What a plan says of each buffer: its room, its price and its status."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from autoscaler.cluster.capacity_buffers import ACTIVE, KIND
from autoscaler.cluster.keys import ZONE
from autoscaler.cluster.pods import Pod
from autoscaler.planning import reasons
from autoscaler.planning.model import (
    BufferOutcome,
    Plan,
    Price,
    Situation,
    StatusCondition,
    StatusUpdate,
    buffer_of,
)
from autoscaler.planning.provisioning.buffers import Ask
from autoscaler.planning.reasons import Reason

_Placed = Sequence[tuple[Pod, int]]


def report(
    situation: Situation, asks: Sequence[Ask], placed: _Placed, why: Mapping[str, Reason | None]
) -> Plan:
    """`why` has each buffer that lacks room."""
    rows: dict[str | None, list[int]] = defaultdict(list)
    for pod, row in placed:
        rows[buffer_of(pod)].append(row)
    prices, outcomes, statuses = _prices(situation, placed), {}, list[StatusUpdate]()
    injects = situation.settings.headroom.capacity_buffer_pod_injection_enabled
    for ask in asks:
        key = ask.buffer.key
        ready = [row for row in rows[key] if row not in situation.upcoming.groups]
        lacks = why.get(key) if injects or not ask.count else reasons.BufferNotInjected()
        outcomes[key] = outcome = BufferOutcome(
            pods=ask.count,
            nodes=Counter(situation.sim.node(row).name for row in ready),
            upcoming=len(rows[key]) - len(ready),
            hourly_price=sum(hourly for hourly, _ in prices[key]),
            estimated=any(estimated for _, estimated in prices[key]),
            reasons=(*ask.reasons, *filter(None, [lacks])),
        )
        statuses += _status(situation, ask, outcome)
    return Plan(
        buffers=outcomes,
        statuses=statuses,
        templates=[ask.store for ask in asks if ask.store and not _is_stored(situation, ask)],
        due=min(ask.due for ask in asks),
    )


def _prices(situation: Situation, placed: _Placed) -> dict[str | None, list[tuple[float, bool]]]:
    """By buffer, what it pays of each node's price, and whether that is an estimate.

    A pod's share of a node is its largest share of any resource. Where a node has no other pods, the
    buffers' shares are scaled up to its whole price.
    """
    prices = defaultdict(list)
    by_row: dict[int, list[Pod]] = defaultdict(list)
    for pod, row in placed:
        by_row[row].append(pod)
    for row, pods in by_row.items():
        if (price := _price_of(situation, row)) is None:
            continue
        sim = situation.sim
        offered, example = np.maximum(sim.allocatable[sim.origin[row]], 1), {buffer_of(p): p for p in pods}
        shares = {
            buffer: float((situation.snapshot.demand(example[buffer].shape) * number / offered).max())
            for buffer, number in Counter(map(buffer_of, pods)).items()
        }
        is_idle = all(pod.is_daemon_or_mirror or buffer_of(pod) for pod in sim.pods_on(row))
        whole = sum(shares.values()) if is_idle else max(sum(shares.values()), 1)
        for buffer, share in shares.items():
            prices[buffer].append((price.hourly * share / whole, price.estimated))
    return prices


def _price_of(situation: Situation, row: int) -> Price | None:
    node, group = situation.sim.node(row), situation.upcoming.groups.get(row)
    if group is None:
        return situation.fleet.prices.get(node.name)
    offering = situation.fleet.groups[group].offering(node.labels.get(ZONE))
    return offering.price if offering else None


def _is_stored(situation: Situation, ask: Ask) -> bool:
    stored = situation.snapshot.pod_templates.get(ask.buffer.key_of(ask.buffer.stored_template))
    return bool(stored and ask.store and stored.revision == ask.store.revision)


def _status(situation: Situation, ask: Ask, outcome: BufferOutcome) -> Iterator[StatusUpdate]:
    """Nothing if the buffer has it already."""
    buffer, conditions = ask.buffer, list[StatusCondition]()
    if any(isinstance(each, reasons.BufferNotServed) for each in ask.reasons):
        return
    fields = _fields(situation, ask) if ask.is_ours else {}
    if ask.is_ours:
        conditions += _of_controller(ask)
    if situation.settings.headroom.capacity_buffer_pod_injection_enabled:
        conditions.append(_of_injection(ask, outcome))
    status = msgspec.to_builtins(buffer.status)
    # `kubectl wait` takes no condition that was set for an earlier spec.
    current = (c for c in buffer.status.conditions if c.observed_generation == buffer.metadata.generation)
    shown = {(c.type, c.status == "True", c.reason, c.message) for c in current}
    if not shown.issuperset(conditions) or any(status.get(name) != value for name, value in fields.items()):
        yield StatusUpdate(
            kind=KIND, key=buffer.key, uid=buffer.metadata.uid, fields=fields, conditions=conditions
        )


def _fields(situation: Situation, ask: Ask) -> dict[str, Any]:
    name = ask.buffer.stored_template
    stored = situation.snapshot.pod_templates.get(ask.buffer.key_of(name))
    if not (ask.like and stored and (stored.revision or ask.buffer.status.pod_template_ref)):
        stored = None
    return {
        "podTemplateRef": stored and {"name": name},
        "podTemplateGeneration": stored and stored.generation,
        "replicas": ask.count if ask.like else None,
        "provisioningStrategy": ACTIVE,
    }


def _of_controller(ask: Ask) -> Iterator[StatusCondition]:
    """With the Cluster Autoscaler's types and reasons, like the next."""
    if ask.like:
        yield StatusCondition(
            "ReadyForProvisioning", True, "AttributesSetSuccessfully", _told(ask) or "ready"
        )
    else:
        yield StatusCondition("ReadyForProvisioning", False, "error", _told(ask))
    limited = next((str(each) for each in ask.reasons if isinstance(each, reasons.LimitedByQuotas)), "")
    yield StatusCondition("LimitedByQuotas", bool(limited), "ResourceQuotasAllocated", limited)


def _of_injection(ask: Ask, outcome: BufferOutcome) -> StatusCondition:
    if ask.like is None:
        lacks_template = not ask.is_ours and isinstance(ask.reasons[0], reasons.BufferNotReady)
        lacks_template &= ask.buffer.status.pod_template_ref is not None
        reason = "FailedToGetPodTemplate" if lacks_template else "NotReadyForProvisioning"
        return StatusCondition("Provisioning", False, reason, _told(ask))
    if not ask.count:
        return StatusCondition("Provisioning", False, "BufferIsEmpty", _told(ask) or "it has no replicas")
    room = f"{outcome.ready} of {outcome.pods} pods have room on ready nodes, and {outcome.short} on no node"
    return StatusCondition("Provisioning", True, "FakePodsInjected", room)


def _told(ask: Ask) -> str:
    return "; ".join(map(str, ask.reasons))
