"""Asks a real kube-scheduler about pods, without letting it bind any but those labelled `may-bind`.

An extender on loopback hears which nodes passed the filters, and then rejects them all. Each question gets
a new scheduler, started after the last write: it fills its cache before it schedules, so nothing can lag.
"""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import msgspec

from autoscaler.cluster.kind import key_of
from autoscaler.cluster.kinds import KINDS
from autoscaler.cluster.snapshot import Snapshot
from nodegroups import Conflict
from tests.cluster.control_plane import ControlPlane

# Pods come before the claims that they own.
ORDER = (
    *("Namespace", "Node", "Pod", "PersistentVolumeClaim", "PersistentVolume", "PodDisruptionBudget"),
    *("StorageClass", "CSINode", "CSIDriver", "CSIStorageCapacity", "VolumeAttachment"),
)


class Hearing(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        key = "{namespace}/{name}".format(**asked["Pod"]["metadata"])
        answer = {}
        if self.path == "/filter" and "may-bind" in asked["Pod"]["metadata"].get("labels", ()):
            answer = {"NodeNames": asked["NodeNames"]}
        elif self.path == "/filter":
            self.server.heard.setdefault(key, set(asked["NodeNames"]))
            answer = {"NodeNames": [], "FailedAndUnresolvableNodes": dict.fromkeys(asked["NodeNames"], "no")}
        elif key not in self.server.heard:  # a pod may preempt once
            self.server.heard[key] = asked["NodeNameToMetaVictims"]
            answer = {"NodeNameToMetaVictims": asked["NodeNameToMetaVictims"]}
        with suppress(ConnectionError):  # the scheduler is killed while it retries
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass


class Referee(ControlPlane):
    kinds = ORDER
    tried = frozenset({"Unschedulable", "SchedulingGated"})

    def __init__(self, *api_server_flags):
        # Without these two plugins, a pod may state its own priority and overhead.
        flags = ["--disable-admission-plugins=Priority,RuntimeClass", "--delete-collection-workers=4"]
        super().__init__(controllers=(), api_server_flags=[*flags, *api_server_flags])

    def stage(self, manifests):
        """Replace the cluster with this one, and return it as the API server serves it, in JSON by kind."""
        self._clear()
        self._uids = {}
        with ThreadPoolExecutor(4) as pool:
            for kind in self.kinds:
                list(pool.map(self._create, (each for each in manifests if each["kind"] == kind)))
        return self.served()

    def served(self):
        return {
            kind: [bytes(raw) for raw in self.client.items(KINDS[kind].path, msgspec.Raw)]
            for kind in self.kinds
        }

    @contextmanager
    def scheduling(self, *flags):
        """Run until every pending pod was tried. Yields what the extender first heard of each, by key.

        That is a set of feasible nodes, or else the candidates for preemption by node.
        """
        with ThreadingHTTPServer(("127.0.0.1", 0), Hearing) as server:
            server.heard = {}
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            config = self._config(server.server_port)
            self._spawn("kube-scheduler", f"--config={config}", "--secure-port=0", *flags)
            try:
                self.wait_for(self._all_tried)
                yield server.heard
            finally:
                self.kill("kube-scheduler")
                server.shutdown()

    def wait_for(self, condition, interval=0.25):
        deadline = time.monotonic() + 300
        while not (result := condition()):
            alive = self.processes["kube-scheduler"].poll() is None and time.monotonic() < deadline
            assert alive, (self.folder / "kube-scheduler.log").read_text()[-2000:]
            time.sleep(interval)
        return result

    def _all_tried(self):
        pods = self.client.items(
            "/api/v1/pods", KINDS["Pod"].wire, params={"fieldSelector": "spec.nodeName="}
        )
        reasons = [{c.reason for c in pod.status.conditions} for pod in pods]
        return all(each & self.tried for each in reasons)

    def _config(self, port):
        extender = {"urlPrefix": f"http://127.0.0.1:{port}", "nodeCacheCapable": True, "httpTimeout": "2m"}
        config = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": str(self.kubeconfig), "qps": 2000, "burst": 2000},
            "leaderElection": {"leaderElect": False},
            "percentageOfNodesToScore": 100,
            "extenders": [extender | {"filterVerb": "filter", "preemptVerb": "preempt"}],
        }
        path = self.folder / "scheduler.json"
        path.write_text(json.dumps(config))
        return path

    def _create(self, manifest):
        meta = dict(manifest["metadata"])
        collection = _collection(manifest["kind"], meta)
        path, alias = f"{collection}/{meta['name']}", meta.pop("uid", None)
        if doomed := meta.pop("deletionTimestamp", None):
            meta["finalizers"] = [] if manifest["kind"] == "Pod" else ["example.com/hold"]
        meta["ownerReferences"] = [o | {"uid": self._uids[o["uid"]]} for o in meta.get("ownerReferences", ())]
        if manifest["kind"] == "Namespace":  # it cannot be deleted without the controllers
            with suppress(Conflict):
                self.client.post(collection, manifest)
            self.client.patch(path, manifest)
            return
        self._uids[alias] = self.client.post(collection, manifest | {"metadata": meta})["metadata"]["uid"]
        if manifest.get("status") and manifest["kind"] != "Node":
            self.client.patch(f"{path}/status", {"status": manifest["status"]})
        if doomed:
            self.client.delete(path)

    def _clear(self):
        for kind in self.kinds[1:]:
            found = [item["metadata"] for item in self.client.items(KINDS[kind].path)]
            for meta in found:
                if meta.get("finalizers"):
                    path = f"{_collection(kind, meta)}/{meta['name']}"
                    self.client.patch(path, {"metadata": {"finalizers": None}})
            for collection in {_collection(kind, meta) for meta in found}:
                self.client.delete(collection, {"gracePeriodSeconds": 0})


