"""What `--config` holds. The structs are the file's schema, and each checks its own values."""

import math
import re
from collections.abc import Mapping
from enum import Enum, StrEnum
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, structs

from autoscaler.cluster import keys
from autoscaler.cluster.karpenter import KarpenterObjects
from autoscaler.cluster.nodes import Node
from autoscaler.cluster.resources import CPU, GIB, MEMORY
from autoscaler.cluster.selectors import Requirement, Selector
from autoscaler.planning.settings.conditions import parse_condition
from autoscaler.planning.settings.offerings import CreatedGroups, NodeRequirement, SavingsPlan, parse_limits
from autoscaler.planning.settings.schedule import Schedule
from autoscaler.planning.settings.section import NEVER, Count, Duration, Section, seconds_of
from nodegroups import CapacityType, GroupOptions, NodeTemplate, Offering, Pattern, parse_quantity
from nodegroups._names import is_among
from nodegroups._origin import name_prefix

OTHER_GROUPS = "other-groups"
"""The name of the pool that `--consolidation-enabled` makes."""
Cause = Literal["Empty", "Underutilized", "Drifted", "Expired", "Unhealthy", "Retired", "FallenBack"]
"""Why a node goes, as a node budget names it."""
SAVING_CAUSES = ("Empty", "Underutilized")
"""The causes for which a node goes only to save money. For the others it must go, needed or not."""
OPTIONAL_CAUSES = (*SAVING_CAUSES, "FallenBack", "Surplus")
"""Those for which a node may as well stay, since nothing is wrong with it."""

_Money = Annotated[float, Meta(ge=0, le=1e12)]
_Ratio = Annotated[float, Meta(ge=0, le=1)]
_LABEL_VALUE = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?")


class _LeftOut(tuple[str, ...]):
    """No groups, told apart from the empty list that a file may give."""


_LEFT_OUT = _LeftOut()


class _UsualTime(StrEnum):
    """A default, told apart from the same value in a file. Only an enum's identity survives pickling."""

    LIFETIME = "720h"


class _UsualRatio(float, Enum):
    """Likewise."""

    THRESHOLD = 0.2


