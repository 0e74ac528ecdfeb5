"""What a scale set's machines cost, by the Azure Retail Prices API."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple
from urllib.parse import quote, urlencode, urlsplit

import msgspec
from azure.core.exceptions import AzureError
from azure.core.pipeline.transport import RequestsTransport
from azure.core.rest import HttpRequest

from nodegroups import Clock, CloudError, GroupState, Instance, PriceFetcher, Refused, Throttled
from providers.azure._members import Purchase
from providers.azure._wire import ScaleSet, Wire

_CONNECT_TIME, _READ_TIME = 5, 20
_LIFETIME = 6 * 3600
_MOST_PAGES = 100
_WINDOWS = re.compile(r"\bWin(dows)?\b", re.IGNORECASE)  # as in "Series Windows", "Srs Win" and "Windows VM"


class _Meter(Wire, frozen=True):
    retail_price: float = 0
    unit_of_measure: str = ""
    product_name: str = ""
    sku_name: str = ""
    arm_sku_name: str = ""


class _Page(msgspec.Struct, rename="pascal"):
    items: list[_Meter]
    next_page_link: str | None = None


class _Size(NamedTuple):
    region: str
    name: str = ""
    """Empty for all of them."""


class _Terms(NamedTuple):
    size: str
    """In lower case."""
    windows: bool
    spot: bool


Priceable = tuple[GroupState[ScaleSet], Mapping[str, Purchase]]
"""A group, and how each of its machines was bought."""


class Prices:
    """Azure's retail prices for the scale sets that declare none."""

    def __init__(self, endpoint: str, clock: Clock, *, enabled: bool) -> None:
        self._endpoint, self._enabled = endpoint, enabled
        self._retail = PriceFetcher("retail prices", self._fetch, clock, ttl=_LIFETIME)

    def renew(self, groups: Iterable[Priceable], regions: Iterable[str]) -> None:
        """Of the `regions`, all prices are read. Those cover the created groups."""
        wanted = {
            _Size(group.native.region, name)
            for group, purchases in groups
            if self._enabled and group.declared_price is None  # a declared price beats Azure's
            if group.origin is None
            for name in (*group.native.sizes, *(purchase.size for purchase in purchases.values()))
            if name
        }
        self._retail.start([*wanted, *(_Size(region) for region in regions if self._enabled)])
        self._retail.wait()

    def of_region(self, region: str) -> Mapping[_Terms, float]:
        """Empty until its whole list has been read."""
        return self._retail.get(_Size(region)) or {}

    def of_size(self, scale_set: ScaleSet, size: str, *, spot: bool) -> float | None:
        """In this set's region and with its OS."""
        region = scale_set.region
        prices = self.of_region(region)
        terms = _Terms(size.lower(), scale_set.windows, spot)
        return prices.get(terms) or (self._retail.get(_Size(region, size)) or {}).get(terms)

    def apply(self, group: GroupState[ScaleSet], purchases: Mapping[str, Purchase]) -> GroupState[ScaleSet]:
        scale_set = group.native

        def price(size: str, spot: bool | None) -> float | None:
            if spot is None or group.declared_price is not None:
                return None
            return self.of_size(scale_set, size, spot=spot)

        def priced(instance: Instance) -> Instance:
            if (bought := purchases.get(instance.id)) is None:
                return instance
            return replace(instance, spot=bought.spot, price=price(*bought))

        # A set that mixes priorities may launch a regular machine next, which is the dearer.
        spot = scale_set.spot and not scale_set.mixes_priorities
        dearest = max(price(size, spot) or math.inf for size in scale_set.sizes)
        instances = tuple(map(priced, group.instances))
        return replace(group, instances=instances, price=dearest if dearest < math.inf else None)

    def probe(self, groups: Iterable[GroupState[ScaleSet]]) -> bool:
        """Ask about one size. False if no price is wanted; raises `CloudError` if the service fails."""
        wanted = [group.native for group in groups if self._enabled and group.declared_price is None]
        self._fetch([_Size(scale_set.region, scale_set.sizes[0]) for scale_set in wanted[:1]])
        return bool(wanted)

    def warnings(self) -> list[str]:
        return self._retail.warnings()

    def close(self) -> None:
        self._retail.close()

    def _fetch(self, sizes: Sequence[_Size]) -> dict[_Size, dict[_Terms, float]]:
        found: dict[_Size, dict[_Terms, float]] = {}
        for size in sizes:
            for meter in filter(_is_for_scale_sets, self._meters(size)):
                windows, spot = bool(_WINDOWS.search(meter.product_name)), meter.sku_name.endswith(" Spot")
                terms = _Terms((size.name or meter.arm_sku_name).lower(), windows, spot)
                prices = found.setdefault(size, {})
                prices[terms] = max(meter.retail_price, prices.get(terms, 0))
        return found

    def _meters(self, size: _Size) -> Iterator[_Meter]:
        if not self._endpoint:
            raise Refused(
                "only the public cloud's are known. Set retailPricesEndpoint in --cloud-config, "
                "or pass --azure-prices=false."
            )
        terms = {
            "serviceName": "Virtual Machines",
            "priceType": "Consumption",
            "armRegionName": size.region,
            "armSkuName": size.name,
        }
        wanted = " and ".join(f"{key} eq '{value}'" for key, value in terms.items() if value)
        # With no api-version, values match in any letter case, as a scale set's size does.
        query = urlencode({"$filter": wanted}, quote_via=quote, safe="$")
        for _ in range(_MOST_PAGES):
            page = self._page(query)
            yield from page.items
            if not page.next_page_link:
                return
            query = urlsplit(page.next_page_link).query  # its host would lead past a mirror
        raise CloudError(f"the list for {size.name or size.region} does not end")

    def _page(self, query: str) -> _Page:
        request = HttpRequest("GET", f"{self._endpoint}/api/retail/prices?{query}")
        host, remedy = urlsplit(self._endpoint).hostname, "Allow access to it, or pass --azure-prices=false."
        secure = self._endpoint.lower().startswith("https:")  # plain HTTP is on loopback, beyond any proxy
        try:
            with RequestsTransport(
                connection_timeout=_CONNECT_TIME, read_timeout=_READ_TIME, use_env_settings=secure
            ) as transport:
                response = transport.send(request)
        except AzureError as error:
            raise CloudError(f"{host} does not answer ({type(error).__name__}). {remedy}") from None
        if response.status_code == 429:
            raise Throttled(f"{host} asks for fewer calls")
        if response.status_code != 200:
            raise CloudError(f"{host} answers with HTTP {response.status_code}. {remedy}")
        try:
            return msgspec.json.decode(response.content, type=_Page)
        except msgspec.DecodeError:
            raise CloudError(f"{host} does not answer with a price list. {remedy}") from None


def _is_for_scale_sets(meter: _Meter) -> bool:
    """A size also has meters for Batch's low priority, and for Cloud Services."""
    product = meter.product_name.replace(" ", "")
    other = meter.sku_name.endswith(" Low Priority") or "CloudServices" in product
    return not other and meter.unit_of_measure == "1 Hour" and meter.retail_price > 0
