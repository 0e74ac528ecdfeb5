"""The mock project's places and machine types, and the instance template of a `GroupSpec`."""

import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

import yaml

from nodegroups import Declared
from nodegroups.testing import GroupSpec
from providers.gcp._names import API_ROOT, GroupRef

Json = dict[str, Any]

PROJECT = "mock-project"
REGION = "us-central1"
ZONES = tuple(f"{REGION}-{letter}" for letter in "abc")
PROJECT_URL = f"{API_ROOT}/projects/{PROJECT}"
PREFIX = "k8s-"
BOOT_DISK_GB = 100
IMAGE = f"{PROJECT_URL}/global/images/node"
GPU_TYPE = "nvidia-tesla-t4"

_GIB_PER_CORE = {
    "n2-standard": 4,
    "n2-highmem": 8,
    "t2a-standard": 4,
    "c4a-highcpu": 2,
    "c4a-highmem": 8,
    "t2d-standard": 4,
}
# A `GroupSpec` never gets one of these by its shape.
_MORE_GIB_PER_CORE = {
    "e2-standard": 4,
    "e2-highcpu": 1,
    "e2-highmem": 8,
    "n1-standard": 3.75,
    "n2-highcpu": 1,
    "n2d-standard": 4,
    "n4-standard": 4,
    "c3-standard": 4,
}
_MORE_CORES = (4, 8, 16)
_ARM_FAMILIES = ("t2a", "c4a")
_CORES = (2, 4, 8, 16, 32, 48)
_WITH_GPUS = {
    "g2-standard-4": (4, 16, "nvidia-l4", 1),
    "g2-standard-24": (24, 96, "nvidia-l4", 2),
    "a2-highgpu-1g": (12, 85, "nvidia-tesla-a100", 1),
}


def _sized(gib_per_core: Mapping[str, float], cores: Sequence[int]) -> dict[str, Json]:
    return {
        f"{series}-{cpu}": {
            "guestCpus": cpu,
            "memoryMb": int(cpu * gib * 1024),
            "architecture": "ARM64" if series.startswith(_ARM_FAMILIES) else "X86_64",
        }
        for series, gib in gib_per_core.items()
        for cpu in cores
    }


_BY_SHAPE = _sized(_GIB_PER_CORE, _CORES)
MACHINE_TYPES: dict[str, Json] = (
    _BY_SHAPE
    | _sized(_MORE_GIB_PER_CORE, _MORE_CORES)
    | {"e2-micro": {"guestCpus": 2, "memoryMb": 1024, "isSharedCpu": True}}
    | {
        name: {
            "guestCpus": cpu,
            "memoryMb": gib * 1024,
            "accelerators": [{"guestAcceleratorType": gpu, "guestAcceleratorCount": count}],
        }
        for name, (cpu, gib, gpu, count) in _WITH_GPUS.items()
    }
)


def machine_type(spec: GroupSpec) -> str:
    """A predefined type of this shape, else a custom one. Only N1 takes attached GPUs."""
    if spec.machine_type:
        return spec.machine_type
    arm, memory = spec.arch == "arm64", spec.memory_gib * 1024
    shape = {"guestCpus": spec.cpu, "memoryMb": memory, "architecture": "ARM64" if arm else "X86_64"}
    predefined = next((name for name, known in _BY_SHAPE.items() if known == shape), None)
    if predefined and not spec.gpus:
        return predefined
    return f"{'n4a-' if arm else '' if spec.gpus else 'n2-'}custom-{spec.cpu}-{memory}"


def declared_labels(spec: GroupSpec) -> dict[str, str]:
    is_labelled = spec.gpus and not spec.machine_type  # a created group has only those of its template
    return {**({"cloud.google.com/gke-accelerator": GPU_TYPE} if is_labelled else {}), **spec.labels}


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
            {
                "kind": "compute#attachedDisk",
                "index": 0,
                "boot": True,
                "type": "PERSISTENT",
                "initializeParams": {
                    "diskSizeGb": str(BOOT_DISK_GB),
                    "diskType": "pd-balanced",
                    "sourceImage": f"{IMAGE}-1",
                },
            }
        ],
        "networkInterfaces": [
            {
                "kind": "compute#networkInterface",
                "name": "nic0",
                "subnetwork": f"{PROJECT_URL}/regions/{REGION}/subnetworks/nodes",
                "accessConfigs": [{"kind": "compute#accessConfig", "type": "ONE_TO_ONE_NAT"}],
            }
        ],
        "guestAccelerators": [{"acceleratorType": GPU_TYPE, "acceleratorCount": spec.gpus}]
        if spec.gpus
        else [],
        "metadata": {
            "kind": "compute#metadata",
            "fingerprint": "bW9jaw==",
            "items": [{"key": "kube-env", "value": kube_env}, *devices],
        },
    }


def spec_of(ref: GroupRef, properties: Json, like: GroupSpec | None) -> GroupSpec:
    """What a group of this template delivers. Its kubelets take their labels and taints from `kube-env`."""
    machine = MACHINE_TYPES[properties["machineType"]]
    items = {item["key"]: item["value"] for item in properties.get("metadata", {}).get("items", [])}
    text = (yaml.safe_load(items.get("kube-env", "")) or {}).get("AUTOSCALER_ENV_VARS", "")
    variables, declared = dict(item.partition("=")[::2] for item in text.split(";")), Declared()
    declared.add_labels(variables.get("node_labels", ""), source="node_labels")
    declared.add_taints(variables.get("node_taints", ""), source="node_taints")
    attached = sum(each["acceleratorCount"] for each in properties.get("guestAccelerators", []))
    return GroupSpec(
        ref.name,
        max_size=1000,
        machine_type=properties["machineType"],
        cpu=machine["guestCpus"],
        memory_gib=machine["memoryMb"] // 1024,
        gpus=attached or sum(each["guestAcceleratorCount"] for each in machine.get("accelerators", [])),
        arch="arm64" if machine.get("architecture") == "ARM64" else "amd64",
        zone=ref.scope.place[-1],
        labels=declared.labels,
        taints=declared.taints,
        boot_time=like.boot_time if like else 0,
        driver_time=like.driver_time if like else 0,
        spot=properties.get("scheduling", {}).get("provisioningModel") == "SPOT",
        devices=items.get(Declared.PLAIN_DEVICES_KEY, ""),
    )


def matches_filter(expression: str, name: str) -> bool:
    """Raises `ValueError` for any filter but `name eq REGEX`."""
    if expression and not expression.startswith("name eq "):
        raise ValueError(expression)
    try:
        return bool(re.fullmatch(expression.removeprefix("name eq ") or ".*", name))
    except re.error as error:
        raise ValueError(expression) from error
