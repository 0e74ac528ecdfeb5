"""EC2's rates in us-east-1. docs/config.md credits their sources."""

import re
from collections.abc import Iterator

from autoscaler.control.list_prices.price_list import Current, Family, PriceList, Size, by_region

# By generation and options, the rate of a core in the families c, m and r.
_GENERAL = {
    "4": (0.0498, 0.05, 0.0665),
    "5": (0.0425, 0.048, 0.063),
    "5a": (0.0385, 0.043, 0.0565),
    "5ad": (0.043, 0.0515, 0.0655),
    "5d": (0.048, 0.0565, 0.072),
    "5dn": (None, 0.068, 0.0835),
    "5n": (0.054, 0.0595, 0.0745),
    "6a": (0.03825, 0.0432, 0.0567),
    "6g": (0.034, 0.0385, 0.0504),
    "6gd": (0.0384, 0.0452, 0.0576),
    "6i": (0.0425, 0.048, 0.063),
    "6id": (0.0504, 0.0593, 0.0756),
    "6idn": (None, 0.0796, 0.0977),
    "6in": (0.0567, 0.0696, 0.0872),
    "7a": (0.0513, 0.058, 0.0761),
    "7g": (0.0362, 0.0408, 0.0536),
    "7gd": (0.0454, 0.0534, 0.068),
    "7i": (0.0446, 0.0504, 0.0662),
    "7i-flex": (0.0424, 0.0479, None),
    "8a": (0.0539, 0.0609, 0.0799),
    "8g": (0.0399, 0.0449, 0.0589),
    "8gd": (0.049, 0.0577, 0.0735),
    "8i": (0.0469, 0.0529, 0.0695),
    "8i-flex": (0.0445, 0.0503, 0.066),
    "8id": (0.0554, 0.0653, 0.0832),
    **dict.fromkeys(("8gb", "8gn"), (0.0592, 0.0727, 0.0911)),
    **dict.fromkeys(("8ib", "8in"), (0.068, 0.0835, 0.1046)),
    **dict.fromkeys(("8idb", "8idn"), (None, 0.0955, 0.1172)),
    "8ine": (0.0851, 0.1044, None),
    "9g": (0.0435, 0.0489, None),
    "9gd": (0.0534, 0.0629, None),
}
_SPECIAL = {
    "a1": 0.0255,
    "c6gn": 0.0432,
    "c7gn": 0.0624,
    "m5zn": 0.0826,
    "m8azn": 0.1032,
    "z1d": 0.093,
    "r5b": 0.0745,
    "r7iz": 0.093,
    "d2": 0.1725,
    "d3": 0.1249,
    "d3en": 0.1314,
    "h1": 0.0585,
    "i3": 0.078,
    "i3en": 0.113,
    "i4g": 0.0772,
    "i4i": 0.0858,
    "i7i": 0.0944,
    "i7ie": 0.1299,
    "i8g": 0.0858,
    "i8ge": 0.1186,
    "im4gn": 0.0909,
    "is4gen": 0.1441,
    "x1": 0.1042,
    "x1e": 0.2085,
    "x2gd": 0.0835,
    "x2idn": 0.1042,
    "x2iedn": 0.2084,
    "x2iezn": 0.2085,
    "x8g": 0.0977,
    "x8i": 0.1094,
    "inf1": 0.049,
    "trn1": 0.168,
    "trn1n": 0.1936,
    "g6f": 0.0594,
    "gr6f": 0.0666,
}
_BURSTABLE = {"t2": 0.0464, "t3": 0.0416, "t3a": 0.0376, "t4g": 0.0336}
_G_SIZES = {4: 1, 8: 1, 16: 1, 32: 1, 48: 4, 64: 1, 96: 4, 192: 8}
_G7_SIZES = {8: 1, 16: 1, 32: 1, 48: 2, 96: 4, 192: 8}
_FAMILIES = {
    **{
        letter + rest: Family(rate, gib)
        for rest, rates in _GENERAL.items()
        for letter, gib, rate in zip("cmr", (2, 4, 8), rates, strict=True)
        if rate
    },
    **{name: Family(rate) for name, rate in _SPECIAL.items()},
    **{name: Family(rate, windows=0.014) for name, rate in _BURSTABLE.items()},
    "g4ad": Family(0.0407, 4, 0.216, "v520", {4: 1, 8: 1, 16: 1, 32: 2, 64: 4}),
    "g4dn": Family(0.06, 4, 0.28, "t4", _G_SIZES | {96: 8}),
    "g5": Family(0.0515, 4, 0.8, "a10g", _G_SIZES),
    "g5g": Family(0.034, 2, 0.284, "t4g", {4: 1, 8: 1, 16: 1, 32: 1, 64: 2}),
    "g6": Family(0.0432, 4, 0.632, "l4", _G_SIZES),
    "g6e": Family(0.0953, 8, 1.48, "l40s", _G_SIZES),
    "gr6": Family(0.0567, 8, 0.632, "l4", _G_SIZES),
    "g7": Family(0.0653, 4, 1.998, "rtx-pro-4500", _G7_SIZES),
    "g7e": Family(0.075, 8, 2.62, "rtx-pro-6000", _G7_SIZES),
    "inf2": Family(0.037, 4, 0.59, "inferentia2", {4: 1, 32: 1, 96: 6, 192: 12}),
    "p3": Family(0, 7.625, 3.06, "v100", {8: 1, 32: 4, 64: 8}),
    "p3dn": Family(0, 8, 3.9, "v100", {96: 8}),
    "p4d": Family(0, 12, 2.745, "a100", {96: 8}),
    "p4de": Family(0, 12, 3.431, "a100-80gb", {96: 8}),
    "p5": Family(0, 32 / 3, 6.88, "h100", {16: 1, 192: 8}),
    "p5en": Family(0, 32 / 3, 7.912, "h200", {192: 8}),
    "p6-b200": Family(0, 32 / 3, 14.24, "b200", {192: 8}),
    "p6-b300": Family(0, 64 / 3, 17.8, "b300", {192: 8}),
}
_SMALL = {"nano": 0.125, "micro": 0.25, "small": 0.5, "medium": 1, "large": 2, "xlarge": 4}
_LARGE = re.compile(r"([0-9]{1,3})xlarge|metal-([0-9]{1,3})xl")
# The cores of the size `metal`, by how the family's name goes on after its first letter.
_METAL = {"5zn": 48, "5g": 64, "5": 96, "4dn": 96, "6a": 192, "6i": 128, "6g": 64, "7g": 64, "4i": 128}
# By cores, how many pods the network interfaces allow without prefix delegation.
_PODS = {2: 29, 4: 58, 8: 58, 16: 234, 32: 234, 48: 234, 64: 737}
_GPU_PODS = {
    "g4dn": {4: 29, 8: 29, 16: 29, 32: 58, 48: 234, 64: 58},
    "g5": {4: 58, 8: 58, 16: 234, 32: 234, 48: 737, 64: 234, 96: 737, 192: 345},
    "g6": {4: 58, 8: 58, 16: 234, 32: 234, 48: 234, 64: 737, 96: 737, 192: 737},
    "g6e": {4: 58, 8: 58, 16: 234, 32: 234, 48: 292, 64: 737, 96: 492, 192: 492},
    "p4d": {96: 737},
    "p4de": {96: 737},
    "p5": {192: 100},
}
_REGIONS = {
    1: "us-east-1 us-east-2 us-west-2",
    1.06: "ap-south-1 eu-north-1",
    1.11: "ca-central-1 eu-south-2 eu-west-1",
    1.17: "eu-south-1 eu-west-2 eu-west-3 us-west-1",
    1.2: "eu-central-1 us-gov-east-1 us-gov-west-1",
    1.23: "ap-northeast-2 me-central-1 me-south-1",
    1.25: "ap-southeast-1 ap-southeast-2 ap-southeast-3 ap-southeast-4",
    1.29: "ap-northeast-1 ap-northeast-3",
    1.32: "af-south-1",
    1.38: "ap-east-1",
    1.59: "sa-east-1",  # not in the sources; as the other two clouds charge in São Paulo
}


def _size_of(name: str) -> Size | None:
    prefix, _, size = name.partition(".")
    cores = _SMALL.get(size)
    if large := _LARGE.fullmatch(size):
        cores = 4 * int(large[1] or large[2])
    elif size == "metal" and prefix != "c5n":
        cores = next((cores for start, cores in _METAL.items() if prefix[1:].startswith(start)), None)
    return Size(_FAMILIES[prefix], cores) if cores and prefix in _FAMILIES else None


def _current() -> Iterator[Current]:
    general = {
        letter + rest: _PODS for letter in "cmr" for rest in ("6a", "6g", "6i", "7a", "7g", "7i", "8g")
    }
    for family, sizes in (general | _GPU_PODS).items():
        for cores, pods in sizes.items():
            size = {2: "large", 4: "xlarge"}.get(cores, f"{cores // 4}xlarge")
            yield Current(f"{family}.{size}", family.endswith("g"), pods)


AWS = PriceList("AWS's list prices of July 2026", "aws", _size_of, _current, by_region(_REGIONS), spot=0.35)
