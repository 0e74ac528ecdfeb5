"""For testing providers, and programs that use them, with no cloud account."""

from nodegroups._clock import VirtualClock
from nodegroups.testing._cloud import (
    Fault,
    GroupSpec,
    MachineType,
    MockablePlugin,
    MockCloud,
    MockMachine,
    ServedCloud,
)
from nodegroups.testing._machines import MachineCloud
from nodegroups.testing._memory import MemoryCloud
from nodegroups.testing._scratch import ScratchCloud
from nodegroups.testing._simulated import SimulatedCloud, SimulatedGroup, SimulatedInstance

__all__ = [
    "Fault",
    "GroupSpec",
    "MachineCloud",
    "MachineType",
    "MemoryCloud",
    "MockCloud",
    "MockMachine",
    "MockablePlugin",
    "ScratchCloud",
    "ServedCloud",
    "SimulatedCloud",
    "SimulatedGroup",
    "SimulatedInstance",
    "VirtualClock",
]
