"""The prices of every instance type in the region, for offerings and created groups."""

from collections.abc import Collection

from nodegroups import CapacityType, Clock, Origin, PriceFetcher
from providers.aws._api import Api
from providers.aws._price_api import PriceApi

_HOUR = 3600
# A table has many pages. What is bought before it has come is chosen by estimates, and may not be on sale.
_FIRST_WAIT = 20


class PriceTables:
    """One table on demand and one for spot, for each system. A system is whether it is Windows."""

    def __init__(self, api: Api, clock: Clock, *, enabled: bool) -> None:
        source, self._enabled = PriceApi(api, clock), enabled
        self._on_demand = PriceFetcher(
            "on-demand prices of offerings",
            source.all_on_demand,
            clock,
            ttl=24 * _HOUR,
            first_wait=_FIRST_WAIT,
        )
        self._spot = PriceFetcher(
            "spot prices of offerings", source.all_spot, clock, ttl=_HOUR, first_wait=_FIRST_WAIT
        )

    def renew(self, systems: Collection[bool]) -> None:
        for fetcher in (self._on_demand, self._spot) if self._enabled else ():
            fetcher.start(systems)
        self._on_demand.wait()
        self._spot.wait()

    def price(self, origin: Origin, *, windows: bool) -> float | None:
        if origin.capacity_type is CapacityType.SPOT:
            return (self._spot.get(windows) or {}).get((origin.machine_type, origin.zone))
        return (self._on_demand.get(windows) or {}).get(origin.machine_type)

    def is_known(self, capacity_type: CapacityType, *, windows: bool) -> bool:
        """If so, what has no price is not sold by the hour."""
        return bool((self._spot if capacity_type is CapacityType.SPOT else self._on_demand).get(windows))

    def warnings(self) -> list[str]:
        return [*self._on_demand.warnings(), *self._spot.warnings()]

    def close(self) -> None:
        self._on_demand.close()
        self._spot.close()
