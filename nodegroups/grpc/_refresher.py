"""Refreshes a provider for a caller that cannot wait as long as a cloud may take."""

import logging
import threading
from concurrent.futures import Future, wait

from nodegroups import Clock, CloudError, Provider

_log = logging.getLogger("nodegroups.grpc")

_OLDEST_ANSWER = 120


class Refresher:
    """Runs one refresh at a time, in the background.

    The Cluster Autoscaler abandons its loop if `Refresh` takes 5 seconds, so a cloud that always takes 6
    would stop it for good. It is given the last reading instead; each write reads the cloud again anyway.
    """

    def __init__(self, provider: Provider, clock: Clock) -> None:
        self._provider, self._clock = provider, clock
        self._lock = threading.Lock()
        self._running: Future[None] | None = None
        self._read_at: float | None = None
        self._warned: set[str] = set()
        self.has_read = False

    def refresh(self, patience: float | None) -> None:
        with self._lock:
            if self._running is None or self._running.done():
                self._running = Future()
                threading.Thread(target=self._run, args=(self._running,), daemon=True).start()
            running = self._running
        if wait([running], patience).done:
            running.result()
        elif (read_at := self._read_at) is None or self._clock.now() - read_at > _OLDEST_ANSWER:
            raise CloudError("the cloud is still being read, and there is no recent reading to answer from")

    def _run(self, outcome: Future[None]) -> None:
        try:
            self._provider.refresh()
            self._read_at, self.has_read = self._clock.now(), True
            self._log_new_warnings()
        except Exception as error:
            self._read_at = None
            outcome.set_exception(error)
        else:
            outcome.set_result(None)

    def _log_new_warnings(self) -> None:
        """The wire has no place for them."""
        groups = self._provider.node_groups()
        warnings = {
            *self._provider.warnings(),
            *(f"{g.id}: {w}" for g in groups for w in g.status().warnings),
        }
        for warning in sorted(warnings - self._warned):
            _log.warning("%s", warning)
        self._warned = warnings
