"""The three functions that a provider's author writes, and the optional fourth."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

from nodegroups import InstanceState, LaunchError, NodeTemplate
from nodegroups._units import Amounts

CLUSTER_TAG = "nodegroups-cluster"
GROUP_TAG = "nodegroups-group"
TEMPLATE_TAG = "nodegroups-template"


@dataclass(frozen=True, slots=True, kw_only=True)
class Machine:
    """A machine as the cloud lists it."""

    name: str
    """The name that it was created with. Its kubelet must register under it, or set `provider_id`."""
    tags: Mapping[str, str]
    """At least those that it was created with. They decide its group, and whether it has drifted."""
    id: str = ""
    """The cloud's own handle, if it has one. It, or else the name, becomes the `Instance.id`."""
    state: InstanceState = InstanceState.RUNNING
    provider_id: str | None = None
    """The `spec.providerID` of its node, where something sets that."""
    created: float | None = None
    """Unix time."""
    error: LaunchError | None = None
    """Set only if it never came up."""


@dataclass(frozen=True, slots=True, kw_only=True)
class MachineRequest:
    """One machine to create."""

    name: str
    """A valid host name, the same each time this request is repeated."""
    tags: Mapping[str, str]
    """Set them in the call that creates it: without them it belongs to no group, and is never deleted."""
    group: str
    template: NodeTemplate
    """The node that the group promises. Hand its labels and taints to the kubelet."""
    settings: Mapping[str, Any] = field(repr=False)
    """The group's `machine` block in the cloud config, such as its size and image.

    For a created group it is the pattern's, with the `settings` of its `InstanceType` laid over it.
    """


@dataclass(frozen=True, slots=True, kw_only=True)
class InstanceType:
    """A machine type that the cloud sells. List it once for each zone if its price differs between them."""

    name: str
    """The value of its nodes' label `node.kubernetes.io/instance-type`."""
    capacity: Amounts
    """`cpu`, `memory` and any other resource, as in `{"cpu": 4, "memory": "16Gi"}`."""
    settings: Mapping[str, Any] = field(repr=False)
    """The keys of a `machine` block that select it, such as `{"size": "large"}`."""
    price: float | None = None
    """For an hour, on demand."""
    spot_price: float | None = None
    """Give it only if `create_machine` makes a spot machine when `request.template.spot` is set."""
    zones: Sequence[str] = ()
    """Give them only if `create_machine` obeys `request.template.zones`. Otherwise it is in the pattern's."""
    arch: str = "amd64"
    labels: Mapping[str, str] = field(default_factory=dict)
    """Further node labels, such as `nodegroups/instance-family`."""


class MachineApi(Protocol):
    """A cloud's machines. Calls come from several threads, and each needs a time-out.

    Raise a `CloudError` when nothing changed. Any other exception from a write is taken as an unknown
    outcome, which is safe but slower.
    """

    def list_machines(self) -> Iterable[Machine]:
        """Every machine, to the last page, including those being created. Raise rather than list some."""

    def create_machine(self, request: MachineRequest) -> None:
        """Start a machine. It may take minutes, as it runs in the background.

        If one of this name exists, make no second: return, or raise `Conflict`.
        """

    def delete_machine(self, machine: Machine) -> None:
        """Have this machine deleted, and return once the cloud has agreed. If it is gone, just return."""


@runtime_checkable
class TypeListingApi(Protocol):
    """A `MachineApi` that lists its machine types, so that a pool can buy any of them."""

    def list_instance_types(self, settings: Mapping[str, Any]) -> Iterable[InstanceType]:
        """Every type that can run the image and join the network of this `machine` block.

        Include those that are sold out. Raise rather than list some. It is called every few minutes, and only
        for a group that is some pool's pattern.
        """


def instance_id(machine: Machine) -> str:
    return machine.id or machine.name
