"""Why a gang buys nodes or does not, and why a node stays for one."""

from autoscaler.planning.reasons.base import Reason, count


class GangsNeedRoom(Reason):
    gangs: int
    example: str
    pods: int
    chosen_by: str | Reason

    def __str__(self) -> str:
        who = (
            f"{self.example} needs"
            if self.gangs == 1
            else f"{self.gangs} gangs, such as {self.example}, need"
        )
        return f"{who} room all at once, and {count(self.pods, 'pod')} found none; {self.chosen_by}"


class GangShort(Reason):
    gang: str
    short: int
    topology_key: str
    cause: Reason

    def __str__(self) -> str:
        within = f" within one {self.topology_key}" if self.topology_key else ""
        short = f"{self.gang} is short of room for {count(self.short, 'member')}{within}"
        return f"{short}, so nothing is bought for it; for the next, {self.cause}"


class NoFreeRoom(Reason):
    text = "no node has room"


class OutsideDomain(Reason):
    key: str
    text = "its next node may not have the same {key} as the gang's others"


class AvoidedByGang(Reason):
    text = "it has failed this gang"


class TooFewMembers(Reason):
    gang: str
    short: int

    def __str__(self) -> str:
        return f"{self.gang} is {count(self.short, 'pod')} short of its minimum, which no node would mend"


class PodGroupMissing(Reason):
    gang: str
    text = "{gang} does not exist yet"


class AwaitsGroupOfNode(Reason):
    node: str
    text = "its gang's room cannot be counted until the cloud tells whether {node} is a node that we await"


class QueueIsFull(Reason):
    gang: str
    queue: str
    resource: str
    text = "{gang} waits for {resource} in the quota of queue {queue}, which no node would raise"


class QueueIsClosed(Reason):
    gang: str
    queue: str
    text = "{gang} is in queue {queue}, which is not open"


class AwaitsGang(Reason):
    gang: str
    text = "its room is kept for {gang}"


class GangRunning(Reason):
    pod: str
    gang: str
    text = "pod {pod} is a running member of {gang}"
