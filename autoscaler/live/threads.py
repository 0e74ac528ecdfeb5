"""The executor of a live loop."""

import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


class Threads(Executor):
    """A thread for each call, so that one that hangs holds up no other, nor the exit."""

    def __init__(self, wake: Callable[[], None], most: int) -> None:
        self._wake, self._slots = wake, threading.Semaphore(most)

    def submit(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        future: Future[T] = Future()

        def call() -> None:
            with self._slots:
                if not future.set_running_or_notify_cancel():
                    return
                try:
                    future.set_result(function(*args, **kwargs))
                except Exception as error:
                    future.set_exception(error)
            self._wake()

        threading.Thread(target=call, daemon=True).start()
        return future
