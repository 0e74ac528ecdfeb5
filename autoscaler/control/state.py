"""The ConfigMap that carries learned templates across a restart."""

from collections.abc import Mapping
from concurrent.futures import Executor, Future

import msgspec

from autoscaler.cluster.snapshot import Snapshot
from autoscaler.control.ports import Cluster
from autoscaler.planning.templates import Lesson
from nodegroups import Denied

STATE_CONFIG_MAP = "nodegroups-state"
_VERSION = 1
_RETRY_TIME = 60


class _Versioned(msgspec.Struct):
    version: int


class _State(_Versioned):
    groups: dict[str, Lesson]


class StateStore:
    def __init__(self, cluster: Cluster, executor: Executor) -> None:
        self._cluster, self._executor = cluster, executor
        self.warning: str | None = None
        self._saved: Mapping[str, Lesson] | None = {}
        self._saving: Future[None] | None = None
        self._not_before = 0.0

    def load(self, snapshot: Snapshot) -> Mapping[str, Lesson]:
        if (data := snapshot.config_map(STATE_CONFIG_MAP)) is None:
            return {}
        text = data.get("state", "")
        try:
            if (version := msgspec.json.decode(text, type=_Versioned).version) != _VERSION:
                self._give_up(f"has version {version}, from a later release; upgrade again, or delete it")
                return {}
            self._saved = msgspec.json.decode(text, type=_State).groups
        except msgspec.DecodeError as error:
            self._give_up(f"cannot be read ({error}); delete it and restart")
        return self._saved or {}

    def save(self, lessons: Mapping[str, Lesson], now: float) -> None:
        if self._saving and self._saving.done():
            error, self._saving = self._saving.exception(), None
            self.warning = None
            if isinstance(error, Denied):
                self._give_up("may not be written; allow create and update on it")
            elif error:
                self.warning = (
                    f"ConfigMap {STATE_CONFIG_MAP} could not be written, and will be tried again: {error}"
                )
                self._saved, self._not_before = None, now + _RETRY_TIME
        if self._saving is None and now >= self._not_before and lessons != self._saved:
            self._saved = lessons
            text = msgspec.json.encode(_State(_VERSION, dict(lessons))).decode()
            self._saving = self._executor.submit(
                self._cluster.write_config_map, STATE_CONFIG_MAP, {"state": text}
            )

    def _give_up(self, problem: str) -> None:
        self._not_before = float("inf")
        self.warning = f"learned templates will not outlast a restart: ConfigMap {STATE_CONFIG_MAP} {problem}"