class DeviceReferee(Referee):
    """One that serves `resource.k8s.io` with the features that are alpha in 1.34 and on in 1.36."""

    kinds = (*ORDER[:3], "DeviceClass", "ResourceSlice", "ResourceClaimTemplate", "ResourceClaim")
    tried = Referee.tried | {"SchedulerError"}  # as when a selector fails

    def __init__(self):
        super().__init__(self.gates(sharing=True), "--runtime-config=resource.k8s.io/v1alpha3=true")

    @staticmethod
    def gates(*, sharing):
        names = [
            "PartitionableDevices",
            "DeviceTaints",
            "ExtendedResource",
            *["ConsumableCapacity"] * sharing,
        ]
        return "--feature-gates=" + ",".join(f"DRA{name}=true" for name in names)

    def failures(self):
        """What the scheduler says of each pod on which it gave up with an error, by key."""
        return {
            "{namespace}/{name}".format(**pod["metadata"]): condition["message"]
            for pod in self.client.items("/api/v1/pods")
            for condition in pod["status"].get("conditions", ())
            if condition.get("reason") == "SchedulerError"
        }

    def release(self, key):
        """Lift a pod's scheduling gate, and tell whether the running scheduler binds it."""
        path = "/api/v1/namespaces/{}/pods/{}".format(*key.split("/"))
        self.client.patch(path, {"spec": {"schedulingGates": None}})

        def outcome():
            pod = self.client.get(path)
            reasons = {condition.get("reason") for condition in pod["status"]["conditions"]}
            return (
                pod if pod["spec"].get("nodeName") or reasons & (self.tried - {"SchedulingGated"}) else None
            )

        bound = bool(self.wait_for(outcome, 0.01)["spec"].get("nodeName"))
        if not bound:  # or it would be tried again, out of turn
            self.client.delete(path, {"gracePeriodSeconds": 0})
        return bound

    def _create(self, manifest):
        if users := manifest.get("status", {}).get("reservedFor"):
            users = [user | {"uid": self._uids[user["uid"]]} for user in users]
            manifest = manifest | {"status": manifest["status"] | {"reservedFor": users}}
        super()._create(manifest)


def _collection(kind, meta):
    root, _, plural = KINDS[kind].path.rpartition("/")
    return f"{root}/namespaces/{meta['namespace']}/{plural}" if "namespace" in meta else f"{root}/{plural}"


def decoded(served):
    """A snapshot of what `stage` returned, decoded as the watches decode it."""
    snapshot = Snapshot()
    for name, bodies in served.items():
        kind = KINDS[name]
        for body in bodies:
            item = msgspec.json.decode(body, type=kind.wire)
            kind.store(snapshot, key_of(item), kind.decode(item))
    snapshot.settle()
    return snapshot
