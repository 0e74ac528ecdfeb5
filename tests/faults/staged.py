"""Scenarios written out, for coincidences that few seeds draw."""

from dataclasses import replace

from nodegroups.testing import Fault, GroupSpec
from tests.builders import pod_template, settings
from tests.faults.pools.scenario import BARE, PatternPool, Pools, sized_app, with_pools
from tests.faults.scenario import POOL, App, Mishap, draw


def staged(*mishaps, size=1, pods=2, later=None, boot_time=20, spare=False):
    """Each pod needs a node of its own. `later` is how many there are after a second."""
    spec = GroupSpec("g0", size=size, boot_time=boot_time, labels={POOL: "g0"}, price=0.1)
    return replace(
        draw(0),
        groups=[spec, *[replace(spec, name="g1", labels={POOL: "g1"}, size=0, price=1)] * spare],
        apps=[App("web", 3, "plain", pod_template("web", cpu=3), pods)],
        extras=[],
        settings=settings(
            scan_interval=30, expander=("price",), scale_down_unneeded_time=60, scale_down_delay_after_add=60
        ),
        resizes=[] if later is None else [(1, "web", later)],
        mishaps=list(mishaps),
        lingering=None,
        oddity=None,
        slowness=0,
        ready_time=0,
        deceit=None,
    )


def pooled(*mishaps, sizes=(2,), pods=1, limit=None, resizes=(), **pools):
    """A workload for each size of machine, which only the pool can give."""
    apps = [sized_app(f"sized{cores}", cores, pods) for cores in sizes]
    scenario = replace(staged(*mishaps, size=0), apps=apps, resizes=list(resizes))
    return with_pools(scenario, Pools((PatternPool("any", BARE, limit=limit),), **pools))


LAG = Mishap(0, Fault.STALE_READS, 0, 45, 0, "cloud")
KILL_AFTER_THE_WRITE = Mishap(0, "crash", 0, 0, 1, "cloud")


RESTART_ON_A_LAGGING_READ = staged(LAG, KILL_AFTER_THE_WRITE, pods=5, later=2, boot_time=70)
