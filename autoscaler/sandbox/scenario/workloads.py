"""Turns a scenario's workloads and manifests into changes to the cluster. A mistake raises ValueError."""

import difflib
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

from autoscaler.cluster import dumps
from autoscaler.cluster.deployments import TEMPLATE_HASH, rollout_fields
from autoscaler.cluster.snapshot import CONTROLLER_KINDS, Snapshot
from autoscaler.cluster.workloads import MAX_PODS, WORKLOAD_KINDS, Workload, priority_classes, read_workloads
from autoscaler.control.ports import Manifest
from autoscaler.sandbox import manifests
from autoscaler.sandbox.api import key_of
from autoscaler.sandbox.checks import check
from autoscaler.sandbox.inheritance import NAMESPACE, Inheritance
from autoscaler.sandbox.scenario import schema as file
from autoscaler.sandbox.scenario.omissions import missing_objects
from autoscaler.sandbox.scenario.schema import seconds
from autoscaler.sandbox.scenario.short_forms import job_run, written_out

_MAX_CHANGES = 200_000
_MAX_PODS_EVER = 2_000_000
_NAMESPACED = (
    *("LimitRange", "DaemonSet", "PodDisruptionBudget", "PersistentVolumeClaim", "ConfigMap"),
    *("ResourceClaim", "ResourceClaimTemplate", "PodGroup", "Workload"),
    *("PodTemplate", "ProvisioningRequest", "CapacityBuffer", "ResourceQuota"),
)
# The API server ignores a namespace on these, and kustomize writes one on any kind that it does not know.
_CLUSTER_WIDE = ("DeviceClass", "CapacityQuota", "Queue")


