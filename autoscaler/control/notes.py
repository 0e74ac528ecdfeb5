"""What the loop tells of its work."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from autoscaler.control.rolls import RollState, main_blocker, progress, shown, state_of
from autoscaler.planning.model import Command, Discard, Grow, Plan, Remove, Withdraw
from autoscaler.planning.reasons import Reason, RequestFailed, count
from nodegroups import Clock, Origin


class Act(StrEnum):
    """What a note tells of."""

    GROW = "grow"
    WITHDRAW = "withdraw"
    DISCARD = "discard"
    CREATE_GROUP = "create-group"
    DELETE_GROUP = "delete-group"
    TAINT = "taint"
    EVICT = "evict"
    DELETE = "delete"
    UNDO = "undo"
    MOVE = "move"  # a command of consolidation begins
    AWAIT = "await"  # a command waits for its replacements
    SAVE = "save"
    """The last node of a command of consolidation has been deleted."""
    BACK_OFF = "back-off"
    WAIT = "wait"
    KEEP = "keep"
    ANSWER = "answer"  # a ProvisioningRequest has come to another state
    WANT = "want"  # a node must go, needed or not
    ROLL_START = "roll-start"
    ROLL_STALL = "roll-stall"
    ROLL_STOP = "roll-stop"
    ROLL_RESUME = "roll-resume"
    ROLL_END = "roll-end"
    WARN = "warn"
    WOULD = "would"  # what a dry run leaves undone
    COMPARE = "compare"
    """How a dry run differs from the autoscaler that it shadows."""


@dataclass(frozen=True, slots=True)
class Note:
    """One thing that the loop did or found, for logs, events and metrics."""

    act: Act
    subjects: tuple[str, ...]  # the groups, nodes or pods that it is about
    reason: Reason | None = None
    detail: str = ""
    order: Grow | Withdraw | Discard | Remove | Command | None = None
    """The part of a plan that it carries out, for metrics and events."""

    def __str__(self) -> str:
        more = f"and {len(self.subjects) - 1} more" if len(self.subjects) > 1 else ""
        what = " ".join(filter(None, [*self.subjects[:1], more, self.detail]))
        return f"{what}: {self.reason}" if self.reason else what


def purpose(origin: Origin) -> str:
    """What a created group is for, in words."""
    machine = ", ".join(filter(None, [origin.machine_type, origin.zone, origin.capacity_type]))
    return f"for pool {origin.pool} ({machine})"


Tell = Callable[[Note], None]
# A node's reason that comes back is told again once it has held for this long. It outlasts the usual waits.
_SETTLING_TIME = 15 * 60
_TROUBLES = {RollState.STALLED: Act.ROLL_STALL, RollState.STOPPED: Act.ROLL_STOP}


@dataclass(slots=True)
class _Stay:
    """The kinds of reason for which a node has been kept."""

    latest: type[Reason]
    since: float
    told: set[type[Reason]] = field(default_factory=set)


class ChangeReporter:
    """Tells a standing reason or warning when it begins, so that an idle loop is quiet."""

    def __init__(self, tell: Tell, clock: Clock, *, dry_run: bool = False) -> None:
        self._tell, self._clock, self._dry_run = tell, clock, dry_run
        self._stays: dict[str, _Stay] = {}  # by node
        self._warnings: set[str] = set()
        self._told: dict[Act, dict[str, type[Reason]]] = defaultdict(dict)
        self._rolls: dict[tuple[str, str], Act | None] = {}
        """By pool and cause, what was last told of its trouble, if that lasts."""

    def warn(self, warnings: Iterable[str]) -> None:
        """`warnings` are all that hold now."""
        current = dict.fromkeys(warnings)
        for warning in current:
            if warning not in self._warnings:
                self._tell(Note(Act.WARN, (), detail=warning))
        self._warnings = set(current)

    def explain(self, plan: Plan) -> None:
        self._explain(Act.WAIT, plan.pending)
        if not plan.memory.interrupted:  # a plan that stands still has not looked
            self._explain(Act.WANT, plan.wanted)
            live = (item for item in plan.requests.items() if not isinstance(item[1].reason, RequestFailed))
            self._explain(Act.ANSWER, {f"ProvisioningRequest {key}": each.reason for key, each in live})
            if not self._dry_run:
                self._follow_rolls(plan)
        self._explain(Act.KEEP, plan.kept, unsettled=self._unsettled(plan.kept))

    def _unsettled(self, kept: Mapping[str, Reason]) -> set[str]:
        """The nodes that have just come back to a reason that was told before.

        Each purchase or move gives most nodes of a pool another reason for a few minutes.
        """
        now, before, found = self._clock.now(), self._stays, set()
        self._stays = {name: before.get(name) or _Stay(type(why), now) for name, why in kept.items()}
        for name, stay in self._stays.items():
            if (kind := type(kept[name])) is not stay.latest:
                stay.latest, stay.since = kind, now
            if kind not in stay.told:
                stay.told.add(kind)
                stay.since = -math.inf
            elif now - stay.since < _SETTLING_TIME:
                found.add(name)
        return found

    def _follow_rolls(self, plan: Plan) -> None:
        before, self._rolls = self._rolls, {}
        for roll in shown(plan.rolls):
            key, state = (roll.pool, roll.cause), state_of(roll, plan)
            title, told = f"roll for {roll.cause}", before.get(key)
            if key not in before:
                detail = f"{title} starts with {count(len(roll.left), 'node')}"
                self._tell(Note(Act.ROLL_START, (roll.pool,), detail=detail))
            trouble = self._rolls[key] = told if state is RollState.WAITING else _TROUBLES.get(state)
            if trouble is not told:
                why, detail = main_blocker(roll) if trouble else None, f"{title} {progress(roll, state)}"
                self._tell(Note(trouble or Act.ROLL_RESUME, (roll.pool,), why, detail))
        for pool, cause in (key for key in before if key not in self._rolls):
            self._tell(Note(Act.ROLL_END, (pool,), detail=f"roll for {cause} has ended, with no node left"))

    def _explain(self, act: Act, reasons: Mapping[str, Reason], unsettled: Collection[str] = ()) -> None:
        told, news = self._told[act], defaultdict(list)
        for subject, reason in reasons.items():
            if told.get(subject) is not type(reason) and subject not in unsettled:
                news[str(reason)].append(subject)
        for subjects in news.values():
            self._tell(Note(act, tuple(subjects), reasons[subjects[0]]))
        self._told[act] = {s: told[s] if s in unsettled else type(reason) for s, reason in reasons.items()}
