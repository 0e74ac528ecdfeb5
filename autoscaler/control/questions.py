"""What a provider can be asked without I/O."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from operator import methodcaller
from typing import Any, TypeVar

import nodegroups as kit
from autoscaler.control.safe_errors import safe_error

T = TypeVar("T")
_NO_CATALOGUE = kit.Catalogue(
    problems=["this provider lists no offerings. Use groups that exist."], complete=False
)


@dataclass(frozen=True)
class GroupReading:
    """What the provider knows of one group."""

    instances: Sequence[kit.Instance]
    target: int | kit.CloudError
    min_size: int
    max_size: int
    options: kit.GroupOptions
    status: kit.GroupStatus
    template: kit.NodeTemplate | None
    can_replace: bool = False
    floor: int | None = None
    atomic_requests: int = 0


class Questions:
    """The part of the gate that is answered from the provider's memory.

    If a question fails, it notes that and gives the answer that makes us do less.
    """

    def __init__(self, provider: kit.Provider) -> None:
        self._provider = provider
        self._prices = provider if isinstance(provider, kit.PriceSource) else None
        self._notices = provider if isinstance(provider, kit.NoticeSource) else None
        self._offerings = provider if isinstance(provider, kit.OfferingSource) else None
        self._is_listening = False
        self._groups: dict[str, kit.NodeGroup] = {}
        self._gpu_label = ""
        self.failures: dict[str, str] = {}  # by question, since this was last cleared

    def ask(self, question: str, call: Callable[[], T], otherwise: T) -> T:
        try:
            return call()
        except Exception as error:
            self.failures[question] = f"the provider's {question} failed: {safe_error(error)}"
            return otherwise

    def gpu_label(self) -> str:
        self._gpu_label = self.ask("gpu_label", lambda: self._provider.gpu_label, self._gpu_label)
        return self._gpu_label

    def balancing_ignored_labels(self) -> frozenset[str]:
        cloud, none = self._provider, frozenset[str]()
        return self.ask("balancing_ignored_labels", lambda: frozenset(cloud.balancing_ignored_labels), none)

    def group_ids(self) -> list[str]:
        """If the groups cannot be listed, those of the last list."""
        self._groups = self.ask("node_groups", self._list_groups, self._groups)
        return list(self._groups)

    def read_group(self, group_id: str, defaults: kit.GroupOptions) -> GroupReading:
        """If it raises, only the `safe_error` of that may be shown."""
        group = self._groups[group_id]
        template = self.ask(f"template_node_info of {group_id}", lambda: group.template_node_info(), None)
        # Before the size: if a deletion lands in between, the group then seems to have less to spare.
        instances = list(group.instances())
        try:
            target: int | kit.CloudError = group.target_size()
        except kit.CloudError as error:
            target = error
        sizes = int(group.min_size), int(group.max_size)
        can_replace = self.ask(f"can_replace of {group_id}", partial(_can_replace, group), False)
        floor = self.ask(f"floor of {group_id}", partial(_floor, group), None)
        atomic = self.ask(f"atomic_requests of {group_id}", partial(_atomic_requests, group), 0)
        options, status = group.options(defaults), group.status()
        return GroupReading(instances, target, *sizes, options, status, template, can_replace, floor, atomic)

    def instance_for_node(self, node: kit.NodeIdentity) -> kit.Membership | None:
        return self.ask("instance_for_node", partial(self._provider.instance_for_node, node), None)

    def instances_for_nodes(self, nodes: Sequence[kit.NodeIdentity]) -> list[kit.Membership | None]:
        return self._ask_of_each("instance_for_node", self._provider, nodes)

    def warnings(self) -> Sequence[str]:
        own: list[str] = self.ask("warnings", lambda: list(self._provider.warnings()), [])
        return [*own, *self.failures.values()]

    def declared_price(self, group_id: str) -> float | None:
        return self._price("declared_price", lambda prices: _checked(prices.declared_price(group_id)))

    def group_price(self, group_id: str) -> float | None:
        return self._price("group_price", lambda prices: _checked(prices.group_price(group_id)))

    def node_price(self, node: kit.NodeIdentity) -> float | None:
        return self._price("node_price", lambda prices: _checked(prices.node_price(node)))

    def node_is_spot(self, node: kit.NodeIdentity) -> bool | None:
        return self._price("node_is_spot", lambda prices: prices.node_is_spot(node))

    def nodes_are_spot(self, nodes: Sequence[kit.NodeIdentity]) -> list[bool | None]:
        return self._ask_of_each("node_is_spot", self._prices, nodes) if self._prices else [None] * len(nodes)

    def notices(self) -> Mapping[kit.Membership, kit.Notice]:
        """None until `watch_notices` has worked. One that is malformed is left out, and the rest count."""
        if not (self._is_listening and (source := self._notices)):
            return {}
        found: dict[kit.Membership, kit.Notice] = self.ask("notices", lambda: dict(source.notices()), {})
        checked = (self.ask("notices", partial(_checked_notice, *each), None) for each in found.items())
        return dict(each for each in checked if each)

    def use_patterns(self, patterns: Sequence[kit.Pattern] | None) -> None:
        """With None, the provider is left as it is."""
        if patterns is not None:
            self._ask_offerings("use_patterns", lambda source: source.use_patterns(patterns), None)

    def catalogue(self, pool: str) -> kit.Catalogue:
        return self._ask_offerings("catalogue", lambda source: source.catalogue(pool), _NO_CATALOGUE)

    def created_group_id(self, origin: kit.Origin) -> str | None:
        return self._ask_offerings("created_group_id", lambda source: source.created_group_id(origin), None)

    def created_groups(self) -> dict[str, kit.Origin]:
        return self._ask_offerings("created_groups", lambda source: dict(source.created_groups()), {})

    def _ask_of_each(self, question: str, source: object, nodes: Sequence[kit.NodeIdentity]) -> list[Any]:
        """In one go, as each plan asks it of every node. If that fails, each node fails alone."""
        try:
            return list(map(getattr(source, question), nodes))
        except Exception:
            return [self.ask(question, partial(methodcaller(question, node), source), None) for node in nodes]

    def _list_groups(self) -> dict[str, kit.NodeGroup]:
        named = ((self.ask("id", partial(getattr, g, "id"), None), g) for g in self._provider.node_groups())
        return {group_id: group for group_id, group in named if group_id is not None}

    def _ask_offerings(self, question: str, call: Callable[[kit.OfferingSource], T], otherwise: T) -> T:
        return self.ask(question, partial(call, self._offerings), otherwise) if self._offerings else otherwise

    def _price(self, question: str, call: Callable[[kit.PriceSource], T]) -> T | None:
        return self.ask(question, partial(call, self._prices), None) if self._prices else None


def _can_replace(group: kit.NodeGroup) -> bool:
    ask = getattr(group, "can_replace", None)  # a check against the Protocol is too slow for each plan
    return ask is not None and ask() is True


def _floor(group: kit.NodeGroup) -> int | None:
    ask = getattr(group, "floor", None) if hasattr(group, "force_delete_nodes") else None
    return None if ask is None else int(ask())


def _atomic_requests(group: kit.NodeGroup) -> int:
    ask = getattr(group, "atomic_requests", None)
    return 0 if ask is None else max(0, int(ask()))


def _checked_notice(member: object, notice: object) -> tuple[kit.Membership, kit.Notice]:
    if not (isinstance(member, kit.Membership) and isinstance(notice, kit.Notice)):
        raise kit.NodeGroupsError("it must give a Notice for each Membership")
    deadline = None if notice.deadline is None else float(notice.deadline)
    if deadline is not None and not math.isfinite(deadline):
        raise kit.NodeGroupsError(f"{deadline} is not a time")
    return member, kit.Notice(what=str(notice.what), deadline=deadline, preemption=bool(notice.preemption))


def _checked(price: float | None) -> float | None:
    if price is not None and not 0 <= price < math.inf:
        raise kit.NodeGroupsError(f"{price} is not a price")
    return price
