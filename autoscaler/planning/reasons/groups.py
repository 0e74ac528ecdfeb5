"""Why a group or the whole cluster is left alone, and why a machine is given up."""

from autoscaler.planning.reasons.base import Reason, span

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
