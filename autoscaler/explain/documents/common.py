"""The parts that several documents have."""

from datetime import UTC, datetime
from typing import Literal

from msgspec import Struct

from autoscaler.planning.reasons import Reason
from nodegroups import Origin


class Part(Struct, rename="camel", kw_only=True):
    """The base of the structs that are written as JSON."""


class Why(Part):
    """A reason, as its code and its words."""

    code: str
    message: str

    @classmethod
    def of(cls, reason: Reason) -> "Why":
        return cls(reason.code, str(reason))


class Advice(Why):
    """A reason, with what the user can do about it."""

    remedy: str | None
    """None where there is nothing to change."""


class BackOff(Part):
    """A group that is not grown for a while, after a failure."""

    group: str
    until: str
    reason: Why


class Action(Part):
    """Something that the running loop did lately."""

    time: str
    act: str
    message: str


class NewGroup(Part):
    """A group that does not exist yet, and that the first order for it creates."""

    group: str
    pool: str
    machine_type: str
    zone: str
    capacity_type: str

    @classmethod
    def of(cls, group: str, origin: Origin) -> "NewGroup":
        return cls(group, origin.pool, origin.machine_type, origin.zone, origin.capacity_type.value)


class Document(Part, kw_only=True):
    """The fields that every answer has."""

    version: Literal[1] = 1
    source: Literal["afresh", "running"] = "afresh"
    time: str = ""
    assumptions: list[str] = []
    warnings: list[str] = []
    back_offs: list[BackOff] = []
    recent: list[Action] = []
    create_groups: list[NewGroup] = []
    """Of the groups that the answer buys from."""


class Destination(Part):
    """Where one evicted pod is meant to run."""

    pod: str
    to: str


class Purchase(Part):
    """A node that is bought as a replacement."""

    node: str
    group: str


class Wanted(Part):
    """A node that must go though it may be needed, and why."""

    node: str
    cause: str
    reason: Why
    deadline: str | None
    """When its cloud takes the machine, if a notice says so."""


class Held(Part):
    """The nodes of a roll that one kind of reason holds, with the reason of the first."""

    nodes: list[str]
    reason: Advice


class Roll(Part):
    """The progress of replacing a pool's nodes for one cause."""

    pool: str
    cause: str
    state: str
    left: int
    """With those in flight."""
    in_flight: int
    """In a plan that is made afresh, with those that would begin at once."""
    gone: int
    blockers: list[Held]
    """In a plan that is made afresh, those that outlast the rest of the roll."""
    ends_at: str | None


class Gang(Part):
    """Pods that get room together or not at all, and what the plan makes of them."""

    gang: str
    state: str
    """`has-room`, `awaits-nodes`, `buys` or `short`."""
    pods: int
    """Those that have no node."""
    minimum: int
    """How many of those must have room."""
    short: int
    awaits: dict[str, int]
    """By group, its nodes that are on their way already."""
    buys: dict[str, int]
    reason: Advice | None


class Request(Part):
    """How a ProvisioningRequest stands after the plan."""

    request: str
    provisioning_class: str
    pods: int
    state: str
    reason: Advice
    nodes: list[str]
    """The ready nodes on which it has room."""
    awaits: dict[str, int]
    """By group, how many of its nodes are on their way; `buys` has those that the plan orders."""
    buys: dict[str, int]


class Buffer(Part, kw_only=True):
    """A CapacityBuffer's room, and what that costs."""

    buffer: str
    pods: int
    ready: int
    """How many of its pods have room on ready nodes."""
    upcoming: int
    """How many have it on nodes that are on their way, or that the plan buys."""
    nodes: dict[str, int]
    hourly_price: float
    estimated: bool
    reasons: list[Advice]
    """Why it has fewer pods than it asks for, or some of them no room."""


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def money(amount: float) -> float:
    """Without the noise of adding floats up, and without a negative zero."""
    return round(amount, 6) + 0.0
