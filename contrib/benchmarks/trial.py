"""One contestant on a control plane of its own, with machines to buy and workloads to run."""

import json
import time
from contextlib import ExitStack, closing, contextmanager, redirect_stdout
from io import StringIO
from typing import NamedTuple

import msgspec

from contrib.benchmarks.machine_types import machine_types
from contrib.benchmarks.watched import WatchedClient, WatchingCloud
from contrib.benchmarks.workloads import BOOT_SECONDS, CATALOGUE, DAEMON_MIB, DAEMON_MILLI, TYPE, lower_bound
from nodegroups._clock import SystemClock
from nodegroups.testing import GroupSpec
from providers.clusterapi._api import CLUSTER_API
from tests.cluster.control_plane import ControlPlane
from tests.cluster.machines import kubelets_of
from tests.cluster.running import Autoscaler
from tests.cluster.workloads import HOST, NODES, PODS, daemon, resize, until, workload
from tests.karpenter.objects import ON_DEMAND, node_pool
from tests.kit.distributions import ROOT
from tests.offerings.scene import ONE_ZONE
from tests.real import karpenter

WARM_UP_SECONDS, LOOK_SECONDS = 1, 0.5
SHORT_WAITS = """--scan-interval=1s --scale-down-unneeded-time=3s --scale-down-delay-after-add=2s
    --scale-down-delay-after-delete=1s --scale-down-delay-after-failure=2s --node-delete-delay-after-taint=1s
    --unremovable-node-recheck-timeout=2s"""
FLAGS = f"--cloud-provider=clusterapi --leader-elect=false --address=127.0.0.1:0 {SHORT_WAITS}"
PATTERN = GroupSpec("pattern", max_size=0, boot_time=BOOT_SECONDS)
POOL = {"name": "any", "pattern": "*/pattern", "requirements": [ONE_ZONE]}
NODE_POOL = node_pool(
    ON_DEMAND,
    pattern=None,
    template={"startupTaints": [karpenter.STARTING]},
    disruption={"consolidateAfter": "3s", "budgets": [{"nodes": "100%"}]},
)


class Failed(Exception):
    """The run gives no figures."""


class _Meta(msgspec.Struct):
    name: str
    uid: str
    labels: dict[str, str]
    annotations: dict[str, str] = {}


class _Spec(msgspec.Struct, rename="camel"):
    node_name: str = ""


class _Status(msgspec.Struct):
    phase: str = ""
    conditions: list[msgspec.Raw] = []


class _Object(msgspec.Struct):
    metadata: _Meta
    spec: _Spec
    status: _Status


class Look(NamedTuple):
    """The cluster at one moment. The DaemonSet's pods are left out."""

    pods: set
    running: int
    pending: int
    nodes: set
    price: float


class Trial:
    """Made by `trial`."""

    def __init__(self, api, kinds, kubelets):
        self._api, self._kinds, self._kubelets = api, {kind.name: kind for kind in kinds}, kubelets
        self.process = None

    def bound(self, apps):
        return lower_bound(apps, [(kind.cpu, kind.memory_gib, kind.price) for kind in self._kinds.values()])

    def deploy(self, apps):
        daemon(self._api, "agent", f"{DAEMON_MILLI}m", f"{DAEMON_MIB}Mi")
        for app in apps:
            term = {"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": app.name}}}
            apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
            affinity = apart if app.one_to_a_node else {}
            workload(self._api, app.name, app.replicas, f"{app.milli}m", f"{app.mib}Mi", affinity=affinity)
        # Until the scheduler has tried them all, so that each contestant begins with the same burst.
        total = sum(app.replicas for app in apps)
        until(lambda: sum(bool(pod.status.conditions) for pod in self._api.items(PODS, _Object)), total, 180)

    def resize(self, apps):
        for app in apps:
            resize(self._api, app.name, app.replicas)

    def look(self):
        if self._kubelets.casualties:
            raise Failed(f"pods were lost undrained: {self._kubelets.casualties}")
        if self.process and self.process.poll() is not None:
            raise Failed(f"it exited with status {self.process.returncode}")
        pods = [pod for pod in self._api.items(PODS, _Object) if pod.metadata.labels["app"] != "agent"]
        nodes = [node.metadata for node in self._api.items(NODES, _Object)]
        return Look(
            pods={pod.metadata.uid for pod in pods},
            running=sum(pod.status.phase == "Running" for pod in pods),
            pending=sum(not pod.spec.node_name for pod in pods),
            nodes={node.uid for node in nodes},
            price=sum(self._kinds[node.labels[TYPE]].price for node in nodes),
        )

    def looks(self, seconds):
        """Each look in so many seconds, with the time until the next."""
        end = (looked := time.monotonic()) + seconds
        while looked < end:
            look, began = self.look(), looked
            time.sleep(min(LOOK_SECONDS, end - began))
            looked = time.monotonic()
            yield look, looked - began


