"""One mock's own account in moto, where its groups, launch templates, images and EKS groups live."""

import itertools
from typing import Any

from moto.autoscaling.models import autoscaling_backends
from moto.core.utils import service_name_from_moto_package_name
from moto.ec2.models import EC2Backend, ec2_backends
from moto.ec2.models.amis import Ami
from moto.ec2.models.instance_types import INSTANCE_TYPES
from moto.eks.models import eks_backends
from moto.elb.models import elb_backends
from moto.elbv2.models import elbv2_backends

from nodegroups.testing import GroupSpec

REGION = "us-east-1"
IMAGES = {"amd64": "ami-0000000000000a64d", "arm64": "ami-0000000000000a64a"}
_ARCHITECTURES = {"amd64": "x86_64", "arm64": "arm64"}
_FAVOURITES = ("c6i", "m6i", "r6i", "c6g", "m6g", "r6g", "g4dn", "g5g")
# Few enough to be described quickly. The type of any group that is added is on sale too.
_ON_SALE = (
    *(
        f"{family}.{size}"
        for family in ("c6i", "m6i", "r6i", "m6g")
        for size in ("large", "xlarge", "2xlarge", "4xlarge", "8xlarge")
    ),
    *("t3.medium", "c6g.xlarge", "g4dn.xlarge", "g4dn.12xlarge", "g5.xlarge", "inf2.xlarge"),
)
_numbers = itertools.count(470_000_000_001)


class _Ec2(EC2Backend):  # type: ignore[misc]
    def _load_amis(self) -> None:
        """Moto's own thousand images take seconds to load."""


class Account:
    def __init__(self) -> None:
        self.id = str(next(_numbers))
        self.ec2 = ec2_backends[self.id][REGION] = _Ec2(REGION, self.id)
        self.ec2.instance_types = list(self.ec2.instance_types)
        for arch, image in IMAGES.items():
            self.ec2.amis[image] = Ami(
                self.ec2,
                image,
                name=f"node-{arch}",
                architecture=_ARCHITECTURES[arch],
                virtualization_type="hvm",
            )
        self.autoscaling = autoscaling_backends[self.id][REGION]
        self.eks = eks_backends[self.id][REGION]
        service_name_from_moto_package_name("ec2")  # it opens a session, which must not wait for an error
        self.parameters: dict[str, str] = {}
        """The image that each Systems Manager parameter names."""
        self.instance_profiles: dict[str, str] = {}
        """The role of each."""
        self.types_on_sale = set(_ON_SALE)
        """What each zone offers, and what has a price in a listing of all."""
        self._chosen: dict[tuple[int, int, int, str], str] = {}

    def close(self) -> None:
        for backends in (autoscaling_backends, ec2_backends, eks_backends, elb_backends, elbv2_backends):
            backends.pop(self.id, None)

    def instance_type(self, spec: GroupSpec) -> str:
        """A real type of this shape, or else one made up for this account."""
        shape = (spec.cpu, spec.memory_gib * 1024, spec.gpus, spec.arch)
        if shape not in self._chosen:
            names = sorted(name for name, found in INSTANCE_TYPES.items() if _shape(found) == shape)
            usual = [name for name in names if name.partition(".")[0] in _FAVOURITES]
            self._chosen[shape] = next(iter(usual or names), None) or self._invent(spec)
            self.types_on_sale.add(self._chosen[shape])
        return self._chosen[shape]

    def spec(self, name: str, instance_type: str) -> GroupSpec:
        """The shape of a type; the default one if the type is unknown."""
        for found in self.ec2.instance_types:
            if found["InstanceType"] == instance_type:
                cpu, mib, gpus, arch = _shape(found)
                return GroupSpec(name, cpu=cpu, memory_gib=mib // 1024, gpus=max(gpus, 0), arch=arch)
        return GroupSpec(name)

    def launch_template(self, spec: GroupSpec) -> dict[str, str]:
        data: dict[str, Any] = {"InstanceType": self.instance_type(spec), "ImageId": IMAGES[spec.arch]}
        name = f"nodes-{data['InstanceType']}"
        if spec.spot:
            name, data["InstanceMarketOptions"] = f"{name}-spot", {"MarketType": "spot"}
        if name not in self.ec2.launch_template_name_to_ids:
            self.ec2.create_launch_template(name, "", data, {})
        return {"LaunchTemplateName": name, "Version": "$Latest"}

    def _invent(self, spec: GroupSpec) -> str:
        name = f"mock-{spec.arch}.{spec.cpu}cpu-{spec.memory_gib}gib-{spec.gpus}gpu"
        gpus = {"GpuInfo": {"Gpus": [{"Manufacturer": "NVIDIA", "Name": "T4", "Count": spec.gpus}]}}
        self.ec2.instance_types.append(
            INSTANCE_TYPES["m6i.xlarge"]
            | (gpus if spec.gpus else {})
            | {
                "InstanceType": name,
                "VCpuInfo": {"DefaultVCpus": spec.cpu},
                "MemoryInfo": {"SizeInMiB": spec.memory_gib * 1024},
                "ProcessorInfo": {"SupportedArchitectures": [_ARCHITECTURES[spec.arch]]},
            }
        )
        return name


def _shape(found: dict[str, Any]) -> tuple[int, int, int, str]:
    """With -1 GPUs for a type with other accelerators, which no `GroupSpec` asks for."""
    gpus = found.get("GpuInfo", {}).get("Gpus", [])
    plain = "NeuronInfo" not in found and all(g["Manufacturer"] == "NVIDIA" and g["Count"] for g in gpus)
    arm = any(name.startswith("arm64") for name in found["ProcessorInfo"]["SupportedArchitectures"])
    count = sum(gpu["Count"] for gpu in gpus) if plain else -1
    return (
        found["VCpuInfo"]["DefaultVCpus"],
        found["MemoryInfo"]["SizeInMiB"],
        count,
        "arm64" if arm else "amd64",
    )
