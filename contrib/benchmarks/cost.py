"""The hourly price of the fleet that the autoscaler ends up with under the real kube-scheduler.

Usage, from the repository's root:
    python -m contrib.benchmarks.cost [--until-running] [--types=N] WORKLOAD[:SEED]... [-- FLAG...]

WORKLOAD is services or batch. Each run prints one line once the fleet has settled, and one more after every
workload is halved. A ratio is the fleet's price over a bound that no packing can beat. Each FLAG goes to the
autoscaler, after the usual ones. The control plane is that of the cluster tests. With --types, a pool with a
pattern buys among so many types of `machine_types.py`, on demand and in one zone, in place of 18 groups.
"""

import argparse
import io
import json
import signal
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path
from random import Random
from types import MappingProxyType
from typing import NamedTuple

import highspy

from contrib.benchmarks.machine_types import machine_types
from nodegroups.testing import GroupSpec
from providers.clusterapi.mock import ClusterCloud
from tests.cluster.control_plane import ControlPlane
from tests.cluster.machines import machines
from tests.cluster.running import Autoscaler
from tests.cluster.workloads import HOST, NODES, daemon, pods, resize, until, workload

QUIET_SECONDS, LIMIT_SECONDS = 45, 480
BOOT_SECONDS, WARM_UP_SECONDS = 3, 1
DAEMON_MILLI, DAEMON_MIB, MAX_PODS = 200, 256, 110
TYPE = "node.kubernetes.io/instance-type"
FLAGS = """--cloud-provider=clusterapi --leader-elect=false --address=127.0.0.1:0 --explain-port=0
    --scan-interval=1s
    --scale-down-unneeded-time=3s --scale-down-delay-after-add=2s --scale-down-delay-after-delete=1s
    --scale-down-delay-after-failure=2s --node-delete-delay-after-taint=1s
    --unremovable-node-recheck-timeout=2s --kube-client-qps=200 --kube-client-burst=400 --expander=price
    --consolidation-enabled --consolidation-validation-time=2s --disruption-budget=100%"""

