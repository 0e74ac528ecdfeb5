"""What `DriverProvider` knows of offerings: which patterns are in use, and what each gives."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Generic, NamedTuple, Protocol, runtime_checkable

from nodegroups._clock import Clock
from nodegroups._driver import GroupState, T
from nodegroups._errors import BadConfiguration, CloudError, Conflict
from nodegroups._guarded import read_error, translating
from nodegroups._names import is_among
from nodegroups._offerings import Catalogue, Offering, Pattern
from nodegroups._origin import CapacityType, Origin, looks_created

_TTL = 300
# For a read that failed, or whose prices may still arrive.
_SHORT_TTL = 30
_PRICE_WAIT = 600
_UNREAD = Catalogue(problems=["its offerings have not been read yet"], complete=False)


@runtime_checkable
class CreatingDriver(Protocol[T]):
    """The further calls of a `Driver` that can create groups. `DriverProvider` adds the checks.

    `source` is the state of the group that is copied, and None for a node class.
    """

    def use_patterns(self, patterns: Sequence[Pattern]) -> None:
        """From now on, `read_all` also gives each group that has the mark of an origin, with that `origin`.

        It does no I/O. The kit leaves out those of other clusters. If they cannot be listed, give each one
        that is known a `CloudError`, and let the other groups be.
        """

    def read_offerings(self, pattern: Pattern, source: GroupState[T] | None) -> Sequence[Offering]:
        """All that its image and network can run on. The kit keeps the answer for some minutes.

        Raise `BadConfiguration` if nothing can be made from it, as where a managed service forbids that.
        """

    def created_group_id(self, origin: Origin) -> str:
        """The id that `read_all` gives its group. It does no I/O."""

    def create(self, offering: Offering, pattern: Pattern, source: GroupState[T] | None) -> None:
        """Create those parts of its empty group that are missing, each with `offering.origin.tags()`.

        Return once `read` shows the group. Raise `Conflict` if that takes too long, if the pattern no longer
        has the origin's version, or while the group is being deleted. Change nothing that lacks the mark.
        """

    def destroy(self, group: GroupState[T]) -> None:
        """Delete what is left of a created group that is empty. Until all has gone, list it `unfinished`."""


class Recipe(NamedTuple, Generic[T]):
    """The arguments of `CreatingDriver.create`."""

    offering: Offering
    pattern: Pattern
    source: GroupState[T] | None


@dataclass(frozen=True)
class _Read(Generic[T]):
    """The offerings of one pattern on one source."""

    pattern: Pattern
    source: GroupState[T] | None
    offerings: Sequence[Offering] | None  # None until a read has succeeded
    problem: str | None
    first: float
    due: float


class Catalogues(Generic[T]):
    """Each pool's offerings. `read` is called by one thread at a time, and the rest by any."""

    def __init__(self, driver: object, clock: Clock) -> None:
        self.driver: CreatingDriver[T] | None = driver if isinstance(driver, CreatingDriver) else None
        self._clock = clock
        self._patterns: Sequence[Pattern] | None = None
        self._told: Sequence[Pattern] | None = None
        self._reads: dict[str, dict[str, _Read[T]]] = {}  # by pool, then by source
        self._catalogues: dict[str, Catalogue] = {}
        self._by_machine: dict[str, dict[tuple[str, ...], Offering]] = {}
        self._doubted: set[str] = set()

    def use(self, patterns: Sequence[Pattern]) -> None:
        self._patterns = tuple(patterns)

    def get(self, pool: str) -> Catalogue:
        return self._catalogues.get(pool, _UNREAD)

    def price(self, origin: Origin | None) -> float | None:
        """That of the same machine as it is offered now, whatever the version of the pattern.

        A machine whose reservation has ended runs on demand.
        """
        offering = origin and self._by_machine.get(origin.pool, {}).get(_machine(origin))
        if origin and not offering and origin.capacity_type is CapacityType.RESERVED:
            return self.price(replace(origin, capacity_type=CapacityType.ON_DEMAND, reservation=""))
        return offering.price if offering else None

    def doubt(self, pool: str) -> None:
        """Have the next refresh read it again."""
        self._doubted.add(pool)

    def prepare(self) -> None:
        """Call it before the driver's `read_all`, so that it is never told of a change in the middle."""
        if (patterns := self._patterns) is not None and patterns != self._told:
            if self.driver:
                with translating(write=False):
                    self.driver.use_patterns(patterns)
            self._told = patterns

    def read(self, groups: Mapping[str, GroupState[T]], skipped: Collection[str]) -> None:
        """`skipped` are the groups that were found, and could not be read."""
        reads, catalogues = {}, {}
        for pattern in self._told or ():
            before = self._reads.get(pattern.pool, {})
            is_doubted = pattern.pool in self._doubted
            self._doubted.discard(pattern.pool)
            reads[pattern.pool] = {
                key: self._read(pattern, source, before.get(key), is_doubted)
                for key, source in _sources(pattern, groups)
            }
            catalogues[pattern.pool] = self._catalogue(
                pattern, reads[pattern.pool], before, _among(skipped, pattern)
            )
        self._reads, self._catalogues = reads, catalogues

    def recipe(self, origin: Origin) -> Recipe[T]:
        plain = replace(origin, labels=())
        for read in self._reads.get(origin.pool, {}).values():
            for offering in read.offerings or ():
                if offering.origin == plain:
                    return Recipe(replace(offering, origin=origin), read.pattern, read.source)
        raise Conflict(f"pool {origin.pool} no longer has this offering of {origin.machine_type}")

    def _read(
        self, pattern: Pattern, source: GroupState[T] | None, last: _Read[T] | None, is_doubted: bool
    ) -> _Read[T]:
        now, kept = self._clock.now(), last.offerings if last else None
        if last and now < last.due and not is_doubted and _is_same(last, pattern, source):
            return replace(last, source=source)
        first = last.first if last else now
        try:
            if self.driver is None:
                raise BadConfiguration("this provider cannot create groups. Use groups that exist.")
            offerings = list(map(_checked, self.driver.read_offerings(pattern, source)))
        except Exception as error:
            failure = read_error(error)
            kept = None if isinstance(failure, BadConfiguration) else kept
            return _Read(pattern, source, kept, str(failure), first, now + _SHORT_TTL)
        may_get_prices = now - first < _PRICE_WAIT and any(each.price is None for each in offerings)
        due = now + (_SHORT_TTL if may_get_prices else _TTL)
        return _Read(pattern, source, kept if kept == offerings else offerings, None, first, due)

    def _catalogue(
        self,
        pattern: Pattern,
        reads: Mapping[str, _Read[T]],
        before: Mapping[str, _Read[T]],
        skipped: list[str],
    ) -> Catalogue:
        unmatched = [
            name for name in pattern.groups if not any(is_among(i, [name]) for i in (*reads, *skipped))
        ]
        problems = [
            f"no managed group is {name!r}; name one that `autoscaler groups` lists" for name in unmatched
        ]
        problems += (f"{group_id} is skipped; mend what its own warning names" for group_id in skipped)
        problems += (
            f"{key}: {read.problem}" if key else read.problem for key, read in reads.items() if read.problem
        )
        last = self._catalogues.get(pattern.pool)
        is_same = list(reads) == list(before) and all(
            reads[k].offerings is before[k].offerings for k in reads
        )
        if last and is_same and last.problems == problems:
            return last
        found: dict[tuple[str, ...], Offering] = {}
        for offering in (each for read in reads.values() for each in read.offerings or ()):
            found.setdefault(_machine(offering.origin), offering)
        self._by_machine[pattern.pool] = found
        complete = not (unmatched or skipped) and all(read.offerings is not None for read in reads.values())
        return Catalogue(offerings=list(found.values()), problems=problems, complete=complete)


