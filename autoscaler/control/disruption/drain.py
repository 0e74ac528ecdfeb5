"""Evicts the pods of a command's nodes, and waits for them to go and for their successors to have nodes."""

from collections.abc import Callable, Collection, Sequence
from contextlib import closing, suppress
from functools import partial

from autoscaler.cluster.pods import Pod
from autoscaler.control.disruption.evictions import Evictions
from autoscaler.control.disruption.restart import Restart, sole_replicas
from autoscaler.control.disruption.steering import POLL_TIME, Steering, Wave
from autoscaler.control.disruption.successors import (
    BINDING_TIME,
    CREATION_TIME,
    Successors,
    may_wait_for_others,
)
from autoscaler.control.tasks import WHEN_WOKEN, Dependencies, GiveUp, Steps, Task, together
from autoscaler.planning import reasons
from autoscaler.planning.disruption import NOT_SAFE
from autoscaler.planning.model import InFlight
from autoscaler.planning.reasons import Reason
from autoscaler.planning.settings import lifecycle_of_group
from autoscaler.scheduling.devices.holders import sharers

# Under notice, the order of a drain is dropped this long before a pod would lose some of its grace period.
_NOTICE_MARGIN = 30


def holds_node(deps: Dependencies, pod: Pod) -> bool:
    return deps.snapshot.holds_node(pod, deps.clock.now())


def list_pods(task: Task, nodes: Sequence[str], is_allowed: Callable[[Pod], bool]) -> Steps[list[Pod]]:
    """Asks the API server itself, as the watch may not show a pod that was bound a moment ago.

    Gives up on any pod that holds its node, and is not allowed.
    """
    calls = yield from task.call_all(partial(task.deps.cluster.pods_on, name) for name in nodes)
    pods = [pod for call in calls for pod in call.result()]
    for pod in pods:
        if holds_node(task.deps, pod) and not is_allowed(pod):
            raise GiveUp(reasons.PodArrived(pod.key))
    return pods


def check_opt_outs(deps: Dependencies, node: str, to_evict: Sequence[Pod] = ()) -> None:
    """A drain can take minutes, and an annotation is how someone who sees it stops it."""
    _check_node(deps, node)
    uids = {pod.uid for pod in to_evict}
    for pod in deps.snapshot.pods_on(node):
        if reason := _opt_out(deps, pod, is_to_evict=pod.uid in uids):
            raise GiveUp(reason)


def _check_node(deps: Dependencies, name: str) -> None:
    if (node := deps.snapshot.nodes.get(name)) and node.opted_out:
        raise GiveUp(reasons.OptedOut(node.opted_out))


def _opt_out(deps: Dependencies, pod: Pod, *, is_to_evict: bool) -> Reason | None:
    if deps.snapshot.asks_to_stay(pod, deps.clock.now()):
        return reasons.DoNotDisrupt(pod.key)
    if is_to_evict and pod.traits.safe_to_evict in NOT_SAFE and not deps.settings.drain.is_expendable(pod):
        return reasons.NotSafeToEvict(pod.key, pod.traits.safe_to_evict)
    return None


