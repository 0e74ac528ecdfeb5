"""EC2 instance types, described only when a group uses them or a pool may buy them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from nodegroups import Refused
from providers._common.shapes import Shape
from providers.aws._api import Api, Json

_BATCH = 100
_GPU_RESOURCES = {"nvidia": "nvidia.com/gpu", "amd": "amd.com/gpu", "habana": "habana.ai/gaudi"}
MIB = 2**20


@dataclass(frozen=True)
class InstanceType:
    """One instance type: its shape as a node, and what else a template or a price depends on."""

    shape: Shape
    threads_per_core: int = 1
    addresses_per_interface: int = 0
    current_generation: bool = True
    described: Json = field(default_factory=dict, compare=False, repr=False)
    """Its entry in DescribeInstanceTypes. Empty for one that stands in for an unknown type."""

    def with_cpu_options(self, options: Json) -> "InstanceType":
        """As a launch template's `CpuOptions` leave it."""
        cores = options.get("CoreCount") or self.shape.cpu // self.threads_per_core
        threads = min(options.get("ThreadsPerCore") or self.threads_per_core, self.threads_per_core)
        return replace(self, shape=replace(self.shape, cpu=cores * threads), threads_per_core=threads)

    def with_resource(self, name: str, amount: int) -> "InstanceType":
        return replace(self, shape=replace(self.shape, extra={**self.shape.extra, name: amount}))


class InstanceTypes:
    """The region's instance types, each described once, when it is first asked for."""

    def __init__(self, api: Api, *, eni_max_pods: bool) -> None:
        self._api, self._eni_max_pods = api, eni_max_pods
        self._known: dict[str, InstanceType] = {}

    def find(self, names: Sequence[str]) -> dict[str, InstanceType]:
        """Each of these types that the region has."""
        wanted = sorted(set(names).difference(self._known))
        for start in range(0, len(wanted), _BATCH):
            self._describe(wanted[start : start + _BATCH])
        return {name: self._known[name] for name in names if name in self._known}

    def last(self, name: str) -> InstanceType | None:
        """It makes no call."""
        return self._known.get(name)

    def _describe(self, names: list[str]) -> None:
        try:
            for found in self._api.items("ec2:DescribeInstanceTypes", "InstanceTypes", InstanceTypes=names):
                self._known[found["InstanceType"]] = InstanceType(
                    self._shape(found),
                    threads_per_core=found["VCpuInfo"].get("DefaultThreadsPerCore", 1),
                    addresses_per_interface=found.get("NetworkInfo", {}).get("Ipv4AddressesPerInterface", 0),
                    current_generation=found.get("CurrentGeneration", True),
                    described=found,
                )
        except Refused as error:
            if "InvalidInstanceType" not in str(error):
                raise
            if half := len(names) // 2:  # one unknown type fails its whole batch
                self._describe(names[:half])
                self._describe(names[half:])

    def _shape(self, found: Json) -> Shape:
        gpus = found.get("GpuInfo", {}).get("Gpus", [])
        maker = gpus[0].get("Manufacturer", "").lower() if gpus else "nvidia"
        extra = {"pods": eni_pods(found["NetworkInfo"])} if self._eni_max_pods else {}
        if neurons := found.get("NeuronInfo", {}).get("NeuronDevices"):
            extra["aws.amazon.com/neuron"] = sum(device["Count"] for device in neurons)
            if cores := sum(each["Count"] * each.get("CoreInfo", {}).get("Count", 0) for each in neurons):
                extra["aws.amazon.com/neuroncore"] = cores
        architectures = found["ProcessorInfo"]["SupportedArchitectures"]
        return Shape(
            name=found["InstanceType"],
            cpu=found["VCpuInfo"]["DefaultVCpus"],
            memory=found["MemoryInfo"]["SizeInMiB"] * MIB,
            # A slice of a GPU has a count of 0, and is one device to the node.
            gpus=sum(
                gpu.get("Count") or gpu.get("LogicalGpuCount", 0) for gpu in gpus if maker in _GPU_RESOURCES
            ),
            gpu_resource=_GPU_RESOURCES.get(maker, ""),
            arch="arm64" if any(name.startswith("arm64") for name in architectures) else "amd64",
            extra=extra,
        )


def eni_pods(network: Json) -> int:
    """The VPC CNI uses the default network card only, and keeps one address of each interface."""
    cards = {card["NetworkCardIndex"]: card for card in network.get("NetworkCards", ())}
    interfaces = cards.get(network.get("DefaultNetworkCardIndex", 0), network)["MaximumNetworkInterfaces"]
    return int(interfaces * (network["Ipv4AddressesPerInterface"] - 1) + 2)
