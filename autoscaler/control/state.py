"""The ConfigMap that carries learned templates, unconfirmed writes and the checkpoint across a restart."""

import math
import threading
from collections.abc import Mapping
from concurrent.futures import Executor, Future
from itertools import islice

import msgspec

from autoscaler.cluster.snapshot import Snapshot
from autoscaler.control.journal import Intent, Journal
from autoscaler.control.ports import Cluster
from autoscaler.control.stored_slices import StoredSlices, pack, unpack, without_slices
from autoscaler.control.templates import LearnedTemplate
from autoscaler.planning.checkpoint import Checkpoint
from nodegroups import Clock, CloudError, Denied
from nodegroups._json import DECODE_ERRORS, decode, problem_of

STATE_CONFIG_MAP = "nodegroups-state"
_NAME = f"ConfigMap {STATE_CONFIG_MAP}"
_VERSION = 1
_RETRY_TIME = 60
# After this many failures in a row, writes to the cloud go on without being noted.
_MOST_FAILURES = 3
# Beyond what any run stores. Anyone who may edit the ConfigMap could otherwise exhaust the next leader.
_MOST_MACHINES, _MOST_AMOUNT, _MOST_ENTRIES, _MOST_ZONES = 100_000, 2**56, 2000, 100
_MOST_SKEW = 24 * 3600


class _Versioned(msgspec.Struct):
    """What every version has."""

    version: int


class _State(_Versioned, omit_defaults=True):
    """Version 1 of what is stored."""

    groups: Mapping[str, LearnedTemplate]
    writes: Mapping[str, Intent] = {}
    slices: tuple[StoredSlices, ...] = ()
    """Only in the ConfigMap. In memory they are in `groups`."""
    checkpoint: Checkpoint | None = None
    created: Mapping[str, bool] = {}


def stored_templates(snapshot: Snapshot) -> Mapping[str, LearnedTemplate]:
    """Raises `ValueError`, with what is wrong with the ConfigMap and the remedy."""
    return _plausible(_read(snapshot), math.inf).groups


def _read(snapshot: Snapshot) -> _State:
    if (data := snapshot.config_map(STATE_CONFIG_MAP)) is None:
        return _State(_VERSION, {})
    text = data.get("state", "").encode(errors="replace")
    try:
        if (version := decode(text, _Versioned).version) == _VERSION:
            stored = decode(text, _State)
            return msgspec.structs.replace(stored, groups=unpack(stored.groups, stored.slices), slices=())
    except DECODE_ERRORS as error:
        raise ValueError(f"cannot be read ({problem_of(error)}); delete it and restart") from None
    raise ValueError(f"has version {version}, from a later release; upgrade again, or delete it")


def _plausible(state: _State, now: float) -> _State:
    """Without the templates and writes that no run can have stored."""
    groups = {
        group_id: state.groups[group_id]
        for group_id, learned in without_slices(state.groups).items()
        if _in_range(msgspec.to_builtins(learned), now + _MOST_SKEW)
    }
    writes = {
        group_id: intent
        for group_id, intent in state.writes.items()
        if all(0 <= size <= _MOST_MACHINES for size in (intent.size, *intent.earlier))
    }
    too_many = len(writes) > _MOST_ENTRIES or sum(each.size for each in writes.values()) > _MOST_MACHINES
    created = dict(islice(state.created.items(), _MOST_ENTRIES))
    return _State(state.version, groups, {} if too_many else writes, created=created)


def _in_range(value: object, latest: float, most: int = _MOST_ENTRIES) -> bool:
    """For a part of a template, in which whole numbers are amounts and other numbers are times."""
    match value:
        case int():
            return 0 <= value <= _MOST_AMOUNT
        case float():
            return 0 <= value <= latest
        case dict():
            return len(value) <= most and all(
                _in_range(item, latest, _MOST_ZONES if key == "zones" else _MOST_ENTRIES)
                for key, item in value.items()
            )
        case list() | tuple():
            return len(value) <= most and all(_in_range(item, latest) for item in value)
    return True


class StateStore:
    """Reads the ConfigMap once, and then keeps it up to date."""

    def __init__(self, cluster: Cluster, executor: Executor, clock: Clock) -> None:
        self._cluster = cluster
        self._executor = executor
        self._clock = clock
        self.journal = Journal(self._save_before_write, clock)
        self.checkpoint = Checkpoint()
        """The last run's, until the loop puts that of a plan here to be saved."""
        self._problem: str | None = None
        self._left_out: str | None = None
        self._learned: Mapping[str, LearnedTemplate] = {}
        self._saved: _State | None = None
        self._saving: Future[None] | None = None
        self._turn = threading.Lock()
        self._usable = True
        self._failures = 0
        self._tried_at = 0.0

    @property
    def warning(self) -> str | None:
        return self._problem or self._left_out

    def load(self, snapshot: Snapshot) -> Mapping[str, LearnedTemplate]:
        try:
            self._saved = _read(snapshot)
        except ValueError as error:
            self._give_up(str(error))
        else:
            state = _plausible(self._saved, self._clock.now())
            self._learned = state.groups
            self.checkpoint = self._saved.checkpoint or Checkpoint()
            self.journal.inherit(state.writes)
            self.journal.creations.inherit(state.created)
            odd = (self._saved.groups.keys() - state.groups.keys()) | (
                self._saved.writes.keys() - state.writes.keys()
            )
            if odd:
                more = f" and {len(odd) - 1} more" if len(odd) > 1 else ""
                self._left_out = (
                    f"{_NAME} held sizes or times out of range for group {min(odd)[:200]!r}{more}; "
                    "those entries are forgotten"
                )
        return self._learned

    def save(self, learned: Mapping[str, LearnedTemplate], now: float) -> None:
        self._learned = learned
        resting = self._failures and now - self._tried_at < _RETRY_TIME
        busy = self._saving and not self._saving.done()
        if self._usable and not (resting or busy) and self._state() != self._saved:
            self._tried_at, self._saving = now, self._executor.submit(self._flush)

    def _state(self) -> _State:
        checkpoint = None if self.checkpoint == Checkpoint() else self.checkpoint
        return _State(
            _VERSION, self._learned, self.journal.intents, (), checkpoint, self.journal.creations.stored
        )

    def _save_before_write(self) -> None:
        if self._failures < _MOST_FAILURES:
            self._flush()
            if self._usable and self._failures:
                raise CloudError(f"it could not be noted in ConfigMap {STATE_CONFIG_MAP} first")

    def _flush(self) -> None:
        """Those that wait their turn meanwhile share the next write."""
        with self._turn:
            if not self._usable or (state := self._state()) == self._saved:
                return
            try:
                groups, slices = without_slices(state.groups), pack(state.groups)
                stored = msgspec.structs.replace(state, groups=groups, slices=slices)
                text = msgspec.json.encode(stored).decode()
                self._cluster.write_config_map(STATE_CONFIG_MAP, {"state": text})
            except Denied:
                self._give_up("may not be written; allow create and update on it")
            except CloudError as error:
                self._saved, self._failures = None, self._failures + 1
                self._problem = f"{_NAME} could not be written, and will be tried again: {error}"
            else:
                self._saved, self._failures, self._problem = state, 0, None

    def _give_up(self, problem: str) -> None:
        self._usable = False
        lost = "learned templates and unconfirmed writes will not outlast a restart"
        self._problem = f"{lost}: {_NAME} {problem}"
