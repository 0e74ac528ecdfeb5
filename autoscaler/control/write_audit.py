"""Checks what came of the writes that a cloud accepted, and stops a group where they did harm or nothing."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from autoscaler.control.pause import PAUSE_CONFIG_MAP, Pause
from autoscaler.planning import reasons
from autoscaler.planning.model import Fleet, Group, Remove
from autoscaler.planning.reasons import Reason
from nodegroups import Membership, Refused, Throttled

# How long a cloud may take to show a deletion that it has accepted: as a rule, and at the very most.
DOUBT_TIME, _DELETION_TIME = 90, 900
# A size that has lasted this long was left alone. Controllers that apply a manifest do so more often.
_LASTING_TIME = 900
_UNDONE_STOP_TIME = 3600
# Throttling passes, and no write may come to show it. Each drain that meets it again doubles the stop.
_FIRST_THROTTLED_STOP, _LONGEST_THROTTLED_STOP = 1800, 4 * 3600


class _Resizes:
    """Tells when a group's size is put back to the same value after two of our writes in a row.

    Once may be a person. A read that only lagged is forgotten when a later one shows our size.
    """

    def __init__(self) -> None:
        self.seen: int | None = None  # the size as last read, or written since
        self.written: int | None = None
        self.undone_to: int | None = None
        self._last_undone_to: int | None = None
        self._replaced: dict[int, float] = {}  # the sizes that we changed, and when
        self._undone_unseen: int | None = None  # what it had been put back to when we last wrote
        self._unread: tuple[int, dict[int, float]] = 0, {}  # our last change, and `_replaced` before it

    @property
    def contested(self) -> int | None:
        """The size that was put back twice."""
        return self._latest_undone_to if self._latest_undone_to == self._last_undone_to else None

    @property
    def _latest_undone_to(self) -> int | None:
        return self._undone_unseen if self.undone_to is None else self.undone_to

    def record(self, before: int, change: int, now: float) -> None:
        if (undone_to := self._latest_undone_to) is not None:
            self._last_undone_to, self.undone_to, self._undone_unseen = undone_to, None, None
        self._unread = change, self._replaced.copy()
        self._replaced[before] = now
        self.seen = self.written = before + change

    def review(self, size: int, now: float) -> None:
        (change, earlier), self._unread = self._unread, (0, {})
        # The kit hides a size that we replaced, as a read may lag. Only our next deletion then shows it.
        if change < 0 and size != self.written and size - change in earlier:
            self._undone_unseen, self.written = size - change, size
            self._replaced = earlier | {size - change: now}
        self.seen = size
        self._replaced = {old: at for old, at in self._replaced.items() if now - at < _LASTING_TIME}
        if size != self.undone_to:
            self.undone_to = size if size != self.written and size in self._replaced else None
        if self.undone_to is None and not self._replaced:
            self._last_undone_to = self._undone_unseen = None


@dataclass
class _Deletion:
    """An accepted deletion of a node's machine, until the cloud shows it."""

    instance: str
    accepted_at: float
    bystanders: frozenset[str]
    """The group's other nodes at that time."""
    has_failed: bool = False
    is_evidence: bool = True
    """False if its success says nothing of the next: another has failed since, or the cloud gave notice."""


@dataclass
class _Discard:
    """An accepted deletion of a machine that had no node."""

    accepted_at: float
    created: float
    bystanders: frozenset[str]
    lost: frozenset[str] = frozenset()
    """The bystanders that left while the cloud may have been carrying it out."""


