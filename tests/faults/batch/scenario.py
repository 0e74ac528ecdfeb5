"""What 15% of the seeds add to their scenario: devices, gangs, provisioning requests, buffers and quotas.

It has a random stream of its own, so that the other seeds' scenarios do not depend on it.
"""

from dataclasses import dataclass, replace
from random import Random
from typing import NamedTuple

from msgspec import structs

from autoscaler.cluster.pod_group_refs import COSCHEDULING, NATIVE, VOLCANO
from autoscaler.planning.settings import Allow, Config, Pool
from tests.builders import settings
from tests.faults import life
from tests.faults.batch.room import Need
from tests.faults.scenario import STORM_TIME, App, Mishap
from tests.planning.buffers import BOTH
from tests.scheduling.devices import DRIVER

FEATURES = ("devices", "gangs", "requests", "buffers", "quotas")
# None fills a machine to within a twentieth, so that what a cloud reserves changes no count.
_SIZES = (600, 1200, 1200, 1700, 3000)
KINDS = {
    "devices": ("ResourceSlice", "ResourceClaim", "ResourceClaimTemplate", "DeviceClass"),
    "gangs": (COSCHEDULING, VOLCANO, NATIVE),
    "requests": ("ProvisioningRequest", "PodTemplate"),
    "buffers": ("CapacityBuffer", "PodTemplate"),
    "quotas": ("CapacityQuota",),
}


class Gang(NamedTuple):
    name: str
    need: Need
    pods: int
    minimum: int
    kind: str
    one_zone: bool
    at: float
    run_time: float | None
    """None if it runs for good."""


class Request(NamedTuple):
    name: str
    need: Need
    pods: int
    may_buy: bool
    at: float
    consumed_after: float | None
    """None if its consumers never come."""
    run_time: float | None


class Buffer(NamedTuple):
    name: str
    need: Need
    pods: int
    at: float
    follows: str = ""
    """A workload of whose replicas it asks for half, if that is more than `pods`."""


class Quota(NamedTuple):
    name: str
    group: str
    """Empty for all nodes."""
    resource: str
    most: int


@dataclass(frozen=True)
class Batch:
    devices: dict[str, tuple[int, str]]
    """By group name, how many a node has, and of which model."""
    gangs: tuple[Gang, ...] = ()
    requests: tuple[Request, ...] = ()
    buffers: tuple[Buffer, ...] = ()
    quotas: tuple[Quota, ...] = ()
    kinds: tuple[str, ...] = ()
    """Those that a mishap may make unreadable."""


def has_batch(seed):
    return Random(f"batch {seed}").random() < 0.15


def draw(seed):
    scenario = life.draw(seed)
    return _Drawing(Random(f"batch scenario {seed}"), scenario).scenario() if has_batch(seed) else scenario


def with_batch(scenario, batch, driver_time=0):
    """With the flags that it calls for, and the groups' devices."""

    def equipped(spec):
        if spec.name not in batch.devices:
            return spec
        count, model = batch.devices[spec.name]
        return replace(spec, devices=f"driver={DRIVER} count={count} model={model}", driver_time=driver_time)

    rules = settings(
        scenario.settings,
        **BOTH if batch.buffers else {},
        enable_provisioning_requests=bool(batch.requests),
        provisioning_request_max_backoff_time=120,
        capacity_quotas_enabled=bool(batch.quotas),
        max_node_startup_time=life.STARTUP_TIME,
    )
    return replace(scenario, groups=list(map(equipped, scenario.groups)), settings=rules, batch=batch)


def device_app(name, need, replicas):
    return App(name, need.cpu / 1000, "devices", need.template(name), replicas)


