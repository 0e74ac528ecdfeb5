"""The one way to a provider, which may be a stranger's and fail in any way."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import methodcaller
from pathlib import Path
from traceback import extract_tb
from typing import TypeVar

import nodegroups as kit
from autoscaler.control.journal import Journal

T = TypeVar("T")
Permit = Callable[[], bool]
_MOST_CHECKS = 20_000
_NO_CATALOGUE = kit.Catalogue(
    problems=["this provider lists no offerings. Use groups that exist."], complete=False
)


class Fenced(kit.Refused):
    """A call was not made, for want of the lease or because this is a dry run."""

    def __init__(self) -> None:
        super().__init__("this autoscaler may not act just now")


class UnexpectedError(kit.NodeGroupsError):
    """An error that is not the kit's, without its text, which may quote a password."""


@dataclass(frozen=True, slots=True)
class CloudCall:
    """A call to the cloud, and how it ended."""

    name: str
    group: str = ""
    seconds: float = 0
    error: Exception | None = None
    failed_instances: Sequence[str] = ()

    @property
    def failed_to_grow(self) -> bool:
        """A conflict is no failure: the group had changed, and the next plan sees how."""
        has_failed = self.error is not None and not isinstance(self.error, kit.Conflict)
        return self.name in ("create_group", "increase_size") and has_failed


@dataclass(frozen=True)
class Fence:
    """Who is asked just before each call to the cloud, and who is told after it, on the calling thread."""

    may_read: Permit = lambda: True
    may_write: Permit = lambda: True
    report: Callable[[CloudCall], None] = lambda _: None


NO_FENCE = Fence()


@dataclass(frozen=True)
class GroupReading:
    """What the provider knows of one group."""

    instances: Sequence[kit.Instance]
    target: int | kit.CloudError
    min_size: int
    max_size: int
    options: kit.GroupOptions
    status: kit.GroupStatus
    template: kit.NodeTemplate | None
    can_replace: bool = False
    floor: int | None = None
    atomic_requests: int = 0


