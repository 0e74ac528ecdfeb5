"""How much of a VM's memory and disk its operating system keeps from the kubelet.

These are the Cluster Autoscaler's estimates for Google's node images, so that both plan the same node.
"""

import math

MIB, GIB = 2**20, 2**30

_LOCAL_SSD = 375 * GIB
# KiB lost to the file system, by the number of disks: (COS, Ubuntu).
_SSD_OVERHEAD = {
    1: (7289472, 7219840),
    2: (13725224, 13651496),
    3: (20031312, 19953488),
    4: (26332924, 26255100),
    5: (32634536, 32556712),
    6: (38946604, 38860588),
    7: (45254008, 45163896),
    8: (51556096, 51465984),
    16: (52837800, 52747688),
    24: (78686620, 78601704),
}


def memory_capacity(physical: int, image: str, arch: str) -> int:
    """`image` is `cos`, `ubuntu` or `windows`, here and below."""
    if image == "windows":
        return physical
    kernel = physical // 64 + 16 * MIB + int(min(0.00175 * physical, 248 * MIB))
    kernel += 64 * MIB if physical > 3 * GIB else 0
    kernel += 8 * MIB if physical <= 8 * GIB else 0
    if image == "ubuntu":
        kernel += 4 * MIB
    elif arch == "arm64":
        kernel = round(kernel * 0.9971)
    return physical - kernel


def boot_disk_capacity(size: int, image: str, arch: str) -> int:
    margin = min(100 * MIB, math.ceil(0.001 * size))
    if image == "windows":
        kept = math.ceil(0.1133 * GIB) + math.ceil(0.010 * GIB)
    elif image == "ubuntu":
        kept = math.ceil(0.03083 * size) + math.ceil(0.171 * GIB) + margin
    else:
        kept = math.ceil(0.015635 * size) + math.ceil(4.148 * GIB) + margin
        kept += 64 * MIB if arch == "arm64" else 0
    return max(0, size - kept)


def local_ssd_capacity(disks: int, image: str) -> int:
    measured = min((count for count in _SSD_OVERHEAD if count >= disks), default=24)
    overhead = 0 if image == "windows" else _SSD_OVERHEAD[measured][image == "ubuntu"]
    return disks * _LOCAL_SSD - overhead * 1024