class Drain:
    """The evictions of one command: in rising bands of priority, and within a band in waves.

    In each band expendable pods follow, lest their successors take the others' room. DaemonSet pods go last,
    since the others may need them.

    With a deadline the machine goes whatever we do. So that order is kept only while there is time for it,
    and nothing that a pod does ends the drain.
    """

    def __init__(self, task: Task, steering: Steering, in_flight: Callable[[], InFlight]) -> None:
        """Under notice, `in_flight` may come to give another deadline and other evictable pods."""
        self._task = task
        self._steering = steering
        self._in_flight = in_flight
        self._deps, self._settings = task.deps, task.deps.settings.removal
        self._to_place = dict(in_flight().destinations)
        self._evictions = Evictions(task, lambda: in_flight().command, steering.evicted_at)
        settings, removals = task.deps.settings, in_flight().command.removals
        self._lifecycles = {each.node: lifecycle_of_group(settings, each.group) for each in removals}

    def reserved(self) -> set[str]:
        return set(self._to_place.values())

    def run(self) -> Steps[None]:
        command = self._in_flight().command
        if command.deadline is not None:
            yield from self._while_nodes_exist(self._run_under_notice())
            return
        pods = yield from list_pods(self._task, command.nodes, self._is_judged)
        occupied = self._occupied(pods)
        for members in self._bands(pods):
            yield from self._evict_band(members)
            self._check_opt_outs()
            yield from self._evict_daemons(members, occupied)

    def _while_nodes_exist(self, steps: Steps[None]) -> Steps[None]:
        nodes = self._deps.snapshot.nodes
        uids = {name: nodes[name].uid for name in self._in_flight().command.nodes if name in nodes}
        return _while(lambda: any(n in nodes and nodes[n].uid == uid for n, uid in uids.items()), steps)

    def _run_under_notice(self) -> Steps[None]:
        deps, task, evictions, clock = self._deps, self._task, self._evictions, self._deps.clock
        occupied, movable, now = self._occupied(self._pods()), self._movable(), clock.now()
        longest = max(map(evictions.grace_of, movable), default=0)

        def has_time() -> bool:
            """Half of it is kept for pods that a budget lets go only one by one."""
            deadline = self._in_flight().command.deadline or 0
            return clock.now() < min(deadline - longest - _NOTICE_MARGIN, (now + deadline) / 2)

        in_order = self._evict_bands_regardless(movable)
        yield from _while(lambda: has_time() or task.is_calling, in_order)
        self._to_place.clear()

        def is_empty() -> bool:
            return not any(holds_node(deps, pod) for pod in self._pods())

        while not is_empty():
            self._check_opt_outs()
            yield from evictions.try_once([pod for pod in self._movable() if pod.deleted is None])
            yield from task.until(is_empty, evictions.retry_time)
        self._check_opt_outs()
        willing = [pod for pod in self._pods() if not _opt_out(deps, pod, is_to_evict=False)]
        yield from self._evict_daemons(willing, occupied)

    def _evict_bands_regardless(self, pods: Sequence[Pod]) -> Steps[None]:
        """What a band leaves behind is tried again after the last."""
        for members in self._bands(pods):
            with suppress(GiveUp):
                yield from self._evict_band(members)
            self._task.check()

    def _pods(self) -> list[Pod]:
        return [pod for node in self._in_flight().command.nodes for pod in self._deps.snapshot.pods_on(node)]

    def _movable(self) -> list[Pod]:
        """The pods that hold their node, may be evicted, and have not been."""
        pods = (pod for pod in self._pods() if pod.uid not in self._evictions.accepted)
        judged = (pod for pod in pods if holds_node(self._deps, pod) and self._is_judged(pod))
        return [pod for pod in judged if not _opt_out(self._deps, pod, is_to_evict=True)]

    def _is_judged(self, pod: Pod) -> bool:
        return pod.uid in (self._in_flight().evictable or ()) or self._deps.settings.drain.is_expendable(pod)

    def _occupied(self, pods: Sequence[Pod]) -> set[str]:
        is_expendable = self._deps.settings.drain.is_expendable
        occupied = {pod.node for pod in pods if holds_node(self._deps, pod) and not is_expendable(pod)}
        return occupied | {removal.node for removal in self._in_flight().command.removals if removal.drains}

    def _bands(self, pods: Sequence[Pod]) -> list[list[Pod]]:
        """Pods that share a claim go with the last of them, since no successor can start before."""
        bands = {pod.key: self._evictions.band_of(pod) for pod in pods}
        for sharing in sharers(self._deps.snapshot, filter(partial(holds_node, self._deps), pods)).values():
            bands |= dict.fromkeys((pod.key for pod in sharing), max(bands[pod.key] for pod in sharing))
        return [[pod for pod in pods if bands[pod.key] == band] for band in sorted(set(bands.values()))]

    def _evict_band(self, pods: Sequence[Pod]) -> Steps[None]:
        is_expendable = self._deps.settings.drain.is_expendable
        holding = [pod for pod in pods if holds_node(self._deps, pod)]
        yield from self._evict_in_waves([pod for pod in holding if not is_expendable(pod)])
        yield from self._evict([pod for pod in holding if is_expendable(pod)])

    def _evict_daemons(self, pods: Sequence[Pod], occupied: Collection[str]) -> Steps[None]:
        daemons = [pod for pod in pods if self._is_evicted_daemon(pod, occupied)]
        refused = yield from self._evictions.try_once(daemons)
        yield from self._evictions.await_end([pod for pod in daemons if pod.key not in refused])

    def _is_evicted_daemon(self, pod: Pod, occupied: Collection[str]) -> bool:
        if pod.deleted is not None or not pod.traits.daemon:
            return False
        if pod.traits.evict_daemon is not None:
            return pod.traits.evict_daemon
        if pod.node in occupied:
            return self._settings.daemonset_eviction_for_occupied_nodes
        return self._settings.daemonset_eviction_for_empty_nodes

    def _evict_in_waves(self, pods: Sequence[Pod]) -> Steps[None]:
        moving = [pod for pod in pods if pod.deleted is None]
        successors = Successors(self._deps.snapshot, moving)
        waves: dict[str, Wave] = {}
        for pod in moving:
            destination = self._in_flight().destinations.get(pod.key, "")
            waves.setdefault(destination, Wave(destination, [])).pods.append(pod)
        self._steering.waves += waves.values()
        try:
            terminating = self._evict([pod for pod in pods if pod.deleted is not None])
            yield from together(terminating, *(self._run_wave(wave, successors) for wave in waves.values()))
        finally:
            self._steering.waves[:] = [wave for wave in self._steering.waves if wave not in waves.values()]
        yield from self._await_successors(successors, moving, is_over=True)

    def _run_wave(self, wave: Wave, successors: Successors) -> Steps[None]:
        yield from self._task.until(lambda: wave.may_begin, WHEN_WOKEN, POLL_TIME)
        clock, began = self._deps.clock, self._deps.clock.now()
        first = [pod for pod in wave.pods if self._starts_successor_first(pod)]
        restarts = [Restart(self._task, pod, partial(self._check_opt_outs, [pod])) for pod in first]
        evicted = [pod for pod in wave.pods if pod not in first]

        def place() -> Steps[None]:
            yield from self._task.until(lambda: all(r.is_placed for r in restarts), WHEN_WOKEN, POLL_TIME)
            yield from self._await_successors(successors, evicted, is_over=False)

        def is_in_time() -> bool:
            """A wave that waits for a budget or a rollout must not hold up the others for as long."""
            limit = self._evictions.patience_ends(wave.pods, began) + CREATION_TIME + BINDING_TIME
            return clock.now() <= limit or all(pod.uid in self._evictions.accepted for pod in wave.pods)

        def steer() -> Steps[None]:
            yield from _while(is_in_time, place())
            self._steering.waves.remove(wave)
            for pod in wave.pods:
                self._to_place.pop(pod.key, None)

        def move(restart: Restart) -> Steps[None]:
            pod = restart.pod
            if hindrance := (yield from restart.run()):
                if self._lifecycles[pod.node].sole_replicas == "Keep":
                    raise GiveUp(hindrance)
                self._evictions.remarks[pod.uid] = hindrance
            if (known := self._deps.snapshot.pods.get(pod.key)) and known.uid == pod.uid:
                if known.deleted is None:
                    evicted.append(known)
                elif self._evictions.grace_of(known) < known.deletion_grace:  # its Deployment gave it all
                    yield from self._evictions.try_once([known])
                yield from self._evict([known])

        yield from together(self._evict(list(evicted)), *map(move, restarts), steer())

    def _starts_successor_first(self, pod: Pod) -> bool:
        is_on = (
            self._in_flight().command.deadline is None and self._lifecycles[pod.node].start_successors_first
        )
        return is_on and sole_replicas(self._deps).includes(pod)

    def _await_successors(self, successors: Successors, pods: list[Pod], *, is_over: bool) -> Steps[None]:
        """Until they have nodes, or should exist and do not. Until all evictions are over, some need not."""
        clock, nodes = self._deps.clock, self._deps.snapshot.nodes
        pending_since: dict[str, float] = {}
        possible_since = clock.now()
        while True:
            self._task.check()
            now = clock.now()
            if not all(map(successors.can_exist, pods)):
                possible_since = now
            # To give a dead node back would help no successor.
            pending = successors.pending(pod for pod in pods if pod.node in nodes and nodes[pod.node].ready)
            pending = [pod for pod in pending if is_over or not may_wait_for_others(pod)]
            is_overdue = now - possible_since >= CREATION_TIME
            if not pending and (is_over or is_overdue or successors.are_bound(pods)):
                return
            pending_since = {pod.key: pending_since.get(pod.key, now) for pod in pending}
            if stranded := tuple(key for key, since in pending_since.items() if now - since >= BINDING_TIME):
                raise GiveUp(reasons.Stranded(stranded), failed=True)
            yield now + POLL_TIME

    def _evict(self, pods: Sequence[Pod]) -> Steps[None]:
        return self._evictions.evict(pods, self._check_opt_outs)

    def _check_opt_outs(self, to_evict: Sequence[Pod] = ()) -> None:
        """Under notice, a pod that has opted out speaks only for itself."""
        command, uids = self._in_flight().command, {pod.uid for pod in to_evict}
        if command.deadline is None:
            for node in command.nodes:
                check_opt_outs(self._deps, node, to_evict)
            return
        for node in command.nodes:
            _check_node(self._deps, node)
        for pod in self._pods():
            if pod.uid in uids and (reason := _opt_out(self._deps, pod, is_to_evict=True)):
                raise GiveUp(reason)


def _while(condition: Callable[[], bool], steps: Steps[None]) -> Steps[None]:
    """Run the steps, and drop them once the condition is false when they are resumed."""
    with closing(steps):
        while condition() and (wanted := next(steps, None)) is not None:
            yield wanted
