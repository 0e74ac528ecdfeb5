"""The driver for created and adopted groups."""

import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

from nodegroups import (
    CloudError,
    Conflict,
    Context,
    GroupState,
    GroupStatus,
    Instance,
    LaunchError,
    LaunchFailure,
    Offering,
    Origin,
    Pattern,
    Refused,
)
from providers.aws._api import Api
from providers.aws._asg import Asg
from providers.aws._fleet_group import FleetGroup, GroupMemory, exists
from providers.aws._fleet_listing import DESCRIBE_INSTANCES, InstanceLister, Listing
from providers.aws._fleet_orders import Orders, failure, fleet_request, instance_tags
from providers.aws._fleet_sources import Sources
from providers.aws._instance_types import InstanceTypes
from providers.aws._offerings import Offerings, placed
from providers.aws._price_tables import PriceTables
from providers.aws._source import Parts, SourceReader

TERMINATE_INSTANCES = "ec2:TerminateInstances"
_MAX_SIZE = 1000
"""The most instances that one instant fleet launches, and that one call terminates."""
_FULL = LaunchError(LaunchFailure.OUT_OF_CAPACITY, "ReservationCapacityExceeded", "its reservation is full")


class FleetDriver:
    """The driver for created groups. It makes no call until `use_patterns`.

    An empty group has no object in AWS, so only this process knows of it.
    """

    def __init__(
        self,
        context: Context,
        api: Api,
        types: InstanceTypes,
        note_removal: Callable[[str], None],
        readers: Sequence[SourceReader],
        parts: Sequence[Parts] = (),
    ) -> None:
        self._api, self._clock, self._cluster = api, context.clock, context.cluster_name
        self._note_removal, self._parts = note_removal, parts
        self._prices = PriceTables(api, context.clock, enabled=bool(context.flags.get("aws-prices", True)))
        self._offerings = Offerings(context, api, types, self._prices)
        self._lister, self._orders = InstanceLister(api, self._cluster), Orders(api, context.clock)
        self.patterns: Sequence[Pattern] | None = None
        self.sources = Sources(readers, types)
        self._groups: Mapping[str, GroupMemory] = {}  # replaced whole, under the lock
        self._counted: Collection[str] = ()  # the pools whose machines have been listed
        self._failures: dict[str, str] = {}  # by what they cost
        self._lock = threading.Lock()

    @property
    def listed(self) -> list[FleetGroup]:
        return [memory.last for memory in self._groups.values()]

    def knows(self, group_id: str) -> bool:
        return group_id in self._groups

    def use_patterns(self, patterns: Sequence[Pattern]) -> None:
        self.patterns = patterns
        self.sources.keep_only({pattern.pool for pattern in patterns})

    def read_all(self, asg_names: Collection[str]) -> Mapping[str, GroupState[FleetGroup] | CloudError]:
        if self.patterns is None:
            return {}
        try:
            marked, adopted = self._lister.marked(), self._lister.adopted(self.patterns)
        except CloudError as error:
            self._failures = {"created groups are not seen": str(error)} | self._failures
            return dict.fromkeys(self._groups, error)
        self._failures, listing = {}, marked | adopted
        self._counted = {pattern.pool for pattern in self.patterns}
        origins = [origin for origin, instances in listing.items() if any(map(exists, instances))]
        for origin in (*origins, *self._origins_of_parts()):
            is_of_cluster = bool(self._cluster) and origin.cluster == self._cluster
            if is_of_cluster or origin.pattern in asg_names or origin in adopted:
                self._remember(origin)
        groups = [memory.observe(listing.get(memory.origin, ())) for memory in self._groups.values()]
        self._renew_prices()
        return {group.name: self._state(group) for group in groups}

    def read(self, group_id: str) -> GroupState[FleetGroup]:
        memory = self._groups[group_id]
        return self._state(memory.observe(self._list(memory).get(memory.origin, ())))

    def read_offerings(self, pattern: Pattern, group: GroupState[Asg] | None) -> Sequence[Offering]:
        """A pool has none until its machines are known, or they would be taken for gone."""
        source = self.sources.read(pattern, group)
        if pattern.pool not in self._counted:
            raise CloudError(
                f"its machines have not been listed yet; see the warning on {DESCRIBE_INSTANCES}"
            )
        self._renew_prices()
        return self._offerings.read(pattern.pool, source, self._count_reserved)

    def create(self, origin: Origin, pattern: Pattern, group: GroupState[Asg] | None) -> None:
        source = self.sources.read(pattern, group)
        if self.sources.of(origin) is None:
            raise Conflict(f"{origin.pattern} has changed since its offerings were read")
        instance_tags(origin, source)  # for its refusal
        self._remember(origin)

    def destroy(self, group: FleetGroup) -> None:
        for parts in self._parts:
            parts.destroy(group.origin)
        with self._lock:
            self._groups = {name: memory for name, memory in self._groups.items() if name != group.name}

    def grow(self, group: FleetGroup, delta: int) -> None:
        """What EC2 delivers in part stays in the target, with its error, until it is withdrawn."""
        origin, found = group.origin, self.sources.of(group.origin)
        source, machine = found or (None, None)
        subnets = [each for each in source.subnets if each.zone == origin.zone] if source else []
        if not (source and machine and subnets):
            raise Refused(f"{group.name} cannot grow: pool {origin.pool} does not offer it now")
        # A fleet would buy on demand what its reservation has no room for.
        count = (
            min(delta, self._offerings.reservations.free(origin.reservation)) if origin.reservation else delta
        )
        if not count:
            raise failure(_FULL)
        subnet, tags = max(subnets, key=lambda each: each.free_addresses), instance_tags(origin, source)
        request = partial(fleet_request, origin, source.launch_from(origin, machine), tags, count)
        ids, error = self._orders.send(request, subnet.id, {*group.described, *group.listed})
        self._remember(origin).note_launch(ids, delta - len(ids), error if len(ids) < count else _FULL)

    def withdraw(self, group: FleetGroup, delta: int) -> None:
        self._remember(group.origin).withdraw(delta)

    def delete(self, group: FleetGroup, ids: Sequence[str]) -> Mapping[str, CloudError]:
        for instance_id in ids:
            self._note_removal(instance_id)
        try:
            self._api.write(TERMINATE_INSTANCES, InstanceIds=list(ids))
        except Refused as error:
            if half := len(ids) // 2:  # one that is protected or unknown fails the whole call
                return {**self.delete(group, ids[:half]), **self.delete(group, ids[half:])}
            is_too_new = "InvalidInstanceID.NotFound" in str(error)
            return dict.fromkeys(ids, Conflict(str(error)) if is_too_new else error)
        except CloudError as error:
            return dict.fromkeys(ids, error)
        self._remember(group.origin).note_termination(ids)
        return {}

    def warnings(self) -> list[str]:
        failures = [f"{cost}: {cause}" for cost, cause in self._failures.items()]
        reservations = self._offerings.reservations.warnings() if self.sources.last else []
        return [*failures, *self._lister.warnings(), *self._prices.warnings(), *reservations]

    def close(self) -> None:
        self._prices.close()

    def _list(self, memory: GroupMemory) -> Listing:
        if memory.origin.version == Origin.ADOPTED:
            return self._lister.adopted(self.patterns or (), only=memory.last.described)
        return self._lister.marked(memory.origin.name)

    def _origins_of_parts(self) -> list[Origin]:
        try:
            return [origin for parts in self._parts for origin in parts.origins()]
        except CloudError as error:
            self._failures = {"what earlier runs left of empty groups is not deleted": str(error)}
            return []

    def _remember(self, origin: Origin) -> GroupMemory:
        with self._lock:
            if origin.name not in self._groups:
                self._groups = {**self._groups, origin.name: GroupMemory(origin, self._clock)}
            return self._groups[origin.name]

    def _renew_prices(self) -> None:
        running = {group.windows for group in self.listed if group.described}
        self._prices.renew(running | {source.windows for source in self.sources.last.values()})

    def _count_reserved(self, origin: Origin) -> int:
        own = (group for group in self.listed if replace(group.origin, labels=()) == origin)
        listed = (each for group in own for each in group.described.values())
        return sum(exists(each) and bool(each.get("CapacityReservationId")) for each in listed)

    def _state(self, group: FleetGroup) -> GroupState[FleetGroup]:
        origin, (source, machine) = group.origin, self.sources.of(group.origin) or (None, None)
        node = source.node(machine) if source and machine else None
        price = self._prices.price(origin, windows=source.windows if source else group.windows)
        drifted = self.sources.drifted(group)
        is_adopted = origin.version == Origin.ADOPTED
        instances: list[Instance] = [
            replace(i, price=price, drift=drifted.get(i.id)) for i in group.instances
        ]
        return GroupState(
            id=group.name,
            min_size=0,
            max_size=max(_MAX_SIZE, group.target),
            target=group.target,
            instances=instances,
            native=group,
            template=node and placed(node, origin),
            status=GroupStatus(
                cannot_grow="another autoscaler made its machines" if is_adopted else None,
                launch_error=group.error,
            ),
            price=price,
            cannot_replace="it launches machines only when it is asked to grow",
            origin=origin,
        )
