"""What an operator can set, by flags and in `--config`."""

from autoscaler.planning.settings.conditions import Condition, parse_condition
from autoscaler.planning.settings.config import (
    OPTIONAL_CAUSES,
    SAVING_CAUSES,
    Allow,
    Budget,
    Cause,
    Config,
    NodeSize,
    Pool,
    Rates,
)
from autoscaler.planning.settings.flags import (
    EXPANDERS,
    DrainBand,
    GpuRange,
    HealthSettings,
    LifecycleSettings,
    LimitSettings,
    LoopSettings,
    Range,
    Settings,
)
from autoscaler.planning.settings.goals import GOALS
from autoscaler.planning.settings.node_pool import NodePool, node_pools, static_pools, with_node_pools
from autoscaler.planning.settings.pools import (
    USUAL_BUDGET,
    all_lifecycles,
    budgets_of,
    decides_by_price,
    is_budgeted,
    lifecycle_of,
    lifecycle_of_group,
    pool_of,
    replaces_parallelism,
)
from autoscaler.planning.settings.schedule import Schedule
