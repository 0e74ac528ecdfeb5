"""Deletes the Node of a machine that is gone, as a cloud controller would.

Deleting a live machine's Node kills its pods, and a list can lag. So absence from the list is never
enough. Either we deleted the machine ourselves, or it has stayed absent for longer than a list can lag
and its kubelet has fallen silent too.
"""

import re
from collections.abc import Callable, Set
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import msgspec

from nodegroups import Check, CloudError, Conflict, Context, check_access
from nodegroups._write_history import DELETION_TIME
from nodegroups.kube import NotFound
from nodegroups.machines._launcher import SUFFIX_LENGTH

_NODES = "/api/v1/nodes"
_SURVEY_INTERVAL = 600
_GIVEN_NAME = re.compile(rf"(.+)-[0-9a-f]{{{SUFFIX_LENGTH}}}")


class _Metadata(msgspec.Struct, rename="camel"):
    name: str
    uid: str
    resource_version: str


class _Status(msgspec.Struct):
    conditions: list[dict[str, Any]] = []


class _Node(msgspec.Struct):
    metadata: _Metadata
    status: _Status = msgspec.field(default_factory=_Status)

    def is_silent(self) -> bool:
        return any((c.get("type"), c.get("status")) == ("Ready", "Unknown") for c in self.status.conditions)


class NodeCleaner:
    """The deleter of Node objects whose machines are gone."""

    def __init__(self, context: Context, settle_time: float) -> None:
        self._client, self._clock, self._read_only = context.kube_client(), context.clock, context.read_only
        self._settle_time = settle_time
        self._ours: set[str] = set()
        """Names of our machines, past and present, that may have a Node."""
        self._deleted: dict[str, float] = {}
        """Until when we trust that the cloud is carrying out each of our deletions."""
        self._due: dict[str, float] = {}
        """When to look at the Node of each absent machine."""
        self._next_survey = self._next_try = 0.0
        self._warnings: list[str] = []

    def check(self) -> Check:
        return check_access(
            self._client, ("get", "list", "delete"), "nodes", without="deleteNodes does nothing"
        )

    def expect(self, name: str) -> None:
        """The cloud has agreed to delete this machine."""
        self._deleted[name] = self._clock.now() + DELETION_TIME

    def doubt(self) -> None:
        """A listing failed, so absences count from the next one."""
        self._due.clear()

    def clean_up(
        self, *, listed: Set[str], members: Set[str], is_our_stem: Callable[[str], bool]
    ) -> list[str]:
        """Take in a whole listing, delete the Nodes that are due, and return warnings."""
        now = self._clock.now()
        for name in [name for name, until in self._deleted.copy().items() if until <= now]:
            del self._deleted[name]
        self._ours = (self._ours - listed) | members
        self._due = {name: due for name, due in self._due.items() if name not in listed}
        if self._read_only or now < self._next_try:
            return self._warnings
        try:
            if now >= self._next_survey:
                self._ours |= self._survey(is_our_stem)
                self._next_survey = now + _SURVEY_INTERVAL
            for name in sorted(self._ours - listed):
                if name in self._deleted or self._due.setdefault(name, now + self._settle_time) <= now:
                    self._due[name] = now + self._settle_time
                    self._reap(name)
            self._warnings = []
        except CloudError as error:
            self._next_try = now + self._settle_time
            remedy = "deleteNodes needs to get, list and delete nodes."
            self._warnings = [f"cannot delete the Nodes of machines that are gone: {error}. {remedy}"]
        return self._warnings

    def close(self) -> None:
        self._client.close()

    def _survey(self, is_our_stem: Callable[[str], bool]) -> set[str]:
        """Nodes with names that we give: their machines may have left while we were not running."""
        names = (_GIVEN_NAME.fullmatch(node.metadata.name) for node in self._client.items(_NODES, _Node))
        return {name[0] for name in names if name and is_our_stem(name[1])}

    def _reap(self, name: str) -> None:
        path = f"{_NODES}/{quote(name, safe='')}"
        with suppress(NotFound):
            node = self._client.get(path, _Node)
            if name not in self._deleted and not node.is_silent():
                return
            seen = {"uid": node.metadata.uid, "resourceVersion": node.metadata.resource_version}
            try:
                self._client.delete(path, {"preconditions": seen})
            except Conflict:  # it came to life, or is another machine's by now: judge it afresh
                self._deleted.pop(name, None)
                return
        self._ours.discard(name)
        self._deleted.pop(name, None)
        del self._due[name]
