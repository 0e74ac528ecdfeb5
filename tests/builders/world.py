"""A cluster with the real loop on it, and ways to read its plans."""

from collections import Counter

from autoscaler.cluster import keys
from autoscaler.control.notes import Act
from autoscaler.sandbox import manifests
from autoscaler.sandbox.api import timestamp
from autoscaler.sandbox.sandbox import Sandbox
from nodegroups.testing import VirtualClock
from tests.builders.cloud import GivenCloud
from tests.builders.things import GPU, HOUR, GivenGroup, GivenNode, GivenPod, group, settings

_UNSCHEDULABLE = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}


def grown(plan):
    return {grow.group: grow.nodes for grow in plan.grow}


def removed(plan):
    return {remove.node for remove in plan.remove}


def unneeded(plan):
    return set(plan.memory.unneeded_since)


class World(Sandbox):
    """Takes groups, nodes, pods, manifests and lists of them, and flags as keywords."""

    def __init__(self, *things, **flags):
        clock = VirtualClock()
        self.notes = []
        self.deleted = []
        """The machines that the loop had deleted, in order. A machine is named as its node."""
        self.watchers = []
        """Each is called with no arguments before every step of `run`."""
        self._crushed, self._checked, self._pod_count = [], None, Counter()
        super().__init__(GivenCloud(clock, self._on_delete), clock, settings(**flags), self.notes.append)
        self.groups = self.cloud.given
        self.add(*things)

    # Changing it

    def add(self, *things):
        for thing in things:
            if isinstance(thing, GivenGroup):
                self.groups[thing.spec.name] = thing
                self.add_group(thing.spec)
                self.kubelets.sync_nodes()
            elif isinstance(thing, GivenNode):
                self._add_node(thing)
            elif isinstance(thing, GivenPod):
                self._add_pod(thing, "")
            elif isinstance(thing, dict):
                self.api.put(thing)
            else:
                self.add(*thing)
        return self

    def bind(self, node, *pods):
        """Start these pods on a node."""
        for given in pods:
            if isinstance(given, GivenPod):
                self._add_pod(given, node)
            else:
                self.bind(node, *given)

    def scale(self, app, replicas):
        self.api.edit("ReplicaSet", f"default/{app}", lambda m: m["spec"].update(replicas=replicas))

    def clear(self, node):
        """End a node's pods for good."""
        for gone in self.api.pods_on(node):
            self._count_replica(f"{gone.namespace}/{gone.traits.owner_name}", -1)
            self.api.delete("Pod", gone.key)

    def configure(self, **flags):
        self.settings = settings(self.settings, **flags)

    def edit_node(self, name, *, labels=(), annotations=None, ready=None, **rest):
        """`rest` has amounts (`cpu`, `memory`, `gpus`) and fields of the spec (`taints`, `unschedulable`)."""
        names = {"cpu": "cpu", "memory": "memory", "gpus": GPU}
        amounts = {names[key]: str(rest.pop(key)) for key in names.keys() & rest.keys()}

        def change(manifest):
            manifest["metadata"]["labels"].update(labels)
            if annotations is not None:  # a value of None removes one
                merged = manifest["metadata"].get("annotations", {}) | annotations
                manifest["metadata"]["annotations"] = {k: v for k, v in merged.items() if v is not None}
            manifest["spec"].update(rest)
            manifest["status"]["capacity"].update(amounts)
            manifest["status"]["allocatable"].update(amounts)
            if ready is not None:
                manifest["status"]["conditions"] = [{"type": "Ready", "status": str(ready)}]

        assert self.api.edit("Node", name, change), f"there is no node {name}"

    # Running it

    def plan(self, after=0):
        """The loop's next plan, which it also begins to carry out. Nothing else in the cluster moves."""
        self.clock.sleep(after)
        before = self.loop.plan
        for _ in range(100):
            due = self.loop.step()
            if self.loop.plan is not before:
                self._check_promises()
                return self.loop.plan
            self.clock.sleep(max(due - self.clock.now(), 0.01))
        raise AssertionError("the loop made no plan")

    def run(self, seconds):
        super().run(seconds)
        self._check_promises()
        return self

    def run_until(self, condition, within=HOUR, step=1):
        """Returns how long it took."""
        start = self.clock.now()
        while not condition():
            assert self.clock.now() - start < within, "it never came to that"
            self.run(step)
        return self.clock.now() - start

    def settle_cluster(self):
        self._check_promises()
        super().settle_cluster()
        for watcher in self.watchers:
            watcher()

    # Reading it

    @property
    def sizes(self):
        return {name: self.cloud.target(name) for name in self.groups}

    @property
    def created(self):
        """The size of each created group, by its machine type, zone and capacity type."""
        origins = ((each.origin, each.target) for each in self.cloud.groups.values() if each.origin)
        sizes = Counter()
        for origin, size in origins:
            sizes[origin.machine_type, origin.zone, origin.capacity_type.value] += size
        return dict(sizes)

    @property
    def launches(self):
        """By group, how many machines were ever asked for."""
        return dict(self.cloud.launches)

    @property
    def nodes(self):
        return set(self.api.objects["Node"])

    @property
    def pending(self):
        return set(self.api.truth.unbound)

    @property
    def warnings(self):
        return [str(note) for note in self.told(Act.WARN)]

    def told(self, act):
        return [note for note in self.notes if note.act is act]

    def taints(self, name):
        return {taint["key"] for taint in self.api.objects["Node"][name]["spec"].get("taints", ())}

    def cordoned(self, name):
        return self.api.objects["Node"][name]["spec"].get("unschedulable", False)

    def _add_node(self, given):
        name, born = given.name, self.clock.now() - given.age
        if given.group is None:
            self.api.put(
                {"kind": "Node", "metadata": {"name": name, "labels": {keys.HOSTNAME: name}}} | _bare()
            )
            self.edit_node(name, cpu=4, memory="16Gi", ready=True, providerID=f"metal:///{name}")
        else:
            if given.group not in self.groups:
                self.add(group(given.group))
            held = self.cloud.group(given.group)
            self.cloud.launch(held, name)
            held.target += 1
            held.members[-1].created = held.members[-1].boots_at = born
            self.kubelets.sync_nodes()
        self.api.edit("Node", name, lambda m: m["metadata"].update(creationTimestamp=timestamp(born)))
        self.edit_node(name, **given.changes)
        self.bind(name, *given.pods)

    def _add_pod(self, given, node):
        app, born = given.app, timestamp(self.clock.now() - given.age)
        self._pod_count[app] += 1
        meta = {"name": given.name or f"{app}-p{self._pod_count[app]}", "namespace": given.namespace}
        if given.owner:
            meta["ownerReferences"] = [{"kind": given.owner, "name": app, "controller": True}]
            self._add_owner(given)
        status = {"conditions": [_UNSCHEDULABLE], "nominatedNodeName": given.nominated}
        if node:
            status = {
                "phase": "Running",
                "startTime": born,
                "conditions": [{"type": "Ready", "status": "True"}],
            }
        self.api.put(
            {
                "kind": "Pod",
                "metadata": given.template["metadata"] | meta | {"creationTimestamp": born},
                "spec": given.template["spec"] | {"nodeName": node},
                "status": status,
            }
        )

    def _add_owner(self, given):
        meta = {"name": given.app, "namespace": given.namespace}
        if given.owner == "ReplicaSet":
            if not self._count_replica(f"{given.namespace}/{given.app}", +1):
                self.api.put(manifests.replica_set(given.app, 1, given.template) | {"metadata": meta})
        elif given.owner in self.api.truth.replicas:
            self.api.put({"kind": given.owner, "metadata": meta})

    def _count_replica(self, key, more):
        return self.api.edit(
            "ReplicaSet", key, lambda m: m["spec"].update(replicas=m["spec"]["replicas"] + more)
        )

    def _on_delete(self, machine):
        self.deleted.append(machine)
        truth, now = self.api.truth, self.clock.now()
        held = self.api.pods_on(machine)
        self._crushed += [p.key for p in held if not (p.is_daemon_or_mirror or truth.is_stuck(p, now))]

    def _check_promises(self):
        assert not self._crushed, f"a machine was deleted under {self._crushed}"
        assert not self.cloud.unnamed_victims, "the cloud was left to pick a victim"
        if self._loop and (plan := self._loop.plan) and plan is not self._checked:
            self._checked, seen = plan, self._loop.snapshot
            waiting = {key for key, p in seen.unbound.items() if p.unschedulable and p.deleted is None}
            served = {key for grow in plan.grow for key in grow.pods}
            assert not waiting - served - plan.pending.keys(), "a pending pod has no reason"
            assert not seen.nodes.keys() - removed(plan) - plan.kept.keys(), "a node that stays has no reason"


def _bare():
    return {"spec": {}, "status": {"capacity": {"pods": "110"}, "allocatable": {"pods": "110"}}}
