"""The further parts of Azure's replies that matter for a pattern, under their names on the wire."""

from msgspec import field

from providers.azure._wire import ManagedDisk, Named, Sku, Wire, Zones


class Disk(Wire, frozen=True):
    disk_size_gb: int = field(default=0, name="diskSizeGB")
    write_accelerator_enabled: bool = False
    managed_disk: ManagedDisk = ManagedDisk()


class Ephemeral(Wire, frozen=True):
    placement: str = ""


class SystemDisk(Disk, frozen=True):
    diff_disk_settings: Ephemeral | None = None


class Storage(Wire, frozen=True):
    os_disk: SystemDisk = SystemDisk()
    data_disks: tuple[Disk, ...] = ()
    disk_controller_type: str = ""


class NicProperties(Wire, frozen=True):
    enable_accelerated_networking: bool = False


class Nic(Wire, frozen=True):
    properties: NicProperties = NicProperties()


class Network(Wire, frozen=True):
    network_interface_configurations: tuple[Nic, ...] = ()


class Security(Wire, frozen=True):
    security_type: str = ""
    encryption_at_host: bool = False


class Profile(Wire, frozen=True):
    storage_profile: Storage = Storage()
    network_profile: Network = Network()
    security_profile: Security = Security()


class AdditionalCapabilities(Wire, frozen=True):
    ultra_ssd_enabled: bool = field(default=False, name="ultraSSDEnabled")


class ModelProperties(Wire, frozen=True):
    virtual_machine_profile: Profile = Profile()
    additional_capabilities: AdditionalCapabilities = AdditionalCapabilities()


class Model(Wire, frozen=True):
    """What a scale set asks of a size."""

    properties: ModelProperties = ModelProperties()


class Provisioning(Wire, frozen=True):
    provisioning_state: str = ""


class CapacityReservation(Zones, frozen=True):
    name: str = ""
    sku: Sku = Sku()
    properties: Provisioning = Provisioning()


class Reference(Wire, frozen=True):
    id: str = ""


class Utilization(Wire, frozen=True):
    virtual_machines_allocated: tuple[Reference, ...] = ()


class ReservationUse(Named, frozen=True):
    utilization_info: Utilization = Utilization()


class ReservationUses(Wire, frozen=True):
    capacity_reservations: tuple[ReservationUse, ...] = ()


class ReservationGroupProperties(Wire, frozen=True):
    instance_view: ReservationUses = ReservationUses()


class ReservationGroup(Wire, frozen=True):
    properties: ReservationGroupProperties = ReservationGroupProperties()
