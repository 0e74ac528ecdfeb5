"""Why a node stays."""

from dataclasses import field

from autoscaler.cluster import keys
from autoscaler.planning.reasons.base import Reason, count, span


class Unmanaged(Reason):
    manager: str = ""  # who else scales it, if that is known

    def __str__(self) -> str:
        return f"it is managed by {self.manager}" if self.manager else "it is in no managed group"


class NotAMachine(Reason):
    manager: str = ""

    def __str__(self) -> str:
        if self.manager:
            return f"it is a virtual node that {self.manager} manages, and not ours to remove"
        return "it is a virtual node, which has no machine to remove"


class NotReady(Reason):
    text = "it is not ready"


class Cordoned(Reason):
    text = "it is cordoned"


class ScaleDownDisabled(Reason):
    text = "scale-down is switched off"


class OptedOut(Reason):
    annotation: str = keys.SCALE_DOWN_DISABLED
    text = "it is annotated {annotation}"


class ControlPlaneNode(Reason):
    text = "it runs an API server"


class BeingRemoved(Reason):
    text = "it is being removed"


class Starting(Reason):
    text = "it is still starting"


class Suspended(Reason):
    text = "it is suspended"


class UnreadyKept(Reason):
    text = "it is not ready, and scale-down of unready nodes is switched off"


class Unmeasurable(Reason):
    text = "it offers no cpu or no memory, so its utilisation is unknown"


class InUse(Reason):
    resource: str
    utilisation: float
    threshold: float
    text = "{utilisation:.0%} of its {resource} is requested, above the threshold of {threshold:.0%}"


class NotLookedAt(Reason):
    text = "enough other nodes are candidates already"


class NoRoomElsewhere(Reason):
    pod: str
    volume: str = ""  # what one of its volumes says of every other node
    device: str = ""  # what its claims say of one, if none has their devices
    gang: str = ""  # the domain that its gang keeps it to

    def __str__(self) -> str:
        why = self.volume or self.device or self.gang
        return f"pod {self.pod} fits on no other node" + (f": {why}" if why else "")


class KeptApart(Reason):
    pod: str
    rule: str
    text = "the {rule} of pod {pod} keeps it off the nodes that have room"


class SelectsNodes(Reason):
    pod: str
    text = "the node selector or node affinity of pod {pod} keeps it off cheaper nodes, or those with room"


class KeptOffByTaint(Reason):
    pod: str
    taint: str
    text = "taint {taint} keeps pod {pod} off the nodes that have room"


class NeededAgain(Reason):
    pod: str
    text = "pending pod {pod} needs it"


class NotSafeToEvict(Reason):
    pod: str
    value: str
    text = "pod {pod} is annotated safe-to-evict={value}"


class DoNotDisrupt(Reason):
    pod: str

    def __str__(self) -> str:
        return f"pod {self.pod} is annotated {keys.DO_NOT_DISRUPT}"


class ComesBack(Reason):
    pod: str
    text = "pod {pod} tolerates the taint of a removal, and landed here during the last drain"


class NoController(Reason):
    pod: str
    text = "pod {pod} has no controller that is known to replace it"


class TooFewReplicas(Reason):
    pod: str
    least: int
    text = "the controller of pod {pod} has fewer than {least} replicas"


class SystemPod(Reason):
    pod: str
    text = "pod {pod} is a young system pod with no disruption budget"


class LocalStorage(Reason):
    pod: str
    volume: str
    text = "pod {pod} keeps data on the node, in volume {volume}"


class BudgetExhausted(Reason):
    pod: str
    budget: str
    allowed: int = field(default=0, compare=False)
    """How many evictions it allows. If any, the plan has given them to other pods."""

    def __str__(self) -> str:
        if self.allowed > 0:
            most = count(self.allowed, "eviction")
            return f"budget {self.budget} allows {most} at a time, and other pods go before {self.pod}"
        return f"budget {self.budget} allows no eviction of {self.pod}"


class BudgetNotSimulated(Reason):
    budget: str
    what: str
    text = "budget {budget} {what}, so it is taken to allow no eviction in its namespace"


class SeveralBudgets(Reason):
    pod: str
    text = "pod {pod} is under more than one budget, so the API refuses to evict it"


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
    text = "the cluster would fall below its minimum of {limit}"


class RemovalsBusy(Reason):
    text = "as many nodes are being removed as may be at once"
