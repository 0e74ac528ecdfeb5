"""What a scenario file holds. The structs are its schema, and each checks its own values."""

import re
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from autoscaler.cluster.workloads import MAX_PODS
from autoscaler.planning.settings import Config, parse_condition
from autoscaler.sandbox.checks import Amount
from autoscaler.sandbox.scenario.groups import GroupEntry
from nodegroups import parse_quantity, testing
from nodegroups._scalars import parse_wait

MAX_HOURS = 31 * 24
_MAX_SETTINGS = 8

Duration = str | Literal[0]
_Pods = Annotated[int, Meta(ge=0, le=MAX_PODS)]
_Nodes = Annotated[int, Meta(ge=0, le=10_000)]
_Name = Annotated[str, Meta(min_length=1, max_length=200)]
_Price = Annotated[float, Meta(ge=0, le=1_000_000)]
_OF_MACHINES = ("preempt", "notice", "unhealthy", "heal", "retire")
_FAULTS = (*map(str, testing.Fault), *_OF_MACHINES, "new-template", "bad-template", "restart")
_CLASSES = ("best-effort-atomic-scale-up", "check-capacity")
_MOMENTARY = ("preempt", "restart", "lost-reply", "heal", "retire", "new-template")


def seconds(value: object, key: str = "", *, least: int = 0, hours: int = MAX_HOURS) -> float:
    try:
        if not least <= (amount := parse_wait(str(value))) <= hours * 3600:
            raise ValueError(f"{value} is out of range; use {least}s to {hours}h")
    except ValueError as error:
        raise ValueError(f"{key}: {error}") from None
    return amount


