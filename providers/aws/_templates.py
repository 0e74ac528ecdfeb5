"""The node that a group's next machine will become."""

import json
import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

from nodegroups import Clock, Declared, NodeTemplate
from providers._common.shapes import Shape, node_template, smallest
from providers.aws._api import Api, Json, Unreachable
from providers.aws._asg import Asg
from providers.aws._eks import EksNodegroups
from providers.aws._images import USUAL_DISK_GIB, allocatable_disk
from providers.aws._instance_types import InstanceType, InstanceTypes
from providers.aws._launch import DISK, PATIENCE, SOURCE_KEYS, Choice, Launch, LaunchReader
from providers.aws._optional import OptionalRead, Patience

GPU_LABEL = "k8s.amazonaws.com/accelerator"
EBS_ZONE_LABEL = "topology.ebs.csi.aws.com/zone"
WINDOWS_ADDRESSES = "vpc.amazonaws.com/PrivateIPv4Address"
KUBE_PROXY = {"cpu": "100m"}
_OS = "kubernetes.io/os"
_LAUNCH_LIFETIME, _EAGER_LIFETIME = 1200, 300
_EKS_LABELS = {
    "nodegroupName": "eks.amazonaws.com/nodegroup",
    "capacityType": "eks.amazonaws.com/capacityType",
    "amiType": "amiType",
    "diskSize": "diskSize",
    "version": "k8sVersion",
}


class Templates:
    """Builds each group's template from its tags, its launch settings and its EKS node group."""

    def __init__(self, api: Api, clock: Clock, eks: EksNodegroups, types: InstanceTypes) -> None:
        self._region, self._eks = api.region, eks
        self._reader = LaunchReader(api, clock, types)
        self._launches: OptionalRead[str, Launch] = OptionalRead(clock, _LAUNCH_LIFETIME)
        self._patience = Patience(clock, 2 * PATIENCE)  # so that the reader's guess comes before the tags

    def poll(self, groups: Collection[Asg], *, eager: bool) -> None:
        """With `eager`, settings that can change unseen are read more often for the groups with machines."""
        followed = {_launch_key(asg) for asg in groups if eager and asg.live and self._can_move(asg)}
        loads = {key: partial(self._reader.read, json.loads(key)) for key in map(_launch_key, groups)}
        ttls = {
            key: min(launch.retry_after, _EAGER_LIFETIME if key in followed else _LAUNCH_LIFETIME)
            for key in loads
            if isinstance(launch := self._launches.last(key), Launch)
        }
        self._launches.poll(loads, ttls=ttls)

    def last_launch(self, asg: Asg, max_age: float = math.inf) -> Launch | None:
        """The last reading of the group's launch settings. Each is another object. It makes no call."""
        found = self._launches.last(_launch_key(asg), max_age)
        return found if isinstance(found, Launch) else None

    def build(self, asg: Asg) -> tuple[NodeTemplate | None, Declared, Launch]:
        """The template if it can be told in full, and what it was built from. It makes no call."""
        declared = Declared.from_tags(asg.tags)
        from_eks = {key.partition("eks:")[2]: value for key, value in asg.tags.items() if "eks:" in key}
        declared.labels = {key: value for key, value in from_eks.items() if key} | declared.labels
        described = self._eks.last(asg)
        nodegroup = described if isinstance(described, dict) else {}
        _declare_nodegroup(nodegroup, declared)
        launch = self._launch(asg, declared)
        windows = launch.windows or nodegroup.get("amiType", "").startswith("WINDOWS")
        launch = replace(
            launch,
            spot=launch.spot or nodegroup.get("capacityType") == "SPOT",
            windows=declared.labels.get(_OS, "windows" if windows else "") == "windows",
        )
        if not isinstance(described, dict):
            declared.warnings.append(
                "it cannot grow from zero, as the labels and taints set in EKS are not known (if its tags "
                f"give them all, pass --aws-eks=false): {described or 'EKS has not been asked yet'}"
            )
            return None, declared, launch
        if declared.lacks_a_taint:
            declared.warnings.append("no template, as one of its taints cannot be read")
        if declared.lacks_a_taint or not launch.types:
            return None, declared, launch
        return self._template(asg, launch, nodegroup, declared), declared, launch

    def _can_move(self, asg: Asg) -> bool:
        is_fixed = all((each.get("Version") or "").isdecimal() for each in asg.launch_templates)
        return not is_fixed or bool((launch := self.last_launch(asg)) and launch.image_can_move)

    def _template(self, asg: Asg, launch: Launch, nodegroup: Json, declared: Declared) -> NodeTemplate:
        # An image does not tell that the VPC CNI runs, and a new node waits for what is promised.
        has_addresses = launch.windows and (asg.eks_nodegroup is not None or _OS in declared.labels)
        shapes = [node_shape(each, nodegroup, has_addresses=has_addresses) for each in launch.types]
        if len(sizes := {(shape.cpu, shape.memory, shape.gpus) for shape in shapes}) > 1:
            declared.warnings.append(
                f"it mixes machines of {len(sizes)} sizes, and is planned at the smallest"
            )
        if launch.disk_unknown and DISK not in declared.resources:
            declared.warnings.append(
                f"its disk is taken to be {USUAL_DISK_GIB} GiB, unless a resources/{DISK} tag gives it: "
                f"{launch.disk_unknown}"
            )
        node = ec2_node(smallest(shapes), self._region, asg.zones, windows=launch.windows, spot=launch.spot)
        return declared.apply(node)

    def _launch(self, asg: Asg, declared: Declared) -> Launch:
        found = self._launches.last(_launch_key(asg))
        if isinstance(found, Launch):
            declared.warnings += found.warnings
            return found
        if found is None:
            return Launch()
        is_lasting = isinstance(found, Unreachable) or self._patience.has_run_out(found)
        if is_lasting and declared.resources.keys() >= {"cpu", "memory"}:
            from_tags = Shape(name="", cpu=0, memory=0, arch="")
            return Launch([Choice([InstanceType(from_tags)])])
        declared.warnings.append(f"it cannot grow from zero, as its next machine is not known: {found}")
        return Launch()


