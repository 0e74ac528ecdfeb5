"""The conditions that make a node unhealthy."""

from collections.abc import Iterator
from typing import NamedTuple

from autoscaler.cluster import wire
from autoscaler.cluster.nodes import Node
from autoscaler.planning.settings import Condition, LifecycleSettings

_UNREADY = (Condition("Ready", "False"), Condition("Ready", "Unknown"))
_USUAL = (
    Condition("NetworkUnavailable"),
    # node-problem-detector
    *map(Condition, ("KernelDeadlock", "ReadonlyFilesystem", "CorruptDockerOverlay2")),
    *map(Condition, ("FrequentKubeletRestart", "FrequentContainerdRestart")),
    *map(Condition, ("KubeletUnhealthy", "ContainerRuntimeUnhealthy")),
    # EKS's node monitoring agent
    *(Condition(f"{part}Ready", "False") for part in ("AcceleratedHardware", "ContainerRuntime", "Kernel")),
    *(Condition(f"{part}Ready", "False") for part in ("Networking", "Storage")),
    Condition("kubernetes.azure.com/NodeHealthy", "False"),
)


class BadCondition(NamedTuple):
    """One that a node has: since when, if the node says so, and how long it is tolerated."""

    name: str
    since: float | None
    tolerated: float


def bad_conditions(node: Node, settings: LifecycleSettings) -> Iterator[BadCondition]:
    for has in node.conditions:
        rules = (*(settings.repair_condition or _USUAL), *_UNREADY)
        if rule := next((rule for rule in rules if rule.matches(has.type, has.status)), None):
            tolerated = settings.repair_after if rule.seconds is None else rule.seconds
            yield BadCondition(f"{has.type}={has.status}", wire.seconds(has.last_transition_time), tolerated)
