"""The parts of Azure's replies that matter here, under their names on the wire."""

from contextlib import suppress
from datetime import datetime
from fractions import Fraction
from typing import Any

from msgspec import Struct, field

Json = dict[str, Any]


class Wire(Struct, frozen=True, rename="camel"):
    pass


class Switch(Wire, frozen=True):
    enabled: bool = False


class Named(Wire, frozen=True):
    name: str = ""


class Sku(Named, frozen=True):
    capacity: int | None = None


class SkuProfile(Wire, frozen=True):
    vm_sizes: tuple[Named, ...] = ()


class ManagedDisk(Wire, frozen=True):
    storage_account_type: str = ""


class OsDisk(Wire, frozen=True):
    os_type: str = ""
    disk_size_gb: int = field(default=0, name="diskSizeGB")
    diff_disk_settings: Wire | None = None
    managed_disk: ManagedDisk = ManagedDisk()


class ImageReference(Wire, frozen=True):
    id: str = ""
    shared_gallery_image_id: str = ""
    community_gallery_image_id: str = ""
    publisher: str = ""
    offer: str = ""
    sku: str = ""
    version: str = ""
    exact_version: str = ""


class StorageProfile(Wire, frozen=True):
    image_reference: ImageReference = ImageReference()
    os_disk: OsDisk | None = None
    data_disks: tuple[Wire, ...] = ()


class OsProfile(Wire, frozen=True):
    computer_name: str = ""
    windows_configuration: Wire | None = None


class MachineProfile(Wire, frozen=True):
    priority: str = "Regular"
    time_created: datetime | None = None
    os_profile: OsProfile = OsProfile()
    storage_profile: StorageProfile = StorageProfile()


class OsUpgradePolicy(Wire, frozen=True):
    enabled: bool = field(default=False, name="enableAutomaticOSUpgrade")


class UpgradePolicy(Wire, frozen=True):
    mode: str = "Manual"
    os: OsUpgradePolicy = field(default=OsUpgradePolicy(), name="automaticOSUpgradePolicy")


class ResiliencyPolicy(Wire, frozen=True):
    automatic_zone_rebalancing_policy: Switch = Switch()


class PriorityMix(Wire, frozen=True):
    base_regular_priority_count: int = 0
    regular_priority_percentage_above_base: int | None = None


class ScaleSetProperties(Wire, frozen=True):
    provisioning_state: str = ""
    orchestration_mode: str = "Uniform"
    overprovision: bool = False
    single_placement_group: bool = False
    host_group: Wire | None = None
    sku_profile: SkuProfile = SkuProfile()
    priority_mix_policy: PriorityMix | None = None
    upgrade_policy: UpgradePolicy = UpgradePolicy()
    automatic_repairs_policy: Switch = Switch()
    spot_restore_policy: Switch = Switch()
    resiliency_policy: ResiliencyPolicy = ResiliencyPolicy()
    virtual_machine_profile: MachineProfile | None = None


class ScaleSet(Named, frozen=True):
    id: str = ""
    location: str = ""
    etag: str = ""
    zones: tuple[str, ...] = ()
    tags: dict[str, str] = field(default_factory=dict)
    sku: Sku = Sku()
    properties: ScaleSetProperties = ScaleSetProperties()

    @property
    def flexible(self) -> bool:
        return self.properties.orchestration_mode == "Flexible"

    @property
    def profile(self) -> MachineProfile:
        return self.properties.virtual_machine_profile or MachineProfile()

    @property
    def spot(self) -> bool:
        return self.profile.priority in ("Spot", "Low")

    @property
    def mixes_priorities(self) -> bool:
        """Whether it may have regular machines although it is `spot`."""
        return self.spot and self.properties.priority_mix_policy not in (None, PriorityMix(0, 0))

    @property
    def ceiling(self) -> int:
        """The most machines that Azure allows it."""
        return 100 if self.properties.single_placement_group and not self.flexible else 1000

    @property
    def region(self) -> str:
        return self.location.lower().replace(" ", "")

    @property
    def sizes(self) -> list[str]:
        """Those that its next machine may have."""
        return [size.name for size in self.properties.sku_profile.vm_sizes] or [self.sku.name]

    @property
    def windows(self) -> bool:
        disk = self.profile.storage_profile.os_disk
        configured = self.profile.os_profile.windows_configuration is not None
        return configured or (disk is not None and disk.os_type == "Windows")

    @property
    def aks(self) -> bool:
        """Whether it is a node pool of AKS."""
        return any(tag.lower().startswith("aks-managed-") for tag in self.tags)

    @property
    def upgrades_itself(self) -> bool:
        policy = self.properties.upgrade_policy
        return policy.mode != "Manual" or policy.os.enabled


