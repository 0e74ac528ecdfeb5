"""Prices on the wire: asked for a span of time, of a node or of a pod."""

from collections.abc import Mapping

from nodegroups import Membership, NodeIdentity, PriceSource, Provider, Refused, parse_quantity
from nodegroups.grpc._convert import TEMPLATE_OF
from nodegroups.grpc._wire import Message

_HOUR = 3600
# The caller divides a node's price by that of its pods, so only the proportions matter.
_POD_RATES = {"cpu": 0.033, "memory": 0.0045 / 2**30, "nvidia.com/gpu": 0.7}


def an_hour_from(now: float) -> dict[str, Mapping[str, int]]:
    """The fields of a query, old and new."""
    start, end = {"seconds": int(now)}, {"seconds": int(now) + _HOUR}
    return {"start": start, "end": end, "old_start": start, "old_end": end}


def hours(query: Message) -> float:
    start, end = (query.start, query.end) if query.HasField("end") else (query.old_start, query.old_end)
    if (seconds := end.seconds - start.seconds + (end.nanos - start.nanos) / 1e9) < 0:
        raise Refused("a price is asked for a span that ends before it starts")
    return float(seconds / _HOUR)


def hourly_node_price(provider: Provider, node: NodeIdentity, member: Membership | None) -> float | None:
    """Of a real node, or of a group's template."""
    group_id = member.group_id if member else node.annotations.get(TEMPLATE_OF)
    if group_id is None or not isinstance(provider, PriceSource):
        return None
    if (declared := provider.declared_price(group_id)) is not None:
        return declared
    return provider.node_price(node) if member else provider.group_price(group_id)


def hourly_pod_price(query: Message) -> float:
    pod = query.pod if query.HasField("pod") else query.old_pod
    try:
        return sum(
            _POD_RATES[name] * float(parse_quantity(amount.text))
            for container in pod.spec.containers
            for name, amount in container.resources.requests.items()
            if name in _POD_RATES
        )
    except ValueError as error:
        raise Refused(f"the pod's requests cannot be read: {error}") from None
