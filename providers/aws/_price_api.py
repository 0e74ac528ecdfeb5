"""The three reads behind a price: the Price List, the spot history, and which instances are spot."""

import json
import math
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from nodegroups import Clock, Refused
from providers.aws._api import Api


class Product(NamedTuple):
    instance_type: str
    windows: bool


class Described(NamedTuple):
    """What EC2 says of one instance."""

    spot: bool
    image: str


class PriceApi:
    def __init__(self, api: Api, clock: Clock) -> None:
        self._api, self._clock = api, clock

    def on_demand(self, products: Sequence[Product]) -> dict[Product, float]:
        found = {}
        for product in products:
            name = product.instance_type
            if price := self._listed(product.windows, ".metal" in name, instanceType=name).get(name):
                found[product] = price
        return found

    def all_on_demand(self, systems: Sequence[bool]) -> dict[bool, dict[str, float]]:
        """By whether it is Windows, then by type."""
        metal = "Compute Instance (bare metal)"
        return {
            each: self._listed(each, False) | self._listed(each, True, productFamily=metal)
            for each in systems
        }

    def spot(self, products: Sequence[Product]) -> dict[Product, dict[str, float]]:
        """Prices by zone."""
        filters = [{"Name": "instance-type", "Values": sorted({p.instance_type for p in products})}]
        found = self._history({product.windows for product in products}, Filters=filters)
        return {product: found[product] for product in products if product in found}

    def all_spot(self, systems: Sequence[bool]) -> dict[bool, dict[tuple[str, str], float]]:
        """By whether it is Windows, then by type and zone."""
        tables: dict[bool, dict[tuple[str, str], float]] = {}
        for (name, windows), prices in self._history(systems).items():
            tables.setdefault(windows, {}).update({(name, zone): price for zone, price in prices.items()})
        return tables

    def instances(self, instance_ids: Sequence[str]) -> dict[str, Described]:
        # With InstanceIds in place of a filter, one id that EC2 does not know yet would fail the call.
        filters = [{"Name": "instance-id", "Values": list(instance_ids)}]
        return {
            instance["InstanceId"]: Described(
                instance.get("InstanceLifecycle") == "spot", instance.get("ImageId", "")
            )
            for reservation in self._items("ec2:DescribeInstances", "Reservations", Filters=filters)
            for instance in reservation.get("Instances", ())
        }

    def _history(self, systems: Collection[bool], **selection: Any) -> dict[Product, dict[str, float]]:
        names = sorted("Windows" if windows else "Linux/UNIX" for windows in systems)
        history = self._items(
            "ec2:DescribeSpotPriceHistory",
            "SpotPriceHistory",
            ProductDescriptions=[name + suffix for name in names for suffix in ("", " (Amazon VPC)")],
            StartTime=datetime.fromtimestamp(self._clock.now(), UTC),  # so only the prices in force
            **selection,
        )
        found: dict[Product, dict[str, float]] = {}
        for entry in sorted(history, key=lambda entry: entry["Timestamp"]):
            product = Product(entry["InstanceType"], entry["ProductDescription"].startswith("Windows"))
            if price := _amount(entry["SpotPrice"]):
                found.setdefault(product, {})[entry["AvailabilityZone"]] = price
        return found

    def _listed(self, windows: bool, metal: bool, **selection: str) -> dict[str, float]:
        """The dearest hourly rate of each type."""
        attributes = {
            "regionCode": self._api.region,
            **selection,
            "operatingSystem": "Windows" if windows else "Linux",
            "tenancy": "Dedicated" if metal else "Shared",
            "licenseModel": "No License required",
            "preInstalledSw": "NA",
            "capacitystatus": "Used",
            "marketoption": "OnDemand",
        }
        filters = [{"Type": "TERM_MATCH", "Field": key, "Value": value} for key, value in attributes.items()]
        currency = "CNY" if self._api.region.startswith("cn-") else "USD"
        prices: dict[str, float] = {}
        for text in self._items("pricing:GetProducts", "PriceList", ServiceCode="AmazonEC2", Filters=filters):
            listed = json.loads(text)
            name = selection.get("instanceType") or listed["product"]["attributes"].get("instanceType", "")
            for term in listed["terms"].get("OnDemand", {}).values():
                for rate in term["priceDimensions"].values():
                    if rate["unit"] == "Hrs" and (price := _amount(rate["pricePerUnit"].get(currency, "0"))):
                        prices[name] = max(price, prices.get(name, 0))
        return prices

    def _items(self, action: str, key: str, **parameters: Any) -> Iterator[Any]:
        service = action.partition(":")[0]
        if self._api.lacks_endpoint(service):
            raise Refused(
                f"there is no endpoint for {service} here. Set AWS_ENDPOINT_URL_{service.upper()}, "
                "or pass --aws-prices=false."
            )
        return self._api.items(action, key, retry=False, **parameters)


def _amount(text: str) -> float:
    """0 for what is no price. AWS lists 0 for what it does not sell by the hour."""
    return value if 0 < (value := float(text)) < math.inf else 0
