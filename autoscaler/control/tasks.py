"""Work that spans steps of the loop, written as a generator: it yields whenever it must wait."""

from collections.abc import Callable, Generator, Iterable, Mapping
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field
from typing import Any, TypeVar

from autoscaler.cluster.snapshot import Snapshot
from autoscaler.control.notes import Tell
from autoscaler.control.ports import Cluster
from autoscaler.control.writer import Writer
from autoscaler.planning import reasons
from autoscaler.planning.model import History
from autoscaler.planning.reasons import Reason
from autoscaler.planning.settings import Settings
from nodegroups import Clock

T = TypeVar("T")

Steps = Generator[float, None, T]
"""Yields the time by which it wants to be resumed. It may be resumed sooner."""

WHEN_WOKEN = float("inf")
_POLL_TIME = 1


class GiveUp(Exception):
    """Ends a task. If it `failed`, scale-down pauses afterwards."""

    def __init__(self, reason: Reason, *, failed: bool = False) -> None:
        self.reason = reason
        self.failed = failed

    @staticmethod
    def of(error: Exception) -> "GiveUp":
        if isinstance(error, GiveUp):
            return error
        return GiveUp(reasons.CallFailed(str(error) or type(error).__name__), failed=True)


@dataclass
class Dependencies:
    """What the parts of the loop share."""

    cluster: Cluster
    snapshot: Snapshot
    writer: Writer
    executor: Executor
    clock: Clock
    tell: Tell
    settings: Settings
    history: History = field(default_factory=History)
    pending: Mapping[str, Reason] = field(default_factory=dict)  # as in the last plan
    buffer_reasons: tuple[Reason, ...] = ()  # why buffers lack room, by the last plan
    wants_plan: bool = False
    fresh: bool = False  # whether the snapshot is known to be up to date


class Task:
    """Work that can be stopped, and its ways to wait. Each raises `GiveUp` once `stop` is set."""

    def __init__(self, deps: Dependencies) -> None:
        self.deps = deps
        self.stop: Reason | None = None
        self._calls: list[Future[Any]] = []

    @property
    def is_calling(self) -> bool:
        self._calls = [call for call in self._calls if not call.done()]
        return bool(self._calls)

    def check(self) -> None:
        if self.stop:
            raise GiveUp(self.stop)

    def call(self, function: Callable[[], T]) -> Steps[T]:
        (done,) = yield from self.call_all([function])
        return done.result()

    def call_all(self, functions: Iterable[Callable[[], T]]) -> Steps[list[Future[T]]]:
        """It waits for all of them, even if the task is stopped meanwhile."""
        self.check()
        futures = [self.deps.executor.submit(function) for function in functions]
        self._calls += futures
        while self.is_calling and not all(future.done() for future in futures):
            yield WHEN_WOKEN
        self.check()
        return futures

    def sleep(self, seconds: float) -> Steps[None]:
        deadline = self.deps.clock.now() + seconds
        while self.deps.clock.now() < deadline:
            self.check()
            yield deadline

    def until(self, condition: Callable[[], object], seconds: float, poll: float = _POLL_TIME) -> Steps[bool]:
        """Returns whether the condition came true in time."""
        deadline = self.deps.clock.now() + seconds
        while not condition():
            self.check()
            if (now := self.deps.clock.now()) >= deadline:
                return False
            yield min(now + poll, deadline)
        return True


def advance(running: list[Steps[None]]) -> float:
    """Move each on as far as it can go, and drop those that end. Returns when the rest are next due."""
    dues = [(steps, next(steps, None)) for steps in running]
    running[:] = [steps for steps, due in dues if due is not None]
    return min((due for _, due in dues if due is not None), default=WHEN_WOKEN)


def together(*all_steps: Steps[None]) -> Steps[None]:
    running = list(all_steps)
    due = advance(running)
    while running:
        yield due
        due = advance(running)