# Three families, each priced in proportion to size.
CATALOGUE = {
    (name := f"{family}{cores}"): GroupSpec(
        name,
        cpu=cores,
        memory_gib=cores * gib,
        price=round(cores * price, 3),
        max_size=500,
        boot_time=BOOT_SECONDS,
        labels={TYPE: name},
    )
    for family, gib, price in (("c", 2, 0.0425), ("m", 4, 0.048), ("r", 8, 0.063))
    for cores in (2, 4, 8, 16, 32, 64)
}
PATTERN = GroupSpec("pattern", max_size=0, boot_time=BOOT_SECONDS)
ONE_ZONE = {"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["zone-a"]}
POOL = {"name": "any", "pattern": "*/pattern", "requirements": [ONE_ZONE]}

# (millicores, MiB): how often. The commonest shapes without a GPU in the pod list of alibaba/clusterdata,
# cluster-trace-gpu-v2023 (Weng et al., "Beware of Fragmentation", USENIX ATC 2023).
BATCH_SHAPES = {
    (12500, 57344): 364,
    (32000, 49152): 284,
    (8000, 30517): 163,
    (15400, 51200): 120,
    (16500, 51200): 95,
}


class App(NamedTuple):
    name: str
    replicas: int
    milli: int
    mib: int
    one_to_a_node: bool = False


def services(random):
    apps = []
    for number in range(24):
        milli = random.choice([250, 500, 500, 1000, 1000, 2000, 3000])
        replicas = random.choice([2, 4, 6, 10, 20, 30])
        apps.append(App(f"svc{number}", replicas, milli, milli * random.choice([1, 2, 2, 4, 4, 8, 12])))
    return apps + [App(f"apart{number}", 4, 1000, 2048, one_to_a_node=True) for number in range(2)]


def batch(random):
    drawn = random.choices(list(BATCH_SHAPES), list(BATCH_SHAPES.values()), k=120)
    return [App(f"job{number}", drawn.count(shape), *shape) for number, shape in enumerate(BATCH_SHAPES)]


WORKLOADS = {"services": services, "batch": batch}


def lower_bound(apps, offered):
    """The linear programme in which pods and nodes can be split. It shares no code with the autoscaler.

    `offered` has the cores, GiB and price of each machine.
    """
    worthwhile = []
    for cores, gib, price in sorted(offered, key=lambda each: each[2]):
        if not any(other[0] >= cores and other[1] >= gib for other in worthwhile):
            worthwhile.append((cores, gib, price))
    lp = highspy.Highs()
    lp.silent()
    lp.setOptionValue("threads", 1)  # one process has one pool of threads, and the autoscaler asks for this
    shares = {app: [] for app in apps}
    for cores, gib, price in worthwhile:
        nodes = lp.addVariable(obj=price)
        milli, mib = cores * 1000 - DAEMON_MILLI, gib * 1024 - DAEMON_MIB
        here = {app: lp.addVariable() for app in apps if app.milli <= milli and app.mib <= mib}
        for app, share in here.items():
            shares[app].append(share)
            lp.addConstr(
                share <= (1 if app.one_to_a_node else min(milli // app.milli, mib // app.mib)) * nodes
            )
        if here:
            lp.addConstr(sum(app.milli * share for app, share in here.items()) <= milli * nodes)
            lp.addConstr(sum(app.mib * share for app, share in here.items()) <= mib * nodes)
            lp.addConstr(sum(here.values()) <= (MAX_PODS - 1) * nodes)
    for app in apps:
        lp.addConstr(sum(shares[app]) >= app.replicas)
    lp.minimize()
    return lp.getObjectiveValue()


def app_pods(api):
    return [pod for pod in pods(api) if pod["metadata"]["labels"]["app"] != "agent"]


def deploy(api, apps):
    daemon(api, "agent", f"{DAEMON_MILLI}m", f"{DAEMON_MIB}Mi")
    for app in apps:
        term = {"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": app.name}}}
        apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
        workload(
            api,
            app.name,
            app.replicas,
            f"{app.milli}m",
            f"{app.mib}Mi",
            affinity=apart if app.one_to_a_node else {},
        )
    until(lambda: len(app_pods(api)), sum(app.replicas for app in apps), 120)


def settle(api, loop, apps, offered, quiet):
    """Watch until every pod runs and no node has come or gone for `quiet` seconds."""
    total, bound, began = (
        sum(app.replicas for app in apps),
        lower_bound(apps, offered.values()),
        time.monotonic(),
    )
    before = {pod["metadata"]["uid"] for pod in app_pods(api)}
    seen, state, changed, first = set(before), None, began, {}
    while True:
        current, now = app_pods(api), time.monotonic()
        seen |= {pod["metadata"]["uid"] for pod in current}
        running = sum(pod["status"]["phase"] == "Running" for pod in current)
        fleet = {node["metadata"]["name"]: node["metadata"]["labels"][TYPE] for node in api.items(NODES)}
        ratio = round(sum(offered[name][2] for name in fleet.values()) / bound, 3)
        complete = running == len(current) == total
        if complete and not first:
            first = {"all_running_s": round(now - began), "ratio_then": ratio}
        if fleet != state or not complete:
            state, changed = fleet, now
        if (
            (complete and now - changed >= quiet)
            or now - began > LIMIT_SECONDS
            or loop.process.poll() is not None
        ):
            break
        time.sleep(1)
    last = {"settled_s": round(changed - began), "ratio_settled": ratio} if quiet else {}
    counts = {"pods": total, "running": running, "nodes": len(fleet), "pods_moved": len(seen - before)}
    return counts | {"bound": round(bound, 2)} | first | last


def selling(kinds):
    """The class of a mock cloud that has these machine types."""

    class Cloud(ClusterCloud):
        sold = MappingProxyType(
            {k.name: {"cpu": k.cpu, "memory": f"{k.memory_gib}Gi", "price": k.price} for k in kinds}
        )

    return Cloud


def run(name, apps, flags, *, until_running, types=0):
    kinds = machine_types(types, "a", spot=False) if types else CATALOGUE.values()
    offered = {kind.name: (kind.cpu, kind.memory_gib, kind.price) for kind in kinds}
    groups, cloud = ([PATTERN], selling(kinds)) if types else (kinds, ClusterCloud)
    with (
        tempfile.TemporaryDirectory() as folder,
        ControlPlane() as plane,
        machines(plane, groups, WARM_UP_SECONDS, cloud) as (kubelets, _),
    ):
        api = plane.client
        if types:
            (config := Path(folder, "config.yaml")).write_text(json.dumps({"version": 1, "pools": [POOL]}))
            flags = [f"--config={config}", *flags]
        deploy(api, apps)
        with Autoscaler("run", f"--kubeconfig={plane.kubeconfig}", *FLAGS.split(), *flags) as loop:
            for phase in ("grow",) if until_running else ("grow", "halve"):
                if phase == "halve":
                    apps = [app._replace(replicas=app.replicas // 2) for app in apps]
                    for app in apps:
                        resize(api, app.name, app.replicas)
                figures = settle(api, loop, apps, offered, 0 if until_running else QUIET_SECONDS)
                if kubelets.casualties or loop.process.poll() is not None or "ratio_then" not in figures:
                    sys.exit(
                        f"{loop.log}\n{name} failed: {figures}; pods lost undrained: {kubelets.casualties}"
                    )
                yield {"workload": name, "types": len(offered), "phase": phase} | figures


def named_workload(text):
    name, _, seed = text.partition(":")
    if name not in WORKLOADS or not (seed or "1").isdecimal():
        raise argparse.ArgumentTypeError(
            f"{text!r} is not services or batch, with an optional seed as in batch:2"
        )
    return text, WORKLOADS[name](Random(int(seed or 1)))


def main():
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that no server is left behind
    words = sys.argv[1:]
    own = words.index("--") if "--" in words else len(words)
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--until-running", action="store_true", help="stop as soon as all pods run")
    parser.add_argument("--types", type=int, default=0, metavar="N", help="buy from a catalogue of so many")
    parser.add_argument("workloads", nargs="+", type=named_workload, metavar="WORKLOAD[:SEED]")
    arguments, out = parser.parse_args(words[:own]), sys.stdout
    with redirect_stdout(io.StringIO()):  # `Autoscaler` prints its log on the way out
        for name, apps in arguments.workloads:
            for figures in run(
                name, apps, words[own + 1 :], until_running=arguments.until_running, types=arguments.types
            ):
                print(json.dumps(figures), file=out, flush=True)


if __name__ == "__main__":
    main()
