"""The Azure Retail Prices API, for the mock's sizes."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from urllib.parse import urlencode

from werkzeug import Request, Response

from nodegroups.testing import GroupSpec
from providers._common.mock_prices import hourly_price
from providers.azure.mock._resources import LOCATION, Json

PATH = "/api/retail/prices"
_PAGE_SIZE = 5
"""Azure's is 1,000. This one makes each size take two pages."""
_REGION_PAGE_SIZE = 200
_WINDOWS_ENDINGS = {"Standard_NCC": "Win", "Standard_EC": "Windows VM"}
"""The names of a few series' Windows products do not end in "Windows"."""
_TERM = re.compile(r"(serviceName|priceType|armRegionName|armSkuName) eq '([^']*)'")


def retail_prices(request: Request, sizes: Mapping[str, Mapping[str, str]]) -> Response:
    clauses = filter(None, request.args.get("$filter", "").split(" and "))
    terms = {}
    for clause in clauses:
        if not (term := _TERM.fullmatch(clause)):
            return _reply({"Error": {"Code": "BadRequest", "Message": "Invalid OData parameters"}}, 400)
        terms["type" if term[1] == "priceType" else term[1]] = term[2].lower()
    meters = [
        meter
        for name, offers in sizes.items()
        if terms.get("armSkuName") in (None, name.lower())
        for meter in _meters(name, offers)
        if all(meter[key].lower() == value for key, value in terms.items())
    ]
    start = request.args.get("$skip", 0, type=int)
    end = start + (_PAGE_SIZE if "armSkuName" in terms else _REGION_PAGE_SIZE)
    items, rest = meters[start:end], request.args.to_dict() | {"$skip": end}
    link = f"{request.base_url}?{urlencode(rest)}" if end < len(meters) else None
    return _reply({"BillingCurrency": "USD", "Items": items, "NextPageLink": link, "Count": len(items)})


def _meters(name: str, offers: Mapping[str, str]) -> Iterator[Json]:
    cpu, memory, gpus = (
        int(whole) if (whole := offers.get(key, "").partition(".")[0]).isdecimal() else 0
        for key in ("vCPUs", "MemoryGB", "GPUs")
    )
    arch = "arm64" if offers.get("CpuArchitectureType") == "Arm64" else "amd64"
    spec = GroupSpec(name, cpu=cpu, memory_gib=memory, gpus=gpus, arch=arch)

    def meter(product: str, priority: str, price: float, kind: str = "Consumption") -> Json:
        sku = name.removeprefix("Standard_").replace("_", " ") + priority
        return {
            "currencyCode": "USD",
            "retailPrice": price,
            "unitPrice": price,
            "armRegionName": LOCATION,
            "meterName": sku,
            "productName": product,
            "skuName": sku,
            "serviceName": "Virtual Machines",
            "unitOfMeasure": "1 Hour",
            "type": kind,
            "armSkuName": name,
        }

    series = "Virtual Machines Mock Series"
    ending = next((text for start, text in _WINDOWS_ENDINGS.items() if name.startswith(start)), "Windows")
    yield meter("Mock Series Cloud Services", "", hourly_price(spec, windows=True))
    yield meter(series, "", 5000 * hourly_price(spec), "Reservation")
    for product, windows in ((f"{series} {ending}", True), (series, False)):
        yield meter(product, " Low Priority", 0.2 * hourly_price(spec, windows=windows))
        yield meter(product, " Spot", hourly_price(replace(spec, spot=True), windows=windows))
        yield meter(product, "", hourly_price(spec, windows=windows))


def _reply(body: Json, status: int = 200) -> Response:
    return Response(json.dumps(body), status, content_type="application/json")
