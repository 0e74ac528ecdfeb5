"""The notices that nodes have, from their taints and conditions and from the provider."""

import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from email.utils import mktime_tz, parsedate_tz
from typing import NamedTuple

from autoscaler.cluster import wire
from autoscaler.cluster.nodes import Node
from autoscaler.cluster.snapshot import Snapshot
from autoscaler.control.gate import Gate
from autoscaler.planning.settings import (
    LifecycleSettings,
    Settings,
    lifecycle_of_group,
)
from nodegroups import Membership, Notice


class _Kind(NamedTuple):
    """A kind of notice, and how long before its deadline it is given."""

    what: str
    seconds: float | None = None
    preemption: bool = False


class _Sign(NamedTuple):
    """A taint or condition that gives notice, and the times that it names."""

    kind: _Kind
    since: float | None = None
    deadline: float | None = None


_AWS_SPOT = _Kind("a spot interruption", 120, True)
_OTHER_SPOT = _Kind("a spot interruption", 30, True)
_MAINTENANCE = _Kind("scheduled maintenance")
_AKS_DRAIN = "remediator.kubernetes.azure.com/unschedulable"
_GKE_TERMINATION = "cloud.google.com/impending-node-termination"
# A rebalance recommendation is no notice: the machine may well stay for days.
NOTICE_TAINTS = {
    "aws-node-termination-handler/spot-itn": _AWS_SPOT,
    "aws-node-termination-handler/scheduled-maintenance": _MAINTENANCE,
    "aws-node-termination-handler/asg-lifecycle-termination": _Kind("termination by its group"),
    "cloudprovider.azure.microsoft.com/draining": _OTHER_SPOT,
    _AKS_DRAIN: _MAINTENANCE,
    _GKE_TERMINATION: _MAINTENANCE,
}
# By the first word of the condition's message. A freeze is left out: it only pauses the machine for seconds.
_AZURE_EVENTS = {
    "Preempt": _OTHER_SPOT,
    "Terminate": _Kind("a scheduled termination", 300),
    "Redeploy": _Kind("a scheduled redeployment", 600),
    "Reboot": _Kind("a scheduled reboot", 900),
}
_AZURE_TIME = re.compile(r"\w+ Scheduled: (\w{3}, \d\d? \w{3} 2\d{3} \d\d:\d\d:\d\d GMT)")


def handles_interruptions(settings: Settings, group_id: str) -> bool:
    return lifecycle_of_group(settings, group_id).handle_interruptions


def late_notices(
    members: Mapping[str, Membership], discarding: Collection[Membership], now: float
) -> dict[str, Notice]:
    """For the nodes that registered after we had asked to delete their machines, whatever the settings.

    That call may land at any moment, so they are due now: a drain waits for no room.
    """
    notice = Notice(what="a deletion that was sent before it registered", deadline=now)
    return {name: notice for name, member in members.items() if member in discarding} if discarding else {}


class NoticeReader:
    """Gives a node's most urgent notice. A taint has no time, so its deadline runs from when we saw it."""

    def __init__(self) -> None:
        self._deadlines: dict[str, dict[_Kind, float]] = {}  # by node UID
        self._is_new = True

    def read(
        self, node: Node, told: Notice | None, is_spot: bool, settings: LifecycleSettings, now: float
    ) -> Notice | None:
        """`told` is the provider's."""
        known, deadlines = self._deadlines.pop(node.uid, {}), dict[_Kind, float]()
        # After a restart, the last run's taint shows how long the node has had its notice at least.
        first_seen = min(now, node.hard_tainted or now) if self._is_new and node.removal else now
        notices = [told] if told else []
        for kind, since, named in _signs(node, is_spot, settings):
            deadline = named or known.get(kind)
            if deadline is None and kind.seconds is not None:
                deadline = min(since or first_seen, now) + kind.seconds
            if deadline is not None:
                deadlines[kind] = min(deadline, deadlines.get(kind, deadline))
            notices.append(Notice(what=kind.what, deadline=deadline, preemption=kind.preemption))
        if deadlines:
            self._deadlines[node.uid] = deadlines
        if not notices:
            return None
        first = min(notices, key=lambda each: math.inf if each.deadline is None else each.deadline)
        return replace(first, preemption=any(each.preemption for each in notices))

    def keep_only(self, uids: Collection[str]) -> None:
        """Ends an observation, given the nodes that exist."""
        self._deadlines = {uid: each for uid, each in self._deadlines.items() if uid in uids}
        self._is_new = False


