"""A pod as we keep it: what is its own, and a shared `Shape` for the rest."""

import math
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple
from weakref import WeakValueDictionary

import msgspec

from autoscaler.cluster import wire
from autoscaler.cluster.complexity import RESOURCE_CLAIMS, volume_excess
from autoscaler.cluster.deletion_costs import deletion_costs
from autoscaler.cluster.keys import (
    CA,
    CONSUMES,
    DO_NOT_DISRUPT,
    NOMINATION,
    OLD_CONSUMES,
    SAFE_TO_EVICT,
    is_true,
)
from autoscaler.cluster.pod_group_refs import PodGroupRef, pod_group_of, role_of
from autoscaler.cluster.shapes import Shape, shape_of
from autoscaler.cluster.storage import ClaimTemplate
from nodegroups import parse_duration

# After this long past its deadline, a terminating pod is taken to be stuck.
_TERMINATION_SLACK = 30
# Without a kubelet no pod ends, however long its grace period. It may only be cut off, so it gets this long.
_LONGEST_GRACE_ON_A_DOWN_NODE = 600
_BUILT_IN_GROUPS = ("", "apps", "batch", "extensions")
_UNSCHEDULABLE = wire.Condition("PodScheduled", "False", "Unschedulable")
_NO_OWNER, _is_controller = wire.Owner(), attrgetter("controller")
_DEFAULT_SCHEDULER = "default-scheduler"
# Volcano's mark for a member that would fit, if the rest of its gang did.
_AWAITS_GANG = wire.Condition("PodScheduled", "False", "Schedulable")
_NO_TEMPLATES: Mapping[str, ClaimTemplate] = {}  # one for all the pods that have none


class Disk(NamedTuple):
    """A disk named in the pod itself, with no claim."""

    kind: str
    id: str
    read_only: bool


class DeviceClaim(NamedTuple):
    """A pod's reference to a resource claim."""

    claim: str | None
    """Its key. Empty until it is made from its template, and None if none has to be."""
    template: str = ""
    """The key of its template, if it has one."""
    is_extended: bool = False
    """Whether the scheduler made it, for the pod's extended resources."""


@dataclass(frozen=True, slots=True)
class Traits:
    """What the drain rules read. Pods of one workload share it."""

    owner_kind: str = ""
    """With its API group if that is not built in: `StatefulSet.apps.kruise.io`."""
    owner_name: str = ""
    daemon: bool = False
    mirror: bool = False
    safe_to_evict: str = ""
    evict_daemon: bool | None = None
    local_volume: str = ""
    grace: int = 30
    scale_up_delay: float = 0
    do_not_disrupt: float = 0
    """For how long from its start."""
    deletion_cost: int | None = None  # the user's
    consumes: str | None = None
    """The name of the ProvisioningRequest that it runs on."""
    scheduler: str = _DEFAULT_SCHEDULER
    pod_group: PodGroupRef | None = None
    role: str = ""  # in its gang
    gates: tuple[str, ...] = ()  # the names of its scheduling gates

    def is_owned_by_any(self, kind: str) -> bool:
        """By this kind of any API group. One that takes a built-in kind's name is taken to act like it."""
        return self.owner_kind.partition(".")[0] == kind


