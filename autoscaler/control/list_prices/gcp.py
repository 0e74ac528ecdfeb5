"""Compute Engine's rates in us-central1. docs/config.md credits their sources."""

import re
from collections.abc import Iterator

from autoscaler.control.list_prices.price_list import Current, Family, PriceList, Size, by_region

_USUAL: dict[str, float] = {"highcpu": 2, "standard": 4, "highmem": 8}
_OLDER = _USUAL | {"highcpu": 1}
# The rates of a core and of a GiB, and each shape's GiB for a core.
_SERIES: dict[str, tuple[float, float, dict[str, float]]] = {
    "c2": (0.03398, 0.00455, _USUAL),
    "c2d": (0.02956, 0.00396, _USUAL),
    "c3": (0.03465, 0.00394, _USUAL),
    "c3d": (0.02956, 0.00396, _USUAL),
    "c4": (0.03465, 0.00394, {"highcpu": 2, "standard": 3.75, "highmem": 7.75}),
    "c4a": (0.03086, 0.00351, _USUAL),
    "c4d": (0.0327, 0.00375, {"highcpu": 1.875, "standard": 3.875, "highmem": 7.875}),
    "c4n": (0.05544, 0.0063, {"highcpu": 2, "standard": 3.75, "highmem": 7.75}),
    "e2": (0.02181, 0.00292, _OLDER),
    "h3": (0.04411, 0.00296, _USUAL),
    "m1": (0.0348, 0.0051, {"megamem": 14.93, "ultramem": 24.03}),
    "m3": (0.0348, 0.0051, {"megamem": 15.25, "ultramem": 30.5}),
    "m4": (0.01828, 0.00457, {"megamem": 13.29, "hypermem": 15.5, "ultramem": 26.57}),
    "n1": (0.03161, 0.00424, {"highcpu": 0.9, "standard": 3.75, "highmem": 6.5}),
    "n2": (0.03161, 0.00424, _OLDER),
    "n2d": (0.0275, 0.00369, _OLDER),
    "n4": (0.03119, 0.00354, _USUAL),
    "n4a": (0.02646, 0.00301, _USUAL),
    "n4d": (0.02911, 0.00331, _USUAL),
    "t2a": (0.0249, 0.0034, _USUAL),
    "t2d": (0.0275, 0.00369, _USUAL),
    "z3": (0.04965, 0.00666, _USUAL),
}
_CUSTOM = 1.05
_LOCAL_SSD = {"c3": 0.0075, "c3d": 0.0035, "c4": 0.0137, "c4a": 0.0116, "c4d": 0.0077, "z3": 0.03}  # a core
# The cores of E2's shared-core sizes that are paid for.
_SHARED = {"micro": 0.25, "small": 0.5, "medium": 1}
_WITH_GPUS = {
    "a2-highgpu": Family(0, 85 / 12, 3.673, "a100", {12: 1, 24: 2, 48: 4, 96: 8}),
    "a2-megagpu": Family(0, 85 / 6, 3.484, "a100", {96: 16}),
    "a2-ultragpu": Family(0, 85 / 6, 5.069, "a100-80gb", {12: 1, 24: 2, 48: 4, 96: 8}),
    "a3-highgpu": Family(0, 9, 11.06, "h100", {26: 1, 52: 2, 104: 4, 208: 8}),
    "g2-standard": Family(0.0367, 4, 0.56, "l4", {4: 1, 8: 1, 12: 1, 16: 1, 24: 2, 32: 1, 48: 4, 96: 8}),
    "g4-standard": Family(0.09375, 3.75, 0, "rtx-pro-6000", {48: 1, 96: 2, 192: 4, 384: 8}),
}
_PREDEFINED = re.compile(r"(\w+)-([a-z]+)-([0-9]{1,4})(g?)(-[a-z]*lssd)?(?:-metal)?")
_CUSTOM_SHAPE = re.compile(r"(?:(\w+)-)?custom-([1-9][0-9]{0,2}|micro|small|medium)-([0-9]{1,7})(?:-ext)?")
_CURRENT = {
    "c4": (4, 8, 16, 32, 48),
    "c4a": (2, 4, 8, 16, 32, 48, 64),
    "e2": (2, 4, 8, 16),
    "n2": (2, 4, 8, 16, 32, 48, 64),
    "n2d": (2, 4, 8, 16, 32, 48, 64),
    "n4": (2, 4, 8, 16, 32, 48, 64),
}
_REGIONS = {
    1: "us-central1 us-east1 us-east5 us-west1",
    1.05: "asia-southeast3 europe-north2",
    1.06: "us-east4",
    1.07: "europe-west4",
    1.1: "africa-south1 europe-north1 europe-west1 me-west1 northamerica-northeast1 northamerica-northeast2 "
    "northamerica-south1",
    1.12: "asia-south1 us-west4",
    1.17: "asia-east1 europe-southwest1 europe-west8 europe-west9 us-south1",
    1.2: "asia-south2 europe-central2 europe-west2 europe-west3 us-west2 us-west3",
    1.23: "asia-southeast1 me-central1",
    1.3: "asia-northeast1 asia-northeast2 asia-northeast3 australia-southeast1 australia-southeast2 "
    "europe-west6 europe-west10 europe-west12",
    1.34: "asia-southeast2",
    1.41: "asia-east2 southamerica-west1",
    1.59: "me-central2 southamerica-east1",
}


def _size_of(name: str) -> Size | None:
    if name.startswith("e2-") and name[3:] in _SHARED:
        return _of_series("e2", _SHARED[name[3:]], 4)
    if custom := _CUSTOM_SHAPE.fullmatch(name):
        cores = _SHARED.get(custom[2]) or int(custom[2])
        return _of_series(custom[1] or "n1", cores, int(custom[3]) / 1024 / cores, premium=_CUSTOM)
    if not (parts := _PREDEFINED.fullmatch(name)):
        return None
    series, shape, number, counts_gpus, has_ssd = parts.groups()
    if family := _WITH_GPUS.get(f"{series}-{shape}"):
        if not counts_gpus:
            return Size(family, int(number))
        return next((Size(family, cores) for cores, gpus in family.gpus.items() if gpus == int(number)), None)
    if series not in _SERIES or not (gib := _SERIES[series][2].get(shape)):
        return None
    return _of_series(series, int(number), gib, disks=_LOCAL_SSD.get(series, 0) if has_ssd else 0)


def _of_series(series: str, cores: float, gib: float, *, premium: float = 1, disks: float = 0) -> Size | None:
    if series not in _SERIES:
        return None
    core_rate, gib_rate, _ = _SERIES[series]
    return Size(Family((core_rate + gib * gib_rate) * premium + disks, gib), cores)


def _current() -> Iterator[Current]:
    for series, sizes in _CURRENT.items():
        yield from (Current(f"{series}-{shape}-{n}", series == "c4a") for shape in _USUAL for n in sizes)
    for name, family in _WITH_GPUS.items():
        sizes_named = (f"{gpus}g" if name[0] == "a" else cores for cores, gpus in family.gpus.items())
        yield from (Current(f"{name}-{size}") for size in sizes_named)


GCP = PriceList(
    "Google Cloud's list prices of August 2026", "gce", _size_of, _current, by_region(_REGIONS), spot=0.35
)
