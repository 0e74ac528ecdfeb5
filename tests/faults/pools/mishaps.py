"""The mishaps of pools that create groups. Each kind is a method, as in `Mishaps`."""

from functools import partial

from tests.faults.batch.mishaps import BatchMishaps
from tests.faults.pools.cloud import PartsCloud
from tests.faults.pools.scenario import ANY_CREATED, BARE


class PoolMishaps(BatchMishaps):
    def __init__(self, trial):
        super().__init__(trial)
        self._sold_out = []
        """The names of origins, once for each mishap."""
        self._cloud.sells = lambda origin: origin.name not in self._sold_out
        self._cloud.between_parts = self.may_kill

    def _group_of(self, mishap):
        if mishap.group != ANY_CREATED:
            return super()._group_of(mishap)
        found = list(self._trial.created.follow()) or [self._trial.ids[self._pool(mishap).pattern]]
        return found[mishap.number % len(found)]

    def _pool(self, mishap):
        pools = self._trial.scenario.pools.pools
        return pools[mishap.number % len(pools)]

    def is_sold_out(self, group_id):
        return bool(self._sold_out) and group_id in self._trial.created.origins and not self._sells(group_id)

    def _sells(self, group_id):
        return self._cloud.sells(self._trial.created.origins[group_id])

    def sold_out(self, mishap, group_id):
        if origin := self._trial.created.origins.get(group_id):
            self._sold_out.append(origin.name)
            self._trial.after(mishap.seconds, partial(self._sold_out.remove, origin.name))

    def sell_out_for_good(self):
        """The offering that was first asked for. Returns what ends that."""
        names = [origin.name for origin in self._trial.created.origins.values()][:1]
        self._trial.log(f"MISHAP for good: sold out {names}")
        self._sold_out += names
        return lambda: [self._sold_out.remove(name) for name in names]

    def hand(self, mishap, group_id):
        """On a created group, it asks for one or two machines. EC2's fleets have no size to set."""
        trial = self._trial
        if group_id in trial.given:
            super().hand(mishap, group_id)
        elif group_id in trial.created.follow().keys() - trial.created.deleted and not self._is_a_fleet:
            self._set_by_hand(group_id, 1 + mishap.number % 2)

    @property
    def _is_a_fleet(self):
        return hasattr(self._cloud, "fleet_group")

    def new_pattern(self, mishap, _):
        self.new_template(mishap, self._trial.ids[self._pool(mishap).pattern])

    def lose_pattern(self, mishap, _):
        """Half of the time for good. Without a cluster's name, its groups would no longer be ours."""
        if isinstance(self._cloud, PartsCloud) and self._cloud.cluster and BARE in self._trial.given:
            self._unlist(BARE, mishap.seconds if mishap.number // 2 % 2 else None)

    def late_listing(self, mishap, group_id):
        """Listings lack the group that is about to be created."""
        if isinstance(self._cloud, PartsCloud) and group_id not in self._trial.created.parts():
            self._unlist(group_id, mishap.seconds)

    def _unlist(self, group_id, seconds):
        if group_id not in self._cloud.unlisted:
            self._cloud.unlisted.add(group_id)
            self._trial.promises.upset()
            if seconds:
                self._trial.after(seconds, partial(self._cloud.unlisted.remove, group_id))

    def drop_pool(self, mishap, _):
        """It is out of the config at the next start, which comes soon."""
        self._trial.created.config.to_drop = self._pool(mishap).name
        self.restart(mishap, _)

    def restart(self, mishap, _):
        """Within the next few requests, or else a little later."""
        trial, process = self._trial, self._trial.process

        def end():
            if process and trial.process is process:
                trial.log("KILLED")
                trial.bury(process)
                trial.replace_process(1)

        self.kill_within(1 + mishap.number // 2 % 8)
        trial.after(min(mishap.seconds, 20), end)
