"""Why a node goes, and why its removal is undone."""

from autoscaler.planning.reasons.base import Reason, count, span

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