def without_foreign(
    found: Mapping[str, GroupState[T] | CloudError | BadConfiguration], cluster: str
) -> Mapping[str, GroupState[T] | CloudError | BadConfiguration]:
    """Without the groups that were created for another cluster, whose machines we would take for lost."""

    def is_ours(origin: Origin | None) -> bool:
        if origin is None or origin.version == Origin.ADOPTED:  # the caller has named those machines
            return True
        return origin.pattern in found or (bool(cluster) and origin.cluster == cluster)

    return {i: each for i, each in found.items() if not isinstance(each, GroupState) or is_ours(each.origin)}


def _sources(
    pattern: Pattern, groups: Mapping[str, GroupState[T]]
) -> Iterator[tuple[str, GroupState[T] | None]]:
    if pattern.node_class is not None:
        yield "", None
    for name in pattern.groups:
        yield from ((i, state) for i, state in groups.items() if not state.origin and is_among(i, [name]))


def _among(group_ids: Collection[str], pattern: Pattern) -> list[str]:
    made = (group_id for group_id in sorted(group_ids) if not looks_created(group_id))
    return [group_id for group_id in made if is_among(group_id, pattern.groups)]


def _machine(origin: Origin) -> tuple[str, ...]:
    return origin.machine_type, origin.zone, origin.capacity_type, origin.reservation


def _is_same(last: _Read[T], pattern: Pattern, source: GroupState[T] | None) -> bool:
    if not _drifts(source) <= _drifts(last.source):  # as after a new image, which its template does not show
        return False
    templates = [each.template if each else None for each in (last.source, source)]
    return templates[0] == templates[1] and replace(last.pattern, adopted=()) == replace(pattern, adopted=())


def _drifts(source: GroupState[T] | None) -> set[str]:
    return {each.drift for each in source.instances if each.drift} if source else set()


def _checked(offering: Offering) -> Offering:
    is_price = offering.price is None or 0 <= offering.price < math.inf
    return offering if is_price else replace(offering, price=None)
