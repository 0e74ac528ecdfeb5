"""Virtual pods for the Volcano Jobs that make none until the cluster has grown."""

from collections.abc import Container, Iterator
from dataclasses import replace

from msgspec import structs

from autoscaler.cluster.pod_group_refs import VOLCANO, PodGroupRef
from autoscaler.cluster.pod_groups import PodGroup
from autoscaler.cluster.pod_templates import virtual_pods
from autoscaler.cluster.pods import Pod
from autoscaler.cluster.volcano_jobs import VolcanoJob
from autoscaler.planning.model import Situation

_MOST_PODS = 10_000


def uncreated_members(
    situation: Situation, with_pods: Container[PodGroupRef]
) -> Iterator[tuple[PodGroupRef, list[Pod]]]:
    """The minimum of each Pending PodGroup that has no pod, oldest first.

    Its queue must be known, as a quota may be what holds it.
    """
    groups, waiting = situation.snapshot.pod_groups, []
    for job in situation.snapshot.volcano_jobs.values():
        ref = PodGroupRef(VOLCANO, job.pod_group)
        group = groups.find(ref)
        if group and group.is_pending and group.queue in groups.queues and ref not in with_pods:
            waiting.append((ref, group, job))
    room = _MOST_PODS
    for ref, group, job in sorted(waiting, key=lambda each: (each[1].created, each[0])):
        pods = _minimum(situation, job, group) if 0 < group.minimum <= room else []
        if pods and all(map(situation.settings.schedulers.allows, pods)):
            room -= len(pods)
            yield ref, pods


def _minimum(situation: Situation, job: VolcanoJob, group: PodGroup) -> list[Pod]:
    """Each task's own minimum, and then more in the order of the tasks."""
    least = {task.name: min(task.replicas, group.roles.get(task.name, 0)) for task in job.tasks}
    lacking, pods = group.minimum - sum(least.values()), list[Pod]()
    for task in job.tasks:
        own = least.pop(task.name, None)
        if own is None:  # a name that is repeated
            continue
        more = min(lacking, task.replicas - own)
        lacking -= more
        model = task.template.pod(situation.snapshot.admission)
        for pod in virtual_pods(model, "Job", f"{job.name}:{task.name}", own + more, group.created):
            traits = replace(pod.traits, role=task.name, scheduler=task.scheduler)
            pods.append(structs.replace(pod, traits=traits))
    return pods
