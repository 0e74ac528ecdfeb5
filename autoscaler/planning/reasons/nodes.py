"""Why a node stays."""

from autoscaler.cluster import keys
from autoscaler.planning.reasons.base import Reason, span


class Unmanaged(Reason):
    def __str__(self) -> str:
        return "it is in no managed group"


class ScaleDownDisabled(Reason):
    def __str__(self) -> str:
        return "scale-down is switched off"


class OptedOut(Reason):
    annotation: str = keys.SCALE_DOWN_DISABLED

    def __str__(self) -> str:
        return f"it is annotated {self.annotation}"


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


class DoNotDisrupt(Reason):
    pod: str

    def __str__(self) -> str:
        return f"pod {self.pod} is annotated {keys.DO_NOT_DISRUPT}"


class ComesBack(Reason):
    pod: str

    def __str__(self) -> str:
        return f"pod {self.pod} tolerates the taint of a removal, and landed here during the last drain"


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
