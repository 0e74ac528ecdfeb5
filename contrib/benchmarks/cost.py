"""The hourly price of the fleet that an autoscaler ends up with under the real kube-scheduler.

Usage, from the repository's root:
    python -m contrib.benchmarks.cost [OPTION...] WORKLOAD[:SEED]... [-- FLAG...]

WORKLOAD is services or batch. A run waits for the fleet to settle, halves every workload, and waits again.
A ratio is the fleet's price over a bound that no packing can beat. Each FLAG goes to our autoscaler, after
the usual ones. docs/performance.md has the method.
"""

import argparse
from random import Random

from contrib.benchmarks import runs
from contrib.benchmarks.trial import Failed, trial
from contrib.benchmarks.workloads import WORKLOADS

QUIET_SECONDS, LIMIT_SECONDS = 45, 480
COLUMNS = {
    "ratio_running": ("Once all pods run", "{:.2f}"),
    "ratio_settled": ("Settled", "{:.2f}"),
    "ratio_halved": ("Settled after halving", "{:.2f}"),
    "pods_moved": ("Pods moved in all", "{:.0f}"),
}


def settle(cluster, apps, before, quiet=QUIET_SECONDS):
    """Watch until every pod runs and no node has come or gone for `quiet` seconds.

    Returns the figures, and the pods that there are then. Those not in `before` count as moved.
    """
    total, bound = sum(app.replicas for app in apps), cluster.bound(apps)
    seen, nodes, now, changed, first = set(), None, 0.0, 0.0, {}
    for look, seconds in cluster.looks(LIMIT_SECONDS):
        seen |= look.pods
        ratio, complete = round(look.price / bound, 3), look.running == len(look.pods) == total
        if complete and not first:
            first = {"all_running_s": round(now), "ratio_then": ratio}
        if look.nodes != nodes or not complete:
            nodes, changed = look.nodes, now
        if complete and now - changed >= quiet:
            break
        now += seconds
    if not complete:  # a fleet that lacks room for some pods would seem cheap
        raise Failed(f"{look.running} of {total} pods run after {LIMIT_SECONDS} s")
    counts = {"pods": total, "nodes": len(nodes), "pods_moved": len(seen - before), "bound": round(bound, 2)}
    return counts | first | {"settled_s": round(changed), "ratio_settled": ratio}, look.pods


def measure(run):
    apps = WORKLOADS[run.workload](Random(run.seed))
    halves = [app._replace(replicas=app.replicas // 2) for app in apps]
    with trial(run, apps) as cluster:
        grown, pods = settle(cluster, apps, cluster.look().pods)
        cluster.resize(halves)
        halved, _ = settle(cluster, halves, pods)
    return {
        "ratio_running": grown["ratio_then"],
        "ratio_settled": grown["ratio_settled"],
        "ratio_halved": halved["ratio_settled"],
        "pods_moved": grown["pods_moved"] + halved["pods_moved"],
        "grown": grown,
        "halved": halved,
    }


def named_workload(text):
    name, _, seed = text.partition(":")
    if name not in WORKLOADS or not (seed or "1").isdecimal():
        raise argparse.ArgumentTypeError(
            f"{text!r} is not services or batch, with an optional seed as in batch:2"
        )
    return name, int(seed or 1)


def main():
    parser = runs.parser_for(__doc__, who="price,karpenter,ca")
    parser.add_argument("workloads", nargs="+", type=named_workload, metavar="WORKLOAD[:SEED]")
    arguments = runs.parse(parser)
    runs.compare(arguments, arguments.workloads, measure, COLUMNS)


if __name__ == "__main__":
    main()
