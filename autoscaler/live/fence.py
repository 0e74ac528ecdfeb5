"""Asks whether we may act at the last moment before each call, since any wait may outlast the lease."""

import copy
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self, TypeVar, cast

from nodegroups import CloudError, Conflict, Deletion, NodeGroup, Provider, Refused
from nodegroups.kube import Client

T = TypeVar("T")
Permit = Callable[[], bool]


class Fenced(Refused):
    def __init__(self) -> None:
        super().__init__("this autoscaler may not act just now")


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


@dataclass(frozen=True, slots=True)
class CloudCall:
    """A finished call to the provider."""

    name: str
    group: str
    seconds: float
    error: Exception | None
    failed_instances: Sequence[str] = ()

    @property
    def failed_to_grow(self) -> bool:
        """A conflict is no failure: the group had changed, and the next plan sees how."""
        return (
            self.name == "increase_size" and self.error is not None and not isinstance(self.error, Conflict)
        )


def fenced_provider(
    provider: Provider, *, may_read: Permit, may_write: Permit, report: Callable[[CloudCall], None]
) -> Provider:
    """`report` is called on the thread that made the call."""
    return cast(Provider, _Provider(provider, may_read, may_write, report))


@dataclass
class _Provider:
    inner: Provider
    may_read: Permit
    may_write: Permit
    report: Callable[[CloudCall], None]

    def __getattr__(self, name: str) -> Any:
        return getattr(self.inner, name)

    def refresh(self) -> None:
        self.call("refresh", "", self.may_read, self.inner.refresh)

    def refresh_group(self, group_id: str) -> None:
        if read := getattr(self.inner, "refresh_group", None):
            self.call("refresh_group", group_id, self.may_read, partial(read, group_id))

    def node_groups(self) -> Sequence["_Group"]:
        return [_Group(group, self) for group in self.inner.node_groups()]

    def call(
        self, name: str, group: str, permit: Permit, function: Callable[[], T], instances: Sequence[str] = ()
    ) -> T:
        began = time.monotonic()
        if not permit():
            raise Fenced
        try:
            result = function()
        except Exception as error:
            self.report(CloudCall(name, group, time.monotonic() - began, error, instances))
            raise
        outcomes = result.items() if isinstance(result, Mapping) else ()
        errors = {instance: outcome for instance, outcome in outcomes if isinstance(outcome, Exception)}
        first = next(iter(errors.values()), None)
        self.report(CloudCall(name, group, time.monotonic() - began, first, list(errors)))
        return result


@dataclass
class _Group:
    inner: NodeGroup
    owner: _Provider

    def __getattr__(self, name: str) -> Any:
        return getattr(self.inner, name)

    def increase_size(self, delta: int, *, expected: int | None = None) -> None:
        self._write("increase_size", partial(self.inner.increase_size, delta, expected=expected))

    def decrease_target_size(self, delta: int, *, expected: int | None = None) -> None:
        self._write(
            "decrease_target_size", partial(self.inner.decrease_target_size, delta, expected=expected)
        )

    def delete_nodes(self, instance_ids: Iterable[str]) -> Mapping[str, Deletion | CloudError]:
        instances = list(instance_ids)
        return self._write("delete_nodes", partial(self.inner.delete_nodes, instances), instances)

    def _write(self, name: str, function: Callable[[], T], instances: Sequence[str] = ()) -> T:
        return self.owner.call(name, self.inner.id, self.owner.may_write, function, instances)
