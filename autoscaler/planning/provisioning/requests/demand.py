"""The room that ProvisioningRequests need, and the pods that consume it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from autoscaler.cluster.pod_templates import virtual_pods
from autoscaler.cluster.pods import Pod
from autoscaler.cluster.provisioning_requests import KIND, ProvisioningRequest
from autoscaler.cluster.snapshot import Snapshot
from autoscaler.planning import reasons
from autoscaler.planning.model import Gang, Situation
from autoscaler.planning.provisioning.requests.progress import MOST_PODS, Progress, progress_of_all
from autoscaler.planning.reasons import Reason

# Above any pod's priority. Room that is promised, or paid for, goes to no gang that comes later.
_BOOKED, _AWAITS_NODES = 2**33, 2**32


def request_gang_key(request: str) -> str:
    return f"{KIND} {request}"


def is_request(gang: Gang) -> bool:
    return gang.key.startswith(request_gang_key(""))


def request_gangs(situation: Situation) -> Iterator[Gang]:
    """One for each request that is booked, or is to be tried now. A plan tries only so many new pods."""
    active = [each for each in progress_of_all(situation) if not (each.has_ended or each.defect)]
    started = started_consumers(situation.snapshot) if active else {}
    tried = 0
    for each in active:
        if each.booked_until is None and not each.awaits_nodes:
            if each.is_backed_off or tried >= MOST_PODS or KIND in situation.snapshot.unread:
                continue
            tried += each.request.size
        yield _gang(situation, each, started.get(each.request.key, ()))


def consumer_reasons(situation: Situation, pods: Iterable[Pod]) -> dict[str, Reason]:
    """By key, why those of these pods that consume a request buy nothing.

    Until its request ends, that holds the pod's room. Afterwards the pod has to hold its own.
    """
    if not situation.settings.requests.enable_provisioning_requests:
        return {}
    consumers = {pod.key: request for pod in pods if (request := _consumed_by(pod)) and not pod.shape.gated}
    active = (
        {each.request.key for each in progress_of_all(situation) if not each.has_ended} if consumers else ()
    )
    return {
        key: reasons.ConsumesRequest(request) if request in active else reasons.OutlivesRequest(request)
        for key, request in consumers.items()
    }


def started_consumers(snapshot: Snapshot) -> dict[str, list[Pod]]:
    """By request key, those that have a node."""
    started = defaultdict(list)
    for pod in snapshot.pods.values():
        if pod.traits.consumes is not None and pod.node:
            started[_consumed_by(pod)].append(pod)
    return started


def _consumed_by(pod: Pod) -> str:
    return "" if pod.traits.consumes is None else f"{pod.namespace}/{pod.traits.consumes}"


def _gang(situation: Situation, progress: Progress, started: Sequence[Pod]) -> Gang:
    request = progress.request
    key, pods = request_gang_key(request.key), _pods_to_come(situation.snapshot, request, started)
    if (until := progress.booked_until) is not None:  # in the order in which they were found to fit
        return Gang(key=key, pods=pods, minimum=0, may_buy=False, priority=_BOOKED, created=until)
    priority = max((pod.shape.priority for pod in pods), default=0)
    return Gang(
        key=key,
        pods=pods,
        minimum=len(pods),
        may_buy=request.may_buy and situation.now < progress.deadline.time,
        priority=_AWAITS_NODES if progress.awaits_nodes else priority,
        created=request.created,
        avoid=progress.avoided_groups,
    )


def _pods_to_come(snapshot: Snapshot, request: ProvisioningRequest, started: Sequence[Pod]) -> list[Pod]:
    """A consumer does not name its pod set, so it takes a place in the one that it is most like."""
    models = [snapshot.pod_templates[each.template].pod(snapshot.admission) for each in request.pod_sets]
    left = [each.pods for each in request.pod_sets]
    for pod in started[: request.size]:
        _, index = min((_unlikeness(model, pod), i) for i, model in enumerate(models) if left[i])
        left[index] -= 1
    name = request.key.partition("/")[2]
    return [
        pod
        for index, model in enumerate(models)
        for pod in virtual_pods(model, KIND, f"{name}:{index}", left[index], request.created)
    ]


def _unlikeness(model: Pod, pod: Pod) -> tuple[bool, bool, bool]:
    has_labels = model.labels.items() <= pod.labels.items()
    return model.shape.requests != pod.shape.requests, not has_labels, model.shape.nodes != pod.shape.nodes
