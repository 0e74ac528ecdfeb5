"""The mock's controller, for the groups that a provider copies from a pattern."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from nodegroups import Clock, Conflict, Origin
from nodegroups.testing import GroupSpec, SimulatedGroup
from providers.clusterapi._machine_types import CONFIG_MAP, KEY_ANNOTATION
from providers.clusterapi._objects import MACHINE_DEPLOYMENT, MACHINE_POOL, MACHINE_SET, Json
from providers.clusterapi.mock._controller import MachineController
from providers.clusterapi.mock._machine_types import (
    TEMPLATE_KIND,
    TEMPLATE_NAME,
    USUAL_TYPES,
    catalogue_text,
    config_map,
    copied_spec,
    shared_template,
    with_devices,
)
from providers.clusterapi.mock._manifests import GROUP_LABEL, INFRASTRUCTURE, infrastructure_ref
from providers.clusterapi.mock._objects import Kind


class CopyingController(MachineController):
    """Serves a copy once its objects are complete, and collects its MachineSet once it has been deleted."""

    sold: Mapping[str, Json] = USUAL_TYPES
    """By name, the types of its catalogue."""

    def __init__(self, clock: Clock, *, openshift: bool, version: str, kind: str) -> None:
        super().__init__(clock, openshift=openshift, version=version, kind=kind)
        self.creates_groups = kind != MACHINE_POOL
        self.templates = INFRASTRUCTURE.path(TEMPLATE_KIND, self.namespace)
        self.config_maps = f"/api/v1/namespaces/{self.namespace}/configmaps"

    def kinds(self) -> list[Kind]:
        return super().kinds() + ([] if self.api.is_machine_api else [Kind(INFRASTRUCTURE, TEMPLATE_KIND)])

    def stock(self) -> None:
        """Create the catalogue and the shared template, unless they exist."""
        with suppress(Conflict):
            self.objects.post(self.config_maps, config_map(self.api, self.sold))
        if not self.api.is_machine_api:
            with suppress(Conflict):
                self.objects.post(self.templates, shared_template())

    def add_group(self, spec: GroupSpec) -> str:
        """One with devices gets a catalogue of its own, since only a catalogue tells a type's devices."""
        with self.lock:
            if spec.devices and not spec.machine_type:
                text = catalogue_text(self.api, with_devices(spec, self.sold))
                self.objects.patch(f"{self.config_maps}/{CONFIG_MAP}", {"data": {_own_key(spec): text}})
            return super().add_group(spec)

    def cloud_labels(self, spec: GroupSpec) -> dict[str, str]:
        if not spec.machine_type:
            return super().cloud_labels(spec)
        labels = {
            key: value for key, value in super().cloud_labels(spec).items() if "interruptible" not in key
        }
        spot = f"{self.api.group}/interruptible{'-instance' if self.api.is_machine_api else ''}"
        return (
            labels
            | {"node.kubernetes.io/instance-type": spec.machine_type}
            | ({spot: ""} if spec.spot else {})
        )

    def created_parts(self) -> Sequence[str]:
        """Their paths."""
        with self.lock:
            collections = [self.path(self.kind), *([] if self.api.is_machine_api else [self.templates])]
            return [
                f"{path}/{each['metadata']['name']}"
                for path in collections
                for each in self.objects.items(path)
                if _origin(each)
            ]

    def target(self, group_id: str) -> int:
        return super().target(self._known(group_id))

    def group(self, group_id: str) -> SimulatedGroup:
        return super().group(self._known(group_id))

    def _known(self, group_id: str) -> str:
        """The id, once a copy that was made since the controller last ran has been taken up."""
        if group_id not in self.groups:
            self.reconcile()
        return group_id

    def follow(self, resources: dict[str, Json]) -> None:
        for group in [
            each for each in self.groups.values() if each.origin and each.spec.name not in resources
        ]:
            self.drop_group(group.id)
            for kind in (MACHINE_SET, "Machine"):
                for owned in self.objects.items(self.path(kind)):
                    if owned["metadata"].get("labels", {}).get(GROUP_LABEL) == group.spec.name:
                        self.objects.delete(self.path(kind, owned["metadata"]["name"]))
        for name, resource in resources.items():
            if f"{self.kind}/{self.namespace}/{name}" not in self.groups and (origin := _origin(resource)):
                self._take_up(resource, origin)

    def _take_up(self, copy: Json, origin: Origin) -> None:
        template = None
        if ref := copy["spec"]["template"]["spec"].get("infrastructureRef"):
            named = (
                each for each in self.objects.items(self.templates) if each["metadata"]["name"] == ref["name"]
            )
            if (template := next(named, None)) is None:
                return
        pattern = self.groups.get(origin.pattern)
        if pattern and (spec := copied_spec(pattern.spec, copy, template, self.sold)):
            group = self.groups[self.add_created_group(spec, origin)]
            if self.kind == MACHINE_DEPLOYMENT:
                self._add_set(group, copy, 0)

    def _resource(self, spec: GroupSpec, kind: str) -> Json:
        resource = super()._resource(spec, kind)
        if spec.devices:
            resource["metadata"]["annotations"][KEY_ANNOTATION] = _own_key(spec)
        machine = resource["spec"]["template"]["spec"]
        if self.api.is_machine_api:
            machine["providerSpec"]["value"]["kind"] = "AWSMachineProviderConfig"
        elif kind != MACHINE_POOL:
            machine["infrastructureRef"] = infrastructure_ref(self.api, TEMPLATE_KIND, TEMPLATE_NAME)
        return resource


def _own_key(spec: GroupSpec) -> str:
    return f"for-{spec.name}.yaml"


def _origin(body: Json) -> Origin | None:
    annotations = body["metadata"].get("annotations", {})
    return Origin.from_tags(body["metadata"]["name"], annotations) if Origin.NAME_TAG in annotations else None
