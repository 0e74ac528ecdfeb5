"""A whole provider for a cloud that has no groups, from three functions: list, create and delete."""

from nodegroups.machines._api import Machine, MachineApi, MachineRequest
from nodegroups.machines._provider import MachineProvider

__all__ = ["Machine", "MachineApi", "MachineProvider", "MachineRequest"]