class GroupAudit:
    """What one group's writes have shown of it."""

    def __init__(self) -> None:
        self._resizes = _Resizes()
        self._nodes: Collection[str] = ()
        self._lost: dict[str, float | None] = {}  # when each machine that is given up was created
        self._named: set[str] = set()
        self.noticed: set[str] = set()
        """The nodes that the cloud has said it will take. Their end says nothing of our writes."""
        self._deletions: dict[str, _Deletion] = {}  # by node
        self._discards: dict[str, _Discard] = {}  # by instance
        self._refusal: reasons.DeletionFailed | None = None  # until a read tells whether it had a cause
        self._refused_in_place = False
        self._failed: reasons.DeletionFailed | None = None
        self._throttled_at: float | None = None  # set if that is all that `_failed` is about
        self._throttled_stop = _FIRST_THROTTLED_STOP
        self._bystander: reasons.BystanderRemoved | None = None
        self._undone: reasons.ResizeUndone | None = None
        self._undone_at = -math.inf
        self._has_lowered = False  # since the size was last put back
        self._left_alone_since = math.inf
        self._has_judged_write = self._may_have_lagged = False

    def resized(self, before: int | None, change: int, now: float) -> None:
        """A write was accepted. A deletion has no `before`, as it does not depend on the size."""
        self._has_lowered = change < 0 or (self._has_lowered and self._resizes.undone_to is None)
        if (before := self._resizes.seen if before is None else before) is not None:
            self._resizes.record(before, change, now)
            self._has_judged_write = False
        self.accepted_write()

    def accepted_write(self) -> None:
        self._throttled_stop = _FIRST_THROTTLED_STOP
        if self._throttled_at is not None:
            self._failed = self._throttled_at = None

    def lose_track(self) -> None:
        """A write may have landed, so the next change of size may be our own."""
        self._resizes = _Resizes()

    def deleting(self, node: str) -> None:
        self._named.add(node)

    def deleted(self, order: Remove, now: float) -> None:
        is_evidence = order.node not in self.noticed
        self._deletions[order.node] = _Deletion(
            order.instance, now, frozenset(self._nodes), False, is_evidence
        )

    def discarded(self, instance: str, now: float) -> None:
        """Without its time of creation, it could not be told from a later machine of the same name."""
        if (created := self._lost.get(instance)) is not None:
            self._discards[instance] = _Discard(now, created, frozenset(self._nodes))

    def deletion_failed(self, order: Remove, error: BaseException, now: float, *, in_doubt: bool) -> None:
        failure = reasons.DeletionFailed(order.node, str(error))
        if not isinstance(error, Refused):
            self._fail(failure, now if isinstance(error, Throttled) and not in_doubt else None)
        elif order.drains:  # a refusal may be about one machine alone, so that of an empty node stops nothing
            self._refusal, self._refused_in_place = failure, order.in_place
        if in_doubt:  # if the machine goes after all, deletions work
            self._deletions[order.node] = _Deletion(order.instance, now, frozenset(), has_failed=True)

    def review(self, group: Group, fleet: Fleet, now: float) -> Reason | None:
        """Take in a read that no write overlaps. Returns a cause to back the group off, if one is new."""
        if self._refusal and not self._explains_refusal(group, self._refusal.node):
            self._fail(self._refusal)
        self._refusal = None
        if self._throttled_at is not None and now - self._throttled_at >= self._throttled_stop:
            self._failed = self._throttled_at = None
            self._throttled_stop = min(2 * self._throttled_stop, _LONGEST_THROTTLED_STOP)
        if not self._undone and self.noticed.intersection(self._nodes).difference(group.nodes):
            self.lose_track()  # some clouds lower the size as they take a machine, and some put it back
        self._lost = {each.id: each.created for each, _ in group.lost}
        failure = self._review_size(group, now)
        for node in list(self._deletions):
            self._review_deletion(node, group, fleet, now)
        for instance in list(self._discards):
            self._review_discard(instance, group, now)
        if not (self._deletions or self._discards):
            self._named &= fleet.leaving.keys()
            self.noticed = {node for node in self.noticed if node in fleet.notices or node in fleet.leaving}
        self._nodes = group.nodes
        return failure

    def applied_to(self, group: Group, now: float) -> Group:
        is_recent = now - self._undone_at < _UNDONE_STOP_TIME
        stopped = self._bystander or (self._undone if is_recent else None)
        cannot_drain = self._failed or self._undone
        return (
            replace(group, stopped=stopped, cannot_drain=cannot_drain) if stopped or cannot_drain else group
        )

    def _explains_refusal(self, group: Group, node: str) -> bool:
        """Whether the machine has gone by itself; or the cause is in sight, and so will its end be."""
        if node not in group.nodes or node in group.cannot_delete or group.status.cannot_shrink:
            return True
        if self._refused_in_place:
            return bool(group.status.cannot_grow) or not group.can_replace
        return group.target <= group.min_size

    def _unexplained_losses(self, bystanders: frozenset[str], group: Group) -> frozenset[str]:
        return bystanders.difference(self._named, self.noticed, group.nodes)

    def _fail(self, failure: reasons.DeletionFailed, throttled_at: float | None = None) -> None:
        has_other_cause = self._failed and self._throttled_at is None
        self._throttled_at = None if has_other_cause else throttled_at
        self._failed = failure
        for node, deletion in self._deletions.items():
            deletion.is_evidence = node == failure.node

    def _review_size(self, group: Group, now: float) -> Reason | None:
        resizes = self._resizes
        resizes.review(group.target, now)
        if self._undone and self._rival_has_gone(group.target, self._undone.size, now):
            self._undone = None
        if (size := resizes.contested) is None or self._has_judged_write:
            return None
        self._has_judged_write = True
        undone = reasons.ResizeUndone(size, group.status.resized_by or "something else")
        if size > (resizes.written or 0):
            self._may_have_lagged = size == group.target
            self._undone, self._undone_at = undone, now
            self._has_lowered, self._left_alone_since = False, math.inf
            return None
        # Some clouds lower the size themselves when they take a spot machine back, or fail to launch one.
        is_explained = group.status.launch_error or any(offering.spot for offering in group.offerings)
        return None if is_explained else undone

    def _rival_has_gone(self, size: int, contested: int, now: float) -> bool:
        """Whether a removal has lasted, whatever we wrote after it; or it was only the reads that lagged."""
        written = self._resizes.written
        if written is None or size > written or size == contested:  # the other may be content with that
            self._left_alone_since = math.inf
            return False
        if self._has_lowered:
            self._left_alone_since = min(self._left_alone_since, now)
        only_lagged = self._has_judged_write and self._may_have_lagged and size < contested
        return only_lagged or now - self._left_alone_since >= _LASTING_TIME

    def _review_discard(self, instance: str, group: Group, now: float) -> None:
        """A provider may hide the machine for a while, so it is watched until it could be given up again."""
        discard = self._discards[instance]
        age = now - discard.accepted_at
        if age < _DELETION_TIME:
            if self._resizes.undone_to is not None:  # the cloud then had no need to take another machine
                discard.bystanders = discard.lost = frozenset()
            discard.lost |= self._unexplained_losses(discard.bystanders, group)
        has_stayed = self._lost.get(instance) == discard.created
        if has_stayed and discard.lost:
            self._bystander = self._bystander or reasons.BystanderRemoved(instance, min(discard.lost))
        elif not has_stayed and age < _DELETION_TIME and self._bystander and self._bystander.node == instance:
            self._bystander = None
        if age >= _DELETION_TIME + (2 * group.options.max_node_provision_time if discard.lost else 0):
            del self._discards[instance]

    def _review_deletion(self, node: str, group: Group, fleet: Fleet, now: float) -> None:
        deletion = self._deletions[node]
        # Its successor may have its name.
        if fleet.members.get(node) != Membership(group.id, deletion.instance):
            del self._deletions[node]
            if deletion.is_evidence:
                self._failed = None
            if self._bystander and self._bystander.node == node:
                self._bystander = None
        elif node in group.nodes:
            if self._resizes.undone_to is not None:  # the cloud then had no need to take another machine
                deletion.bystanders = frozenset()
            lost = self._unexplained_losses(deletion.bystanders, group)
            if lost and len(group.nodes) <= group.target:
                self._bystander = self._bystander or reasons.BystanderRemoved(node, min(lost))
            elif now - deletion.accepted_at >= DOUBT_TIME and not deletion.has_failed:
                deletion.has_failed = True
                self._fail(reasons.DeletionFailed(node, "the cloud accepted that, and kept the machine"))
            if now - deletion.accepted_at >= _DELETION_TIME:
                del self._deletions[node]


