"""What a simulation pays for each group's machines."""

from collections.abc import Mapping, Sequence

from autoscaler.cluster.devices.gpus import gpu_count
from autoscaler.planning.model import Offering, Price, PriceOrigin
from autoscaler.planning.settings import Config


class Charges:
    """Each group's price, which does not depend on the settings under test, so that their costs compare."""

    def __init__(self, declared: Mapping[str, float], price_lists: Sequence[Config]) -> None:
        """`declared` has the scenario's own prices, by group name."""
        self.prices = {name: Price(hourly, PriceOrigin.DECLARED) for name, hourly in declared.items()}
        self.hourly = dict(declared)
        self._declared, self._price_lists = declared, price_lists
        self._seen: dict[str, Price] = {}

    def follow(self, name: str, offering: Offering) -> None:
        """Take up the group's offering, as the loop has priced it."""
        if name in self._declared or self._seen.get(name) == offering.price:
            return
        self._seen[name], gpus = offering.price, gpu_count(offering.template_node.slices)
        listed = (each.price(name, offering.node, gpus) for each in self._price_lists)
        hourly = next((each for each in listed if each is not None), None)
        price = offering.price if hourly is None else Price(hourly, PriceOrigin.CONFIG)
        self.prices[name], self.hourly[name] = price, price.hourly
