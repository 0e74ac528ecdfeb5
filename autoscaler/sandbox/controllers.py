"""The controllers of a simulated cluster: they keep replicas, Jobs, DaemonSets and budgets as declared."""

import itertools
import math
from collections import Counter, defaultdict

from autoscaler.cluster.budgets import Budget
from autoscaler.cluster.pods import Pod
from autoscaler.cluster.selectors import matches
from autoscaler.control.ports import Manifest
from autoscaler.sandbox.api import Owner, SimulatedApi
from autoscaler.sandbox.claims import ClaimController
from autoscaler.sandbox.ephemeral import make_ephemeral_claims
from autoscaler.sandbox.gangs import VolcanoStatuses
from autoscaler.sandbox.history.controller import ReplayedPods
from autoscaler.sandbox.kueue import Kueue
from autoscaler.sandbox.rollouts import Rollouts
from autoscaler.scheduling.columns import NodeColumns


class Controllers:
    """The simulated controllers of Deployments, replicas, Jobs, DaemonSets, budgets, claims and queues."""

    def __init__(self, api: SimulatedApi) -> None:
        self._api = api
        self._serial = itertools.count(1)
        self._rollouts = Rollouts(api)
        self._claims, self._volcano = ClaimController(api), VolcanoStatuses(api)
        self.kueue, self.replayed = Kueue(api), ReplayedPods(api)
        self.revived: dict[Owner, dict[str, Manifest]] = defaultdict(dict)
        """By owner and key, pods that come back just as given here whenever they are gone."""
        self._counted = self._openings = -1

    def reconcile(self) -> None:
        api = self._api
        self.kueue.reconcile()
        self._rollouts.reconcile(api.stirred)
        stirred, api.stirred = api.stirred, {}
        self.replayed.reconcile(stirred)
        for owner in stirred:
            kind, key = owner
            for pod_key, pod in self.revived.get(owner, {}).items():
                if pod_key not in api.truth.pods:
                    api.put(pod)
            manifest = api.objects[kind].get(key, {}) if kind in ("ReplicaSet", "StatefulSet", "Job") else {}
            if "template" in (spec := manifest.get("spec", {})):
                wanted = spec.get("parallelism" if kind == "Job" else "replicas", 1)
                if "completions" in spec:
                    wanted = min(wanted, spec["completions"] - api.succeeded[owner])
                    if not wanted:
                        self._volcano.delete_group_of(key)
                if spec.get("suspend"):
                    wanted = 0
                if wanted != api.replicas[owner]:
                    pods = [pod for pod in api.owned[owner].values() if pod.deleted is None]
                    self._keep_replicas(manifest, wanted, pods)
        for key, manifest in api.objects["DaemonSet"].items():
            if ("DaemonSet", key) in stirred or self._openings != api.openings:  # as a node's change makes it
                served = {pod.node for pod in api.owned["DaemonSet", key].values()}
                self._keep_daemons(manifest, api.truth.daemon_sets[key].template, served)
        make_ephemeral_claims(api)
        self._openings = api.openings

    def follow_pods(self) -> None:
        """Claims and Volcano's statuses follow the pods that have just come or gone."""
        self._claims.reconcile()
        self._volcano.reconcile()

    def count_budgets(self) -> None:
        """One with no `minAvailable` or `maxUnavailable` keeps the status that it was given."""
        truth = self._api.truth
        if self._counted == self._api.revision:
            return
        # Deployments' status too follows the pods that have just started.
        self._rollouts.reconcile(self._api.stirred)
        for key, manifest in list(self._api.objects["PodDisruptionBudget"].items()):
            spec, budget = manifest.get("spec", {}), truth.budgets[key]
            if not spec.keys() & {"minAvailable", "maxUnavailable"}:
                continue
            pods, healthy = self._covered(budget)
            if "minAvailable" in spec:
                desired = _amount(spec["minAvailable"], pods)
            else:
                desired = max(0, pods - _amount(spec["maxUnavailable"], pods))
            status = {
                "disruptionsAllowed": max(0, healthy - desired),
                "currentHealthy": healthy,
                "desiredHealthy": desired,
            }
            if status != manifest.get("status"):
                self._api.put(manifest | {"status": status})
        self._counted = self._api.revision

    def _covered(self, budget: Budget) -> tuple[int, int]:
        return self._api.headcount(
            lambda p: p.namespace == budget.namespace and matches(budget.selector, p.labels)
        )

    def _keep_replicas(self, owner: Manifest, wanted: int, pods: list[Pod]) -> None:
        for _ in range(wanted - len(pods)):
            self._create(owner)
        if len(pods) <= wanted:
            return
        crowd = Counter(pod.node for pod in pods)

        def rank(pod: Pod) -> tuple[float, ...]:
            """The ReplicaSet controller's order. That one shuffles the pods of about the same age."""
            cost = pod.traits.deletion_cost or pod.steered_cost or 0
            return bool(pod.node), pod.phase == "Running", pod.ready, cost, -crowd[pod.node], -pod.created

        surplus = sorted(pods, key=rank)
        for pod in surplus[: len(pods) - wanted]:
            self._api.terminate(pod, pod.traits.grace if pod.node else 0)

    def _keep_daemons(self, owner: Manifest, template: Pod, served: set[str]) -> None:
        # Its pods skip the scheduler here, so one that was preempted would take the room back at once.
        waiting = self._api.truth.unbound.values()
        served |= {
            pod.nominated
            for pod in waiting
            if pod.shape.priority > template.shape.priority and not pod.steered_to
        }
        columns = NodeColumns([node for name, node in self._api.truth.nodes.items() if name not in served])
        if columns.nodes:
            suited = columns.matching(template.shape.nodes) & columns.tolerated(template.shape.tolerations)
            for node, suits in zip(columns.nodes, suited, strict=True):
                fits = all(
                    amount <= node.allocatable.get(name, 0) for name, amount in template.shape.requests
                )
                if suits and fits and node.hard_tainted is None:
                    self._create(owner, nodeName=node.name)

    def _create(self, owner: Manifest, **spec: str) -> None:
        meta, template = owner["metadata"], owner["spec"]["template"]
        names = (f"{meta['name']}-{number}" for number in self._serial)
        identity = {
            "name": next(name for name in names if f"{meta['namespace']}/{name}" not in self._api.truth.pods),
            "namespace": meta["namespace"],
            "ownerReferences": [{"kind": owner["kind"], "name": meta["name"], "controller": True}],
        }
        self._api.put(
            {
                "kind": "Pod",
                "metadata": template.get("metadata", {}) | identity,
                "spec": template["spec"] | spec,
            }
        )


def _amount(value: int | str, total: int) -> int:
    return value if isinstance(value, int) else math.ceil(int(value.removesuffix("%")) * total / 100)
