"""An API server in memory: the loop's `Cluster` in the sandbox."""

import copy
import itertools
from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime

from autoscaler.cluster.budgets import Allowances
from autoscaler.cluster.kinds import load
from autoscaler.cluster.pods import Pod
from autoscaler.cluster.snapshot import Snapshot
from autoscaler.control.nominations import set_nomination
from autoscaler.control.ports import Manifest, News
from nodegroups import Clock, CloudError, Throttled


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(int(seconds), UTC).isoformat()


def key_of(manifest: Manifest) -> str:
    meta = manifest["metadata"]
    return "/".join(filter(None, [meta.get("namespace"), meta["name"]]))


class SimulatedApi:
    """Stored manifests are never changed in place: `put` a changed copy."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.objects: dict[str, dict[str, Manifest]] = defaultdict(dict)
        self.truth = Snapshot()
        """Always up to date, unlike the loop's own."""
        self.watching = True
        """While False, the loop hears of no change."""
        self.fresh = True
        """What the loop is told of its view."""
        self._unsent: list[tuple[Manifest, bool]] = []
        self._serial = itertools.count(1)

    def put(self, manifest: Manifest) -> Manifest:
        born = {"uid": f"uid-{next(self._serial)}", "creationTimestamp": timestamp(self._clock.now())}
        manifest = manifest | {"metadata": born | manifest["metadata"]}
        self.objects[manifest["kind"]][key_of(manifest)] = manifest
        self._changed(manifest, removed=False)
        return manifest

    def edit(self, kind: str, key: str, change: Callable[[Manifest], object]) -> bool:
        """Store a changed copy, unless the object is gone or `change` returns False."""
        if (
            key not in self.objects[kind]
            or change(manifest := copy.deepcopy(self.objects[kind][key])) is False
        ):
            return False
        self.put(manifest)
        return True

    def delete(self, kind: str, key: str) -> None:
        if manifest := self.objects[kind].pop(key, None):
            self._changed(manifest, removed=True)

    def terminate(self, pod: Pod, grace: int) -> None:
        deadline = timestamp(self._clock.now() + grace)
        self.edit(
            "Pod", pod.key, lambda manifest: manifest["metadata"].setdefault("deletionTimestamp", deadline)
        )

    def reconnect(self) -> None:
        """Offer every object again, to a loop that has just started."""
        self._unsent = [(manifest, False) for table in self.objects.values() for manifest in table.values()]

    def sync(self, snapshot: Snapshot) -> News:
        waiting = {key for key, pod in snapshot.unbound.items() if pod.unschedulable}
        if self.watching:
            for manifest, removed in self._unsent:
                load(snapshot, manifest, removed=removed)
            self._unsent = []
            snapshot.settle()
        return News(
            self.fresh, any(pod.unschedulable and key not in waiting for key, pod in snapshot.unbound.items())
        )

    def update_node(self, name: str, edit: Callable[[Manifest], bool]) -> bool:
        return self.edit("Node", name, edit)

    def pods_on(self, node: str) -> list[Pod]:
        return self.truth.pods_on(node)

    def evict(self, pod: Pod, grace: int) -> None:
        current = self.truth.pods.get(pod.key)
        if current is None or current.uid != pod.uid:
            return
        exempt = current.phase == "Pending" or current.deleted is not None
        budgets = [] if exempt else Allowances(self.truth.budgets.values()).covering(current)
        if len(budgets) > 1:
            raise CloudError("This pod has more than one PodDisruptionBudget")
        for budget in budgets:
            if current.ready or not budget.frees_unready:
                if (left := budget.allowed - 1) < 0:
                    raise Throttled("Cannot evict pod as it would violate the pod's disruption budget.")
                manifest = self.objects["PodDisruptionBudget"][budget.key]
                self.put(manifest | {"status": manifest["status"] | {"disruptionsAllowed": left}})
        self.terminate(current, grace)

    def nominate(self, pod: Pod, node: str) -> None:
        self.edit("Pod", pod.key, lambda manifest: set_nomination(manifest, pod.uid, node))

    def write_config_map(self, name: str, data: dict[str, str]) -> None:
        self.put({"kind": "ConfigMap", "metadata": {"name": name, "namespace": "kube-system"}, "data": data})

    def _changed(self, manifest: Manifest, *, removed: bool) -> None:
        load(self.truth, manifest, removed=removed)
        self._unsent.append((manifest, removed))
