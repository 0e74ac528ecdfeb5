"""The node that a scale set's next machine will become."""

import re
from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction
from functools import partial

from nodegroups import Clock, CloudError, Declared, Denied, NodeTemplate, Taint, TtlCache
from providers._common.shapes import Shape, node_template, smallest
from providers.azure._api import Compute
from providers.azure._failures import Unsupported
from providers.azure._sizes import Unlisted, shape_of
from providers.azure._wire import ResourceSku, ScaleSet

_AKS = "kubernetes.azure.com/"
_DISK_DRIVER = "disk.csi.azure.com"
_DISK_ZONE = "topology.disk.csi.azure.com/zone"
_SPOT = Taint(_AKS + "scalesetpriority", "spot", "NoSchedule")

GPU_LABEL = _AKS + "accelerator"
BALANCING_IGNORED_LABELS = (
    "agentpool",
    "aks-managed-poolName",
    "aksEngineVersion",
    "creationSource",
    "poolName",
    "resourceNameSuffix",
    _AKS + "agentpool",
    _AKS + "consolidated-additional-properties",
    _AKS + "node-image-version",
    _DISK_ZONE,
)

_OLD_KEYS = {
    "kubernetes.io/arch": "beta.kubernetes.io/arch",
    "kubernetes.io/os": "beta.kubernetes.io/os",
    "node.kubernetes.io/instance-type": "beta.kubernetes.io/instance-type",
    "topology.kubernetes.io/region": "failure-domain.beta.kubernetes.io/region",
    "topology.kubernetes.io/zone": "failure-domain.beta.kubernetes.io/zone",
}
_LABEL_TEXT = re.compile(r"([A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?)?", re.ASCII)
_OWN_TAG = re.compile(
    r"min$|max$|cluster-autoscaler-|k8s\.io_cluster-autoscaler_|nodegroups_|nodegroups-origin-|aks-managed-"
)
_DAY = 86400


class Templates:
    """The builder of each scale set's node template, from its sizes and tags."""

    def __init__(self, compute: Compute, clock: Clock, *, predict_labels: bool) -> None:
        self._compute, self._predict_labels = compute, predict_labels
        self._catalogues = TtlCache[tuple[str, str], dict[str, ResourceSku]](clock, _DAY, retry=60)
        self.failure: CloudError | None = None
        """Why the catalogue cannot be read, while tags stand in for it."""

    def build(self, scale_set: ScaleSet, declared: Declared, *, fetch: bool) -> NodeTemplate | None:
        """None if it cannot be read in full; the cause is added to `declared.warnings`.

        Without `fetch` it makes no call, and goes by the catalogue as it was last read.
        """
        if declared.lacks_a_taint:
            declared.warnings.append("no template, as one of its taints cannot be read")
            return None
        names = scale_set.sizes
        try:
            skus = [self.find(scale_set.location, name, fetch=fetch) for name in names]
            shape = smallest([shape_of(name, sku) for name, sku in zip(names, skus, strict=True)])
            disks = min(sku.amount("MaxDataDiskCount") for sku in skus)
        except (Unlisted, Denied, Unsupported) as error:
            if not {"cpu", "memory"} <= declared.resources.keys():
                declared.warnings.append(f"no template, unless tags declare its cpu and memory: {error}")
                return None
            if not isinstance(error, Unlisted):
                self.failure = self.failure or error
            shape, disks = (
                Shape(name=names[0] if len(names) == 1 else "", cpu=0, memory=0, arch=""),
                Fraction(),
            )
        except CloudError as error:  # it will pass, and tags may leave out its GPUs or its attach limit
            declared.warnings.append(f"no template for now: {error}")
            return None
        return declared.apply(self._node(scale_set, shape, int(disks)))

    def sizes(self, location: str) -> Mapping[str, ResourceSku]:
        """The catalogue, by name in lower case."""
        return self._catalogues.get((location, ""), lambda: self._load(location))

    def _load(self, location: str) -> dict[str, ResourceSku]:
        sizes = self._compute.sizes(location)
        self.failure = None
        return {sku.name.casefold(): sku for sku in sizes if sku.resource_type == "virtualMachines"}

    def find(self, location: str, name: str, *, fetch: bool) -> ResourceSku:
        load = partial(self._load, location)
        key = name.casefold()
        for reason in ("", key):  # a size that is newer than the catalogue gets one more load
            entry = location, reason
            sizes = self._catalogues.get(entry, load) if fetch else self._catalogues.peek(entry)
            if isinstance(sizes, CloudError):
                raise type(sizes)(str(sizes))
            if sizes is None:
                raise CloudError(f"size {name} has not been looked up yet")
            if sku := sizes.get(key) or sizes.get(key.replace("_promo", "")):
                return sku
        raise Unlisted(f"Azure lists no size {name!r} in {location}")

    def _node(self, scale_set: ScaleSet, shape: Shape, disks: int) -> NodeTemplate:
        region, storage = scale_set.region, scale_set.profile.storage_profile
        disk = storage.os_disk
        if disk and disk.disk_size_gb:
            shape = replace(shape, extra={**shape.extra, "ephemeral-storage": disk.disk_size_gb * 2**30})
        node = node_template(
            shape,
            region=region,
            zones=[f"{region}-{zone}" for zone in sorted(scale_set.zones)] or ["0"],
            os="windows" if scale_set.windows else "linux",
            zone_labels=[_DISK_ZONE],
            labels={} if scale_set.zones else {_DISK_ZONE: ""},
            spot=scale_set.spot,
            attach_limits={_DISK_DRIVER: max(0, disks - len(storage.data_disks))} if disks else None,
        )
        labels = {
            **_tag_labels(scale_set),
            **node.labels,
            **{old: node.labels[key] for key, old in _OLD_KEYS.items() if key in node.labels},
            **(_aks_labels(scale_set, shape) if self._predict_labels else {}),
        }
        return replace(node, labels=labels, taints=(_SPOT,) if _is_aks_spot(scale_set) else ())


def _tag_labels(scale_set: ScaleSet) -> dict[str, str]:
    """The Cluster Autoscaler takes every tag for a label; these are the ones that a node could have."""
    return {
        key: value
        for key, value in scale_set.tags.items()
        if _LABEL_TEXT.fullmatch(key) and _LABEL_TEXT.fullmatch(value) and not _OWN_TAG.match(key)
    }


def _aks_labels(scale_set: ScaleSet, shape: Shape) -> dict[str, str]:
    disk = scale_set.profile.storage_profile.os_disk
    predicted = {
        "agentpool": scale_set.tags.get("aks-managed-poolName") or scale_set.tags.get("poolName"),
        "accelerator": shape.gpu_type,
    }
    if disk:
        predicted["storageprofile"] = "managed" if disk.diff_disk_settings is None else "ephemeral"
        predicted["storagetier"] = disk.managed_disk.storage_account_type
    labels = {prefix + key: value for key, value in predicted.items() if value for prefix in ("", _AKS)}
    return labels | ({_SPOT.key: _SPOT.value} if _is_aks_spot(scale_set) else {})


def _is_aks_spot(scale_set: ScaleSet) -> bool:
    return scale_set.spot and scale_set.aks
