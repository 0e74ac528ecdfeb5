"""The devices that DRA drivers will publish on a group's next node, learned from its real nodes.

One node that has fewer than expected may have a failed device or driver, and changes nothing. A second in a
row is believed, so that a wrong declaration or an uninstalled driver buys two nodes and then stops.
The groups that are created from one pattern share that count for a driver that publishes nothing.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from autoscaler.cluster.devices.store import Devices
from autoscaler.cluster.devices.wire import SliceSpec
from autoscaler.cluster.nodes import Node
from autoscaler.cluster.snapshot import Snapshot
from autoscaler.control import device_pools as pools
from autoscaler.control.device_pools import Slices

_SAMPLES = 5
_BELIEVED_MISSES = 2
# Only a new node can show that a missing driver is back. One is risked after each of these waits in turn.
_WAITS = tuple(hours * 3600 for hours in (1, 4, 16, 64, 168))


class LearnedDriver(msgspec.Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    """What a group's nodes showed of one driver."""

    slices: Slices = ()
    own: frozenset[str] = frozenset()
    """The attributes whose values each node has for itself."""
    shown_by: float = 0.0
    """When the node that showed `slices` was created."""
    judged: float = 0.0
    """When the newest node that was compared with them was."""
    misses: int = 0
    """How many new nodes in a row fell short."""
    missed_at: float = 0.0
    had_class: bool = False
    """Whether a device class has ever named it."""
    is_uninstalled: bool = False
    """Whether those classes have gone, and all of its slices. An empty group has no node to show that."""

    def is_missing(self, now: float) -> bool:
        if self.is_uninstalled or self.misses < _BELIEVED_MISSES:
            return self.is_uninstalled
        return now - self.missed_at < _WAITS[min(self.misses - _BELIEVED_MISSES, len(_WAITS) - 1)]


Drivers = Mapping[str, LearnedDriver]
_ByDriver = Mapping[str, Slices]


