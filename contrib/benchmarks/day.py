"""A day in eight minutes, under the real kube-scheduler and ReplicaSet controller.

Usage, from the repository's root:
    python -m contrib.benchmarks.day [OPTION...] SEED... [-- FLAG...]

Each of the `services` workloads rises and falls on a curve of its own. The ratio is the day's price over that
of a fleet which is at the bound at every moment. Each FLAG goes to our autoscaler, after the usual ones.
docs/performance.md has the method.
"""

import math
from functools import partial
from itertools import pairwise
from random import Random

from contrib.benchmarks import runs
from contrib.benchmarks.trial import Failed, trial
from contrib.benchmarks.workloads import services

STEPS, STEP_SECONDS, START_SECONDS = 24, 20, 120
COLUMNS = {
    "ratio": ("Price over the bound", "{:.2f}"),
    "pods_added": ("Pods added", "{:.0f}"),
    "pods_moved": ("Pods moved", "{:.0f}"),
    "pod_seconds_pending": ("Pod-seconds pending", "{:.0f}"),
}


def steps(seed):
    """The workloads at the start and at each step. Both ends are night, at about a third of the peak."""
    random = Random(seed)
    shifts = {app: random.gauss(0, 2) for app in services(random)}

    def at(step, app):
        curve = 0.65 - 0.35 * math.cos(2 * math.pi * (step + shifts[app]) / STEPS)
        return app._replace(replicas=max(2, round(app.replicas * (curve * random.uniform(0.92, 1.08)))))

    return [[at(step, app) for app in shifts] for step in range(STEPS + 1)]


def pods_added(day):
    changes = (zip(before, after, strict=True) for before, after in pairwise(day))
    return sum(max(0, new.replicas - old.replicas) for step in changes for old, new in step)


def measure(length, run):
    night, *later = day = steps(run.seed)[: length + 1]
    first, paid, least, waited, ratios = sum(app.replicas for app in night), 0, 0, 0, []
    with trial(run, night) as cluster:
        bounds = [cluster.bound(apps) for apps in later]
        if not any(look.running == first for look, _ in cluster.looks(START_SECONDS)):
            raise Failed(f"the night's pods do not all run after {START_SECONDS} s")
        seen = cluster.look().pods
        expected = len(seen) + pods_added(day)
        for apps, bound in zip(later, bounds, strict=True):
            cluster.resize(apps)
            for look, seconds in cluster.looks(STEP_SECONDS):
                seen |= look.pods
                paid += look.price * seconds
                least += bound * seconds
                waited += look.pending * seconds
            ratios.append(round(look.price / bound, 2))
    return {
        "ratio": round(paid / least, 3),
        "pods_added": pods_added(day),
        "pods_moved": len(seen) - expected,
        "pod_seconds_pending": round(waited),
        "ratio_at_each_step": ratios,
    }


def main():
    parser = runs.parser_for(__doc__, who="cost,calm,karpenter,ca")
    add = parser.add_argument
    add("--steps", type=runs.count, default=STEPS, metavar="N", help=f"stop after so many of the {STEPS}")
    add("seeds", nargs="+", type=int, metavar="SEED")
    arguments = runs.parse(parser)
    name = "day" if arguments.steps >= STEPS else f"first {arguments.steps} steps"
    workloads = [(name, seed) for seed in arguments.seeds]
    runs.compare(arguments, workloads, partial(measure, arguments.steps), COLUMNS)


if __name__ == "__main__":
    main()
