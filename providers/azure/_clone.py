"""The scale set that is created for an offering: a copy of its pattern, with another size and priority."""

import json
import re
from collections.abc import Collection, Mapping
from typing import Any

from nodegroups import BadConfiguration, CapacityType, Declared, Origin, Refused
from providers._common.merge_patch import merged
from providers.azure._secrets import Secrets
from providers.azure._wire import Json, ScaleSet

_MOST_TAGS, _ORIGIN_TAGS, _LONGEST_VALUE = 50, 10, 256
_WINDOWS_PREFIX = 9
_TEMPLATE = "k8s.io_cluster-autoscaler_node-template_"
# Karpenter deletes, undrained, a machine that has its pool's tag and no NodeClaim.
_NOT_COPIED = re.compile(
    r"min$|max$|cluster-autoscaler-|k8s\.io_cluster-autoscaler_|nodegroups[-_](?!devices)|karpenter\.|hidden-",
    re.IGNORECASE,
)
_COPIED = re.compile(r"(label|taint|autoscaling-options)_|resources_(pods|ephemeral-storage)$")
_OF_THE_MACHINE = re.compile(
    r"instance-|sku-|[/.]zone$|/arch$|capacity-type$|priority$|lifecycle$|gpu\.(count|memory|product)$"
)
_OF_THE_SET = ("location", "extendedLocation", "plan", "identity")
_OF_ITS_MACHINES = ("orchestrationMode", "proximityPlacementGroup", "additionalCapabilities")
_POLICIES = (
    "singlePlacementGroup",
    "platformFaultDomainCount",
    "automaticRepairsPolicy",
    "scheduledEventsPolicy",
)
_LEFT_OUT: Json = {
    **dict.fromkeys(("priority", "evictionPolicy", "billingProfile", "capacityReservation")),
    # Azure shows requireGuestProvisionSignal, and refuses it from a subscription without a preview feature.
    "osProfile": {"computerNamePrefix": None, "requireGuestProvisionSignal": None},
    "storageProfile": {"osDisk": {"name": None}},
}
_SPOT: Json = {"priority": "Spot", "evictionPolicy": "Delete", "billingProfile": {"maxPrice": -1}}
# Controllers in the cluster put every set of nodes into these, and take it out, as Services come and go.
_UNVERSIONED = ("loadBalancerBackendAddressPools", "applicationGatewayBackendAddressPools")


def require_clonable(pattern: ScaleSet, model: Json) -> None:
    if pattern.aks:
        raise BadConfiguration(
            "it is a node pool of AKS, which supports no scale set that it did not make. "
            "Add a node pool for each size, and name those in the pool's groups."
        )
    if "systemassigned" in model.get("identity", {}).get("type", "").lower():
        raise BadConfiguration(
            "it has a system-assigned identity, and that of a copy would have none of its roles. "
            "Give it only user-assigned identities."
        )
    profile = model["properties"]["virtualMachineProfile"]
    if "osProfile" not in profile:
        raise BadConfiguration("its image is specialized, and takes no bootstrap. Use a generalized one.")
    obstacles = {
        "a host group, whose hosts run one series": pattern.properties.host_group is not None,
        "vmSizeProperties, which suit one size": profile.get("hardwareProfile", {}).get("vmSizeProperties"),
        "additionalUnattendContent, which Azure does not show": profile["osProfile"]
        .get("windowsConfiguration", {})
        .get("additionalUnattendContent"),
    }
    if obstacle := next((what for what, is_there in obstacles.items() if is_there), None):
        raise BadConfiguration(f"it has {obstacle}. Name a set without that as the pattern.")


def copied_tags(pattern: ScaleSet, discovery_tags: Collection[str]) -> dict[str, str]:
    """All but those that select it, set its bounds or price, or describe its own size."""
    sizes = [size.lower() for size in pattern.sizes]

    def is_copied(key: str, value: str) -> bool:
        if key in discovery_tags or value.lower() in sizes:
            return False
        if not key.startswith(_TEMPLATE):
            return not _NOT_COPIED.match(key)
        labels = Declared.from_tags({key: value}).labels
        return bool(_COPIED.match(key, len(_TEMPLATE))) and not any(map(_OF_THE_MACHINE.search, labels))

    tags = {key: value for key, value in pattern.tags.items() if is_copied(key, value)}
    if len(tags) > _MOST_TAGS - _ORIGIN_TAGS:
        raise BadConfiguration(
            f"it has {len(tags)} tags to copy, ours take up to {_ORIGIN_TAGS}, and Azure allows "
            f"{_MOST_TAGS}. Remove {len(tags) + _ORIGIN_TAGS - _MOST_TAGS} of them."
        )
    return tags


