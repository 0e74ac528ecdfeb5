"""The region's capacity reservations."""

from nodegroups import Clock
from providers.aws._api import Api, Json
from providers.aws._optional import OptionalRead

DESCRIBE_RESERVATIONS = "ec2:DescribeCapacityReservations"
_BELIEVED_FOR = 3600
# These end with the loss of their machines, or need more than a type and a zone.
_SPECIAL = ("Interruptible", "OutpostArn", "PlacementGroupArn")


class Reservations:
    """The active, ordinary reservations on shared hardware. The read fails alone."""

    def __init__(self, api: Api, clock: Clock) -> None:
        self._api = api
        self._answer: OptionalRead[None, list[Json]] = OptionalRead(clock, _BELIEVED_FOR)

    def read(self) -> list[Json]:
        """As AWS shows them now, or else as it last did."""
        self._answer.ask(None, self._describe)
        found = self._answer.last(None, _BELIEVED_FOR)
        return found if isinstance(found, list) else []

    def free(self, reservation_id: str) -> int:
        own = (each for each in self.read() if each["CapacityReservationId"] == reservation_id)
        return sum(each.get("AvailableInstanceCount", 0) for each in own)

    def warnings(self) -> list[str]:
        failure = self._answer.failure
        return [f"capacity reservations are not seen: {failure}"] if failure else []

    def _describe(self) -> list[Json]:
        active = [{"Name": "state", "Values": ["active"]}]
        return [
            each
            for each in self._api.items(DESCRIBE_RESERVATIONS, "CapacityReservations", Filters=active)
            if each.get("Tenancy", "default") == each.get("ReservationType", "default") == "default"
            and not any(map(each.get, _SPECIAL))
        ]
