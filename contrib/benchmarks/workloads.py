"""What the benchmarks of price run, what they may buy, and the bound that a fleet is measured against."""

from typing import NamedTuple

import highspy

from nodegroups.testing import GroupSpec

BOOT_SECONDS = 3
DAEMON_MILLI, DAEMON_MIB, MAX_PODS = 200, 256, 110
TYPE = "node.kubernetes.io/instance-type"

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


def lower_bound(apps, offered, *, spread=False):
    """The linear programme in which pods and nodes can be split. It shares no code with the autoscaler.

    `offered` has the cores, GiB and price of each machine. With `spread`, none takes over half of an app.
    """
    worthwhile = []
    for cores, gib, price in sorted(offered, key=lambda each: each[2]):
        if sum(other[0] >= cores and other[1] >= gib for other in worthwhile) < (2 if spread else 1):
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
            if spread:
                lp.addConstr(share <= (app.replicas + 1) // 2)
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