class _Section(Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """The base of the sections of a scenario file."""

    def _check_durations(self, least: int = 0, **durations: Duration | None) -> None:
        for key, value in durations.items():
            if value is not None:
                seconds(value, key, least=least)


class Group(GroupEntry, rename="camel", forbid_unknown_fields=True):
    """Machines of one kind."""

    min_size: _Nodes = 0
    max_size: _Nodes = 10
    size: _Nodes | None = None


class MachineType(_Section, frozen=True):
    """What the cloud in memory sells to a pool with a pattern."""

    name: Annotated[str, Meta(pattern=r"^[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$")]
    cpu: Annotated[int, Meta(ge=1, le=1024)]
    memory_gib: Annotated[int, Meta(ge=1, le=32_768)] = field(name="memoryGiB")
    price: _Price
    spot_price: _Price | None = None
    gpus: Annotated[int, Meta(ge=0, le=16)] = 0
    arch: Literal["amd64", "arm64"] = "amd64"
    zones: Annotated[tuple[Literal["a", "b", "c"], ...], Meta(min_length=1, max_length=3)] = ("a", "b", "c")


class InferredGroups(_Section, frozen=True):
    """What a dump cannot tell of the groups whose names match."""

    name: _Name
    min_size: _Nodes | None = None
    max_size: _Nodes | None = None
    price: _Price | None = None
    boot_time: Duration | None = None

    def __post_init__(self) -> None:
        self._check_durations(bootTime=self.boot_time)


class Start(_Section, frozen=True):
    """A dump of a cluster, as the starting state."""

    dump: _Name
    groups: tuple[InferredGroups, ...] = ()


class History(_Section, frozen=True):
    """A CSV file of pods, each with its requests, its start and its end."""

    file: Annotated[str, Meta(min_length=1)]
    columns: dict[str, str] = {}
    units: dict[str, str] = {}
    delimiter: str | None = None
    offset: Duration = 0

    def __post_init__(self) -> None:
        _ = self.offset_seconds
        if self.delimiter is not None and not re.fullmatch(r'tab|[^"\r\n\w]', self.delimiter):
            raise ValueError(f"{self.delimiter!r} is no delimiter; give one character, such as ';', or tab")

    @property
    def offset_seconds(self) -> float:
        return seconds(self.offset, "offset", hours=1_000_000)


class Devices(_Section, frozen=True):
    """The devices that each pod claims."""

    device_class: _Name = field(name="class")
    count: Annotated[int, Meta(ge=1, le=32)] = 1
    selector: Annotated[str, Meta(min_length=1, max_length=10_240)] | None = None


class Pods(_Section, frozen=True):
    """Pods of one size. With none given, `name` stands for a workload in the manifests or the dump."""

    name: _Name
    cpu: str | float | None = None
    memory: str | None = None
    gpus: Annotated[int, Meta(ge=0, le=64)] = 0
    devices: Devices | None = None
    annotations: dict[str, str] = {}
    spec: dict[str, Any] = {}

    def __post_init__(self) -> None:
        for key, amount in (("cpu", self.cpu), ("memory", self.memory)):
            if amount is not None and parse_quantity(str(amount)) < 0:
                raise ValueError(f"{key} is negative; use 0 or more")
        if not self.sized and (self.spec or self.annotations):
            raise ValueError("spec and annotations need a size; give cpu or memory too")
        if self.devices and "resourceClaims" in self.spec:
            raise ValueError("it has both devices and spec.resourceClaims; leave one of them out")
        if self.sized and not re.fullmatch(r"[a-z0-9]([-a-z0-9.]{0,50}[a-z0-9])?", self.name):
            raise ValueError(
                "no pod can have this name; use at most 52 lower-case letters, digits and dashes"
            )

    @property
    def sized(self) -> bool:
        return self.cpu is not None or self.memory is not None or self.gpus > 0 or self.devices is not None


class Workload(Pods, frozen=True, kw_only=True):
    """A Deployment. `replicas` is a number, or maps times to numbers."""

    replicas: _Pods | dict[Any, Any]
    ramp: Duration | None = None
    max_unavailable: Amount | None = None
    min_available: Amount | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_durations(1, ramp=self.ramp)
        if None not in (self.max_unavailable, self.min_available):
            raise ValueError("a budget has maxUnavailable or minAvailable; leave one of them out")
        if len({at for at, _ in self.points}) < len(self.points) or not self.points:
            raise ValueError("replicas: give each time once, and at least one, as in {0h: 2, 8h: 10}")
        if not all(type(number) is int and 0 <= number <= MAX_PODS for _, number in self.points):
            raise ValueError(f"replicas: give each time a whole number from 0 to {MAX_PODS:,}")

    @property
    def points(self) -> list[tuple[float, int]]:
        given = self.replicas if isinstance(self.replicas, dict) else {0: self.replicas}
        return sorted(((seconds(at, "replicas"), number) for at, number in given.items()), key=lambda p: p[0])


class Job(Pods, frozen=True, kw_only=True):
    """Pods that end once they have run for `runTime`."""

    run_time: Duration
    pods: Annotated[int, Meta(ge=1, le=MAX_PODS)] | None = None
    parallelism: Annotated[int, Meta(ge=1, le=MAX_PODS)] | None = None
    at: Duration = 0
    every: Duration | None = None
    gang: bool = False
    provisioning_class: Annotated[str, Meta(extra_json_schema={"enum": list(_CLASSES)})] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_durations(at=self.at)
        self._check_durations(1, runTime=self.run_time, every=self.every)
        if self.provisioning_class not in (None, *_CLASSES):
            raise ValueError(
                f"there is no provisioningClass {self.provisioning_class!r}. Use {' or '.join(_CLASSES)}"
            )


class Fault(_Section, frozen=True):
    """Something that goes wrong, in one group or in all."""

    kind: Annotated[str, Meta(extra_json_schema={"enum": list(_FAULTS)})]
    at: Duration = 0
    lasts: Duration | None = field(default=None, name="for")
    group: _Name | None = None
    machines: Annotated[int, Meta(ge=1, le=10_000)] | None = None
    node: Annotated[str, Meta(min_length=1, max_length=253)] | None = None
    condition: Annotated[str, Meta(min_length=1)] | None = None

    def __post_init__(self) -> None:
        if self.kind not in _FAULTS:
            raise ValueError(f"there is no kind {self.kind!r}. Use one of {', '.join(_FAULTS)}")
        self._check_durations(at=self.at)
        self._check_durations(1, **{"for": self.lasts})
        if self.lasts is not None and self.kind in _MOMENTARY:
            raise ValueError(f"{self.kind} happens at one moment; leave out `for`")
        if (self.machines or self.node) and self.kind not in _OF_MACHINES:
            raise ValueError(f"only {', '.join(_OF_MACHINES)} take machines or a node; leave that key out")
        if self.machines and self.node:
            raise ValueError("it has both machines and a node; leave one of them out")
        if self.condition:
            self._check_condition(self.condition)

    def _check_condition(self, text: str) -> None:
        if self.kind != "unhealthy":
            raise ValueError("only unhealthy takes a condition; leave that key out")
        if (condition := parse_condition(text)).seconds is not None:
            raise ValueError(f"condition: {text!r} has a time; say how long it lasts with `for`")
        if (condition.type, condition.status) == ("Ready", "True"):
            raise ValueError("condition: a Ready node is healthy; write Ready=False or Ready=Unknown")


class Chapter(_Section, frozen=True):
    """A line for the report."""

    at: Duration
    story: _Name

    def __post_init__(self) -> None:
        self._check_durations(at=self.at)


class NamedSettings(_Section, frozen=True):
    """Flags of `autoscaler run`, with what its `--config` would hold, or the path of such a file."""

    name: Annotated[str, Meta(min_length=1, max_length=63)]
    flags: tuple[str, ...] = ()
    config: Config | str | None = None


class ScenarioFile(_Section, frozen=True, kw_only=True):
    """A scenario for `autoscaler simulate`. Times count from its start, and paths from its folder."""

    version: Literal[1]
    name: _Name | None = None
    duration: Duration | None = None
    starts_at: Duration = 0
    seed: Annotated[int, Meta(ge=0, le=2**32)] = 0
    node_ready_time: Duration = "10s"
    pod_start_time: Duration = 0
    pod_shutdown_time: Duration = "5s"
    groups: tuple[Group, ...] = ()
    machine_types: Annotated[tuple[MachineType, ...], Meta(max_length=1000)] = ()
    start: Start | None = None
    history: History | str | None = None
    manifests: tuple[str | dict[str, Any], ...] = ()
    daemon_sets: tuple[Pods, ...] = ()
    workloads: tuple[Workload, ...] = ()
    jobs: tuple[Job, ...] = ()
    faults: tuple[Fault, ...] = ()
    chapters: tuple[Chapter, ...] = ()
    settings: tuple[NamedSettings, ...] = ()

    def __post_init__(self) -> None:
        self._check_durations(1, duration=self.duration)
        self._check_durations(
            startsAt=self.starts_at,
            nodeReadyTime=self.node_ready_time,
            podStartTime=self.pod_start_time,
            podShutdownTime=self.pod_shutdown_time,
        )
        if self.duration is None and not self.history:
            raise ValueError("it has no duration; give one, such as 24h, or a history")
        if not (self.groups or self.start or self.history):
            raise ValueError("it has no group; list one under groups, or give a dump under start")
        if len(self.settings) > _MAX_SETTINGS:
            raise ValueError(f"it has over {_MAX_SETTINGS} sets of settings; compare fewer at a time")
        for key in ("groups", "machine_types", "daemon_sets", "workloads", "jobs", "settings"):
            names = [entry.name for entry in getattr(self, key)]
            if len(set(names)) < len(names):
                twice = next(name for name in names if names.count(name) > 1)
                spelt = re.sub("_(.)", lambda match: match[1].upper(), key)
                raise ValueError(f"two {spelt} are named {twice!r}; rename one of them")