class Status(Wire, frozen=True):
    code: str = ""
    message: str = ""


class InstanceView(Wire, frozen=True):
    statuses: tuple[Status, ...] = ()
    standby: bool = field(default=False, name="isVMInStandbyPool")


class HardwareProfile(Wire, frozen=True):
    vm_size: str = ""


class Protection(Wire, frozen=True):
    protect_from_scale_in: bool = False
    protect_from_scale_set_actions: bool = False


class MachineProperties(Wire, frozen=True):
    latest_model_applied: bool = False
    protection_policy: Protection = Protection()
    storage_profile: StorageProfile = StorageProfile()
    priority: str = ""
    hardware_profile: HardwareProfile = HardwareProfile()
    provisioning_state: str = ""
    time_created: datetime | None = None
    os_profile: OsProfile = OsProfile()
    instance_view: InstanceView | None = None


class Machine(Wire, frozen=True):
    id: str = ""
    sku: Named = Named()
    properties: MachineProperties = MachineProperties()

    @property
    def size(self) -> str:
        """Empty if it does not say."""
        return self.properties.hardware_profile.vm_size or self.sku.name

    @property
    def protected(self) -> bool:
        return self.properties.protection_policy != Protection()

    @property
    def standby(self) -> bool:
        """Whether it waits in a standby pool, outside its set's capacity."""
        return (view := self.properties.instance_view) is not None and view.standby


class UpgradeProperties(Wire, frozen=True):
    running_status: Status = Status()


class Upgrade(Wire, frozen=True):
    properties: UpgradeProperties = UpgradeProperties()


class Problem(Status, frozen=True):
    details: tuple["Problem", ...] | None = None

    def causes(self) -> list[Status]:
        """Itself, then what it wraps."""
        return [self, *(cause for detail in self.details or () for cause in detail.causes())]


class Outcome(Wire, frozen=True):
    """The state of a long-running operation, or the body of an error."""

    status: str = ""
    error: Problem | None = None


class Capability(Named, frozen=True):
    value: str = ""


class Capable(Wire, frozen=True):
    capabilities: tuple[Capability, ...] = ()

    def capability(self, name: str) -> str:
        return next((found.value for found in self.capabilities if found.name == name), "")

    def has(self, name: str) -> bool:
        return self.capability(name).lower() == "true"

    def choices(self, name: str) -> set[str]:
        return set(self.capability(name).replace(",", " ").split())

    def amount(self, name: str) -> Fraction:
        with suppress(ValueError):
            return Fraction(self.capability(name))
        return Fraction()


class ZoneDetails(Capable, frozen=True):
    zones: tuple[str, ...] = field(default=(), name="Name")


class Zones(Wire, frozen=True):
    zones: tuple[str, ...] = ()


class LocationInfo(Zones, frozen=True):
    zone_details: tuple[ZoneDetails, ...] = ()
    extended_locations: tuple[str, ...] = ()


class Restriction(Wire, frozen=True):
    type: str = ""
    restriction_info: Zones = Zones()


class ResourceSku(Capable, frozen=True):
    name: str = ""
    resource_type: str = "virtualMachines"
    location_info: tuple[LocationInfo, ...] = ()
    restrictions: tuple[Restriction, ...] = ()


class Permission(Wire, frozen=True):
    """What one of the caller's roles allows."""

    actions: tuple[str, ...] | None = None
    not_actions: tuple[str, ...] | None = None


class PermissionPage(Wire, frozen=True):
    value: tuple[Permission, ...]
    next_link: str | None = None
