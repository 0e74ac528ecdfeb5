"""What a group's next node will be, from its flavor, its image and what is declared about it."""

import re
from collections.abc import Mapping
from contextlib import suppress

from msgspec import Struct

from nodegroups import Clock, CloudError, Declared, NodeTemplate, TtlCache
from providers._common.gcfg import Section
from providers._common.shapes import Shape, node_template
from providers.openstack._api import Api, NotFound
from providers.openstack._flavors import ARCHITECTURES
from providers.openstack._magnum import Detail, Labels
from providers.openstack._nova import Flavor, Nova
from providers.openstack._settings import UUID, Backend

CINDER_ZONE_LABEL = "topology.cinder.csi.openstack.org/zone"
GPU = "nvidia.com/gpu"
# A created group's flavor has the same devices as its pattern's, so what is declared of those holds for it.
_SHARED_RESOURCES = ("pods", GPU)
_OF_THE_FLAVOR = re.compile(
    r"nodegroups[/_]hourly-price$|[/_]instance-[a-z]+$|node-template[/_]resources[/_](?!pods$|nvidia.com[/_]gpu$)",
    re.IGNORECASE,
)
# Operators name PCI aliases freely, and also use them for network cards and disks.
_GPU_ALIAS = re.compile(
    r"gpu|nvidia|tesla|[rg]tx|(?<![a-z0-9])(?:[abhpv][12]00|[tl]4|l40s?|a[134]0)(?![0-9])"
)


class Image(Struct):
    """One of Glance's images."""

    architecture: str | None = None
    hw_architecture: str | None = None
    min_ram: int = 0
    min_disk: int = 0
    virtual_size: int | None = None


class _Images(Struct):
    images: list[Image]


class Templates:
    """The builder of each group's node template, from its flavor and image."""

    def __init__(self, api: Api, nova: Nova, clock: Clock, region: str) -> None:
        self._api, self._nova, self._region = api, nova, region
        self._images: TtlCache[str, Image] = TtlCache(clock, 6 * 3600, retry=60)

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
        disk = boot_volume_size(group.labels) or flavor.disk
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

    def image(self, group: Detail) -> Image:
        return self._images.get(group.image_id or "", lambda: self._read_image(group.image_id or ""))

    def _architecture(self, group: Detail, declared: Declared) -> str | None:
        try:
            image = self.image(group)
        except CloudError as error:
            declared.warnings.append(
                f"no template, as image {group.image_id or ''!r} cannot be read; "
                f'declare the label kubernetes.io/arch under [NodeGroup "{_section_name(group)}"] '
                f"in --cloud-config ({error})"
            )
            return None
        found = (image.hw_architecture or image.architecture or "x86_64").lower()
        return ARCHITECTURES.get(found, found)

    def _read_image(self, id_or_name: str) -> Image:
        images = []
        if UUID.fullmatch(id_or_name):
            with suppress(NotFound):
                images = [self._api.get("Glance", f"/images/{id_or_name}", Image)]
        else:
            images = self._api.get("Glance", "/images", _Images, query={"name": id_or_name}).images
        if not images:
            raise NotFound("Glance has no such image")
        return images[0]


def boot_volume_size(labels: Labels | None) -> int:
    size = str((labels or {}).get("boot_volume_size"))
    return int(size) if size.isdecimal() else 0


def is_of_the_flavor(key: str) -> bool:
    """Whether a label of a group or of its nodes would be untrue with another flavor."""
    return _OF_THE_FLAVOR.search(key) is not None


def read_declared(group: Detail, sections: Mapping[str, Section]) -> Declared:
    """Magnum's `node_labels` and `node_taints`, then the group's labels, then the cloud config.

    A created group takes its pattern's section, apart from what that says of the flavor.
    """
    declared = _read_declared(group, sections.get(_section_name(group)))
    if group.origin:
        declared.price = None
        declared.resources = {name: n for name, n in declared.resources.items() if name in _SHARED_RESOURCES}
        declared.labels = {key: value for key, value in declared.labels.items() if not is_of_the_flavor(key)}
    return declared


def _section_name(group: Detail) -> str:
    return origin.pattern.rpartition("-")[0] if (origin := group.origin) else group.name


def _read_declared(group: Detail, section: Section | None) -> Declared:
    declared = Declared.from_tags({key: group.label(key) for key in group.labels or ()})
    declared.labels = (group.node_labels or {}) | declared.labels
    tagged, declared.taints = declared.taints, []
    native = [f"{t.get('key')}={t.get('value') or ''}:{t.get('effect')}" for t in group.node_taints or ()]
    declared.add_taints(",".join([*native, *map(str, tagged)]), source="node_taints")
    for key, values in section.values.items() if section else ():
        source = f'{key} of [NodeGroup "{_section_name(group)}"]'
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
    specs = flavor.extra_specs or {}
    counts = [specs.get("resources:VGPU", "0")]
    for device in filter(None, specs.get("pci_passthrough:alias", "").split(",")):
        alias, _, count = device.strip().partition(":")
        if GPU in declared.resources:
            break
        if _GPU_ALIAS.search(alias.lower()):
            counts.append(count or "1")
        else:
            declared.warnings.append(
                f"PCI alias {alias!r} of flavor {flavor.name} is not counted as a GPU; "
                "declare the resource nvidia.com/gpu, as 0 if it is none"
            )
    return sum(int(count) for count in counts if count.strip().isdecimal())
