"""Runs the loop on the wall clock until it is told to stop."""

import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import ParamSpec, TypeVar

from autoscaler.control.loop import Loop
from autoscaler.control.notes import Tell
from autoscaler.live.cluster import LiveCluster
from autoscaler.live.watches import Watches
from autoscaler.planning.settings import Settings
from nodegroups import Clock, Provider
from nodegroups.kube import Client

P = ParamSpec("P")
T = TypeVar("T")

# A watch turns fresh or stale without an event, so the loop looks at least this often.
_LONGEST_SLEEP = 1.0
_SHORTEST_SLEEP = 0.02


class _Threads(Executor):
    """A thread for each call, so that one that hangs holds up no other, nor the exit."""

    def __init__(self, wake: Callable[[], None], most: int) -> None:
        self._wake, self._slots = wake, threading.Semaphore(most)

    def submit(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        future: Future[T] = Future()

        def call() -> None:
            with self._slots:
                try:
                    future.set_result(function(*args, **kwargs))
                except Exception as error:
                    future.set_exception(error)
            self._wake()

        threading.Thread(target=call, daemon=True).start()
        return future


def _wall_time(seconds: float) -> Callable[[], bool]:
    deadline = time.monotonic() + seconds
    return lambda: time.monotonic() > deadline


def run(
    *,
    client: Client,
    provider: Provider,
    settings: Callable[[], Settings],
    namespace: str,
    clock: Clock,
    tell: Tell,
) -> None:
    woken, stopping = threading.Event(), threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    watches = Watches(client, namespace, woken.set)
    loop = Loop(
        cluster=LiveCluster(client, watches, namespace),
        provider=provider,
        settings=settings,
        clock=clock,
        executor=_Threads(woken.set, 32),
        cloud_executor=_Threads(woken.set, 1024),
        work_limit=_wall_time,
        tell=tell,
        seed=time.time_ns(),
    )
    watches.start()
    try:
        while not stopping.is_set():
            woken.clear()
            due = loop.step()
            time.sleep(_SHORTEST_SLEEP)  # lets events gather
            woken.wait(min(due - clock.now(), _LONGEST_SLEEP))
    finally:
        watches.stop()
