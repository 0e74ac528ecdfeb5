"""Which instance types can run an image, and the settings of a launch template."""

from fnmatch import fnmatchcase

from providers.aws._api import Json


def runs_image(described: Json, image: Json) -> bool:
    """By their entries in DescribeInstanceTypes and DescribeImages. What AWS leaves out bars nothing."""
    wanted = {
        "SupportedVirtualizationTypes": image.get("VirtualizationType"),
        "SupportedRootDeviceTypes": "ebs" if image.get("RootDeviceType") == "ebs" else None,
        "SupportedBootModes": None if image.get("BootMode") == "uefi-preferred" else image.get("BootMode"),
    }
    needs_ena = described.get("NetworkInfo", {}).get("EnaSupport") == "required"
    named = {
        key: any(fnmatchcase(described["InstanceType"], each["InstanceType"]) for each in listed)
        for key, listed in image.get("InstanceTypeSpecification", {}).items()
        if listed
    }
    return (
        image["Architecture"] in described["ProcessorInfo"]["SupportedArchitectures"]
        and all(value in (described.get(key) or [value]) for key, value in wanted.items() if value)
        and not (needs_ena and image.get("EnaSupport") is False)
        and named.get("SupportedInstanceTypes", True)
        and not named.get("UnsupportedInstanceTypes", False)
    )


def takes_settings(described: Json, data: Json) -> bool:
    """`data` is a launch template's."""
    network, interfaces = described.get("NetworkInfo", {}), data.get("NetworkInterfaces", ())
    wants_efa = any(each.get("InterfaceType", "").startswith("efa") for each in interfaces)
    last_card = max((each.get("NetworkCardIndex", 0) for each in interfaces), default=0)
    lacks = (
        wants_efa and not network.get("EfaSupported"),
        last_card >= network.get("MaximumNetworkCards", 1),
        len(interfaces) > network.get("MaximumNetworkInterfaces", len(interfaces)),
        data.get("EbsOptimized") and described.get("EbsInfo", {}).get("EbsOptimizedSupport") == "unsupported",
        data.get("EnclaveOptions", {}).get("Enabled")
        and described.get("NitroEnclavesSupport") != "supported",
        data.get("HibernationOptions", {}).get("Configured") and not described.get("HibernationSupported"),
    )
    return not any(lacks)


def accelerator(described: Json) -> tuple[str, str, int]:
    """The maker, model and number of a type's GPUs or Neuron devices. An image has one maker's driver."""
    for device in described.get("NeuronInfo", {}).get("NeuronDevices", ()):
        return "AWS", device.get("Name", ""), device.get("Count", 0)
    for gpu in described.get("GpuInfo", {}).get("Gpus", ()):
        return gpu.get("Manufacturer", "unknown"), gpu.get("Name", ""), gpu.get("Count", 0)
    return "", "", 0
