"""Offers each kind of node the common machine types of its cloud, as a pool with a pattern would."""

import math
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace

from msgspec import structs

from autoscaler.cluster import keys, labels
from autoscaler.cluster.nodes import Node
from autoscaler.cluster.resources import CPU, MEMORY, PODS, is_device
from autoscaler.control.list_prices import MachineType, estimate, gpu_model_of, machine_types
from autoscaler.control.pricing import offerings_of
from autoscaler.explain import karpenter
from autoscaler.explain.savings.stage import Stage
from autoscaler.planning.model import Group, Offering
from autoscaler.planning.settings import Config, Pool, pool_of
from autoscaler.scheduling.simulation import TemplateNode
from nodegroups import CapacityType, Origin

_MAX_SIZE = 1000
# The labels whose values would be others on a machine of another type or size.
_OF_THE_TYPE = re.compile(
    r"instance-(?!lifecycle|gpu-(name|manufacturer))|machine-family|sku|cpu|feature\.node|gpu[.-]count"
)
_AZURE_DISKS, _DISKS_A_CORE = "disk.csi.azure.com", 2


def with_any_type(stage: Stage) -> tuple[Stage, list[str]]:
    """The stage with such offerings, and the ids of the groups whose nodes get none.

    Groups are of one *kind* if their nodes differ only in size and zone. Each kind that is in no pool
    becomes one. A pool whose cloud has listed its offerings keeps those.
    """
    config, groups = stage.settings.config, dict(stage.fleet.groups)
    listed = {pool_of(stage.settings, group.id).name for group in groups.values() if _is_from_cloud(group)}
    pools = {pool.name: pool for pool in config.pools}
    served: list[tuple[Pool, list[Group]]] = []
    without: list[str] = []
    for number, kind in enumerate(_kinds(stage), 1):
        pool, ids = pool_of(stage.settings, kind[0].id), tuple(group.id for group in kind)
        if pool.name not in listed and not _types_for(kind[0].offerings[0]):
            without += (group.id for group in kind if group.nodes)
            continue
        key = pool.name if pool.name in pools else f"any type {number}"
        if key not in pools:
            pool = structs.replace(pool, name=f"any-type-{number}", groups=ids)
        pools[key] = _with_pattern(pools.get(key, pool), ids)
        served += [(pools[key], kind)] * (pool.name not in listed)
    config = structs.replace(config, pools=tuple(pools.values()))
    for pool, kind in served:
        groups |= {group.id: group for group in _new_groups(config, pool, kind)}
    settings = replace(stage.settings, config=config)
    return replace(stage, fleet=replace(stage.fleet, groups=groups), settings=settings), without


def _is_from_cloud(group: Group) -> bool:
    return bool(group.origin and not group.exists and group.origin.cluster != karpenter.CLUSTER)


def _with_pattern(pool: Pool, ids: tuple[str, ...]) -> Pool:
    pool = structs.replace(pool, allow=structs.replace(pool.allow, spot_to_spot=True))
    if pool.source:
        return pool
    # The name of a pool with a pattern must do as a label's value.
    return structs.replace(pool, name=re.sub(r"[^A-Za-z0-9]+", "-", pool.name).strip("-") or "x", pattern=ids)


def _kinds(stage: Stage) -> list[list[Group]]:
    kinds: dict[Hashable, list[Group]] = defaultdict(list)
    for group in stage.fleet.groups.values():
        if group.exists and (offering := group.offering()):
            node, zonal = offering.node, labels.of_zone(offering.node.labels)
            own = {(k, v) for k, v in _lasting_labels(node).items() if k not in zonal and v != node.name}
            pool, devices = pool_of(stage.settings, group.id), bool(offering.template_node.slices)
            machine = offering.spot, gpu_model_of(node), tuple(node.gpu_resources), devices
            kinds[pool.name, offering.price.source, machine, node.taints, frozenset(own)].append(group)
    return [kind for kind in kinds.values() if any(group.nodes for group in kind)]


def _lasting_labels(node: Node) -> dict[str, str]:
    machine_type = node.labels.get(keys.INSTANCE_TYPE)
    return {k: v for k, v in node.labels.items() if v != machine_type and not _OF_THE_TYPE.search(k)}


