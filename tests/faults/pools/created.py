"""What is true of the created groups, and of those that could be. The loop is never asked."""

from dataclasses import replace

from autoscaler.cluster import keys
from nodegroups import CapacityType
from nodegroups._origin import _NAME
from tests.faults.pools.cloud import PartsCloud
from tests.faults.pools.configuration import Configuration
from tests.faults.scenario import POOL

_NO_MAXIMUM = 1000


class Created:
    """It adds to the trial's `specs` each group that is ever created, and one for each size of each pool.

    The latter stand for the groups that could be, and never have a machine.
    """

    def __init__(self, trial):
        self._trial, self._cloud, self._drawn = trial, trial.cloud, trial.scenario.pools
        self.config = Configuration(trial)
        self.origins = {}
        """By id, of all that were ever asked for."""
        self.versions = {}
        """By id, that of the pattern's template when it first existed."""
        self.deleted = set()
        """The ids of those whose deletion the cloud has accepted."""
        self.strangers, self._pools = [], {}
        for pool in self._drawn.pools:
            for cores in pool.cores:
                self._add_spec(f"{pool.name}/{cores}", pool, replace(self._pattern(pool).spec, cpu=cores))
        if isinstance(cloud := self._cloud, PartsCloud):
            self.strangers = cloud.add_strangers()
            if self._drawn.obstacle == "squatter":
                pool = self._drawn.pools[0]
                self.strangers.append(cloud.add_squatter(pool.name, pool.pattern, pool.cores[0]))

    def _pattern(self, pool):
        return self._cloud.groups[self._trial.ids[pool.pattern]]

    def _add_spec(self, group_id, pool, spec):
        labels = {POOL: pool.pattern, keys.INSTANCE_CPU: str(spec.cpu)}
        self._trial.specs[group_id] = replace(spec, min_size=0, max_size=_NO_MAXIMUM, labels=labels)
        self._pools[group_id] = pool

    def follow(self):
        """Returns the names of those that the cloud has now, by id."""
        self._cloud.created_parts()  # which ends the operations that are due
        groups = [g for g in list(self._cloud.groups.values()) if g.origin and g.id not in self.strangers]
        for group in (each for each in groups if each.id not in self._pools):
            pool = next(pool for pool in self._drawn.pools if pool.name == group.origin.pool)
            self._add_spec(group.id, pool, group.spec)
            self.versions.setdefault(group.id, self._pattern(pool).template_version)
        return {group.id: group.origin.name for group in groups}

    def asked_for(self, group_id, origin):
        self.origins[group_id] = origin

    def made(self, group_id):
        self.versions.setdefault(
            group_id, self._cloud.groups[self.origins[group_id].pattern].template_version
        )

    def parts(self):
        """By the id of their group, or by themselves if we never asked for one of that name."""
        ids, found = {origin.name: group_id for group_id, origin in self.origins.items()}, {}
        for part in self._cloud.created_parts():
            if part not in self.strangers:
                found.setdefault(ids.get(_NAME.search(part)[0], part), []).append(part)
        return found

    def pool_of(self, group_id):
        """The one with a pattern whose limit and budgets it counts toward, if any."""
        pool = self._drawn.pools[0] if self._drawn.form == "joined" else self._pools.get(group_id)
        return pool and self.config.pools.get(pool.name)

    def within_limit(self, sizes, group_id):
        if not ((pool := self.pool_of(group_id)) and pool.limit):
            return True
        (resource, most), specs = pool.limit, self._trial.specs
        own = (i for i in sizes if self.pool_of(i) is pool)
        return sum(sizes[i] * (specs[i].cpu if resource == "cpu" else 1) for i in own) <= most

    def is_outdated(self, group_id):
        version = self.versions.get(group_id)
        return version is not None and version < self._pattern(self._pools[group_id]).template_version

    def is_superseded(self, group_id):
        origin = self.origins.get(group_id)
        return bool(origin) and (origin.pool not in self.config.pools or self.is_outdated(group_id))

    def is_rolled_by_its_node_pool(self, group_id):
        """A NodePool replaces drifted nodes whatever the flags say."""
        return self._drawn.form == "NodePool" and self.is_outdated(group_id)

    def is_offered(self, group_id, but=None):
        """Whether its pool and pattern are still there. The group `but` may be unreadable."""
        pool = self._pools[group_id]
        pattern = self._trial.ids[pool.pattern]
        return pool.name in self.config.pools and pattern not in (but, *getattr(self._cloud, "unlisted", ()))

    def may_grow(self, group_id, but=None):
        """Apart from limits. It errs towards no."""
        if not self.is_offered(group_id, but):
            return False
        trial = self._trial
        if origin := self.origins.get(group_id):
            is_open = origin.capacity_type is not CapacityType.RESERVED and self._cloud.sells(origin)
            return is_open and trial.target(group_id) > 0 and not self.is_outdated(group_id)
        return sum(trial.target(each) > 0 for each in self.origins) < self._drawn.most_groups

    def like(self, group_id):
        """What stands for a new group of the same pool and size."""
        return f"{self._pools[group_id].name}/{self._trial.specs[group_id].cpu}"
