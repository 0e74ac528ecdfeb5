"""A pattern's offerings, and the node group that would deliver each: its copy with another flavor."""

import hashlib
import json
import math
import re
from dataclasses import replace

from msgspec import structs

from nodegroups import BadConfiguration, CloudError, Declared, NodeTemplate, Offering, Origin
from providers.openstack._flavors import Needs, devices
from providers.openstack._magnum import Cluster, Detail
from providers.openstack._nova import Flavor, Nova
from providers.openstack._settings import Backend, Settings
from providers.openstack._template import GPU, Templates, boot_volume_size, is_of_the_flavor, read_declared

_FAMILY = re.compile(r"[A-Za-z0-9]{1,63}")
# GiB. A node keeps the images of its containers beside its own.
_LEAST_DISK = 20


class Copies:
    """The node groups that can be made from a pattern."""

    def __init__(self, nova: Nova, templates: Templates, settings: Settings) -> None:
        self._nova, self._templates, self._settings = nova, templates, settings

    def offerings(self, pool: str, like: Detail, cluster: Cluster, backend: Backend) -> list[Offering]:
        declared = read_declared(like, self._settings.sections)
        if (own := self._templates.build(backend, like, declared)) is None:
            raise CloudError(f"it has {declared.warnings[-1]}")
        needs, offerings = self._needs(like, cluster, own, declared), []
        common = Origin(
            cluster=self._settings.cluster,
            pool=pool,
            pattern=like.id,
            version=version(like, backend),
            machine_type="",
            zone="".join(own.zones),
        )
        for flavor in filter(needs.are_met_by, self._nova.flavors()):
            origin = replace(common, machine_type=flavor.name)
            group = copy(like, origin, flavor)
            if template := self._templates.build(
                backend, group, read_declared(group, self._settings.sections)
            ):
                family = _FAMILY.match(flavor.name)
                labels = {"nodegroups/instance-family": family[0]} if family else {}
                offerings.append(Offering(origin=origin, template=template, labels=labels))
        return offerings

    def _needs(self, like: Detail, cluster: Cluster, node: NodeTemplate, declared: Declared) -> Needs:
        flavor = self._nova.flavor(like.flavor_id or "")
        by_hand = GPU in declared.resources or bool(declared.devices)
        if flavor.extra_specs is None:
            raise BadConfiguration(
                "Nova hides the flavors' extra specs, so those with GPUs cannot be told. "
                "Have the policy os_compute_api:os-flavor-extra-specs:index opened, or use groups that exist."
            )
        if (declared.resources.get(GPU) or declared.devices) and not devices(flavor):
            raise BadConfiguration(
                f"it declares GPUs or devices that flavor {flavor.name} does not show, so other flavors "
                "may lack them. Name another pattern."
            )
        try:
            image = self._templates.image(like)
            ram, disk = image.min_ram, max(image.min_disk, math.ceil((image.virtual_size or 0) / 2**30))
            disk = max(disk, _LEAST_DISK) if disk else flavor.disk
        except CloudError:  # its architecture is declared
            ram, disk = flavor.ram, flavor.disk
        if boot_volume_size(like.labels):
            # Magnum's API goes by the cluster's label when it refuses a flavor that has no disk.
            disk = 0 if boot_volume_size(cluster.labels) else 1
        return Needs(flavor, node.labels["kubernetes.io/arch"], ram, min(disk, flavor.disk), by_hand)


def copy(like: Detail, origin: Origin, flavor: Flavor) -> Detail:
    """The empty group of an origin. It has no maximum, so that discovery by role passes it over."""
    labels = {key: like.label(key) for key in like.labels or () if not is_of_the_flavor(key)}
    return structs.replace(
        like,
        name=origin.name,
        flavor_id=flavor.id,
        node_count=0,
        min_node_count=0,
        max_node_count=None,
        is_default=False,
        labels={**labels, **origin.tags()},
        node_labels={
            key: value for key, value in (like.node_labels or {}).items() if not is_of_the_flavor(key)
        },
    )


def version(like: Detail, backend: Backend) -> str:
    labels = {key: like.label(key) for key in like.labels or () if not is_of_the_flavor(key)}
    image = like.image_id
    if backend is Backend.CLUSTER_API:  # its upgrade changes these in every group, and rolls ours too
        image, labels = None, labels | {"kube_tag": ""}
    launched = [
        image,
        labels,
        like.role,
        like.docker_volume_size,
        like.node_labels or {},
        like.node_taints or [],
    ]
    return hashlib.sha256(json.dumps(launched, sort_keys=True).encode()).hexdigest()[:12]
