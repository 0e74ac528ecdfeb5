"""The flavors that the mock sells beside those of its groups."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from nodegroups.testing import GroupSpec

DISK_GIB = 50


@dataclass(frozen=True)
class MockFlavor:
    """One of Nova's machine types."""

    cpu: int
    memory_gib: int
    gpus: int = 0
    disk: int = DISK_GIB
    specs: Mapping[str, str] = field(default_factory=dict)

    @property
    def extra_specs(self) -> dict[str, str]:
        gpus = {"pci_passthrough:alias": f"nvidia-a100:{self.gpus}"} if self.gpus else {}
        return {**gpus, **self.specs}


def flavor_name(spec: GroupSpec) -> str:
    return spec.machine_type or f"c{spec.cpu}.m{spec.memory_gib}" + (f".g{spec.gpus}" if spec.gpus else "")


USUAL_FLAVORS = {
    **{
        f"{family}.{size}": MockFlavor(cpu, cpu * gib)
        for family, gib in (("c1", 2), ("m1", 4), ("r1", 8))
        for size, cpu in (("small", 2), ("medium", 4), ("large", 8), ("xlarge", 16), ("2xlarge", 32))
    },
    "m1.tiny": MockFlavor(1, 1),
    "m1.diskless": MockFlavor(8, 32, disk=0),
    "a1.large": MockFlavor(8, 32, specs={"trait:HW_ARCH_AARCH64": "required"}),
    "g1.large": MockFlavor(8, 64, gpus=1),
    "g1.2xlarge": MockFlavor(32, 256, gpus=4),
    "bm.large": MockFlavor(64, 512, specs={"resources:CUSTOM_BAREMETAL_LARGE": "1", "resources:VCPU": "0"}),
}
