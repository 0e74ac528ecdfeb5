"""The node that an instance type becomes under a node class, by Karpenter's model of it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

from nodegroups import NodeTemplate, parse_quantity
from providers.aws._images import GIB, USUAL_DISK_GIB
from providers.aws._instance_types import MIB, InstanceType, eni_pods
from providers.aws._launch import DISK
from providers.aws._node_class.spec import AL2023, BOTTLEROCKET, CUSTOM, Disk, NodeClass, Volume
from providers.aws._templates import ec2_node

_VM_OVERHEAD = Fraction(75, 1000)
_GRAVITON_MIB = 64
# Of each range of cores, the millicores that are reserved for each core.
_RESERVED_CPU = ((0, 1, 60), (1, 2, 10), (2, 4, 5), (4, 2**20, 2.5))
_KUBELET_DEVICE = {AL2023: "/dev/xvda", BOTTLEROCKET: "/dev/xvdb"}
_DEFAULT_GIB = {AL2023: {"/dev/xvda": 20}, BOTTLEROCKET: {"/dev/xvda": 4, "/dev/xvdb": 20}, CUSTOM: {}}


def disks(node_class: NodeClass) -> Sequence[Disk]:
    """Its own, or else its family's."""
    return node_class.spec.block_device_mappings or [
        Disk(device_name=name, ebs=Volume(encrypted=True, volume_type="gp3", volume_size=f"{gib}Gi"))
        for name, gib in _DEFAULT_GIB[node_class.family].items()
    ]


def max_pods(node_class: NodeClass, machine: InstanceType) -> int:
    kubelet = node_class.spec.kubelet
    pods = eni_pods(machine.described["NetworkInfo"]) if kubelet.max_pods is None else kubelet.max_pods
    if kubelet.pods_per_core and node_class.family != BOTTLEROCKET:
        return min(pods, kubelet.pods_per_core * machine.shape.cpu)
    return pods


def node(node_class: NodeClass, machine: InstanceType, region: str) -> NodeTemplate:
    """An m5.large offers 1930m and 6903Mi. It has no static pod: on EKS, kube-proxy is a DaemonSet."""
    shape = machine.shape
    mib = shape.memory // MIB - (_GRAVITON_MIB if shape.arch == "arm64" else 0)
    extra = {**shape.extra, "pods": max_pods(node_class, machine), DISK: _disk_size(node_class, machine)}
    shape = replace(shape, memory=(mib - math.ceil(mib * _VM_OVERHEAD)) * MIB, extra=extra)
    whole, kubelet = ec2_node(shape, region, windows=False), node_class.spec.kubelet
    thresholds = {"memory.available": "100Mi", "nodefs.available": "10%", **kubelet.eviction_hard}
    held_back = {
        "cpu": Fraction(0),
        "memory": _threshold(thresholds["memory.available"], shape.memory),
        DISK: _threshold(thresholds["nodefs.available"], extra[DISK]),
    }
    for reserved in (_kube_reserved(node_class, machine) | kubelet.kube_reserved, kubelet.system_reserved):
        for name in held_back.keys() & reserved.keys():
            held_back[name] += parse_quantity(reserved[name])
    allocatable = {name: max(Fraction(0), whole.capacity[name] - each) for name, each in held_back.items()}
    return replace(whole, allocatable=allocatable, static_pods=())


def _kube_reserved(node_class: NodeClass, machine: InstanceType) -> dict[str, str]:
    """What the image reserves by default. Only Bottlerocket's memory follows the given pod limit."""
    cores, network = machine.shape.cpu, machine.described["NetworkInfo"]
    pods = max_pods(node_class, machine) if node_class.family == BOTTLEROCKET else eni_pods(network)
    cpu = sum(int(max(0, min(cores, last) - first) * each) for first, last, each in _RESERVED_CPU)
    return {"cpu": f"{cpu}m", "memory": f"{255 + 11 * pods}Mi", DISK: "1Gi"}


def _threshold(text: str, capacity: int) -> Fraction:
    """To the kubelet, 100% means no threshold."""
    if not text.endswith("%"):
        return parse_quantity(text)
    return Fraction(math.ceil(capacity * (Fraction(text[:-1]) % 100) / 100))


def _disk_size(node_class: NodeClass, machine: InstanceType) -> int:
    local = machine.described.get("InstanceStorageInfo", {}).get("TotalSizeInGB")
    if node_class.spec.instance_store_policy and local:
        return int(local) * 10**9
    given, device = disks(node_class), _KUBELET_DEVICE.get(node_class.family)
    by_family = [disk for disk in given if disk.device_name == device] if device else given[-1:]
    sizes = (disk.ebs.volume_size for disk in (*(each for each in given if each.root_volume), *by_family))
    size = next(filter(None, sizes), None)
    return math.ceil(parse_quantity(size)) if size else USUAL_DISK_GIB * GIB
