"""The Azure `Provider`."""

from collections.abc import Sequence

from nodegroups import Context, DriverProvider
from providers.azure._api import Compute
from providers.azure._config import read_config
from providers.azure._creating import Creator
from providers.azure._discovery import Discovery
from providers.azure._driver import ScaleSetDriver
from providers.azure._operations import SETTLE_TIME
from providers.azure._prices import Prices
from providers.azure._secrets import FLAG
from providers.azure._template import BALANCING_IGNORED_LABELS, GPU_LABEL, Templates
from providers.azure._wire import ScaleSet


class AzureProvider(DriverProvider[ScaleSet]):
    def __init__(self, context: Context) -> None:
        discovery, config = Discovery(context), read_config(context)
        compute = Compute(config, context.clock)
        enabled = bool(context.flags.get("azure-prices", True))
        prices = Prices(config.prices_endpoint, context.clock, enabled=enabled)
        templates = Templates(compute, context.clock, predict_labels=config.predict_labels)
        creator = Creator(
            compute,
            templates,
            prices,
            context.clock,
            cluster=context.cluster_name,
            secrets_folder=str(context.flags.get(FLAG, "")),
            discovery_tags=discovery.tag_keys,
        )
        self._driver = ScaleSetDriver(compute, discovery, config, prices, templates, creator, context.clock)
        super().__init__(
            self._driver,
            context.clock,
            gpu_label=GPU_LABEL,
            balancing_ignored_labels=BALANCING_IGNORED_LABELS,
            settle_time=SETTLE_TIME,
            cluster_name=context.cluster_name,
        )

    def match_key(self, provider_id: str) -> str:
        """Azure's ids ignore case, and its APIs spell one resource group in several."""
        return provider_id.casefold()

    def warnings(self) -> Sequence[str]:
        return [*super().warnings(), *self._driver.warnings()]

    def close(self) -> None:
        self._driver.close()
