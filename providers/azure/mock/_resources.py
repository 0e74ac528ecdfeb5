"""The mock's groups and machines, as Azure spells them."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from nodegroups import Declared, LaunchFailure
from nodegroups.testing import GroupSpec, SimulatedGroup, SimulatedInstance
from providers._common.mock_tags import device_tags

Json = dict[str, Any]

SUBSCRIPTION = "00000000-0000-0000-0000-000000000000"
RESOURCE_GROUP = "Mock-Nodes"
LOCATION = "eastus"
DISCOVERY_TAG = "cluster-autoscaler-enabled"
OS_DISK_GB = 128
SUBNET = (
    f"/subscriptions/{SUBSCRIPTION}/resourceGroups/{RESOURCE_GROUP}"
    "/providers/Microsoft.Network/virtualNetworks/cluster/subnets/nodes"
)

_TEMPLATE = "k8s.io_cluster-autoscaler_node-template_"

LAUNCH_PROBLEMS = {
    LaunchFailure.OUT_OF_CAPACITY: {
        "code": "ZonalAllocationFailed",
        "message": "Allocation failed. There is not enough capacity for this VM size in this zone.",
    },
    LaunchFailure.OVER_QUOTA: {
        "code": "OperationNotAllowed",
        "message": "The operation would exceed the approved Total Regional Cores quota.",
    },
}


def compute_path(resource_group: str = RESOURCE_GROUP) -> str:
    return f"/subscriptions/{SUBSCRIPTION}/resourceGroups/{resource_group}/providers/Microsoft.Compute"


def set_path(name: str, resource_group: str = RESOURCE_GROUP) -> str:
    return f"{compute_path(resource_group)}/virtualMachineScaleSets/{name}"


def machine_path(
    group: SimulatedGroup, member: SimulatedInstance, resource_group: str, *, flexible: bool
) -> str:
    parent = compute_path(resource_group) if flexible else set_path(group.id, resource_group)
    return f"{parent}/virtualMachines/{delete_id(member, flexible=flexible)}"


def delete_id(member: SimulatedInstance, *, flexible: bool) -> str:
    return member.id if flexible else member.id.rpartition("_")[2]


def computer_name(group: SimulatedGroup, member: SimulatedInstance) -> str:
    return f"{group.id}{member.id.rpartition('_')[2].upper():0>6}"


def zone_number(spec: GroupSpec) -> str:
    return str("abc".index(spec.zone) + 1)


def size_name(spec: GroupSpec) -> str:
    if spec.machine_type:
        return spec.machine_type
    series = {2: "F", 4: "D", 8: "E"}.get(
        spec.memory_gib // spec.cpu if spec.memory_gib % spec.cpu == 0 else 0
    )
    features = "ps" if spec.arch == "arm64" else "s"
    if spec.gpus:
        return f"Standard_NC{spec.cpu}{features}_{spec.memory_gib}_{spec.gpus}xT4_v5"
    if series:
        return f"Standard_{series}{spec.cpu}{features}_v5"
    return f"Standard_M{spec.cpu}{features}_{spec.memory_gib}_v5"


def data_disks(spec: GroupSpec) -> int:
    return min(32, 2 * spec.cpu)


def capabilities(spec: GroupSpec) -> dict[str, str]:
    return {
        "vCPUs": str(spec.cpu),
        "MemoryGB": str(spec.memory_gib),
        "MaxDataDiskCount": str(data_disks(spec)),
        "CpuArchitectureType": "Arm64" if spec.arch == "arm64" else "x64",
        "HyperVGenerations": "V2" if spec.arch == "arm64" else "V1,V2",
        "MaxNetworkInterfaces": str(min(8, max(2, spec.cpu // 2))),
        **dict.fromkeys(("PremiumIO", "AcceleratedNetworkingEnabled", "LowPriorityCapable"), "True"),
        **({"GPUs": str(spec.gpus)} if spec.gpus else {}),
    }


def usual_sizes() -> dict[str, Mapping[str, str]]:
    """What is sold beside the sizes of the mock's groups."""
    specs = [
        GroupSpec("", cpu=cpu, memory_gib=cpu * gib, arch=arch)
        for gib, arch in ((2, "amd64"), (4, "amd64"), (8, "amd64"), (4, "arm64"))
        for cpu in (2, 4, 8, 16, 32)
    ]
    specs += (
        GroupSpec("", cpu=cpu, memory_gib=gib, gpus=gpus, machine_type=f"Standard_NC{cpu}as_T4_v3")
        for cpu, gib, gpus in ((4, 28, 1), (16, 110, 1), (64, 440, 4))
    )
    return {size_name(spec): capabilities(spec) for spec in specs}


def size(name: str, offers: Mapping[str, str]) -> Json:
    return {
        "resourceType": "virtualMachines",
        "name": name,
        "locations": [LOCATION],
        "locationInfo": [{"location": LOCATION, "zones": ["3", "1", "2"], "zoneDetails": []}],
        "restrictions": [],
        "capabilities": [{"name": key, "value": value} for key, value in offers.items()],
    }


