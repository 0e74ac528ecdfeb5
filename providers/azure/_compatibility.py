"""Which sizes can run a pattern's image, disks and network, and where."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

import msgspec

from providers.azure._pattern_wire import Model
from providers.azure._sizes import Unlisted, ephemeral_room, family, generations, gpu_name, shape_of
from providers.azure._wire import Json, ResourceSku, ScaleSet

# Less than this is the cheapest of all, and leaves a kubelet no room for pods.
_FEWEST_CORES, _LEAST_MEMORY = 2, 3.5 * 2**30
_GUEST_STATE = 2**30
"""What trusted launch takes of the room for an ephemeral OS disk."""
_PREMIUM = ("Premium", "Ultra")


class Needs:
    """What a pattern asks of a size. Its image is not read: it is known to boot on the pattern's own size."""

    def __init__(self, model: Json, own: ResourceSku, now: float, *, same_gpus: bool) -> None:
        properties = msgspec.convert(model, Model).properties
        profile = properties.virtual_machine_profile
        storage, security = profile.storage_profile, profile.security_profile
        nics = profile.network_profile.network_interface_configurations
        disks = [storage.os_disk, *storage.data_disks]
        self._now, self._same_gpus = now, same_gpus
        self._kind = self._kind_of(own)
        self._ultra = properties.additional_capabilities.ultra_ssd_enabled
        self._trusted = security.security_type == "TrustedLaunch"
        self._controllers = {storage.disk_controller_type} - {""} or _controllers(own)
        if len(self._controllers) > 1:  # Azure's default, where the set names none
            self._controllers = {"SCSI"}
        is_second = self._trusted or security.security_type == "ConfidentialVM" or "NVMe" in self._controllers
        self._generations = {"V2"} if is_second else generations(own)
        self._switches = {
            "PremiumIO": any(disk.managed_disk.storage_account_type.startswith(_PREMIUM) for disk in disks),
            "AcceleratedNetworkingEnabled": any(nic.properties.enable_accelerated_networking for nic in nics),
            "EncryptionAtHostSupported": security.encryption_at_host,
        }
        self._amounts = {
            "MaxNetworkInterfaces": len(nics) if len(nics) > 1 else 0,
            "MaxDataDiskCount": len(storage.data_disks),
            "MaxWriteAcceleratorDisksAllowed": sum(disk.write_accelerator_enabled for disk in disks),
        }
        self._ephemeral = storage.os_disk.diff_disk_settings
        size = storage.os_disk.disk_size_gb * 2**30
        most = int(max(ephemeral_room(own).values(), default=0))
        self._room = size + self._trusted * _GUEST_STATE if size else most

    def met_by(self, sku: ResourceSku) -> bool:
        try:
            shape = shape_of(sku.name, sku)
        except Unlisted:
            return False
        return (
            shape.cpu >= _FEWEST_CORES
            and shape.memory >= _LEAST_MEMORY
            and self._is_sold(sku)
            and self._kind_of(sku) == self._kind
            and self._generations <= generations(sku)
            and self._controllers <= _controllers(sku)
            and all(sku.has(name) for name, needed in self._switches.items() if needed)
            and all(sku.amount(name) >= least for name, least in self._amounts.items() if least)
            and not (self._trusted and sku.has("TrustedLaunchDisabled"))
            and not (self._ephemeral and not self.placement(sku))
        )

    def placement(self, sku: ResourceSku) -> str:
        """Where its ephemeral OS disk goes: as in the pattern, if that has room. Empty if it has none."""
        if not self._ephemeral:
            return ""
        fitting = [placement for placement, room in ephemeral_room(sku).items() if room >= self._room]
        return self._ephemeral.placement if self._ephemeral.placement in fitting else next(iter(fitting), "")

    def zones(self, sku: ResourceSku, pattern: ScaleSet) -> Sequence[str]:
        """Those of the pattern's where this subscription may have it. An empty one stands for no zone."""
        if any(each.type == "Location" for each in sku.restrictions):
            return []
        if not pattern.zones:
            return [""] if sku.has("UltraSSDAvailable") or not self._ultra else []
        places = [each for each in sku.location_info if not each.extended_locations]
        zones = set(pattern.zones) & {zone for place in places for zone in place.zones}
        zones -= {zone for each in sku.restrictions for zone in each.restriction_info.zones}
        if self._ultra:
            details = (each for place in places for each in place.zone_details)
            zones &= {zone for each in details if each.has("UltraSSDAvailable") for zone in each.zones}
        return sorted(zones)

    def _kind_of(self, sku: ResourceSku) -> tuple[object, ...]:
        """What an image is built for. Only the NV sizes take NVIDIA's GRID driver."""
        shape, name = shape_of(sku.name, sku), family(sku)
        kind = shape.arch, sku.capability("ConfidentialComputingType")
        if not (shape.gpus or name.startswith(("N", "PB"))):
            return kind
        driver = "compute" if name.startswith(("NC", "ND")) else name
        devices = (gpu_name(sku), shape.gpus) if self._same_gpus else bool(shape.gpus)
        return *kind, shape.gpu_type, driver, devices

    def _is_sold(self, sku: ResourceSku) -> bool:
        with suppress(ValueError):
            retired = datetime.strptime(sku.capability("RetirementDateUtc"), "%m/%d/%Y").replace(tzinfo=UTC)
            if retired.timestamp() <= self._now:
                return False
        return bool(family(sku)) and not sku.name.endswith("_Promo")


def _controllers(sku: ResourceSku) -> set[str]:
    return sku.choices("DiskControllerTypes") or {"SCSI"}
