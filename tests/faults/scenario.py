"""All that a seed decides before a run: groups, workloads, settings and mishaps."""

from dataclasses import dataclass
from random import Random
from typing import NamedTuple

from autoscaler.cluster import keys
from autoscaler.planning.settings import Budget, Range, Settings
from nodegroups.testing import Fault, GroupSpec
from tests.builders import apart, budget, daemon_set, pod_template, settings, spread

STORM_TIME = 300
POOL = "pool"
FIRST_OPTIMIZED = 1000  # the planted bugs are looked for in the seeds before
# A cloud whose reads lag for longer than its adapter's `settle_time` has broken its side of the contract.
LONGEST_LAG = 50
# These cost machines whatever the loop does, so they come alone, where the cost can be counted.
_HARMFUL = (Fault.IGNORED_NAMES, Fault.UNDONE_RESIZES)
_DECEITS = (*_HARMFUL, Fault.FAILED_DELETIONS, Fault.FAILED_OPTIONAL_READS)
_MISHAPS = (
    *(fault.value for fault in Fault if fault not in _HARMFUL),
    *("preempt", "hand", "opt_out", "hang", "watch_gap", "api_outage", "api_lost_reply"),
    *("clock_step", "freeze", "lost_lease", "surge", "crash", "crash", "crash", "stale-reads"),
)


class App(NamedTuple):
    name: str
    cpu: float
    rule: str
    template: dict
    replicas: int

    def selects(self, spec):
        return self.template["spec"].get("nodeSelector", {}).items() <= spec.labels.items()


class Mishap(NamedTuple):
    at: float
    kind: str
    group: int
    seconds: float
    number: int
    """Whatever else it needs: a size, an index or a count."""
    ambush: str = ""
    """From `at`, it waits for such a write: `node`, `pod`, or `cloud`, `create` or `delete` of any group."""


@dataclass
class Scenario:
    groups: list[GroupSpec]
    apps: list[App]
    extras: list[dict]
    settings: Settings
    resizes: list[tuple[float, str, int]]
    mishaps: list[Mishap]
    lingering: Mishap | None
    """A fault of one group that outlasts all the others."""
    slowness: float
    """The share of calls that end in a later step."""
    shutdown_time: float
    ready_time: float
    oddity: int | None = None
    """The seed of the odd objects that a tenant writes once all is calm."""
    deceit: Fault | None = None
    """A way in which the last group stops doing as it says, once all is calm."""
    life: object = None
    """A `Life`, which `life.draw` may add."""
    batch: object = None
    """A `Batch`, which `batch.scenario.draw` may add."""
    pools: object = None
    """`Pools`, which `pools.scenario.draw` may add."""


