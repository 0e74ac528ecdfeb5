"""Why a ProvisioningRequest stands as it does, and what that means for pods and nodes."""

from autoscaler.planning.reasons.base import Reason, count, span

# A request


class RequestHasRoom(Reason):
    text = "all its pods have room, which is booked for 10m"


class RequestAwaitsNodes(Reason):
    groups: tuple[str, ...]

    def __str__(self) -> str:
        return f"nodes for it are on their way in {', '.join(self.groups)}"


class RequestLacksRoom(Reason):
    short: int
    pods: int
    cause: Reason | None

    def __str__(self) -> str:
        short = f"{self.short:,} of its {count(self.pods, 'pod')}"
        return f"there is no room for {short}; for the next, {self.cause}"


class RequestTimedOut(Reason):
    limit: float
    counted_from: str
    last: str

    def __str__(self) -> str:
        last = f"; until then {self.last}" if self.last else ""
        return f"it was not provisioned within {span(self.limit)} of {self.counted_from}{last}"


class RequestSizeRefused(Reason):
    most: int
    text = "it must ask for 1 to {most:,} pods, and for some in each pod set"


class PodTemplateMissing(Reason):
    template: str
    text = "PodTemplate {template} does not exist, or cannot be read"


class BookingOver(Reason):
    text = "its booking has expired"


class RequestFailed(Reason):
    message: str
    text = "{message}"


class RequestNotServed(Reason):
    why: str
    text = "it is left alone, as {why}"


# Its pods and nodes


class ConsumesRequest(Reason):
    request: str
    text = "it consumes ProvisioningRequest {request}, and so buys nothing itself"


class OutlivesRequest(Reason):
    request: str
    text = "it consumes ProvisioningRequest {request}, which holds no room now, and such a pod never buys"


class ConsumerRunning(Reason):
    pod: str
    text = "pod {pod} consumes a ProvisioningRequest, so its successor could buy no node if it found none"


class GivenBack(Reason):
    request: str
    why: str
    text = "it was bought for ProvisioningRequest {request}, which {why}"
