"""Time and price of one plan for a pool that may buy 800 machine types in 3 zones, on demand and spot.

Usage, from the repository's root: python -m contrib.benchmarks.catalogue [--nodes=5000] [CASE...]

Time is processor time, of one observation and one plan once the catalogue has been read. A price is over the
bound of `workloads.py`. It exits with 1 if a case misses its target.
"""

import argparse
import gc
import sys
import time
from collections import Counter
from dataclasses import replace
from random import Random

import msgspec

from autoscaler.cluster.keys import CAPACITY_TYPE, HOSTNAME
from autoscaler.cluster.kinds import load
from autoscaler.control.created_groups import patterns_in_use
from autoscaler.control.gate import Gate
from autoscaler.control.observer import Observer
from autoscaler.planning.model import Memory, Situation
from autoscaler.planning.planner import make_plan
from autoscaler.planning.settings import Config
from autoscaler.sandbox import manifests
from contrib.benchmarks import workloads
from contrib.benchmarks.machine_types import machine_types
from contrib.benchmarks.planner import UNSCHEDULABLE, Case, Cluster, outcome, processor_time

TYPES, SEEDS = 800, (1, 2, 3)
MOST_OVER_BOUND, MOST_DEARER, MOST_SLOWER = 1.03, 1.01, 2
MOST_IF_SPREAD = 1.1  # what the usual spotSpreadCost allows
MARKETS = {"on demand": ["on-demand"], "with spot": ["on-demand", "spot"]}


class Pool(Cluster):
    """A cluster whose groups are in one pool, which has a pattern if it is given types."""

    def __init__(self, case, nodes, types, market, **keys):
        super().__init__(case, nodes)
        self.cloud.machine_types = machine_types(types)
        requirement = {"key": CAPACITY_TYPE, "operator": "In", "values": MARKETS[market]}
        pool = {"name": "any", "groups": ["g*"], **keys}
        pool |= {"pattern": "g0", "requirements": [requirement]} if types else {}
        self._settings = replace(
            self.settings(), config=msgspec.convert({"version": 1, "pools": [pool]}, Config)
        )
        gate = Gate(self.provider)
        gate.use_patterns(patterns_in_use(self._settings, self.snapshot, ()))
        gate.refresh()
        self.observer, self.memory = Observer(gate, self.snapshot, lambda _: None), Memory()
        self.observer.observe(self._settings, self.clock.now())

    def deploy(self, apps):
        agent = manifests.pod_template("agent", f"{workloads.DAEMON_MILLI}m", f"{workloads.DAEMON_MIB}Mi")
        load(self.snapshot, manifests.daemon_set("agent", agent))
        for app in apps:
            template = manifests.pod_template(app.name, f"{app.milli}m", f"{app.mib}Mi")
            if app.one_to_a_node:
                terms = [{"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": app.name}}}]
                apart = {"requiredDuringSchedulingIgnoredDuringExecution": terms}
                template["spec"]["affinity"] = {"podAntiAffinity": apart}
            for _ in range(app.replicas):
                self.add_pod(template, UNSCHEDULABLE)
        self.snapshot.settle()

    def tick(self):
        """Its time and its plan."""
        gc.collect()
        began, now = time.process_time(), self.clock.now()
        self.fleet = self.observer.with_offerings(self.observer.observe(self._settings, now), now)
        situation = Situation(
            snapshot=self.snapshot,
            fleet=self.fleet,
            memory=self.memory,
            settings=self._settings,
            now=now,
            random=Random(0),
            work_limit=processor_time,
        )
        plan = make_plan(situation)
        self.memory = plan.memory
        return time.process_time() - began, plan


