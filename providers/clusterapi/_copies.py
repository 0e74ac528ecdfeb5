"""The offerings of one pattern, and the objects that deliver each. No I/O."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import msgspec

from nodegroups import (
    BadConfiguration,
    CapacityType,
    Conflict,
    Declared,
    GroupState,
    NodeTemplate,
    Offering,
    Origin,
)
from providers._common.merge_patch import merged
from providers.clusterapi._api import Api
from providers.clusterapi._copy_metadata import (
    TOPOLOGY,
    ZONE_LABEL,
    describing_annotations,
    machine_labels,
    node_labels,
    object_metadata,
)
from providers.clusterapi._drift import without_boot_images
from providers.clusterapi._group import Group
from providers.clusterapi._machine_types import MachineType, MachineTypes, Patches, Zone, filled
from providers.clusterapi._objects import MACHINE_POOL, Json, Scalable
from providers.clusterapi._platforms import PLATFORMS, Platform
from providers.clusterapi._template import (
    Infrastructure,
    declare,
    declared_node,
    has_readable_taints_and_labels,
    reaches_node,
)

_CAPACITY_TYPES = (CapacityType.ON_DEMAND, CapacityType.SPOT)
_NOT_COPIED = {"paused": None, "rolloutAfter": None, "selector": None}


def pattern_of(source: GroupState[Group] | None) -> Group:
    """Raises `BadConfiguration` if it cannot be copied."""
    if source is None:
        raise BadConfiguration("this provider has no node classes. Name a group as the pool's pattern.")
    api, resource = source.native.api, source.native.resource
    if resource.kind == MACHINE_POOL:
        raise BadConfiguration("a MachinePool is not copied. Name a MachineDeployment as the pattern.")
    if TOPOLOGY + "owned" in resource.metadata.labels:
        raise BadConfiguration(
            "its ClusterClass may delete the bootstrap template that its copies would share. "
            "Name a MachineDeployment outside the topology, with templates of its own, as the pattern."
        )
    if not (api.is_machine_api or resource.spec.template.spec.infrastructure_ref):
        raise BadConfiguration("it has no infrastructureRef. Name a group that has one as the pattern.")
    return source.native


def copy_id(origin: Origin) -> str:
    """A copy has the kind and namespace of its pattern."""
    return f"{origin.pattern.rpartition('/')[0]}/{origin.name}"


@dataclass(frozen=True)
class Copies:
    """All that a pattern's copies are made from. Its methods raise `BadConfiguration`."""

    api: Api
    body: Json
    """The pattern, as the API server gives it."""
    infrastructure: Json | None
    """Likewise its infrastructure template. The Machine API has none."""
    catalogue: MachineTypes
    default_arch: str

    def offerings(self, pool: str, cluster: str) -> list[Offering]:
        return [
            Offering(
                origin=origin,
                template=self._node(origin, kind, zone),
                price=kind.spot_price if origin.capacity_type is CapacityType.SPOT else kind.price,
                labels={"nodegroups/instance-family": _family(kind.name)} | kind.labels,
            )
            for origin, kind, zone in self._choices(pool, cluster)
        ]

    def manifests(self, origin: Origin) -> tuple[Json, Json | None]:
        """The empty group, and its infrastructure template. Raises `Conflict` if it is not offered now."""
        plain = replace(origin, labels=())
        for offered, kind, zone in self._choices(origin.pool, origin.cluster):
            if offered == plain:
                return self._group(origin, kind, zone), self._template(origin, kind, zone)
        raise Conflict(f"{origin.pattern} or its machine types have changed")

    def is_like(self, other: "Copies") -> bool:
        """Whether it has the same offerings, though a size or a status may differ."""
        return self._essence == other._essence

    @cached_property
    def _essence(self) -> tuple[object, ...]:
        resource = self._resource
        return resource.metadata.annotations, resource.spec.template, self._fields, self._own, self.catalogue

    @cached_property
    def _resource(self) -> Scalable:
        return msgspec.convert(self.body, Scalable)

    @cached_property
    def _fields(self) -> Json:
        """What the patches apply to."""
        if self.infrastructure is None:
            fields = self._resource.spec.template.spec.provider_spec.value
        else:
            fields = self.infrastructure.get("spec", {}).get("template", {}).get("spec")
        return fields if isinstance(fields, dict) else {}

    @cached_property
    def _kind(self) -> str:
        return str((self.infrastructure or self._fields).get("kind") or "providerSpec")

    @cached_property
    def _platform(self) -> Platform:
        return PLATFORMS.get(self._kind, Platform())

    @cached_property
    def _patches(self) -> Patches:
        return self._platform.under(self.catalogue.patches)

    @cached_property
    def _own(self) -> Declared:
        """What is known of the pattern's own nodes."""
        status = msgspec.convert((self.infrastructure or {}).get("status", {}), Infrastructure)
        return declared_node(self.api, self._resource, status, self.default_arch)

    @cached_property
    def _is_readable(self) -> bool:
        return has_readable_taints_and_labels(self._resource)

    @cached_property
    def _own_zone(self) -> str:
        domain = self._resource.spec.template.spec.failure_domain
        fields = self._fields | ({"failureDomain": domain} if domain else {})
        return self._own.labels.get(ZONE_LABEL) or self._platform.zone_of(fields)

    def _choices(self, pool: str, cluster: str) -> Iterator[tuple[Origin, MachineType, Zone | None]]:
        """A zone of None is the pattern's own."""
        if not (kinds := list(filter(self._can_run, self.catalogue.types))):
            if self._own.devices:
                raise BadConfiguration(
                    "it has DRA devices, and none of its machine types of that architecture declares any. "
                    "Give `devices` to those that have them."
                )
            raise BadConfiguration(
                "none of its machine types has its architecture and, as it does or does not, GPUs. Add one."
            )
        self._check_patches(kinds)
        pattern = self._resource.id
        for kind, zone in product(kinds, self.catalogue.zones or [None]):
            name = zone.name if zone else self._own_zone
            if kind.zones is not None and name not in kind.zones:
                continue
            for capacity_type in _CAPACITY_TYPES[: 1 if kind.spot_price is None else 2]:
                # Only the user's patches count, so that a change of our defaults rolls no node.
                patches = list(filter(None, _steps(self.catalogue.patches, kind, zone, capacity_type)))
                origin = Origin(
                    cluster=cluster,
                    pool=pool,
                    pattern=pattern,
                    version=_digest([self._version, patches]),
                    machine_type=kind.name,
                    zone=name,
                    capacity_type=capacity_type,
                )
                yield origin, kind, zone

    def _can_run(self, kind: MachineType) -> bool:
        own = self._own
        if kind.arch != own.labels["kubernetes.io/arch"] or bool(kind.devices) != bool(own.devices):
            return False
        if kind.devices:
            return True
        if kind.gpus:
            return kind.gpu_resource in own.resources
        return not any(name.endswith("/gpu") for name in own.resources)

    def _check_patches(self, kinds: list[MachineType]) -> None:
        """A copy that lacked one would buy the pattern's own machine under another name."""
        patches, lack = self._patches, None
        reshaped = [
            key
            for key, value in (patches.type or {}).items()
            if isinstance(value, str) and isinstance(self._fields.get(key), dict)
        ]
        if reshaped or not (patches.type or all(kind.patch for kind in kinds)):
            lack = "a machine type", "patches.type"
        elif not patches.spot and any(kind.spot_price is not None for kind in kinds):
            lack = "spot", "patches.spot"
        for zone in self.catalogue.zones:
            if not self._can_move_to(zone):
                subnet = self._platform.zonal_field
                lack = f"zone {zone.name}", "that zone a patch" + (f" with its {subnet}" if subnet else "")
        if lack:
            raise BadConfiguration(
                f"it is not known how its {self._kind} asks for {lack[0]}. "
                f"In its machine types, give {lack[1]}."
            )

    def _can_move_to(self, zone: Zone) -> bool:
        if zone.name == self._own_zone or zone.domain == self._resource.spec.template.spec.failure_domain:
            return True
        changes, zonal = (self._patches.zone or {}) | zone.patch, self._platform.zonal_field
        if self._fields.get(zonal) and zonal not in changes:
            return False
        return bool(changes) or not self.api.is_machine_api

    @cached_property
    def _version(self) -> str:
        """Of the pattern: under Cluster API what would roll it, and on OpenShift its providerSpec."""
        template = self._resource.spec.template
        spec = template.spec
        parts: list[object] = [sorted((each.key, each.value, each.effect) for each in spec.taints)]
        if self.api.is_machine_api:
            fields = merged(self._fields, {"apiVersion": None, "metadata": None})
            for patch in (self._patches.type, self._patches.on_demand):
                fields = merged(fields, _clearing(patch or {}))
            return _digest([*parts, spec.metadata.labels, without_boot_images(self._resource, fields)])
        references = (spec.infrastructure_ref, spec.bootstrap.config_ref)
        parts += [ref and (ref.kind, ref.name) for ref in references]
        labels = {key: value for key, value in template.metadata.labels.items() if reaches_node(key)}
        launch = spec.version, spec.failure_domain, spec.bootstrap.data_secret_name
        return _digest([*parts, labels, *(each or "" for each in launch)])

    def _patched(self, origin: Origin, kind: MachineType, zone: Zone | None) -> Json:
        fields, words = self._fields, kind.words | (zone.words if zone else {})
        for patch in filter(None, _steps(self._patches, kind, zone, origin.capacity_type)):
            fields = merged(fields, filled(patch, words))
        return fields

    def _template(self, origin: Origin, kind: MachineType, zone: Zone | None) -> Json | None:
        """Without the status, whose capacity is that of the pattern's type."""
        if (old := self.infrastructure) is None:
            return None
        spec = old.get("spec", {})
        template = spec.get("template", {}) | {"spec": self._patched(origin, kind, zone)}
        return {
            "apiVersion": old["apiVersion"],
            "kind": old["kind"],
            "metadata": object_metadata(self.api, self.body, origin),
            "spec": spec | {"template": template},
        }

    def _group(self, origin: Origin, kind: MachineType, zone: Zone | None) -> Json:
        selector, labels = machine_labels(self.api, self._resource, origin.name)
        spec = merged(self.body["spec"], _NOT_COPIED)
        if "rollout" in spec:
            spec = merged(spec, {"rollout": {"after": None}})
            spec = spec if spec["rollout"] else merged(spec, {"rollout": None})
        template = spec.get("template", {})
        machine = template.get("spec", {})

        def relabelled(old: Mapping[str, str]) -> dict[str, str]:
            return node_labels(self.api, old, kind, origin.zone, self._own_zone)

        if self.api.is_machine_api:
            node = machine.get("metadata", {})
            node = node | {"labels": relabelled(node.get("labels", {}))}
            machine = machine | {
                "metadata": node,
                "providerSpec": {"value": self._patched(origin, kind, zone)},
            }
        else:
            where = {"failureDomain": zone.domain} if zone else {}
            machine = merged(machine, {"infrastructureRef": {"name": origin.name}, **where})
        metadata = object_metadata(self.api, self.body, origin)
        declared = relabelled(self._own.labels)
        metadata["annotations"] |= describing_annotations(self.api, self._resource, declared, kind, origin)
        template = template | {"metadata": template.get("metadata", {}) | {"labels": labels}, "spec": machine}
        return {
            "apiVersion": self.body["apiVersion"],
            "kind": self.body["kind"],
            "metadata": metadata,
            "spec": spec | {"replicas": 0, "selector": {"matchLabels": selector}, "template": template},
        }

    def _node(self, origin: Origin, kind: MachineType, zone: Zone | None) -> NodeTemplate:
        """Read from the copy as it will be once that exists, so that the two cannot differ."""
        copy = msgspec.convert(self._group(origin, kind, zone), Scalable)
        _, node = declare(self.api, copy, None, self.default_arch, from_zero=False)
        if node is None or not self._is_readable:
            raise BadConfiguration("a taint or label of it cannot be read. Mend its annotations.")
        return node


def _steps(patches: Patches, kind: MachineType, zone: Zone | None, paid: CapacityType) -> list[Json | None]:
    """The patches for one offering, in the order in which they are applied."""
    moving = [patches.zone, zone.patch] if zone else []
    return [
        patches.type,
        patches.spot if paid is CapacityType.SPOT else patches.on_demand,
        *moving,
        kind.patch,
    ]


def _clearing(patch: Json) -> Json:
    """A patch that removes all that this one sets."""
    return {key: _clearing(value) if isinstance(value, dict) else None for key, value in patch.items()}


def _family(name: str) -> str:
    """m7i of m7i.large, n2 of n2-standard-4, and Dsv5 of Standard_D4s_v5."""
    if azure := re.fullmatch(r"Standard_([A-Z]+)[-0-9]+(.*)", name):
        return azure[1] + azure[2].replace("_", "")
    return re.split(r"[-._]", name)[0]


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]
