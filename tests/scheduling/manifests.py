"""Objects as the API server would serve them, and a simulation made of them."""

from datetime import UTC, datetime

import numpy as np

from autoscaler.cluster.keys import HOSTNAME, ZONE
from autoscaler.cluster.kinds import load
from autoscaler.cluster.snapshot import Snapshot
from autoscaler.scheduling.filters import Demand
from autoscaler.scheduling.simulation import Simulation

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
DRIVER = "disks.example.com"


def timestamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def thing(kind, name, metadata=None, **fields):
    return {"kind": kind, "metadata": {"name": name, **(metadata or {})}, **fields}


def node(name, *, zone=None, labels=None, offers=None, status=None, **spec):
    labels = {HOSTNAME: name} | ({ZONE: zone} if zone else {}) | (labels or {})
    offers = {"cpu": "4", "memory": "8Gi", "pods": "32"} | (offers or {})
    status = {"capacity": offers, "allocatable": offers, **(status or {})}
    return thing("Node", name, {"labels": labels}, spec=spec, status=status)


def container(requests=None, *, name="main", **fields):
    return {"name": name, "image": "pause", "resources": {"requests": requests or {}}, **fields}


def pod(name="new", *, on="", asks=None, labels=None, namespace="default", meta=None, status=None, **spec):
    meta = {"namespace": namespace, "uid": name, "labels": labels or {}, **(meta or {})}
    spec = {"nodeName": on, "containers": [container(asks)], **spec}
    return thing("Pod", name, meta, spec=spec, status=status or {})


def terminating():
    return {"deletionTimestamp": timestamp(0)}


def expression(key, operator, *values):
    return {"key": key, "operator": operator, "values": list(values)}


def any_of(*terms):
    """A node selector, from one list of expressions for each term."""
    return {"nodeSelectorTerms": [{"matchExpressions": list(term)} for term in terms]}


def term(key, app, **fields):
    return {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}, **fields}


def near(*terms):
    return {"podAffinity": {REQUIRED: list(terms)}}


def apart(*terms):
    return {"podAntiAffinity": {REQUIRED: list(terms)}}


def spread(key, app, **fields):
    return term(key, app, **{"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", **fields})


def mounting(*claims):
    return [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims]


def storage_class(name, provisioner=DRIVER, **fields):
    fields = {"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer", **fields}
    return thing("StorageClass", name, **fields)


def claim(name, *, size="1Gi", meta=None, status=None, **spec):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}, **spec}
    meta = {"namespace": "default", **(meta or {})}
    return thing("PersistentVolumeClaim", name, meta, spec=spec, status=status or {})


def volume(name, *, size="1Gi", labels=None, phase="Available", source=None, **spec):
    source = source or {"csi": {"driver": DRIVER, "volumeHandle": name}}
    spec = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": size}, **source, **spec}
    return thing("PersistentVolume", name, {"labels": labels or {}}, spec=spec, status={"phase": phase})


def bound(name, *, mode="ReadWriteOnce", **fields):
    """A claim and its volume."""
    done = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    reference = {"namespace": "default", "name": name}
    return [
        claim(name, meta=done, volumeName=name, accessModes=[mode]),
        volume(name, phase="Bound", claimRef=reference, accessModes=[mode], **fields),
    ]


def attach_limits(node_name, limits):
    drivers = [{"name": d, "nodeID": node_name, "allocatable": {"count": n}} for d, n in limits.items()]
    return thing("CSINode", node_name, spec={"drivers": drivers})


def attachment(volume_name, node_name, attacher=DRIVER):
    spec = {"attacher": attacher, "nodeName": node_name, "source": {"persistentVolumeName": volume_name}}
    return thing("VolumeAttachment", f"{volume_name}-{node_name}", spec=spec)


def budget(name, selector, allowed, *, namespace="default", disrupted=()):
    status = {"disruptionsAllowed": allowed, "disruptedPods": dict.fromkeys(disrupted, timestamp(0))}
    meta = {"namespace": namespace}
    return thing("PodDisruptionBudget", name, meta, spec={"selector": selector}, status=status)


def snapshot_of(manifests):
    snapshot = Snapshot()
    for manifest in manifests:
        load(snapshot, manifest)
    snapshot.settle()
    return snapshot


def feasible_nodes(sim, pod):
    return {sim.node(row).name for row in Demand(sim, pod).feasible(np.flatnonzero(sim.alive))}


def hosts(*manifests):
    """The nodes that the pod named `new` may go to."""
    snapshot = snapshot_of(manifests)
    return feasible_nodes(Simulation(snapshot), snapshot.pods["default/new"])
