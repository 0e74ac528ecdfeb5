"""Stands between the loop and a provider, which may be a stranger's and fail in any way."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar, cast

from nodegroups import (
    Membership,
    NodeGroup,
    NodeGroupsError,
    NodeIdentity,
    NodeTemplate,
    PriceSource,
    Provider,
)

T = TypeVar("T")


class Guard:
    """Where a question fails, it notes that and gives the answer that makes us do less."""

    def __init__(self, provider: Provider) -> None:
        self._provider = provider
        self._prices = provider if isinstance(provider, PriceSource) else None
        self._groups: list[NodeGroup] = []
        self._gpu_label = ""
        self.failures: dict[str, str] = {}
        """By question, since this was last cleared."""

    def ask(self, question: str, call: Callable[[], T], otherwise: T) -> T:
        try:
            return call()
        except Exception as error:
            # A stranger's words may quote a password.
            cause = error if isinstance(error, NodeGroupsError) else type(error).__name__
            self.failures[question] = f"the provider's {question} failed: {cause}"
            return otherwise

    @property
    def gpu_label(self) -> str:
        self._gpu_label = self.ask("gpu_label", lambda: self._provider.gpu_label, self._gpu_label)
        return self._gpu_label

    @property
    def balancing_ignored_labels(self) -> Collection[str]:
        return self.ask("balancing_ignored_labels", lambda: list(self._provider.balancing_ignored_labels), [])

    def refresh(self) -> None:
        self._provider.refresh()

    def close(self) -> None:
        self._provider.close()

    def node_groups(self) -> Sequence[NodeGroup]:
        """If they cannot be listed, those of the last list."""
        self._groups = self.ask("node_groups", self._list, self._groups)
        return self._groups

    def instance_for_node(self, node: NodeIdentity) -> Membership | None:
        return self.ask("instance_for_node", partial(self._provider.instance_for_node, node), None)

    def warnings(self) -> Sequence[str]:
        own: list[str] = self.ask("warnings", lambda: list(self._provider.warnings()), [])
        return [*own, *self.failures.values()]

    def declared_price(self, group_id: str) -> float | None:
        return self._price("declared_price", lambda prices: _sane(prices.declared_price(group_id)))

    def group_price(self, group_id: str) -> float | None:
        return self._price("group_price", lambda prices: _sane(prices.group_price(group_id)))

    def node_price(self, node: NodeIdentity) -> float | None:
        return self._price("node_price", lambda prices: _sane(prices.node_price(node)))

    def node_is_spot(self, node: NodeIdentity) -> bool | None:
        return self._price("node_is_spot", lambda prices: prices.node_is_spot(node))

    def _price(self, question: str, call: Callable[[PriceSource], T]) -> T | None:
        return self.ask(question, partial(call, self._prices), None) if self._prices else None

    def _list(self) -> list[NodeGroup]:
        named = (self.ask("id", partial(self._named, group), None) for group in self._provider.node_groups())
        return [group for group in named if group]

    def _named(self, group: NodeGroup) -> NodeGroup:
        return cast(NodeGroup, _Group(group.id, group, self))


@dataclass
class _Group:
    """Whatever else of it fails makes the group unreadable, where it is observed."""

    id: str
    inner: NodeGroup
    guard: Guard

    def __getattr__(self, name: str) -> Any:
        return getattr(self.inner, name)

    def template_node_info(self) -> NodeTemplate | None:
        return self.guard.ask(
            f"template_node_info of {self.id}", lambda: self.inner.template_node_info(), None
        )


def _sane(price: float | None) -> float | None:
    if price is not None and not 0 <= price < math.inf:
        raise NodeGroupsError(f"{price} is not a price")
    return price
