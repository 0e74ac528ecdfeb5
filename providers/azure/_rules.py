"""Which scale sets can be driven, and what to warn of in them. No I/O."""

from collections.abc import Sequence

from nodegroups import (
    BadConfiguration,
    CloudError,
    Instance,
)
from providers.azure._discovery import Bounds
from providers.azure._members import staying
from providers.azure._wire import ScaleSet


def require_drivable(scale_set: ScaleSet, *, flexible: bool) -> None:
    """`flexible` tells whether Flexible sets are allowed."""
    properties = scale_set.properties
    if properties.overprovision:
        raise BadConfiguration(
            "it overprovisions, so Azure would start extra nodes and delete them undrained. "
            "Set overprovision to false."
        )
    if scale_set.flexible and not flexible:
        raise BadConfiguration(
            "it is a Flexible scale set. Turn on enableVmssFlex in --cloud-config, or AZURE_ENABLE_VMSS_FLEX."
        )
    if scale_set.flexible and properties.virtual_machine_profile is None:
        raise BadConfiguration("it has no scaling profile, so it cannot make machines. Give it one.")
    if scale_set.sku.capacity is None or scale_set.sku.capacity < 0:
        raise CloudError(f"Azure did not give the capacity of {scale_set.name}")


def hidden_minimum(capacity: int, instances: Sequence[Instance], bounds: Bounds) -> str | None:
    left = len(staying(instances))
    if left < len(instances) and left <= bounds.min_size < capacity:
        return "it is at its minimum, once the machines that are being deleted are left out"
    return None


def hazards(scale_set: ScaleSet, bounds: Bounds, ceiling: int) -> list[str]:
    properties, found = scale_set.properties, []
    if bounds.max_size > ceiling:
        cause = "singlePlacementGroup" if ceiling == 100 else "Azure"
        found.append(f"its maximum is {bounds.max_size}, but {cause} limits it to {ceiling}")
    if properties.resiliency_policy.automatic_zone_rebalancing_policy.enabled:
        found.append("automatic zone rebalancing deletes its machines undrained; turn it off")
    if properties.spot_restore_policy.enabled:
        found.append("Spot restore brings back machines that may have been replaced already; turn it off")
    if not scale_set.etag:
        found.append("Azure gives it no ETag, so a resize by another hand just before ours goes unnoticed")
    return found