class Timeline:
    """The objects that a scenario creates or replaces, each with its time, and notes on what was assumed."""

    def __init__(
        self,
        scenario: file.ScenarioFile,
        duration: float,
        source: str,
        included: Sequence[dumps.Manifest],
        dump: Sequence[dumps.Manifest],
        inherited: Inheritance | None,
    ) -> None:
        self.changes: list[tuple[float, Manifest]] = []
        self.notes: list[str] = []
        self._duration = duration
        self._at_once = self._ever = inherited.pods if inherited else 0
        self._owners: dict[str, Manifest] = dict(inherited.deployments) if inherited else {}
        """By `namespace/name`, the controllers that workloads may name."""
        self._jobs: dict[str, Manifest] = {}
        self._pods: dict[str, Manifest] = {}
        """One of each workload, by its key."""
        classes = [each.name for each in (*included, *dump) if each.kind == "DeviceClass" and each.built_in]
        every = [*included, *written_out(scenario, source, classes)]
        self._add_others(every)
        others = [*(inherited.non_pods() if inherited else ()), *(each for _, each in self.changes)]
        deployments = (each for each in every if each.kind == "Deployment" and each.built_in)
        self._rollouts = {
            f"{d.namespace or 'default'}/{d.name}": rollout_fields(d.as_dict()) for d in deployments
        }
        named = {_key(entry.name) for entry in (*scenario.workloads, *scenario.jobs)}
        for workload in read_workloads(every, priority_classes(dump)):
            self._add(workload, at_once=f"{workload.namespace}/{workload.name}" not in named)
        for entry in scenario.workloads:
            self._scale(entry, _find(self._owners, entry.name, "workload"))
        for job in scenario.jobs:
            self._repeat(job, _find(self._jobs, job.name, "job"))
        self.notes += missing_objects(self._pods, others)

    def _add_others(self, every: Sequence[dumps.Manifest]) -> None:
        passed_over = set()
        for each in every:
            check(each)
            if each.kind in (*WORKLOAD_KINDS, "PriorityClass") and each.built_in:
                continue
            if not each.watched_as or each.kind in CONTROLLER_KINDS:
                passed_over.add(each.kind or "documents with no kind")
                continue
            dumps.load_manifests(Snapshot(), [each], each.namespace)
            manifest: dict[str, Any] = each.as_dict() | {"kind": each.kind}
            if each.kind in _NAMESPACED:
                manifest["metadata"]["namespace"] = each.namespace or "default"
            elif each.kind in _CLUSTER_WIDE:
                manifest["metadata"].pop("namespace", None)
            if each.kind != "ConfigMap" or each.namespace == NAMESPACE:
                self._change(0, manifest)
        if passed_over:
            self.notes.append(f"These are not simulated: {', '.join(sorted(passed_over))}.")

    def _add(self, workload: Workload, *, at_once: bool) -> None:
        pod, owner, key = workload.pod(0), workload.owner(), f"{workload.namespace}/{workload.name}"
        if workload.unknown_class:
            self.notes.append(
                f"{key} has priority 0, as PriorityClass {workload.unknown_class} is not given."
            )
        if claimed := workload.claims(0):
            self.notes.append(f"{key} is simulated without the volumes that would be made for its pods.")
            names = {claim["metadata"]["name"] for claim in claimed}
            pod["spec"]["volumes"] = [
                volume
                for volume in pod["spec"]["volumes"]
                if "ephemeral" not in volume
                and volume.get("persistentVolumeClaim", {}).get("claimName") not in names
            ]
        self._pods[key] = pod
        if owner:
            metadata = {name: pod["metadata"][name] for name in ("labels", "annotations")}
            owner["spec"] |= {"template": {"metadata": metadata, "spec": pod["spec"]}}
            if workload.kind == "Job":
                owner["spec"]["parallelism"] = workload.replicas
            elif workload.kind == "Deployment":
                spec = owner["spec"] | self._rollouts.get(key, {})
                owner = manifests.deployment(workload.name, namespace=workload.namespace, **spec)
            (self._jobs if workload.kind == "Job" else self._owners)[key] = owner
        if at_once:
            if workload.kind == "Job":
                self.notes.append(f"Job {key} never ends; list it under jobs, with a runTime.")
            self._count(workload.replicas, workload.replicas)
            self._change(0, owner or pod)

    def _scale(self, entry: file.Workload, owner: Manifest) -> None:
        most = last = 0
        for at, replicas in _steps(entry, self._duration):
            self._count(max(replicas - most, 0), max(replicas - last, 0))
            most, last = max(most, replicas), replicas
            self._change(at, owner | {"spec": owner["spec"] | {"replicas": replicas}})
        amounts = {"maxUnavailable": entry.max_unavailable, "minAvailable": entry.min_available}
        if given := {key: amount for key, amount in amounts.items() if amount is not None}:
            labels = dict(owner["spec"]["template"]["metadata"].get("labels", {}))
            if len(labels) > 1:  # a restart changes it
                labels.pop(TEMPLATE_HASH, None)
            spec = {"selector": {"matchLabels": labels}, **given}
            self._change(0, owner | {"kind": "PodDisruptionBudget", "spec": spec})

    def _repeat(self, job: file.Job, owner: Manifest) -> None:
        pods = job.pods or max(owner["spec"]["parallelism"], 1)
        parallelism, run_time = min(job.parallelism or pods, pods), seconds(job.run_time)
        first, period = seconds(job.at), seconds(job.every) if job.every else self._duration
        runs = max(math.ceil((self._duration - first) / period), 0)
        overlapping = math.ceil(math.ceil(pods / parallelism) * run_time / period)
        self._count(min(runs, overlapping) * parallelism, runs * pods)
        self._check_changes(runs)
        for run in range(runs):
            key = f"{key_of(owner)}-{run + 1}" if job.every else key_of(owner)
            for manifest in job_run(job, key, owner["spec"]["template"], pods, parallelism):
                self._change(first + run * period, manifest)

    def _count(self, at_once: int, ever: int) -> None:
        self._at_once, self._ever = self._at_once + at_once, self._ever + ever
        if self._at_once > MAX_PODS:
            raise ValueError(f"its workloads' peaks come to over {MAX_PODS:,} pods. Ask for fewer.")
        if self._ever > _MAX_PODS_EVER:
            raise ValueError(
                f"it starts over {_MAX_PODS_EVER:,} pods in all. Ask for fewer, or a shorter time."
            )

    def _change(self, at: float, manifest: Manifest) -> None:
        self._check_changes(1)
        self.changes.append((at, manifest))

    def _check_changes(self, more: int) -> None:
        if len(self.changes) + more > _MAX_CHANGES:
            raise ValueError(f"it makes over {_MAX_CHANGES:,} changes. Use a longer ramp or every.")


def _key(name: str) -> str:
    return name if "/" in name else f"default/{name}"


def _find(known: dict[str, Manifest], name: str, what: str) -> Manifest:
    if _key(name) not in known:
        hint = "".join(
            f" Did you mean {close!r}?" for close in difflib.get_close_matches(_key(name), known, n=1)
        )
        raise ValueError(
            f"{what} {name} has no size, and nothing included has that name.{hint} "
            "Give its cpu and memory, or include its manifest."
        )
    return known[_key(name)]


def _steps(entry: file.Workload, duration: float) -> Iterator[tuple[float, int]]:
    """With a ramp, the number moves evenly from each point to the next, once in each such period."""
    for (start, low), (end, high) in itertools.pairwise([*entry.points, entry.points[-1]]):
        if start >= duration:
            return
        yield start, low
        if entry.ramp and high != low:
            period, last = seconds(entry.ramp), low
            # No step is finer than one pod.
            period *= max((end - start) / abs(high - low) // period, 1)
            for step in range(1, math.ceil((min(end, duration) - start) / period)):
                if (replicas := round(low + (high - low) * step * period / (end - start))) != last:
                    yield start + step * period, (last := replicas)
