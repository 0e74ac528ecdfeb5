"""Scale sets as the kit's groups."""

from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

from msgspec import structs

from nodegroups import (
    BadConfiguration,
    Check,
    Clock,
    CloudError,
    Conflict,
    Declared,
    GroupState,
    GroupStatus,
    Instance,
    NodeGroupsError,
    Offering,
    Origin,
    Pattern,
    Refused,
)
from providers.azure._api import Compute
from providers.azure._checks import check_creation, run_checks
from providers.azure._config import Config
from providers.azure._creating import Creator
from providers.azure._discovery import Bounds, Discovery
from providers.azure._drift import rolls_itself
from providers.azure._members import staying, without_drift
from providers.azure._permissions import DeletePermission
from providers.azure._prices import Priceable, Prices
from providers.azure._rules import hazards, hidden_minimum, require_drivable
from providers.azure._template import Templates
from providers.azure._trackers import Trackers
from providers.azure._wire import ScaleSet

_LIST_REUSE_TIME = 10


class ScaleSetDriver:
    """The `Driver` and `CreatingDriver` for one resource group's scale sets."""

    def __init__(
        self,
        compute: Compute,
        discovery: Discovery,
        config: Config,
        prices: Prices,
        templates: Templates,
        creator: Creator,
        clock: Clock,
    ) -> None:
        self._prices, self._templates, self._creator = prices, templates, creator
        self._compute, self._discovery, self._config, self._clock = compute, discovery, config, clock
        self._patterns: Sequence[Pattern] | None = None
        self._permission = DeletePermission(compute, clock)
        self._trackers = Trackers(compute, clock, config.members_ttl)
        self._listed: dict[str, ScaleSet] = {}
        self._listed_at = float("-inf")

    def read_all(self) -> Mapping[str, GroupState[ScaleSet] | NodeGroupsError]:
        found: dict[str, GroupState[ScaleSet] | NodeGroupsError] = {}
        managed: dict[str, tuple[ScaleSet, Bounds]] = {}
        listed = self._list()
        created = {scale_set.name: scale_set for scale_set in listed if self._origin(scale_set)}
        others = self._discovery.select(scale_set for scale_set in listed if scale_set.name not in created)
        for group_id, scale_set in (dict(others) | created).items():
            if scale_set and (unfinished := self._unfinished(scale_set)):
                found[group_id] = unfinished
                continue
            try:
                managed[group_id] = self._admit(scale_set)
            except NodeGroupsError as error:
                found[group_id] = error
        self._trackers.keep_only(managed.keys() | found.keys())
        found |= self._trackers.catch_up(
            {group_id: scale_set for group_id, (scale_set, _) in managed.items()}
        )
        self._permission.renew(managed)
        groups = {
            i: self._group(i, *admitted, fetch=True) for i, admitted in managed.items() if i not in found
        }
        wanted = (s for i, (s, _) in managed.items() if i in created or self._is_pattern(i))
        self._prices.renew(groups.values(), {scale_set.region for scale_set in wanted})
        return {i: self._prices.apply(*group) for i, group in groups.items()} | found

    def read(self, group_id: str) -> GroupState[ScaleSet]:
        found = self._compute.scale_set(group_id)
        if unfinished := self._unfinished(found or self._deleted(group_id)):
            return unfinished
        scale_set, bounds = self._admit(found)
        self._listed[scale_set.name] = scale_set
        self._trackers.of(group_id).look(scale_set)
        return self._prices.apply(*self._group(group_id, scale_set, bounds, fetch=False))

    def grow(self, group: GroupState[ScaleSet], delta: int) -> None:
        capacity, machines = group.target + delta, len(staying(group.instances))
        if capacity < machines:  # Azure has been seen to give a full set's capacity as 0
            raise Conflict(
                f"{group.id} shows capacity {group.target} but {machines} machines; "
                f"at {capacity} Azure would remove some"
            )
        self._trackers.of(group.id).operations.grow(group.native, capacity)

    def withdraw(self, group: GroupState[ScaleSet], delta: int) -> None:
        raise Refused(
            f"{group.id} cannot withdraw {delta}: at a lower capacity Azure picks what to remove, "
            "and a machine that it does not list yet could cost a busy one. Delete failed machines by name."
        )

    def delete(self, group: GroupState[ScaleSet], instances: Sequence[Instance]) -> Mapping[str, CloudError]:
        left = len(staying(group.instances))
        # The capacity can go on counting machines that are being deleted, and so hide the minimum.
        if left < len(group.instances) and left - len(instances) < group.min_size:
            raise Refused(
                f"{group.id} would be left with fewer than its minimum of {group.min_size} machines"
            )
        tracker = self._trackers.of(group.id)
        tracker.upgrades.check(group.native)
        if tracker.upgrade:
            raise Refused(f"{group.id} cannot shrink: {tracker.upgrade}")
        force = self._config.force_delete and group.native.properties.host_group is None
        tracker.operations.delete(instances, force=force)
        return {}

    def use_patterns(self, patterns: Sequence[Pattern]) -> None:
        self._patterns = patterns

    def read_offerings(self, pattern: Pattern, source: GroupState[ScaleSet] | None) -> Sequence[Offering]:
        if source is None:
            raise BadConfiguration("Azure's node classes cannot be used. Name a scale set as the pattern.")
        return self._creator.offerings(pattern.pool, source)

    def created_group_id(self, origin: Origin) -> str:
        return origin.name

    def create(self, offering: Offering, pattern: Pattern, source: GroupState[ScaleSet] | None) -> None:
        assert source, "only a scale set has offerings"
        self._creator.create(offering.origin, source)

    def destroy(self, group: GroupState[ScaleSet]) -> None:
        if group.native.properties.provisioning_state != "Deleting":
            self._compute.delete_set(group.id)

    def run_checks(self, groups: Sequence[GroupState[ScaleSet]]) -> Iterator[Check]:
        yield from run_checks(self._compute, self._prices, groups)
        if self._patterns is not None:
            patterns = [group.native for group in groups if self._is_pattern(group.id) and not group.origin]
            yield from check_creation(self._compute, patterns)

    def warnings(self) -> list[str]:
        """One for each kind of optional read that fails, however many sets it concerns."""
        trackers = self._trackers.all()
        failures = {
            "nodes may be removed during a rolling upgrade": [t.upgrades.failure for t in trackers],
            "a write that fails later goes unexplained": [t.operations.poll_failure for t in trackers],
            "templates have only the resources that tags declare": [self._templates.failure],
        }
        found = [
            f"{cost}: {first}"
            for cost, errors in failures.items()
            if (first := next(filter(None, errors), None))
        ]
        return [*found, *self._permission.warnings(), *self._prices.warnings(), *self._creator.warnings()]

    def close(self) -> None:
        self._permission.close()
        self._prices.close()
        self._compute.close()

    def _list(self) -> list[ScaleSet]:
        """The resource group's sets. A busy caller that has spent the allowance gets the last list again."""
        now = self._clock.now()
        if self._compute.allows("set list") or now - self._listed_at >= _LIST_REUSE_TIME:
            self._listed_at = float("-inf")
            self._listed = {scale_set.name: scale_set for scale_set in self._compute.scale_sets()}
            self._listed_at = now
        return list(self._listed.values())

    def _is_pattern(self, group_id: str) -> bool:
        return any(fnmatchcase(group_id, name) for each in self._patterns or () for name in each.groups)

    def _origin(self, scale_set: ScaleSet) -> Origin | None:
        return None if self._patterns is None else Origin.from_tags(scale_set.name, scale_set.tags)

    def _deleted(self, group_id: str) -> ScaleSet:
        """A set that has gone since it was listed, as it was in its last moment."""
        last = self._listed.get(group_id, ScaleSet())
        leaving = structs.replace(last.properties, provisioning_state="Deleting")
        return structs.replace(last, properties=leaving)

    def _unfinished(self, scale_set: ScaleSet) -> GroupState[ScaleSet] | None:
        """An empty set of ours that Azure is still creating or deleting. Its machines cannot be listed."""
        is_passing = scale_set.properties.provisioning_state in ("Creating", "Deleting")
        if not (is_passing and scale_set.sku.capacity == 0 and (origin := self._origin(scale_set))):
            return None
        return GroupState(
            id=scale_set.name,
            min_size=0,
            max_size=0,
            target=0,
            instances=(),
            native=scale_set,
            origin=origin,
            unfinished=True,
        )

    def _admit(self, scale_set: ScaleSet | None) -> tuple[ScaleSet, Bounds]:
        if scale_set is None:
            raise BadConfiguration(
                f"resource group {self._config.resource_group} has no such scale set. Check both names."
            )
        bounds = (
            Bounds(0, scale_set.ceiling) if self._origin(scale_set) else self._discovery.bounds(scale_set)
        )
        require_drivable(scale_set, flexible=self._config.flexible)
        return scale_set, bounds

    def _group(self, group_id: str, scale_set: ScaleSet, bounds: Bounds, *, fetch: bool) -> Priceable:
        origin, described = self._origin(scale_set), scale_set
        if origin and (tags := self._creator.tags_of(origin)) is not None:
            described = structs.replace(scale_set, tags=dict(tags))
        tracker, declared = self._trackers.of(group_id), Declared.from_tags(described.tags)
        template = self._templates.build(described, declared, fetch=fetch)
        capacity, instances = scale_set.sku.capacity or 0, tracker.instances
        if tracker.upgrade or rolls_itself(scale_set):
            instances = without_drift(instances)
        ceiling = scale_set.ceiling
        leaving = "it is being deleted" if scale_set.properties.provisioning_state == "Deleting" else None
        warnings = [*declared.warnings, *hazards(scale_set, bounds, ceiling), *tracker.operations.warnings()]
        state = GroupState(
            id=group_id,
            min_size=min(bounds.min_size, ceiling),
            floor=0,
            max_size=min(bounds.max_size, ceiling),
            target=capacity,
            instances=instances,
            native=scale_set,
            template=template,
            options=declared.options,
            status=GroupStatus(
                cannot_grow=leaving,
                cannot_shrink=leaving
                or tracker.upgrade
                or self._permission.blocker(group_id)
                or hidden_minimum(capacity, instances, bounds),
                launch_error=tracker.operations.launch_error(capacity, len(staying(instances))),
                warnings=tuple(warnings),
            ),
            declared_price=declared.price,
            origin=origin,
        )
        return state, tracker.purchases
