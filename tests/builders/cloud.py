"""The cloud in memory, with what each `group` was given: its options, and how its nodes differ."""

from collections import Counter
from dataclasses import fields, replace

from nodegroups import DriverProvider, NodeTemplate
from nodegroups.testing import MemoryCloud
from nodegroups.testing._memory import GPU_LABEL, MemoryDriver


def _amended(template, changes):
    """Tables are merged, and other fields replaced."""
    values = {f.name: getattr(template, f.name) for f in fields(template)}
    if "capacity" in changes:
        values["allocatable"] = {}
    merged = {k: {**values[k], **v} if isinstance(v, dict) else v for k, v in changes.items()}
    return NodeTemplate(**values | merged)


class GivenDriver(MemoryDriver):
    def _state(self, group_id):
        state, given = super()._state(group_id), self._cloud.given_for(group_id)
        template = (
            None if given.declares is None else state.template and _amended(state.template, given.declares)
        )
        status = replace(state.status, **given.status)
        return replace(
            state,
            template=template,
            options=dict(given.options),
            status=status,
            unfinished=group_id in self._cloud.unfinished,
        )


class GivenCloud(MemoryCloud):
    def __init__(self, clock, on_delete):
        super().__init__(clock)
        self.given, self.launches, self._on_delete = {}, Counter(), on_delete
        self.unfinished = set()  # the created groups of which only parts exist

    def given_for(self, group_id):
        """A created group's nodes differ from what is declared as its pattern's do."""
        origin = self.groups[group_id].origin
        return self.given[origin.pattern if origin else group_id]

    def create_provider(self):
        return DriverProvider(GivenDriver(self), self.clock, gpu_label=GPU_LABEL)

    def machines(self, group_id):
        machines, really = super().machines(group_id), self.given_for(group_id).really
        if not really:
            return machines
        return [replace(m, node=m.node and _amended(m.node, really)) for m in machines]

    def resize(self, group_id, size):
        self.launches += Counter({group_id: size - self.target(group_id)}) + Counter()
        super().resize(group_id, size)

    def remove(self, group_id, member_id, *, lower_target=True):
        if lower_target:
            self._on_delete(member_id)
        super().remove(group_id, member_id, lower_target=lower_target)

    def replace(self, group_id, member_id):
        self._on_delete(member_id)
        super().replace(group_id, member_id)
