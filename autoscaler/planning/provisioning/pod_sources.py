"""Where the pods that need a node come from."""

from collections.abc import Callable, Iterable, Mapping

from autoscaler.cluster.pods import Pod
from autoscaler.planning.model import Situation, Stage
from autoscaler.planning.provisioning.proactive import uncreated_pods

PodSource = Callable[[Situation], Iterable[Pod]]
"""Gives pods that need room. It may read the snapshot and the fleet, but not the simulation.

A pod that the cluster does not have is *virtual*. Marked `unschedulable`, it buys a node as a real one does,
and no node is removed unless it has room elsewhere. It is never nominated, and never preempts.
"""


def draining_pods(situation: Situation) -> Iterable[Pod]:
    """Those about to be evicted. They stand for their successors."""
    for name, leaving in situation.fleet.leaving.items():
        if leaving.stage is Stage.DRAINING and name not in situation.fleet.notices:
            pods = filter(situation.must_move, situation.snapshot.pods_on(name))
            yield from (pod for pod in pods if not _has_successor(situation, pod))


def _has_successor(situation: Situation, pod: Pod) -> bool:
    """A sole replica that we restarted runs on beside its successor, which takes its own room."""
    deployment = situation.snapshot.deployment_of(pod)
    if not (deployment and deployment.has_new_pod) or deployment.rolled_out:
        return False
    return deployment.replicas == 1 and situation.snapshot.earlier_restart(pod) is not None


def noticed_pods(situation: Situation) -> Iterable[Pod]:
    """Those whose machine the cloud will take, and that will have successors for which we can find room."""
    for name in situation.fleet.notices:
        for pod in filter(situation.must_move, situation.snapshot.pods_on(name)):
            if pod.traits.owner_kind and not pod.shape.unsimulated:
                yield pod


def unbound_pods(situation: Situation) -> Iterable[Pod]:
    pods = (pod for pod in situation.snapshot.unbound.values() if pod.deleted is None)
    return map(situation.settings.schedulers.applied_to, pods)


SOURCES: list[PodSource] = [draining_pods, noticed_pods, unbound_pods, uncreated_pods]


def pending_pods(situation: Situation, members: Mapping[str, Pod], spare: Iterable[Pod] = ()) -> list[Pod]:
    """The pods of all sources and gangs.

    The virtual ones join the snapshot's classes, to be simulated, and so do the buffers' `spare` pods.
    """
    snapshot = situation.snapshot
    pods = [pod for source in SOURCES for pod in source(situation) if pod.key not in members]
    pods += members.values()
    snapshot.set_virtual_pods({pod.key: pod for pod in (*pods, *spare) if pod.key not in snapshot.pods})
    return pods
