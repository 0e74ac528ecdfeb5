"""What a launch source can buy: each type that it can run, in each of its zones and capacity types."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from nodegroups import CapacityType, Context, NodeTemplate, Offering, Origin
from providers.aws._api import Api, Json
from providers.aws._instance_types import InstanceType, InstanceTypes
from providers.aws._optional import OptionalRead
from providers.aws._price_tables import PriceTables
from providers.aws._reservations import Reservations
from providers.aws._source import LaunchSource
from providers.aws._templates import EBS_ZONE_LABEL
from providers.aws._type_labels import ZONE_ID_LABEL, type_labels

DESCRIBE_OFFERINGS = "ec2:DescribeInstanceTypeOfferings"
_LIFETIME = 6 * 3600
_RESERVATION = "karpenter.k8s.aws/capacity-reservation-"


class Offerings:
    """The reader of offerings, which keeps what each zone sells for some hours."""

    def __init__(self, context: Context, api: Api, types: InstanceTypes, prices: PriceTables) -> None:
        self._api, self._types, self._prices, self._cluster = api, types, prices, context.cluster_name
        self._sold: OptionalRead[str, dict[str, InstanceType]] = OptionalRead(context.clock, _LIFETIME)
        self.reservations = Reservations(api, context.clock)

    def read(self, pool: str, source: LaunchSource, reserved: Callable[[Origin], int]) -> list[Offering]:
        """`reserved` tells how many machines of a group are in a reservation."""
        reservations = defaultdict(list)
        for each in filter(source.can_fill, self.reservations.read()):
            reservations[each["InstanceType"], each["AvailabilityZone"]].append(each)
        zone_ids = {subnet.zone: subnet.zone_id for subnet in source.subnets}
        sold = {zone: self._sold.get(zone, partial(self._describe, zone)) for zone in sorted(zone_ids)}
        machines = {name: machine for types in sold.values() for name, machine in types.items()}
        offerings: list[Offering] = []
        for name, machine in sorted(machines.items()):
            if (node := source.node(machine)) is None:
                continue
            labels, version = type_labels(machine.described), source.version(machine)
            origin = Origin(
                cluster=self._cluster, pool=pool, pattern=source.name, version=version, machine_type=name
            )
            for zone in (zone for zone in sold if name in sold[zone]):
                zone_labels = labels | {ZONE_ID_LABEL: zone_ids[zone]} if zone_ids[zone] else labels
                plain = Offering(origin=replace(origin, zone=zone), template=node, labels=zone_labels)
                offerings += self._by_the_hour(plain, machine, windows=source.windows)
                offerings += (
                    self._reserved(plain, each, reserved, windows=source.windows)
                    for each in reservations.get((name, zone), ())
                )
        return offerings

    def _by_the_hour(self, plain: Offering, machine: InstanceType, *, windows: bool) -> Iterator[Offering]:
        for kind in (CapacityType.ON_DEMAND, CapacityType.SPOT):
            origin = replace(plain.origin, capacity_type=kind)
            price = self._prices.price(origin, windows=windows)
            is_sold = price or not self._prices.is_known(kind, windows=windows)
            if is_sold and kind.value in machine.described.get("SupportedUsageClasses", ()):
                yield replace(plain, origin=origin, template=placed(plain.template, origin), price=price)

    def _reserved(
        self, plain: Offering, reservation: Json, reserved: Callable[[Origin], int], *, windows: bool
    ) -> Offering:
        reservation_id = reservation["CapacityReservationId"]
        origin = replace(plain.origin, capacity_type=CapacityType.RESERVED, reservation=reservation_id)
        labels = {"id": reservation_id, "type": "default", "interruptible": "false"}
        return Offering(
            origin=origin,
            template=placed(plain.template, origin),
            price=self._prices.price(origin, windows=windows),
            labels={**plain.labels, **{_RESERVATION + key: value for key, value in labels.items()}},
            limit=reservation.get("AvailableInstanceCount", 0) + reserved(origin),
        )

    def _describe(self, zone: str) -> dict[str, InstanceType]:
        listed = self._api.items(
            DESCRIBE_OFFERINGS,
            "InstanceTypeOfferings",
            LocationType="availability-zone",
            Filters=[{"Name": "location", "Values": [zone]}],
            MaxResults=1000,
        )
        return self._types.find([each["InstanceType"] for each in listed])


def placed(node: NodeTemplate, origin: Origin) -> NodeTemplate:
    """A launch source's node, in the zone and of the capacity type of an origin."""
    zone_labels = dict.fromkeys(("topology.kubernetes.io/zone", EBS_ZONE_LABEL), origin.zone)
    is_spot = origin.capacity_type is CapacityType.SPOT
    return replace(node, labels={**node.labels, **zone_labels}, zones=(origin.zone,), spot=is_spot)