class Pod(msgspec.Struct, frozen=True, gc=False, kw_only=True):
    """A pod, reduced to what planning reads."""

    key: str
    """`namespace/name`."""
    namespace: str
    uid: str = ""
    version: str = ""
    """Its resourceVersion, kept only while it has no node."""
    labels: Mapping[str, str] = {}
    shape: Shape = Shape()
    traits: Traits = Traits()
    node: str = ""
    nominated: str = ""
    steered_to: str = ""
    """The node that we last nominated for it. While `nominated` equals it, that is ours and no preemption."""
    steered_cost: int | None = None
    """The deletion cost that we gave it."""
    phase: str = "Pending"
    ready: bool = False
    unschedulable: bool = False
    """The scheduler has tried it, and found no node."""
    preempted: bool = False
    created: float = 0
    started: float | None = None
    deleted: float | None = None
    """When its grace period ends."""
    deletion_grace: int = 0
    claims: tuple[str, ...] = ()
    ephemeral_claims: Mapping[str, ClaimTemplate] = {}
    """Those of `claims` that it must own, each with the template of its successor's."""
    inline_drivers: tuple[str, ...] = ()
    """The drivers of its inline CSI volumes."""
    disks: tuple[Disk, ...] = ()
    device_claims: tuple[DeviceClaim, ...] = ()

    @property
    def name(self) -> str:
        return self.key.partition("/")[2]

    @property
    def owner(self) -> tuple[str, str, str]:
        return self.namespace, self.traits.owner_kind, self.traits.owner_name

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def is_daemon_or_mirror(self) -> bool:
        """Whether it comes and goes with its node."""
        return self.traits.daemon or self.traits.mirror

    @property
    def needs_eviction(self) -> bool:
        """Whether its node can go only after it was evicted."""
        return self.deleted is None and not (self.traits.daemon or self.traits.mirror)

    def stuck(self, now: float, *, node_down_since: float = math.inf) -> bool:
        """Whether it is terminating, and will not end by itself."""
        if self.deleted is None:
            return False
        given_up = max(self.deleted - self.deletion_grace, node_down_since) + _LONGEST_GRACE_ON_A_DOWN_NODE
        return now > min(self.deleted, given_up) + _TERMINATION_SLACK


class _Labels(dict[str, str]):
    """A dict that can be weakly referenced."""


_labels: WeakValueDictionary[tuple[tuple[str, str], ...], _Labels] = WeakValueDictionary()
_traits = lru_cache(maxsize=16384)(Traits)


def decode_pod(pod: wire.Pod) -> Pod:
    meta, spec, status = pod.metadata, pod.spec, pod.status
    traits = _decode_traits(pod)
    holding = {c.type: c.reason for c in status.conditions if c.status == "True"}
    claims, ephemeral, disks = _mounted(pod)
    return Pod(
        key=f"{meta.namespace}/{meta.name}",
        namespace=sys.intern(meta.namespace),
        uid=meta.uid,
        version="" if spec.node_name else meta.resource_version,
        labels=_shared(meta.labels),
        shape=shape_of(pod, daemon=traits.daemon),
        traits=traits,
        node=sys.intern(spec.node_name),
        nominated=status.nominated_node_name,
        steered_to=meta.annotations.get(NOMINATION, ""),
        steered_cost=deletion_costs(meta.annotations)[1],
        phase=sys.intern(status.phase),
        ready="Ready" in holding,
        unschedulable=not spec.node_name
        and (_UNSCHEDULABLE in status.conditions or _AWAITS_GANG in status.conditions),
        preempted=holding.get("DisruptionTarget") == "PreemptionByScheduler",
        created=wire.seconds(meta.creation_timestamp) or 0,
        started=wire.seconds(status.start_time),
        deleted=wire.seconds(meta.deletion_timestamp),
        deletion_grace=meta.deletion_grace_period_seconds or 0,
        claims=claims,
        ephemeral_claims=ephemeral or _NO_TEMPLATES,
        inline_drivers=tuple({volume.csi.driver: None for volume in spec.volumes if volume.csi}),
        disks=disks,
        device_claims=device_claims(pod),
    )


def device_claims(pod: wire.Pod) -> tuple[DeviceClaim, ...]:
    listed, extended = pod.spec.resource_claims, pod.status.extended_resource_claim_status
    if not (listed or extended) or len(listed) > RESOURCE_CLAIMS:
        return ()
    made = {each.name: each.resource_claim_name for each in pod.status.resource_claim_statuses}

    def key(name: str | None) -> str | None:
        return name and f"{pod.metadata.namespace}/{name}"

    claims = [
        DeviceClaim(key(made.get(each.name, "")), template)
        if (template := key(each.resource_claim_template_name))
        else DeviceClaim(key(each.resource_claim_name) or "")
        for each in listed
    ]
    if extended:
        claims.append(DeviceClaim(key(extended.resource_claim_name), is_extended=True))
    return tuple(claims)


