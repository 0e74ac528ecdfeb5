"""What `autoscaler plan --savings` adds."""

from typing import Literal

from autoscaler.explain.documents.common import Advice, Part

HOURS_A_MONTH = 730
StepName = Literal["now", "scale-down", "consolidation", "any-type", "bound"]
Accuracy = Literal["settled", "at-least", "at-most"]


class CostlyBlocker(Part, kw_only=True):
    """Something that keeps nodes after a step, and what that costs."""

    subject: str
    """What has to change, such as a budget or a workload."""
    reason: Advice
    """As it reads for the first of its nodes."""
    hourly_price: float
    accuracy: Accuracy
    nodes: list[str]
    shared_with: list[str]
    """The subjects of the blockers that hold some of the same nodes, and bear their part of the cost."""


class SavingsStep(Part, kw_only=True):
    """The fleet after one step. Its saving and its pods count from now, and not from the step before."""

    step: StepName
    hourly_price: float
    monthly_saving: float
    nodes: int | None
    """None for the bound, like the next two."""
    machines: dict[str, int] | None
    """By machine type."""
    moved_pods: list[str] | None
    needs: str
    """The settings under which `run` comes to it."""
    cut_short: bool
    blockers: list[CostlyBlocker]


class Savings(Part, kw_only=True):
    """What the cluster costs now, and after each further step."""

    steps: list[SavingsStep]
    estimated: bool
    currency: Literal["USD"] | None
    """None if some prices were given, in whichever currency."""
    sources: list[str]
    """Where the prices come from, in words."""
    assumptions: list[str]
