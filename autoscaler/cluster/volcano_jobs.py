"""Volcano's Jobs, which make no pods until the cluster is large enough for them."""

from dataclasses import dataclass
from typing import Any

import msgspec

from autoscaler.cluster import wire
from autoscaler.cluster.pod_group_refs import ROLE
from autoscaler.cluster.pod_templates import PodTemplate, read_template


@dataclass(frozen=True, slots=True)
class Task:
    """The like pods of one role."""

    name: str
    replicas: int
    template: PodTemplate
    scheduler: str


@dataclass(frozen=True, slots=True)
class VolcanoJob:
    """A Job that has not started."""

    name: str
    pod_group: str  # the key
    tasks: tuple[Task, ...]


class _Template(wire.Object):
    spec: dict[str, Any] = msgspec.field(default_factory=dict)


class _Task(wire.Wire):
    name: str = ""
    replicas: int = 0
    template: _Template = msgspec.field(default_factory=_Template)


class _Volume(wire.Wire):
    volume_claim_name: str = ""


class _Spec(wire.Wire):
    scheduler_name: str = "volcano"
    tasks: tuple[_Task, ...] = ()
    volumes: tuple[_Volume, ...] = ()


class _State(wire.Wire):
    phase: str = ""


class _Status(wire.Wire):
    state: _State = msgspec.field(default_factory=_State)


class WireJob(wire.Object):
    """Volcano's Job."""

    spec: _Spec = msgspec.field(default_factory=_Spec)
    status: _Status = msgspec.field(default_factory=_Status)


def decode_job(item: WireJob) -> VolcanoJob | None:
    """None once it has started."""
    meta = item.metadata
    if item.status.state.phase not in ("", "Pending") or meta.deletion_timestamp:
        return None
    tasks = tuple(_task(item, each) for each in item.spec.tasks if each.replicas > 0)
    return VolcanoJob(meta.name, f"{meta.namespace}/{meta.name}-{meta.uid}", tasks)


def _task(job: WireJob, task: _Task) -> Task:
    """With the labels and volumes that the Job's controller adds."""
    meta, spec = job.metadata, task.template.spec
    labels = {"volcano.sh/job-name": meta.name, "volcano.sh/job-namespace": meta.namespace, ROLE: task.name}
    claims = filter(None, (each.volume_claim_name for each in job.spec.volumes))
    volumes = [{"name": claim, "persistentVolumeClaim": {"claimName": claim}} for claim in claims]
    template = {
        "metadata": {"labels": task.template.metadata.labels | labels},
        "spec": spec | {"volumes": [*(spec.get("volumes") or ()), *volumes]},
    }
    scheduler = spec.get("schedulerName") or job.spec.scheduler_name
    return Task(task.name, task.replicas, read_template(meta.namespace, template), scheduler)
