"""The groups that we have created, and those that we could."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from msgspec import structs

import nodegroups as kit
from autoscaler.cluster.snapshot import Snapshot
from autoscaler.control import drivers, templates
from autoscaler.control.catalogue import Entry, Kind, PoolCatalogue
from autoscaler.control.corrections import Corrections, Sample
from autoscaler.control.gate import Gate
from autoscaler.control.karpenter.groups import NodePoolGroups
from autoscaler.control.karpenter.offerings import NodePoolCatalogues
from autoscaler.control.profiles import TaintTest
from autoscaler.control.questions import GroupReading
from autoscaler.control.tracker import GroupTracker
from autoscaler.planning import reasons
from autoscaler.planning.model import Fleet, Group, Offering
from autoscaler.planning.settings import Settings
from nodegroups._origin import looks_created

# Once so many like offerings are backed off, the cause is not their own, and trying the rest is in vain.
_MOST_FAILURES = 8

_Market = tuple[str, str, str, bool]


class PoolSummary(NamedTuple):
    """What a pool that creates groups may buy."""

    name: str
    offerings: int  # those that it admits
    machine_types: int
    problems: list[str]
    unpriced: int  # the offerings whose price is only an estimate

    def __str__(self) -> str:
        types = reasons.count(self.machine_types, "machine type")
        return f"{reasons.count(self.offerings, 'offering')} of {types}"


class CreatedGroups:
    """Keeps each pool's catalogue, and describes a created group by it until its own nodes tell more."""

    def __init__(self, gate: Gate, snapshot: Snapshot, trackers: Mapping[str, GroupTracker]) -> None:
        self._gate, self._snapshot, self._trackers = gate, snapshot, trackers
        self._settings = Settings()
        self._node_pools = NodePoolCatalogues(snapshot)
        self._catalogues: dict[str, PoolCatalogue] = {}  # by pool
        self.origins: Mapping[str, kit.Origin] = {}  # of those that exist, if only in part
        self._labels: dict[str, Mapping[str, str]] = {}
        """By group, those that we put on its nodes. Until a restart they outlast its offering."""

    @property
    def warnings(self) -> list[str]:
        own = (warning for each in self._catalogues.values() for warning in each.warnings)
        return [*self._settings.karpenter.warnings, *own]

    @property
    def pools(self) -> list[PoolSummary]:
        return [_summary(catalogue) for catalogue in self._catalogues.values()]

    def read(self, settings: Settings) -> None:
        """Call it before the groups are observed, and `describe` after."""
        self.origins, self._settings = self._gate.created_groups(), settings
        self._note_labels()
        before, self._catalogues = self._catalogues, {}
        for pool in (pool for pool in settings.config.pools if pool.source):
            source = self._node_pools.adapted(pool, self._gate.catalogue(pool.name), self.origins.values())
            catalogue = before.get(pool.name)
            if not (catalogue and catalogue.is_current(settings, pool, source)):
                catalogue = PoolCatalogue(self._gate, settings, pool, source, catalogue)
            self._catalogues[pool.name] = catalogue
        self._node_pools.keep_only(self._catalogues)
        self._note_labels()

    def _note_labels(self) -> None:
        entries = {group_id: self._entry(group_id) for group_id in self.origins}
        self._labels = {i: entry.labels if entry else self._labels.get(i, {}) for i, entry in entries.items()}

    def amend(self, group_id: str, reading: GroupReading) -> GroupReading:
        """A created group grows only while its pool offers it, and its nodes get our labels."""
        if (origin := self.origins.get(group_id)) is None:
            return reading
        catalogue, entry = self._catalogues.get(origin.pool), self._entry(group_id)
        if catalogue is None or entry is None:
            if template := reading.template:
                labels = {**self._labels[group_id], **template.labels}
                reading = replace(reading, template=replace(template, labels=labels))
            drift = catalogue.drift(origin) if catalogue else None
            why = drift or f"pool {origin.pool} does not offer it now"
            instances = [replace(each, drift=each.drift or drift) for each in reading.instances]
            return replace(reading, instances=instances, status=replace(reading.status, cannot_grow=why))
        template, limit = entry.offering.template, entry.offering.limit
        if reading.template:
            template = catalogue.pool.template_of(replace(entry.offering, template=reading.template))
        return replace(
            reading,
            template=replace(template, labels={**entry.labels, **template.labels}),
            max_size=reading.max_size if limit is None else min(limit, reading.max_size),
        )

    def own_labels(self, group_id: str) -> Collection[str]:
        """The keys of those that we put on the group's nodes."""
        return self._labels.get(group_id, ())

    def describe(self, groups: Mapping[str, Group], is_transient: TaintTest, now: float) -> dict[str, Group]:
        """Those of these groups that we created, with what the nodes of their pools have just shown."""
        self._share_drivers(now)
        for catalogue in self._catalogues.values():
            catalogue.correct(partial(self._corrections, catalogue, now), is_transient)
        if not self.origins:
            return {}
        judge = NodePoolGroups(self._settings, self._snapshot).judged
        known = {name for name, each in self._catalogues.items() if each.source.complete}
        return {
            i: judge(
                self._described(groups[i], origin, now), origin, origin.pool in known, bool(self._entry(i))
            )
            for i, origin in self.origins.items()
            if i in groups
        }

    def _share_drivers(self, now: float) -> None:
        """Else a driver that never publishes would have one type after another bought for the same pod."""
        sightings = defaultdict[str, list[drivers.Sighting]](list)  # by pattern
        for group_id, tracker in self._trackers.items():
            if tracker.sightings:
                entry = self._entry(group_id)
                sightings[entry.offering.origin.pattern if entry else group_id] += tracker.sightings
        for pattern in {pattern for each in self._catalogues.values() for pattern, _ in each.kinds}:
            if (source := self._trackers.get(pattern)) and (learned := source.learned):
                if not (sightings[pattern] or learned.shared_drivers.drivers):
                    continue
                versions = {v for each in self._catalogues.values() for v in each.versions_of(pattern)}
                shared = drivers.share(learned.shared_drivers, versions, sightings[pattern], now)
                source.learned = structs.replace(learned, shared_drivers=shared)

    def _missing_drivers(self, pattern: str, now: float) -> frozenset[str]:
        learned = self._learned(pattern)
        return learned.shared_drivers.missing(now) if learned else frozenset()

    def _own_offerings(self, group: Group, pattern: str, now: float) -> Sequence[Offering]:
        """A driver that is missing elsewhere is still expected if the group's own newest node showed it."""
        if not ((missing := self._missing_drivers(pattern, now)) and (learned := self._learned(group.id))):
            return group.offerings
        missing -= {name for name, driver in learned.drivers.items() if driver.slices and not driver.misses}

        def corrected(offering: Offering) -> Offering:
            slices = drivers.without_drivers(offering.template_node.slices, missing)
            return replace(offering, template_node=replace(offering.template_node, slices=slices))

        return list(map(corrected, group.offerings))

    def _described(self, group: Group, origin: kit.Origin, now: float) -> Group:
        entry = self._entry(group.id)
        if entry and entry.group and not group.seen:
            offerings = entry.group.offerings
        else:
            offerings = self._own_offerings(group, origin.pattern, now)
        labels, is_held = self._labels[group.id], bool(entry) or origin.version == kit.Origin.ADOPTED
        reserved = is_held and origin.capacity_type is kit.CapacityType.RESERVED
        group = replace(group, origin=origin, offerings=offerings, node_labels=labels, reserved=reserved)
        return replace(group, superseded=True) if not entry and self._is_superseded(origin) else group

    def _is_superseded(self, origin: kit.Origin) -> bool:
        """Not so while its pool's offerings are only unknown."""
        catalogue = self._catalogues.get(origin.pool)
        return catalogue is None or origin.version == kit.Origin.ADOPTED or bool(catalogue.drift(origin))

    def being_created(self, sizes: Mapping[str, int], listed: Collection[str]) -> dict[str, Group]:
        """Those of these groups that are not listed yet, each with so many machines on their way."""
        entries = {group_id: self._entry(group_id) for group_id in sizes if group_id not in listed}
        groups = (entry.group for entry in entries.values() if entry and entry.group)
        asked = ((group, sizes[group.id]) for group in groups)
        return {group.id: replace(group, target=n, upcoming=n, unconfirmed=n) for group, n in asked}

    def with_uncreated(self, fleet: Fleet, now: float) -> Mapping[str, Group]:
        """The fleet's groups, and after them one for each offering that it has none of."""
        if not self._catalogues:
            return fleet.groups
        groups = dict(fleet.groups)
        for catalogue in self._catalogues.values():
            groups.update(catalogue.groups)
        groups.update(self._backed_off(now))
        groups.update(fleet.groups)
        return groups

    def _backed_off(self, now: float) -> dict[str, Group]:
        """The offerings that have failed, and those that wait because so many like ones have."""
        groups, failures = {}, defaultdict[_Market, list[reasons.BackedOff]](list)
        for group_id, tracker in self._trackers.items():
            entry = None if tracker.health.failed_at is None else self._entry(group_id)
            if entry and (group := entry.group):
                backed_off = tracker.health.backed_off(now)
                group = replace(group, backed_off=backed_off, failed_at=tracker.health.failed_at)
                groups[group_id] = replace(group, creation_failed=not tracker.was_listed)
                failures[_market(group)] += filter(None, [backed_off])
        failing = {market: each[-1] for market, each in failures.items() if len(each) >= _MOST_FAILURES}
        if not failing:
            return groups
        for catalogue in self._catalogues.values():
            for group_id, offered in catalogue.groups.items():
                group = groups.get(group_id, offered)
                if not group.backed_off and (cause := failing.get(_market(group))):
                    groups[group.id] = replace(group, backed_off=cause)
        return groups

    def _entry(self, group_id: str) -> Entry | None:
        return next((c.entries[group_id] for c in self._catalogues.values() if group_id in c.entries), None)

    def _corrections(self, catalogue: PoolCatalogue, now: float, kind: Kind) -> Corrections:
        (pattern, spot), own, others = kind, list[Sample](), list[Sample]()
        for group_id in self._trackers:
            entry = catalogue.entries.get(group_id)
            if entry and entry.offering.origin.pattern == pattern and (sample := self._sample(group_id, now)):
                (own if entry.offering.template.spot == spot else others).append(sample)
        source = list(filter(None, [self._sample(pattern, now)]))
        missing = self._missing_drivers(pattern, now)
        return Corrections(own or source or others, [*source, *others, *own], missing)

    def _learned(self, group_id: str) -> templates.LearnedTemplate | None:
        return self._trackers[group_id].learned if group_id in self._trackers else None

    def _sample(self, group_id: str, now: float) -> Sample | None:
        learned = self._learned(group_id)
        if not (learned and learned.shown and learned.declared):
            return None
        return Sample(learned.declared, templates.expected(learned, now) or learned.declared)