def draw(seed):
    random = Random(seed)
    groups = [_group(random, f"g{n}") for n in range(random.randint(1, 3))]
    apps = [_app(random, f"app{n}", groups) for n in range(random.randint(1, 3))]
    extras = [budget(app.name, **allowance(random)) for app in apps if random.random() < 0.3]
    extras += [daemon_set(cpu="100m")] * (random.random() < 0.3)
    resizes = [
        (random.uniform(0, STORM_TIME - 60), random.choice(apps).name, random.choice((0, 1, 2, 4, 6)))
        for _ in range(random.randint(2, 5))
    ]
    # A few kinds at a time, and just when there is work to do: that is how faults meet.
    kinds, moments = random.sample(_MISHAPS, random.randint(3, 7)), [0, *(at for at, _, _ in resizes)]
    ambush = random.choice(("cloud", "cloud", "node"))
    mishaps = [
        _mishap(random, kinds, moments, len(groups))._replace(ambush=random.choice(("", ambush)))
        for _ in range(random.randint(4, 12))
    ]
    lasting = (
        "hang",
        Fault.OUT_OF_CAPACITY,
        Fault.THROTTLED_READS,
        Fault.THROTTLED_WRITES,
        Fault.NEVER_REGISTERS,
        Fault.DYING_LAUNCHES,
    )
    return Scenario(
        groups=groups,
        apps=apps,
        extras=extras,
        settings=_optimized(_settings(random), seed),
        resizes=resizes,
        mishaps=mishaps,
        lingering=_mishap(random, lasting, [0], len(groups))
        if groups[1:] and random.random() < 0.2
        else None,
        slowness=random.choice((0, 0.2, 0.7)),
        shutdown_time=random.choice((0, 0, 12)),
        ready_time=random.choice((0, 0, 8)),
        oddity=seed // 3 if seed % 3 == 1 else None,
        deceit=_DECEITS[seed // 3 % len(_DECEITS)] if seed % 3 == 2 else None,
    )


def _group(random, name):
    cpu, least = random.choice((2, 4, 4, 8)), random.choice((0, 0, 1))
    return GroupSpec(
        name,
        min_size=least,
        size=least + random.randint(0, 2),
        max_size=least + random.randint(2, 7),
        cpu=cpu,
        memory_gib=4 * cpu,
        zone=random.choice("ab"),
        labels={POOL: name},
        boot_time=random.choice((0, 20, 70)),
        price=round(cpu * random.uniform(0.02, 0.06), 3),
    )


def _app(random, name, groups):
    rules = {
        "pinned": {"nodeSelector": {POOL: random.choice(groups).name}},
        "apart": apart(name),
        "spread": spread(name),
        "urgent": {"priority": 100},
        "not safe": {"annotations": {keys.SAFE_TO_EVICT: "false"}},
        "do not disrupt": {"annotations": {keys.DO_NOT_DISRUPT: "true"}},
        "claims": {"resourceClaims": [{"name": "device", "resourceClaimName": name}]},
    }
    rule, cpu = random.choice([*rules, *["plain"] * 7]), random.choice((0.3, 0.7, 1.3, 2.7, 5))
    return App(name, cpu, rule, pod_template(name, cpu=cpu, **rules.get(rule, {})), random.randint(0, 5))


def allowance(random):
    return random.choice(({"maxUnavailable": 1}, {"maxUnavailable": 0}, {"minAvailable": "50%"}))


def _settings(random):
    return settings(
        scan_interval=random.choice((15, 30)),
        expander=(random.choice(("least-waste", "price", "price", "random", "most-pods")),),
        consolidation_enabled=random.random() < 0.5,
        disruption_budget=Budget(random.randint(1, 3)) if random.random() < 0.5 else None,
        balance_similar_node_groups=random.random() < 0.3,
        max_nodes_total=random.choice((0, 0, 4, 7)),
        cores_total=Range(0, random.choice((320_000, 320_000, 24))),
        max_drain_parallelism=random.choice((1, 3)),
        cordon_node_before_terminating=random.random() < 0.7,
        scale_down_unneeded_time=random.choice((0, 30)),
        scale_down_delay_after_add=random.choice((0, 30)),
        scale_down_delay_after_failure=30,
        unremovable_node_recheck_timeout=60,
        max_node_provision_time=180,
        initial_node_group_backoff_duration=60,
        max_node_group_backoff_duration=120,
    )


def _optimized(drawn, seed):
    """Half of the later seeds that consolidate. It draws nothing, so the others stay as they were."""
    if seed < FIRST_OPTIMIZED or not drawn.consolidation.consolidation_enabled:
        return drawn
    return settings(drawn, optimize=("", "cost", "", "calm")[seed % 4])


def _mishap(random, kinds, moments, groups):
    kind = random.choice(kinds)
    at = random.choice(moments) + random.choice((-1, -1, random.uniform(0, 10), random.uniform(0, 60)))
    seconds = random.uniform(5, LONGEST_LAG if kind == Fault.STALE_READS else random.choice((30, 200)))
    return Mishap(max(at, 0), kind, random.randrange(groups), seconds, random.randrange(1000))
