"""Which of Nova's flavors can stand in for a pattern's. No I/O."""

from typing import NamedTuple

from providers.openstack._nova import Flavor

ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_USUAL_RESOURCES = {f"resources:{name}" for name in ("VCPU", "PCPU", "MEMORY_MB", "DISK_GB")}
# A smaller machine has little left once the kubelet and the cluster's DaemonSets run.
_LEAST_RAM = 2048


class Needs(NamedTuple):
    """What a pattern's image and settings ask of a flavor."""

    like: Flavor
    """The pattern's own."""
    arch: str
    ram: int
    disk: int
    """The least root disk in GiB, where 0 admits a flavor that has none."""
    same_counts: bool
    """Whether its devices are declared by hand, so that their number cannot be told for another flavor."""

    def are_met_by(self, flavor: Flavor) -> bool:
        own, wanted = devices(flavor), devices(self.like)
        return (
            not flavor.disabled
            and flavor.ram >= min(self.like.ram, max(self.ram, _LEAST_RAM))
            and flavor.disk >= self.disk
            and _architecture(flavor) in (None, self.arch)
            and (own == wanted if self.same_counts else own.keys() == wanted.keys())
        )


def devices(flavor: Flavor) -> dict[str, str]:
    """How many it has of each PCI alias, and of each resource such as a virtual GPU or a bare-metal node.

    Operators name these freely, so only equal names tell that one image can drive both.
    """
    specs = flavor.extra_specs or {}
    aliases = (each.strip().partition(":") for each in specs.get("pci_passthrough:alias", "").split(","))
    found = {alias: count or "1" for alias, _, count in aliases if alias}
    found |= {
        k: v for k, v in specs.items() if k.startswith("resources") and k not in _USUAL_RESOURCES and v != "0"
    }
    if profile := specs.get("accel:device_profile"):
        found[profile] = "1"
    if "resources:VGPU" in found:  # a trait selects the model
        found |= {key: value for key, value in specs.items() if key.startswith("trait:CUSTOM_")}
    return found


def _architecture(flavor: Flavor) -> str | None:
    """None unless it names one. The scheduler then goes by the image."""
    specs = flavor.extra_specs or {}
    for name, arch in ARCHITECTURES.items():
        is_required = specs.get(f"trait:HW_ARCH_{name.upper()}") == "required"
        if is_required or specs.get("capabilities:cpu_info:arch") == name:
            return arch
    return None
