"""A scenario's pools as `--config` or as NodePools. Patterns' ids and zones' names depend on the cloud."""

from dataclasses import replace

import msgspec
from msgspec import structs

from autoscaler.planning.settings import Config, Pool
from autoscaler.planning.settings.offerings import CreatedGroups, NodeRequirement
from tests.karpenter.objects import node_pool
from tests.offerings.scene import CAPACITY_TYPE, CORES, ZONE, requirement


class Configuration:
    """All pools treat nodes alike, so that what is true of a node's removal does not depend on its pool."""

    def __init__(self, trial):
        self._trial, self._drawn = trial, trial.scenario.pools
        self.pools = {pool.name: pool for pool in self._drawn.pools}
        """By name, those that the process was started with."""
        self.to_drop = None
        """The name of one that the next process will lack."""
        if self._drawn.form == "NodePool":
            for pool in self.pools.values():
                trial.api.put(self._node_pool(pool))
        self._apply()

    def before_a_start(self):
        if self.pools.pop(self.to_drop, None):
            self._trial.log(f"CONFIG lacks pool {self.to_drop}")
            self._trial.promises.upset()
            if self._drawn.form == "NodePool":
                self._trial.api.delete("NodePool", self.to_drop)
            self._apply()

    def _apply(self):
        drawn, rules = self._drawn, self._trial.scenario.settings
        policy = "WhenEmptyOrUnderutilized" if rules.consolidation.consolidation_enabled else "ScaleDown"
        (like,) = rules.config.pools or (Pool(name="all", groups=("*",), policy=policy),)
        own = [self._pool(like, pool) for pool in self.pools.values() if drawn.form != "NodePool"]
        config = Config(
            version=1,
            pools=(*own, *(() if own and drawn.form == "joined" else rules.config.pools)),
            created_groups=CreatedGroups(max=drawn.most_groups, delete_after=f"{drawn.delete_after}s"),
        )
        self._trial.settings = replace(self._trial.settings, config=config)

    def _pool(self, like, pool):
        return structs.replace(
            like,
            name=pool.name,
            groups=like.groups if self._drawn.form == "joined" else (),
            pattern=self._trial.ids[pool.pattern],
            requirements=msgspec.convert(self._requirements(pool), tuple[NodeRequirement, ...]),
            limits=dict(filter(None, [pool.limit])),
            weight=pool.weight,
        )

    def _node_pool(self, pool):
        budget = self._trial.settings.consolidation.disruption_budget
        return node_pool(
            name=pool.name,
            pattern=self._trial.ids[pool.pattern],
            template={"requirements": self._requirements(pool)},
            limits=dict(filter(None, [pool.limit])),
            disruption={
                "consolidateAfter": "30s",
                "budgets": [{"nodes": str(budget.nodes if budget else 2)}],
            },
            **{"weight": pool.weight} if pool.weight else {},
        )

    def _requirements(self, pool):
        trial = self._trial
        spec = trial.specs[trial.ids[pool.pattern]]
        zones = (
            trial.cloud.zone(replace(spec, zone=zone)) for zone in ("ab" if pool.other_zone else spec.zone)
        )
        return [
            requirement(CORES, "In", *map(str, pool.cores)),
            requirement(ZONE, "In", *zones),
            requirement(CAPACITY_TYPE, "In", "on-demand", "reserved", *["spot"] * pool.spot),
        ]
