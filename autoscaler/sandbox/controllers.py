"""The controllers of a simulated cluster: they keep replicas, DaemonSets and budgets as declared."""

import itertools
import math
from collections import defaultdict

from autoscaler.cluster.pods import Pod
from autoscaler.cluster.selectors import matches
from autoscaler.control.ports import Manifest
from autoscaler.sandbox.api import SimulatedApi
from autoscaler.scheduling.columns import NodeColumns


class Controllers:
    def __init__(self, api: SimulatedApi) -> None:
        self._api = api
        self._serial = itertools.count(1)

    def reconcile(self) -> None:
        owned: dict[tuple[str, str], list[Pod]] = defaultdict(list)
        for pod in self._api.truth.pods.values():
            owned[pod.traits.owner_kind, f"{pod.namespace}/{pod.traits.owner_name}"].append(pod)
        for key, manifest in self._api.objects["ReplicaSet"].items():
            if "template" in manifest["spec"]:
                self._keep_replicas(
                    manifest, [pod for pod in owned["ReplicaSet", key] if pod.deleted is None]
                )
        for key, manifest in self._api.objects["DaemonSet"].items():
            self._keep_daemons(
                manifest, self._api.truth.daemon_sets[key], {pod.node for pod in owned["DaemonSet", key]}
            )

    def count_budgets(self) -> None:
        """One with no `minAvailable` or `maxUnavailable` keeps the status that it was given."""
        truth = self._api.truth
        for key, manifest in list(self._api.objects["PodDisruptionBudget"].items()):
            spec, budget = manifest["spec"], truth.budgets[key]
            if not spec.keys() & {"minAvailable", "maxUnavailable"}:
                continue
            pods = [
                p
                for p in truth.pods.values()
                if p.namespace == budget.namespace and matches(budget.selector, p.labels)
            ]
            pods = [pod for pod in pods if pod.deleted is None]
            if "minAvailable" in spec:
                desired = _amount(spec["minAvailable"], len(pods))
            else:
                desired = max(0, len(pods) - _amount(spec["maxUnavailable"], len(pods)))
            healthy = sum(pod.ready for pod in pods)
            status = {
                "disruptionsAllowed": max(0, healthy - desired),
                "currentHealthy": healthy,
                "desiredHealthy": desired,
            }
            if status != manifest.get("status"):
                self._api.put(manifest | {"status": status})

    def _keep_replicas(self, owner: Manifest, pods: list[Pod]) -> None:
        wanted = owner["spec"].get("replicas", 1)
        for _ in range(wanted - len(pods)):
            self._create(owner)
        # As the real controller does: unplaced pods first, and then those that share a node with the most.
        pods, crowd = sorted(pods, key=lambda pod: -pod.created), defaultdict(list)
        for pod in pods:
            crowd[pod.node].append(pod)
        surplus = sorted(pods, key=lambda pod: (bool(pod.node), -len(crowd[pod.node])))[
            : max(0, len(pods) - wanted)
        ]
        for pod in surplus:
            self._api.terminate(pod, pod.traits.grace if pod.node else 0)

    def _keep_daemons(self, owner: Manifest, template: Pod, served: set[str]) -> None:
        columns = NodeColumns([node for name, node in self._api.truth.nodes.items() if name not in served])
        if columns.nodes:
            suited = columns.matching(template.shape.nodes) & columns.tolerated(template.shape.tolerations)
            for node, suits in zip(columns.nodes, suited, strict=True):
                if suits and node.hard_tainted is None:
                    self._create(owner, nodeName=node.name)

    def _create(self, owner: Manifest, **spec: str) -> None:
        meta, template = owner["metadata"], owner["spec"]["template"]
        identity = {
            "name": f"{meta['name']}-{next(self._serial)}",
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
