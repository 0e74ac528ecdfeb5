"""`--add`: pods that are not in the cluster yet."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

from autoscaler.cluster.dumps import Manifest, load_manifests
from autoscaler.cluster.kinds import load
from autoscaler.cluster.pod_group_refs import COSCHEDULING, NATIVE, VOLCANO, WORKLOAD
from autoscaler.cluster.snapshot import Snapshot
from autoscaler.cluster.workloads import WORKLOAD_KINDS, Json, Workload, priority_classes, read_workloads
from autoscaler.explain import documents as d
from autoscaler.explain.buffers import load_scalables
from autoscaler.planning.model import RequestState
from autoscaler.planning.reasons import count
from nodegroups import BadConfiguration

_UNSCHEDULABLE = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}
_CLUSTER_WIDE = ("DeviceClass", "Queue.scheduling.volcano.sh")
_FOR_DEVICES = ("ResourceClaim", "ResourceClaimTemplate")
_FOR_ROOM = ("PodTemplate", "CapacityBuffer", "ProvisioningRequest")
# What may come with a workload, and is loaded as it is. By their names in `KINDS`.
_COMPANIONS = (*_CLUSTER_WIDE, *_FOR_DEVICES, *_FOR_ROOM, COSCHEDULING, NATIVE, VOLCANO, WORKLOAD)
_VOLCANO_JOB = "Job.batch.volcano.sh"
_FOR_VOLCANO_JOBS = "For a Volcano Job, give a Job for each of its tasks, and a PodGroup."
_PLACED = {"fits-existing-node", "awaits-node", "awaits-landing", "will-preempt"}
_GRANTED = (RequestState.PROVISIONING, RequestState.BOOKED)


class Additions:
    """The workloads that `--add` names.

    `cluster` has the cluster's own PriorityClasses, and the workloads that an added buffer may name.
    """

    def __init__(self, manifests: Sequence[Manifest], cluster: Sequence[Manifest]) -> None:
        self._workloads = read_workloads(manifests, priority_classes(cluster))
        advice = [_FOR_VOLCANO_JOBS] * any(_kind(m) == _VOLCANO_JOB for m in manifests)
        if not self._workloads:
            remedy = advice[0] if advice else "Give manifests of those kinds."
            raise BadConfiguration(f"--add: there is no Deployment, StatefulSet, Job or Pod in it. {remedy}")
        self._claims = [m for m in manifests if m.kind == "PersistentVolumeClaim" and m.name]
        self._companions = [m for m in manifests if _kind(m) in _COMPANIONS and m.name]
        self._scalables = [*cluster, *(replace(m, namespace=m.namespace or "default") for m in manifests)]
        self._consumers: dict[str, str] = {}  # by pod key, that of its ProvisioningRequest
        self.pods: set[str] = set()
        self.assumptions = [
            f"PriorityClass {name} is not known, so its pods have priority 0."
            for name in sorted({each.unknown_class for each in self._workloads} - {""})
        ]
        used = (*WORKLOAD_KINDS, "PersistentVolumeClaim", "PriorityClass")
        unused = (m for m in manifests if not (m.kind in used and m.built_in) and _kind(m) not in _COMPANIONS)
        if others := sorted({_kind(m) or m.kind or "objects with no kind" for m in unused}):
            self.assumptions += [f"--add passes over {', '.join(others)}.", *advice]

    def add_to(self, snapshot: Snapshot, now: float) -> None:
        """As pods that the scheduler has tried. A pod whose name is taken is there already."""
        self._add_companions(snapshot, now)
        for manifest in self._claims:
            claim: Json = manifest.as_dict() | {"kind": manifest.kind}
            claim["metadata"].setdefault("namespace", "default")
            try:
                _add_claim(snapshot, claim)
            except (ValueError, TypeError) as error:
                raise manifest.mistake(f"{error}. Correct that value.") from None
        for workload in self._workloads:
            self._add(snapshot, workload)
        snapshot.settle()

    def compare(self, without: d.PlanDocument, with_them: d.PlanDocument) -> d.Addition:
        granted = {each.request for each in with_them.requests if each.state in _GRANTED}
        waiting = (each.pod for each in with_them.pending if each.reason.code not in _PLACED)
        unplaced = sum(key in self.pods and self._consumers.get(key) not in granted for key in waiting)
        sizes = [sum(group.size_after for group in plan.groups) for plan in (without, with_them)]
        return d.Addition(
            len(self.pods),
            unplaced,
            sizes[1] - sizes[0],
            d.money(with_them.price.after - without.price.after),
        )

    def _add_companions(self, snapshot: Snapshot, now: float) -> None:
        """As created now, so a gang queues behind the cluster's. One that the cluster has stays as it is."""
        new, created = [], datetime.fromtimestamp(now, UTC).isoformat()
        for manifest in self._companions:
            namespace = "" if _kind(manifest) in _CLUSTER_WIDE else manifest.namespace or "default"
            key, kind = "/".join(filter(None, [namespace, manifest.name])), manifest.watched_as
            if kind and key not in kind.table(snapshot):
                body = manifest.as_dict()
                meta = body["metadata"] | {"namespace": namespace, "creationTimestamp": created}
                new.append(replace(manifest, body=body | {"metadata": meta}))
            elif manifest.kind not in _FOR_DEVICES:
                self.assumptions.append(f"{manifest.kind} {key} exists already; --add leaves it as it is.")
        load_manifests(snapshot, new, "")
        read = dict(snapshot.scalables)
        load_scalables(snapshot, None, self._scalables)
        snapshot.scalables |= read

    def _add(self, snapshot: Snapshot, workload: Workload) -> None:
        if owner := workload.owner():
            load(snapshot, owner)
        there, title = 0, f"{workload.kind} {workload.namespace}/{workload.name}"
        for number in range(workload.replicas):
            pod = workload.pod(number)
            if (key := f"{workload.namespace}/{pod['metadata']['name']}") in snapshot.pods:
                there += 1
                continue
            for claim in workload.claims(number):
                _add_claim(snapshot, claim)
            load(snapshot, pod | {"status": _UNSCHEDULABLE})
            self.pods.add(key)
            if request := snapshot.pods[key].traits.consumes:
                self._consumers[key] = f"{workload.namespace}/{request}"
            if number == 0 and not snapshot.pods[key].shape.requests:
                self.assumptions.append(f"The pods of {title} request nothing. Check their `resources`.")
        if there:
            self.assumptions.append(f"{title} has {count(there, 'pod')} already; --add makes only the rest.")


def _kind(manifest: Manifest) -> str:
    """Its name in `KINDS`, if it has one."""
    return kind.name if (kind := manifest.watched_as) else ""


def _add_claim(snapshot: Snapshot, claim: Json) -> None:
    """As the API server would admit it: with the default class, if it names none."""
    meta, storage = claim["metadata"], snapshot.storage
    if f"{meta['namespace']}/{meta['name']}" not in storage.claims:
        load(
            snapshot, claim | {"spec": {"storageClassName": storage.default_class()} | claim.get("spec", {})}
        )