class WriteAudit:
    """Each group's audit. The stop button resets one: that is how an operator says that it is mended."""

    def __init__(self) -> None:
        self.groups: dict[str, GroupAudit] = defaultdict(GroupAudit)

    def review(self, fleet: Fleet, writing: Collection[str], now: float) -> list[tuple[str, Reason]]:
        """Returns the groups to back off, each with the cause."""
        for node in fleet.notices.keys() & fleet.members.keys():
            self.groups[fleet.members[node].group_id].noticed.add(node)
        at_rest = (group for group in fleet.groups.values() if not (group.unreadable or group.id in writing))
        causes = ((group.id, self.groups[group.id].review(group, fleet, now)) for group in at_rest)
        return [(group_id, cause) for group_id, cause in causes if cause]

    def applied_to(self, fleet: Fleet, pause: Pause, known: Collection[str], now: float) -> Fleet:
        """`known` has the groups that are worth remembering, even if they are not listed just now."""
        for group_id in [each for each in self.groups if pause.covers(each) or each not in known]:
            del self.groups[group_id]
        groups = {i: self.groups[i].applied_to(group, now) for i, group in fleet.groups.items()}
        return replace(fleet, groups=groups)


def stop_warnings(fleet: Fleet) -> Iterator[str]:
    for group in fleet.groups.values():
        if reason := group.stopped or group.cannot_drain:
            stop = "no node is removed" if group.stopped else "only empty nodes are removed"
            resume = f"once that is mended, pause and resume the group with ConfigMap {PAUSE_CONFIG_MAP}"
            yield f"{group.id}: {stop}, as {reason}; {resume}"
