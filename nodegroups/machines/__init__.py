"""A whole provider for a cloud that has no groups, from three functions: list, create and delete."""

from nodegroups.machines._api import InstanceType, Machine, MachineApi, MachineRequest, TypeListingApi
from nodegroups.machines._provider import MachineProvider

__all__ = ["InstanceType", "Machine", "MachineApi", "MachineProvider", "MachineRequest", "TypeListingApi"]