def shared_part(model: Json) -> Json:
    """What every copy takes over from a pattern's model. It holds no secret."""
    properties = model["properties"]
    profile = merged(properties["virtualMachineProfile"], _LEFT_OUT)
    storage = profile["storageProfile"]
    if disks := storage.get("dataDisks"):
        storage["dataDisks"] = [merged(disk, {"name": None}) for disk in disks]
    # A NAT pool belongs to one scale set.
    profile["networkProfile"] = _without(profile.get("networkProfile", {}), ["loadBalancerInboundNatPools"])
    kept = _picked(properties, *_OF_ITS_MACHINES, *_POLICIES) | {"virtualMachineProfile": profile}
    return _picked(model, *_OF_THE_SET) | {"properties": _without_hibernation(kept)}


def version(shared: Json, secrets: Secrets) -> str:
    """It changes with what reaches a machine."""
    properties = _picked(shared["properties"], *_OF_ITS_MACHINES, "virtualMachineProfile")
    return secrets.digest(_canonical(_without(shared | {"properties": properties}, _UNVERSIONED)))


def clone(shared: Json, origin: Origin, tags: Mapping[str, str], *, zone: str, placement: str) -> Json:
    """The body that creates its empty set, but for the secrets."""
    properties, spot = shared["properties"], origin.capacity_type is CapacityType.SPOT
    old = properties["virtualMachineProfile"]
    windows = "windowsConfiguration" in old["osProfile"]
    profile = {
        "osProfile": {
            "computerNamePrefix": f"n{origin.name[1 - _WINDOWS_PREFIX :]}" if windows else origin.name
        },
        "networkProfile": _with_dns_label(old["networkProfile"], origin.name),
        **(_SPOT if spot else {}),
    }
    if spot and "scheduledEventsProfile" in old:  # Spot machines cannot have terminate notifications
        profile["scheduledEventsProfile"] = {"terminateNotificationProfile": None}
    if placement:
        profile["storageProfile"] = {"osDisk": {"diffDiskSettings": {"placement": placement}}}
    if origin.reservation:
        group = origin.reservation.rsplit("/", 2)[0]
        profile["capacityReservation"] = {"capacityReservationGroup": {"id": group}}
    is_flexible = properties.get("orchestrationMode") == "Flexible"  # it never overprovisions
    own = {} if is_flexible else {"overprovision": False, "upgradePolicy": {"mode": "Manual"}}
    return merged(
        shared,
        {
            "tags": {**tags, **_mark(origin)},
            "sku": {"name": origin.machine_type, "tier": "Standard", "capacity": 0},
            "zones": [zone] if zone else None,
            "properties": own | {"virtualMachineProfile": profile},
        },
    )


def _mark(origin: Origin) -> dict[str, str]:
    tags = origin.tags()
    for key, value in tags.items():
        if len(value) > _LONGEST_VALUE:
            raise Refused(
                f"the tag {key} of {origin.name} would have {len(value)} characters, "
                f"and Azure allows {_LONGEST_VALUE}. Shorten what it holds."
            )
    return tags


def _picked(document: Json, *keys: str) -> Json:
    return {key: document[key] for key in keys if key in document}


def _without_hibernation(properties: Json) -> Json:
    """Few sizes have it, and we never use it."""
    if "additionalCapabilities" not in properties:
        return properties
    return merged(properties, {"additionalCapabilities": {"hibernationEnabled": None}})


def _without(value: Any, keys: Collection[str]) -> Any:
    if isinstance(value, dict):
        return {key: _without(item, keys) for key, item in value.items() if key not in keys}
    return [_without(item, keys) for item in value] if isinstance(value, list) else value


def _with_dns_label(value: Any, label: str) -> Any:
    """The label of a public address is unique in its region."""
    if isinstance(value, dict):
        return {k: label if k == "domainNameLabel" else _with_dns_label(v, label) for k, v in value.items()}
    return [_with_dns_label(item, label) for item in value] if isinstance(value, list) else value


def _canonical(value: object) -> str:
    """Empty for a default, as Azure comes to show new ones. Nor does it keep the case of an id, or orders."""
    if isinstance(value, dict):
        pairs = {key.lower(): text for key, item in value.items() if (text := _canonical(item))}
        if value.get("settings"):  # an extension's, which Azure only stores
            pairs["settings"] = json.dumps(value["settings"], sort_keys=True)
        named = {key.lower(): "" for key in value if key.startswith("/")}  # an identity is only its key
        return json.dumps(named | pairs, sort_keys=True) if pairs or named else ""
    if isinstance(value, list):
        return json.dumps(sorted(map(_canonical, value))) if value else ""
    text = str(value or "")
    return text.lower() if text.lower().startswith("/subscriptions/") else text