@contextmanager
def trial(run, apps):
    """Starts the contestant of a `Run` once the pods of `apps` are pending, and yields the `Trial`."""
    kinds = machine_types(run.types, "a", spot=False) if run.types else list(CATALOGUE.values())
    with ExitStack() as stack:
        plane = stack.enter_context(ControlPlane())
        api = stack.enter_context(closing(WatchedClient(plane.client)))
        set_up = _for_karpenter if run.who.name == "karpenter" else _for_cluster_api
        cloud, steps, flags, env = set_up(plane, api, run, kinds)
        stack.callback(cloud.close)
        kubelets, _ = stack.enter_context(kubelets_of(api, cloud, WARM_UP_SECONDS, *steps))
        started = Trial(api, kinds, kubelets)
        started.deploy(apps)
        stack.enter_context(redirect_stdout(StringIO()))  # `Autoscaler` prints its log on the way out
        program = stack.enter_context(Autoscaler(*flags, *run.flags, command=run.who.command(), env=env))
        started.process = program.process
        try:
            yield started
            if "Observed a panic" in program.log:  # a Go controller goes on, and its fleet looks settled
                raise Failed("one of its controllers panicked")
        except Failed as error:
            error.add_note(program.log[-4000:])
            raise
        finally:
            if run.log:
                run.log.write_text(program.log)


def _for_karpenter(plane, api, run, kinds):
    env = karpenter.prepare(plane, run.who.paths()[1], kinds, BOOT_SECONDS)
    api.post(karpenter.POOLS, NODE_POOL)
    cloud = karpenter.KwokCloud(api, kinds, WARM_UP_SECONDS)
    return cloud, [cloud.follow], ["--disable-leader-election"], env


def _for_cluster_api(plane, api, run, kinds):
    def annotate_nodes():
        """As Cluster API does. The Cluster Autoscaler finds a node's Machine by these."""
        for meta in (node.metadata for node in api.items(NODES, _Object)):
            marks = {f"{CLUSTER_API}/machine": meta.name, f"{CLUSTER_API}/cluster-namespace": cloud.namespace}
            if not marks.keys() <= meta.annotations.keys():
                api.patch(f"{NODES}/{meta.name}", {"metadata": {"annotations": marks}})

    flags = [*FLAGS.split(), f"--kubeconfig={plane.kubeconfig}"]
    cloud = WatchingCloud(SystemClock(), plane.kubeconfig, kinds)
    if run.types:
        cloud.add_group(PATTERN)
        (config := plane.folder / "config.yaml").write_text(json.dumps({"version": 1, "pools": [POOL]}))
        flags.append(f"--config={config}")
    else:
        for spec in kinds:
            cloud.add_group(spec)
            # The Cluster Autoscaler would spend most of each loop on looking these up.
            no_template = {"spec": {"template": {"spec": {"infrastructureRef": None}}}}
            api.patch(cloud.path(cloud.kind, spec.name), no_template)
    return cloud, [annotate_nodes], flags, {"PYTHONPATH": str(ROOT)}  # so that ours is this checkout's