def ec2_node(
    shape: Shape, region: str, zones: Sequence[str] = (), *, windows: bool, spot: bool = False
) -> NodeTemplate:
    template = node_template(
        shape,
        region=region,
        zones=zones,
        os="windows" if windows else "linux",
        zone_labels=[EBS_ZONE_LABEL],
        allocatable={DISK: allocatable_disk(shape.extra[DISK])} if DISK in shape.extra else None,
        spot=spot,
    )
    return replace(template, static_pods=[KUBE_PROXY])  # type: ignore[arg-type]


def _launch_key(asg: Asg) -> str:
    """The group's launch settings, as a key that groups with the same ones share."""
    return json.dumps({key: asg.raw[key] for key in SOURCE_KEYS if key in asg.raw}, sort_keys=True)


def node_shape(machine: InstanceType, nodegroup: Json, *, has_addresses: bool) -> Shape:
    if has_addresses and machine.addresses_per_interface:  # Windows pods share one interface with the node
        machine = machine.with_resource(WINDOWS_ADDRESSES, machine.addresses_per_interface - 1)
    if "pods" in machine.shape.extra and nodegroup.get("amiType", "CUSTOM") != "CUSTOM":
        eks_limit = 110 if machine.shape.cpu < 30 else 250
        machine = machine.with_resource("pods", min(machine.shape.extra["pods"], eks_limit))
    return machine.shape


def _declare_nodegroup(nodegroup: Json, declared: Declared) -> None:
    declared.labels |= {
        label: str(nodegroup[key]) for key, label in _EKS_LABELS.items() if nodegroup.get(key)
    }
    declared.labels |= nodegroup.get("labels", {})
    for taint in nodegroup.get("taints", ()):
        effect = taint.get("effect", "").title().replace("_", "")
        text = f"{taint.get('key', '')}={taint.get('value', '')}:{effect}"
        declared.add_taints(text, source="a taint of its EKS node group")
    tags = nodegroup.get("tags", {})
    tagged = Declared.from_tags(
        {k: v for k, v in tags.items() if "/resources/" in k or k.startswith("nodegroups/")}
    )
    if tagged.price is not None:
        declared.price = tagged.price
    declared.devices = tagged.devices or declared.devices
    declared.resources |= tagged.resources
    declared.warnings += tagged.warnings
