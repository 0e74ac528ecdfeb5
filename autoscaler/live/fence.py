"""A client that asks whether we may write at the last moment, since any wait may outlast the lease."""

import copy
from typing import Self, TypeVar

from autoscaler.control.fence import Fenced, Permit
from nodegroups.kube import Client

T = TypeVar("T")


class Channel(Client):
    """Shares a client's connections, but has a rate of its own, so that reports never delay an eviction."""

    def __init__(self, client: Client, qps: float, burst: int, may_write: Permit) -> None:
        super().__init__(client._transport)
        self.throttle(qps, burst)
        self._permits = [may_write]

    def only_while(self, permit: Permit) -> Self:
        """The same channel, with one more condition on its writes."""
        narrower = copy.copy(self)
        narrower._permits = [permit, *self._permits]
        return narrower

    def _write(self, method: str, path: str, body: object, into: type[T]) -> T:
        self._require_permits()  # so that a write that is off already uses up no turn
        self._wait_turn()
        self._require_permits()
        return self._transport.write(method, path, into, body)

    def _require_permits(self) -> None:
        if not all(permit() for permit in self._permits):
            raise Fenced
