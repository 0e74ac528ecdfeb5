"""What a method says of the nodes that must go, needed or not."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from autoscaler.planning.model import Command, Plan
from autoscaler.planning.reasons import Reason

Veto = Callable[[Command], Reason | None]


@dataclass(frozen=True, kw_only=True)
class Wants:
    """The nodes that must go for one cause. All methods give theirs before any pod is placed."""

    cause: str
    nodes: Mapping[str, Reason] = field(default_factory=dict)
    """By name and in order, with those on their way out. Until it evicts, a command ends with its reason."""
    held: Mapping[str, Reason] = field(default_factory=dict)
    """Why the method itself keeps a node for now, be it among `nodes` or not yet."""
    soon: Collection[str] = ()
    """The nodes that it is about to want. Pods go there only if nothing else can be had."""
    can_wait: bool = False
    """Whether its nodes do no harm meanwhile. Then none goes while it is cut off, nor for a dear node."""
    veto: Veto = lambda _: None
    """Asked last, about each command. Its answer holds for the rest of that node's group in this plan."""
    plan: Plan = field(default_factory=Plan)
    """The method's memory, its warnings, and when it is next due."""


def with_shared_holds(all_wants: Iterable[Wants]) -> Iterator[Wants]:
    """Among the causes that can wait, each obeys the holds and the veto of those before it.

    Else an age would buy the very template for which the roll of drifted nodes has stopped.
    """
    earlier = None
    for wants in all_wants:
        if wants.can_wait:
            wants = earlier = _obeying(wants, earlier) if earlier else wants
        yield wants


def _obeying(wants: Wants, earlier: Wants) -> Wants:
    return replace(
        wants,
        held={**earlier.held, **wants.held},
        veto=lambda command: wants.veto(command) or earlier.veto(command),
    )
