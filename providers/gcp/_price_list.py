"""Compute Engine's SKUs in the Cloud Billing catalogue, and the price of a VM by them.

Only a SKU's description tells what it is for. One that matches nothing here is left out, and a VM that
needs it has no price.
"""

import re
from collections.abc import Iterable

import msgspec

from providers.gcp._machine_types import Purchase, family_of
from providers.gcp._reserved import GIB

_SSD_GIB = 375
_HOURS = {"h": 1, "GiBy.h": 1, "GiBy.mo": 730}
_IS_SPOT = {"OnDemand": False, "Preemptible": True}
_SPOT_WORDS = re.compile(r"^(Spot )?Preemptible | attached to (Spot )?Preemptible VMs?")
_MACHINE = re.compile(
    r"(?:(?P<family>[A-Z][0-9][A-Z]?) )?(?:AMD |Arm |Predefined )?"
    r"(?P<kind>Compute optimized |Memory-optimized )?(?P<custom>Custom )?(?:Instance )?"
    r"(?P<part>Core|Ram|Local SSD) running in .+"
)
_UNNAMED_FAMILIES = {"Compute optimized ": "c2", "Memory-optimized ": "m1", "Custom ": "n1"}
_GPU = re.compile(r"Nvidia (.+) GPU running in .+")
_GPU_TYPES = {
    "Tesla T4": "nvidia-tesla-t4",
    "Tesla P4": "nvidia-tesla-p4",
    "Tesla P100": "nvidia-tesla-p100",
    "Tesla V100": "nvidia-tesla-v100",
    "Tesla A100": "nvidia-tesla-a100",
    "Tesla A100 80GB": "nvidia-a100-80gb",
    "L4": "nvidia-l4",
    "H100 80GB": "nvidia-h100-80gb",
}
_LOCAL_SSD = re.compile(r"SSD backed Local Storage(( running)? in .+)?")
# These are not charged at their family's rates, or their local SSDs are of another size.
_OTHER_RATES = re.compile(r"n1-(ultra|mega)mem-.*|m4-ultramem-224|a3-(?!highgpu).*|z3-.*|.*-(ext|metal)")
_SHARED_CORE = re.compile(r"e2-(?:custom-)?(micro|small|medium)\b")
_CORE_SHARES = {"micro": 0.25, "small": 0.5, "medium": 1}


class _Wire(msgspec.Struct, rename="camel", frozen=True):
    """Every field has a default, as the API leaves out those that are zero or empty."""


class _Money(_Wire, frozen=True):
    units: int = 0
    nanos: int = 0


class _Tier(_Wire, frozen=True):
    unit_price: _Money = _Money()


class _Expression(_Wire, frozen=True):
    usage_unit: str = ""
    tiered_rates: tuple[_Tier, ...] = ()


class _Pricing(_Wire, frozen=True):
    pricing_expression: _Expression = _Expression()


class _Category(_Wire, frozen=True):
    usage_type: str = ""


class Sku(_Wire, frozen=True):
    description: str = ""
    category: _Category = _Category()
    service_regions: tuple[str, ...] = ()
    pricing_info: tuple[_Pricing, ...] = ()


class SkuPage(_Wire, frozen=True):
    skus: tuple[Sku, ...] = ()
    next_page_token: str = ""


class PriceList:
    """Hourly rates in dollars, by region."""

    def __init__(self, skus: Iterable[Sku]) -> None:
        self._rates: dict[tuple[str, bool, str], float] = {}
        for sku in skus:
            spot = _IS_SPOT.get(sku.category.usage_type)
            if spot is None or not (item := _item(sku.description)) or (rate := _hourly_rate(sku)) <= 0:
                continue
            for region in sku.service_regions:
                key = region, spot or bool(_SPOT_WORDS.search(sku.description)), item
                self._rates[key] = max(rate, self._rates.get(key, 0))

    def __len__(self) -> int:
        return len(self._rates)

    def price(self, region: str, bought: Purchase) -> float | None:
        """For an hour, without persistent disks and licences. None unless every part has a rate."""
        name, family = bought.machine.name, family_of(bought.machine.name)
        if _OTHER_RATES.fullmatch(name):
            return None
        shared, rates = _SHARED_CORE.match(name), f"{family} Custom" if "custom-" in name else family
        own_ssd = f"{family} Local SSD"
        amounts = {
            f"{rates} Core": _CORE_SHARES[shared[1]] if shared else bought.machine.cpu,
            f"{rates} Ram": bought.machine.memory / GIB,
            bought.gpu_type: bought.gpus,
            own_ssd if (region, bought.spot, own_ssd) in self._rates else "Local SSD": bought.local_ssds
            * _SSD_GIB,
        }
        try:
            return round(
                sum(n * self._rates[region, bought.spot, item] for item, n in amounts.items() if n), 6
            )
        except KeyError:
            return None


def _item(description: str) -> str | None:
    """What is charged for, such as `n2 Core`, `n2 Custom Ram`, `nvidia-l4` or `Local SSD`."""
    description = _SPOT_WORDS.sub("", description)
    if match := _MACHINE.fullmatch(description):
        family = match["family"] or _UNNAMED_FAMILIES.get(match["kind"] or match["custom"])
        return family and f"{family.lower()} {match['custom'] or ''}{match['part']}"
    if match := _GPU.fullmatch(description):
        return _GPU_TYPES.get(match[1])
    return "Local SSD" if _LOCAL_SSD.fullmatch(description) else None


def _hourly_rate(sku: Sku) -> float:
    """That of its last tier, as an earlier one is a free allowance. 0 if it has none."""
    expression = sku.pricing_info[0].pricing_expression if sku.pricing_info else _Expression()
    if not expression.tiered_rates or expression.usage_unit not in _HOURS:
        return 0
    money = expression.tiered_rates[-1].unit_price
    return (money.units + money.nanos / 1e9) / _HOURS[expression.usage_unit]
