"""Plays a scenario under several sets of settings, side by side if that takes long."""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack
from functools import partial
from typing import Any

from autoscaler.planning.settings import Settings
from autoscaler.sandbox.outcome import Outcome
from autoscaler.sandbox.player import play
from autoscaler.sandbox.scenario.model import Scenario
from nodegroups import Clock, NodeGroupsError
from nodegroups.testing import MockCloud

# Another process takes a second or two to start, so the first set is played alone for this much CPU time.
_ALONE_TIME = 3.0
_STOP = 0
_shared: Any = None
"""In a worker: whether to stop, and then the seconds that each further set has played."""


def play_all(
    scenario: Scenario,
    sets: Sequence[Settings],
    mock: Callable[[Clock], MockCloud] | None,
    progress: Callable[[int, float], None],
) -> list[Outcome]:
    """`progress` is given the number of a set, and the seconds played. Mocks are played one after another."""
    may_share = not mock and len(sets) > 1 and (os.cpu_count() or 1) > 1
    play_one = partial(play, scenario, mock=mock, price_lists=[each.config for each in sets])
    share_at, workers = time.process_time() + _ALONE_TIME, _Workers(progress)

    def follow(played: float) -> None:
        progress(0, played)
        if may_share and not workers.futures and time.process_time() >= share_at:
            workers.start(play_one, sets[1:])
        workers.report()

    with workers:
        first = play_one(sets[0], progress=follow)
        if workers.futures:
            return [first, *workers.outcomes()]
    rest = (play_one(sets[n], progress=partial(progress, n)) for n in range(1, len(sets)))
    return [first, *rest]


class _Workers(ExitStack):
    """The processes that play all sets but the first. They end with the `with` block."""

    def __init__(self, progress: Callable[[int, float], None]) -> None:
        super().__init__()
        self._progress = progress
        self.futures: list[Future[Outcome]] = []

    def start(self, play_one: Callable[..., Outcome], sets: Sequence[Settings]) -> None:
        context = multiprocessing.get_context("spawn")  # a fork would copy the locks that our threads hold
        self._played = context.RawArray("d", 1 + len(sets))
        pool = ProcessPoolExecutor(min(len(sets), os.cpu_count() or 1), context, _begin, (self._played,))
        self.callback(pool.shutdown, cancel_futures=True)
        self.callback(self._played.__setitem__, _STOP, 1)
        # Ctrl-C is ours to handle. A worker inherits the mask, so it is spared even while it starts.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            self.futures = [pool.submit(_play, play_one, each, n) for n, each in enumerate(sets, 1)]
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)

    def report(self) -> None:
        for number in range(1, len(self.futures) + 1):
            self._progress(number, self._played[number])

    def outcomes(self) -> list[Outcome]:
        while wait(self.futures, timeout=0.2).not_done:
            self.report()
        try:
            return [future.result() for future in self.futures]
        except BrokenProcessPool:
            raise NodeGroupsError(
                "A simulation's process was killed, perhaps for lack of memory. Compare fewer sets at a time."
            ) from None


def _begin(shared: Any) -> None:
    global _shared
    _shared = shared
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _play(play_one: Callable[..., Outcome], settings: Settings, number: int) -> Outcome:
    def follow(played: float) -> None:
        if _shared[_STOP]:
            raise KeyboardInterrupt
        _shared[number] = played

    return play_one(settings, progress=follow)