def _types_for(sample: Offering) -> list[MachineType]:
    """Of its architecture and its model of GPU. None if its devices are not plain GPUs."""
    node = sample.node
    model, arch = gpu_model_of(node), node.labels.get(keys.ARCH)
    if sample.template_node.slices or node.gpu_resources != [node.gpu_resource] * bool(model):
        return []
    types = machine_types(node, spot=sample.spot)
    own = next((each for each in types if each.name == sample.machine_type), None)
    arch = arch or (own.architecture if own else "amd64")
    return [each for each in types if (each.architecture, each.gpu_model) == (arch, model)]


def _new_groups(config: Config, pool: Pool, kind: Sequence[Group]) -> Iterator[Group]:
    by_zone: dict[str | None, list[Offering]] = defaultdict(list)
    for offering in (each for group in kind for each in group.offerings):
        by_zone[offering.zone].append(offering)
    for zone, samples in by_zone.items():
        types = _types_for(samples[0])
        most_pods = {each.name: each.max_pods for each in types}
        for machine in types:
            sample = _nearest(samples, machine)
            capacity_type = CapacityType.SPOT if sample.spot else CapacityType.ON_DEMAND
            origin = Origin(
                pool=pool.name,
                pattern=kind[0].id,
                machine_type=machine.name,
                zone=zone or "",
                capacity_type=capacity_type,
            )
            template = _resized(sample, machine, f"next node of {origin.name}", most_pods)
            (offering,) = offerings_of(config, origin.name, [template], sample.spot, None, None)
            yield Group(
                id=origin.name,
                min_size=0,
                max_size=_MAX_SIZE,
                target=0,
                options=kind[0].options,
                offerings=[_on_the_basis_of(sample, offering)],
                origin=origin,
                exists=False,
            )


def _nearest(samples: Sequence[Offering], machine: MachineType) -> Offering:
    def distance(each: Offering) -> tuple[bool, float]:
        memory = max(1, each.node.capacity.get(MEMORY, 0))
        return each.machine_type != machine.name, abs(math.log(memory / machine.reported_memory))

    return min(samples, key=distance)


def _on_the_basis_of(sample: Offering, new: Offering) -> Offering:
    """Beside a given price, an estimate is scaled by what that price is of its own estimate."""
    if sample.price.estimated or not new.price.estimated:
        return new
    scale = sample.price.hourly / (estimate(sample.node, spot=sample.spot).hourly or math.inf)
    return replace(new, price=replace(new.price, hourly=new.price.hourly * scale, source=sample.price.source))


def _resized(
    sample: Offering, machine: MachineType, name: str, most_pods: Mapping[str, int | None]
) -> TemplateNode:
    """It keeps back from pods what the sample does, or the same share if that is more."""
    node, template = sample.node, sample.template_node
    capacity = {key: amount for key, amount in node.capacity.items() if not is_device(key)}
    allocatable = {key: amount for key, amount in node.allocatable.items() if not is_device(key)}
    if machine.name != sample.machine_type:
        for resource, amount in ((CPU, machine.cores * 1000), (MEMORY, machine.reported_memory)):
            whole = max(1, capacity.get(resource, 0))
            reserve = whole - allocatable.get(resource, 0)
            capacity[resource] = amount
            allocatable[resource] = max(0, amount - max(reserve, reserve * amount // whole))
        pods = _pod_limit(allocatable.get(PODS, 0), most_pods.get(sample.machine_type), machine.max_pods)
        capacity[PODS] = allocatable[PODS] = pods
    if gpu := node.gpu_resource:
        capacity[gpu] = allocatable[gpu] = machine.gpus
    limits = dict(template.attach_limits)
    if _AZURE_DISKS in limits:
        limits[_AZURE_DISKS] = min(limits[_AZURE_DISKS], _DISKS_A_CORE * machine.cores)
    own = structs.replace(node, labels=labels.renamed(node, name))
    new_labels = _lasting_labels(own) | {keys.INSTANCE_TYPE: machine.name}
    new = structs.replace(node, name=name, labels=new_labels, capacity=capacity, allocatable=allocatable)
    return replace(template, node=new, attach_limits=limits, storage={})


def _pod_limit(shown: int, of_sample: int | None, of_type: int | None) -> int:
    """The last two are the limits that network interfaces set, if they do."""
    if not of_type or (of_sample and shown > of_sample):  # the cluster's network is not bound by them
        return shown
    return of_type if shown == of_sample else min(shown, of_type)
