"""An API server in memory: the loop's `Cluster` in the sandbox."""

import copy
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import lru_cache

from autoscaler.cluster.budgets import RemainingPdbs
from autoscaler.cluster.deletion_costs import deletion_cost_patch
from autoscaler.cluster.deployments import Deployment, RestartRecord, restart_patch
from autoscaler.cluster.kind import Kind
from autoscaler.cluster.kinds import KINDS, kind_of, load
from autoscaler.cluster.nominations import set_nomination
from autoscaler.cluster.pod_group_refs import PodGroupRef
from autoscaler.cluster.pods import Pod
from autoscaler.cluster.scalables import Reference
from autoscaler.cluster.snapshot import Snapshot
from autoscaler.control.ports import Manifest, News, NewsCollector
from nodegroups import Clock, CloudError, Conflict, Throttled

Owner = tuple[str, str]
"""A controller's kind and key."""
# No change to one of these gives a pending pod a place.
_BYSTANDERS = (
    "Deployment",
    "ReplicaSet",
    "StatefulSet",
    "Job",
    "DaemonSet",
    "PodDisruptionBudget",
    "ConfigMap",
    "PodTemplate",
    "ProvisioningRequest",
    "CapacityBuffer",
    "CapacityQuota",
)
_CLAIM_STATUSES = ("resourceClaimStatuses", "extendedResourceClaimStatus")


@lru_cache(maxsize=16)
def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(int(seconds), UTC).isoformat()


def key_of(manifest: Manifest) -> str:
    meta = manifest["metadata"]
    return "/".join(filter(None, [meta.get("namespace"), meta["name"]]))


def table_of(manifest: Manifest) -> str:
    """Its kind, with the API group where several share that name: `PodGroup.scheduling.volcano.sh`."""
    name: str = manifest["kind"]
    kind = kind_of(manifest["apiVersion"], name) if "apiVersion" in manifest else None
    return kind.name if kind else name


def in_state(pod: Manifest, **status: object) -> Manifest:
    """A pod with a new status, but for the names of its claims."""
    kept = {key: value for key, value in pod.get("status", {}).items() if key in _CLAIM_STATUSES}
    return pod | {"status": kept | status}


def owner_of(pod: Pod) -> Owner:
    return pod.traits.owner_kind, f"{pod.namespace}/{pod.traits.owner_name}"


