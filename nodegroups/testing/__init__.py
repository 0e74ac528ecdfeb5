"""For testing providers, and programs that use them, with no cloud account."""

from nodegroups.testing._clock import VirtualClock
from nodegroups.testing._cloud import (
    ClusterMockablePlugin,
    Fault,
    GroupSpec,
    MockablePlugin,
    MockCloud,
    MockMachine,
    ServedCloud,
)
from nodegroups.testing._kubelets import Kubelets
from nodegroups.testing._memory import MemoryCloud

__all__ = [
    "ClusterMockablePlugin",
    "Fault",
    "GroupSpec",
    "Kubelets",
    "MemoryCloud",
    "MockCloud",
    "MockMachine",
    "MockablePlugin",
    "ServedCloud",
    "VirtualClock",
]
