"""The machines of another autoscaler in a `MemoryCloud`, as the groups that a pattern adopts."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from nodegroups import CapacityType, GroupState, GroupStatus, InstanceState, Origin, Pattern


def adopted_groups(
    patterns: Sequence[Pattern], foreign: Collection[GroupState[None]]
) -> Iterator[tuple[str, GroupState[None]]]:
    """The part of each foreign group that a pattern names, with the id of that group."""
    for pattern in (pattern for pattern in patterns if pattern.groups):
        for whole in foreign:
            if not (own := [each for each in whole.instances if each.provider_id in pattern.adopted]):
                continue
            origin = Origin(
                pool=pattern.pool,
                pattern=pattern.groups[0],
                version=Origin.ADOPTED,
                machine_type=whole.id,
                capacity_type=CapacityType.SPOT if own[0].spot else CapacityType.ON_DEMAND,
            )
            staying = sum(each.state is not InstanceState.DELETING for each in own)
            status = GroupStatus(cannot_grow="another autoscaler made its machines")
            part = replace(whole, id=origin.name, origin=origin, instances=own, status=status)
            yield whole.id, replace(part, min_size=0, target=staying, cannot_replace=status.cannot_grow)