class Budget(Section, frozen=True):
    """How many of a pool's nodes may be out of service at once."""

    nodes: Count | str
    reasons: tuple[Cause, ...] = ()
    schedule: str | None = None
    duration: Duration | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[0-9]{1,7}|(100|[0-9]{1,2})%", str(self.nodes)):
            raise ValueError(f"{self.nodes!r} is not a number of nodes; write it like 3, or 10% up to 100%")
        if (self.schedule is None) != (self.duration is None):
            raise ValueError("schedule and duration go together; give both or neither")
        _ = self._window

    def allowed(self, size: int, cause: str, now: float) -> int | None:
        """Of a pool of this size. None if it does not apply."""
        if (self.reasons and cause not in self.reasons) or (self._window and not self._window.covers(now)):
            return None
        number, percent, _ = str(self.nodes).partition("%")
        return -(-int(number) * size // 100) if percent else int(number)

    @cached_property
    def _window(self) -> Schedule | None:
        if self.schedule is None or self.duration is None:
            return None
        return Schedule(self.schedule, seconds_of("duration", self.duration))


class NodeSize(Section, frozen=True):
    """The largest node that may be bought."""

    cpu: str | float | None = None
    memory: str | None = None

    def __post_init__(self) -> None:
        if not all(limit > 0 for limit in self._limits.values()):
            raise ValueError("a node size must be above 0; leave the key out for no limit")

    def admits(self, node: Node) -> bool:
        return all(node.capacity.get(name, 0) <= limit for name, limit in self._limits.items())

    @cached_property
    def _limits(self) -> dict[str, int]:
        given = ((CPU, self.cpu, 1000), (MEMORY, self.memory, 1))
        return {name: int(parse_quantity(str(a)) * unit) for name, a, unit in given if a is not None}


class Allow(Section, frozen=True):
    """What consolidation does only when told that it may."""

    on_demand_to_spot: bool = False
    spot_to_spot: bool = False
    lower_priority: bool = False
    other_architecture: bool = False
    worse_zone_balance: bool = False
    groups_outside_pool: bool = False
    evict_job_pods: bool = False
    evict_gang_pods: bool = False
    evict_ownerless_pods: bool = False
    evict_local_storage_pods: bool = False
    evict_system_pods: bool = False


class Pool(Section, frozen=True):
    """Groups whose nodes may replace one another."""

    name: Annotated[str, Meta(min_length=1, max_length=63)]
    groups: tuple[str, ...] = _LEFT_OUT
    policy: Literal["WhenEmptyOrUnderutilized", "WhenEmpty", "ScaleDown", "Balanced"] = (
        "WhenEmptyOrUnderutilized"
    )
    consolidate_after: Duration | None = None
    expire_after: Duration = _UsualTime.LIFETIME
    budgets: tuple[Budget, ...] | None = None
    min_values: dict[str, Count] = msgspec.field(default_factory=dict)
    max_node_size: NodeSize = NodeSize()
    saving_threshold: _Ratio = _UsualRatio.THRESHOLD
    utilization_threshold: _Ratio | None = None
    spot_to_spot_min_groups: Annotated[int, Meta(ge=1, le=1000)] = 15
    allow: Allow = Allow()
    replace_drifted_nodes: bool | None = None
    max_node_age: Duration | None = None
    repair_after: Duration | None = None
    repair_conditions: tuple[str, ...] | None = None
    handle_interruptions: bool | None = None
    start_successors_first: bool | None = None
    sole_replicas: Literal["Evict", "Keep"] | None = None
    return_to_preferred_groups: bool | None = None
    termination_grace_period: Duration | None = None
    pattern: str | tuple[str, ...] = ()
    requirements: Annotated[tuple[NodeRequirement, ...], Meta(max_length=100)] = ()
    limits: dict[str, str | float] = msgspec.field(default_factory=dict)
    weight: Annotated[int, Meta(ge=0, le=100)] = 0
    spot_spread_cost: _Ratio = 0.1

    def __post_init__(self) -> None:
        _ = self.wait, self.lifecycle, self.most
        if self.groups is _LEFT_OUT and not self.source:
            raise ValueError("a pool needs groups, or a pattern to create some from")
        if self.requirements and not self.source:
            raise ValueError("requirements choose among the offerings of a pattern; name a group as pattern")
        if self.source and not _LABEL_VALUE.fullmatch(self.name):
            raise ValueError(
                "the name of a pool with a pattern labels its nodes; use letters, digits, - _ and ."
            )
        if not self.lifetime:
            raise ValueError(f"expireAfter must be above 0s, or {NEVER}")

    @cached_property
    def source(self) -> Pattern | None:
        """What its groups are created from, if any are."""
        groups = (self.pattern,) if isinstance(self.pattern, str) else self.pattern
        return Pattern(pool=self.name, groups=groups) if groups else None

    def source_among(self, objects: KarpenterObjects) -> Pattern | None:
        """`source`, with the machines that it adopts."""
        return self.source

    @cached_property
    def selector(self) -> Selector:
        """The offerings that it admits. Spot has to be asked for."""
        given = frozenset(each.requirement for each in self.requirements)
        if any(each.key == keys.CAPACITY_TYPE for each in given):
            return given
        return given | {Requirement(keys.CAPACITY_TYPE, "NotIn", frozenset({CapacityType.SPOT.value}))}

    @property
    def node_labels(self) -> dict[str, str]:
        """For the nodes of its created groups."""
        return {keys.POOL: self.name}

    def template_of(self, offering: Offering) -> NodeTemplate:
        """The node that it takes this offering to give."""
        return offering.template

    def priced(self, labels: Mapping[str, str], hourly: float) -> float:
        """What it takes a node with these labels to cost, given its price."""
        return hourly

    @cached_property
    def most(self) -> dict[str, int]:
        """`limits` in the scheduler's units."""
        return parse_limits(self.limits)

    @cached_property
    def least_values(self) -> dict[str, int]:
        """`min_values`, with those of its requirements."""
        return self.min_values | {r.requirement.key: r.min_values for r in self.requirements if r.min_values}

    @property
    def consolidates(self) -> bool:
        """If not, its nodes are left to plain scale-down."""
        return self.policy != "ScaleDown"

    @cached_property
    def wait(self) -> float | None:
        """`consolidate_after` in seconds."""
        after = self.consolidate_after
        return None if after is None else seconds_of("consolidateAfter", after, never=True)

    @cached_property
    def lifetime(self) -> float:
        """`expire_after` in seconds."""
        return seconds_of("expireAfter", self.expire_after, never=True)

    @property
    def sets_threshold(self) -> bool:
        """Whether the file gives `savingThreshold`, be it only the default."""
        return self.saving_threshold is not _UsualRatio.THRESHOLD

    @property
    def sets_expiry(self) -> bool:
        """Whether the file gives `expireAfter` a time, be it only the default."""
        return self.expire_after is not _UsualTime.LIFETIME and self.lifetime < math.inf

    @cached_property
    def lifecycle(self) -> dict[str, Any]:
        """The fields of `LifecycleSettings` that it has its own values of."""
        switches = "replace_drifted_nodes", "handle_interruptions", "start_successors_first"
        values = {name: getattr(self, name) for name in (*switches, "return_to_preferred_groups")}
        values["sole_replicas"] = self.sole_replicas
        if self.repair_conditions is not None:
            values["repair_condition"] = tuple(map(parse_condition, self.repair_conditions))
        for field in structs.fields(self):
            is_time = field.name in ("max_node_age", "repair_after", "termination_grace_period")
            if is_time and (value := getattr(self, field.name)) is not None:
                seconds = seconds_of(field.encode_name, value, never=True)
                if not seconds:
                    raise ValueError(f"{field.encode_name} must be above 0s, or {NEVER}")
                values[field.name] = 0 if seconds == math.inf else seconds
        return {name: value for name, value in values.items() if value is not None}


class Rates(Section, frozen=True):
    """Prices by the core, the GiB and the GPU."""

    core: _Money
    gib: _Money
    gpu: _Money | None = None

    def price(self, node: Node, published: int = 0) -> float | None:
        """None for a node with GPUs, if those have no rate. `published` counts those of its DRA drivers."""
        gpus = node.allocatable.get(node.gpu_resource or "", published)
        if gpus and self.gpu is None:
            return None
        cores, gib = node.capacity.get(CPU, 0) / 1000, node.capacity.get(MEMORY, 0) / GIB
        return cores * self.core + gib * self.gib + gpus * (self.gpu or 0)


class Prices(Section, frozen=True):
    """Each for one hour."""

    groups: dict[str, _Money] = msgspec.field(default_factory=dict)
    instance_types: dict[str, _Money] = msgspec.field(default_factory=dict)
    rates: Rates | None = None


class Overrides(Section, frozen=True):
    """Flags that some groups have their own values of."""

    groups: tuple[str, ...]
    scale_down_utilization_threshold: _Ratio | None = None
    scale_down_gpu_utilization_threshold: _Ratio | None = None
    scale_down_unneeded_time: Duration | None = None
    scale_down_unready_time: Duration | None = None
    max_node_provision_time: Duration | None = None
    max_node_startup_time: Duration | None = None
    ignore_daemonsets_utilization: bool | None = None

    def __post_init__(self) -> None:
        _ = self.values

    @cached_property
    def values(self) -> dict[str, float | bool]:
        return {
            field.name: seconds_of(field.encode_name, value) if field.name.endswith("_time") else value
            for field in structs.fields(self)
            if field.name != "groups" and (value := getattr(self, field.name)) is not None
        }


class Config(Section, frozen=True, kw_only=True):
    """The whole file."""

    version: Literal[1]
    pools: tuple[Pool, ...] = ()
    prices: Prices = Prices()
    overrides: tuple[Overrides, ...] = ()
    max_disrupted_nodes: Count | None = None
    created_groups: CreatedGroups = CreatedGroups()
    savings_plans: Annotated[tuple[SavingsPlan, ...], Meta(max_length=100)] = ()

    def __post_init__(self) -> None:
        names = [pool.name for pool in self.pools]
        if OTHER_GROUPS in names:
            raise ValueError(f"the name {OTHER_GROUPS} is for the groups that no pool names; choose another")
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"two pools are named {twice[0]!r}; rename one of them")

    def price(self, group_id: str, node: Node, published: int = 0) -> float | None:
        """The hourly price of this node of this group: by group, else by instance type, else by rates."""
        prices = self.prices
        if (price := prices.groups.get(group_id)) is None:
            price = next((p for name, p in prices.groups.items() if fnmatchcase(group_id, name)), None)
        if price is None:
            price = prices.instance_types.get(node.labels.get(keys.INSTANCE_TYPE, ""))
        return prices.rates.price(node, published) if price is None and prices.rates else price

    def options(self, group_id: str, defaults: GroupOptions) -> GroupOptions:
        """`defaults`, with the file's overrides for this group. The first to set a value wins."""
        values = {name: getattr(defaults, name) for name in GroupOptions.__dataclass_fields__}
        for overrides in reversed(self.overrides):
            if is_among(group_id, overrides.groups):
                values |= overrides.values
        return GroupOptions(**values)

    def allows(self, group_id: str, node: Node) -> bool:
        """Whether the group's pool permits buying a node of this size."""
        pool = self.pool_of(group_id)
        return pool is None or pool.max_node_size.admits(node)

    @cached_property
    def has_patterns(self) -> bool:
        return any(pool.source for pool in self.pools)

    def pool_of(self, group_id: str) -> Pool | None:
        """The one that created the group, or else the first that names it."""
        for pool in self.pools:
            if pool.source and name_prefix(pool.name) in group_id:
                return pool
        return next((pool for pool in self.pools if is_among(group_id, pool.groups)), None)

    def unmatched(self, group_ids: list[str]) -> list[str]:
        """The names and patterns in the file that stand for no group."""
        named = [name for pool in self.pools for name in pool.groups]
        named += (name for each in self.overrides for name in each.groups)
        names = dict.fromkeys([*named, *self.prices.groups])
        return [name for name in names if not any(is_among(group_id, (name,)) for group_id in group_ids)]
