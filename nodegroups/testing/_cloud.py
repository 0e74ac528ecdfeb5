"""What a mock cloud offers to a test, whichever cloud it plays."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Protocol, runtime_checkable

from nodegroups import Clock, Context, NodeTemplate, Provider, Taint


class Fault(StrEnum):
    """A way for a cloud to misbehave. Each lasts until it is cleared, apart from `LOST_REPLY`."""

    OUT_OF_CAPACITY = "out-of-capacity"
    """Launches fail for lack of machines, in the way that this cloud reports it."""
    OVER_QUOTA = "over-quota"
    THROTTLED_READS = "throttled-reads"
    THROTTLED_WRITES = "throttled-writes"
    STALE_READS = "stale-reads"
    """Reads show the group as it was when the fault began. Writes still land."""
    LOST_REPLY = "lost-reply"
    """The next write that changes the size lands, and its reply never arrives."""
    NEVER_REGISTERS = "never-registers"
    """Machines launched meanwhile run, but never become nodes."""
    DYING_LAUNCHES = "dying-launches"
    """Machines launched meanwhile vanish before they are nodes, and are replaced. No error shows."""
    FAILED_DELETIONS = "failed-deletions"
    """Deletions fail, or are accepted and not carried out. Other writes work."""
    FAILED_OPTIONAL_READS = "failed-optional-reads"
    """Reads fail that a group's size and machines do not depend on: templates, prices, rollouts."""
    IGNORED_NAMES = "ignored-names"
    """A deletion lowers the size, and the cloud removes another machine than the named one."""
    UNDONE_RESIZES = "undone-resizes"
    """Another controller keeps putting the size back to what it was when the fault began."""


@dataclass(frozen=True, slots=True)
class GroupSpec:
    """A group to create in a mock cloud, which picks an instance type of this shape."""

    name: str
    min_size: int = field(default=0, kw_only=True)
    max_size: int = field(default=10, kw_only=True)
    size: int = field(default=0, kw_only=True)
    """How many machines it starts with. These have booted already."""
    cpu: int = field(default=4, kw_only=True)
    memory_gib: int = field(default=16, kw_only=True)
    gpus: int = field(default=0, kw_only=True)
    arch: str = field(default="amd64", kw_only=True)
    zone: str = field(default="a", kw_only=True)
    """`a`, `b` or `c`; the mock turns it into a zone of its cloud."""
    labels: Mapping[str, str] = field(default_factory=dict, kw_only=True)
    taints: Sequence[Taint] = field(default=(), kw_only=True)
    boot_time: float = field(default=0, kw_only=True)
    """Seconds from a launch until the machine can register."""
    price: float | None = field(default=None, kw_only=True)
    """The hourly price that the group declares, as by its tag `nodegroups/hourly-price`."""
    spot: bool = field(default=False, kw_only=True)
    """Whether its machines are spot machines, on a cloud that has those."""
    devices: str = field(default="", kw_only=True)
    """The DRA devices that the group declares and its nodes publish, as the value of `nodegroups/devices`."""
    driver_time: float = field(default=0, kw_only=True)
    """Seconds from a node's registering until it publishes them."""
    machine_type: str = field(default="", kw_only=True)
    """The type of a group that was created from an offering. Leave it out, and the cloud picks one."""


@dataclass(frozen=True, slots=True)
class MachineType:
    """What the cloud in memory sells."""

    name: str
    cpu: int
    memory_gib: int
    price: float
    spot_price: float | None = field(default=None, kw_only=True)
    """None if it is not sold as spot."""
    gpus: int = field(default=0, kw_only=True)
    arch: str = field(default="amd64", kw_only=True)
    zones: Sequence[str] = field(default=("a", "b", "c"), kw_only=True)
    reserved: int = field(default=0, kw_only=True)
    """How many machines of it are reserved in each of its zones."""


@dataclass(frozen=True, slots=True, kw_only=True)
class MockMachine:
    """A machine that really exists in a mock cloud, whatever its API shows."""

    id: str
    """The `Instance.id` that the provider gives it."""
    node_name: str
    provider_id: str
    node: NodeTemplate | None
    """What its kubelet would register; None until it has booted, and if it never will."""
    driver_time: float = 0
    """Seconds from its registering until it publishes the devices of `node`."""


class MockCloud(Protocol):
    """A cloud for tests: the truth behind its API, and the means to make it misbehave."""

    @property
    def faults(self) -> Collection[Fault]:
        """The faults that it can play."""

    @property
    def calls(self) -> int:
        """How many requests it has been sent."""

    @property
    def unnamed_victims(self) -> Sequence[str]:
        """Machines that it chose to remove because a size was lowered without naming them."""

    def add_group(self, spec: GroupSpec) -> str:
        """Create a group, and return the id that the provider will give it."""

    def open(self) -> Provider:
        """A new provider that finds all of its groups, not yet refreshed. `close` closes it."""

    def target(self, group_id: str) -> int:
        """The group's true target size."""

    def set_target(self, group_id: str, size: int) -> None:
        """Resize the group as another hand would."""

    def machines(self, group_id: str) -> Sequence[MockMachine]:
        """The group's machines, oldest first, without failed launches and those being deleted."""

    def mark_busy(self, machine_id: str, busy: bool = True) -> None:
        """Say that a machine runs pods. Left to choose a victim, the mock takes a busy one."""

    def preempt(self, machine_id: str) -> None:
        """Take a machine away, as this cloud takes a spot machine."""

    def inject(self, fault: Fault, group_id: str | None = None) -> None:
        """Start a fault, in one group or in all."""

    def clear(self, fault: Fault, group_id: str | None = None) -> None:
        """End a fault, in one group or in all."""

    def close(self) -> None:
        """Stop serving. Safe to repeat."""


class ServedCloud(MockCloud, Protocol):
    """A mock that a real SDK reaches over loopback, from this process or another."""

    def context(self) -> Context:
        """The settings, with dummy credentials, that point its plugin at it and find all its groups."""


@runtime_checkable
class MockablePlugin(Protocol):
    """A `Plugin` that brings a mock of its cloud, for `autoscaler demo` and `autoscaler mock`."""

    def mock(self, clock: Clock) -> ServedCloud:
        """Start an empty mock on a free loopback port."""


@runtime_checkable
class ClusterMockablePlugin(Protocol):
    """A `Plugin` whose cloud is a Kubernetes API, so that its mock can live in a test cluster."""

    def mock_on_cluster(self, clock: Clock, kubeconfig: Path) -> ServedCloud:
        """Play its machine controller in that cluster until `close`, which deletes the mock's groups.

        It registers no nodes.

        Raises:
            BadConfiguration: The kubeconfig is unusable, or the cluster has the real API.
        """
