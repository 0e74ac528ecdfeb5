"""What the machines of a pattern are launched from."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, Protocol

from nodegroups import GroupState, NodeTemplate, Origin, Pattern
from providers.aws._api import Api, Json
from providers.aws._asg import Asg
from providers.aws._instance_types import InstanceType

CLASS_TAG = "karpenter.k8s.aws/ec2nodeclass"
"""Karpenter terminates, undrained, an instance that has this tag and no NodeClaim. Ours never have it."""


class Subnet(NamedTuple):
    id: str
    zone: str
    zone_id: str
    free_addresses: int


class LaunchFrom(NamedTuple):
    template: Json
    """A `LaunchTemplateSpecification` whose version is a number."""
    image: str = ""
    """In place of the template's."""
    names_reservation: bool = False
    """Whether the template names the origin's reservation, if that has one."""


class LaunchSource(Protocol):
    """One pattern, as it was at one reading. Only `launch_from` does I/O."""

    @property
    def name(self) -> str:
        """The `pattern` of its origins."""

    @property
    def subnets(self) -> Sequence[Subnet]:
        """An order takes the one of its zone that has the most free addresses."""

    @property
    def tags(self) -> Mapping[str, str]:
        """For its instances, their volumes and their fleets, beside those of the origin."""

    @property
    def windows(self) -> bool: ...

    def node(self, machine: InstanceType) -> NodeTemplate | None:
        """What this type becomes, on demand and in no zone. None if it cannot run the image."""

    def version(self, machine: InstanceType) -> str:
        """The `version` of this type's origins. Subnets are no part of it: each instance shows its own."""

    def adopted_drift(self, instance: Json) -> str | None:
        """How an instance that another autoscaler launched differs from it. Unknown is current."""

    def can_fill(self, reservation: Json) -> bool:
        """Whether its machines can be launched into this active capacity reservation."""

    def launch_from(self, origin: Origin, machine: InstanceType) -> LaunchFrom:
        """Called before each order. Whatever it creates has `origin.tags()`, and is told of by `Parts`."""


class SourceReader(Protocol):
    def read(self, pattern: Pattern, group: GroupState[Asg] | None) -> LaunchSource | None:
        """None for another kind of pattern. Raises `BadConfiguration` if nothing can be made from it."""


class Parts(Protocol):
    """What a `LaunchSource` has created for its groups."""

    def origins(self) -> Collection[Origin]:
        """Those that have parts. Each is listed as a group, so that it is deleted. Called in each refresh."""

    def destroy(self, origin: Origin) -> None:
        """Delete the parts of an empty group, if it has any. Safe to repeat."""


def subnet_drift(source: LaunchSource, instance: Json) -> str | None:
    subnet = instance.get("SubnetId")
    is_outside = subnet and all(each.id != subnet for each in source.subnets)
    return f"it is in {subnet}, which {source.name} no longer uses" if is_outside else None


def find_subnets(api: Api, filters: Sequence[Json]) -> list[Subnet]:
    return sorted(
        Subnet(
            found["SubnetId"],
            found["AvailabilityZone"],
            found.get("AvailabilityZoneId", ""),
            found.get("AvailableIpAddressCount", 0),
        )
        for found in api.items("ec2:DescribeSubnets", "Subnets", Filters=list(filters))
    )
