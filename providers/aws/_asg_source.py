"""An Auto Scaling group as a pattern: its launch template, its subnets and its tags."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from nodegroups import (
    BadConfiguration,
    Clock,
    CloudError,
    Declared,
    GroupState,
    NodeTemplate,
    Origin,
    Pattern,
)
from providers.aws._api import Api, Json
from providers.aws._asg import Asg
from providers.aws._compatibility import accelerator, runs_image, takes_settings
from providers.aws._images import GIB, USUAL_DISK_GIB, Images, disk_gib
from providers.aws._instance_types import InstanceType
from providers.aws._launch import DISK, template_version
from providers.aws._source import CLASS_TAG, LaunchFrom, Subnet, find_subnets
from providers.aws._templates import GPU_LABEL, WINDOWS_ADDRESSES, Templates, ec2_node, node_shape

_DECLARED = "k8s.io/cluster-autoscaler/node-template/"
_NOT_COPIED = ("aws:", "k8s.io/cluster-autoscaler/", "nodegroups/", "nodegroups_", "nodegroups-origin-")
# Labels that hold for the pattern's own type, zone or capacity type only.
_OWN_LABEL = re.compile(
    r"instance-?type|(^|/)(zone(-id)?|lifecycle|capacity-?type)$|^karpenter\.k8s\.aws/|^nvidia\.com/gpu\."
    r"|^nodegroups/instance-",
    re.IGNORECASE,
)
_FIXED_ADDRESS = ("SubnetId", "NetworkInterfaceId", "PrivateIpAddress", "PrivateIpAddresses")
_OTHER_GROUP = "or name another group, which may have a maximum of 0"


@dataclass(frozen=True, kw_only=True)
class AsgSource:
    """The `LaunchSource` of an Auto Scaling group."""

    name: str
    subnets: Sequence[Subnet]
    tags: Mapping[str, str]
    windows: bool
    region: str
    template: Json
    data: Json = field(repr=False)
    image: Json
    digest: str
    own_type: InstanceType
    own_node: NodeTemplate
    declared: Declared

    def node(self, machine: InstanceType) -> NodeTemplate | None:
        theirs, own = accelerator(machine.described), accelerator(self.own_type.described)
        # Declared devices stand for one model and number of GPUs.
        is_like = theirs == own if self.declared.devices else theirs[0] == own[0]
        described = machine.described
        if not (is_like and runs_image(described, self.image) and takes_settings(described, self.data)):
            return None
        disk = disk_gib(self.data.get("BlockDeviceMappings", ()), self.image) or USUAL_DISK_GIB
        has_addresses = WINDOWS_ADDRESSES in self.own_node.capacity
        shape = node_shape(machine.with_resource(DISK, disk * GIB), {}, has_addresses=has_addresses)
        node, given = ec2_node(shape, self.region, windows=self.windows), self.declared.resources
        resources = {DISK: given[DISK]} if DISK in given else {}
        if "pods" in given:
            resources["pods"] = min(given["pods"], node.capacity["pods"])
        labels = {
            key: value
            for key, value in self.declared.labels.items()
            if key not in node.labels and not _OWN_LABEL.search(key)
            if key != GPU_LABEL or theirs[1] == own[1]
        }
        return replace(self.declared, labels=labels, resources=resources).apply(node)

    def version(self, machine: InstanceType) -> str:
        return self.digest

    def adopted_drift(self, instance: Json) -> str | None:
        """It was not launched from this group, so they may differ in anything."""
        return None

    def can_fill(self, reservation: Json) -> bool:
        """A targeted one must be named in the launch template."""
        preference = self.data.get("CapacityReservationSpecification", {}).get(
            "CapacityReservationPreference"
        )
        platform = self.image.get("PlatformDetails") or ("Windows" if self.windows else "Linux/UNIX")
        return (
            preference != "none"
            and reservation.get("InstanceMatchCriteria") == "open"
            and reservation.get("InstancePlatform") == platform
        )

    def launch_from(self, origin: Origin, machine: InstanceType) -> LaunchFrom:
        """The image is named, as a parameter may have moved since it was read."""
        return LaunchFrom(self.template, self.image["ImageId"])


class AsgSources:
    """The `SourceReader` for Auto Scaling groups."""

    def __init__(self, api: Api, clock: Clock, templates: Templates) -> None:
        self._api, self._templates, self._images = api, templates, Images(api, clock)

    def read(self, pattern: Pattern, group: GroupState[Asg] | None) -> AsgSource | None:
        if group is None:
            return None
        asg = group.native
        reference, image_id = _launch_template(asg)
        found = template_version(self._api, reference)
        data = found.get("LaunchTemplateData", {})
        if problem := next(_obstacles(data), None):
            raise BadConfiguration(f"its launch template {problem}. Take that out, {_OTHER_GROUP}.")
        image_id = image_id or data.get("ImageId", "")
        if image_id.startswith("resolve:") and image_id != data.get("ImageId"):
            raise BadConfiguration(
                "an override names its image by a parameter. Put that in the launch template."
            )
        if image_id.startswith("resolve:"):
            image_id = template_version(self._api, reference, resolve=True)["LaunchTemplateData"]["ImageId"]
        image, launch = self._images.describe(image_id), self._templates.last_launch(asg)
        types = [each for each in launch.types if each.described] if launch else []
        types = [each for each in types if runs_image(each.described, image)] or types
        if group.template is None or not types:
            raise CloudError("its own next machine is not known; `autoscaler groups` says why")
        return AsgSource(
            name=asg.name,
            subnets=self._subnets(asg),
            tags=_copied_tags(asg),
            windows=group.template.labels.get("kubernetes.io/os") == "windows",
            region=self._api.region,
            template={"LaunchTemplateId": found["LaunchTemplateId"], "Version": str(found["VersionNumber"])},
            data=data,
            image=image,
            digest=_digest(data | {"ImageId": image_id, "InstanceType": "", "InstanceRequirements": ""}),
            own_type=min(types, key=lambda each: accelerator(each.described)),  # one with none, if any
            own_node=group.template,
            declared=Declared.from_tags(asg.tags),
        )

    def _subnets(self, asg: Asg) -> list[Subnet]:
        """A group that names none launches into the default subnets of its zones."""
        ids = (asg.raw.get("VPCZoneIdentifier") or "").replace(",", " ").split()
        wanted = {"subnet-id": ids} if ids else {"default-for-az": ["true"], "availability-zone": asg.zones}
        subnets = find_subnets(self._api, [{"Name": name, "Values": each} for name, each in wanted.items()])
        if not subnets:
            raise BadConfiguration("none of its subnets exists. Set its VPCZoneIdentifier.")
        return subnets


def _launch_template(asg: Asg) -> tuple[Json, str]:
    """With the image that takes the place of its own, if any. Of a mixed policy, the first override's."""
    if manager := "EKS" if asg.eks_nodegroup else asg.operator:
        raise BadConfiguration(
            f"{manager} manages it, and would not know of machines outside it. "
            "Name a self-managed group, which may have a maximum of 0."
        )
    if not asg.launch_sources:
        raise BadConfiguration(
            f"a fleet cannot use its launch configuration. Give it a launch template, {_OTHER_GROUP}."
        )
    return asg.launch_sources[0]


