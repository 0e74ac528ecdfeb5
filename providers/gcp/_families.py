"""Which machine types can run a copy of an instance template.

The API does not tell which disks and NICs a family takes, so this follows Google's guide to the machine
series. A family that is not named here is offered only to a pattern of that family.
"""

from providers.gcp._api import Message
from providers.gcp._machine_types import MachineType, attached_gpus, family_of
from providers.gcp._names import last_part

# The first of each is the default.
_OLD_DISKS = ("pd-standard", "pd-balanced", "pd-ssd")
_DISKS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("e2", "n1", "n2", "n2d", "t2a", "t2d", "c2", "c2d", "m1", "a2"), _OLD_DISKS),
    "g2": ("pd-balanced", "pd-ssd"),
    **dict.fromkeys(("c3", "c3d", "m3", "a3"), ("pd-balanced", "pd-ssd", "hyperdisk-balanced")),
    **dict.fromkeys(("n4", "n4a", "n4d", "c4", "c4a", "c4d", "m4"), ("hyperdisk-balanced",)),
}
# The others have only gVNIC and NVMe, for which the image needs drivers.
_WITH_VIRTIO = frozenset(("e2", "n1", "n2", "n2d", "t2d", "c2", "c2d", "m1", "a2", "g2"))
_ARM = frozenset(("t2a", "c4a", "n4a", "a4x"))
# A3's other shapes need networks or reservations of their own.
_SPECIAL = ("-metal", "a3-edgegpu", "a3-megagpu", "a3-ultragpu", "n1-megamem", "n1-ultramem")
_N1_CPUS_PER_GPU = {
    "nvidia-tesla-t4": 24,
    "nvidia-tesla-p4": 24,
    "nvidia-tesla-p100": 16,
    "nvidia-tesla-v100": 12,
}
_LOCAL_DISK = "SCRATCH"


def usual_arch(machine_type: str) -> str:
    return "arm64" if family_of(machine_type) in _ARM else "amd64"


def is_for_nodes(found: Message) -> bool:
    """Whether to offer a listed type at all. A shared core shows the kubelet more CPU than it has."""
    is_current = found.deprecated.state in ("", "ACTIVE")
    return is_current and not found.is_shared_cpu


def can_run(machine: MachineType, own: MachineType, template: Message) -> bool:
    """Whether `machine` suits a template whose type is `own`."""
    if machine.name == own.name:
        return True
    family, own_family = family_of(machine.name), family_of(own.name)
    if machine.arch != own.arch or any(word in machine.name for word in _SPECIAL):
        return False
    if not _has_like_gpus(machine, own, template):
        return False
    if machine.local_ssds != own.local_ssds and not machine.gpus:
        return False
    if _depends_on_size(template):
        return (family, machine.cpu, machine.local_ssds) == (own_family, own.cpu, own.local_ssds)
    if family == own_family:
        return True
    return not _depends_on_family(template) and _takes_devices(family, own_family, template)


def _has_like_gpus(machine: MachineType, own: MachineType, template: Message) -> bool:
    """Only N1 takes GPUs that are not built in, and then only so many vCPUs."""
    count, gpu_type = attached_gpus(template)
    if machine.gpus or not (count or own.gpus):
        return bool(machine.gpus) == bool(count or own.gpus)
    most = max(own.cpu, count * _N1_CPUS_PER_GPU.get(gpu_type, 0))
    return family_of(machine.name) == family_of(own.name) == "n1" and machine.cpu <= most


def _depends_on_size(template: Message) -> bool:
    """Whether it has a setting whose allowed values follow the number of vCPUs."""
    return bool(
        any(disk.type_ == _LOCAL_DISK for disk in template.disks)
        or template.advanced_machine_features.visible_core_count
        or template.network_performance_config.total_egress_bandwidth_tier == "TIER_1"
        or len(template.network_interfaces) > 2
        or any(nic.queue_count for nic in template.network_interfaces)
    )


def _depends_on_family(template: Message) -> bool:
    features = template.advanced_machine_features
    return bool(
        cpu_platform(template)
        or is_confidential(template)
        or template.resource_policies
        or features.enable_nested_virtualization
        or features.threads_per_core
        or features.performance_monitoring_unit
        or features.turbo_mode
    )


def _takes_devices(family: str, own_family: str, template: Message) -> bool:
    """A disk's type is never changed, since the cluster's volumes are likely to be of that kind too."""
    default = _DISKS.get(own_family, ("",))[0]
    disks = {last_part(disk.initialize_params.disk_type) or default for disk in template.disks}
    interfaces = {disk.interface for disk in template.disks} - {""}
    nics = {nic.nic_type for nic in template.network_interfaces}
    if not disks <= set(_DISKS.get(family, ())):
        return False
    if family in _WITH_VIRTIO:
        return interfaces <= {"SCSI"} and nics <= {"", "GVNIC", "VIRTIO_NET"}
    has_drivers = nics == {"GVNIC"} or (own_family not in _WITH_VIRTIO and nics <= {"", "GVNIC"})
    return has_drivers and interfaces <= {"NVME"}


def cpu_platform(settings: Message) -> str:
    """The minimum CPU platform of a template or a reservation; empty if any will do."""
    platform = str(settings.min_cpu_platform)
    return "" if platform.lower() in ("automatic", "any cpu platform") else platform


def is_confidential(template: Message) -> bool:
    config = template.confidential_instance_config
    return bool(config.enable_confidential_compute or config.confidential_instance_type)
