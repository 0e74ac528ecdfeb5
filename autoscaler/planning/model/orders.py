"""The writes to a group that a plan can order, other than deleting a node."""

from dataclasses import dataclass

from autoscaler.planning.reasons import Reason


@dataclass(frozen=True, slots=True)
class Grow:
    """An order for more machines."""

    group: str
    size: int  # the target that the plan saw
    nodes: int
    reason: Reason
    pods: tuple[str, ...] = ()
    atomic: bool = False
    """Whether it is for a gang, and so of use only whole."""


@dataclass(frozen=True, slots=True)
class Withdraw:
    """An order to take back requests that have no machine."""

    group: str
    size: int
    requests: int
    reason: Reason


@dataclass(frozen=True, slots=True)
class Discard:
    """An order to delete a machine that is not a node."""

    group: str
    instance: str
    reason: Reason
    in_place: bool = False
    """Whether its group keeps its target, and so launches another machine."""
    forced: bool = False  # whether it may take its group below the minimum


@dataclass(frozen=True, slots=True)
class DeleteGroup:
    """An order to delete a group that we created, and that is empty."""

    group: str
    reason: Reason
