"""Azure's rates in eastus. docs/config.md credits their sources."""

import re
from collections.abc import Iterator

from autoscaler.control.list_prices.price_list import Current, Family, PriceList, Size, by_region

_REGIONS = {
    1: "eastus eastus2 northcentralus westus2 westus3",
    1.06: "centralindia jioindiacentral jioindiawest swedencentral",
    1.1: "canadacentral canadaeast indonesiacentral malaysiawest mexicocentral",
    1.12: "centralus northeurope spaincentral",
    1.16: "francecentral israelcentral italynorth koreasouth uksouth westus",
    1.2: "austriaeast germanywestcentral polandcentral southcentralus southeastasia ukwest westcentralus "
    "westeurope",
    1.24: "australiacentral australiacentral2 australiaeast koreacentral qatarcentral uaenorth",
    1.28: "australiasoutheast japaneast japanwest newzealandnorth westindia",
    1.36: "eastasia norwayeast southafricanorth switzerlandnorth",
    1.4: "chilecentral southindia swedensouth",
    1.57: "brazilsouth francesouth germanynorth uaecentral",
    1.76: "norwaywest southafricawest switzerlandwest",
    2.07: "brazilsoutheast",
}
_GPU_REGIONS = {
    1.2: "canadacentral canadaeast centralus indonesiacentral malaysiawest northcentralus northeurope",
    1.25: "francecentral italynorth uksouth",
    1.3: "germanywestcentral polandcentral spaincentral swedencentral ukwest westeurope westus",
    1.38: "centralindia israelcentral jioindiacentral jioindiawest koreacentral koreasouth qatarcentral "
    "southeastasia",
    1.45: "australiaeast japaneast switzerlandnorth uaenorth",
    1.53: "eastasia japanwest southafricanorth southindia",
    1.86: "southafricawest switzerlandwest uaecentral",
    2: "brazilsouth",
}
# Of AMD's and Arm's general types.
_NOT_INTEL_REGIONS = by_region({0.65: "centralindia jioindiacentral jioindiawest"})
_D_V2_REGIONS = by_region(
    {
        0.79: "eastus2 westus2 westus3",
        0.89: "germanywestcentral mexicocentral southcentralus westcentralus",
        0.95: "canadacentral canadaeast indonesiacentral israelcentral italynorth northeurope polandcentral "
        "qatarcentral spaincentral swedencentral uaenorth westeurope westus",
        1: "centralus koreasouth malaysiawest",
        1.08: "australiacentral australiacentral2 australiaeast australiasoutheast centralindia "
        "jioindiacentral jioindiawest koreacentral norwayeast southafricanorth southeastasia southindia "
        "switzerlandnorth westindia",
        1.2: "brazilsouth germanynorth japanwest swedensouth uaecentral",
        1.37: "norwaywest southafricawest switzerlandwest",
        1.58: "brazilsoutheast",
    }
)

