"""The Cluster Autoscaler's ways to choose among groups."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import msgspec

from autoscaler.cluster.pods import Pod
from autoscaler.planning import reasons
from autoscaler.planning.model import RemoteOption, Situation
from autoscaler.planning.reasons import Reason, count
from nodegroups._yaml import check_limits, load_documents

PRIORITY_CONFIG_MAP = "cluster-autoscaler-priority-expander"
# More than any priority, so that a pool's weight comes first.
_PER_WEIGHT = 2**40
_ALONE = "no other group could take them"


@dataclass(frozen=True, slots=True)
class Option:
    """What growing one group for the pending pods would come to."""

    group: str
    nodes: int
    pods: int
    waste: float
    price_per_pod: float
    placed: Callable[[], Sequence[tuple[Pod, int]]] = field(default=list, compare=False)
    """Gives its pods, each with its row."""


def deciding(chain: Sequence[str]) -> str:
    """The first expander but `priority`. Those after it only break ties."""
    return next((name for name in chain if name != "priority"), "priority")


def expander_of(situation: Situation) -> "Expander":
    return Expander(situation)


class Expander:
    """A chain of expanders. Each keeps its best options, and chance breaks the last tie."""

    def __init__(self, situation: Situation) -> None:
        self.warnings: list[str] = []
        self._situation = situation
        self._chain, self._random = situation.settings.scale_up.expander, situation.random
        self._has_weights = any(pool.weight for pool in situation.settings.config.pools)
        priorities = situation.snapshot.config_map(PRIORITY_CONFIG_MAP)
        self._priorities = self._read_priorities(priorities) if "priority" in self._chain else []
        if "grpc" in self._chain and situation.remote_expander is None:
            self.warnings.append("only autoscaler run asks the gRPC expander, so here it rules out no group")

    @property
    def may_decline(self) -> bool:
        return "grpc" in self._chain

    def choose(self, options: Sequence[Option]) -> tuple[Option, str] | Reason:
        """The winner, and a clause on how it won. Only `grpc` can give a reason to buy nothing instead."""
        offered = len(options)
        rivals = count(offered, "group")
        heaviest = max(self._weight(option.group) for option in options)
        options = [option for option in options if self._weight(option.group) == heaviest]
        if len(options) == 1 < offered and not self.may_decline:
            return options[0], f"its pool has the highest weight among {rivals}"
        for name in self._chain:
            if name == "grpc":
                if isinstance(kept := self._ask(options), Reason):
                    return kept
                options = kept
            elif len(options) > 1:
                options = self._best(name, options)
            if len(options) == 1:
                return options[0], f"{name} chose among {rivals}" if offered > 1 else _ALONE
        return self._random.choice(options), f"chance broke a tie among {rivals}"

    def _ask(self, options: Sequence[Option]) -> Sequence[Option] | Reason:
        situation = self._situation
        if situation.remote_expander is None:
            return options
        if situation.out_of_time_to_ask():
            return reasons.WorkLimitReached()
        sent = [RemoteOption(each.group, each.nodes, [pod for pod, _ in each.placed()]) for each in options]
        templates = {g.id: each.node for g in situation.fleet.groups.values() if (each := g.offering())}
        kept = situation.remote_expander.best(sent, templates)
        return [option for option in options if option.group in kept] or reasons.ExpanderDeclined()

    def _best(self, name: str, options: Sequence[Option]) -> list[Option]:
        scores: dict[str, Callable[[Option], float]] = {
            "least-waste": lambda option: -round(option.waste, 9),
            "most-pods": lambda option: option.pods,
            "least-nodes": lambda option: -option.nodes,
            "priority": lambda option: self.priority(option.group),
            "price": lambda option: -round(option.price_per_pod, 9),
            "random": lambda _: self._random.random(),
        }
        scored = [(scores[name](option), option) for option in options]
        best = max(score for score, _ in scored)
        return [option for score, option in scored if score == best]

    def unmatched(self, groups: Sequence[str]) -> list[str]:
        """Warnings for those of these groups that have no priority."""
        left = [group for group in groups if self._priorities and self._listed_priority(group) < -1]
        if left and len(left) == len(groups):
            return [f"no group matches a pattern in ConfigMap {PRIORITY_CONFIG_MAP}, so all rank alike"]
        warning = f"matches no pattern in ConfigMap {PRIORITY_CONFIG_MAP}, so it ranks last"
        return [f"{group} {warning}" for group in left]

    def rank(self, group: str) -> float:
        """As much of its priority as comes before its price."""
        return self.priority(group) if self._chain[0] == "priority" else self._weight(group)

    def priority(self, group: str) -> float:
        """By its pool's weight, and then by the ConfigMap."""
        return self._weight(group) + self._listed_priority(group)

    def _weight(self, group: str) -> float:
        pool = self._situation.settings.config.pool_of(group) if self._has_weights else None
        return pool.weight * _PER_WEIGHT if pool else 0

    def _listed_priority(self, group: str) -> float:
        if self._priorities and (origin := self._situation.fleet.groups[group].origin):
            group = origin.pattern
        matched = (priority for priority, pattern in self._priorities if pattern.search(group))
        return max((priority for priority in matched if priority >= -1), default=-2)

    def _read_priorities(self, data: Mapping[str, str] | None) -> list[tuple[int, re.Pattern[str]]]:
        try:
            if not (data and data.get("priorities", "").strip()):
                raise ValueError("it is missing, or its key 'priorities' is")
            check_limits(data["priorities"])
            document, *_ = load_documents(data["priorities"]) or [None]
            table = msgspec.convert(document, dict[int, list[str]], strict=False)
            return [(priority, re.compile(text)) for priority, patterns in table.items() for text in patterns]
        except (ValueError, re.error, OverflowError, RecursionError, msgspec.ValidationError) as error:
            self.warnings.append(
                f"ConfigMap {PRIORITY_CONFIG_MAP} is not used, so all groups rank alike: {error}. "
                "Its key 'priorities' must map whole numbers to lists of regular expressions."
            )
            return []
