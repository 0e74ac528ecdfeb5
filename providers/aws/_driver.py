"""Reads and resizes Auto Scaling groups."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from nodegroups import (
    BadConfiguration,
    Check,
    CloudError,
    Conflict,
    Context,
    DriverProvider,
    GroupState,
    Instance,
    Membership,
    NodeGroupsError,
    Notice,
    OutcomeUnknown,
    Refused,
)
from providers.aws._activities import Activities
from providers.aws._api import SET_SIZE, TERMINATE, Api
from providers.aws._asg import Asg
from providers.aws._discovery import Discovery
from providers.aws._drift import Drift
from providers.aws._eks import EksNodegroups
from providers.aws._endpoint_checks import check_reads, needed_reads
from providers.aws._group_checks import check_group
from providers.aws._notices import Notices
from providers.aws._policy_checks import check_writes
from providers.aws._prices import Prices, Unpriced
from providers.aws._queue_checks import check_queue
from providers.aws._rollouts import Rollouts
from providers.aws._templates import EBS_ZONE_LABEL, Templates

GPU_LABEL = "k8s.amazonaws.com/accelerator"
_BALANCING_IGNORED_LABELS = (
    "alpha.eksctl.io/instance-id",
    "alpha.eksctl.io/nodegroup-name",
    "eks.amazonaws.com/nodegroup",
    "k8s.amazonaws.com/eniConfig",
    "lifecycle",
    "nodegroup-name",
    "topology.k8s.aws/zone-id",
    EBS_ZONE_LABEL,
)
_NO_STATIC_LIST = (
    "--aws-use-static-instance-list has no effect: the types in use are described. "
    "Allow ec2:DescribeInstanceTypes, or tag each group with its cpu and memory."
)


class AwsDriver:
    """The `Driver` for Auto Scaling groups."""

    def __init__(self, context: Context) -> None:
        self.api = api = Api(context)
        self.eks = EksNodegroups(api, context.clock, enabled=bool(context.flags.get("aws-eks", True)))
        self.rollouts = Rollouts(api, context.clock, self.eks)
        self.prices = Prices(api, context.clock, enabled=bool(context.flags.get("aws-prices", True)))
        self._discovery = Discovery(context, api)
        self.activities = Activities(api, context.clock)
        self._templates = Templates(
            api, context.clock, self.eks, eni_max_pods=bool(context.flags.get("aws-eni-max-pods"))
        )
        self._drift = Drift(context, self._templates, self.rollouts, self.prices.image_of)
        self.interruptions = Notices(context, api)

    def read_all(self) -> Mapping[str, GroupState[Asg] | NodeGroupsError]:
        found = self._discovery.all()
        self.interruptions.poll(found.values())
        self.eks.poll(found.values())
        self._templates.poll(found.values(), eager=self._drift.is_read)
        self.rollouts.poll(found.values())
        self.activities.poll(found.values())
        states: dict[str, GroupState[Asg] | NodeGroupsError] = {
            name: self._discovery.missing(name) for name in self._discovery.named
        }
        groups = []
        for name, asg in found.items():
            try:
                groups.append(self._group(asg))
            except BadConfiguration as error:
                states[name] = error
        self.prices.renew(groups, images=self._drift.is_read)
        self._drift.review(found.values())
        return states | {group.state.id: self._complete(group) for group in groups}

    def read(self, group_id: str) -> GroupState[Asg]:
        return self._complete(self._group(self._discovery.one(group_id)))

    def grow(self, group: GroupState[Asg], delta: int) -> None:
        self.activities.note_request(group.id)
        self._set_desired(group.id, group.target + delta)

    def withdraw(self, group: GroupState[Asg], delta: int) -> None:
        """AWS goes on launching, and picks a victim if the new size is below what it has by then."""
        self.rollouts.require_none(group.native)
        arrivals = self.activities.arrivals(group.native)
        asg = self._discovery.one(group.id)
        if asg.desired != group.target:
            raise Conflict(f"{group.id} was resized to {asg.desired} meanwhile")
        machines = len(asg.live | (arrivals - asg.listed))
        if (size := group.target - delta) < machines:
            raise Refused(f"{group.id} has launched {machines} machines; at {size} AWS would remove one")
        self._set_desired(group.id, size)

    def delete(self, group: GroupState[Asg], instances: Sequence[Instance]) -> Mapping[str, CloudError]:
        self.rollouts.require_none(group.native)
        errors: dict[str, CloudError] = {}
        size = group.target
        for position, instance in enumerate(instances):
            try:
                self._terminate(group.id, instance.id, size)
                size -= 1
            except Refused as error:
                errors[instance.id] = error
            except CloudError as error:
                unsent = error
                if isinstance(error, OutcomeUnknown):
                    unsent = Conflict(f"not sent, as it is not known whether {instance.id} was terminated")
                return errors | {i.id: unsent for i in instances[position:]} | {instance.id: error}
        return errors

    def replace(self, group: GroupState[Asg], instance: Instance) -> None:
        self.rollouts.require_none(group.native)
        self.activities.note_request(group.id)
        self.interruptions.note_removal(instance.id)
        self.api.write(TERMINATE, InstanceId=instance.id, ShouldDecrementDesiredCapacity=False)

    def watch_notices(self, wake: Callable[[], None]) -> None:
        self.interruptions.watch(wake)

    def notices(self) -> Mapping[Membership, Notice]:
        return self.interruptions.current()

    def run_checks(self, groups: Sequence[GroupState[Asg]]) -> Iterator[Check]:
        queue = self.interruptions.queue
        reads = needed_reads(groups, eks=self.eks.enabled, prices=self.prices.enabled, notices=bool(queue))
        yield from check_reads(self.api, list(reads))
        yield from check_writes(self.api, [group.native for group in groups])
        for group in groups:
            yield from check_group(self.api, group)
        if queue:
            yield from check_queue(self.api, queue)

    def _terminate(self, name: str, instance_id: str, size: int) -> None:
        """The call has no idempotency token, and a repeat might lower the size twice: look instead."""
        self.interruptions.note_removal(instance_id)
        try:
            self.api.write(TERMINATE, InstanceId=instance_id, ShouldDecrementDesiredCapacity=True)
        except OutcomeUnknown:
            with suppress(NodeGroupsError):
                asg = self._discovery.one(name)
                if instance_id not in asg.live and asg.desired == size - 1:
                    return
            raise

    def _set_desired(self, name: str, size: int) -> None:
        self.api.write(SET_SIZE, AutoScalingGroupName=name, DesiredCapacity=size, HonorCooldown=False)

    def _group(self, asg: Asg) -> Unpriced:
        asg.require_drivable()
        spec = self._discovery.named.get(asg.name)
        min_size, max_size = asg.bounds(spec)
        template, declared, launch = self._templates.build(asg)
        status = asg.status(spec)
        launch_error, doomed = self.activities.failures(asg)
        state = GroupState(
            id=asg.name,
            min_size=min_size,
            floor=asg.bounds(None)[0],
            max_size=max_size,
            target=asg.desired,
            instances=[replace(i, error=doomed[i.id]) if i.id in doomed else i for i in asg.instances],
            native=asg,
            template=template,
            options=declared.options,
            status=replace(
                status,
                cannot_shrink=status.cannot_shrink or self.rollouts.last_seen(asg),
                launch_error=launch_error,
                warnings=(*status.warnings, *declared.warnings),
            ),
            declared_price=declared.price,
        )
        return Unpriced(state, launch)

    def _complete(self, group: Unpriced) -> GroupState[Asg]:
        """With its prices, and with what is known of its machines' drift and repair."""
        state = self.prices.apply(group)
        drifted, repairer = self._drift.of(state.native), self.eks.repairer(state.native)
        if not (drifted or repairer):
            return state
        instances = tuple(replace(i, drift=drifted.get(i.id), repaired_by=repairer) for i in state.instances)
        return replace(state, instances=instances)


class AwsProvider(DriverProvider[Asg]):
    """The provider of one region's Auto Scaling groups."""

    def __init__(self, context: Context) -> None:
        self._driver = AwsDriver(context)
        self._notes = [_NO_STATIC_LIST] if context.flags.get("aws-use-static-instance-list") else []
        super().__init__(
            self._driver,
            context.clock,
            gpu_label=GPU_LABEL,
            balancing_ignored_labels=_BALANCING_IGNORED_LABELS,
        )

    def match_key(self, provider_id: str) -> str:
        """The zone is left out: the instance id is unique, and some kubelets are given no zone."""
        return f"aws:///{provider_id.rpartition('/')[2]}" if provider_id.startswith("aws://") else provider_id

    def on_groups_read(self) -> None:
        super().on_groups_read()
        self._driver.interruptions.publish()

    def warnings(self) -> Sequence[str]:
        driver = self._driver
        failed_reads = [*driver.rollouts.warnings(), *driver.activities.warnings(), *driver.prices.warnings()]
        return [*super().warnings(), *failed_reads, *driver.interruptions.warnings(), *self._notes]

    def close(self) -> None:
        self._driver.interruptions.close()
        self._driver.prices.close()
        self._driver.api.close()