# A family is named as its sizes are, without their number and the `s` of premium storage, which is free.
# By options and version, the rate of a core in the families Dl, D and E.
_GENERAL = {
    "_v3": (None, 0.048, 0.063),
    "_v4": (None, 0.048, 0.063),
    "a_v4": (None, 0.048, 0.063),
    "d_v4": (None, 0.0565, 0.072),
    "_v5": (0.0425, 0.048, 0.063),
    "a_v5": (None, 0.043, 0.0565),
    "ad_v5": (None, 0.0515, 0.0655),
    "b_v5": (None, None, 0.0745),
    "bd_v5": (None, None, 0.0835),
    "d_v5": (0.048, 0.0565, 0.072),
    "p_v5": (0.034, 0.0385, 0.0504),
    "pd_v5": (0.0384, 0.0452, 0.0576),
    "_v6": (0.0446, 0.0504, 0.0662),
    "a_v6": (0.0402, 0.0454, 0.0596),
    "ad_v6": (0.0476, 0.057, 0.0726),
    "b_v6": (None, None, 0.0873),
    "bd_v6": (None, None, 0.0978),
    "d_v6": (0.0552, 0.0623, 0.0818),
    "p_v6": (0.031, 0.0351, 0.0461),
    "pd_v6": (0.039, 0.0459, 0.0585),
    "_v7": (0.0586, 0.0661, 0.0869),
    "a_v7": (0.0402, 0.0454, 0.0596),
    "ad_v7": (0.0476, 0.057, 0.0726),
    "d_v7": (0.0693, 0.0816, 0.104),
}
_SPECIAL = {
    "a_v2": 0.046,
    "am_v2": 0.0592,
    "ei_v3": 0.0567,
    "ei_v4": 0.063,
    "eid_v4": 0.072,
    "ei_v5": 0.0693,
    "eib_v5": 0.0819,
    "eibd_v5": 0.0918,
    "eid_v5": 0.0792,
    "ei_v6": 0.0728,
    "eid_v6": 0.0899,
    "f": 0.0498,
    "f_v2": 0.0423,
    "fxmd": 0.093,
    "fxmd_v2": 0.1368,
    "fxm_v2": 0.1107,
    "fal_v6": 0.0605,
    "fa_v6": 0.0683,
    "fam_v6": 0.0895,
    "fal_v7": 0.0605,
    "fa_v7": 0.0683,
    "fam_v7": 0.0895,
    "fald_v7": 0.0716,
    "fad_v7": 0.0858,
    "famd_v7": 0.109,
    "l_v2": 0.078,
    "l_v3": 0.087,
    "la_v3": 0.078,
    "l_v4": 0.087,
    "la_v4": 0.086,
    "lao_v4": 0.113,
    "m": 0.1042,
    "mm": 0.19,
    "ncad_a10_v4": 0.1375,
    "nvad_a10_v5": 0.0895,
    "nvadm_a10_v5": 0.1256,
    "nvad_v710_v5": 0.0833,
    "nvadm_v710_v5": 0.0857,
    "nva_v4": 0.0583,
}
# Of four cores and more. The smaller ones go by their memory, and are in `_IRREGULAR`.
_BURSTABLE = {
    "bm": 0.0416,
    "b_v2": 0.0416,
    "ba_v2": 0.0376,
    "bp_v2": 0.0336,
    "bl_v2": 0.0368,
    "bal_v2": 0.0333,
    "bpl_v2": 0.0298,
}
_BURSTABLE_WINDOWS = 0.0046
_FAMILIES = {
    **{
        name: Family(rate, gib, regions=_NOT_INTEL_REGIONS if rest[0] in "ap" else {})
        for rest, rates in _GENERAL.items()
        for name, gib, rate in zip(
            ("d" + re.sub("^[ap]?", r"\g<0>l", rest), "d" + rest, "e" + rest), (2, 4, 8), rates, strict=True
        )
        if rate
    },
    **{name: Family(rate) for name, rate in _SPECIAL.items()},
    **{name: Family(rate, windows=_BURSTABLE_WINDOWS) for name, rate in _BURSTABLE.items()},
    **{
        name: Family(rate, regions=_NOT_INTEL_REGIONS)
        for name, rate in (("eia_v4", 0.063), ("eia_v5", 0.0622), ("eiad_v5", 0.072))
    },
    "nc_v3": Family(0, 56 / 3, 3.06, "v100", {6: 1, 12: 2, 24: 4}),
    "ncr_v3": Family(0, 56 / 3, 3.365, "v100", {24: 4}),
    "nca_t4_v3": Family(0.0565, 6.875, 0.3, "t4", {4: 1, 8: 1, 16: 1, 64: 4}, regions=by_region(_REGIONS)),
    "ncad_a100_v4": Family(0, 55 / 6, 3.673, "a100-80gb", {24: 1, 48: 2, 96: 4}),
    "ncad_h100_v5": Family(0, 8, 6.98, "h100", {40: 1}),
    "ncadi_h100_v5": Family(0, 8, 6.98, "h100", {80: 2}),
    "ndr_v2": Family(0, 16.8, 2.754, "v100", {40: 8}),
    **dict.fromkeys(("ndar_v4", "ndar_a100_v4"), Family(0, 9.375, 3.4, "a100", {96: 8})),
    "ndamr_a100_v4": Family(0, 18.75, 4.096, "a100-80gb", {96: 8}),
    "ndir_h100_v5": Family(0, 1900 / 96, 12.29, "h100", {96: 8}),
    "ndir_h200_v5": Family(0, 1850 / 96, 10.6, "h200", {96: 8}),
    **dict.fromkeys(("ndi_mi300x_v5", "ndir_mi300x_v5"), Family(0, 1850 / 96, 6, "mi300x", {96: 8})),
    "nv_v3": Family(0, 28 / 3, 1.14, "m60", {12: 1, 24: 2, 48: 4}, regions=by_region(_REGIONS)),
}
# The sizes whose number is not the cores that are paid for, or whose rate is not their family's.
_IRREGULAR = {
    **{f"d{n}_v2": Size(Family(0.0731, regions=_D_V2_REGIONS), 2 ** (n - 1)) for n in range(1, 6)},
    **{
        f"d{n}_v2": Size(Family(0.0926, regions=_D_V2_REGIONS), cores)
        for n, cores in enumerate((2, 4, 8, 16, 20), 11)
    },
    **{
        name: Size(_FAMILIES["bm"], cores)
        for name, cores in (("b1l", 0.125), ("b1", 0.25), ("b1m", 0.5), ("b2", 1))
    },
    **{f"nv{cores}ad_a10_v5": Size(Family(0.0757), cores) for cores in (6, 12)},
    **{f"b2{cpu}l_v2": Size(_FAMILIES[f"b{cpu}_v2"], 1) for cpu in ("", "a", "p")},
    **{f"b2{cpu}t_v2": Size(_FAMILIES[f"b{cpu}_v2"], 0.25) for cpu in ("", "a", "p")},
}
# A constrained size, such as E16-4s_v5, costs what the whole one does. DC and EC cost what D and E do.
_NAME = re.compile(r"standard_([a-z]+?)(?:(?<=[de])c|s)?([0-9]{1,3})(?:-[0-9]{1,3})?([a-z]*)(_\w+)?")
_CURRENT = (
    *("D{}ls_v5", "D{}s_v5", "E{}s_v5", "D{}as_v5", "E{}as_v5", "D{}ls_v6", "D{}s_v6", "E{}s_v6"),
    *("D{}als_v6", "D{}as_v6", "E{}as_v6", "D{}pls_v6", "D{}ps_v6", "E{}ps_v6"),
)
_CURRENT_GPUS = {
    "NC{}as_T4_v3": (4, 8, 16, 64),
    "NC{}ads_A100_v4": (24, 48, 96),
    "NC{}ads_H100_v5": (40,),
    "NC{}adis_H100_v5": (80,),
    "ND{}asr_v4": (96,),
    "ND{}amsr_A100_v4": (96,),
    "ND{}isr_H100_v5": (96,),
}


def _size_of(name: str) -> Size | None:
    if not (parts := _NAME.fullmatch(name)):
        return None
    series, number, options, version = parts.groups("")
    rest = options.replace("s", "") + version
    family = _FAMILIES.get(series + rest)
    return _IRREGULAR.get(series + number + rest) or (Size(family, int(number)) if family else None)


def _current() -> Iterator[Current]:
    for name, sizes in (dict.fromkeys(_CURRENT, (2, 4, 8, 16, 32, 48, 64)) | _CURRENT_GPUS).items():
        yield from (Current("Standard_" + name.format(cores), "}p" in name) for cores in sizes)


AZURE = PriceList(
    "Azure's list prices of June 2026",
    "azure",
    _size_of,
    _current,
    by_region(_REGIONS),
    spot=0.12,
    gpu_regions=by_region(_GPU_REGIONS),
)
