"""The kinds of `resource.k8s.io/v1` that we watch. A cluster before 1.34 serves none of them."""

from operator import attrgetter

from autoscaler.cluster.devices import wire
from autoscaler.cluster.devices.claims import decode_claim, decode_class, decode_template
from autoscaler.cluster.devices.slices import decode_slice
from autoscaler.cluster.kind import Kind
from autoscaler.cluster.snapshot import Snapshot

_API = "/apis/resource.k8s.io/v1"

DEVICE_KINDS = (
    Kind(
        "DeviceClass",
        f"{_API}/deviceclasses",
        wire.DeviceClass,
        attrgetter("devices.classes"),
        decode_class,
        Snapshot.set_device_class,
        optional=True,
    ),
    Kind(
        "ResourceSlice",
        f"{_API}/resourceslices",
        wire.ResourceSlice,
        attrgetter("devices.slices"),
        lambda item: decode_slice(item.spec),
        lambda snapshot, name, new: snapshot.devices.set_slice(name, new),
        optional=True,
    ),
    Kind(
        "ResourceClaim",
        f"{_API}/resourceclaims",
        wire.ResourceClaim,
        attrgetter("devices.claims"),
        decode_claim,
        optional=True,
    ),
    Kind(
        "ResourceClaimTemplate",
        f"{_API}/resourceclaimtemplates",
        wire.ResourceClaimTemplate,
        attrgetter("devices.templates"),
        decode_template,
        optional=True,
    ),
)
