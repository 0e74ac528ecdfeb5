"""Notes on the objects and flags that a scenario's pods and objects need, and that it leaves out."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from autoscaler.cluster.kinds import load
from autoscaler.cluster.snapshot import Snapshot
from autoscaler.control.ports import Manifest
from autoscaler.planning.settings import Settings
from autoscaler.sandbox.api import key_of
from autoscaler.scheduling.simulation import Simulation


def missing_objects(pods: Mapping[str, Manifest], others: Sequence[Manifest]) -> Iterator[str]:
    """`pods` has one of each workload, by its key."""
    snapshot = Snapshot()
    for manifest in pods.values():
        load(snapshot, manifest)
    if not (snapshot.with_devices or any(pod.traits.pod_group for pod in snapshot.pods.values())):
        return
    for manifest in others:
        load(snapshot, manifest)
    snapshot.settle()
    devices = Simulation(snapshot).devices
    for key, manifest in pods.items():
        pod = snapshot.pods[key_of(manifest)]
        if problem := devices.needs(pod).problem:
            yield f"No node is bought for {key}: {problem}."
        if (ref := snapshot.pod_groups.gang_of(pod)) and not snapshot.pod_groups.find(ref):
            yield f"{key} waits for {ref}, which is not given."


def missing_flags(
    kinds: Collection[str], has_queued_jobs: bool, sets: Mapping[str, Settings]
) -> Iterator[str]:
    """A kind that only some sets of settings read is taken to be what they are compared on."""
    every, flag = sets.values(), "--enable-provisioning-requests"
    if has_queued_jobs:
        for name, settings in sets.items():
            if not settings.requests.enable_provisioning_requests:
                yield f"{name}: a job with a provisioningClass never starts without {flag}."
    needs = {
        "ProvisioningRequest": (flag, any(each.requests.enable_provisioning_requests for each in every)),
        "CapacityBuffer": (
            "--capacity-buffer-controller-enabled and --capacity-buffer-pod-injection-enabled",
            any(each.headroom.capacity_buffer_pod_injection_enabled for each in every),
        ),
        "CapacityQuota": (
            "--capacity-quotas-enabled",
            any(each.limits.capacity_quotas_enabled for each in every),
        ),
    }
    for kind, (flags, is_read) in needs.items():
        if kind in kinds and not is_read:
            yield f"{kind}s have no effect without {flags}."
