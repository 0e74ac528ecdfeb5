"""A group's objects, and which of its Machines are leaving."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from nodegroups import BadConfiguration, Origin
from providers.clusterapi._api import Api
from providers.clusterapi._health_checks import HealthCheck
from providers.clusterapi._marks import Intent, intent_of
from providers.clusterapi._objects import MACHINE_DEPLOYMENT, MACHINE_POOL, MACHINE_SET, Machine, Scalable
from providers.clusterapi._template import Infrastructure, Unread

_REVISION = "machinedeployment.clusters.x-k8s.io/revision"
# A pool's infrastructure provider chooses its victims, and most never look at a mark.
_POOLS_THAT_PREFER_MARKS = ("DockerMachinePool", "DevMachinePool")
_POOLS_THAT_DELETE_AT_A_MARK = ("AzureMachinePool",)


@dataclass(frozen=True)
class Group:
    """A scalable resource with what it owns. Equal groups have equal states."""

    api: Api
    resource: Scalable
    machines: tuple[Machine, ...]
    sets: tuple[Scalable, ...] = ()
    """Of a MachineDeployment."""
    infrastructure: Infrastructure | Unread | None = None
    """Its infrastructure template, or why that cannot be read."""
    held: str | None = None
    """Why something outside these objects forbids writes."""
    cluster_paused: bool = False
    denied: str | None = None
    """Which permission that a deletion needs we lack."""
    launch_cause: str = ""
    """What the infrastructure machine of a failed launch says of it."""
    origins: Mapping[str, str] = field(default_factory=dict)
    """Of a bare MachineSet: by name, the template that each infrastructure machine was cloned from."""
    health_checks: tuple[HealthCheck, ...] | None = None
    """Those of its namespace that repair unready nodes. None if they are not known."""
    delete_denied: str | None = None
    """Which permission that a replacement needs we lack."""
    drift_is_read: bool = False
    """Only then do we take part in a rollout under the strategy OnDelete."""
    is_only_a_pattern: bool = False
    """Whether it is listed though its maximum is 0."""
    lacks_template: bool = False
    """Of a created group that is empty: whether its infrastructure template is missing."""

    @cached_property
    def origin(self) -> Origin | None:
        return self.resource.metadata.origin

    @property
    def has_own_template(self) -> bool:
        """Whether we created it, and it refers to the infrastructure template that goes with it."""
        ref = self.resource.spec.template.spec.infrastructure_ref
        return bool(self.origin and ref and ref.name == self.resource.metadata.name)

    @property
    def is_empty(self) -> bool:
        return self.resource.spec.replicas == 0 and not self.machines

    @property
    def path(self) -> str:
        meta = self.resource.metadata
        return self.api.path(self.resource.kind, meta.namespace, meta.name)

    @property
    def replicas(self) -> int:
        if self.resource.spec.replicas is None:
            raise BadConfiguration("it has no spec.replicas. Set it to the number of its Machines.")
        return self.resource.spec.replicas

    @property
    def pool_kind(self) -> str | None:
        """The kind of a MachinePool's infrastructure. None for other groups."""
        if self.resource.kind != MACHINE_POOL:
            return None
        ref = self.resource.spec.template.spec.infrastructure_ref
        return ref.kind if ref else MACHINE_POOL

    @property
    def honours_marks(self) -> bool:
        return self.pool_kind in (None, *_POOLS_THAT_PREFER_MARKS, *_POOLS_THAT_DELETE_AT_A_MARK)

    @property
    def marks_are_final(self) -> bool:
        """Whether a marked Machine is deleted whatever the size, even if the mark is taken back."""
        return self.pool_kind in _POOLS_THAT_DELETE_AT_A_MARK

    @cached_property
    def staying(self) -> list[Machine]:
        return [machine for machine in self.machines if machine.staying]

    @cached_property
    def marked(self) -> dict[str, Intent]:
        """The Machines that carry our mark, and that the controller has not begun to delete."""
        return {machine.name: intent for machine in self.staying if (intent := intent_of(machine))}

    @cached_property
    def doomed(self) -> set[str]:
        """The marked Machines that will be deleted. Any other mark of ours is stale."""
        if self.marks_are_final:
            return set(self.marked)
        if len(self.staying) <= self.replicas:
            return set()
        return {name for name, intent in self.marked.items() if self.replicas <= intent.replicas}

    @cached_property
    def stale_marks(self) -> list[tuple[Machine, Intent]]:
        stale = self.marked.keys() - self.doomed
        return [(m, self.marked[m.name]) for m in self.staying if m.name in stale]

    @property
    def sets_by_revision(self) -> list[Scalable]:
        return sorted(self.sets, key=_revision)

    @property
    def rolling_out(self) -> bool:
        if self.resource.kind != MACHINE_DEPLOYMENT:
            return False
        older = self.sets_by_revision[:-1]
        owners = {machine.metadata.owner(MACHINE_SET) for machine in self.staying}
        return len(owners) > 1 or any(s.spec.replicas or s.status.replicas for s in older)


def _revision(machine_set: Scalable) -> int:
    text = machine_set.metadata.annotations.get(_REVISION, "")
    return int(text) if text.isdecimal() else 0
