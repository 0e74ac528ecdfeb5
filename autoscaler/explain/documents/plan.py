"""The answer of `autoscaler plan`."""

# ruff: noqa: RUF012 - msgspec copies an empty default

from autoscaler.explain.documents.common import (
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
from autoscaler.explain.documents.savings import Savings


class Flag(Part):
    """A flag that we refuse, and why."""

    flag: str
    reason: str


class TheirFlags(Part):
    """What became of the flags of the Cluster Autoscaler that runs in the cluster."""

    deployment: str
    taken: bool
    refused: list[Flag]


class GroupEntry(Part):
    """One group's bounds and price, and its size before and after the plan."""

    group: str
    min_size: int
    max_size: int
    size: int
    size_after: int
    hourly_price: float | None
    price_source: str | None


class DeletedGroup(Part):
    """An empty group that we created, and that the plan deletes."""

    group: str
    reason: Why


class Growth(Part):
    """The nodes that the plan adds to one group, and the pods that they are for."""

    group: str
    nodes: int
    size: int
    pods: list[str]
    hourly_price: float
    reason: Why


class Removal(Part):
    """A node that the plan removes, and where its pods go."""

    node: str
    group: str
    hourly_price: float
    pods: list[Destination]
    reason: Why
    cause: str = ""
    in_place: bool = False
    """Whether its group keeps its size, and launches another machine once this one has gone."""


class Replacement(Part):
    """Nodes that go together, and what is bought in their place.

    Its nodes are in `remove` too.
    """

    nodes: list[str]
    buys: list[Purchase]
    saving: float
    estimated: bool


class GiveUp(Part):
    """Machines or requests of one group that the plan stops waiting for."""

    group: str
    machines: int
    instance: str | None
    """None for requests that never had a machine."""
    reason: Why


class Waiting(Part):
    """A pod that stays pending, and why."""

    pod: str
    reason: Why


class Kept(Part):
    """A node that stays, and why."""

    node: str
    reason: Why


class Cost(Part):
    """The cluster's hourly price, before and after the plan."""

    before: float
    after: float
    estimated: bool
    sources: list[str] = []
    """Where its prices come from, in words."""


class Addition(Part):
    """What the pods of `--add` cost, against the plan without them."""

    pods: int
    unplaced: int
    nodes: int
    hourly_price: float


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
    savings: Savings | None = None
