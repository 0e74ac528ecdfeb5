"""What a group's next node will be, from its flavor, its image and what is declared about it."""

import re
from contextlib import suppress

from msgspec import Struct

from nodegroups import Clock, CloudError, Declared, NodeTemplate, TtlCache
from providers._common.gcfg import Section
from providers._common.shapes import Shape, node_template
from providers.openstack._api import Api, NotFound
from providers.openstack._magnum import Detail
from providers.openstack._nova import Flavor, Nova
from providers.openstack._settings import UUID, Backend

CINDER_ZONE_LABEL = "topology.cinder.csi.openstack.org/zone"
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
# Operators name PCI aliases freely, and also use them for network cards and disks.
_GPU_ALIAS = re.compile(
    r"gpu|nvidia|tesla|[rg]tx|(?<![a-z0-9])(?:[abhpv][12]00|[tl]4|l40s?|a[134]0)(?![0-9])"
)


class _Image(Struct):
    architecture: str | None = None
    hw_architecture: str | None = None


class _Images(Struct):
    images: list[_Image]


class Templates:
    """The builder of each group's node template, from its flavor and image."""

    def __init__(self, api: Api, nova: Nova, clock: Clock, region: str) -> None:
        self._api, self._nova, self._region = api, nova, region
        self._architectures: TtlCache[str, str] = TtlCache(clock, 6 * 3600, retry=60)

    def build(self, backend: Backend, group: Detail, declared: Declared) -> NodeTemplate | None:
        """None if the flavor, the architecture or a taint is unknown. Doubts go to `declared.warnings`."""
        if declared.lacks_a_taint:
            declared.warnings.append("no template, as one of its taints cannot be read")
            return None
        try:
            flavor = self._nova.flavor(group.flavor_id or "")
        except CloudError as error:
            declared.warnings.append(f"no template, as flavor {group.flavor_id!r} cannot be read: {error}")
            return None
        if not (arch := declared.labels.get("kubernetes.io/arch") or self._architecture(group, declared)):
            return None
        volume = group.label("boot_volume_size")
        disk = (int(volume) if volume.isdecimal() else 0) or flavor.disk
        shape = Shape(
            name=flavor.name,
            cpu=flavor.vcpus,
            memory=flavor.ram * 2**20,
            gpus=_gpus(flavor, declared),
            arch=arch,
            extra={"ephemeral-storage": disk * 2**30} if disk else {},
        )
        labels = {backend.group_label: backend.spell(group.name)}
        if backend is Backend.HEAT:
            labels["magnum.openstack.org/role"] = group.role
        elif backend is Backend.CLUSTER_API:
            labels[f"node-role.kubernetes.io/{group.role}"] = ""
        zone = declared.labels.get("topology.kubernetes.io/zone") or group.label("availability_zone")
        zones = [zone] if zone else []
        return declared.apply(
            node_template(
                shape, region=self._region, zones=zones, zone_labels=[CINDER_ZONE_LABEL], labels=labels
            )
        )

    def _architecture(self, group: Detail, declared: Declared) -> str | None:
        image = group.image_id or ""
        try:
            return self._architectures.get(image, lambda: self._read_architecture(image))
        except CloudError as error:
            declared.warnings.append(
                f"no template, as image {image!r} cannot be read; "
                f'declare the label kubernetes.io/arch under [NodeGroup "{group.name}"] in --cloud-config '
                f"({error})"
            )
            return None

    def _read_architecture(self, id_or_name: str) -> str:
        images = []
        if UUID.fullmatch(id_or_name):
            with suppress(NotFound):
                images = [self._api.get("Glance", f"/images/{id_or_name}", _Image)]
        else:
            images = self._api.get("Glance", "/images", _Images, query={"name": id_or_name}).images
        if not images:
            raise NotFound("Glance has no such image")
        found = (images[0].hw_architecture or images[0].architecture or "x86_64").lower()
        return _ARCHITECTURES.get(found, found)


def read_declared(group: Detail, section: Section | None) -> Declared:
    """Magnum's `node_labels` and `node_taints`, then the group's labels, then the cloud config."""
    declared = Declared.from_tags({key: group.label(key) for key in group.labels or ()})
    declared.labels = (group.node_labels or {}) | declared.labels
    tagged, declared.taints = declared.taints, []
    native = [f"{t.get('key')}={t.get('value') or ''}:{t.get('effect')}" for t in group.node_taints or ()]
    declared.add_taints(",".join([*native, *map(str, tagged)]), source="node_taints")
    for key, values in section.values.items() if section else ():
        source = f'{key} of [NodeGroup "{group.name}"]'
        for value in values:
            if key == "labels":
                declared.add_labels(value, source=source)
            elif key == "taints":
                declared.add_taints(value, source=source)
            elif key == "resources":
                for name, _, amount in (item.partition("=") for item in value.split(",") if item.strip()):
                    declared.add_resource(name.strip(), amount, source=source)
            elif key == "devices":
                declared.add_devices(value, source=source)
            elif key == "hourly-price":
                declared.add_price(value, source=source)
            else:
                declared.add_option(key.replace("-", ""), value, source=source)
    return declared


def _gpus(flavor: Flavor, declared: Declared) -> int:
    counts = [flavor.extra_specs.get("resources:VGPU", "0")]
    for device in filter(None, flavor.extra_specs.get("pci_passthrough:alias", "").split(",")):
        alias, _, count = device.strip().partition(":")
        if "nvidia.com/gpu" in declared.resources:
            break
        if _GPU_ALIAS.search(alias.lower()):
            counts.append(count or "1")
        else:
            declared.warnings.append(
                f"PCI alias {alias!r} of flavor {flavor.name} is not counted as a GPU; "
                "declare the resource nvidia.com/gpu, as 0 if it is none"
            )
    return sum(int(count) for count in counts if count.strip().isdecimal())