def disks_of(source: wire.Disks) -> list[Disk]:
    if gce := source.gce_persistent_disk:
        return [Disk("gce", gce.pd_name, gce.read_only)]
    if ebs := source.aws_elastic_block_store:
        return [Disk("ebs", ebs.volume_id, read_only=False)]  # never shared, even to read
    if azure := source.azure_disk:
        return [Disk("azure", azure.disk_uri, read_only=True)]  # these three count, but never clash
    if cinder := source.cinder:
        return [Disk("cinder", cinder.volume_id, read_only=True)]
    if portworx := source.portworx_volume:
        return [Disk("portworx", portworx.volume_id, read_only=True)]
    if iscsi := source.iscsi:
        return [Disk("iscsi", iscsi.iqn, iscsi.read_only)]
    if rbd := source.rbd:
        return [Disk("rbd", f"{monitor} {rbd.pool} {rbd.image}", rbd.read_only) for monitor in rbd.monitors]
    return []


def _shared(labels: Mapping[str, str]) -> Mapping[str, str]:
    key = tuple(labels.items())
    if (shared := _labels.get(key)) is None:
        shared = _labels[key] = _Labels(labels)
    return shared


def _mounted(pod: wire.Pod) -> tuple[tuple[str, ...], dict[str, ClaimTemplate], tuple[Disk, ...]]:
    """Its claims, the ephemeral ones among them, and its disks."""
    meta, claims, ephemeral, disks = pod.metadata, [], {}, []
    for volume in () if volume_excess(pod.spec.volumes) else pod.spec.volumes:
        if volume.persistent_volume_claim:
            claims.append(f"{meta.namespace}/{volume.persistent_volume_claim.claim_name}")
        elif volume.ephemeral is not None:
            claims.append(f"{meta.namespace}/{meta.name}-{volume.name}")
            ephemeral[claims[-1]] = msgspec.convert(
                volume.ephemeral.get("volumeClaimTemplate", {}), ClaimTemplate
            )
        else:
            disks += disks_of(volume)
    return tuple(dict.fromkeys(claims)), ephemeral, tuple(disks)


def _local_volume(pod: wire.Pod) -> str:
    listed = pod.metadata.annotations.get(CA + "safe-to-evict-local-volumes")
    spared = set(map(str.strip, listed.split(","))) if listed else ()
    for volume in pod.spec.volumes:
        is_local = volume.host_path is not None or (volume.empty_dir and volume.empty_dir.medium != "Memory")
        if is_local and volume.name not in spared:
            return volume.name
    return ""


def _decode_traits(pod: wire.Pod) -> Traits:
    notes = pod.metadata.annotations
    owner = next(filter(_is_controller, pod.metadata.owner_references), _NO_OWNER)
    group = owner.api_version.rpartition("/")[0]
    is_pinned = is_true(notes.get(DO_NOT_DISRUPT)) or is_true(notes.get("karpenter.sh/do-not-evict"))
    evict_daemon = notes.get(CA + "enable-ds-eviction")
    ref = pod_group_of(pod)
    return _traits(
        owner.kind if group in _BUILT_IN_GROUPS else f"{owner.kind}.{group}",
        owner.name,
        owner.kind == "DaemonSet" or notes.get(CA + "daemonset-pod") == "true",
        "kubernetes.io/config.mirror" in notes or notes.get("kubernetes.io/config.source", "api") != "api",
        notes.get(SAFE_TO_EVICT, "").strip().lower(),
        None if evict_daemon is None else is_true(evict_daemon),
        _local_volume(pod),
        pod.spec.termination_grace_period_seconds,
        _duration(notes.get(CA + "pod-scale-up-delay")),
        math.inf if is_pinned else _duration(notes.get(DO_NOT_DISRUPT)),
        deletion_costs(notes)[0],
        notes.get(CONSUMES, notes.get(OLD_CONSUMES)),
        pod.spec.scheduler_name or _DEFAULT_SCHEDULER,
        ref,
        role_of(pod) if ref else "",
        tuple(gate.name for gate in gates) if (gates := pod.spec.scheduling_gates) else (),
    )


def _duration(text: str | None) -> float:
    if text:
        with suppress(ValueError):
            return parse_duration(text.strip().lower())
    return 0
