"""Resource claims in a simulated cluster: their controller, and what the scheduler writes to them."""

import itertools
from collections.abc import Iterator, Mapping
from decimal import Decimal

from autoscaler.cluster.devices.claims import AllocatedDevice, Allocation
from autoscaler.cluster.devices.quantities import UNIT
from autoscaler.cluster.pods import Pod
from autoscaler.cluster.selectors import ANY_NODE, NAME_FIELD, Selector
from autoscaler.cluster.snapshot import Snapshot
from autoscaler.control.ports import Manifest
from autoscaler.sandbox.api import SimulatedApi

CLAIM = "ResourceClaim"
EXTENDED = ""
"""Stands for the key of the claim that the scheduler is to make for a pod's extended resources."""
_API_VERSION = "resource.k8s.io/v1"


class ClaimController:
    """The simulated resource-claim controller, with the garbage collector's part."""

    def __init__(self, api: SimulatedApi) -> None:
        self._api = api
        self._serial = itertools.count(1)
        self._seen = -1

    def reconcile(self) -> None:
        api, truth = self._api, self._api.truth
        if self._seen == api.revision or not (truth.with_devices or truth.devices.claims):
            return
        self._release()
        for pod in list(truth.with_devices.values()):
            if pod.deleted is None:
                self._make_claims(pod)
        self._seen = api.revision

    def _release(self) -> None:
        """A claim is freed with its last consumer, and deleted with the pod that owns it."""
        api = self._api
        for key, claim in list(api.objects[CLAIM].items()):
            meta, status = claim["metadata"], claim.get("status", {})
            owners = [each for each in meta.get("ownerReferences", ()) if each.get("kind") == "Pod"]
            reserved = status.get("reservedFor", [])
            left = [each for each in reserved if each.get("resource") != "pods" or self._exists(meta, each)]
            is_orphan = owners and not any(self._exists(meta, each) for each in owners)
            if not left and (is_orphan or "deletionTimestamp" in meta):
                api.delete(CLAIM, key)
            elif left != reserved:
                api.put(claim | {"status": status | {"reservedFor": left} if left else {}})

    def _exists(self, claim_meta: Manifest, reference: Manifest) -> bool:
        pod = self._api.truth.pods.get(f"{claim_meta.get('namespace')}/{reference.get('name')}")
        return pod is not None and not pod.finished and pod.uid == reference.get("uid", pod.uid)

    def _make_claims(self, pod: Pod) -> None:
        api, devices = self._api, self._api.truth.devices
        manifest, made = api.objects["Pod"][pod.key], {}
        for entry, reference in zip(
            manifest["spec"].get("resourceClaims", ()), pod.device_claims, strict=False
        ):
            is_missing = reference.claim is not None and reference.claim not in devices.claims
            if is_missing and reference.template in devices.templates:
                template = api.objects["ResourceClaimTemplate"][reference.template]
                name = made[entry.get("name", "")] = f"{pod.name}-{entry.get('name')}-{next(self._serial)}"
                api.put(_owned_claim(pod, name, template.get("spec", {}).get("spec", {})))
        if made:
            status = manifest.get("status", {})
            entries = [
                each for each in status.get("resourceClaimStatuses", ()) if each.get("name") not in made
            ]
            entries += ({"name": entry, "resourceClaimName": name} for entry, name in made.items())
            api.put(manifest | {"status": status | {"resourceClaimStatuses": entries}})


def claim_keys(pod: Pod) -> list[str]:
    """Those that exist or must, in the order of the pod's spec."""
    return list(
        dict.fromkeys(each.claim for each in pod.device_claims if each.claim and not each.is_extended)
    )


def lacks_claims(pod: Pod, truth: Snapshot) -> bool:
    """Whether the scheduler must leave it untried."""
    claims = (truth.devices.claims.get(each.claim) for each in pod.device_claims if each.claim is not None)
    return not all(claim and not claim.is_deleted for claim in claims)


def lacks_class(pod: Pod, truth: Snapshot) -> bool:
    """Whether a claim that it has yet to get names a class that does not exist."""
    claims = (truth.devices.claims[key] for key in claim_keys(pod))
    requests = (request for claim in claims if not claim.allocation for request in claim.spec.requests)
    return any(each.device_class not in truth.devices.classes for request in requests for each in request)


def bound_without_devices(truth: Snapshot) -> Iterator[Pod]:
    """The pods that have skipped the scheduler, as those of DaemonSets do here."""
    for pod in truth.with_devices.values():
        if pod.node in truth.nodes and pod.deleted is None and not lacks_claims(pod, truth):
            claims = (truth.devices.claims[key] for key in claim_keys(pod))
            if not all(claim.allocation and pod.key in claim.consumers for claim in claims):
                yield pod


def reserve(api: SimulatedApi, pod: Pod, allocations: Mapping[str, Allocation]) -> None:
    """Reserve all its claims for it, and give them these new allocations, by key."""
    keys, allocations = claim_keys(pod), dict(allocations)
    if extended := allocations.pop(EXTENDED, None):
        name, manifest = f"{pod.name}-extended-resources-{pod.uid}", api.objects["Pod"][pod.key]
        api.put(_owned_claim(pod, name, {}))
        named = {"extendedResourceClaimStatus": {"resourceClaimName": name}}
        api.put(manifest | {"status": manifest.get("status", {}) | named})
        keys.append(f"{pod.namespace}/{name}")
        allocations[keys[-1]] = extended
    consumer = {"resource": "pods", "name": pod.name, "uid": pod.uid}
    for key in keys:
        claim = api.objects[CLAIM][key]
        status = dict(claim.get("status", {}))
        if key in allocations:
            status["allocation"] = _allocation(allocations[key], pod)
        if "allocation" in status:
            others = [each for each in status.get("reservedFor", ()) if each.get("name") != pod.name]
            api.put(claim | {"status": status | {"reservedFor": [*others, consumer]}})


def _owned_claim(pod: Pod, name: str, spec: Manifest) -> Manifest:
    owner = {"apiVersion": "v1", "kind": "Pod", "name": pod.name, "uid": pod.uid, "controller": True}
    metadata = {"name": name, "namespace": pod.namespace, "ownerReferences": [owner]}
    return {"apiVersion": _API_VERSION, "kind": CLAIM, "metadata": metadata, "spec": spec}


def _allocation(allocation: Allocation, pod: Pod) -> Manifest:
    found: Manifest = {"devices": {"results": [_result(device, pod) for device in allocation.devices]}}
    if allocation.nodes != ANY_NODE:
        found["nodeSelector"] = {"nodeSelectorTerms": sorted(map(_term, allocation.nodes), key=str)}
    return found


def _result(device: AllocatedDevice, pod: Pod) -> Manifest:
    result: Manifest = {"driver": device.driver, "pool": device.pool, "device": device.name}
    if device.share is not None:
        consumed = {name: f"{Decimal(amount) / UNIT:f}" for name, amount in device.share}
        result |= {"shareID": pod.uid, "consumedCapacity": consumed}
    return result


def _term(selector: Selector) -> Manifest:
    term: Manifest = {}
    for key, operator, values in sorted(selector, key=lambda each: (*each[:2], sorted(each.values))):
        part, key = ("matchFields", "metadata.name") if key == NAME_FIELD else ("matchExpressions", key)
        term.setdefault(part, []).append({"key": key, "operator": operator, "values": sorted(values)})
    return term
