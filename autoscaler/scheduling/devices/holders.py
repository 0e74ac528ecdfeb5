"""Which claims tie pods and nodes together, beyond what moving one pod undoes."""

from collections import defaultdict
from collections.abc import Iterable

from autoscaler.cluster.pods import Pod
from autoscaler.cluster.selectors import ANY_NODE
from autoscaler.cluster.snapshot import Snapshot


def claims_served(snapshot: Snapshot) -> dict[str, str]:
    """By node, a claim that has one of its devices, and that would stay allocated without its pods."""
    devices, served = snapshot.devices, dict[str, str]()
    nodes = {(each.spec.driver, each.spec.pool.name): each.spec.node_name for each in devices.slices.values()}
    for key, claim in devices.claims.items() if nodes else ():
        if claim.allocation is None:
            continue
        # A pod that has ended is about to lose its reservation. Only a pod's key has a slash.
        places = {snapshot.pods[each].node for each in claim.consumers if each in snapshot.pods}
        is_podless = not claim.consumers or any("/" not in each for each in claim.consumers)
        for device in claim.allocation.devices:
            if (node := nodes.get(device[:2])) and (is_podless or places - {node}):
                served.setdefault(node, key)
    return served


def named_claims(pod: Pod) -> list[str]:
    """The keys of the claims that its successor will use too."""
    named = (each.claim for each in pod.device_claims if not (each.template or each.is_extended))
    return list(filter(None, dict.fromkeys(named)))


def confining_claims(snapshot: Snapshot, pod: Pod) -> list[str]:
    """The claims that it names. While any pod has them, its successor is confined as it is."""
    claims = snapshot.devices.claims
    allocations = ((key, claims[key].allocation) for key in named_claims(pod) if key in claims)
    return [key for key, allocation in allocations if allocation and allocation.nodes != ANY_NODE]


def sharers(snapshot: Snapshot, pods: Iterable[Pod]) -> dict[str, list[Pod]]:
    """By confining claim, those of these pods that have it, if there are several."""
    found = defaultdict(list)
    for pod in pods:
        for key in confining_claims(snapshot, pod) if pod.device_claims else ():
            found[key].append(pod)
    return {key: users for key, users in found.items() if len(users) > 1}
