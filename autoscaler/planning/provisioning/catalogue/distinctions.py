"""What the cluster and the settings can tell offerings apart by."""

from collections.abc import Iterator
from typing import NamedTuple

from autoscaler.cluster import keys
from autoscaler.cluster.resource_columns import BASIC
from autoscaler.cluster.resources import CPU, MEMORY
from autoscaler.cluster.selectors import NodeSelector, label_selector
from autoscaler.cluster.snapshot import Snapshot
from autoscaler.planning.model import Situation
from autoscaler.planning.provisioning.buffers import asks, pods_of
from autoscaler.planning.provisioning.gangs.sources import pending_gangs
from autoscaler.planning.settings import LimitSettings


class Distinctions(NamedTuple):
    """Offerings that agree on the first two are of one *kind*, and differ only in size and price."""

    selectors: frozenset[NodeSelector]
    keys: frozenset[str]
    """The labels whose very value matters, as a topology key's does."""
    requested: frozenset[str]  # the resources of which more is better
    limited: frozenset[str]  # those of which less is


def distinctions(situation: Situation, label_keys: frozenset[str]) -> Distinctions:
    """`label_keys` are those that the offerings have. Whatever reads only others tells none apart."""
    snapshot, settings = situation.snapshot, situation.settings
    gangs = pending_gangs(situation)
    shapes = {each.shape for each in snapshot.classes}
    shapes.update(pod.shape for ask in asks(situation) for pod in pods_of(situation, ask))
    shapes.update(pod.shape for gang in gangs for pod in gang.pods)
    quotas = list(snapshot.capacity_quotas.values()) if settings.limits.capacity_quotas_enabled else []

    selectors = {shape.nodes for shape in shapes}.union(_selectors_of_devices(snapshot))
    selectors.update(frozenset({quota.selector}) for quota in quotas)
    selectors.update(frozenset({plan.selector}) for plan in settings.config.savings_plans)
    read = {keys.ZONE, keys.ARCH, situation.fleet.gpu_label, *(gang.topology_key for gang in gangs)}
    read.update(_keys_of_volumes(snapshot), *(shape.topology_keys for shape in shapes))
    limited = {name for quota in quotas for name in quota.limits}
    limited.update(_limited_by_flags(settings.limits), *(pool.most for pool in settings.config.pools))
    return Distinctions(
        frozenset(s for s in selectors if any(r.key in label_keys for term in s for r in term)),
        label_keys & read,
        frozenset(BASIC).union(*(shape.amounts for shape in shapes)),
        frozenset(limited),
    )


def _limited_by_flags(limits: LimitSettings) -> Iterator[str]:
    usual = LimitSettings()
    if limits.cores_total.most != usual.cores_total.most:
        yield CPU
    if limits.memory_total.most != usual.memory_total.most:
        yield MEMORY


def _selectors_of_devices(snapshot: Snapshot) -> Iterator[NodeSelector]:
    devices = snapshot.devices
    yield from (claim.allocation.nodes for claim in devices.claims.values() if claim.allocation)
    shared = (each for each in devices.slices.values() if not each.spec.node_name)
    yield from (device.nodes for each in shared for device in each.devices)


def _keys_of_volumes(snapshot: Snapshot) -> Iterator[str]:
    storage = snapshot.storage
    for volume in storage.volumes.values():
        if (affinity := volume.spec.node_affinity) and affinity.required:
            terms = affinity.required.node_selector_terms or ()
            yield from (each.key for term in terms for each in term.match_expressions)
    for storage_class in storage.classes.values():
        yield from (
            each.key for term in storage_class.allowed_topologies for each in term.match_label_expressions
        )
    for capacity in storage.capacities.values():
        yield from (each.key for each in label_selector(capacity.node_topology))
