"""Settings, groups, nodes, pods and other objects, each with sensible defaults."""

import zlib
from dataclasses import dataclass, field, fields, is_dataclass, replace

from autoscaler.cluster import keys
from autoscaler.planning.settings import Settings
from autoscaler.sandbox import manifests
from nodegroups.testing import GroupSpec

MINUTE, HOUR = 60, 3600
GPU = "nvidia.com/gpu"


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