def patterns_in_use(
    settings: Settings, snapshot: Snapshot, known_groups: Collection[str]
) -> list[kit.Pattern] | None:
    """None if no group is created and none was, so that the provider makes no call for their sake."""
    patterns = [each for pool in settings.config.pools if (each := pool.source_among(snapshot.karpenter))]
    may_have_some = settings.karpenter.karpenter_node_pools or any(map(looks_created, known_groups))
    return patterns if patterns or may_have_some else None


def has_own_back_off(group: Group) -> bool:
    """Not so for the thousands of offerings that wait only because like ones have failed."""
    return group.backed_off is not None and (group.exists or group.failed_at is not None)


def _summary(catalogue: PoolCatalogue) -> PoolSummary:
    name, entries = catalogue.pool.name, catalogue.entries.values()
    problems = [each.removeprefix(f"pool {name}: ") for each in catalogue.warnings]
    if not (entries or problems):
        problems.append("the cloud offers no machine type that its pattern can run")
    types = {entry.offering.origin.machine_type for entry in entries}
    unpriced = sum(any(each.price.estimated for each in g.offerings) for g in catalogue.groups.values())
    return PoolSummary(name, len(entries), len(types), problems, unpriced)


def _market(group: Group) -> _Market:
    """What the offerings have in common that a quota, a zone's outage or a missing permission stops alike."""
    origin, has_gpus = group.origin, any(each.node.gpu_resource for each in group.offerings)
    return (origin.pool, origin.zone, origin.capacity_type, has_gpus) if origin else ("", "", "", has_gpus)
