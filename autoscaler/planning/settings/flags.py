"""What an operator can set. Each field is named after its flag; times are in seconds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from autoscaler.cluster.pods import Pod
from autoscaler.planning.settings.conditions import Condition
from autoscaler.planning.settings.config import Budget, Config
from autoscaler.planning.settings.goals import GOALS, Goal
from autoscaler.planning.settings.headroom import HeadroomSettings
from autoscaler.planning.settings.requests import RequestSettings
from autoscaler.planning.settings.schedulers import SchedulerSettings
from nodegroups import GroupOptions

EXPANDERS = ("least-waste", "most-pods", "least-nodes", "priority", "price", "random", "grpc")


class Range(NamedTuple):
    """A minimum and a maximum."""

    least: int
    most: int


class GpuRange(NamedTuple):
    """The same, for one type of GPU."""

    type: str
    least: int
    most: int


class DrainBand(NamedTuple):
    """The longest grace period for pods of this priority and above."""

    priority: int
    seconds: int


@dataclass(frozen=True, kw_only=True)
class LimitSettings:
    """The cluster's minimums and maximums."""

    max_nodes_total: int = 0
    cores_total: Range = Range(0, 320_000)
    memory_total: Range = Range(0, 6_400_000)  # in GiB
    gpu_total: tuple[GpuRange, ...] = ()
    max_nodes_per_scaleup: int = 0
    capacity_quotas_enabled: bool = False


@dataclass(frozen=True, kw_only=True)
class BalanceSettings:
    """Which groups are kept at one size."""

    balance_similar_node_groups: bool = False
    balancing_ignore_label: tuple[str, ...] = ()
    balancing_label: tuple[str, ...] = ()
    max_allocatable_difference_ratio: float = 0.05
    max_free_difference_ratio: float = 0.05
    memory_difference_ratio: float = 0.015


@dataclass(frozen=True, kw_only=True)
class ScaleUpSettings:
    """When and how nodes are bought."""

    expander: tuple[str, ...] = ("least-waste",)
    new_pod_scale_up_delay: float = 0
    enforce_node_group_min_size: bool = False
    predict_preemption: bool = True
    nominate_pods: bool = True
    max_binpacking_time: float = 300
    scale_up_from_zero: bool = True


@dataclass(frozen=True, kw_only=True)
class HealthSettings:
    """When a node, a group or the cluster counts as broken."""

    startup_taint: tuple[str, ...] = ()
    startup_taint_prefix: tuple[str, ...] = ()
    status_taint: tuple[str, ...] = ()
    ok_total_unready_count: int = 3
    max_total_unready_percentage: float = 45
    initial_node_group_backoff_duration: float = 300
    max_node_group_backoff_duration: float = 1800
    node_group_backoff_reset_timeout: float = 3 * 3600
    force_delete_unregistered_nodes: bool = False
    force_delete_failed_nodes: bool = False

    def too_many_unready(self, unready: int, total: int) -> bool:
        is_large_share = unready * 100 > self.max_total_unready_percentage * total
        return unready > self.ok_total_unready_count and is_large_share


@dataclass(frozen=True, kw_only=True)
class ScaleDownSettings:
    """When nodes are removed, and how many at once."""

    scale_down_enabled: bool = True
    scale_down_unready_enabled: bool = True
    scale_down_delay_after_add: float = 600
    scale_down_delay_after_delete: float = 0
    scale_down_delay_after_failure: float = 180
    scale_down_delay_type_local: bool = False
    ignore_mirror_pods_utilization: bool = False
    unremovable_node_recheck_timeout: float = 300
    scale_down_simulation_timeout: float = 30
    scale_down_non_empty_candidates_count: int = 0
    scale_down_candidates_pool_ratio: float = 0.1
    scale_down_candidates_pool_min_count: int = 50
    max_scale_down_parallelism: int = 10
    max_drain_parallelism: int = 1
    max_bulk_soft_taint_count: int = 10
    max_bulk_soft_taint_time: float = 3
    scale_down_unmeasurable_nodes: bool = False
    node_deletion_candidate_ttl: float = 0


@dataclass(frozen=True, kw_only=True)
class DrainRules:
    """Which pods keep their node."""

    expendable_pods_priority_cutoff: int = -10
    skip_nodes_with_local_storage: bool = True
    skip_nodes_with_system_pods: bool = True
    skip_nodes_with_custom_controller_pods: bool = True
    blocking_system_pod_distruption_timeout: float = 3600  # the Cluster Autoscaler's spelling
    min_replica_count: int = 0

    def is_expendable(self, pod: Pod) -> bool:
        return pod.shape.priority < self.expendable_pods_priority_cutoff


