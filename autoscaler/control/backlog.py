"""How long a group has owed each of its missing nodes, whatever machines came and went meanwhile."""

import math
from bisect import insort
from collections.abc import Mapping
from itertools import chain, repeat
from typing import NamedTuple

# A request that the cloud drops, and that is made again within this time, is still the same request.
_REPEAT_TIME = 60


class _Arrival(NamedTuple):
    asked_at: float
    at: float


def postponed(asked_at: list[float], requests: int, by: float, now: float) -> list[float]:
    """Moves the newest `requests` of these times on."""
    first = len(asked_at) - requests
    return [min(time + by, now) if i >= first else time for i, time in enumerate(asked_at)]


class Backlog:
    """When each missing node of a group was asked for, oldest first.

    A cloud may replace a dying machine under a new name, or lower the target so that we ask again. No one
    machine is then ever late, but the node that was asked for is. A node that goes while it is still starting
    was not delivered after all, and is owed since it was first asked for.
    """

    def __init__(self) -> None:
        self._asked_at: list[float] = []
        self._dropped: list[float] = []
        self._dropped_at = -math.inf
        self._nodes: frozenset[str] | None = None
        self._starting: dict[str, _Arrival] = {}
        self._kept_at = -math.inf  # when the last node registered that then outlived its start

    @property
    def delivered_at(self) -> float:
        return max([self._kept_at, *(arrival.at for arrival in self._starting.values())])

    @property
    def starting(self) -> set[str]:
        """The nodes that count as delivered only for as long as they stay."""
        return set(self._starting)

    def update(self, missing: int, nodes: Mapping[str, bool], given_up: int, now: float) -> None:
        """`nodes` tells of each whether it is starting.

        `given_up` is how many of those that were missing we have taken back since the last update.
        """
        delivered = [] if self._nodes is None else [node for node in nodes if node not in self._nodes]
        self._nodes = frozenset(nodes)
        if delivered or now - self._dropped_at > _REPEAT_TIME:
            self._dropped = []
        asked_at = self._asked_at
        for node in self._starting.keys() - nodes.keys():
            insort(asked_at, self._starting.pop(node).asked_at)
        for node, asked in zip(delivered, chain(asked_at, repeat(now)), strict=False):
            self._starting[node] = _Arrival(asked, now)
        for node in [node for node in self._starting if not nodes[node]]:
            self._kept_at = max(self._kept_at, self._starting.pop(node).at)
        asked_at = asked_at[len(delivered) + given_up :]
        if (surplus := len(asked_at) - missing) > 0:
            self._dropped, self._dropped_at, self._asked_at = asked_at[:surplus], now, asked_at[surplus:]
        else:
            repeated, self._dropped = self._dropped[:-surplus], self._dropped[-surplus:]
            self._asked_at = sorted(asked_at + repeated + [now] * (-surplus - len(repeated)))

    def postpone(self, requests: int, by: float, now: float) -> None:
        self._asked_at = postponed(self._asked_at, requests, by, now)

    def forget_dropped(self) -> None:
        self._dropped = []

    def overdue(self, limit: float, now: float) -> int:
        """How many have been owed for `limit`, in which the group has delivered no node at all."""
        if now - self.delivered_at < limit:
            return 0
        return sum(now - asked >= limit for asked in self._asked_at)
