"""A pod as we keep it: what is its own, and a shared `Shape` for the rest."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple
from weakref import WeakValueDictionary

import msgspec

from autoscaler.cluster import wire
from autoscaler.cluster.keys import CA, SAFE_TO_EVICT, UNSCHEDULABLE_TAINT
from autoscaler.cluster.shapes import Shape, shape_of
from nodegroups import parse_duration

# After this long past its deadline, a terminating pod is taken to be stuck.
_TERMINATION_SLACK = 30


class Disk(NamedTuple):
    """A disk named in the pod itself, with no claim."""

    kind: str
    id: str
    read_only: bool


@dataclass(frozen=True, slots=True)
class Traits:
    """What the drain rules read. Pods of one workload share it."""

    owner_kind: str = ""
    owner_name: str = ""
    daemon: bool = False
    mirror: bool = False
    safe_to_evict: str = ""
    evict_daemon: bool | None = None
    local_volume: str = ""
    grace: int = 30
    scale_up_delay: float = 0


class Pod(msgspec.Struct, frozen=True, gc=False, kw_only=True):
    key: str
    """`namespace/name`."""
    namespace: str
    uid: str = ""
    labels: Mapping[str, str] = {}
    shape: Shape = Shape()
    traits: Traits = Traits()
    node: str = ""
    nominated: str = ""
    phase: str = "Pending"
    ready: bool = False
    unschedulable: bool = False
    """The scheduler has tried it, and found no node."""
    preempted: bool = False
    created: float = 0
    started: float | None = None
    deleted: float | None = None
    """When its grace period ends."""
    claims: tuple[str, ...] = ()
    ephemeral_claims: tuple[str, ...] = ()
    """Those of `claims` that it must own."""
    disks: tuple[Disk, ...] = ()

    @property
    def name(self) -> str:
        return self.key.partition("/")[2]

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def resident(self) -> bool:
        """Whether it comes and goes with its node."""
        return self.traits.daemon or self.traits.mirror

    def stuck(self, now: float) -> bool:
        return self.deleted is not None and now > self.deleted + self.traits.grace + _TERMINATION_SLACK


class _Labels(dict[str, str]):
    """A dict that can be weakly referenced."""


_labels: WeakValueDictionary[tuple[tuple[str, str], ...], _Labels] = WeakValueDictionary()
_traits = lru_cache(maxsize=16384)(Traits)


def decode_pod(pod: wire.Pod) -> Pod:
    meta, spec, status = pod.metadata, pod.spec, pod.status
    traits = _decode_traits(pod)
    conditions = {c.type: c for c in status.conditions}

    def condition(kind: str, state: str, reason: str | None = None) -> bool:
        return (
            kind in conditions
            and conditions[kind].status == state
            and reason in (None, conditions[kind].reason)
        )

    ephemeral = tuple(
        f"{meta.namespace}/{meta.name}-{v.name}" for v in spec.volumes if v.ephemeral is not None
    )
    claims = tuple(
        f"{meta.namespace}/{c.claim_name}" for v in spec.volumes if (c := v.persistent_volume_claim)
    )
    return Pod(
        key=f"{meta.namespace}/{meta.name}",
        namespace=sys.intern(meta.namespace),
        uid=meta.uid,
        labels=_labels.setdefault(tuple(meta.labels.items()), _Labels(meta.labels)),
        shape=shape_of(pod, daemon=traits.daemon),
        traits=traits,
        node=sys.intern(spec.node_name),
        nominated=status.nominated_node_name,
        phase=sys.intern(status.phase),
        ready=condition("Ready", "True"),
        unschedulable=not spec.node_name and condition("PodScheduled", "False", "Unschedulable"),
        preempted=condition("DisruptionTarget", "True", "PreemptionByScheduler"),
        created=wire.seconds(meta.creation_timestamp) or 0,
        started=wire.seconds(status.start_time),
        deleted=wire.seconds(meta.deletion_timestamp),
        claims=tuple(dict.fromkeys(claims + ephemeral)),
        ephemeral_claims=ephemeral,
        disks=tuple(disk for volume in spec.volumes for disk in disks_of(volume)),
    )


def decode_daemon_set(daemon_set: wire.DaemonSet) -> Pod:
    """The pod that it would start on a new node."""
    meta, template = daemon_set.metadata, daemon_set.spec.template
    conditions = ["not-ready", "unreachable", "disk-pressure", "memory-pressure", "pid-pressure"]
    keys = [UNSCHEDULABLE_TAINT, *(f"node.kubernetes.io/{condition}" for condition in conditions)]
    if template.spec.host_network:
        keys.append("node.kubernetes.io/network-unavailable")
    tolerations = template.spec.tolerations + tuple(wire.Toleration(key, "Exists") for key in keys)
    pod = wire.Pod(
        wire.Meta(meta.name, meta.namespace, labels=template.metadata.labels),
        msgspec.structs.replace(template.spec, tolerations=tolerations),
    )
    return Pod(
        key=f"{meta.namespace}/{meta.name}",
        namespace=meta.namespace,
        labels=template.metadata.labels,
        shape=shape_of(pod, daemon=False),
        traits=Traits("DaemonSet", meta.name, daemon=True),
    )


def disks_of(source: wire.Disks) -> list[Disk]:
    if gce := source.gce_persistent_disk:
        return [Disk("gce", gce.pd_name, gce.read_only)]
    if ebs := source.aws_elastic_block_store:
        return [Disk("ebs", ebs.volume_id, read_only=False)]  # never shared, even to read
    if azure := source.azure_disk:
        return [Disk("azure", azure.disk_uri, read_only=True)]  # these two count, but never clash
    if cinder := source.cinder:
        return [Disk("cinder", cinder.volume_id, read_only=True)]
    if iscsi := source.iscsi:
        return [Disk("iscsi", iscsi.iqn, iscsi.read_only)]
    if rbd := source.rbd:
        return [Disk("rbd", f"{monitor} {rbd.pool} {rbd.image}", rbd.read_only) for monitor in rbd.monitors]
    return []


def _decode_traits(pod: wire.Pod) -> Traits:
    notes = pod.metadata.annotations
    owner = next((o for o in pod.metadata.owner_references if o.controller), wire.Owner())
    spared = notes.get(CA + "safe-to-evict-local-volumes", "").split(",")
    local = (
        v.name
        for v in pod.spec.volumes
        if (v.host_path is not None or (v.empty_dir and v.empty_dir.medium != "Memory"))
        and v.name not in spared
    )
    delay = 0.0
    if text := notes.get(CA + "pod-scale-up-delay"):
        with suppress(ValueError):
            delay = parse_duration(text)
    evict_daemon = notes.get(CA + "enable-ds-eviction")
    return _traits(
        owner.kind,
        owner.name,
        owner.kind == "DaemonSet" or notes.get(CA + "daemonset-pod") == "true",
        "kubernetes.io/config.mirror" in notes or notes.get("kubernetes.io/config.source", "api") != "api",
        notes.get(SAFE_TO_EVICT, ""),
        None if evict_daemon is None else evict_daemon == "true",
        next(local, ""),
        pod.spec.termination_grace_period_seconds,
        delay,
    )