class SharedDrivers(msgspec.Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    """Which drivers published on the nodes of a pattern, and of the groups that were created from it.

    The pattern keeps it, since a created group is forgotten long before the last retry.
    """

    version: str = ""
    """One that the pattern's offerings had then."""
    drivers: Drivers = {}  # without slices, which differ by machine type

    def missing(self, now: float) -> frozenset[str]:
        return frozenset(name for name, driver in self.drivers.items() if driver.is_missing(now))


class Sighting(NamedTuple):
    """Whether a driver has published on one ready node whose group declares it."""

    driver: str
    created: float
    published: bool


class _Sample(NamedTuple):
    """One ready node."""

    created: float
    slices: Slices


def expected_slices(drivers: Drivers, declared: Slices, now: float, *, doubts_counts: bool) -> Slices:
    """Each driver's, as learned or else as declared. With `doubts_counts`, a larger declared count wins."""
    if not drivers:
        return declared
    found = pools.by_driver(declared)
    for name, driver in drivers.items():
        if driver.is_missing(now):
            found.pop(name, None)
        elif driver.slices and not (doubts_counts and _count(driver.slices) < _count(found.get(name, ()))):
            found[name] = driver.slices
    return tuple(each for name in sorted(found) for each in found[name])


def without_drivers(slices: Sequence[SliceSpec], names: Collection[str]) -> Slices:
    return tuple(each for each in slices if each.driver not in names)


def share(
    known: SharedDrivers, versions: Collection[str], sightings: Sequence[Sighting], now: float
) -> SharedDrivers:
    """Take in the nodes of a pattern's groups. A new version may have mended a driver, and starts afresh."""
    if known.version not in versions:
        forgiven = {name: replace(driver, misses=0) for name, driver in known.drivers.items()}
        known = SharedDrivers(version=min(versions), drivers=forgiven)
    drivers = dict(known.drivers)
    for name in sorted({each.driver for each in sightings}):
        driver, own = drivers.get(name, LearnedDriver()), [each for each in sightings if each.driver == name]
        if shown := [each.created for each in own if each.published and each.created > driver.shown_by]:
            driver = _with_success(driver, max(shown))
        drivers[name] = _with_misses(driver, [each.created for each in own], now)
    return replace(known, drivers=drivers)


class DriverLearner:
    """Takes in one group's ready nodes. Comparing many partitions is slow, so it does so only on a change."""

    def __init__(self) -> None:
        self._last: object = None
        self.sightings: Sequence[Sighting] = ()
        """Those of the nodes that it last took in."""

    def learn(
        self, known: Drivers, declared: Slices, nodes: Sequence[Node], snapshot: Snapshot, now: float
    ) -> Drivers:
        if not (known or declared or snapshot.devices.slices) or pools.SLICE_KIND in snapshot.unread:
            return known
        newest = sorted(nodes, key=lambda node: (node.created, node.name))[-_SAMPLES:]
        samples = [_Sample(node.created, tuple(snapshot.devices.slices_on(node.name))) for node in newest]
        if samples and self._last != (known, declared, samples):
            promised, sound = pools.by_driver(declared), list(map(_sound, samples))
            known = _learn_all(known, promised, samples, sound, now)
            self.sightings = [
                Sighting(name, each.created, name in own)
                for each, own in zip(samples, sound, strict=True)
                for name in promised
            ]
            self._last = known, declared, samples
        if "DeviceClass" in snapshot.unread:
            return known
        return {name: _with_classes(name, driver, snapshot.devices) for name, driver in known.items()}


def _with_classes(name: str, known: LearnedDriver, devices: Devices) -> LearnedDriver:
    if any(name in selector for each in devices.classes.values() for selector in each.selectors):
        return replace(known, had_class=True, is_uninstalled=False)
    is_gone = known.had_class and all(each.spec.driver != name for each in devices.slices.values())
    return replace(known, is_uninstalled=is_gone)


def _sound(sample: _Sample) -> _ByDriver:
    return {name: own for name, own in pools.published(sample.slices).items() if not pools.is_tainted(own)}


def _learn_all(
    known: Drivers, declared: _ByDriver, samples: list[_Sample], sound: list[_ByDriver], now: float
) -> Drivers:
    # A driver that only an old node has is that node's own.
    names = {*known, *declared, *(name for each in sound[-_BELIEVED_MISSES:] for name in each)}
    return {
        name: _learn(
            known.get(name, LearnedDriver()),
            declared.get(name, ()),
            [_Sample(each.created, own.get(name, ())) for each, own in zip(samples, sound, strict=True)],
            now,
        )
        for name in sorted(names)
    }


def _learn(known: LearnedDriver, declared: Slices, samples: list[_Sample], now: float) -> LearnedDriver:
    """`samples` come oldest first, and have no slices where the driver's are missing or unsound."""
    # An older node must not bring back what a newer one refuted, or that one is bought again and again.
    sound = [each for each in samples if each.slices and each.created >= known.shown_by]
    own = _own_attributes(known, [each for each in samples if each.slices]) if sound else known.own
    if whole := _whole(sound, known, declared, own):
        known = _shown(known, whole[-1], own)
    known = _with_misses(known, [each.created for each in samples], now)
    if known.misses >= _BELIEVED_MISSES and sound and sound[-1].created >= known.judged:
        return _shown(known, sound[-1], own)
    return known


def _with_misses(known: LearnedDriver, created: Sequence[float], now: float) -> LearnedDriver:
    """Of the nodes that were created at these times, the new ones after the last success fell short."""
    short = [each for each in created if each > max(known.judged, known.shown_by)]
    if short and not known.is_missing(now):
        misses = max(known.misses + 1, min(len(short), _BELIEVED_MISSES))
        known = replace(known, misses=misses, missed_at=now)
    return replace(known, judged=max(known.judged, *created))


def _own_attributes(known: LearnedDriver, sound: list[_Sample]) -> frozenset[str]:
    newest = sound[-1]
    if len(sound) > 1:
        found = pools.differing(newest.slices, sound[-2].slices)
    elif newest.created == known.shown_by:
        found = set(known.own)
    else:
        found = pools.differing(newest.slices, known.slices)
    return frozenset(found | pools.identifiers(newest.slices))


def _whole(
    sound: list[_Sample], known: LearnedDriver, declared: Slices, own: frozenset[str]
) -> list[_Sample]:
    """Those that lack no device: a driver stops publishing one that has failed."""
    held = [pools.contents(each.slices, own | known.own) for each in sound]
    others = [*held, pools.contents(known.slices, own | known.own)]
    least = 0 if known.slices else _count(declared)
    return [
        each
        for each, its in zip(sound, held, strict=True)
        if _count(each.slices) >= least and not any(its < other for other in others)
    ]


def _shown(known: LearnedDriver, sample: _Sample, own: frozenset[str]) -> LearnedDriver:
    if own != known.own or pools.contents(sample.slices, own) != pools.contents(known.slices, own):
        known = replace(known, slices=pools.anonymous(sample.slices, own), own=own)
    return _with_success(known, sample.created)


def _with_success(known: LearnedDriver, created: float) -> LearnedDriver:
    if created >= known.judged:
        known = replace(known, misses=0, missed_at=0.0)
    elif created > known.shown_by:  # it was late, so at most the nodes after it fell short
        known = replace(known, misses=min(known.misses, 1))
    return replace(known, shown_by=created)


def _count(slices: Slices) -> int:
    return len(pools.devices_of(slices))
