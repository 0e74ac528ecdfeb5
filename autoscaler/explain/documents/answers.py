"""The answers of `autoscaler explain` and `autoscaler retire`."""

# ruff: noqa: RUF012 - msgspec copies an empty default

from typing import Literal

from autoscaler.explain.documents.common import (
    Advice,
    Buffer,
    Destination,
    Document,
    Gang,
    Part,
    Purchase,
    Request,
    Roll,
    Wanted,
    Why,
)


class BufferDocument(Document, kw_only=True):
    """The answer of `autoscaler explain` about a CapacityBuffer."""

    buffer: Buffer


class GroupVerdict(Part):
    """Whether a new node of one group could take the pod."""

    group: str
    reason: Advice | None
    """None if a new node of the group could take the pod."""
    pool: str | None = None
    """Set if the group stands for all the offerings of this pool."""

    @property
    def title(self) -> str:
        return f"pool {self.pool}" if self.pool else self.group


class Rejection(Part):
    """How many nodes turn the pod down for one cause."""

    nodes: int
    message: str


class Preemption(Part):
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


class Saving(Part):
    """What the removal of a node would save."""

    hourly_price: float
    estimated: bool
    at_most: bool
    """Whether some of its pods would need another node, which would take from the saving."""
    source: str = ""
    """Where the price comes from, in words."""


class DeviceUse(Part, kw_only=True):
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
    receives: list[str] = []
    """The pods that move to it. Its `reason` counts them as there."""


class RequestDocument(Document, kw_only=True):
    """The answer of `autoscaler explain` about a ProvisioningRequest."""

    request: Request
    groups: list[GroupVerdict] = []
    """What rules each group out, if it waits for that."""


class Retirement(Part, kw_only=True):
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
