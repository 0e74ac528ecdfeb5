"""Why consolidation moves a node's pods, or leaves them."""

from autoscaler.planning.reasons.base import Reason, count, span


def money(hourly: float) -> str:
    return f"{hourly:.4g} an hour"


# Why a node goes, or a group grows


class Consolidated(Reason):
    nodes: int
    buys: tuple[tuple[str, int], ...]
    pods: int
    saving: float
    estimates: str  # what the estimated prices rest on, if there are any

    def __str__(self) -> str:
        bought = " and ".join(f"{number} of {group}" for group, number in self.buys)
        nodes = count(self.nodes, "node")
        what = f"replacing {nodes} by {bought}" if bought else f"deleting {nodes}"
        saving = money(self.saving) + (f" ({self.estimates})" if self.estimates else "")
        return f"{what} moves {count(self.pods, 'pod')} and saves {saving}"


class Replaces(Reason):
    nodes: tuple[str, ...]

    def __str__(self) -> str:
        more = f" and {len(self.nodes) - 1} more" if len(self.nodes) > 1 else ""
        return f"it replaces {self.nodes[0]}{more}"


# Why a node is no candidate


class NotEmpty(Reason):
    pool: str
    text = "pool {pool} gives up empty nodes only"


class RecentlyChanged(Reason):
    left: float

    def __str__(self) -> str:
        return f"its pods must stay as they are for another {span(self.left)}"


class PoolInFlux(Reason):
    pool: str
    text = "the pods of many nodes in pool {pool} have just changed, and may not be done yet"


class ExpectsPods(Reason):
    text = "it has been chosen for pods that are not on it yet"


class JobRunning(Reason):
    pod: str
    text = "pod {pod} belongs to a Job, which is left to finish"


class PoolBudgetSpent(Reason):
    pool: str
    text = "the disruption budget of pool {pool} lets no more nodes go just now"


class ConsolidationPaused(Reason):
    pod: str
    text = "consolidation is paused, since pod {pod} stayed pending after an eviction"


class BeingValidated(Reason):
    move: Reason
    left: float

    def __str__(self) -> str:
        return f"it goes in {span(self.left)}, if it is still so that {self.move}"


class AwaitsPass(Reason):
    text = "consolidation has not come to it yet"


# Why no move was found


class Unconsolidatable(Reason):
    """The base of the reasons that a search gives."""


class NeverConsolidated(Unconsolidatable):
    pool: str
    text = "pool {pool} has consolidateAfter: Never"


class NeedsStartingNode(Unconsolidatable):
    # It names no pod, so that all the nodes to which one purchase gives this reason share a line of the log.
    text = "not all pods would schedule: some would schedule against a non-initialized node"


class NoReplacementFits(Unconsolidatable):
    pod: str
    text = "pod {pod} fits on no other node, and no group that may replace it holds all that are left"


class NoCheaperGroup(Unconsolidatable):
    price: float

    def __str__(self) -> str:
        return f"its pods fit on no other nodes, and on no new one for less than {money(self.price)}"


class NotAllowed(Unconsolidatable):
    group: str
    switch: str
    text = "{group} would be cheaper, but the pool does not allow {switch}"


class PriceUnknown(Unconsolidatable):
    text = "its pods fit on no other nodes, and it is not replaced while its price is only an estimate"


class SpotToSpotOff(Unconsolidatable):
    text = "it is a spot node, and spot-to-spot replacement is disabled"


class TooFewSpotGroups(Unconsolidatable):
    required: int
    found: int

    def __str__(self) -> str:
        were = "was" if self.found == 1 else "were"
        return f"spot-to-spot requires {self.required} cheaper options, and {self.found} {were} found"


class TooFewValues(Unconsolidatable):
    label: str
    required: int
    found: int
    text = "minValues asks for {required} of {label}, and the cheaper groups have {found}"


class CrowdsSpotType(Unconsolidatable):
    workload: str
    machine_type: str
    pods: int
    total: int
    text = "{pods} of the {total} pods of {workload} would then be on spot machines of type {machine_type}"


class Committed(Unconsolidatable):
    text = "a reservation or a savings plan pays for it, and would be left unused"


class SavesTooLittle(Unconsolidatable):
    saving: float
    pods: int

    def __str__(self) -> str:
        return f"saving {money(max(self.saving, 0))} is not worth moving {count(self.pods, 'pod')}"


class LoadNotSteady(SavesTooLittle):
    pool: str
    trend: str

    def __str__(self) -> str:
        return f"{super().__str__()} while the load of pool {self.pool} is {self.trend}"


# Why a move was called off


class ReplacementLate(Reason):
    limit: float

    def __str__(self) -> str:
        return f"its replacement was not ready within {span(self.limit)}"


class ReplacementFailed(Reason):
    group: str
    cause: Reason
    text = "its replacement cannot come from {group}: {cause}"


class NodeGone(Reason):
    node: str
    text = "node {node}, which was to go with it, has left the cluster"


class Stranded(Reason):
    pods: tuple[str, ...]

    def __str__(self) -> str:
        return f"{count(len(self.pods), 'pod')}, such as {self.pods[0]}, found no node after an eviction"
