"""`--add`: pods that are not in the cluster yet."""

from collections.abc import Sequence

from autoscaler.cluster.dumps import Manifest
from autoscaler.cluster.kinds import KINDS, load
from autoscaler.cluster.snapshot import Snapshot
from autoscaler.cluster.workloads import WORKLOAD_KINDS, Json, Workload, priority_classes, read_workloads
from autoscaler.explain import documents as d
from autoscaler.planning.reasons import count
from nodegroups import BadConfiguration

_UNSCHEDULABLE = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}
_FOR_DEVICES = ("ResourceClaim", "ResourceClaimTemplate")
_PLACED = {"fits-existing-node", "awaits-node", "awaits-landing", "will-preempt"}


class Additions:
    """The workloads that `--add` names.

    `cluster` has the cluster's own PriorityClasses.
    """

    def __init__(self, manifests: Sequence[Manifest], cluster: Sequence[Manifest]) -> None:
        self._workloads = read_workloads(manifests, priority_classes(cluster))
        if not self._workloads:
            raise BadConfiguration(
                "--add: there is no Deployment, StatefulSet, Job or Pod in it. Give manifests of those kinds."
            )
        self._claims = [m for m in manifests if m.kind in ("PersistentVolumeClaim", *_FOR_DEVICES) and m.name]
        self.pods: set[str] = set()
        self.assumptions = [
            f"PriorityClass {name} is not known, so its pods have priority 0."
            for name in sorted({each.unknown_class for each in self._workloads} - {""})
        ]
        used = (*WORKLOAD_KINDS, *_FOR_DEVICES, "PersistentVolumeClaim", "PriorityClass")
        if others := sorted(
            {m.kind or "objects with no kind" for m in manifests if m.kind not in used or not m.built_in}
        ):
            self.assumptions.append(f"--add passes over {', '.join(others)}.")

    def add_to(self, snapshot: Snapshot) -> None:
        """As pods that the scheduler has tried. A pod whose name is taken is there already."""
        for manifest in self._claims:
            claim: Json = manifest.as_dict() | {"kind": manifest.kind}
            claim["metadata"].setdefault("namespace", "default")
            try:
                (_add_device_claim if manifest.kind in _FOR_DEVICES else _add_claim)(snapshot, claim)
            except (ValueError, TypeError) as error:
                raise manifest.mistake(f"{error}. Correct that value.") from None
        for workload in self._workloads:
            self._add(snapshot, workload)
        snapshot.settle()

    def compare(self, without: d.PlanDocument, with_them: d.PlanDocument) -> d.Addition:
        unplaced = sum(
            each.pod in self.pods and each.reason.code not in _PLACED for each in with_them.pending
        )
        sizes = [sum(group.size_after for group in plan.groups) for plan in (without, with_them)]
        return d.Addition(
            len(self.pods),
            unplaced,
            sizes[1] - sizes[0],
            d.money(with_them.price.after - without.price.after),
        )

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
            if number == 0 and not snapshot.pods[key].shape.requests:
                self.assumptions.append(f"The pods of {title} request nothing. Check their `resources`.")
        if there:
            self.assumptions.append(f"{title} has {count(there, 'pod')} already; --add makes only the rest.")


def _add_device_claim(snapshot: Snapshot, claim: Json) -> None:
    """One that the cluster has stays, with its allocation."""
    meta = claim["metadata"]
    if f"{meta['namespace']}/{meta['name']}" not in KINDS[claim["kind"]].table(snapshot):
        load(snapshot, claim)


def _add_claim(snapshot: Snapshot, claim: Json) -> None:
    """As the API server would admit it: with the default class, if it names none."""
    meta, storage = claim["metadata"], snapshot.storage
    if f"{meta['namespace']}/{meta['name']}" not in storage.claims:
        load(
            snapshot, claim | {"spec": {"storageClassName": storage.default_class()} | claim.get("spec", {})}
        )
