"""Why a CapacityBuffer has less room than it asks for, and what its room keeps."""

from autoscaler.planning.reasons.base import Reason, count

# Why a buffer has no pods, or fewer


class BuffersOff(Reason):
    text = "CapacityBuffers are not turned on"


class BufferNotPlanned(Reason):
    text = "it is being deleted, or the last plan did not come to it"


class BufferNotServed(Reason):
    strategy: str
    text = "its provisioningStrategy is {strategy!r}, which is left to other controllers"


class BufferNotReady(Reason):
    problem: str
    text = "{problem}"


class BadSchedule(Reason):
    problem: str
    text = "its schedule cannot be read: {problem}"


class AwaitsBufferController(Reason):
    text = "no controller has marked it ready, with a template and a number of replicas"


class BufferNotInjected(Reason):
    text = "its status is written, but no room is kept for it"


class OutsideSchedule(Reason):
    opens: str
    text = "its schedule opens next at {opens}"


class LimitedByQuotas(Reason):
    wanted: int
    allowed: int
    quotas: str
    text = "ResourceQuota {quotas} leaves room for {allowed} of its {wanted} pods"


class BufferTooLarge(Reason):
    wanted: int
    allowed: int
    most: int
    text = "it gets {allowed:,} of its {wanted:,} pods, as all buffers together have at most {most:,}"


class YieldsToPod(Reason):
    pod: str
    text = "it gives up nodes and buys none, while pod {pod} waits on the cluster's limits"


# What its room does


class BufferNeedsRoom(Reason):
    buffer: str
    pods: int

    def __str__(self) -> str:
        return f"CapacityBuffer {self.buffer} lacks room for {count(self.pods, 'pod')}"


class KeptForBuffer(Reason):
    buffer: str
    text = "it holds room for CapacityBuffer {buffer} that no other node has"


class RoomHeldByBuffer(Reason):
    pod: str
    buffer: str
    text = "pod {pod} has room elsewhere only where CapacityBuffer {buffer} holds it"
