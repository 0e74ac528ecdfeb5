"""The launch sources of the pools' patterns, and which of them a created or adopted group is of."""

import threading
from collections.abc import Collection, Mapping, Sequence

from nodegroups import BadConfiguration, GroupState, Origin, Pattern
from providers.aws._asg import Asg
from providers.aws._fleet_group import FleetGroup
from providers.aws._instance_types import InstanceType, InstanceTypes
from providers.aws._source import LaunchSource, SourceReader, subnet_drift


class Sources:
    """Each as it was last read."""

    def __init__(self, readers: Sequence[SourceReader], types: InstanceTypes) -> None:
        self._readers, self._types = readers, types
        self.last: Mapping[tuple[str, str], LaunchSource] = {}
        """By pool and pattern. It is replaced whole, under the lock."""
        self._lock = threading.Lock()

    def keep_only(self, pools: Collection[str]) -> None:
        with self._lock:
            self.last = {key: source for key, source in self.last.items() if key[0] in pools}

    def read(self, pattern: Pattern, group: GroupState[Asg] | None) -> LaunchSource:
        source = next(filter(None, (reader.read(pattern, group) for reader in self._readers)), None)
        if source is None:
            kind = (pattern.node_class or {}).get("kind")
            raise BadConfiguration(f"AWS cannot launch from a {kind}. Use an EC2NodeClass or a group.")
        with self._lock:
            self.last = {**self.last, (pattern.pool, source.name): source}
        return source

    def of(self, origin: Origin) -> tuple[LaunchSource, InstanceType] | None:
        """None unless its pattern has been read, and is still as it was."""
        source, machine = self.last.get((origin.pool, origin.pattern)), self._types.last(origin.machine_type)
        return (source, machine) if source and machine and source.version(machine) == origin.version else None

    def drifted(self, group: FleetGroup) -> dict[str, str]:
        """By id, how each instance differs from its pattern in what the group's version does not tell."""
        origin, described = group.origin, group.described.items()
        if (source := self.last.get((origin.pool, origin.pattern))) is None:
            return {}
        if origin.version == Origin.ADOPTED:
            return {i: how for i, each in described if (how := source.adopted_drift(each))}
        return {i: how for i, each in described if (how := subnet_drift(source, each))}
