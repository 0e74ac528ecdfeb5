"""A machine type, and what a VM of it is charged for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from providers._common.shapes import Shape
from providers.gcp._api import Message
from providers.gcp._names import last_part
from providers.gcp._reserved import MIB

_ARCHITECTURES = {"ARM64": "arm64", "X86_64": "amd64"}


@dataclass(frozen=True, slots=True, kw_only=True)
class MachineType(Shape):
    """With the GPUs and local SSDs that are built into it."""

    local_ssds: int = 0

    @classmethod
    def of(cls, found: Message, name: str, arch: str) -> Self:
        """`arch` counts if the API does not tell."""
        gpus = [each for each in found.accelerators if _is_gpu(each.guest_accelerator_type)]
        return cls(
            name=name,
            cpu=found.guest_cpus,
            memory=found.memory_mb * MIB,
            gpus=sum(each.guest_accelerator_count for each in gpus),
            gpu_type=last_part(gpus[0].guest_accelerator_type) if gpus else "",
            arch=_ARCHITECTURES.get(found.architecture, arch),
            local_ssds=found.bundled_local_ssds.partition_count,
        )


@dataclass(frozen=True, slots=True)
class Purchase:
    """All that the price of one VM depends on, but its region."""

    machine: MachineType
    gpus: int
    gpu_type: str
    local_ssds: int
    spot: bool

    @classmethod
    def of(cls, machine: MachineType, template: Message, disks: Sequence[Message]) -> Self:
        """A template may repeat what is built into its machine type."""
        gpus, gpu_type = attached_gpus(template)
        ssds = sum(disk.type_ == "SCRATCH" for disk in disks) or machine.local_ssds
        return cls(machine, gpus or machine.gpus, gpu_type or machine.gpu_type, ssds, is_spot(template))


def family_of(machine_type: str) -> str:
    """Such as `n2d`. N1's custom types have no prefix."""
    prefix = machine_type.partition("-")[0]
    return "n1" if prefix == "custom" else prefix


def attached_gpus(template: Message) -> tuple[int, str]:
    """Their number and type."""
    gpus = [each for each in template.guest_accelerators if _is_gpu(each.accelerator_type)]
    return sum(each.accelerator_count for each in gpus), last_part(gpus[0].accelerator_type) if gpus else ""


def is_spot(template: Message) -> bool:
    return bool(template.scheduling.preemptible or template.scheduling.provisioning_model == "SPOT")


def _is_gpu(accelerator_type: str) -> bool:
    return last_part(accelerator_type).startswith("nvidia-")
