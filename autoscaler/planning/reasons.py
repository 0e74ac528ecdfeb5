"""Every reason for a decision. Logs, events and tests share these, and the wording lives only here."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import dataclass_transform


@dataclass_transform(frozen_default=True)
class Reason:
    """Each subclass is a frozen dataclass, and reads as a clause."""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True)(cls)

    @property
    def code(self) -> str:
        return re.sub(r"(?<!^)(?=[A-Z])", "-", type(self).__name__).lower()


def count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def span(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    parts = zip((*divmod(minutes, 60), rest), "hms", strict=True)
    return "".join(f"{amount}{unit}" for amount, unit in parts if amount) or "0s"


# Why a group grows


class PodsNeedRoom(Reason):
    pods: int
    example: str
    chosen_by: str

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


# Why a group is left alone


class AtMaxSize(Reason):
    max_size: int

    def __str__(self) -> str:
        return f"the group is at its maximum of {self.max_size}"


class AtMinSize(Reason):
    min_size: int

    def __str__(self) -> str:
        return f"its group would fall below its minimum of {self.min_size}"


class LimitReached(Reason):
    limit: str

    def __str__(self) -> str:
        return f"the cluster would pass its limit on {self.limit}"


class BackedOff(Reason):
    cause: str
    error_code: str
    until: float

    def __str__(self) -> str:
        return f"the group is backed off after a failure ({self.cause})"


class GroupUnreadable(Reason):
    error: str

    def __str__(self) -> str:
        return f"the group cannot be read ({self.error})"


class GroupUnhealthy(Reason):
    missing: int

    def __str__(self) -> str:
        return f"the group has {self.missing} machines that are not ready"


class GroupBlocked(Reason):
    why: str

    def __str__(self) -> str:
        return f"the group cannot be resized now: {self.why}"


class NoTemplate(Reason):
    def __str__(self) -> str:
        return "the group has no node and declares no template"


# Why nothing is done


class ClusterUnhealthy(Reason):
    unready: int
    total: int

    def __str__(self) -> str:
        return f"{self.unready} of the cluster's {self.total} nodes are not ready"


class StaleView(Reason):
    def __str__(self) -> str:
        return "our view of the cluster may be out of date"


class WorkLimitReached(Reason):
    def __str__(self) -> str:
        return "the time for planning ran out; the next plan goes on"


# Why a machine or a request is given up


class LaunchFailed(Reason):
    error_code: str
    detail: str

    def __str__(self) -> str:
        return f"the launch failed: {self.detail or self.error_code}"


class NeverRegistered(Reason):
    limit: float

    def __str__(self) -> str:
        return f"no node came of it within {span(self.limit)}"


class NeverReady(Reason):
    node: str
    limit: float

    def __str__(self) -> str:
        return f"node {self.node} did not become ready within {span(self.limit)}"


class MayBeRegistered(Reason):
    instance: str
    node: str
    node_provider_id: str

    def __str__(self) -> str:
        return (
            f"machine {self.instance} has no node, but it may be node {self.node}, "
            f"whose providerID {self.node_provider_id!r} matches no machine; mend that providerID"
        )


# Why a node goes


class Empty(Reason):
    waited: float

    def __str__(self) -> str:
        return f"it has been empty for {span(self.waited)}"


class Underused(Reason):
    utilisation: float
    pods: int
    waited: float

    def __str__(self) -> str:
        return (
            f"it has been underused for {span(self.waited)} ({self.utilisation:.0%} requested), "
            f"and there is room elsewhere for its {count(self.pods, 'pod')}"
        )


class Unready(Reason):
    waited: float

    def __str__(self) -> str:
        return f"it is not ready, and has been unneeded for {span(self.waited)}"


# Why a node stays


class Unmanaged(Reason):
    def __str__(self) -> str:
        return "it is in no managed group"


class ScaleDownDisabled(Reason):
    def __str__(self) -> str:
        return "scale-down is switched off"


class OptedOut(Reason):
    def __str__(self) -> str:
        return "it is annotated scale-down-disabled"


class ControlPlaneNode(Reason):
    def __str__(self) -> str:
        return "it runs an API server"


class BeingRemoved(Reason):
    def __str__(self) -> str:
        return "it is being removed"


class Starting(Reason):
    def __str__(self) -> str:
        return "it is still starting"


class Suspended(Reason):
    def __str__(self) -> str:
        return "it is suspended"


class UnreadyKept(Reason):
    def __str__(self) -> str:
        return "it is not ready, and scale-down of unready nodes is switched off"


class Unmeasurable(Reason):
    def __str__(self) -> str:
        return "it offers no cpu or no memory, so its utilisation is unknown"


class InUse(Reason):
    resource: str
    utilisation: float
    threshold: float

    def __str__(self) -> str:
        return (
            f"{self.utilisation:.0%} of its {self.resource} is requested, "
            f"above the threshold of {self.threshold:.0%}"
        )


class NotLookedAt(Reason):
    def __str__(self) -> str:
        return "enough other nodes are candidates already"


class NoRoomElsewhere(Reason):
    pod: str

    def __str__(self) -> str:
        return f"pod {self.pod} fits on no other node"


class NeededAgain(Reason):
    pod: str

    def __str__(self) -> str:
        return f"pending pod {self.pod} needs it"


class NotSafeToEvict(Reason):
    pod: str
    value: str

    def __str__(self) -> str:
        return f"pod {self.pod} is annotated safe-to-evict={self.value}"


class NoController(Reason):
    pod: str

    def __str__(self) -> str:
        return f"pod {self.pod} has no controller that is known to replace it"


class TooFewReplicas(Reason):
    pod: str
    least: int

    def __str__(self) -> str:
        return f"the controller of pod {self.pod} has fewer than {self.least} replicas"


class SystemPod(Reason):
    pod: str

    def __str__(self) -> str:
        return f"pod {self.pod} is a young system pod with no disruption budget"


class LocalStorage(Reason):
    pod: str
    volume: str

    def __str__(self) -> str:
        return f"pod {self.pod} keeps data on the node, in volume {self.volume}"


class BudgetExhausted(Reason):
    pod: str
    budget: str

    def __str__(self) -> str:
        return f"budget {self.budget} allows no eviction of {self.pod}"


class SeveralBudgets(Reason):
    pod: str

    def __str__(self) -> str:
        return f"pod {self.pod} is under more than one budget, so the API refuses to evict it"


class NotUnneededLongEnough(Reason):
    waited: float
    needed: float

    def __str__(self) -> str:
        return f"it is unneeded, but must stay so for another {span(self.needed - self.waited)}"


class CoolingDown(Reason):
    after: str
    left: float

    def __str__(self) -> str:
        return f"scale-down waits another {span(self.left)} after {self.after}"


class BelowClusterMinimum(Reason):
    limit: str

    def __str__(self) -> str:
        return f"the cluster would fall below its minimum of {self.limit}"


class RemovalsBusy(Reason):
    def __str__(self) -> str:
        return "as many nodes are being removed as may be at once"


# Why a removal was undone


class PodArrived(Reason):
    pod: str

    def __str__(self) -> str:
        return f"pod {self.pod} arrived after the node was judged"


class EvictionFailed(Reason):
    failures: tuple[tuple[str, str], ...]

    def __str__(self) -> str:
        return "; ".join(f"pod {pod} {what}" for pod, what in self.failures)


class CallFailed(Reason):
    error: str

    def __str__(self) -> str:
        return f"{self.error}"


class Interrupted(Reason):
    def __str__(self) -> str:
        return "an earlier run left its removal unfinished"
