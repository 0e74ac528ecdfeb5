"""Reads and resizes Auto Scaling groups."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from nodegroups import (
    BadConfiguration,
    CloudError,
    Conflict,
    Context,
    GroupState,
    Instance,
    NodeGroupsError,
    OutcomeUnknown,
    Refused,
)
from providers.aws._activities import Activities
from providers.aws._api import SET_SIZE, TERMINATE, Api
from providers.aws._asg import Asg
from providers.aws._discovery import Discovery
from providers.aws._drift import Drift
from providers.aws._eks import EksNodegroups
from providers.aws._instance_types import InstanceTypes
from providers.aws._prices import Prices, Unpriced
from providers.aws._rollouts import Rollouts
from providers.aws._templates import Templates


class AsgDriver:
    """The `Driver` for Auto Scaling groups."""

    def __init__(
        self, context: Context, api: Api, types: InstanceTypes, note_removal: Callable[[str], None]
    ) -> None:
        self.api, self._note_removal = api, note_removal
        self.eks = EksNodegroups(api, context.clock, enabled=bool(context.flags.get("aws-eks", True)))
        self.rollouts = Rollouts(api, context.clock, self.eks)
        self.prices = Prices(api, context.clock, enabled=bool(context.flags.get("aws-prices", True)))
        self.discovery = Discovery(context, api)
        self.activities = Activities(api, context.clock)
        self.templates = Templates(api, context.clock, self.eks, types)
        self._drift = Drift(context, self.templates, self.rollouts, self.prices.image_of)
        self.listed: Sequence[Asg] = ()
        """As of the last `read_all`, with those that cannot be driven."""

    def read_all(self) -> Mapping[str, GroupState[Asg] | NodeGroupsError]:
        found = self.discovery.all()
        self.listed = list(found.values())
        self.eks.poll(found.values())
        self.templates.poll(found.values(), eager=self._drift.is_read)
        self.rollouts.poll(found.values())
        self.activities.poll(found.values())
        states: dict[str, GroupState[Asg] | NodeGroupsError] = {
            name: self.discovery.missing(name) for name in self.discovery.named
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
        return self._complete(self._group(self.discovery.one(group_id)))

    def grow(self, group: GroupState[Asg], delta: int) -> None:
        self.activities.note_request(group.id)
        self._set_desired(group.id, group.target + delta)

    def withdraw(self, group: GroupState[Asg], delta: int) -> None:
        """AWS goes on launching, and picks a victim if the new size is below what it has by then."""
        self.rollouts.require_none(group.native)
        arrivals = self.activities.arrivals(group.native)
        asg = self.discovery.one(group.id)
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
        self._note_removal(instance.id)
        self.api.write(TERMINATE, InstanceId=instance.id, ShouldDecrementDesiredCapacity=False)

    def warnings(self) -> list[str]:
        return [*self.rollouts.warnings(), *self.activities.warnings(), *self.prices.warnings()]

    def _terminate(self, name: str, instance_id: str, size: int) -> None:
        """The call has no idempotency token, and a repeat might lower the size twice: look instead."""
        self._note_removal(instance_id)
        try:
            self.api.write(TERMINATE, InstanceId=instance_id, ShouldDecrementDesiredCapacity=True)
        except OutcomeUnknown:
            with suppress(NodeGroupsError):
                asg = self.discovery.one(name)
                if instance_id not in asg.live and asg.desired == size - 1:
                    return
            raise

    def _set_desired(self, name: str, size: int) -> None:
        self.api.write(SET_SIZE, AutoScalingGroupName=name, DesiredCapacity=size, HonorCooldown=False)

    def _group(self, asg: Asg) -> Unpriced:
        asg.require_drivable()
        spec = self.discovery.named.get(asg.name)
        min_size, max_size = asg.bounds(spec)
        template, declared, launch = self.templates.build(asg)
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
