"""The reservations of a zone that copies of a pattern can fill."""

from collections.abc import Sequence
from typing import NamedTuple

from providers.gcp._api import Message
from providers.gcp._copies import AUTOMATIC, Copier
from providers.gcp._families import cpu_platform
from providers.gcp._machine_types import MachineType, attached_gpus
from providers.gcp._names import last_part


class Room(NamedTuple):
    """In one reservation, or in all the automatic ones of a type."""

    size: int = 0
    free: int = 0


def rooms(reservations: Sequence[Message], copier: Copier, machine: MachineType) -> dict[str, Room]:
    """By `Origin.reservation`."""
    found: dict[str, Room] = {}
    for each in reservations:
        name = each.name if each.specific_reservation_required else AUTOMATIC
        if each.status == "READY" and _matches(each, copier, machine) and copier.may_use(name):
            counts, before = each.specific_reservation, found.get(name, Room())
            size = counts.assured_count if counts.HasField("assured_count") else counts.count
            found[name] = Room(before.size + size, before.free + max(0, size - counts.in_use_count))
    return found


def _matches(reservation: Message, copier: Copier, machine: MachineType) -> bool:
    """A VM uses a reservation only if all of these are exactly alike."""
    reserved = reservation.specific_reservation.instance_properties
    if last_part(reserved.machine_type) != machine.name:
        return False
    bought = copier.purchase(machine, spot=False)
    return (
        (bool(machine.gpus) or attached_gpus(reserved) == (bought.gpus, bought.gpu_type))
        and (len(reserved.local_ssds) or machine.local_ssds) == bought.local_ssds
        and cpu_platform(reserved) == cpu_platform(copier.template)
        and {*map(last_part, reservation.resource_policies.values())} == {*copier.template.resource_policies}
    )
