"""What `-o json` writes and `run` serves. A version only ever gains keys. Money is by the hour."""

from datetime import UTC, datetime
from typing import Literal

from msgspec import Struct

from autoscaler.planning.reasons import Reason
from nodegroups import Origin


class _Part(Struct, rename="camel", kw_only=True):
    """The base of the structs that are written as JSON."""


class Why(_Part):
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


class BackOff(_Part):
    """A group that is not grown for a while, after a failure."""

    group: str
    until: str
    reason: Why


class Action(_Part):
    """Something that the running loop did lately."""

    time: str
    act: str
    message: str


class Flag(_Part):
    """A flag that we refuse, and why."""

    flag: str
    reason: str


class TheirFlags(_Part):
    """What became of the flags of the Cluster Autoscaler that runs in the cluster."""

    deployment: str
    taken: bool
    refused: list[Flag]


class Document(_Part, kw_only=True):
    """The fields that every answer has."""

    version: Literal[1] = 1
    source: Literal["afresh", "running"] = "afresh"
    time: str = ""
    assumptions: list[str] = []
    warnings: list[str] = []
    back_offs: list[BackOff] = []
    recent: list[Action] = []
    create_groups: list["NewGroup"] = []
    """Of the groups that the answer buys from."""


class GroupEntry(_Part):
    """One group's bounds and price, and its size before and after the plan."""

    group: str
    min_size: int
    max_size: int
    size: int
    size_after: int
    hourly_price: float | None
    price_source: str | None


class NewGroup(_Part):
    """A group that does not exist yet, and that the first order for it creates."""

    group: str
    pool: str
    machine_type: str
    zone: str
    capacity_type: str

    @classmethod
    def of(cls, group: str, origin: Origin) -> "NewGroup":
        return cls(group, origin.pool, origin.machine_type, origin.zone, origin.capacity_type.value)


class DeletedGroup(_Part):
    """An empty group that we created, and that the plan deletes."""

    group: str
    reason: Why


class Growth(_Part):
    """The nodes that the plan adds to one group, and the pods that they are for."""

    group: str
    nodes: int
    size: int
    pods: list[str]
    hourly_price: float
    reason: Why


class Destination(_Part):
    """Where one evicted pod is meant to run."""

    pod: str
    to: str


class Removal(_Part):
    """A node that the plan removes, and where its pods go."""

    node: str
    group: str
    hourly_price: float
    pods: list[Destination]
    reason: Why
    cause: str = ""
    in_place: bool = False
    """Whether its group keeps its size, and launches another machine once this one has gone."""


class Purchase(_Part):
    """A node that is bought as a replacement."""

    node: str
    group: str


class Replacement(_Part):
    """Nodes that go together, and what is bought in their place.

    Its nodes are in `remove` too.
    """

    nodes: list[str]
    buys: list[Purchase]
    saving: float
    estimated: bool


class GiveUp(_Part):
    """Machines or requests of one group that the plan stops waiting for."""

    group: str
    machines: int
    instance: str | None
    """None for requests that never had a machine."""
    reason: Why


class Waiting(_Part):
    """A pod that stays pending, and why."""

    pod: str
    reason: Why


class Kept(_Part):
    """A node that stays, and why."""

    node: str
    reason: Why


class Wanted(_Part):
    """A node that must go though it may be needed, and why."""

    node: str
    cause: str
    reason: Why
    deadline: str | None
    """When its cloud takes the machine, if a notice says so."""


class Held(_Part):
    """The nodes of a roll that one kind of reason holds, with the reason of the first."""

    nodes: list[str]
    reason: Advice


class Roll(_Part):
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


class Gang(_Part):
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


class Request(_Part):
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


class Cost(_Part):
    """The cluster's hourly price, before and after the plan."""

    before: float
    after: float
    estimated: bool


class Addition(_Part):
    """What the pods of `--add` cost, against the plan without them."""

    pods: int
    unplaced: int
    nodes: int
    hourly_price: float


class Buffer(_Part, kw_only=True):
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


class BufferDocument(Document, kw_only=True):
    """The answer of `autoscaler explain` about a CapacityBuffer."""

    buffer: Buffer


class PlanDocument(Document, kw_only=True):
    """The answer of `autoscaler plan`."""

    groups: list[GroupEntry]
    grow: list[Growth]
    remove: list[Removal]
    replace: list[Replacement]
    give_up: list[GiveUp]
    pending: list[Waiting]
    kept: list[Kept]
    price: Cost
    wanted: list[Wanted] = []
    rolls: list[Roll] = []
    gangs: list[Gang] = []
    requests: list[Request] = []
    buffers: list[Buffer] = []
    delete_groups: list[DeletedGroup] = []
    added: Addition | None = None
    cluster_autoscaler: TheirFlags | None = None


class GroupVerdict(_Part):
    """Whether a new node of one group could take the pod."""

    group: str
    reason: Advice | None
    """None if a new node of the group could take the pod."""
    pool: str | None = None
    """Set if the group stands for all the offerings of this pool."""

    @property
    def title(self) -> str:
        return f"pool {self.pool}" if self.pool else self.group


class Rejection(_Part):
    """How many nodes turn the pod down for one cause."""

    nodes: int
    message: str


class Preemption(_Part):
    """The node on which the scheduler would make room for the pod, and whom it would evict."""

    node: str
    victims: list[str]


class PodDocument(Document, kw_only=True):
    """The answer of `autoscaler explain` about a pod."""

    pod: str
    verdict: Literal["running", "moved", "buys", "pending"]
    node: str | None = None
    to: str | None = None
    """The group that grows for it, or the node that it moves to."""
    reason: Advice | None = None
    groups: list[GroupVerdict] = []
    nodes: list[Rejection] = []
    """Why the nodes that exist do not take it."""
    preemption: Preemption | None = None
    blockers: list[Advice] = []
    """How it keeps its node from going."""
    wanted: Wanted | None = None
    """Of its node."""
    gang: Gang | None = None


class Saving(_Part):
    """What the removal of a node would save."""

    hourly_price: float
    estimated: bool
    at_most: bool
    """Whether some of its pods would need another node, which would take from the saving."""


class DeviceUse(_Part, kw_only=True):
    """A node's own devices."""

    devices: int
    utilisation: float
    """The share of its fullest pool that is allocated."""


class NodeDocument(Document, kw_only=True):
    """The answer of `autoscaler explain` about a node."""

    node: str
    group: str | None
    verdict: Literal["kept", "removed"]
    reason: Why
    blockers: list[Advice] = []
    pods: list[Destination] = []
    saving: Saving | None = None
    wanted: Wanted | None = None
    roll: Roll | None = None
    buys: list[Purchase] = []
    in_place: bool = False
    devices: DeviceUse | None = None


class RequestDocument(Document, kw_only=True):
    """The answer of `autoscaler explain` about a ProvisioningRequest."""

    request: Request
    groups: list[GroupVerdict] = []
    """What rules each group out, if it waits for that."""


class Retirement(_Part, kw_only=True):
    """The answer of `autoscaler retire`."""

    version: Literal[1] = 1
    node: str
    retire: bool
    """False if the request is taken back."""
    changed: bool
    """Whether the annotation had to change."""
    dry_run: bool
    warnings: list[str] = []
    forecast: NodeDocument | None = None


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def money(amount: float) -> float:
    """Without the noise of adding floats up, and without a negative zero."""
    return round(amount, 6) + 0.0
