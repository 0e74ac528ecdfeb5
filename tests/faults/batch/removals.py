"""Promises 7, 16, 19, 20 and 21, where a node of a batch cluster is removed."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from tests.faults.ageing import SAVING
from tests.faults.batch.room import fit, places
from tests.faults.promises import Broken, require

_ROOM_FIRST = (*SAVING, "Drifted", "Expired", "FallenBack")


@dataclass
class _Removal:
    """One that has begun, by the taint on its node."""

    cause: str
    nodes: tuple[str, ...]
    harms: dict[str, int] = field(default_factory=dict)
    """What has stood against it ever since it was planned, with the promise that going on would break."""


class Removals:
    """The loop is asked only why it removes a node, and which others go with it."""

    def __init__(self, trial):
        self._trial, self._truth = trial, trial.api.truth
        self._begun = {}
        self.drained_first = defaultdict(set)
        """By group, the nodes that had to go while it could not grow. A buffer may buy one for each."""

    def tainted(self, origin, node):
        command = next(each for each in origin.plan.commands if node.name in each.nodes)
        self._begun[node.uid] = removal = _Removal(command.cause, tuple(command.nodes))
        trial, group_id = self._trial, origin.fleet.members[node.name].group_id
        if not (trial.can_grow(group_id) or command.cause in SAVING):
            self.drained_first[group_id].add(node.name)
        was_ready = any(host.name == node.name for host in origin.sight.view.open_hosts())
        if was_ready and command.cause in _ROOM_FIRST:
            removal.harms = self._harms(origin.sight.view, node.name, removal, origin.sight.at)

    def look(self, view):
        now = self._trial.loop_time()
        for node in self._truth.nodes.values():
            if node.hard_tainted is not None and (removal := self._begun.get(node.uid)) and removal.harms:
                still = self._harms(view, node.name, removal, now)
                removal.harms = {what: promise for what, promise in removal.harms.items() if what in still}

    def evicted(self, pod):
        node, current = self._truth.nodes.get(pod.node), self._truth.pods.get(pod.key)
        is_running = current and current.uid == pod.uid and current.deleted is None
        if not (node and is_running) or pod.is_daemon_or_mirror or not (removal := self.check(node)):
            return
        if self._trial.rule_of(pod) == "gang" and removal.cause != "Interrupted" and pod.ready:
            is_allowed = any(pool.allow.evict_gang_pods for pool in self._trial.settings.config.pools)
            require(is_allowed, 19, f"{pod.key} runs in a gang, and its node goes as {removal.cause}")

    def check(self, node):
        """At an eviction or a deletion. Returns the removal, if the node works and the loop had a choice."""
        removal = self._begun.get(node.uid)
        if not (removal and node.ready) or self._trial.promises.latecomers.includes(node.name):
            return None
        for what, promise in removal.harms.items():
            raise Broken(promise, f"{node.name} goes as {removal.cause}, though {what}")
        return removal

    def _harms(self, view, name, removal, now):
        """It errs towards none."""
        others, harms = view.open_hosts(but=removal.nodes), {}
        moving = list(Counter(view.pods.get(name, ())).items())
        claiming = [(need, pods) for need, pods in moving if need.devices]
        if claiming and view.hides_devices:
            harms["its pods' claims cannot be simulated"] = 7
        if not fit(others, claiming):
            harms["no other node has its pods' devices"] = 16
        everywhere = [*others, *(host for host in view.hosts if host.name == name)]

        def loses_room(want, beside):
            had = min(want.pods, places(everywhere, want.need))
            return had and not fit(others, [*beside, (want.need, had)])

        for key, want in view.booked(now).items():
            if not view.hides("ProvisioningRequest", want) and loses_room(want, []):
                harms[f"no other node has the room of {key}"] = 20
        # Real pods come first: one that waits may take the room, or need the limits.
        for key, want in view.buffers.items() if removal.cause in SAVING and not view.has_waiting else ():
            if not view.hides("CapacityBuffer", want) and loses_room(want, moving):
                harms[f"no other node has the room of {key}"] = 21
        return harms
