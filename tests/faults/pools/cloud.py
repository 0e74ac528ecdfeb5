"""A cloud in memory on which a created group is two parts, as on most real ones, and has neighbours."""

from dataclasses import replace

from nodegroups import GroupState, Origin, Throttled
from nodegroups.testing import Fault, GroupSpec, MachineType, MemoryCloud
from nodegroups.testing._memory import MemoryDriver, _MemoryProvider


class PartsCloud(MemoryCloud):
    """A group's template is created before it, and deleted after it, each by a request of its own."""

    def __init__(self, clock, pools):
        super().__init__(clock)
        self.cluster, self.templates = pools.cluster, {}
        self.machine_types = [
            MachineType(
                f"{family}-{cpu}",
                cpu,
                cpu * gib,
                cpu * rate,
                spot_price=cpu * rate / 2,
                zones=("a", "b"),
                reserved=pools.reserved * (cpu * gib == 16),
            )
            for family, gib, rate in (("compute", 2, 0.03), ("general", 4, 0.045))
            for cpu in (2, 4, 8)
        ]
        self.unlisted = set()
        """The ids that a listing leaves out, for want of the discovery tags or because it lags."""
        self.between_parts = lambda: None

    def create_provider(self):
        return _MemoryProvider(PartsDriver(self), self.clock, self.cluster)

    def created_parts(self):
        return [*super().created_parts(), *(f"template of {name}" for name in self.templates)]

    def add_strangers(self):
        """Another cluster's created groups, one of them empty. Returns their ids."""
        theirs = Origin(cluster="theirs", pool="any", pattern="their-pattern", machine_type="compute-2")
        origins = theirs, replace(theirs, cluster="", machine_type="compute-4")
        return [self.add_created_group(GroupSpec(o.name, size=n), o) for n, o in enumerate(origins)]

    def add_squatter(self, pool, pattern, cores):
        """A group without the mark, under the name of the cheapest offering of that size. Returns its id."""
        zone, kind = self.zone(self.groups[pattern].spec), f"compute-{cores}"
        name = Origin(
            cluster=self.cluster, pool=pool, pattern=pattern, version="1", machine_type=kind, zone=zone
        ).name
        self.unlisted.add(name)
        return self.add_group(GroupSpec(name))


class PartsDriver(MemoryDriver):
    def _machine_types(self, like):
        """The scenarios give devices to groups of any type, so every type can have its pattern's."""
        return self._cloud.machine_types

    def read_all(self):
        cloud, found = self._cloud, dict(super().read_all())
        for name in sorted(cloud.templates.keys() - found.keys()) if self._lists_created else ():
            is_throttled = cloud.has(Fault.THROTTLED_READS, name)
            found[name] = Throttled("too many reads") if is_throttled else self._remains(name)
        return {group_id: each for group_id, each in found.items() if group_id not in cloud.unlisted}

    def read(self, group_id):
        if group_id in self._cloud.groups or group_id not in self._cloud.templates:
            return super().read(group_id)
        self._cloud.admit_call(Fault.THROTTLED_READS, group_id)
        return self._remains(group_id)

    def _remains(self, name):
        sizes = dict.fromkeys(("min_size", "max_size", "target"), 0)
        origin = self._cloud.templates[name]
        return GroupState(id=name, **sizes, instances=[], native=None, origin=origin, unfinished=True)

    def read_offerings(self, pattern, source):
        offerings = super().read_offerings(pattern, source)
        return [replace(each, origin=replace(each.origin, cluster=self._cloud.cluster)) for each in offerings]

    def create(self, offering, pattern, source):
        cloud, name = self._cloud, offering.origin.name
        if name not in cloud.templates and name not in cloud.groups:
            cloud.admit_call(Fault.THROTTLED_WRITES, name)
            cloud.templates[name] = offering.origin
            cloud.reply_to_write(name)
            cloud.between_parts()
        super().create(offering, pattern, source)

    def destroy(self, group):
        cloud = self._cloud
        if group.id in cloud.groups:
            super().destroy(group)
            cloud.between_parts()
        cloud.admit_deletion(group.id)
        cloud.templates.pop(group.id, None)
        cloud.reply_to_write(group.id)
