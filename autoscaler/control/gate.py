"""The one way to a provider, which may be a stranger's and fail in any way."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from operator import methodcaller
from typing import TypeVar

import nodegroups as kit
from autoscaler.control.fence import NO_FENCE, CloudCall, Fence, Fenced, Permit
from autoscaler.control.journal import Journal
from autoscaler.control.questions import Questions
from autoscaler.control.safe_errors import UnexpectedError, safe_error

T = TypeVar("T")
_MOST_CHECKS = 20_000


class Gate(Questions):
    """Every question and call that we put to a provider. It hands out none of the provider's objects.

    A call does I/O, and needs the fence's permit; a write is first put in the journal.
    """

    def __init__(
        self, provider: kit.Provider, fence: Fence = NO_FENCE, journal: Journal | None = None
    ) -> None:
        super().__init__(provider)
        self._fence = fence
        self._journal = journal

    def watch_notices(self, wake: Callable[[], None]) -> None:
        """Have the provider listen, if it can. Call it at each step: once it has worked, it does nothing.

        Listening may consume a queue, so it waits for the permit to write. A failure is noted, not raised.
        """
        if (source := self._notices) and not self._is_listening and self._fence.may_write():
            self._is_listening = self.ask("watch_notices", partial(_listen, source, wake), False)

    @property
    def can_refresh_group(self) -> bool:
        return hasattr(self._provider, "refresh_group")

    def refresh(self) -> None:
        self._call(CloudCall("refresh"), self._fence.may_read, self._provider.refresh)

    def refresh_group(self, group_id: str) -> None:
        send = partial(methodcaller("refresh_group", group_id), self._provider)
        self._call(CloudCall("refresh_group", group_id), self._fence.may_read, send)

    def run_checks(self) -> Iterator[kit.Check]:
        """The provider's own checks, if it has any. Those before a failure are still given."""
        if not isinstance(self._provider, kit.CheckSource):
            return
        try:
            for number, check in enumerate(self._provider.run_checks()):
                if not isinstance(check, kit.Check):
                    raise UnexpectedError(f"run_checks gave a {type(check).__name__} in place of a Check")
                if number == _MOST_CHECKS:
                    raise UnexpectedError(f"run_checks gave more than {_MOST_CHECKS} results")
                yield kit.Check(check.subject, check.verdict, check.found, check.remedy, check.group_id)
        except Exception as error:
            raise safe_error(error) from None

    def increase_size(self, group_id: str, delta: int, expected: int, *, atomic: bool = False) -> None:
        """With `atomic`, all at once if the group can do that, and else plainly."""
        group, call = self._group(group_id), CloudCall("increase_size", group_id)
        if atomic and isinstance(group, kit.AtomicGroup):
            can = partial(self.ask, f"can_increase_atomically of {group_id}", group.can_increase_atomically)
            if can(False) is True:
                send = partial(group.increase_atomically, delta, expected=expected)
                try:
                    return self._write(call, expected, delta, send)
                except kit.Conflict:  # nothing has changed, and the cloud may have ruled it out just now
                    if can(True) is True:
                        raise
        return self._write(call, expected, delta, partial(group.increase_size, delta, expected=expected))

    def create_group(self, group_id: str, origin: kit.Origin) -> None:
        """Unless it is listed. Its name makes it safe to repeat."""
        source = self._offerings
        if not source or group_id in self.ask("node_groups", self._list_groups, self._groups):
            return
        if self._journal is None:
            raise Fenced
        with self._journal.creations.creating(group_id):
            send = partial(source.create_group, origin)
            self._call(CloudCall("create_group", group_id), self._fence.may_write, send)

    def delete_group(self, group_id: str) -> None:
        if source := self._offerings:
            self._call(
                CloudCall("delete_group", group_id), self._may_write, partial(source.delete_group, group_id)
            )

    def add_machine(self, group_id: str, size: int) -> None:
        """One more than the group has by now. With `expected`, another's increase would pass for ours."""
        send = partial(self._group(group_id).increase_size, 1)
        self._write(CloudCall("increase_size", group_id), size, 1, send)

    def decrease_target_size(self, group_id: str, delta: int, expected: int) -> None:
        send = partial(self._group(group_id).decrease_target_size, delta, expected=expected)
        self._write(CloudCall("decrease_target_size", group_id), expected, -delta, send)

    def delete_nodes(self, group_id: str, ids: Sequence[str]) -> Mapping[str, object]:
        """By instance, its outcome. An answer that is no mapping raises, and so is an unknown outcome."""
        group, call = self._group(group_id), CloudCall("delete_nodes", group_id, failed_instances=ids)
        return self._write(call, _size_of(group), -len(ids), lambda: dict(group.delete_nodes(ids)))

    def force_delete_nodes(self, group_id: str, ids: Sequence[str]) -> Mapping[str, object]:
        """Likewise, even below the group's minimum."""
        group, call = self._group(group_id), CloudCall("delete_nodes", group_id, failed_instances=ids)
        if not isinstance(group, kit.ForcingGroup):
            raise kit.Refused(f"{group_id} cannot go below its minimum")
        return self._write(call, _size_of(group), -len(ids), lambda: dict(group.force_delete_nodes(ids)))

    def replace_node(self, group_id: str, instance: str) -> Mapping[str, object]:
        """Its outcome, as `delete_nodes` gives it."""
        group, call = self._group(group_id), CloudCall("replace_node", group_id, failed_instances=[instance])
        if not isinstance(group, kit.ReplacingGroup):
            raise kit.Refused(f"{group_id} cannot replace a machine in place")
        return self._write(call, _size_of(group), 0, lambda: {instance: group.replace_node(instance)})

    def _may_write(self) -> bool:
        return self._journal is not None and self._fence.may_write()

    def _write(self, call: CloudCall, size: int, change: int, send: Callable[[], T]) -> T:
        if self._journal is None:
            raise Fenced
        with self._journal.writing(call.group, size, change):
            return self._call(call, self._fence.may_write, send)

    def _call(self, call: CloudCall, permit: Permit, send: Callable[[], T]) -> T:
        """The permit is asked for last, since any wait before it may outlast the lease."""
        began = time.monotonic()
        if not permit():
            raise Fenced
        try:
            result = send()
        except Exception as error:
            self._fence.report(replace(call, seconds=time.monotonic() - began, error=safe_error(error)))
            raise safe_error(error) from None
        outcomes = result if isinstance(result, dict) else {}
        errors = {key: safe_error(each) for key, each in outcomes.items() if isinstance(each, Exception)}
        outcomes.update(errors)
        call = replace(call, error=next(iter(errors.values()), None), failed_instances=list(errors))
        self._fence.report(replace(call, seconds=time.monotonic() - began))
        return result

    def _group(self, group_id: str) -> kit.NodeGroup:
        groups: dict[str, kit.NodeGroup] = self.ask("node_groups", self._list_groups, {})
        if group_id not in groups:
            raise kit.Refused(f"{group_id} is no longer managed, or cannot be listed")
        return groups[group_id]


def _size_of(group: kit.NodeGroup) -> int:
    try:
        return group.target_size()
    except Exception as error:
        raise safe_error(error) from None


def _listen(source: kit.NoticeSource, wake: Callable[[], None]) -> bool:
    source.watch_notices(wake)
    return True
