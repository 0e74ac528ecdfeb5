"""Keeps the provider's view recent, without letting a slow cloud hold up the loop."""

from concurrent.futures import Executor, Future

from nodegroups import Provider


class Refresher:
    def __init__(self, provider: Provider, executor: Executor) -> None:
        self._provider, self._executor = provider, executor
        self._running: Future[None] | None = None
        self.warning: str | None = None
        self._as_of: float | None = None
        self.tried = False
        """Whether a refresh has ended, well or not."""

    def begin(self) -> None:
        if self._running is None:
            self._running = self._executor.submit(self._provider.refresh)

    def collect(self, now: float) -> bool:
        """Returns whether a refresh has just ended."""
        if not (self._running and self._running.done()):
            return False
        error, self._running, self.tried = self._running.exception(), None, True
        self.warning = (
            f"the groups could not be read: {str(error) or type(error).__name__}" if error else None
        )
        if error is None:
            self._as_of = now
        return True

    def outdated(self, now: float, limit: float) -> str | None:
        """Why the provider's sizes cannot be trusted, if they cannot."""
        if self._as_of is None or now - self._as_of > limit:
            return "no refresh has succeeded lately"
        return None