class SimulatedApi:
    """An API server in memory, and the loop's `Cluster` in the sandbox.

    Stored manifests are never changed in place: `put` a changed copy.
    """

    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.objects: dict[str, dict[str, Manifest]] = defaultdict(dict)
        """By `table_of` and key."""
        self.unsimulated: dict[Reference, Manifest] = {}
        """Workloads that can only be read."""
        self.truth = Snapshot()
        """Always up to date, unlike the loop's own."""
        self.watching = True
        """While False, the loop hears of no change."""
        self.fresh = True
        """What the loop is told of its view."""
        self.revision = self.openings = self.bindings = 0
        """How many changes there have been: in all, that may have made room, and that bound a pod."""
        self.owned: dict[Owner, dict[str, Pod]] = defaultdict(dict)
        self.replicas: Counter[Owner] = Counter()
        """How many of those are not terminating."""
        self.stirred: dict[Owner, None] = {}
        """The controllers that have changed, or whose pods have, since they were last taken from here."""
        self.succeeded: Counter[Owner] = Counter()
        self.finished_members: Counter[PodGroupRef] = Counter()
        """The pods that have succeeded, until their PodGroup's status counts them."""
        self.evictions = 0
        """Without those of pods that go with their node."""
        self.unsettled: dict[str, Pod] = {}
        """The pods that a kubelet has to start or to end."""
        self._by_labels: dict[tuple[object, ...], dict[str, Pod]] = defaultdict(dict)
        self._staying: Counter[tuple[tuple[object, ...], bool]] = Counter()
        """By labels and readiness."""
        self._unsent: dict[tuple[str, str], tuple[Manifest, bool]] = {}
        self._serial = itertools.count(1)

    def put(self, manifest: Manifest) -> Manifest:
        born = {"uid": f"uid-{next(self._serial)}", "creationTimestamp": timestamp(self.clock.now())}
        manifest = manifest | {"metadata": born | manifest["metadata"]}
        self.objects[table_of(manifest)][key_of(manifest)] = manifest
        self._changed(manifest, removed=False)
        return manifest

    def apply(self, manifest: Manifest) -> None:
        """Like `put`, but it keeps the fields that others have set."""
        self.put(_merged(self.objects[table_of(manifest)].get(key_of(manifest), {}), manifest))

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
        deadline = timestamp(self.clock.now() + grace)
        if manifest := self.objects["Pod"].get(pod.key):
            deletion = {"deletionTimestamp": deadline, "deletionGracePeriodSeconds": grace}
            meta = manifest["metadata"]
            is_sooner = grace < meta.get("deletionGracePeriodSeconds", grace)
            self.put(manifest | {"metadata": meta | deletion if is_sooner else deletion | meta})

    def succeed(self, pod: Pod) -> None:
        self.succeeded[owner_of(pod)] += 1
        if pod.traits.pod_group:
            self.finished_members[pod.traits.pod_group] += 1
        self.delete("Pod", pod.key)

    def labelled(self, selects: Callable[[Pod], bool]) -> Iterator[Pod]:
        """`selects` must read only labels and the namespace: it is asked once for pods that share those."""
        for alike in self._by_labels.values():
            if selects(next(iter(alike.values()))):
                yield from alike.values()

    def headcount(self, selects: Callable[[Pod], bool]) -> tuple[int, int]:
        """How many of the `labelled` pods are not terminating, and how many of those are ready."""
        found = [key for key, alike in self._by_labels.items() if selects(next(iter(alike.values())))]
        ready, unready = (sum(self._staying[key, each] for key in found) for each in (True, False))
        return ready + unready, ready

    def reconnect(self) -> None:
        """Offer every object again, to a loop that has just started."""
        self._unsent = {
            (kind, key): (each, False) for kind, table in self.objects.items() for key, each in table.items()
        }

    def sync(self, snapshot: Snapshot) -> News:
        collector = NewsCollector()
        if self.watching and self._unsent:
            for (kind, key), (manifest, removed) in self._unsent.items():
                pod, node = snapshot.pods.get(key), snapshot.nodes.get(key)
                watched = KINDS.get(kind)
                table = watched.table(snapshot) if watched and watched.wakes else {}
                old = table.get(key)
                load(snapshot, manifest, removed=removed)
                collector.other(old, table.get(key))
                if kind == "Pod" and (new := snapshot.unbound.get(key)):
                    collector.pod(pod, new)
                elif kind == "Node" and not removed:
                    collector.node(node, snapshot.nodes[key])
            self._unsent = {}
            snapshot.settle()
        return collector.news(self.fresh)

    def update_node(self, name: str, edit: Callable[[Manifest], bool]) -> bool:
        return self.edit("Node", name, edit)

    def update_object(self, kind: Kind, key: str, edit: Callable[[Manifest], bool]) -> bool:
        return self.edit(kind.name, key, edit)

    update_status = update_object

    def delete_object(self, kind: Kind, key: str, uid: str) -> None:
        if (found := self.objects[kind.name].get(key)) and found["metadata"].get("uid") == uid:
            self.delete(kind.name, key)

    def pods_on(self, node: str) -> list[Pod]:
        return self.truth.pods_on(node)

    def evict(self, pod: Pod, grace: int) -> None:
        current = self.truth.pods.get(pod.key)
        if current is None or current.uid != pod.uid:
            return
        exempt = current.phase == "Pending" or current.deleted is not None
        budgets = [] if exempt else RemainingPdbs(self.truth.budgets.values()).covering(current)
        if len(budgets) > 1:
            raise CloudError("This pod has more than one PodDisruptionBudget")
        for budget in budgets:
            if current.ready or not budget.frees_unready:
                if (left := budget.allowed - 1) < 0:
                    raise Throttled("Cannot evict pod as it would violate the pod's disruption budget.")
                manifest = self.objects["PodDisruptionBudget"][budget.key]
                self.put(manifest | {"status": manifest["status"] | {"disruptionsAllowed": left}})
        self.evictions += not current.is_daemon_or_mirror and current.deleted is None
        self.terminate(current, grace)

    def delete_pod(self, pod: Pod, grace: int) -> None:
        if (current := self.truth.pods.get(pod.key)) and current.uid == pod.uid:
            self.evictions += current.deleted is None
            self.terminate(current, grace)

    def restart(self, deployment: Deployment, pod: Pod, record: RestartRecord) -> None:
        current = self.truth.deployments.get(deployment.key)
        if current is None or current.generation != deployment.generation:
            raise Conflict(f"Deployment {deployment.key} has changed")
        patched = _merged(self.objects["Deployment"][deployment.key], restart_patch(deployment, record))
        self.put(_merged(patched, {"metadata": {"generation": current.generation + 1}}))
        self.evictions += 1

    def nominate(self, pod: Pod, node: str) -> None:
        self.edit("Pod", pod.key, lambda manifest: set_nomination(manifest, pod.uid, node))

    def set_deletion_cost(self, pod: Pod, cost: int | None) -> None:
        manifest = self.objects["Pod"].get(pod.key)
        if manifest and (patch := deletion_cost_patch(manifest, pod.uid, cost)):
            notes = (manifest["metadata"].get("annotations") or {}) | patch["metadata"]["annotations"]
            kept = {key: value for key, value in notes.items() if value is not None}
            self.put(manifest | {"metadata": manifest["metadata"] | {"annotations": kept}})

    def read_object(self, reference: Reference) -> Manifest | None:
        return self.unsimulated.get(reference) or self.objects[reference.kind].get(reference.key)

    def write_pod_template(self, key: str, edit: Callable[[Manifest], bool]) -> None:
        namespace, _, name = key.partition("/")
        new = {"kind": "PodTemplate", "metadata": {"name": name, "namespace": namespace}}
        edit(manifest := copy.deepcopy(self.objects["PodTemplate"].get(key, new)))
        manifest["metadata"]["generation"] = manifest["metadata"].get("generation", 0) + 1
        self.put(manifest)

    def write_config_map(self, name: str, data: dict[str, str]) -> None:
        self.put({"kind": "ConfigMap", "metadata": {"name": name, "namespace": "kube-system"}, "data": data})

    def _changed(self, manifest: Manifest, *, removed: bool) -> None:
        kind, key = table_of(manifest), key_of(manifest)
        old = self.truth.pods.get(key)
        load(self.truth, manifest, removed=removed)
        self._unsent[kind, key] = manifest, removed
        self.revision += 1
        if kind == "Pod":
            self._reindex(old, self.truth.pods.get(key))
        elif kind in _BYSTANDERS:
            self.stirred[kind, key] = None
        else:
            self.openings += 1

    def _reindex(self, old: Pod | None, new: Pod | None) -> None:
        if old:
            self.stirred[owner_of(old)] = None
            self.replicas[owner_of(old)] -= old.deleted is None
            self.unsettled.pop(old.key, None)
            del self.owned[owner_of(old)][old.key], self._by_labels[likeness := _likeness(old)][old.key]
            self._staying[likeness, old.ready] -= old.deleted is None
            if not self._by_labels[likeness]:
                del self._by_labels[likeness], self._staying[likeness, True], self._staying[likeness, False]
            self.openings += (old.node or old.nominated) not in ("", new and (new.node or new.nominated))
        if new:
            self.stirred[owner_of(new)] = None
            self.replicas[owner_of(new)] += new.deleted is None
            likeness = _likeness(new)
            self.owned[owner_of(new)][new.key] = self._by_labels[likeness][new.key] = new
            self._staying[likeness, new.ready] += new.deleted is None
            if new.deleted is not None or (new.node and new.phase == "Pending"):
                self.unsettled[new.key] = new
            self.bindings += bool(new.node and not (old and old.node))


def _merged(old: Manifest, patch: Manifest) -> Manifest:
    return old | {k: _merged(old.get(k) or {}, v) if isinstance(v, dict) else v for k, v in patch.items()}


def _likeness(pod: Pod) -> tuple[object, ...]:
    return pod.namespace, *pod.labels.items()