class NoticeListener:
    """Tells the loop, between plans, that a notice may have come."""

    def __init__(self, gate: Gate, snapshot: Snapshot, wake: Callable[[], None], *, acts: bool) -> None:
        """Listening to a provider may consume a queue, so only a loop that `acts` does."""
        self._gate, self._snapshot, self._wake, self._acts = gate, snapshot, wake, acts
        self._settings: LifecycleSettings | None = None  # None while no pool handles interruptions
        self._was_told = False

    def follow(self, settings: Settings, groups: Collection[str]) -> None:
        is_on = any(handles_interruptions(settings, group) for group in groups)
        self._settings = settings.lifecycle if is_on else None

    def listen(self) -> None:
        if self._settings and self._acts:
            self._gate.watch_notices(self._tell)

    def take(self, marked: Collection[str]) -> bool:
        """Whether the provider has a new notice, or one of these nodes shows one."""
        if self._settings is None:
            return False
        if self._was_told:
            self._was_told = False
            return True
        nodes = filter(None, map(self._snapshot.nodes.get, marked))
        return any(any(_signs(node, True, self._settings)) for node in nodes)

    def _tell(self) -> None:
        self._was_told = True
        self._wake()


def _signs(node: Node, is_spot: bool, settings: LifecycleSettings) -> Iterator[_Sign]:
    for key in sorted({taint.key for taint in node.taints}):
        if kind := _of_taint(key, node, is_spot, settings):
            yield _Sign(kind)
    for condition in node.conditions:
        if kind := _of_condition(condition, node, is_spot, settings):
            yield _Sign(
                kind, wire.seconds(condition.last_transition_time), _azure_deadline(condition.message)
            )


def _of_taint(key: str, node: Node, is_spot: bool, settings: LifecycleSettings) -> _Kind | None:
    if key == _GKE_TERMINATION and is_spot:
        return _OTHER_SPOT
    if key == _AKS_DRAIN and any(_azure_event(each) == "Freeze" for each in node.conditions):
        return None
    if key not in NOTICE_TAINTS and key in settings.interruption_taint:
        return _Kind(f"an interruption, by the taint {key}", None, is_spot)
    return NOTICE_TAINTS.get(key)


def _of_condition(
    condition: wire.NodeCondition, node: Node, is_spot: bool, settings: LifecycleSettings
) -> _Kind | None:
    state = condition.type, condition.status
    for given in settings.interruption_condition:
        if given.matches(*state):
            return _Kind(f"an interruption, by the condition {given}", given.seconds, is_spot)
    if state in (("PreemptionScheduled", "True"), ("Terminating", "True")):
        return _AWS_SPOT if node.provider_id.startswith("aws:") else _OTHER_SPOT
    # Any other machine says the same when it only reboots.
    if is_spot and node.provider_id.startswith("gce:") and state == ("Ready", "False"):
        return _OTHER_SPOT if "node is shutting down" in condition.message else None
    return _AZURE_EVENTS.get(_azure_event(condition))


def _azure_event(condition: wire.NodeCondition) -> str:
    is_scheduled = (condition.type, condition.status) == ("VMEventScheduled", "True")
    return condition.message.partition(" ")[0] if is_scheduled else ""


def _azure_deadline(message: str) -> float | None:
    parts = parsedate_tz(found[1]) if (found := _AZURE_TIME.match(message)) else None
    return mktime_tz(parts) if parts else None
