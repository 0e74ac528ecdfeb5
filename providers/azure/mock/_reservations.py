"""The mock's capacity reservation groups."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from werkzeug import Request, Response

from providers.azure.mock._resources import LOCATION, Json, compute_path
from providers.azure.mock._wire import Refusal, paged, reply


class Reservation(NamedTuple):
    size: str
    zone: str
    capacity: int
    used_by_others: int

    @property
    def name(self) -> str:
        return f"{self.size}-{self.zone}"


def group_path(name: str) -> str:
    return f"{compute_path()}/capacityReservationGroups/{name}"


class ReservationGroups:
    """`users` gives the ids of the machines of created sets that use one reservation of a group."""

    def __init__(self, users: Callable[[str, Reservation], Sequence[str]]) -> None:
        self._users = users
        self.groups: dict[str, list[Reservation]] = {}

    def get(self, request: Request, name: str) -> Response:
        def use(each: Reservation) -> Json:
            others = (f"{compute_path()}/virtualMachines/other-{n}" for n in range(each.used_by_others))
            machines = [{"id": path} for path in (*others, *self._users(name, each))]
            return {"name": each.name, "utilizationInfo": {"virtualMachinesAllocated": machines}}

        view = {"instanceView": {"capacityReservations": [use(each) for each in self._find(name)]}}
        expanded = request.args.get("$expand") == "instanceView"
        return reply({"name": name, "location": LOCATION, "properties": view if expanded else {}})

    def list_reservations(self, request: Request, name: str) -> Response:
        def body(each: Reservation) -> Json:
            return {
                "name": each.name,
                "location": LOCATION,
                "sku": {"name": each.size, "capacity": each.capacity},
                "zones": [each.zone],
                "properties": {"provisioningState": "Succeeded"},
            }

        return paged(request, self._find(name), body)

    def _find(self, name: str) -> list[Reservation]:
        if name not in self.groups:
            raise Refusal(404, "ResourceNotFound", f"The capacity reservation group '{name}' was not found.")
        return self.groups[name]