class _Drawing:
    def __init__(self, random, base):
        self._random, self._base, self._groups = random, base, base.groups
        self._features = random.sample(FEATURES, random.choice((1, 2, 2, 3, 5)))
        equipped = random.sample(self._groups, random.randint(1, len(self._groups)))
        self._devices = {
            spec.name: (random.choice((1, 2, 4)), random.choice(("big", "small")))
            for spec in equipped * ("devices" in self._features)
        }

    def scenario(self):
        random, base = self._random, self._base
        apps = self._some("devices", self._app, "gpu", 2)
        resizes = [(self._moment(), app.name, random.choice((0, 1, 2, 4, 6))) for app in apps * 2]
        batch = Batch(
            devices=self._devices,
            gangs=self._some("gangs", self._gang, "gang", 3),
            requests=self._some("requests", self._request, "request", 2),
            buffers=self._some("buffers", self._buffer, "buffer", 2),
            quotas=self._some("quotas", self._quota, "quota", 2),
            kinds=tuple(kind for feature in self._features for kind in KINDS[feature]),
        )
        moments = [*(each.at for each in (*batch.gangs, *batch.requests, *batch.buffers)), 0]
        finale = base.life and base.life.finale
        scenario = replace(
            base,
            groups=[replace(spec, max_size=spec.max_size + random.choice((0, 3))) for spec in base.groups],
            apps=[*base.apps, *apps],
            resizes=[*base.resizes, *resizes],
            mishaps=[*base.mishaps, *self._mishaps(moments)],
            settings=_with_gang_evictions(base.settings) if random.random() < 0.3 else base.settings,
            oddity=None,
            deceit=None,
            life=base.life and replace(base.life, finale=finale if finale in ("roll", "notice") else None),
        )
        return with_batch(scenario, batch, random.choice((0, 10, 45)))

    def _some(self, feature, make, prefix, most):
        number = self._random.randint(1, most) if feature in self._features else 0
        return tuple(make(f"{prefix}{n}") for n in range(number))

    def _moment(self):
        return self._random.uniform(0, STORM_TIME - 60)

    def _need(self, device_share=0.4):
        random = self._random
        need = Need(random.choice(_SIZES), random.choice(("", "", random.choice(self._groups).name)))
        if self._devices and random.random() < device_share:
            return need._replace(devices=random.choice((1, 1, 2)), model=random.choice(("", "", "big")))
        return need

    def _app(self, name):
        need = self._need(1)._replace(cpu=self._random.choice(_SIZES[:3]))
        return device_app(name, need, self._random.randint(0, 4))

    def _gang(self, name):
        random = self._random
        pods, kind = random.randint(2, 6), random.choice(KINDS["gangs"])
        minimum = random.choice((pods, pods, random.randint(2, pods)))
        one_zone, at = kind == NATIVE and random.random() < 0.6, random.choice((30, self._moment()))
        return Gang(name, self._need(), pods, minimum, kind, one_zone, at, random.choice((None, 60, 200)))

    def _request(self, name):
        random = self._random
        at, may_buy = random.choice((30, self._moment())), random.random() < 0.75
        times = random.choice((None, 1, 1, 90)), random.choice((None, 60))
        return Request(name, self._need(), random.randint(1, 5), may_buy, at, *times)

    def _buffer(self, name):
        random = self._random
        buffer = Buffer(name, self._need(), random.randint(1, 3), random.choice((0, self._moment())))
        if (plain := [app for app in self._base.apps if app.rule == "plain"]) and random.random() < 0.4:
            return buffer._replace(need=Need.of(plain[0].template), follows=plain[0].name)
        return buffer

    def _quota(self, name):
        random = self._random
        group, nodes = random.choice(("", random.choice(self._groups).name)), random.randint(2, 6)
        return Quota(name, group, *random.choice((("nodes", nodes), ("cpu", 4 * nodes))))

    def _mishaps(self, moments):
        """The new kinds, and more of those that meet a purchase part-way."""
        random = self._random
        kinds = ["unreadable_kind", "status_fails", "crash", "crash", "part_stock_out"]
        kinds += ["late_driver", "missing_driver", "driver_restart", "failing_selector"] * bool(self._devices)

        def mishap(kind):
            at = max(random.choice(moments) + random.choice((-1, random.uniform(0, 60))), 0)
            group, ambush = random.randrange(len(self._groups)), random.choice(("", "", "cloud", "node"))
            return Mishap(at, kind, group, random.uniform(5, 150), random.randrange(1000), ambush)

        return [mishap(random.choice(kinds)) for _ in range(random.randint(2, 5))]


def _with_gang_evictions(rules):
    policy = "WhenEmptyOrUnderutilized" if rules.consolidation.consolidation_enabled else "ScaleDown"
    (pool,) = rules.config.pools or (Pool(name="all", groups=("*",), policy=policy),)
    pool = structs.replace(pool, allow=Allow(evict_gang_pods=True))
    return replace(rules, config=Config(version=1, pools=(pool,)))
