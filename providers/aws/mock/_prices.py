"""The Price List API and the spot price history, which moto lacks or answers with a constant."""

import json
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from werkzeug import Request, Response

from providers._common.mock_prices import hourly_price
from providers.aws.mock._account import REGION
from providers.aws.mock._state import AwsState

Json = dict[str, Any]

_ACTION = "pricing:GetProducts"
_USUAL = {
    "regionCode": REGION,
    "tenancy": "Shared",
    "licenseModel": "No License required",
    "preInstalledSw": "NA",
    "capacitystatus": "Used",
    "marketoption": "OnDemand",
}
# The real list has many products for one type. A filter that is too loose meets these, at other prices.
_VARIANTS: list[tuple[Json, float]] = [
    ({"tenancy": "Dedicated"}, 1.1),
    ({"preInstalledSw": "SQL Std"}, 3.5),
    ({"capacitystatus": "AllocatedCapacityReservation"}, 0),
    ({"regionCode": "sa-east-1"}, 1.6),
    ({}, 1),
]


def price_list(cloud: AwsState, request: Request) -> Response:
    if request.headers.get("X-Amz-Target") != "AWSPriceListService.GetProducts":
        return _failure("UnknownOperationException", "The mock only has GetProducts")
    cloud.requests[_ACTION] += 1
    if happen := cloud.before.pop(_ACTION, None):
        happen()
    if code := cloud.errors.get(_ACTION):
        return _failure(code, f"The mock was told to fail {_ACTION}")
    asked = json.loads(request.get_data())
    filters, token = asked.get("Filters", []), asked.get("NextToken", "0")
    if asked.get("ServiceCode") != "AmazonEC2" or any(f["Type"] != "TERM_MATCH" for f in filters):
        return _failure("InvalidParameterException", "The mock only matches terms of AmazonEC2")
    if not token.isdecimal():
        return _failure("InvalidNextTokenException", "The token is not valid")
    terms = {f["Field"]: f["Value"] for f in filters}
    products = [
        json.dumps(product)
        for name in _known(cloud, [terms["instanceType"]] if "instanceType" in terms else [])
        for product in _products(cloud, name)
        if terms.items() <= product["product"]["attributes"].items()
    ]
    end = int(token) + min(asked.get("MaxResults", 100), cloud.page_size)
    more = {"NextToken": str(end)} if end < len(products) else {}
    return _reply({"FormatVersion": "aws_v1", "PriceList": products[int(token) : end], **more})


def spot_history(cloud: AwsState, names: list[str], systems: list[str]) -> list[Json]:
    """The price in force for each type, system and zone. No names, or no systems, means all."""
    changed = datetime.fromtimestamp(cloud.clock.now() - 600, UTC)
    specs = [cloud.account.spec(name, name) for name in _known(cloud, names)]
    return [
        {
            "InstanceType": spec.name,
            "AvailabilityZone": REGION + zone,
            "ProductDescription": system,
            "SpotPrice": str(hourly_price(replace(spec, spot=True, zone=zone), windows=system == "Windows")),
            "Timestamp": changed,
        }
        for spec in specs
        for system in ("Linux/UNIX", "Windows")
        if not systems or system in systems
        for zone in "abc"
    ]


def _known(cloud: AwsState, names: list[str]) -> list[str]:
    """Those of these types that exist. No names means all that are on sale."""
    wanted = set(names) or cloud.account.types_on_sale
    return [name for found in cloud.account.ec2.instance_types if (name := found["InstanceType"]) in wanted]


def _products(cloud: AwsState, name: str) -> Iterator[Json]:
    spec = cloud.account.spec(name, name)
    for system in ("Linux", "Windows"):
        for number, (unusual, factor) in enumerate(_VARIANTS):
            sku, price = f"{name}-{system}-{number}", factor * hourly_price(spec, windows=system == "Windows")
            rate = {"unit": "Hrs", "beginRange": "0", "pricePerUnit": {"USD": f"{price:.10f}"}}
            attributes = {**_USUAL, "instanceType": name, "operatingSystem": system, **unusual}
            yield {
                "serviceCode": "AmazonEC2",
                "product": {"productFamily": "Compute Instance", "sku": sku, "attributes": attributes},
                "terms": {"OnDemand": {f"{sku}.1": {"sku": sku, "priceDimensions": {f"{sku}.1.1": rate}}}},
            }


def _failure(code: str, message: str) -> Response:
    return _reply({"__type": code, "Message": message}, 500 if code == "InternalErrorException" else 400)


def _reply(body: Json, status: int = 200) -> Response:
    return Response(json.dumps(body), status, content_type="application/x-amz-json-1.1")
