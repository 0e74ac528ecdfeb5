"""The labels that describe an instance type, with the keys and values that Karpenter gives them."""

import re

from providers.aws._api import Json

KARPENTER_PREFIX = "karpenter.k8s.aws/instance-"
ZONE_ID_LABEL = "topology.k8s.aws/zone-id"
_CATEGORY_AND_GENERATION = re.compile(r"([a-z]+)(?:-[0-9]+tb)?([0-9]+)")


def type_labels(described: Json) -> dict[str, str]:
    """From its entry in DescribeInstanceTypes."""
    family, _, size = described["InstanceType"].partition(".")
    named = _CATEGORY_AND_GENERATION.match(family)
    processor, network = described["ProcessorInfo"], described.get("NetworkInfo", {})
    disks, ebs = described.get("InstanceStorageInfo", {}), described.get("EbsInfo", {})
    gbps = sum(card.get("BaselineBandwidthInGbps", 0) for card in network.get("NetworkCards", ()))
    values = {
        "category": named and named[1],
        "generation": named and named[2],
        "family": family,
        "size": size,
        "capability-flex": "-flex" in family,
        "cpu": described["VCpuInfo"]["DefaultVCpus"],
        "cpu-manufacturer": processor.get("Manufacturer"),
        "cpu-sustained-clock-speed-mhz": round(processor.get("SustainedClockSpeedInGhz", 0) * 1000),
        "memory": described["MemoryInfo"]["SizeInMiB"],
        "hypervisor": described.get("Hypervisor", ""),  # empty on bare metal
        "encryption-in-transit-supported": network.get("EncryptionInTransitSupported", False),
        "network-bandwidth": round(gbps * 1000) or None,
        "tenancy": "default",
        **_accelerators(described),
    }
    if disks.get("NvmeSupport") != "unsupported":
        values["local-nvme"] = disks.get("TotalSizeInGB")
    if ebs.get("EbsOptimizedSupport") == "default":
        values["ebs-bandwidth"] = ebs.get("EbsOptimizedInfo", {}).get("MaximumBandwidthInMbps")
    labels = {
        KARPENTER_PREFIX + key: _label_value(value) for key, value in values.items() if value is not None
    }
    return labels | {"nodegroups/instance-family": family}


def _accelerators(described: Json) -> Json:
    neurons = [
        each | {"Manufacturer": "aws"} for each in described.get("NeuronInfo", {}).get("NeuronDevices", ())
    ]
    kinds = {
        "gpu": described.get("GpuInfo", {}).get("Gpus", ()),
        "accelerator": neurons or described.get("InferenceAcceleratorInfo", {}).get("Accelerators", ()),
    }
    values = {
        f"{kind}-{key.lower()}": devices[0].get(key)
        for kind, devices in kinds.items()
        for key in ("Name", "Manufacturer", "Count")
        if len(devices) == 1
    }
    if len(gpus := kinds["gpu"]) == 1:
        values["gpu-memory"] = gpus[0].get("MemoryInfo", {}).get("SizeInMiB")
    return values


def _label_value(value: object) -> str:
    return re.sub(r"[^a-z0-9._]+", "-", str(value).lower()).strip("-")
