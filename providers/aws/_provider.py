"""The provider: Auto Scaling groups and created groups behind one driver."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from nodegroups import (
    Check,
    CloudError,
    Context,
    DriverProvider,
    GroupState,
    Instance,
    Membership,
    NodeGroupsError,
    Notice,
    Offering,
    Origin,
    Pattern,
)
from providers.aws._api import Api
from providers.aws._asg_source import AsgSources
from providers.aws._driver import AsgDriver
from providers.aws._endpoint_checks import check_reads, needed_reads
from providers.aws._fleet_checks import check_fleet_writes, fleet_reads
from providers.aws._fleet_driver import FleetDriver
from providers.aws._group_checks import check_group
from providers.aws._instance_types import InstanceTypes
from providers.aws._node_class.checks import node_class_reads
from providers.aws._node_class.reader import NodeClassSources
from providers.aws._notices import Notices
from providers.aws._policy_checks import check_writes
from providers.aws._queue_checks import check_queue
from providers.aws._source import SourceReader
from providers.aws._templates import EBS_ZONE_LABEL, GPU_LABEL
from providers.aws._type_labels import ZONE_ID_LABEL

_BALANCING_IGNORED_LABELS = (
    "alpha.eksctl.io/instance-id",
    "alpha.eksctl.io/nodegroup-name",
    "eks.amazonaws.com/nodegroup",
    "k8s.amazonaws.com/eniConfig",
    "lifecycle",
    "nodegroup-name",
    ZONE_ID_LABEL,
    EBS_ZONE_LABEL,
)
_NO_STATIC_LIST = (
    "--aws-use-static-instance-list has no effect: the types in use are described. "
    "Allow ec2:DescribeInstanceTypes, or tag each group with its cpu and memory."
)

State = GroupState[Any]
"""Its `native` is a `FleetGroup` if it has an origin, and otherwise an `Asg`."""


class AwsDriver:
    """The `Driver` and `CreatingDriver` that hands each call to the driver for its kind of group."""

    def __init__(self, context: Context) -> None:
        self.api = api = Api(context)
        self._cluster = context.cluster_name
        types = InstanceTypes(api, eni_max_pods=bool(context.flags.get("aws-eni-max-pods")))
        self.interruptions = Notices(context, api)
        self.asgs = AsgDriver(context, api, types, self.interruptions.note_removal)
        self.classes = classes = NodeClassSources(context, api)
        readers: list[SourceReader] = [AsgSources(api, context.clock, self.asgs.templates), classes]
        self.fleets = FleetDriver(
            context, api, types, self.interruptions.note_removal, readers, [classes.templates]
        )

    def read_all(self) -> Mapping[str, State | NodeGroupsError]:
        asgs = self.asgs.read_all()
        created = self.fleets.read_all(asgs)
        self.interruptions.poll([*self.asgs.listed, *self.fleets.listed])
        return {**asgs, **created}

    def read(self, group_id: str) -> State:
        return self.fleets.read(group_id) if self.fleets.knows(group_id) else self.asgs.read(group_id)

    def grow(self, group: State, delta: int) -> None:
        if group.origin:
            self.fleets.grow(group.native, delta)
        else:
            self.asgs.grow(group, delta)

    def withdraw(self, group: State, delta: int) -> None:
        if group.origin:
            self.fleets.withdraw(group.native, delta)
        else:
            self.asgs.withdraw(group, delta)

    def delete(self, group: State, instances: Sequence[Instance]) -> Mapping[str, CloudError]:
        if group.origin:
            return self.fleets.delete(group.native, [instance.id for instance in instances])
        return self.asgs.delete(group, instances)

    def replace(self, group: State, instance: Instance) -> None:
        self.asgs.replace(group, instance)

    def use_patterns(self, patterns: Sequence[Pattern]) -> None:
        self.classes.templates.use_patterns(patterns)
        self.fleets.use_patterns(patterns)

    def read_offerings(self, pattern: Pattern, source: State | None) -> Sequence[Offering]:
        return self.fleets.read_offerings(pattern, source)

    def created_group_id(self, origin: Origin) -> str:
        return origin.name

    def create(self, offering: Offering, pattern: Pattern, source: State | None) -> None:
        self.fleets.create(offering.origin, pattern, source)

    def destroy(self, group: State) -> None:
        self.fleets.destroy(group.native)

    def watch_notices(self, wake: Callable[[], None]) -> None:
        self.interruptions.watch(wake)

    def notices(self) -> Mapping[Membership, Notice]:
        return self.interruptions.current()

    def run_checks(self, states: Sequence[State]) -> Iterator[Check]:
        groups, queue = [state for state in states if not state.origin], self.interruptions.queue
        eks, prices = self.asgs.eks.enabled, self.asgs.prices.enabled
        reads = list(needed_reads(groups, eks=eks, prices=prices, notices=bool(queue)))
        if not self.asgs.discovery.is_used:
            reads = [read for read in reads if read.service != "autoscaling"]
        if self.fleets.patterns is not None:
            reads += [*fleet_reads(prices=prices), *node_class_reads(self.fleets.patterns, self._cluster)]
        yield from check_reads(self.api, list({read.action: read for read in reads}.values()))
        yield from check_writes(self.api, [group.native for group in groups])
        yield from check_fleet_writes(self.api, self._cluster, self.fleets.sources.last)
        for group in groups:
            yield from check_group(self.api, group)
        if queue:
            yield from check_queue(self.api, queue)


class AwsProvider(DriverProvider[Any]):
    """The provider of one region's groups."""

    def __init__(self, context: Context) -> None:
        self._driver = AwsDriver(context)
        self._notes = [_NO_STATIC_LIST] if context.flags.get("aws-use-static-instance-list") else []
        super().__init__(
            self._driver,
            context.clock,
            gpu_label=GPU_LABEL,
            balancing_ignored_labels=_BALANCING_IGNORED_LABELS,
            cluster_name=context.cluster_name,
        )

    def match_key(self, provider_id: str) -> str:
        """The zone is left out: the instance id is unique, and some kubelets are given no zone."""
        return f"aws:///{provider_id.rpartition('/')[2]}" if provider_id.startswith("aws://") else provider_id

    def on_groups_read(self) -> None:
        super().on_groups_read()
        self._driver.interruptions.publish()

    def warnings(self) -> Sequence[str]:
        driver = self._driver
        failed_reads = [*driver.asgs.warnings(), *driver.fleets.warnings(), *driver.interruptions.warnings()]
        return [*super().warnings(), *failed_reads, *driver.classes.lookups.warnings(), *self._notes]

    def close(self) -> None:
        self._driver.interruptions.close()
        self._driver.asgs.prices.close()
        self._driver.fleets.close()
        self._driver.api.close()
