"""Why a resource claim keeps a node."""

from autoscaler.planning.reasons.base import Reason


class ServesClaim(Reason):
    claim: str
    text = "claim {claim} has one of its devices, and draining it would not free that claim"


class SharesClaim(Reason):
    pod: str
    claim: str
    budget: str
    text = (
        "pod {pod} can move only with all the pods of claim {claim}, "
        "and budget {budget} does not let all that share claims go at once"
    )
