"""What the catalogue tells of a machine size: its shape, and Karpenter's labels for it."""

import re
from fractions import Fraction

from nodegroups import CloudError
from providers._common.shapes import Shape
from providers.azure._wire import ResourceSku

KARPENTER_PREFIX = "karpenter.azure.com/sku-"
_FPGA = "xilinx.com/fpga-xilinx_u250_gen3x16_xdma_shell_2_1-0"
# The catalogue does not name a GPU's maker. These series have AMD's: NVv4, NG, and those named for the card.
_AMD_GPU = re.compile(r"_NV\d+as_v4|_NG\d|_MI\d+X?_|_V710_", re.IGNORECASE)
# As in Standard_E8-4ads_v5: the family, the cores, those of them that are usable, and the features.
_NAME = re.compile(r"Standard_(?P<family>[A-Z]+)\d+(-\d+)?(?P<features>[a-z]*)")
_VERSION = re.compile(r"_v(\d+)(_|$)")
_GPU_NAME = re.compile(r"_([A-Z]+\d+[A-Z]*)(_|$)")
_UNNAMED_GPUS = {
    "NCs_v3": "V100",
    "NCrs_v3": "V100",
    "NDrs_v2": "V100",
    "NDasr_v4": "A100",
    "NVs_v3": "M60",
    "NVas_v4": "MI25",
}


class Unlisted(CloudError):
    """The catalogue was read, and does not describe this size."""


def shape_of(name: str, sku: ResourceSku) -> Shape:
    cpu = int(sku.amount("vCPUsAvailable") or sku.amount("vCPUs"))  # a constrained size has fewer
    memory, accelerators = int(sku.amount("MemoryGB") * 2**30), int(sku.amount("GPUs"))
    if not (cpu and memory):
        raise Unlisted(f"Azure does not give the cores and memory of {name}")
    arch = "arm64" if sku.capability("CpuArchitectureType").lower() == "arm64" else "amd64"
    if name.lower().startswith("standard_np"):
        return Shape(name=name, cpu=cpu, memory=memory, arch=arch, extra={_FPGA: accelerators})
    maker = "amd" if _AMD_GPU.search(name) else "nvidia"
    return Shape(
        name=name,
        cpu=cpu,
        memory=memory,
        arch=arch,
        gpus=accelerators,
        gpu_resource=f"{maker}.com/gpu",
        gpu_type=maker,
    )


def generations(sku: ResourceSku) -> set[str]:
    """The Hyper-V generations of the images that it can boot."""
    return sku.choices("HyperVGenerations") or {"V1"}


def ephemeral_room(sku: ResourceSku) -> dict[str, Fraction]:
    """The bytes that an ephemeral OS disk may take in each of its placements."""
    if not sku.has("EphemeralOSDiskSupported"):
        return {}
    room = {
        "NvmeDisk": sku.amount("NvmeDiskSizeInMiB") * 2**20,
        "CacheDisk": sku.amount("CachedDiskBytes"),
        "ResourceDisk": sku.amount("MaxResourceVolumeMB") * 2**20,
    }
    allowed = sku.choices("SupportedEphemeralOSDiskPlacements") or {"CacheDisk", "ResourceDisk"}
    return {placement: size for placement, size in room.items() if size and placement in allowed}


def family(sku: ResourceSku) -> str:
    """With its subfamily, such as `NC`."""
    return parts["family"] if (parts := _NAME.match(sku.name)) else ""


def series(sku: ResourceSku) -> str:
    """Such as `Dads_v5`."""
    if not (parts := _NAME.match(sku.name)):
        return ""
    version = _VERSION.search(sku.name)
    return parts["family"] + parts["features"] + (f"_v{version[1]}" if version else "")


def gpu_name(sku: ResourceSku) -> str:
    named = _GPU_NAME.search(sku.name, len("Standard_"))
    return named[1] if named else _UNNAMED_GPUS.get(series(sku), "")


def size_labels(sku: ResourceSku) -> dict[str, str]:
    shape, version = shape_of(sku.name, sku), _VERSION.search(sku.name)
    ephemeral = next(iter(ephemeral_room(sku).values()), Fraction()) // 10**9
    values = {
        "name": sku.name,
        "family": family(sku)[:1],
        "series": series(sku),
        "version": version[1] if version else "1",
        "cpu": str(shape.cpu),
        "memory": str(shape.memory // 2**20),
        "gpu-count": str(shape.gpus),
        "gpu-manufacturer": shape.gpu_type if shape.gpus else "",
        "gpu-name": gpu_name(sku) if shape.gpus else "",
        "networking-accelerated": str(sku.has("AcceleratedNetworkingEnabled")).lower(),
        "storage-premium-capable": str(sku.has("PremiumIO")).lower(),
        "storage-ephemeralos-maxsize": str(ephemeral or ""),
        "hyperv-generation": max(generations(sku)).removeprefix("V"),  # a label has one value
    }
    labels = {KARPENTER_PREFIX + key: value for key, value in values.items() if value}
    return labels | {"nodegroups/instance-family": series(sku)}
