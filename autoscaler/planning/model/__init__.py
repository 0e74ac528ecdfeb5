"""What is known when a plan is made, and what a plan can order."""

from autoscaler.planning.model.commands import (
    INTERRUPTED,
    STRANDED_TIME,
    Command,
    History,
    InFlight,
    Launch,
    Leaving,
    Placement,
    Remove,
    Saving,
    Stage,
    Validation,
)
from autoscaler.planning.model.commitments import unused_savings, with_reservations_paid
from autoscaler.planning.model.conditions import bad_conditions
from autoscaler.planning.model.fleet import Fleet, Group, NodeState
from autoscaler.planning.model.gang_domains import EACH_ITS_OWN, promised_value, running_members, topology_of
from autoscaler.planning.model.gangs import Gang, GangOutcome, GangState, QueueRoom, Role
from autoscaler.planning.model.headroom import (
    BufferOutcome,
    HeadroomMoves,
    StoreTemplate,
    buffer_of,
    placed_headroom,
)
from autoscaler.planning.model.limits import AMPLE_ROOM, Purchases, RemainingLimits, room_for_groups
from autoscaler.planning.model.offerings import Offering, Price, PriceOrigin, bases, estimates_among, is_below
from autoscaler.planning.model.orders import DeleteGroup, Discard, Grow, Withdraw
from autoscaler.planning.model.plan import Plan, Roll
from autoscaler.planning.model.remote_expander import RemoteExpander, RemoteOption
from autoscaler.planning.model.requests import Delivery, GiveBack, RequestOutcome, RequestState
from autoscaler.planning.model.shares import Shares, limit_name
from autoscaler.planning.model.situation import Memory, OutOfTime, Situation, WorkLimit
from autoscaler.planning.model.spot_shares import SpotShares, Tally
from autoscaler.planning.model.statuses import Cleanup, StatusCondition, StatusUpdate
from autoscaler.planning.model.trends import Load, Trend, Trends, memory_span, period, size_of
from autoscaler.planning.settings import SAVING_CAUSES
