"""The instances outside Auto Scaling groups that are ours: those with our mark, and adopted ones."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from nodegroups import CapacityType, Origin, Pattern
from providers.aws._api import Api, Json
from providers.aws._node_class.spec import CLUSTER_TAG, class_name

DESCRIBE_INSTANCES = "ec2:DescribeInstances"
_FILTER_VALUES = 200

Listing = dict[Origin, list[Json]]


class InstanceLister:
    """It lists terminated instances too, as EC2 does for about an hour."""

    def __init__(self, api: Api, cluster: str) -> None:
        self._api, self._cluster = api, cluster
        self._foreign: set[str] = set()  # the other clusters whose machines a pattern names

    def warnings(self) -> list[str]:
        remedy = "Check --cluster-name, or delete the NodeClaims that were copied from there"
        return [
            f"machines that are tagged as of cluster {name!r} are not adopted. {remedy}."
            for name in sorted(self._foreign)
        ]

    def marked(self, name: str = "") -> Listing:
        """Those of one group, or of all."""
        wanted = (f"tag:{Origin.NAME_TAG}", [name]) if name else ("tag-key", [Origin.NAME_TAG])
        found = defaultdict(list)
        for instance, tags in self._describe(*wanted):
            origin = Origin.from_tags(tags.get(Origin.NAME_TAG, ""), tags)
            if origin and origin.version != Origin.ADOPTED:
                found[origin].append(instance)
        return found

    def adopted(self, patterns: Sequence[Pattern], only: Collection[str] | None = None) -> Listing:
        """Not another cluster's, which restored NodeClaims name: with no node here, they would go."""
        foreign: set[str] = set()
        owners = {
            provider_id.rpartition("/")[2]: pattern
            for pattern in patterns
            for provider_id in pattern.adopted
            if provider_id.startswith("aws://")
        }
        ids, found = sorted(i for i in owners if i and (only is None or i in only)), defaultdict(list)
        for start in range(0, len(ids), _FILTER_VALUES):
            # With InstanceIds in place of a filter, one that is gone would fail the call.
            for instance, tags in self._describe("instance-id", ids[start : start + _FILTER_VALUES]):
                if self._cluster and tags.get(CLUSTER_TAG, self._cluster) != self._cluster:
                    foreign.add(tags[CLUSTER_TAG])
                elif Origin.NAME_TAG not in tags:
                    found[self._adopted_origin(owners[instance["InstanceId"]], instance)].append(instance)
        if only is None:
            self._foreign = foreign
        return found

    def _adopted_origin(self, pattern: Pattern, instance: Json) -> Origin:
        # An open reservation comes and goes while a machine runs, and must not move it to another group.
        target = instance.get("CapacityReservationSpecification", {}).get("CapacityReservationTarget", {})
        reservation = target.get("CapacityReservationId", "") if instance.get("CapacityReservationId") else ""
        kind = CapacityType.RESERVED if reservation else CapacityType.ON_DEMAND
        node_class = pattern.node_class
        return Origin(
            cluster=self._cluster,
            pool=pattern.pool,
            pattern=class_name(node_class) if node_class else next(iter(pattern.groups), ""),
            version=Origin.ADOPTED,
            machine_type=instance["InstanceType"],
            zone=instance["Placement"]["AvailabilityZone"],
            capacity_type=CapacityType.SPOT if instance.get("InstanceLifecycle") == "spot" else kind,
            reservation=reservation,
        )

    def _describe(self, name: str, values: list[str]) -> Iterator[tuple[Json, Mapping[str, str]]]:
        """Each with its tags. One that an Auto Scaling group has is that group's."""
        filters = [{"Name": name, "Values": values}]
        for reservation in self._api.items(
            DESCRIBE_INSTANCES, "Reservations", Filters=filters, MaxResults=1000
        ):
            for instance in reservation.get("Instances", ()):
                tags = {tag["Key"]: tag.get("Value", "") for tag in instance.get("Tags", ())}
                if "aws:autoscaling:groupName" not in tags:
                    yield instance, tags
