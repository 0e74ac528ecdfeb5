"""The suite's settings and fixtures, and how a check reports."""

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, TypeVar, cast

import pytest

from nodegroups import Clock
from nodegroups.testing import MockCloud, VirtualClock
from nodegroups.testing.conformance._scene import Scene

Check = TypeVar("Check", bound=Callable[..., None])


def promise(check: Check) -> Check:
    """Report a failure in the words of the check's docstring: the promise, then why it matters."""
    what, why = (" ".join(part.split()) for part in (inspect.getdoc(check) or "").split("\n\n"))

    @functools.wraps(check)
    def reporting(*args: Any, **kwargs: Any) -> None:
        __tracebackhide__ = True
        try:
            check(*args, **kwargs)
        except NotImplementedError as error:
            pytest.skip(f"{check.__name__} was not run: {error}")
        except Exception as error:
            ours = isinstance(error, AssertionError)
            seen = error if ours else f"{type(error).__name__}: {error}"
            report = f"Broken promise: {what}\nWhy it matters: {why}\nWhat happened: {seen}"
            raise AssertionError(report) from (None if ours else error)

    return cast(Check, reporting)


class Suite:
    not_run: ClassVar[Mapping[str, str]] = {}
    """Checks that cannot apply, by name (`test_...`, or `test_...[case]`), each with the reason."""
    groups_per_page: ClassVar[int] = 100
    """The most groups in one reply of the cloud. The suite makes more."""
    machines_per_page: ClassVar[int] = 100
    """The most machines in one reply of the cloud. The suite makes more."""
    idle_refresh_calls: ClassVar[int] = 10
    """The most calls in an idle refresh of 30 groups. Raise it if the API cannot list them."""
    poll_interval: ClassVar[float | None] = None
    """Seconds between two looks; a wait ends after 100. By default 10 on a `VirtualClock`, else 0.2."""

    def __init_subclass__(cls) -> None:
        if unknown := [name for name in cls.not_run if not hasattr(cls, name.partition("[")[0])]:
            raise TypeError(f"{cls.__name__}.not_run names {unknown[0]!r}, which is not a check")

    @pytest.fixture
    def clock(self) -> Clock:
        return VirtualClock()

    @pytest.fixture
    def scene(self, request: pytest.FixtureRequest, clock: Clock) -> Iterator[Scene]:
        name = request.node.name
        if reason := self.not_run.get(name) or self.not_run.get(name.partition("[")[0]):
            pytest.skip(f"{name} was not run: {reason}")
        cloud: MockCloud = request.getfixturevalue("cloud")
        yield Scene(cloud, clock, self.poll_interval)
        cloud.close()
