"""The Azure `Provider`."""

from collections.abc import Sequence

from nodegroups import Context, DriverProvider
from providers.azure._api import Compute
from providers.azure._config import read_config
from providers.azure._discovery import Discovery
from providers.azure._driver import ScaleSetDriver
from providers.azure._operations import SETTLE_TIME
from providers.azure._prices import Prices
from providers.azure._template import BALANCING_IGNORED_LABELS, GPU_LABEL
from providers.azure._wire import ScaleSet


class AzureProvider(DriverProvider[ScaleSet]):
    def __init__(self, context: Context) -> None:
        discovery, config = Discovery(context), read_config(context)
        self._compute = Compute(config, context.clock)
        enabled = bool(context.flags.get("azure-prices", True))
        self._prices = Prices(config.prices_endpoint, context.clock, enabled=enabled)
        super().__init__(
            ScaleSetDriver(self._compute, discovery, config, self._prices, context.clock),
            context.clock,
            gpu_label=GPU_LABEL,
            balancing_ignored_labels=BALANCING_IGNORED_LABELS,
            settle_time=SETTLE_TIME,
        )

    def match_key(self, provider_id: str) -> str:
        """Azure's ids ignore case, and its APIs spell one resource group in several."""
        return provider_id.casefold()

    def warnings(self) -> Sequence[str]:
        return [*super().warnings(), *self._prices.warnings()]

    def close(self) -> None:
        self._prices.close()
        self._compute.close()
