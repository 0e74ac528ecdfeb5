"""What consolidation remembers from one plan to the next."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from autoscaler.planning.model import Command
from autoscaler.planning.reasons import Reason
from autoscaler.planning.settings import Settings


class Search(StrEnum):
    """The ways to look for a saving, in the order in which a pass tries them."""

    EMPTY = "empty"
    MULTI_NODE = "multi"
    SINGLE_NODE = "single"
    REPACK = "many"

    @staticmethod
    def of(command: Command) -> "Search":
        return Search(command.saving.search if command.saving else "")

    @property
    def cause(self) -> str:
        return "Empty" if self is Search.EMPTY else "Underutilized"


class PodChurn(NamedTuple):
    """A node's pods, summed up so that those of a quiet node need not be read again."""

    revision: int
    uids: int  # a hash of the pods that do not come with the node
    changed_at: float  # when one of those last came or went
    eviction_cost: float
    underused_since: float = math.inf  # as plain scale-down has it; only under `--optimize`


@dataclass(kw_only=True)
class ConsolidationMemory:
    """The state of the pools' nodes, and how far the searches have come. Each pass fills in a copy."""

    churn: Mapping[str, PodChurn] = field(default_factory=dict)
    chosen_at: dict[str, float] = field(default_factory=dict)
    """When each node was last chosen for a pending pod."""
    in_flux_since: Mapping[str, float] = field(default_factory=dict)
    """By pool, since when the pods of many of its nodes have been changing."""
    moved: Mapping[str, tuple[str, float]] = field(default_factory=dict)
    """By key, the pods that were evicted lately, with their destinations and when. Only for `--optimize`."""
    proposal: Command | None = None
    """What a search found. It starts if it is still good at `proposal_due`."""
    proposal_due: float = 0
    next_pass: float = 0
    settled: dict[Search, tuple[int, float]] = field(default_factory=dict)
    """For a search that found nothing: a hash of the cluster that it saw, and when."""
    settings: Settings | None = None  # those under which it did
    verdicts: dict[str, Reason] = field(default_factory=dict)  # why the searches left each node alone
    tried: set[str] = field(default_factory=set)
    """The nodes that an unfinished search of single nodes has been through."""
    repacked: int = 0
    """How many sets of nodes an unfinished repacking has been through."""

    @property
    def is_searching(self) -> bool:
        """Whether a search ran out of time, and will go on in a later plan."""
        return bool(self.tried or self.repacked)
