"""A cluster with the settings to plan it by, and the one that all steps start from."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from msgspec import structs

from autoscaler.cluster import keys
from autoscaler.cluster.managers import manager_of
from autoscaler.cluster.pods import Pod
from autoscaler.cluster.snapshot import Snapshot
from autoscaler.explain.cluster_copy import ClusterCopy
from autoscaler.explain.forecast import Forecast, first_plan, play_out, situation_of
from autoscaler.planning.model import Fleet, GangState, Group, NodeState, Situation, placed_headroom
from autoscaler.planning.provisioning import provision, shortlisted
from autoscaler.planning.settings import Pool, Settings


@dataclass(frozen=True)
class Stage:
    """A cluster with the settings to plan it by. Nothing changes it."""

    snapshot: Snapshot
    fleet: Fleet
    settings: Settings
    now: float

    @property
    def hourly(self) -> float:
        return sum(price.hourly for price in self.fleet.prices.values())

    def situation(self) -> Situation:
        return situation_of(self.snapshot, self.fleet, self.settings, self.now)

    def headroom(self) -> list[tuple[Pod, str]]:
        """The buffers' pods that have room on the nodes that there are, each with its node."""
        if not (self.snapshot.buffers and self.settings.headroom.capacity_buffer_pod_injection_enabled):
            return []
        situation, _ = shortlisted(self.situation(), ())
        provision(situation)
        placed, upcoming = placed_headroom(situation), situation.upcoming.groups
        return [(pod, situation.sim.node(row).name) for pod, row in placed if row not in upcoming]

    def settle(self, seconds: float, new_node: str) -> tuple["Stage", Forecast]:
        """Plan until nothing more goes, or the time is up. `new_node` must be new to this cluster."""
        forecast = first_plan(self.snapshot, self.fleet, self.settings, self.now, new_node)
        play_out(forecast, seconds, revisits=True)
        snapshot, fleet = forecast.outcome
        return replace(self, snapshot=snapshot, fleet=_without_orders(fleet)), forecast


def with_pools(settings: Settings, change: Callable[[Pool], Pool]) -> Settings:
    pools = tuple(map(change, settings.config.pools))
    return replace(settings, config=structs.replace(settings.config, pools=pools))


def starting_stage(forecast: Forecast) -> tuple[Stage, int]:
    """The cluster with nothing to do but to save money, and how many pods were left out for that.

    A pod that waits, or is dead with its node, gets any room that there is, unless its gang cannot start.
    No node must go. Another autoscaler's nodes take no moved pods, since that would only keep it from
    removing them.
    """
    cluster = ClusterCopy(forecast.snapshot, forecast.fleet, {})
    snapshot, states = cluster.snapshot, forecast.fleet.states
    for name, node in forecast.snapshot.nodes.items():
        if node.asks_to_retire:
            snapshot.set_node(name, structs.replace(node, annotations={**node.annotations, keys.RETIRE: ""}))
        for pod in snapshot.pods_on(name) if node.down else ():
            if pod.needs_eviction and pod.traits.owner_kind and snapshot.is_dead(pod):
                snapshot.set_pod(pod.key, structs.replace(pod, node=""))
    ready = [name for name in snapshot.nodes if states[name] is NodeState.READY]
    left_out = _bind_gangs(cluster, forecast)
    barred = {pod.key for pod in left_out}
    left_out += cluster.bind([key for key in snapshot.unbound if key not in barred], ready)
    for pod in left_out:
        snapshot.set_pod(pod.key, None)
    for name, node in forecast.snapshot.nodes.items():
        if name not in forecast.fleet.members and (node.is_virtual or manager_of(node)):
            snapshot.set_node(name, structs.replace(node, cordoned=True))
    snapshot.settle()
    fleet = replace(_without_orders(cluster.fleet()), notices={})
    return Stage(snapshot, fleet, _only_saving(forecast.settings), forecast.now), len(left_out)


def _bind_gangs(cluster: ClusterCopy, forecast: Forecast) -> list[Pod]:
    """Put each gang's minimum where the plan has it. Returns the members that may take no other room.

    Those are all of a gang that is short, and the ones that are meant for nodes still to come.
    """
    unbound, nodes, barred = cluster.snapshot.unbound, dict[str, str](), list[Pod]()
    for outcome in forecast.plan.gangs.values():
        names = {forecast.snapshot.rows[name]: name for name in outcome.nodes}
        for key in (pod.key for pod in outcome.gang.pods if pod.key in unbound):
            row = outcome.rows.get(key)
            if row is not None and row in names:
                nodes[key] = names[row]
            elif row is not None or outcome.state is GangState.SHORT:
                barred.append(unbound[key])
    cluster.bind_to(nodes)
    return barred


def _without_orders(fleet: Fleet) -> Fleet:
    def settled(group: Group) -> Group:
        if group.target == len(group.nodes) and not (group.upcoming or group.lost):
            return group
        return replace(group, target=len(group.nodes), upcoming=0, unlaunched=0, lost=(), unfilled=None)

    return replace(fleet, groups={group.id: settled(group) for group in fleet.groups.values()})


def _only_saving(settings: Settings) -> Settings:
    """No roll, and no replacement by spot, by another architecture or in another zone."""

    def strict(pool: Pool) -> Pool:
        allow = structs.replace(
            pool.allow, on_demand_to_spot=False, other_architecture=False, worse_zone_balance=False
        )
        return structs.replace(
            pool,
            allow=allow,
            replace_drifted_nodes=None,
            max_node_age=None,
            repair_after=None,
            handle_interruptions=None,
            return_to_preferred_groups=None,
        )

    lifecycle = replace(
        settings.lifecycle,
        replace_drifted_nodes=False,
        max_node_age=0,
        repair_after=0,
        handle_interruptions=False,
        return_to_preferred_groups=False,
    )
    return with_pools(replace(settings, lifecycle=lifecycle), strict)
