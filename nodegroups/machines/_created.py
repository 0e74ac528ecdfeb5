"""Created groups: sets of machines that carry the tags of one origin. An empty one exists only here."""

from collections.abc import Mapping

from nodegroups import BadConfiguration, Offering, Origin
from nodegroups.machines._api import InstanceType, Machine, MachineApi, TypeListingApi
from nodegroups.machines._config import Config, GroupConfig
from nodegroups.machines._variants import Choice, choices, variant


class CreatedGroups:
    """The origins of the created groups, and the types that each pattern was last seen to run on."""

    def __init__(self, api: MachineApi) -> None:
        self._api = api
        self.in_use = False
        self.origins: dict[str, Origin] = {}
        """By group id. A group stays when its last machine goes, until it is deleted."""
        self._types: dict[str, dict[Choice, InstanceType]] = {}

    def recognise(self, members: Mapping[str, Mapping[str, Machine]]) -> None:
        """Take in the groups that these machines' tags tell of."""
        for name in members.keys() - self.origins.keys() if self.in_use else ():
            marks = (Origin.from_tags(name, machine.tags) for machine in members[name].values())
            if origin := next(filter(None, marks), None):
                self.origins[name] = origin

    def read_offerings(self, cluster: str, pool: str, name: str, pattern: GroupConfig) -> list[Offering]:
        if not isinstance(self._api, TypeListingApi):
            raise BadConfiguration("this provider lists no machine types. Use groups that exist.")
        if pattern.template.devices:
            raise BadConfiguration("it declares devices, which other types may lack. Name another pattern.")
        types, offerings = dict[Choice, InstanceType](), []
        for kind in self._api.list_instance_types(pattern.settings):
            for choice, price in choices(pattern, kind):
                if choice not in types:
                    types[choice], group = kind, variant(pattern, kind, choice)
                    origin = Origin(
                        cluster=cluster, pool=pool, pattern=name, version=group.stamp, **choice._asdict()
                    )
                    offerings.append(Offering(origin=origin, template=group.template, price=price))
        self._types[name] = types
        return offerings

    def group(self, origin: Origin, config: Config) -> GroupConfig | None:
        """What its next machine is made from. None if its type is not listed, or its pattern has changed."""
        choice = Choice(origin.machine_type, origin.zone, origin.capacity_type)
        pattern, kind = config.groups.get(origin.pattern), self._types.get(origin.pattern, {}).get(choice)
        if kind is None or not isinstance(pattern, GroupConfig):
            return None
        group = variant(pattern, kind, choice)
        return group if group.stamp == origin.version else None
