"""The capacity reservations that a pattern is associated with. The read is optional."""

from collections.abc import Sequence
from typing import NamedTuple

from nodegroups import Clock, CloudError, Origin, TtlCache
from providers.azure._api import Compute
from providers.azure._wire import Json

_LIFETIME = 60


class Reservation(NamedTuple):
    id: str
    size: str
    zone: str
    """Empty for a regional one."""
    capacity: int
    machines: Sequence[str]
    """The ids of those that use it."""

    def limit(self, origin: Origin) -> int:
        """The free machines, and those that this origin's set has."""
        return max(0, self.capacity - sum(origin.name not in each.lower() for each in self.machines))


class Reservations:
    """Only a pattern's own reservation group is used: another may be held for something else."""

    def __init__(self, compute: Compute, clock: Clock) -> None:
        self._compute = compute
        self._groups = TtlCache[str, list[Reservation]](clock, _LIFETIME)
        self.failures: dict[str, CloudError] = {}
        """By the name of the pattern."""

    def of(self, name: str, model: Json) -> Sequence[Reservation]:
        self.failures.pop(name, None)
        association = model["properties"]["virtualMachineProfile"].get("capacityReservation", {})
        if not (group := association.get("capacityReservationGroup", {}).get("id")):
            return []
        try:
            return self._groups.get(group, lambda: self._read(group))
        except CloudError as error:
            self.failures[name] = error
            return []

    def _read(self, group: str) -> list[Reservation]:
        reservations, uses = self._compute.reservations(group)
        machines = {use.name.lower(): use.utilization_info.virtual_machines_allocated for use in uses}
        return [
            Reservation(
                f"{group}/capacityReservations/{each.name}".lower(),
                each.sku.name,
                next(iter(each.zones), ""),
                each.sku.capacity or 0,
                [machine.id for machine in machines.get(each.name.lower(), ())],
            )
            for each in reservations
            if each.properties.provisioning_state == "Succeeded"
        ]
