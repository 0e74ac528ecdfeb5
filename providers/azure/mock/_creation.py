"""What Azure asks of a new scale set, and what it shows of one afterwards."""

import base64
import binascii
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from nodegroups import Declared
from nodegroups.testing import GroupSpec
from providers.azure.mock._resources import LOCATION, Json
from providers.azure.mock._wire import Refusal

_NAME = re.compile(r"[A-Za-z0-9]([\w.-]{0,62}\w)?", re.ASCII)
_SECRETS = ("customData", "adminPassword", "protectedSettings")
_READ_ONLY = ("provisioningState", "timeCreated", "uniqueId", "principalId", "etag")


def without(value: Any, *keys: str) -> Any:
    if isinstance(value, dict):
        return {key: without(item, *keys) for key, item in value.items() if key not in keys}
    return [without(item, *keys) for item in value] if isinstance(value, list) else value


def shown(body: Json, *, user_data: bool) -> Json:
    """No read gives the secrets, and only one that asks gives the user data."""
    return dict(without(body, *_SECRETS, *([] if user_data else ["userData"])))


def check_new_set(name: str, body: Json, size: Json | None) -> None:
    """Raise the `Refusal` that Azure would. `size` is the catalogue's entry for the size that it names."""
    if size is None:
        raise Refusal(400, "InvalidParameter", "The value of sku.name is not a valid size.")
    properties, tags = body["properties"], body.get("tags", {})
    profile = properties["virtualMachineProfile"]
    system, disk = profile["osProfile"], profile["storageProfile"]["osDisk"]
    offers = {each["name"]: each["value"] for each in size["capabilities"]}
    windows, spot = "windowsConfiguration" in system, profile.get("priority") == "Spot"
    nics = [each["properties"] for each in profile["networkProfile"]["networkInterfaceConfigurations"]]
    needs_password = not system.get("linuxConfiguration", {}).get("disablePasswordAuthentication")
    faults = {
        "name": not _NAME.fullmatch(name),
        "location": body.get("location") != LOCATION,
        "a read-only property": without(body, *_READ_ONLY) != body,
        "tags": len(tags) > 50 or any(re.search(r"[<>%&\\?/]", k) or len(v) > 256 for k, v in tags.items()),
        "computerNamePrefix": not 0 < len(system.get("computerNamePrefix", "")) <= (9 if windows else 58),
        "adminPassword": needs_password and not system.get("adminPassword"),
        "customData": not _is_custom_data(system.get("customData", "")),
        "requireGuestProvisionSignal": "requireGuestProvisionSignal" in system,
        "overprovision": properties.get("orchestrationMode") == "Flexible" and "overprovision" in properties,
        "zoneBalance": "zoneBalance" in properties and len(body.get("zones", ())) < 2,
        "evictionPolicy": not spot and ("evictionPolicy" in profile or "billingProfile" in profile),
        "priority": spot and (offers.get("LowPriorityCapable") != "True" or "capacityReservation" in profile),
        "storageAccountType": disk["managedDisk"]["storageAccountType"].startswith("Premium")
        and offers.get("PremiumIO") != "True",
        "diffDiskSettings": "diffDiskSettings" in disk and offers.get("EphemeralOSDiskSupported") != "True",
        "enableAcceleratedNetworking": any(nic.get("enableAcceleratedNetworking") for nic in nics)
        and offers.get("AcceleratedNetworkingEnabled") != "True",
    }
    if fault := next((what for what, is_wrong in faults.items() if is_wrong), None):
        raise Refusal(400, "InvalidParameter", f"The value of {fault} is invalid.")
    zones = set(body.get("zones", ()))
    if not zones <= set(size["locationInfo"][0]["zones"]) or any(
        each["type"] == "Location" or zones & set(each["restrictionInfo"]["zones"])
        for each in size["restrictions"]
    ):
        raise Refusal(409, "SkuNotAvailable", "The size is not available in this location or zone.")


def spec_of(name: str, body: Json, offers: Mapping[str, str], like: GroupSpec | None) -> GroupSpec:
    """Its machines have the labels and taints of `like`, whose bootstrap the mock takes them to have."""
    declared = Declared.from_tags(body.get("tags", {}))
    return replace(
        like or GroupSpec(name, labels=declared.labels, taints=declared.taints),
        name=name,
        min_size=0,
        max_size=1000,
        size=0,
        price=None,
        cpu=int(offers["vCPUs"]),
        memory_gib=int(float(offers["MemoryGB"])),
        gpus=int(offers.get("GPUs", 0)),
        zone="abc"[int(body.get("zones", ["1"])[0]) - 1],
        spot=body["properties"]["virtualMachineProfile"].get("priority") == "Spot",
        machine_type=body["sku"]["name"],
    )


def _is_custom_data(text: str) -> bool:
    try:
        return len(base64.b64decode(text, validate=True)) <= 65535
    except binascii.Error:
        return False