def scale_set(group: SimulatedGroup, *, flexible: bool, aks: bool) -> Json:
    spec = group.spec
    tags = {DISCOVERY_TAG: "true", "min": str(spec.min_size), "max": str(spec.max_size)}
    tags |= {_tag("label", key): value for key, value in spec.labels.items()}
    tags |= {_tag("taint", taint.key): f"{taint.value}:{taint.effect}" for taint in spec.taints}
    tags |= {} if spec.price is None else {Declared.PLAIN_PRICE_KEY: str(spec.price)}
    tags |= device_tags(spec, Declared.PLAIN_DEVICES_KEY)
    tags |= {"aks-managed-poolName": spec.name} if aks else {}
    disk = {
        "osType": "Linux",
        "createOption": "FromImage",
        "diskSizeGB": OS_DISK_GB,
        "managedDisk": {"storageAccountType": "Premium_LRS"},
    }
    os_profile = {
        "computerNamePrefix": group.id,
        "adminUsername": "azureuser",
        "linuxConfiguration": {"disablePasswordAuthentication": True, "provisionVMAgent": True},
        "requireGuestProvisionSignal": True,
    }
    address = {"name": "primary", "properties": {"subnet": {"id": SUBNET}}}
    nic = {"name": "primary", "properties": {"primary": True, "ipConfigurations": [address]}}
    return {
        "id": set_path(group.id),
        "name": group.id,
        "location": LOCATION,
        "etag": f'"{group.version + 1}"',
        "zones": [zone_number(spec)],
        "tags": tags,
        "sku": {"name": size_name(spec), "tier": "Standard", "capacity": group.target},
        "properties": {
            "provisioningState": "Succeeded",
            "orchestrationMode": "Flexible" if flexible else "Uniform",
            "singlePlacementGroup": False,
            **({"platformFaultDomainCount": 1} if flexible else {}),
            "upgradePolicy": {"mode": "Manual"},
            "virtualMachineProfile": {
                **_priority(spec),
                "osProfile": os_profile,
                "networkProfile": {"networkInterfaceConfigurations": [nic]},
                "storageProfile": {"imageReference": {"id": _image(group.template_version)}, "osDisk": disk},
            },
        },
    }


def machine(
    group: SimulatedGroup, member: SimulatedInstance, now: float, *, flexible: bool, expanded: bool
) -> Json:
    if member.gone_at is not None:
        state, statuses = "Deleting", [{"code": "ProvisioningState/deleting"}]
    elif member.failure:
        problem = LAUNCH_PROBLEMS[member.failure]
        state, statuses = "Failed", [{**problem, "code": f"ProvisioningState/failed/{problem['code']}"}]
    elif member.boots_at > now:
        state, statuses = "Creating", [{"code": "ProvisioningState/creating"}]
    else:
        state, statuses = (
            "Succeeded",
            [{"code": "ProvisioningState/succeeded"}, {"code": "PowerState/running"}],
        )
    image = {"id": _image(member.template_version), "exactVersion": f"1.0.{member.template_version}"}
    current, own_size = member.template_version == group.template_version, size_name(group.spec)
    return {
        # Azure's calls do not agree on the case of a resource group.
        "id": machine_path(group, member, RESOURCE_GROUP.upper(), flexible=flexible),
        "name": member.id,
        **({} if flexible else {"instanceId": delete_id(member, flexible=False), "sku": {"name": own_size}}),
        "location": LOCATION,
        "properties": {
            "provisioningState": state,
            **(_priority(group.spec) if flexible else {"latestModelApplied": current}),
            **({"hardwareProfile": {"vmSize": own_size}} if flexible else {}),
            "storageProfile": {"imageReference": image},
            "timeCreated": datetime.fromtimestamp(member.created, UTC).isoformat(),
            "osProfile": {"computerName": computer_name(group, member)},
            **({"instanceView": {"statuses": statuses}} if expanded else {}),
        },
    }


def standby_machine(name: str, *, expanded: bool) -> Json:
    statuses = [{"code": "ProvisioningState/succeeded"}, {"code": "PowerState/deallocated"}]
    view = {"instanceView": {"isVMInStandbyPool": True, "statuses": statuses}} if expanded else {}
    return {
        "id": f"{compute_path()}/virtualMachines/{name}",
        "name": name,
        "location": LOCATION,
        "properties": {"provisioningState": "Succeeded", **view},
    }


def _image(version: int) -> str:
    return f"{compute_path()}/galleries/nodes/images/linux/versions/1.0.{version}"


def _priority(spec: GroupSpec) -> Json:
    return {"priority": "Spot", "evictionPolicy": "Delete"} if spec.spot else {}


def _tag(kind: str, key: str) -> str:
    return f"{_TEMPLATE}{kind}_{key.replace('_', '~2').replace('/', '_')}"
