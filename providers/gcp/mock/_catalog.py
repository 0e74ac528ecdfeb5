"""The mock project's places and machine types, and the instance template of a `GroupSpec`."""

import re
from decimal import Decimal
from typing import Any

from nodegroups import Declared
from nodegroups.testing import GroupSpec
from providers.gcp._names import API_ROOT

Json = dict[str, Any]

PROJECT = "mock-project"
REGION = "us-central1"
ZONES = tuple(f"{REGION}-{letter}" for letter in "abc")
PROJECT_URL = f"{API_ROOT}/projects/{PROJECT}"
PREFIX = "k8s-"
BOOT_DISK_GB = 100
GPU_TYPE = "nvidia-tesla-t4"

_GIB_PER_CORE = {
    "n2-standard": 4,
    "n2-highmem": 8,
    "t2a-standard": 4,
    "c4a-highcpu": 2,
    "c4a-highmem": 8,
    "t2d-standard": 4,
}
_ARM_FAMILIES = ("t2a", "c4a")
_CORES = (2, 4, 8, 16, 32, 48)
_WITH_GPUS = {
    "g2-standard-4": (4, 16, "nvidia-l4", 1),
    "g2-standard-24": (24, 96, "nvidia-l4", 2),
    "a2-highgpu-1g": (12, 85, "nvidia-tesla-a100", 1),
}

MACHINE_TYPES: dict[str, Json] = {
    f"{series}-{cpu}": {
        "guestCpus": cpu,
        "memoryMb": cpu * gib * 1024,
        "architecture": "ARM64" if series.startswith(_ARM_FAMILIES) else "X86_64",
    }
    for series, gib in _GIB_PER_CORE.items()
    for cpu in _CORES
} | {
    name: {
        "guestCpus": cpu,
        "memoryMb": gib * 1024,
        "accelerators": [{"guestAcceleratorType": gpu, "guestAcceleratorCount": count}],
    }
    for name, (cpu, gib, gpu, count) in _WITH_GPUS.items()
}


def machine_type(spec: GroupSpec) -> str:
    """A predefined type of this shape, else a custom one. Only N1 takes attached GPUs."""
    arm, memory = spec.arch == "arm64", spec.memory_gib * 1024
    shape = {"guestCpus": spec.cpu, "memoryMb": memory, "architecture": "ARM64" if arm else "X86_64"}
    predefined = next((name for name, known in MACHINE_TYPES.items() if known == shape), None)
    if predefined and not spec.gpus:
        return predefined
    return f"{'n4a-' if arm else '' if spec.gpus else 'n2-'}custom-{spec.cpu}-{memory}"


def declared_labels(spec: GroupSpec) -> dict[str, str]:
    return {**({"cloud.google.com/gke-accelerator": GPU_TYPE} if spec.gpus else {}), **spec.labels}


def template_properties(spec: GroupSpec) -> Json:
    labels = ",".join(f"{key}={value}" for key, value in declared_labels(spec).items())
    taints = ",".join(f"{taint.key}={taint.value}:{taint.effect}" for taint in spec.taints)
    kube_env = (
        f"AUTOSCALER_ENV_VARS: 'arch={spec.arch};node_labels={labels};node_taints={taints}'\n"
        "KUBE_PROXY_DAEMONSET: 'true'\n"
    )
    price = (
        {}
        if spec.price is None
        else {Declared.PLAIN_PRICE_KEY: f"{Decimal(str(spec.price)):f}".replace(".", "_")}
    )
    devices = [{"key": Declared.PLAIN_DEVICES_KEY, "value": spec.devices}] if spec.devices else []
    return {
        "machineType": machine_type(spec),
        "labels": price,
        "scheduling": {"provisioningModel": "SPOT" if spec.spot else "STANDARD"},
        "disks": [
            {"boot": True, "type": "PERSISTENT", "initializeParams": {"diskSizeGb": str(BOOT_DISK_GB)}}
        ],
        "guestAccelerators": [{"acceleratorType": GPU_TYPE, "acceleratorCount": spec.gpus}]
        if spec.gpus
        else [],
        "metadata": {"items": [{"key": "kube-env", "value": kube_env}, *devices]},
    }


def matches_filter(expression: str, name: str) -> bool:
    """Raises `ValueError` for any filter but `name eq REGEX`."""
    if expression and not expression.startswith("name eq "):
        raise ValueError(expression)
    try:
        return bool(re.fullmatch(expression.removeprefix("name eq ") or ".*", name))
    except re.error as error:
        raise ValueError(expression) from error
