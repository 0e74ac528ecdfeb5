"""What a report shows. It is plain data, whichever command gathered it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple


class Size(NamedTuple):
    """An amount of cores, memory and GPUs."""

    cores: float = 0
    gib: float = 0
    gpus: float = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Sample:
    """The cluster at one moment. It holds until the next sample."""

    when: float | str
    """Seconds since the midnight that began the run; for a plan, a word such as "now"."""
    demand: Size
    """What all pods request, waiting ones too."""
    capacity: Size
    """What all nodes offer."""
    nodes: Mapping[str, int]
    """By group."""
    hourly_cost: float
    waiting: int


@dataclass(frozen=True, slots=True, kw_only=True)
class NodeFill:
    """How full one node is."""

    name: str
    group: str
    requested: Size
    offered: Size
    pods: int
    fate: str = ""
    """`new`, `removed` or nothing."""

    @property
    def share(self) -> float:
        """Of the resource that it has least left of."""
        return max(
            (asked / has for asked, has in zip(self.requested, self.offered, strict=True) if has), default=0
        )


@dataclass(frozen=True, slots=True)
class Decision:
    """One line of a report's list of what was done, and why."""

    act: str
    """One word, such as `grow` or `keep`."""
    subjects: Sequence[str]
    """The groups, nodes or pods that it is about. Like decisions should come as one."""
    reason: str
    when: float | None = None


@dataclass(frozen=True, kw_only=True)
class Run:
    """One plan, or one set of settings."""

    name: str
    figures: Mapping[str, str]
    """Headline numbers as they should read, by their captions."""
    samples: Sequence[Sample]
    fills: Mapping[str, Sequence[NodeFill]]
    """Every node at a few moments, by a caption such as "Before"."""
    decisions: Sequence[Decision]
    about: str = ""


@dataclass(frozen=True, kw_only=True)
class Blocker:
    """Something that keeps nodes, with its cost as it should read."""

    subject: str
    monthly: str
    hourly: str
    reason: str
    remedy: str
    nodes: int
    shared_with: Sequence[str]


@dataclass(frozen=True, kw_only=True)
class OutlookStep:
    """One row of an `Outlook`."""

    title: str
    meaning: str
    share: float
    """Of the first row's price."""
    is_reachable: bool
    cells: Sequence[str]
    needs: str
    """Its settings. A step that needs none has no details."""
    note: str
    machines: Sequence[str]
    moved_pods: Sequence[str]
    blockers: Sequence[Blocker]


@dataclass(frozen=True, kw_only=True)
class Outlook:
    """What could be saved, step by step."""

    headline: str
    summary: str
    columns: Sequence[str]
    steps: Sequence[OutlookStep]
    assumptions: Sequence[str]


@dataclass(frozen=True, kw_only=True)
class Report:
    """All that one report shows."""

    title: str
    notes: Sequence[str]
    """Sentences on where the numbers come from, and what was assumed."""
    runs: Sequence[Run]
    outlook: Outlook | None = None


def clock(seconds: float, *, exact: bool = False) -> str:
    days, rest = divmod(int(seconds), 86400)
    time = f"{rest // 3600:02}:{rest // 60 % 60:02}" + (f":{rest % 60:02}" if exact else "")
    return f"day {days + 1} {time}" if days else time
