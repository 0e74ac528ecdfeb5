"""The nodes that a group may be replacing while the provider does not list it."""

from collections.abc import Iterable
from typing import NamedTuple

from autoscaler.cluster.nodes import Node


class _Vacancy(NamedTuple):
    node: Node
    since: float


class Vacancies:
    """The nodes of no group that have gone lately, and that no other has followed yet.

    A group that cannot be read since a restart is not listed, so only its nodes count toward the cluster's
    limits. When the cloud takes one, it launches another, and that one's share must not be spent meanwhile.
    """

    def __init__(self) -> None:
        self._nodes: dict[str, Node] = {}  # by UID
        self._open: list[_Vacancy] = []
        self._newcomers: set[str] = set()  # the UIDs of the nodes that came while one was open

    def review(self, unmanaged: Iterable[Node], managed: set[str], limit: float, now: float) -> list[Node]:
        """`managed` has the UIDs of all other nodes. A vacancy is kept open for `limit` at most."""
        before, self._nodes = self._nodes, {node.uid: node for node in unmanaged}
        gone = (node for uid, node in before.items() if uid not in self._nodes and uid not in managed)
        vacancies = [*self._open, *(_Vacancy(node, now) for node in gone)]
        # A managed node can register before its cloud lists it, so a newcomer counts only while in no group.
        newcomers = (self._newcomers & self._nodes.keys()) | (self._nodes.keys() - before.keys())
        self._open = [each for each in vacancies if now - each.since < limit]
        self._newcomers = set(sorted(newcomers)[len(vacancies) - len(self._open) :] if self._open else ())
        return [each.node for each in self._open[len(self._newcomers) :]]
