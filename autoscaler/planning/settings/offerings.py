"""The parts of `--config` that say what a pool may buy, in how many groups, and what is prepaid."""

from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Literal

from msgspec import Meta

from autoscaler.cluster import keys
from autoscaler.cluster.nodes import Node
from autoscaler.cluster.resources import CPU, MEMORY, is_device, rounded
from autoscaler.cluster.selectors import Requirement, Selector, int64, matches
from autoscaler.planning.settings.section import Count, Duration, Section, seconds_of
from nodegroups import parse_quantity

_ALIASES = keys.LABEL_ALIASES | {keys.BETA_ZONE: keys.ZONE}
# Each as the scheduler's operator, and what to add to its bound.
_COMPARISONS = {"Gt": ("Gt", 0), "Lt": ("Lt", 0), "Gte": ("Gt", -1), "Lte": ("Lt", 1)}
_LIMITED = ("nodes", CPU, MEMORY, "ephemeral-storage", "pods")


class NodeRequirement(Section, frozen=True):
    """A condition on the labels of a pool's offerings, as Karpenter writes it."""

    key: Annotated[str, Meta(min_length=1)]
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt", "Gte", "Lte"]
    values: tuple[str | int, ...] = ()
    min_values: Annotated[int, Meta(ge=1, le=50)] | None = None

    def __post_init__(self) -> None:
        if self.operator in _COMPARISONS:
            if len(self.values) != 1 or int64(str(self.values[0])) is None:
                raise ValueError(f"{self.operator} takes one whole number; write it like values: [4]")
        elif self.operator == "In" and not self.values:
            raise ValueError("In with no values admits nothing; list some")
        elif self.operator.endswith(("Exists", "Exist")) and self.values:
            raise ValueError(f"{self.operator} takes no values; leave them out, or use In or NotIn")

    @cached_property
    def requirement(self) -> Requirement:
        key = _ALIASES.get(self.key, self.key)
        if self.operator in _COMPARISONS:
            operator, shift = _COMPARISONS[self.operator]
            return Requirement(key, operator, frozenset({str(int(self.values[0]) + shift)}))
        return Requirement(key, self.operator, frozenset(map(str, self.values)))


class CreatedGroups(Section, frozen=True):
    """How many groups may be created, and how long an empty one stays."""

    max: Count = 50
    delete_after: Duration = "10m"

    def __post_init__(self) -> None:
        _ = self.empty_time

    @property
    def surge(self) -> int:
        """How many superseded groups may exist beyond `max`: a fifth of it, rounded up."""
        return -(-self.max // 5)

    @cached_property
    def empty_time(self) -> float:
        return seconds_of("deleteAfter", self.delete_after, never=True)


class SavingsPlan(Section, frozen=True):
    """Spending on demand that is paid for already."""

    hourly: Annotated[float, Meta(gt=0, le=1e9)]
    requirements: Annotated[tuple[NodeRequirement, ...], Meta(max_length=100)] = ()

    def __post_init__(self) -> None:
        if any(each.min_values for each in self.requirements):
            raise ValueError("minValues has no meaning for a savings plan; leave it out")

    @cached_property
    def selector(self) -> Selector:
        return frozenset(each.requirement for each in self.requirements)

    def covers(self, node: Node) -> bool:
        return matches(self.selector, node.labels)


def parse_limits(limits: Mapping[str, str | float]) -> dict[str, int]:
    """In the scheduler's units. A misspelt name would limit nothing, so it is refused."""
    if odd := [name for name in limits if name not in _LIMITED and not is_device(name)]:
        raise ValueError(
            f"limits: {odd[0]!r} is no resource; use {', '.join(_LIMITED)} or one like nvidia.com/gpu"
        )
    amounts = {name: parse_quantity(str(amount)) for name, amount in limits.items()}
    if any(amount < 0 for amount in amounts.values()):
        raise ValueError("limits cannot be negative; 0 stops the pool from growing")
    return rounded(amounts)
