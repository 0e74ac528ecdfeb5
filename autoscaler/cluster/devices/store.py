"""The objects of dynamic resource allocation that a snapshot holds."""

from autoscaler.cluster.devices import wire
from autoscaler.cluster.devices.claims import Claim, ClaimSpec, DeviceClass
from autoscaler.cluster.devices.slices import Slice


class Devices:
    """The cluster's device classes, resource slices, resource claims and claim templates."""

    def __init__(self) -> None:
        self.classes: dict[str, DeviceClass] = {}
        self.slices: dict[str, Slice] = {}
        self.claims: dict[str, Claim] = {}
        self.templates: dict[str, ClaimSpec] = {}
        self._by_node: dict[str, set[str]] = {}

    def slices_on(self, node_name: str) -> list[wire.SliceSpec]:
        """Those that name this node, of every generation, in the order of their own names."""
        return [self.slices[name].spec for name in sorted(self._by_node.get(node_name, ()))]

    def copy(self) -> "Devices":
        """Without the classes, which a snapshot must be given one by one."""
        copy = Devices()
        copy.claims, copy.templates = dict(self.claims), self.templates
        for name, each in self.slices.items():
            copy.set_slice(name, each)
        return copy

    def set_slice(self, name: str, new: Slice | None) -> None:
        if old := self.slices.pop(name, None):
            self._by_node[old.spec.node_name].remove(name)
            if not self._by_node[old.spec.node_name]:
                del self._by_node[old.spec.node_name]
        if new:
            self.slices[name] = new
            self._by_node.setdefault(new.spec.node_name, set()).add(name)
