"""A catalogue for the benchmarks: EC2's shapes as moto has them, at made-up prices that are laid out alike.

A family has one rate for its cores and memory, within about a quarter of the others'. Spot takes 55% to 70%
off that: each type has a discount of its own, which varies a little from zone to zone.
"""

import gzip
import json
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from random import Random

from nodegroups.testing import MachineType

PER_CORE, PER_GIB = 0.033, 0.00375
_ODD = ("t", "mac", "u")  # burstable, Apple's, and those with terabytes of memory


@cache
def _shapes():
    path = Path(find_spec("moto").origin).parent / "ec2/resources/instance_types.json.gz"
    types = json.loads(gzip.decompress(path.read_bytes()))
    usual = sorted(name for name in types if not (name.startswith(_ODD) or "GpuInfo" in types[name]))
    Random(0).shuffle(usual)
    return [
        (n, types[n]["VCpuInfo"]["DefaultVCpus"], types[n]["MemoryInfo"]["SizeInMiB"] // 1024) for n in usual
    ]


def machine_types(number, zones="abc", *, spot=True):
    """So many types, once for each zone. A larger catalogue contains each smaller one."""
    found = []
    for name, cores, gib in _shapes()[:number]:
        price = (cores * PER_CORE + gib * PER_GIB) * Random(name.partition(".")[0]).uniform(0.9, 1.4)
        random = Random(name)
        share = random.uniform(0.31, 0.44)
        for zone in zones:
            discounted = round(price * (share + random.uniform(-0.01, 0.01)), 4) if spot else None
            found.append(MachineType(name, cores, gib, round(price, 4), spot_price=discounted, zones=(zone,)))
    return found
