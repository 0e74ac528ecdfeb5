"""What a fifth of the seeds add to their scenario: pools that create and delete their groups.

It has a random stream of its own, so that the other seeds' scenarios do not depend on it.
"""

from dataclasses import dataclass, replace
from random import Random
from typing import NamedTuple

from autoscaler.cluster import keys
from nodegroups import Origin
from nodegroups.testing import Fault, GroupSpec
from tests.builders import pod_template, settings
from tests.faults.batch import scenario as batch
from tests.faults.scenario import LONGEST_LAG, POOL, STORM_TIME, App, Mishap

BARE = "bare"
"""A pattern that is only that: it never has a machine."""
ANY_CREATED = -1
"""As a mishap's group, one of the created ones that exist when it strikes."""
_LOOKALIKE = Origin(pool="any", pattern="theirs", machine_type="general-4").name
_FINALES = ("roll", "notice", "plague")
_AT_A_CALL = (
    *("crash", "crash", "crash", "restart", "hang", "lost_lease", "api_outage"),
    *(Fault.LOST_REPLY, Fault.THROTTLED_WRITES, Fault.THROTTLED_READS, Fault.STALE_READS),
)
_AT_A_CREATION = (*_AT_A_CALL, "sold_out", "sold_out", "late_listing", "new_pattern", "drop_pool")
_AT_A_DELETION = (*_AT_A_CALL, "hand", "hand", "hand", "surge", Fault.FAILED_DELETIONS, "drop_pool")
_AT_ANY_TIME = (
    *("sold_out", "new_pattern", "lose_pattern", "drop_pool", "restart", "hand", "preempt"),
    *(Fault.THROTTLED_READS, Fault.STALE_READS, Fault.NEVER_REGISTERS),
)


class PatternPool(NamedTuple):
    name: str
    pattern: str
    """A group's name."""
    cores: tuple[int, ...] = (2, 4, 8)
    """The sizes that it admits. Every mock sells two types of each."""
    other_zone: bool = False
    spot: bool = False
    limit: tuple[str, int] | None = None
    weight: int = 0


@dataclass(frozen=True)
class Pools:
    pools: tuple[PatternPool, ...]
    form: str = "apart"
    """`apart` from the groups that somebody made, `joined` with them all, or as a `NodePool`."""
    most_groups: int = 50
    delete_after: int = 60
    cluster: str = "ours"
    """The name that the provider is given, in memory. It may be empty."""
    reserved: int = 0
    lookalike: bool = False
    """Whether somebody has made an empty group with a name like ours."""
    obstacle: str | None = None
    """`sold out` keeps an offering out of stock beyond the storm; a `squatter` has an offering's name."""
    ebb: tuple[Mishap, ...] = ()
    """What strikes when all workloads end, at the last."""


def has_pools(seed):
    return Random(f"pools {seed}").random() < 0.2


def draw(seed):
    scenario = batch.draw(seed)
    return _with_pools(Random(f"pools scenario {seed}"), scenario) if has_pools(seed) else scenario


def sized_app(name, cores, replicas):
    """Only a created group has the label that it selects, and only one of that size."""
    template = pod_template(name, cpu=1.3, nodeSelector={keys.INSTANCE_CPU: str(cores)})
    return App(name, 1.3, "sized", template, replicas)


def with_pools(scenario, pools):
    """With the groups that they call for, and without what is not drawn beside pools."""
    names = [BARE] * any(pool.pattern == BARE for pool in pools.pools) + [_LOOKALIKE] * pools.lookalike
    more = [GroupSpec(name, max_size=0, labels={POOL: name}, boot_time=20, price=0.2) for name in names]
    life = scenario.life
    finale = life and life.finale
    return replace(
        scenario,
        groups=[*scenario.groups, *more],
        settings=settings(
            scenario.settings, return_to_preferred_groups=False, karpenter_node_pools=pools.form == "NodePool"
        ),
        life=life and replace(life, preferred=None, finale=finale if finale in _FINALES else None),
        oddity=None,
        deceit=None,
        pools=pools,
    )


def _with_pools(random, base):
    # A NodePool has its own rules for a node's later life.
    form = random.choice(("apart", "apart", "joined", *["NodePool"] * 2 * (not (base.life or base.batch))))
    names = ("any", "other")[: 1 if form == "joined" else random.choice((1, 1, 2))]
    pools = Pools(
        pools=tuple(_pool(random, name, base.groups) for name in names),
        form=form,
        most_groups=random.choice((1, 2, 3, 50)),
        delete_after=random.choice((0, 20, 60, 150)),
        cluster=random.choice(("ours", "ours", "")),
        reserved=random.choice((0, 0, 0, 1)),
        lookalike=random.random() < 0.25,
        obstacle=random.choice((None, None, "sold out", "squatter")),
        ebb=tuple(_mishap(random, 0, _AT_A_DELETION, "delete") for _ in range(random.randint(0, 3))),
    )
    sizes = random.sample(pools.pools[0].cores, random.randint(1, 2))
    apps = [sized_app(f"sized{cores}", cores, random.randint(0, 2)) for cores in sizes]
    resizes = [
        (random.uniform(0, STORM_TIME - 60), app.name, random.choice((0, 0, 1, 3))) for app in apps * 2
    ]
    moments = [0, 0, *(at for at, _, _ in resizes)]
    mishaps = [
        _mishap(random, max(random.choice(moments) + delay, 0), kinds, ambush)
        for kinds, ambush, delay, most in (
            (_AT_A_CREATION, "create", -1, 3),
            (_AT_A_DELETION, "delete", 0, 2),
            (_AT_ANY_TIME, "", random.uniform(0, 60), 3),
        )
        for _ in range(random.randint(1, most))
    ]
    scenario = replace(
        base, apps=[*base.apps, *apps], resizes=[*base.resizes, *resizes], mishaps=[*base.mishaps, *mishaps]
    )
    return with_pools(scenario, pools)


def _pool(random, name, groups):
    nodes = random.randint(2, 6)
    return PatternPool(
        name,
        pattern=random.choice((BARE, random.choice(groups).name)),
        cores=random.choice(((2, 4, 8), (2, 4), (4, 8))),
        other_zone=random.random() < 0.4,
        spot=random.random() < 0.3,
        limit=random.choice((None, None, ("nodes", nodes), ("cpu", 4 * nodes))),
        weight=random.choice((0, 0, 10)),
    )


def _mishap(random, at, kinds, ambush):
    kind = random.choice(kinds)
    longest = LONGEST_LAG if kind in (Fault.STALE_READS, "late_listing") else random.choice((30, 200))
    return Mishap(at, kind, ANY_CREATED, random.uniform(5, longest), random.randrange(1000), ambush)
