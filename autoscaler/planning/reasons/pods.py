"""Why a group grows, and why a pending pod buys nothing."""

from collections import Counter

from autoscaler.planning.reasons.base import Reason, count, span

# Why a group grows


class PodsNeedRoom(Reason):
    pods: int
    example: str
    chosen_by: str | Reason

    def __str__(self) -> str:
        return f"{count(self.pods, 'pending pod')}, such as {self.example}, found no room; {self.chosen_by}"


class BelowMinSize(Reason):
    min_size: int

    def __str__(self) -> str:
        return f"it is below its minimum of {self.min_size}"


# Why a pending pod buys nothing


class FitsExistingNode(Reason):
    def __str__(self) -> str:
        return "it fits a node that is there already"


class AwaitsNode(Reason):
    group: str

    def __str__(self) -> str:
        return f"a node for it is on its way in {self.group}"


class Nominated(Reason):
    node: str

    def __str__(self) -> str:
        return f"the scheduler is making room for it on {self.node}"


class WillPreempt(Reason):
    node: str
    victims: int

    def __str__(self) -> str:
        return f"it should get room on {self.node} by preempting {count(self.victims, 'pod')}"


class Expendable(Reason):
    cutoff: int

    def __str__(self) -> str:
        return f"its priority is below the expendable cutoff of {self.cutoff}"


class TooYoung(Reason):
    delay: float

    def __str__(self) -> str:
        return f"it is younger than the scale-up delay of {span(self.delay)}"


class RunsWithNode(Reason):
    def __str__(self) -> str:
        return "it is a DaemonSet pod, which a new node would not help"


class NotSimulated(Reason):
    pod: str
    what: str

    def __str__(self) -> str:
        return f"pod {self.pod} {self.what}, so where it could run cannot be simulated"


class DoesNotFit(Reason):
    filter: str
    complaint: str

    def __str__(self) -> str:
        return f"{self.complaint}"


class NoGroupFits(Reason):
    groups: tuple[tuple[str, Reason], ...]
    """What rules each group out."""

    def __str__(self) -> str:
        if len(self.groups) <= 3:
            causes = [f"{group}: {reason}" for group, reason in self.groups]
        else:
            alike = Counter(str(reason) for _, reason in self.groups)
            causes = [f"{count(number, 'group')}: {text}" for text, number in alike.most_common()]
        return f"no group can take it ({'; '.join(causes) or 'there are no groups'})"
