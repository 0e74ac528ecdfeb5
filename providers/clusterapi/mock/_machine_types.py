"""What the mock sells, and the machine that a copied group asks for."""

import json
from collections.abc import Mapping
from dataclasses import replace

from nodegroups import Declared, Taint
from nodegroups.testing import GroupSpec
from providers.clusterapi._api import Api
from providers.clusterapi._machine_types import CONFIG_MAP, USUAL_KEY
from providers.clusterapi._objects import Json
from providers.clusterapi.mock._manifests import INFRASTRUCTURE

TEMPLATE_KIND, TEMPLATE_NAME = "MockMachineTemplate", "workers"
_ZONE = "topology.kubernetes.io/zone"
_SIZES = {"large": 2, "xlarge": 4, "2xlarge": 8, "4xlarge": 16, "8xlarge": 32}
# GiB and the hourly price for a core, and the architecture.
_FAMILIES = {"c7i": (2, 0.0446, "amd64"), "m7i": (4, 0.0504, "amd64"), "r7i": (8, 0.0662, "amd64")}
_FAMILIES |= {"m7g": (4, 0.0408, "arm64")}
USUAL_TYPES: dict[str, Json] = {
    f"{family}.{size}": {
        "cpu": cpu,
        "memory": f"{cpu * gib}Gi",
        "price": round(cpu * rate, 4),
        "spotPrice": round(cpu * rate * 0.4, 4),
        "arch": arch,
    }
    for family, (gib, rate, arch) in _FAMILIES.items()
    for size, cpu in _SIZES.items()
} | {
    "g6.xlarge": {"cpu": 4, "memory": "16Gi", "price": 0.8048, "gpus": 1},
    "g6.12xlarge": {"cpu": 48, "memory": "192Gi", "price": 4.6016, "gpus": 4},
}
_PATCHES = {
    "type": {"instanceType": "$type"},
    "spot": {"spotMarketOptions": {}},
    "onDemand": {"spotMarketOptions": None},
}


def config_map(api: Api, sold: Mapping[str, Json]) -> Json:
    return {"metadata": {"name": CONFIG_MAP}, "data": {USUAL_KEY: catalogue_text(api, sold)}}


def with_devices(pattern: GroupSpec, sold: Mapping[str, Json]) -> dict[str, Json]:
    """The types that have as many GPUs as the pattern, each with its devices."""
    (declared := Declared()).add_devices(pattern.devices, source="devices")
    gpus = pattern.gpus or sum(len(pool.devices) for pool in declared.devices if "gpu" in pool.driver)
    alike = (name for name, kind in sold.items() if kind.get("gpus", 0) == gpus)
    return {name: sold[name] | {"devices": pattern.devices} for name in alike}


def catalogue_text(api: Api, sold: Mapping[str, Json]) -> str:
    """As a user would write it. Only under Cluster API is the mock no well-known provider."""
    catalogue = {
        "version": 1,
        "types": [{"name": name, **kind} for name, kind in sold.items()],
        "zones": [{"name": f"zone-{letter}"} for letter in "abc"],
        **({} if api.is_machine_api else {"patches": _PATCHES}),
    }
    return json.dumps(catalogue)


def shared_template() -> Json:
    """The infrastructure template of every group that a test adds. Their annotations give their shapes."""
    return {
        "apiVersion": str(INFRASTRUCTURE),
        "kind": TEMPLATE_KIND,
        "metadata": {"name": TEMPLATE_NAME},
        "spec": {"template": {"spec": {"image": "ubuntu"}}},
    }


def copied_spec(
    pattern: GroupSpec, copy: Json, template: Json | None, sold: Mapping[str, Json]
) -> GroupSpec | None:
    """Read from the objects alone, as a controller would. None if they ask for nothing that is sold."""
    machine = copy["spec"]["template"]["spec"]
    if template:  # the bootstrap is the pattern's
        fields, zone = template["spec"]["template"]["spec"], machine.get("failureDomain")
        labels, taints = pattern.labels, pattern.taints
    else:
        fields = machine["providerSpec"]["value"]
        zone = fields.get("placement", {}).get("availabilityZone")
        labels = {key: value for key, value in machine["metadata"]["labels"].items() if key != _ZONE}
        taints = [Taint(**each) for each in machine.get("taints", ())]
    if (kind := sold.get(fields.get("instanceType"))) is None:
        return None
    return replace(
        pattern,
        name=copy["metadata"]["name"],
        min_size=0,
        max_size=1000,
        size=0,
        cpu=kind["cpu"],
        memory_gib=int(kind["memory"].removesuffix("Gi")),
        gpus=kind.get("gpus", 0),
        zone=zone.removeprefix("zone-") if zone else pattern.zone,
        labels=labels,
        taints=taints,
        price=None,
        spot="spotMarketOptions" in fields,
        devices=copy["metadata"]["annotations"].get(Declared.DEVICES_KEY, ""),
        machine_type=fields["instanceType"],
    )
