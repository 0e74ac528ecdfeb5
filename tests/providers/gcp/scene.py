"""A mock project, and a provider that looks at it."""

from dataclasses import replace

from nodegroups import NodeIdentity, NodesSpec, Pattern
from nodegroups.testing import GroupSpec, VirtualClock
from providers.gcp import plugin


def with_resize_requests(cloud, *, regional=False):
    """The flag is set, and each group that is added has a GPU and the settings that they need."""
    context, add = cloud.context(), cloud.add_group

    def add_group(spec, **_):
        cloud.allow_resize_requests(group_id := add(replace(spec, gpus=1), regional=regional))
        return group_id

    cloud.context = lambda: replace(context, flags={"gce-resize-requests": True, "regional": regional})
    cloud.add_group = add_group
    return cloud


class Project:
    def __init__(self):
        self.clock = VirtualClock()
        self.cloud = plugin.mock(self.clock)
        self.provider = None

    def add(self, name="web", *, regional=False, **spec):
        return self.cloud.add_group(GroupSpec(name, **spec), regional=regional)

    def create(self, *, nodes=(), config=None, **changes):
        """A new provider. `config` edits the text of the mock's cloud config."""
        context = replace(self.cloud.context(), nodes=[NodesSpec.parse(spec) for spec in nodes], **changes)
        if config:
            edited = self.cloud.folder / "edited.conf"
            edited.write_bytes(config(context.cloud_config.read_text()).encode())
            context = replace(context, cloud_config=edited)
        self.provider = plugin.create(context)
        self.cloud.resources.callback(self.provider.close)
        return self.provider

    def look(self, *, after=0):
        """Refresh, and return the groups by id."""
        self.clock.sleep(after)
        (self.provider or self.create()).refresh()
        return {group.id: group for group in self.provider.node_groups()}

    def start(self, **spec):
        """One group whose machines are all busy."""
        group_id = self.add(**spec)
        for machine in self.machines(group_id):
            self.cloud.mark_busy(machine)
        return self.look()[group_id]

    def machines(self, group_id):
        return [machine.id for machine in self.cloud.machines(group_id)]

    def member_behind(self, machine):
        return self.provider.instance_for_node(
            NodeIdentity(name=machine.node_name, provider_id=machine.provider_id)
        )

    def sent(self, ending):
        return [request for request in self.cloud.requests if request.path.endswith(ending)]

    def offerings(self, pattern, *, after=0):
        """Those of the pool `any`, by type and capacity type."""
        (self.provider or self.create()).use_patterns([Pattern(pool="any", groups=[pattern])])
        self.look(after=after)
        offerings = self.provider.catalogue("any").offerings
        return {(each.origin.machine_type, each.origin.capacity_type.value): each for each in offerings}

    def create_group(self, offering):
        """Returns the group's id, and the properties of its instance template."""
        self.provider.create_group(offering.origin)
        group_id = self.provider.created_group_id(offering.origin)
        return group_id, self.cloud.templates[self.cloud.managers[group_id].templates[-1]]