def services(pods, seed):
    """Those of `workloads.py`, scaled to so many pods."""
    apps = workloads.services(Random(seed))
    total = sum(app.replicas for app in apps)
    apps = [app._replace(replicas=max(1, app.replicas * pods // total)) for app in apps]
    return [apps[0]._replace(replicas=pods - sum(app.replicas for app in apps[1:])), *apps[1:]]


def buy(apps, types, market, **keys):
    """The seconds, the price, and a description of what one plan buys for them in an empty cluster."""
    cluster = Pool(Case(groups=1), 0, types, market, groups=[], **keys)
    cluster.deploy(apps)
    seconds, plan = cluster.tick()
    if plan.pending:
        sys.exit(f"{len(plan.pending)} pods stay pending: {next(iter(plan.pending.values()))}")
    bought = {cluster.fleet.groups[grow.group].offering(): grow for grow in plan.grow}
    price = sum(offering.price.hourly * grow.nodes for offering, grow in bought.items())
    on_type = Counter(
        (key.rpartition("-")[0], o.machine_type) for o, g in bought.items() if o.spot for key in g.pods
    )
    replicas = {f"default/{app.name}": app.replicas for app in apps}
    crowded = sum(pods > (replicas[app] + 1) // 2 for (app, _), pods in on_type.items())
    spread = f", {crowded} of {len(apps)} workloads mostly on one spot type" if on_type else ""
    return seconds, price, f"{outcome(plan)} in {len(bought)} groups{spread}"


def bound(apps, market, is_spread):
    """Each type counts once, at the price of its cheapest zone."""
    offered = {}
    for kind in machine_types(TYPES):
        found = kind.cpu, kind.memory_gib, kind.spot_price if "spot" in MARKETS[market] else kind.price
        offered[kind.name] = min(found, offered.get(kind.name, found))
    return workloads.lower_bound(apps, offered.values(), spread=is_spread)


def pending(pods, most_seconds, seeds):
    """Spot is bought both ways, since spreading it has a bound of its own."""
    for seed in seeds:
        apps = services(pods, seed)
        for market, keys in (("on demand", {}), ("with spot", {"spotSpreadCost": 0}), ("with spot", {})):
            seconds, price, what = buy(apps, TYPES, market, **keys)
            is_spread = market == "with spot" and not keys
            ratio = price / bound(apps, market, is_spread)
            name = f"{pods} pods, seed {seed}, {market}{', spread' * is_spread}"
            yield (
                name,
                seconds,
                f"{ratio:.3f} of the bound; {what}",
                seconds < most_seconds and ratio <= MOST_OVER_BOUND,
            )


def idle(nodes):
    """The least of three later ticks, beside the same cluster and pool without a pattern."""
    times = []
    for types in (0, TYPES):
        cluster = Pool(Case(), nodes, types, "with spot")
        first, *later = (cluster.tick()[0] for _ in range(4))
        times.append(min(later))
    ratio = times[1] / times[0]
    yield (
        "an idle tick",
        times[1],
        f"{ratio:.1f} times that without; the first took {first:.2f} s",
        ratio <= MOST_SLOWER,
    )


def consolidation(nodes):
    seconds, plan = Pool(Case(underused=True), nodes, TYPES, "with spot").tick()
    yield "consolidation", seconds, outcome(plan), seconds < 5


def burst(nodes):
    """The planner's own bound knows nothing of zones or of spreading, so only one way is held to 3% of it."""
    for keys, most in (({"spotSpreadCost": 0}, MOST_OVER_BOUND), ({}, MOST_IF_SPREAD)):
        seconds, plan = Pool(Case(burst=True), nodes, TYPES, "with spot", **keys).tick()
        found = plan.grow[0].reason.chosen_by
        what = f"{found.price / found.bound:.3f} of its own bound; {outcome(plan)} in {len(plan.grow)} groups"
        name = f"the burst of planner.py{'' if keys else ', spread'}"
        yield name, seconds, what, seconds < 5 and found.price <= most * found.bound


def larger():
    for seed in SEEDS:
        for market in MARKETS:
            runs = [buy(services(300, seed), types, market) for types in (50, 200, 400, TYPES)]
            prices = [price for _, price, _ in runs]
            worst = max(price / min(prices[:number]) for number, price in enumerate(prices) if number)
            what = f"at most {worst:.3f} of a smaller one's; " + ", ".join(f"{price:.3f}" for price in prices)
            yield f"50 to {TYPES} types, seed {seed}, {market}", runs[-1][0], what, worst <= MOST_DEARER


CASES = {
    "300-pods": lambda _: pending(300, 1, SEEDS),
    "30000-pods": lambda _: pending(30_000, 5, SEEDS[:1]),
    "burst": burst,
    "idle": idle,
    "consolidation": consolidation,
    "larger": lambda _: larger(),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--nodes", type=int, default=5000, help="for burst, idle and consolidation")
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    arguments = parser.parse_args()
    missed = False
    for case in arguments.cases or CASES:
        for name, seconds, what, is_met in CASES[case](arguments.nodes):
            print(f"{name:<40}{seconds:6.2f} s  {what}{'' if is_met else '  MISSED'}", flush=True)
            missed |= not is_met
    sys.exit(missed)


if __name__ == "__main__":
    main()
