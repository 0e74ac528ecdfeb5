"""Reasons that concern what is bought."""

from autoscaler.planning.reasons.base import Reason, count


class CheapestFleet(Reason):
    nodes: int
    price: float
    bound: float
    estimated: bool

    def __str__(self) -> str:
        basis = " (where no price is known, estimated from cores, memory and GPUs)" if self.estimated else ""
        return (
            f"the cheapest fleet found, {count(self.nodes, 'node')} in all, costs {self.price:.3f} an hour, "
            f"and none can cost less than {self.bound:.3f}{basis}"
        )


class SmallestFleet(Reason):
    nodes: int

    def __str__(self) -> str:
        return f"least-waste chose a mixed fleet of {count(self.nodes, 'node')} for the whole burst"


class AwaitsLanding(Reason):
    group: str

    def __str__(self) -> str:
        return (
            f"other pods took its place in {self.group}; "
            "a node is bought for it once the pods that were planned with it have landed"
        )


class NodeTooLarge(Reason):
    def __str__(self) -> str:
        return "its nodes are larger than its pool's maxNodeSize"