@dataclass(frozen=True, kw_only=True)
class RemovalSettings:
    """How a node is drained and deleted."""

    cordon_node_before_terminating: bool = True
    node_delete_delay_after_taint: float = 5
    max_graceful_termination_sec: int = 600
    max_pod_eviction_time: float = 120
    drain_priority_config: tuple[DrainBand, ...] = ()
    daemonset_eviction_for_empty_nodes: bool = False
    daemonset_eviction_for_occupied_nodes: bool = True
    node_deletion_delay_timeout: float = 120


@dataclass(frozen=True, kw_only=True)
class ConsolidationSettings:
    """Whether and how the fleet is made cheaper."""

    optimize: str = ""
    consolidation_enabled: bool = False
    consolidation_validation_time: float = 15
    consolidation_search_time: float = 1
    disruption_budget: Budget | None = None
    replace_on_estimates: bool = False
    """Not a flag. It is for commands that only show what they would do."""

    @property
    def goal(self) -> Goal | None:
        return GOALS.get(self.optimize)


@dataclass(frozen=True, kw_only=True)
class LifecycleSettings:
    """When a node that is needed is replaced. A pool may have its own values: ask `lifecycle_of`.

    A time of 0 means never.
    """

    replace_drifted_nodes: bool = False
    max_node_age: float = 0
    repair_after: float = 0
    repair_condition: tuple[Condition, ...] = ()
    """In place of the usual ones."""
    handle_interruptions: bool = False
    interruption_condition: tuple[Condition, ...] = ()
    """Beside the usual ones, like the next."""
    interruption_taint: tuple[str, ...] = ()
    start_successors_first: bool = False
    return_to_preferred_groups: bool = False
    sole_replicas: str = "Evict"
    """Not a flag, nor is the next. Whether to evict or keep one whose successor cannot start first."""
    termination_grace_period: float = 0

    @property
    def causes(self) -> list[str]:
        """Those that it turns on, and that node budgets hold."""
        switches = {"Drifted": self.replace_drifted_nodes, "Expired": self.max_node_age}
        switches |= {"Unhealthy": self.repair_after, "FallenBack": self.return_to_preferred_groups}
        return [cause for cause, is_on in switches.items() if is_on]


@dataclass(frozen=True, kw_only=True)
class KarpenterSettings:
    """Whether we stand in for Karpenter."""

    karpenter_node_pools: bool = False
    refused: Mapping[str, str] = field(default_factory=dict)
    """Not a flag, nor is the next. By name, why each such NodePool is not used."""
    unapplied: Mapping[str, str] = field(default_factory=dict)  # likewise, for NodeOverlays

    @property
    def warnings(self) -> list[str]:
        kept = "is refused, so it buys nothing and its nodes stay"
        return [
            *(f"NodePool {name} {kept}: {why}" for name, why in self.refused.items()),
            *(f"NodeOverlay {name} is not applied: {why}" for name, why in self.unapplied.items()),
        ]


@dataclass(frozen=True, kw_only=True)
class LoopSettings:
    """How often an idle loop plans."""

    scan_interval: float = 10


@dataclass(frozen=True, kw_only=True)
class Settings:
    """All flags, and the `--config` file."""

    groups: GroupOptions = field(default_factory=GroupOptions)
    limits: LimitSettings = LimitSettings()
    balance: BalanceSettings = BalanceSettings()
    scale_up: ScaleUpSettings = ScaleUpSettings()
    schedulers: SchedulerSettings = field(default_factory=SchedulerSettings)
    health: HealthSettings = HealthSettings()
    scale_down: ScaleDownSettings = ScaleDownSettings()
    drain: DrainRules = DrainRules()
    removal: RemovalSettings = RemovalSettings()
    consolidation: ConsolidationSettings = ConsolidationSettings()
    lifecycle: LifecycleSettings = LifecycleSettings()
    requests: RequestSettings = field(default_factory=RequestSettings)
    headroom: HeadroomSettings = field(default_factory=HeadroomSettings)
    karpenter: KarpenterSettings = field(default_factory=KarpenterSettings)
    loop: LoopSettings = LoopSettings()
    config: Config = field(default_factory=lambda: Config(version=1))
