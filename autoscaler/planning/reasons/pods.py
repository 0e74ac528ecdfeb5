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


class PodsHaveNotice(PodsNeedRoom):
    def __str__(self) -> str:
        pods = f"{count(self.pods, 'pod')}, such as {self.example}"
        return f"{pods}, must leave a node that has notice, and found no room; {self.chosen_by}"


class PodsAreExpected(PodsNeedRoom):
    def __str__(self) -> str:
        pods = f"{count(self.pods, 'pod')} yet to be created, such as {self.example}"
        return f"{pods}, would find no room; {self.chosen_by}"


class CheapestFleet(Reason):
    nodes: int
    price: float
    bound: float
    estimates: str  # what the estimated prices rest on, if there are any

    def __str__(self) -> str:
        basis = f" (where no price is known, {self.estimates})" if self.estimates else ""
        fleet = f"the cheapest fleet found, {count(self.nodes, 'node')} in all"
        return f"{fleet}, costs {self.price:.3f} an hour, and none can cost less than {self.bound:.3f}{basis}"


class SpreadFleet(CheapestFleet):
    def __str__(self) -> str:
        return f"with spot spread over several types, {super().__str__()}"


class SmallestFleet(Reason):
    nodes: int

    def __str__(self) -> str:
        return f"least-waste chose a mixed fleet of {count(self.nodes, 'node')} for the whole burst"


class BelowMinSize(Reason):
    min_size: int
    text = "it is below its minimum of {min_size}"


# Why a pending pod buys nothing


class FitsExistingNode(Reason):
    text = "it fits a node that is there already"


class AwaitsNode(Reason):
    group: str
    text = "a node for it is on its way in {group}"


class Nominated(Reason):
    node: str
    text = "the scheduler is making room for it on {node}"


class WillPreempt(Reason):
    node: str
    victims: int

    def __str__(self) -> str:
        return f"it should get room on {self.node} by preempting {count(self.victims, 'pod')}"


class Expendable(Reason):
    cutoff: int
    text = "its priority is below the expendable cutoff of {cutoff}"


class TooYoung(Reason):
    delay: float

    def __str__(self) -> str:
        return f"it is younger than the scale-up delay of {span(self.delay)}"


class Gated(Reason):
    gates: tuple[str, ...]

    def __str__(self) -> str:
        return f"it is held by the scheduling gate{'s' * (len(self.gates) > 1)} {', '.join(self.gates)}"


class RunsWithNode(Reason):
    text = "it is a DaemonSet pod, which a new node would not help"


class NotSimulated(Reason):
    pod: str
    what: str
    text = "pod {pod} {what}, so where it could run cannot be simulated"


class DoesNotFit(Reason):
    filter: str
    complaint: str
    text = "{complaint}"


class TakenByDaemons(Reason):
    complaint: str
    how: str
    taker: str
    text = "{complaint}: {how} {taker}"


class NoGroupFits(Reason):
    groups: tuple[tuple[str, Reason], ...]  # what rules each group out
    pools: tuple[tuple[str, str], ...] = ()
    """Those of the groups that stand for all the offerings of a pool, each with its name."""

    @property
    def named(self) -> list[tuple[str, Reason]]:
        """`groups`, with a pool in place of the group that stands for it."""
        pools = {group: f"pool {pool}" for group, pool in self.pools}
        return [(pools.get(group, group), reason) for group, reason in self.groups]

    def __str__(self) -> str:
        causes, made = (
            [f"{name}: {reason}" for name, reason in self.named],
            len(self.groups) - len(self.pools),
        )
        if made > 3:
            alike = Counter(str(reason) for _, reason in self.groups[:made])
            causes[:made] = [f"{count(number, 'group')}: {text}" for text, number in alike.most_common()]
        return f"no group can take it ({'; '.join(causes) or 'there are no groups'})"


class AwaitsLanding(Reason):
    group: str
    text = (
        "other pods took its place in {group}; "
        "a node is bought for it once the pods that were planned with it have landed"
    )