def _obstacles(data: Json) -> Iterator[str]:
    """What ties a launch template to one type, subnet or capacity type, or would make its machines unsafe."""
    placement, cpu = data.get("Placement", {}), data.get("CpuOptions", {})
    reservation = data.get("CapacityReservationSpecification", {})
    if data.get("InstanceMarketOptions", {}).get("MarketType"):
        yield "sets InstanceMarketOptions, but the pool's requirements choose the capacity type"
    for key in _FIXED_ADDRESS:
        if any(interface.get(key) for interface in data.get("NetworkInterfaces", ())):
            yield f"gives a network interface a {key}, but each order names its subnet"
    if cpu.get("CoreCount") or cpu.get("ThreadsPerCore"):
        yield "sets CpuOptions, which suit few types"
    if any(value not in ("", "default") for value in placement.values()):
        yield "sets a Placement, which suits few types and zones"
    if reservation.get("CapacityReservationTarget") or "only" in reservation.get(
        "CapacityReservationPreference", ""
    ):
        yield "launches only into a capacity reservation"
    if data.get("DisableApiTermination"):
        yield "sets DisableApiTermination, so machines outside the group could not be deleted"
    if any(
        tag["Key"] == CLASS_TAG for each in data.get("TagSpecifications", ()) for tag in each.get("Tags", ())
    ):
        yield f"sets the tag {CLASS_TAG}, for which Karpenter would terminate the machines"


def _copied_tags(asg: Asg) -> dict[str, str]:
    """Those that it propagates. Of the autoscalers', only labels and taints, which kOps gives to nodes."""

    def is_copied(key: str) -> bool:
        if key.startswith(f"{_DECLARED}label/"):
            label = key.removeprefix(f"{_DECLARED}label/")
            return label != GPU_LABEL and not _OWN_LABEL.search(label)
        return key.startswith(f"{_DECLARED}taint/") or not key.startswith(_NOT_COPIED)

    propagated = (tag["Key"] for tag in asg.raw.get("Tags", ()) if tag.get("PropagateAtLaunch"))
    return {key: asg.tags[key] for key in propagated if is_copied(key)}


def _digest(data: Json) -> str:
    """AWS promises no order for lists, and another digest would replace every node."""

    def text(value: Any) -> str:
        if isinstance(value, dict):
            return json.dumps({key: text(each) for key, each in value.items()}, sort_keys=True)
        return json.dumps(sorted(map(text, value))) if isinstance(value, list) else str(value)

    return hashlib.sha256(text(data).encode()).hexdigest()[:12]
