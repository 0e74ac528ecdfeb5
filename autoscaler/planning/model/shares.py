"""What one node counts for, in the cluster's limits, in its pool's and in CapacityQuotas."""

from collections.abc import Callable, Iterable

from autoscaler.cluster.capacity_quotas import CapacityQuota
from autoscaler.cluster.nodes import Node
from autoscaler.cluster.resources import CPU, MEMORY, is_device
from autoscaler.cluster.selectors import SelectorIndex
from autoscaler.planning.model.fleet import Group
from autoscaler.planning.settings import Pool

NODES, CORES = "nodes", "cores"


class Shares:
    """Gives a node's amounts, by the name of each limit that it counts towards."""

    def __init__(
        self,
        gpu_label: str = "",
        quotas: Iterable[CapacityQuota] = (),
        published: Callable[[Node], int] = lambda _: 0,
        pool_of: Callable[[str], Pool | None] | None = None,
    ) -> None:
        """`published` counts the GPUs of a node's DRA drivers. `pool_of` is given if any pool has limits."""
        self._pool_of = pool_of
        self._gpu_label, self._published = gpu_label, published
        self.quotas = sorted((quota for quota in quotas if not quota.invalid), key=lambda quota: quota.name)
        self._index = SelectorIndex((quota.selector, quota) for quota in self.quotas)

    def of(self, node: Node, group: Group | None = None) -> dict[str, int]:
        """A GPU node whose driver is not up counts as its group's template."""
        share = {NODES: 1, CORES: node.capacity.get(CPU, 0), MEMORY: node.capacity.get(MEMORY, 0)}
        if gpu_type := node.labels.get(self._gpu_label):
            counts = (_gpus(each) or self._published(each) for each in _known(node, group))
            share[f"{gpu_type} GPUs"] = next(filter(None, counts), 0)
        for quota in self._index.matching(node.labels) if self.quotas else ():
            for resource in quota.limits:
                if resource == gpu_type:
                    amount = share[f"{gpu_type} GPUs"]
                else:
                    amount = 1 if resource == NODES else _capacity(resource, node, group)
                if amount:
                    share[limit_name(quota, resource)] = amount
        if group and self._pool_of and (pool := self._pool_of(group.id)):
            for resource in pool.most:
                if amount := 1 if resource == NODES else _capacity(resource, node, group):
                    share[pool_limit_name(pool, resource)] = amount
        return share

    def at_most(self, node: Node, others: Iterable[Node], group: Group | None = None) -> dict[str, int]:
        """For a node that may yet turn out as any of `others`: in each quota, the most that it can take."""
        share = self.of(node, group)
        for other in others if self.quotas else ():
            share |= {name: max(amount, share.get(name, 0)) for name, amount in self.of(other).items()}
        return share

    def of_unknown(self) -> dict[str, int]:
        """For a machine of which nothing is known."""
        return {NODES: 1} | {limit_name(quota, NODES): 1 for quota in self.quotas}


def limit_name(quota: CapacityQuota, resource: str) -> str:
    return f"{resource} of CapacityQuota {quota.name}"


def pool_limit_name(pool: Pool, resource: str) -> str:
    return f"{resource} of pool {pool.name}"


def _known(node: Node, group: Group | None) -> list[Node]:
    return [node, *(offering.node for offering in (group.offerings if group else ()))]


def _capacity(resource: str, node: Node, group: Group | None) -> int:
    known = _known(node, group) if is_device(resource) else [node]
    return next(filter(None, (each.capacity.get(resource) for each in known)), 0)


def _gpus(node: Node) -> int:
    """Of GPUs that are offered only in parts, a label may tell how many there are."""
    if resource := node.gpu_resource:
        return node.allocatable[resource]
    counted = node.labels.get("nvidia.com/gpu.count", "")
    return (int(counted) if counted.isdecimal() else 1) if node.gpu_resources else 0
