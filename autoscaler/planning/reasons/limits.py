"""Why an operator's rule keeps a pod from buying a node."""

from autoscaler.planning.reasons.base import Reason, count, span


class QuotaReached(Reason):
    quota: str
    resource: str
    text = "a new node could pass the limit on {resource} of CapacityQuota {quota}"


class QuotasUnreadable(Reason):
    what: str
    text = "{what} cannot be read, so a new node might pass a quota"


class ScaleUpLimited(Reason):
    most: int
    interval: float

    def __str__(self) -> str:
        return f"--max-nodes-per-scaleup allows only {count(self.most, 'node')} in {span(self.interval)}"


class SchedulerNotAllowed(Reason):
    scheduler: str
    text = "its scheduler, {scheduler}, is not in --allowed-scheduler-names"


class NoReadyNode(Reason):
    text = "the cluster has no ready node, and --scale-up-from-zero is false"


class ExpanderDeclined(Reason):
    text = "the gRPC expander chose none of the groups that could take it"