class Gate:
    """Every question and call that we put to a provider. It hands out none of the provider's objects.

    A question is answered from the provider's memory; if it fails, the gate notes that and gives the answer
    that makes us do less. A call does I/O, and needs the fence's permit; a write is first put in the journal.
    """

    def __init__(
        self, provider: kit.Provider, fence: Fence = NO_FENCE, journal: Journal | None = None
    ) -> None:
        self._provider = provider
        self._prices = provider if isinstance(provider, kit.PriceSource) else None
        self._notices = provider if isinstance(provider, kit.NoticeSource) else None
        self._offerings = provider if isinstance(provider, kit.OfferingSource) else None
        self._is_listening = False
        self._fence = fence
        self._journal = journal
        self._groups: dict[str, kit.NodeGroup] = {}
        self._gpu_label = ""
        self.failures: dict[str, str] = {}  # by question, since this was last cleared

    # Questions

    def ask(self, question: str, call: Callable[[], T], otherwise: T) -> T:
        try:
            return call()
        except Exception as error:
            self.failures[question] = f"the provider's {question} failed: {safe_error(error)}"
            return otherwise

    def gpu_label(self) -> str:
        self._gpu_label = self.ask("gpu_label", lambda: self._provider.gpu_label, self._gpu_label)
        return self._gpu_label

    def balancing_ignored_labels(self) -> frozenset[str]:
        cloud, none = self._provider, frozenset[str]()
        return self.ask("balancing_ignored_labels", lambda: frozenset(cloud.balancing_ignored_labels), none)

    def group_ids(self) -> list[str]:
        """If the groups cannot be listed, those of the last list."""
        self._groups = self.ask("node_groups", self._list_groups, self._groups)
        return list(self._groups)

    def read_group(self, group_id: str, defaults: kit.GroupOptions) -> GroupReading:
        """If it raises, only the `safe_error` of that may be shown."""
        group = self._groups[group_id]
        template = self.ask(f"template_node_info of {group_id}", lambda: group.template_node_info(), None)
        # Before the size: if a deletion lands in between, the group then seems to have less to spare.
        instances = list(group.instances())
        try:
            target: int | kit.CloudError = group.target_size()
        except kit.CloudError as error:
            target = error
        sizes = int(group.min_size), int(group.max_size)
        can_replace = self.ask(f"can_replace of {group_id}", partial(_can_replace, group), False)
        floor = self.ask(f"floor of {group_id}", partial(_floor, group), None)
        atomic = self.ask(f"atomic_requests of {group_id}", partial(_atomic_requests, group), 0)
        options, status = group.options(defaults), group.status()
        return GroupReading(instances, target, *sizes, options, status, template, can_replace, floor, atomic)

    def instance_for_node(self, node: kit.NodeIdentity) -> kit.Membership | None:
        return self.ask("instance_for_node", partial(self._provider.instance_for_node, node), None)

    def warnings(self) -> Sequence[str]:
        own: list[str] = self.ask("warnings", lambda: list(self._provider.warnings()), [])
        return [*own, *self.failures.values()]

    def declared_price(self, group_id: str) -> float | None:
        return self._price("declared_price", lambda prices: _checked(prices.declared_price(group_id)))

    def group_price(self, group_id: str) -> float | None:
        return self._price("group_price", lambda prices: _checked(prices.group_price(group_id)))

    def node_price(self, node: kit.NodeIdentity) -> float | None:
        return self._price("node_price", lambda prices: _checked(prices.node_price(node)))

    def node_is_spot(self, node: kit.NodeIdentity) -> bool | None:
        return self._price("node_is_spot", lambda prices: prices.node_is_spot(node))

    def notices(self) -> Mapping[kit.Membership, kit.Notice]:
        """None until `watch_notices` has worked. One that is malformed is left out, and the rest count."""
        if not (self._is_listening and (source := self._notices)):
            return {}
        found: dict[kit.Membership, kit.Notice] = self.ask("notices", lambda: dict(source.notices()), {})
        checked = (self.ask("notices", partial(_checked_notice, *each), None) for each in found.items())
        return dict(each for each in checked if each)

    def use_patterns(self, patterns: Sequence[kit.Pattern] | None) -> None:
        """With None, the provider is left as it is."""
        if patterns is not None:
            self._ask_offerings("use_patterns", lambda source: source.use_patterns(patterns), None)

    def catalogue(self, pool: str) -> kit.Catalogue:
        return self._ask_offerings("catalogue", lambda source: source.catalogue(pool), _NO_CATALOGUE)

    def created_group_id(self, origin: kit.Origin) -> str | None:
        return self._ask_offerings("created_group_id", lambda source: source.created_group_id(origin), None)

    def created_groups(self) -> dict[str, kit.Origin]:
        return self._ask_offerings("created_groups", lambda source: dict(source.created_groups()), {})

    # Calls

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
        """Unless it is listed. It needs no journal, as its name makes it safe to repeat."""
        if (source := self._offerings) and group_id not in self.ask(
            "node_groups", self._list_groups, self._groups
        ):
            self._call(
                CloudCall("create_group", group_id), self._may_write, partial(source.create_group, origin)
            )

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

    def _list_groups(self) -> dict[str, kit.NodeGroup]:
        named = ((self.ask("id", partial(getattr, g, "id"), None), g) for g in self._provider.node_groups())
        return {group_id: group for group_id, group in named if group_id is not None}

    def _ask_offerings(self, question: str, call: Callable[[kit.OfferingSource], T], otherwise: T) -> T:
        return self.ask(question, partial(call, self._offerings), otherwise) if self._offerings else otherwise

    def _price(self, question: str, call: Callable[[kit.PriceSource], T]) -> T | None:
        return self.ask(question, partial(call, self._prices), None) if self._prices else None


def safe_error(error: BaseException) -> kit.NodeGroupsError:
    if isinstance(error, kit.NodeGroupsError):
        return error
    place = "".join(f" at {Path(f.filename).name}:{f.lineno}" for f in extract_tb(error.__traceback__)[-1:])
    return UnexpectedError(type(error).__name__ + place)


def _size_of(group: kit.NodeGroup) -> int:
    try:
        return group.target_size()
    except Exception as error:
        raise safe_error(error) from None


def _can_replace(group: kit.NodeGroup) -> bool:
    ask = getattr(group, "can_replace", None)  # a check against the Protocol is too slow for each plan
    return ask is not None and ask() is True


def _floor(group: kit.NodeGroup) -> int | None:
    ask = getattr(group, "floor", None) if hasattr(group, "force_delete_nodes") else None
    return None if ask is None else int(ask())


def _atomic_requests(group: kit.NodeGroup) -> int:
    ask = getattr(group, "atomic_requests", None)
    return 0 if ask is None else max(0, int(ask()))


def _listen(source: kit.NoticeSource, wake: Callable[[], None]) -> bool:
    source.watch_notices(wake)
    return True


def _checked_notice(member: object, notice: object) -> tuple[kit.Membership, kit.Notice]:
    if not (isinstance(member, kit.Membership) and isinstance(notice, kit.Notice)):
        raise kit.NodeGroupsError("it must give a Notice for each Membership")
    deadline = None if notice.deadline is None else float(notice.deadline)
    if deadline is not None and not math.isfinite(deadline):
        raise kit.NodeGroupsError(f"{deadline} is not a time")
    return member, kit.Notice(what=str(notice.what), deadline=deadline, preemption=bool(notice.preemption))


def _checked(price: float | None) -> float | None:
    if price is not None and not 0 <= price < math.inf:
        raise kit.NodeGroupsError(f"{price} is not a price")
    return price
