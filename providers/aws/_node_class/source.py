"""An EC2NodeClass as it was at one reading: its nodes, their version and their launch templates."""

import base64
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import msgspec

from nodegroups import NodeTemplate, Origin, Refused, Taint
from providers.aws._api import Json
from providers.aws._fleet_orders import instance_tags
from providers.aws._instance_types import InstanceType
from providers.aws._node_class import bottlerocket, nodeadm, shape
from providers.aws._node_class.images import ImageTable, image_for
from providers.aws._node_class.joining import Cluster, Joining, kubelet_labels
from providers.aws._node_class.launch_templates import LaunchTemplates
from providers.aws._node_class.spec import AL2023, CUSTOM, NodeClass, ReservationTerm
from providers.aws._node_class.template_data import machine_settings
from providers.aws._source import LaunchFrom, Subnet, subnet_drift
from providers.aws._type_labels import type_labels

MOST_USER_DATA = 16 * 1024
# These count by what they resolve to, so that another way to select the same replaces no node.
_RESOLVED = ("SelectorTerms", "amiFamily", "role", "instanceProfile")


@dataclass(frozen=True, kw_only=True)
class NodeClassSource:
    """The `LaunchSource` of an EC2NodeClass."""

    name: str
    subnets: Sequence[Subnet]
    tags: Mapping[str, str]
    windows: bool = False
    node_class: NodeClass
    cluster: Cluster | None = field(repr=False)
    """Only a Custom class can do without."""
    images: ImageTable = field(repr=False)
    security_groups: Sequence[str]
    labels: Mapping[str, str]
    """What its kubelets register with."""
    taints: Sequence[Taint]
    region: str
    templates: LaunchTemplates

    def node(self, machine: InstanceType) -> NodeTemplate | None:
        described, node_class = machine.described, self.node_class
        is_barred = (
            node_class.family == AL2023 and machine.shape.name.startswith("a1."),  # too old for its kernel
            (node_class.spec.ip_prefix_count or self._is_ipv6) and described.get("Hypervisor") == "xen",
            self._is_ipv6 and described["NetworkInfo"].get("Ipv6Supported") is False,
        )
        if any(is_barred) or image_for(self.images, machine) is None:
            return None
        node = shape.node(node_class, machine, self.region)
        return replace(node, labels={**self.labels, **node.labels}, taints=tuple(self.taints))

    def version(self, machine: InstanceType) -> str:
        """A new image for one architecture or accelerator replaces only the nodes that have it."""
        image = image_for(self.images, machine) or {}
        return hashlib.sha256(f"{self._digest} {image.get('ImageId')}".encode()).hexdigest()[:12]

    def adopted_drift(self, instance: Json) -> str | None:
        """By what Karpenter too looks up anew: the image, the security groups and the subnet."""
        image = instance.get("ImageId")
        groups = {each["GroupId"] for each in instance.get("SecurityGroups", ())}
        if image and all(each["ImageId"] != image for each in self.images.values()):
            return f"it runs {image}, which {self.name} no longer uses"
        if groups and groups != set(self.security_groups):
            return f"{self.name} has other security groups now"
        return subnet_drift(self, instance)

    def can_fill(self, reservation: Json) -> bool:
        terms = self.node_class.spec.capacity_reservation_selector_terms
        is_linux = reservation.get("InstancePlatform") == "Linux/UNIX"
        return is_linux and any(_selects(term, reservation) for term in terms)

    def launch_from(self, origin: Origin, machine: InstanceType) -> LaunchFrom:
        tags = instance_tags(origin, self)
        template_id = self.templates.ensure(origin, tags, partial(self._template_data, origin, machine, tags))
        return LaunchFrom({"LaunchTemplateId": template_id, "Version": "1"}, names_reservation=True)

    def user_data(self, labels: Mapping[str, str], max_pods: int, image_name: str = "") -> bytes:
        """With `labels` beside the pool's."""
        spec, family = self.node_class.spec, self.node_class.family
        if family == CUSTOM or self.cluster is None:
            return spec.user_data.encode()
        joining = Joining(self.cluster, kubelet_labels({**self.labels, **labels}), self.taints, max_pods)
        if family == AL2023:
            return nodeadm.user_data(spec, joining).encode()
        return bottlerocket.user_data(spec, joining, image_name).encode()

    @property
    def _is_ipv6(self) -> bool:
        return self.cluster is not None and ":" in self.cluster.service_range

    @cached_property
    def _digest(self) -> str:
        """Of the settings, and not of the user data that is made of them, which a release may word anew."""
        node_class, cluster = self.node_class, self.cluster
        given = {k: v for k, v in msgspec.to_builtins(node_class.spec).items() if not k.endswith(_RESOLVED)}
        joins = cluster and (cluster.endpoint, cluster.certificate, cluster.service_range)
        registers = self.labels, sorted(map(str, self.taints))
        whole = given, node_class.family, node_class.profile, self.security_groups, joins, registers
        return hashlib.sha256(json.dumps(whole, sort_keys=True).encode()).hexdigest()

    def _template_data(self, origin: Origin, machine: InstanceType, tags: Mapping[str, str]) -> Json:
        image = image_for(self.images, machine) or {}
        labels = type_labels(machine.described) | {"karpenter.sh/capacity-type": origin.capacity_type.value}
        pods = shape.max_pods(self.node_class, machine)
        user_data = self.user_data(labels | dict(origin.labels), pods, image.get("Name", ""))
        if len(user_data) > MOST_USER_DATA:
            raise Refused(f"{self.name}: {too_long(user_data)}")
        data = machine_settings(self.node_class, origin, self.security_groups, tags, ipv6=self._is_ipv6)
        data["ImageId"] = image["ImageId"]
        return data | {"UserData": base64.b64encode(user_data).decode()} if user_data else data


def too_long(user_data: bytes) -> str:
    return f"its user data has {len(user_data)} bytes, and EC2 takes {MOST_USER_DATA}. Shorten spec.userData."


def _selects(term: ReservationTerm, reservation: Json) -> bool:
    tags = {tag["Key"]: tag.get("Value", "") for tag in reservation.get("Tags", ())}
    fields = {
        "CapacityReservationId": term.id,
        "OwnerId": term.owner_id,
        "InstanceMatchCriteria": term.instance_match_criteria,
    }
    return all(reservation.get(key) == value for key, value in fields.items() if value) and all(
        key in tags and value in ("*", tags[key]) for key, value in term.tags.items()
    )
