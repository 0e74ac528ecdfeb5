"""One pool's offerings, each as the group that would deliver it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from msgspec import structs

import nodegroups as kit
from autoscaler.cluster import keys
from autoscaler.cluster.resources import CPU, MEMORY, is_device
from autoscaler.cluster.selectors import matches
from autoscaler.control import profiles
from autoscaler.control.corrections import Corrections, SizeCorrection
from autoscaler.control.gate import Gate
from autoscaler.control.pricing import offerings_of
from autoscaler.control.profiles import Profile, TaintTest
from autoscaler.planning.model import Group
from autoscaler.planning.settings import Pool, Settings
from autoscaler.scheduling.simulation import TemplateNode

# For an offering that names no limit. The pool's limits and the cluster's are what bind.
_MAX_SIZE = 1000
_MIB = 2**20

Kind = tuple[str, bool]
"""The offerings that share their `Corrections`: a pattern, and whether they are spot."""


@dataclass
class Entry:
    """An offering as its pool sees it."""

    offering: kit.Offering
    labels: Mapping[str, str]  # those that we put on its nodes
    declared: Profile
    group_id: str | None  # None unless the pool admits it
    zones: Sequence[TemplateNode] = ()
    group: Group | None = None
    corrected_by: tuple[object, SizeCorrection] | None = None


class PoolCatalogue:
    """The offerings that one pool admits. It is made anew when they, or the settings, change."""

    def __init__(
        self, gate: Gate, settings: Settings, pool: Pool, source: kit.Catalogue, last: "PoolCatalogue | None"
    ) -> None:
        """Mostly only prices have changed, so it keeps what else it can of the `last`."""
        self._gate, self._settings = gate, settings
        self.pool, self.source = pool, source
        known = last._all if last and (last.pool, last._settings) == (pool, settings) else {}
        self._all: dict[kit.Origin, Entry] = {
            each.origin: self._entry(each, known.get(each.origin)) for each in source.offerings
        }
        self.entries = {entry.group_id: entry for entry in self._all.values() if entry.group_id}
        self.groups: Mapping[str, Group] = {}
        """By id, like `entries`. It is the same object for as long as nothing changes."""
        self._corrections: dict[Kind, Corrections] | None = None
        self._versions = {(each.origin.pattern, each.origin.version) for each in source.offerings}
        labels = [entry.declared.labels for entry in self._all.values()]
        self._unmet = sorted(
            r.key for r in pool.selector if not any(r.admits(each.get(r.key)) for each in labels)
        )
        self.kinds = {_kind(entry) for entry in self.entries.values()}

    @property
    def warnings(self) -> list[str]:
        problems = list(self.source.problems)
        if self.source.offerings and not self.entries:
            what = f"its requirement on {self._unmet[0]}" if self._unmet else "all its requirements"
            problems.append(f"none of its {len(self.source.offerings)} offerings meets {what}; change that")
        return [f"pool {self.pool.name}: {problem}" for problem in problems]

    def is_current(self, settings: Settings, pool: Pool, source: kit.Catalogue) -> bool:
        return source is self.source and pool == self.pool and settings == self._settings

    def versions_of(self, pattern: str) -> set[str]:
        return {version for each, version in self._versions if each == pattern}

    def drift(self, origin: kit.Origin) -> str | None:
        """How the machines of a created group differ from what the pool would buy. Unknown is current."""
        if not (self.source.complete and self._versions) or origin.version == kit.Origin.ADOPTED:
            return None
        if (origin.pattern, origin.version) not in self._versions:
            return f"it was made from {origin.pattern} as that was, and the pool's pattern has changed since"
        if origin in self._all and not matches(self.pool.selector, self._all[origin].declared.labels):
            return f"the requirements of pool {self.pool.name} no longer admit it"
        return None

    def correct(self, corrections_of: Callable[[Kind], Corrections], is_transient: TaintTest) -> None:
        """Bring `groups` up to date with what real nodes have shown."""
        corrections = {kind: corrections_of(kind) for kind in self.kinds}
        if corrections == self._corrections:
            return
        self._corrections, groups = corrections, {}
        for group_id, entry in self.entries.items():
            own = corrections[_kind(entry)]
            corrected_by = own.common, own.size_for(entry.declared)
            if corrected_by != entry.corrected_by:
                entry.zones = profiles.template_nodes(group_id, own.applied_to(entry.declared), is_transient)
                entry.group, entry.corrected_by = None, corrected_by
            groups[group_id] = entry.group = entry.group or self._group(group_id, entry.offering, entry.zones)
        self.groups = groups

    def _entry(self, offering: kit.Offering, last: Entry | None) -> Entry:
        if (
            last
            and last.group_id
            and (last.offering.template, last.offering.labels) == (offering.template, offering.labels)
        ):
            is_same = (last.offering.price, last.offering.limit) == (offering.price, offering.limit)
            return last if is_same else replace(last, offering=offering, group=None)
        declared = profiles.with_derived_labels(profiles.declared_profile(offering.template))
        labels = _own_labels(self.pool, offering, declared)
        declared = structs.replace(declared, labels=labels | declared.labels)
        is_admitted = matches(self.pool.selector, declared.labels)
        return Entry(
            offering, labels, declared, self._gate.created_group_id(offering.origin) if is_admitted else None
        )

    def _group(self, group_id: str, offering: kit.Offering, zones: Sequence[TemplateNode]) -> Group:
        config = self._settings.config
        return Group(
            id=group_id,
            min_size=0,
            max_size=_MAX_SIZE if offering.limit is None else offering.limit,
            target=0,
            options=config.options(group_id, self._settings.groups),
            offerings=offerings_of(config, group_id, zones, offering.template.spot, None, offering.price),
            origin=offering.origin,
            exists=False,
            reserved=offering.origin.capacity_type is kit.CapacityType.RESERVED,
        )


def _kind(entry: Entry) -> Kind:
    return entry.offering.origin.pattern, entry.offering.template.spot


def _own_labels(pool: Pool, offering: kit.Offering, declared: Profile) -> dict[str, str]:
    """With these, one set of requirements works on every cloud."""
    capacity = declared.capacity
    gpus = sum(amount for name, amount in capacity.items() if is_device(name) and name.endswith("/gpu"))
    return {
        keys.CAPACITY_TYPE: offering.origin.capacity_type.value,
        keys.INSTANCE_CPU: str(capacity.get(CPU, 0) // 1000),
        keys.INSTANCE_MEMORY: str(capacity.get(MEMORY, 0) // _MIB),
        keys.INSTANCE_GPUS: str(gpus),
        **offering.labels,
        **pool.node_labels,
    }
