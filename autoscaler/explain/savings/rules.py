"""Finds the scheduling rules that keep pods off cheaper room, and gives the cluster without them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
from msgspec import structs

from autoscaler.cluster import keys, wire
from autoscaler.cluster.nodes import Node
from autoscaler.cluster.pods import Pod
from autoscaler.cluster.resources import CPU, is_device
from autoscaler.cluster.selectors import ANY_NODE, equal_to, tolerates
from autoscaler.cluster.snapshot import Ints
from autoscaler.explain.cluster_copy import ClusterCopy
from autoscaler.explain.savings.holds import Hold, Holds, workload_of
from autoscaler.explain.savings.stage import Stage
from autoscaler.planning import reasons
from autoscaler.planning.disruption import Rescheduler
from autoscaler.planning.reasons import Reason
from autoscaler.scheduling.filters import Demand, Filter

_ON_PODS = {"InterPodAffinity": "affinity or anti-affinity", "PodTopologySpread": "topology spread"}
_SELECTOR, _TAINTS, _VOLUMES = "NodeAffinity", "TaintToleration", ("VolumeBinding", "VolumeZone")
# Taints that no workload should be told to tolerate.
_SYSTEM_TAINTS = ("node.kubernetes.io/", "node-role.kubernetes.io/", "CriticalAddonsOnly", keys.HARD_TAINT)
_WORKLOADS_TRIED, _PODS_TRIED = 300, 10


def rules_on_pods(stage: Stage) -> Holds:
    """Affinity, anti-affinity and spread."""
    return _Search(stage, on_nodes=False).holds()


def rules_on_nodes(stage: Stage) -> Holds:
    """Node selectors, taints and pinned volumes, with any `rules_on_pods` that must yield too."""
    holds = _Search(stage, on_nodes=True).holds()
    is_new = any(not isinstance(hold.reason, reasons.KeptApart) for own in holds.values() for hold in own)
    return holds if is_new else {}


def without_rules(stage: Stage, holds: Holds) -> Stage:
    snapshot = ClusterCopy(stage.snapshot, stage.fleet, {}).snapshot
    for hold in (hold for own in holds.values() for hold in own):
        pod = snapshot.pods[hold.pod]
        snapshot.set_pod(pod.key, _without(pod, hold.reason, snapshot.nodes[pod.node]))
    snapshot.settle()
    return replace(stage, snapshot=snapshot)


def _without(pod: Pod, rule: Reason, node: Node) -> Pod:
    match rule:
        case reasons.KeptApart():
            shape = replace(pod.shape, affinity=(), anti_affinity=(), spread=())
        case reasons.SelectsNodes():
            shape = replace(pod.shape, nodes=frozenset({equal_to(_platform(node))}))
        case reasons.KeptOffByTaint():
            shape = replace(
                pod.shape, tolerations=pod.shape.tolerations | {wire.Toleration(rule.taint, "Exists")}
            )
        case _:
            return structs.replace(pod, claims=(), ephemeral_claims={})
    return structs.replace(pod, shape=shape)


def _platform(node: Node) -> dict[str, str]:
    """What an image is built for. No pod is taken to run on another."""
    return {key: node.labels[key] for key in (keys.OS, keys.ARCH) if key in node.labels}


class _Search:
    """Tries some pods of each workload, from the lightest nodes up, for one that its rules leave no room."""

    def __init__(self, stage: Stage, *, on_nodes: bool) -> None:
        self._stage, self._on_nodes, self._situation = stage, on_nodes, stage.situation()
        self._sim, self._ready = self._situation.sim, Rescheduler(self._situation, ()).ready
        self._liftable = {*_ON_PODS, *((_SELECTOR, _TAINTS, *_VOLUMES) if on_nodes else ())}
        self._has_taints = any(stage.snapshot.nodes[name].taints for name in stage.fleet.prices)

    def holds(self) -> Holds:
        holds: Holds = defaultdict(list)
        for workload, pods in islice(self._workloads().items(), _WORKLOADS_TRIED):
            rules = next(filter(None, map(self._binding, pods[:_PODS_TRIED])), ())
            for pod in pods:
                holds[pod.node] += (self._hold(workload, pod, rule) for rule in rules)
        return {name: own for name, own in holds.items() if own}

    def _workloads(self) -> dict[str, list[Pod]]:
        snapshot, found = self._stage.snapshot, defaultdict(list)
        load = snapshot.requested[:, snapshot.resources.index(CPU)]
        for name in sorted(self._stage.fleet.prices, key=lambda name: load[snapshot.rows[name]]):
            for pod in snapshot.pods_on(name):
                is_confined = self._has_taints or pod.claims or pod.shape.nodes != ANY_NODE
                if pod.needs_eviction and (pod.shape.topology_keys or (self._on_nodes and is_confined)):
                    found[workload_of(pod)].append(pod)
        return found

    def _hold(self, workload: str, pod: Pod, rule: Reason) -> Hold:
        """`rule` was found for a pod of the workload. The one for a volume names that pod's claim."""
        subjects: dict[type[Reason], str] = {
            reasons.SelectsNodes: f"the node selector of {workload}",
            reasons.NoRoomElsewhere: f"the volumes of {workload}",
        }
        if isinstance(rule, reasons.KeptOffByTaint):
            return Hold(f"taint {rule.taint}", rule, pod.key)
        return Hold(subjects.get(type(rule), workload), rule, pod.key)

    def _binding(self, pod: Pod) -> list[Reason]:
        """The fewest rules that would open a node with room to it. Empty if one is open already."""
        sim, row = self._sim, self._stage.snapshot.rows[pod.node]
        with sim.trial():
            sim.set_leaving(row)
            sim.unplace(pod, row)
            demand, rows = Demand(sim, pod), np.setdiff1d(self._ready, [row])
            for each in demand.filters:
                if len(rows) and each.plugin not in self._liftable:
                    rows = rows[each.passes(demand, rows)]
            if demand.volumes.problem:
                return []
            liftable = [each for each in demand.filters if each.plugin in self._liftable]
            fails = np.array([~each.passes(demand, rows) for each in liftable if len(rows)], bool)
            for index in np.argsort(fails.sum(axis=0), kind="stable") if fails.size else ():
                failed = [each for each, fail in zip(liftable, fails[:, index], strict=True) if fail]
                rules = [rule for each in failed for rule in self._rules(pod, each, rows[[index]])]
                if all(rules):
                    return list({str(rule): rule for rule in rules if rule}.values())
        return [reasons.SelectsNodes(pod.key)] if self._selects_only_dear_types(pod) else []

    def _rules(self, pod: Pod, failed: Filter, rows: Ints) -> Iterator[Reason | None]:
        """What this filter has against the one node of `rows`. None for what should not be changed."""
        own, host = self._stage.snapshot.nodes[pod.node], self._sim.node(rows[0])
        is_alike = _platform(host) == _platform(own) and not (host.gpu_resources or _needs_devices(pod))
        if failed.plugin in _ON_PODS:
            yield reasons.KeptApart(pod.key, _ON_PODS[failed.plugin])
        elif failed.plugin in _VOLUMES:
            yield reasons.NoRoomElsewhere(pod.key, self._sim.mounts.obstacle(pod, rows))
        elif not (is_alike and host.name in self._stage.fleet.prices):
            yield None
        elif failed.plugin == _SELECTOR:
            yield reasons.SelectsNodes(pod.key)
        else:
            for key in sorted(each.key for each in host.taints if not tolerates(pod.shape.tolerations, each)):
                yield None if key.startswith(_SYSTEM_TAINTS) else reasons.KeptOffByTaint(pod.key, key)

    def _selects_only_dear_types(self, pod: Pod) -> bool:
        """Whether its selector rules out every cheaper offering that is otherwise like its node."""
        stage, sim = self._stage, self._sim
        if not self._on_nodes or pod.shape.nodes == ANY_NODE or _needs_devices(pod):
            return False
        own, price = stage.snapshot.nodes[pod.node], stage.fleet.prices[pod.node].hourly
        rows = [
            sim.template_nodes[each.template_node]
            for group in stage.fleet.groups.values()
            for each in group.offerings
            if each.price.hourly < price
            and (each.node.taints, _platform(each.node)) == (own.taints, _platform(own))
        ]
        return bool(rows) and not sim.columns.matching(pod.shape.nodes)[rows].any()


def _needs_devices(pod: Pod) -> bool:
    return bool(pod.device_claims) or any(map(is_device, pod.shape.amounts))
