"""What a plan makes of a ProvisioningRequest."""

from dataclasses import dataclass
from enum import StrEnum

from autoscaler.planning.model.fleet import Fleet, Group, NodeState
from autoscaler.planning.reasons import GivenBack, Reason


class RequestState(StrEnum):
    """How far a request has come."""

    WAITING = "waiting"  # it holds no room
    PROVISIONING = "provisioning"
    BOOKED = "booked"
    EXPIRED = "expired"  # its booking has
    FAILED = "failed"


@dataclass(frozen=True, slots=True)
class RequestOutcome:
    """A request's state after one plan, and why."""

    state: RequestState
    reason: Reason


@dataclass(frozen=True, kw_only=True)
class Delivery:
    """The machines that one group is to deliver for one request."""

    group: str
    machines: int
    ordered_at: float  # the last of them
    earlier: frozenset[str]
    """The nodes that the group had before. Any other may be one of these machines."""

    def nodes(self, group: Group) -> list[str]:
        return [name for name in group.nodes if name not in self.earlier]

    def has_failed(self, fleet: Fleet) -> bool:
        """Whether its group has failed a launch since the order, and will not make up the number."""
        group = fleet.groups.get(self.group)
        if group is None or group.failed_at is None or group.failed_at < self.ordered_at:
            return False
        working = sum(fleet.states[name] is not NodeState.UNREADY for name in self.nodes(group))
        return working + group.upcoming < self.machines


@dataclass(frozen=True, slots=True)
class GiveBack:
    """A delivery that its request no longer needs."""

    delivery: Delivery
    reason: GivenBack
    since: float
    going: tuple[str, ...] = ()
    """The nodes whose removal has begun. They are not among the delivery's machines, unless it is undone."""
