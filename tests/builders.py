"""Short ways to set up a cluster and run the real loop on it, on a virtual clock.

    world = World(group("web", cpu=4), node("n1", pod(cpu=1)), pods(3, cpu=3), max_nodes_total=5)
    assert grown(world.plan()) == {"web": 2}  # one plan, while the cluster stands still
    assert world.run(HOUR).sizes == {"web": 3}  # with the scheduler, controllers and kubelets at work

After every plan, a `World` checks the promises that must always hold.
"""

import zlib
from collections import Counter
from dataclasses import dataclass, field, fields, is_dataclass, replace

from autoscaler.cluster import keys
from autoscaler.control.notes import Act
from autoscaler.planning.settings import Settings
from autoscaler.sandbox import manifests
from autoscaler.sandbox.api import timestamp
from autoscaler.sandbox.sandbox import Sandbox
from nodegroups import DriverProvider, NodeTemplate
from nodegroups.testing import GroupSpec, MemoryCloud, VirtualClock
from nodegroups.testing._memory import GPU_LABEL, MemoryDriver

MINUTE, HOUR = 60, 3600
GPU = "nvidia.com/gpu"
_UNSCHEDULABLE = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}


def settings(base=None, **flags):
    """Each keyword is a flag's name, whichever part of the settings holds it."""

    def apply(part):
        values = {f.name: getattr(part, f.name) for f in fields(part)}
        nested = {name: apply(value) for name, value in values.items() if is_dataclass(value)}
        return replace(part, **nested | {name: flags.pop(name) for name in values.keys() & flags.keys()})

    result = apply(base or Settings())
    assert not flags, f"no such settings: {sorted(flags)}"
    return result


@dataclass
class GivenGroup:
    spec: GroupSpec
    options: dict
    declares: dict | None
    really: dict
    status: dict = field(default_factory=dict)


def group(name="web", *, options=(), declares=(), really=(), **spec):
    """4 cpu and 16 GiB, 0 to 10 nodes, unless `spec` gives other fields of a `GroupSpec`.

    `declares` and `really` give fields of a `NodeTemplate`: the first changes only what the cloud says (None:
    it says nothing), the second only what nodes register. Change them later through `world.groups[name]`.
    """
    declared = None if declares is None else dict(declares)
    return GivenGroup(GroupSpec(name, **spec), dict(options), declared, dict(really))


@dataclass
class GivenNode:
    name: str
    pods: tuple
    group: str | None
    age: float
    changes: dict


def node(name, *pods, group="web", age=HOUR, **changes):
    """One more machine of a group, or with None a node of no group. `changes` are those of `edit_node`."""
    return GivenNode(name, pods, group, age, changes)


@dataclass
class GivenPod:
    name: str | None
    app: str
    owner: str | None
    template: dict
    namespace: str
    age: float
    nominated: str


def pod(name=None, *, app=None, owner="ReplicaSet", namespace="default", age=0, nominated="", **template):
    """Pending, unless given to `node`. It is labelled `app`; a ReplicaSet of that name replaces it."""
    app = app or name or f"app{zlib.crc32(repr(template).encode()):x}"
    return GivenPod(name, app, owner, pod_template(app, **template), namespace, age, nominated)


def pods(number, app=None, **arguments):
    return [pod(app=app, **arguments) for _ in range(number)]


def pod_template(app, *, cpu=1, memory=0, gpus=0, labels=(), annotations=(), **spec):
    """`spec` has fields of the pod's spec as the API spells them, such as `nodeSelector`."""
    template = manifests.pod_template(app, str(cpu), str(memory), **spec)
    template["metadata"] = {"labels": {"app": app, **dict(labels)}, "annotations": dict(annotations)}
    if gpus:
        template["spec"]["containers"][0]["resources"]["requests"][GPU] = gpus
    return template


def daemon_set(name="agent", **template):
    """Its pods appear once the world runs."""
    return manifests.daemon_set(name, pod_template(name, **template))


def budget(app, *, allows=None, namespace="default", **spec):
    """With `allows` it starts at that many disruptions and never recovers; else give `minAvailable`."""
    manifest = manifests.budget(app, **spec)
    manifest["metadata"]["namespace"] = namespace
    return manifest if allows is None else manifest | {"status": {"disruptionsAllowed": allows}}


def config_map(name, **data):
    return {"kind": "ConfigMap", "metadata": {"name": name, "namespace": "kube-system"}, "data": data}


def taint(key, value="", effect="NoSchedule"):
    return {"key": key, "value": value, "effect": effect}


def spread(app, key=keys.ZONE, **more):
    """For `pod(**spread(...))`."""
    rule = {"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": "DoNotSchedule", **more}
    return {"topologySpreadConstraints": [rule | {"labelSelector": {"matchLabels": {"app": app}}}]}


def apart(app, key=keys.HOSTNAME):
    """For `pod(**apart(...))`."""
    term = {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}}
    return {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}


def grown(plan):
    return {grow.group: grow.nodes for grow in plan.grow}


def removed(plan):
    return {remove.node for remove in plan.remove}


def unneeded(plan):
    return set(plan.memory.unneeded_since)


def _amended(template, changes):
    """Tables are merged, and other fields replaced."""
    values = {f.name: getattr(template, f.name) for f in fields(template)}
    if "capacity" in changes:
        values["allocatable"] = {}
    merged = {k: {**values[k], **v} if isinstance(v, dict) else v for k, v in changes.items()}
    return NodeTemplate(**values | merged)


class _Driver(MemoryDriver):
    def _state(self, group_id):
        state, given = super()._state(group_id), self._cloud.given_for(group_id)
        template = (
            None if given.declares is None else state.template and _amended(state.template, given.declares)
        )
        status = replace(state.status, **given.status)
        return replace(
            state,
            template=template,
            options=dict(given.options),
            status=status,
            unfinished=group_id in self._cloud.unfinished,
        )


class _Cloud(MemoryCloud):
    def __init__(self, clock, on_delete):
        super().__init__(clock)
        self.given, self.launches, self._on_delete = {}, Counter(), on_delete
        self.unfinished = set()  # the created groups of which only parts exist

    def given_for(self, group_id):
        """A created group's nodes differ from what is declared as its pattern's do."""
        origin = self.groups[group_id].origin
        return self.given[origin.pattern if origin else group_id]

    def create_provider(self):
        return DriverProvider(_Driver(self), self.clock, gpu_label=GPU_LABEL)

    def machines(self, group_id):
        machines, really = super().machines(group_id), self.given_for(group_id).really
        if not really:
            return machines
        return [replace(m, node=m.node and _amended(m.node, really)) for m in machines]

    def resize(self, group_id, size):
        self.launches += Counter({group_id: size - self.target(group_id)}) + Counter()
        super().resize(group_id, size)

    def remove(self, group_id, member_id, *, lower_target=True):
        if lower_target:
            self._on_delete(member_id)
        super().remove(group_id, member_id, lower_target=lower_target)

    def replace(self, group_id, member_id):
        self._on_delete(member_id)
        super().replace(group_id, member_id)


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
        super().__init__(_Cloud(clock, self._on_delete), clock, settings(**flags), self.notes.append)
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
