"""The history of a live cluster's pods, as `autoscaler record` keeps and writes it."""

import csv
import os
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

from autoscaler.cluster.deployments import deployment_key
from autoscaler.cluster.kind import Kind
from autoscaler.cluster.kinds import KINDS
from autoscaler.cluster.nodes import counts_gpus
from autoscaler.cluster.pod_history import COLUMNS, VERSION
from autoscaler.cluster.pods import Pod
from autoscaler.cluster.resources import CPU, MEMORY
from autoscaler.cluster.shapes import EVERY_PLACE
from nodegroups import format_quantity


class _Row(NamedTuple):
    """A pod, for as long as its requests stay the same."""

    uid: str
    cells: tuple[str, ...]
    start: float
    end: float | None = None


class PodLog:
    """The pods that have asked for room, without those that come with a node.

    A pod counts from its creation, or from when its scheduling gates are lifted, until it has finished or
    is gone. One that is resized gets a new row.
    """

    def __init__(self, now: Callable[[], float]) -> None:
        self._now = now
        self._ended: list[_Row] = []
        self._running: dict[str, _Row] = {}
        self._uids: dict[str, str] = {}
        """By key, of all pods that exist."""

    def __len__(self) -> int:
        return len(self._ended) + len(self._running)

    @property
    def kind(self) -> Kind:
        """For `Watches`, which then keeps pods here and not in its snapshot."""
        return replace(
            KINDS["Pod"], table=lambda _: self._uids, setter=lambda _, key, pod: self._set(key, pod)
        )

    def write(self, path: Path, began: float, ended: float) -> None:
        """The file is replaced in one step, so that it is whole whenever the process ends."""
        same = _time(began), _time(ended), VERSION
        partial = path.with_name(f".{path.name}.{os.getpid()}")
        try:
            with partial.open("w", encoding="utf-8", newline="") as file:
                writer = csv.writer(file)
                writer.writerow(COLUMNS)
                for row in (*self._ended, *self._running.values()):
                    writer.writerow((*row.cells, _time(row.start), _time(row.end), *same))
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)

    def _set(self, key: str, pod: Pod | None) -> None:
        if pod and EVERY_PLACE in pod.shape.requests and not pod.uid:  # it cannot be read just now
            return
        now, old, known = self._now(), self._running.get(key), self._uids.pop(key, None)
        new = None
        if pod:
            self._uids[key] = pod.uid
            if not (pod.finished or pod.is_daemon_or_mirror or pod.shape.gated):
                new = _Row(pod.uid, _cells(pod), now if known == pod.uid else pod.created)
        if old and new and (old.uid, old.cells[-3:]) == (new.uid, new.cells[-3:]):
            return
        if old:
            # Its namesake may have come while the watch was down. The server's clock may be ahead of ours.
            end = max(min(now, new.start) if new else now, old.start)
            self._ended.append(self._running.pop(key)._replace(end=end))
        if new:
            self._running[key] = new


def _cells(pod: Pod) -> tuple[str, ...]:
    amounts, workload = pod.shape.amounts, (deployment_key(pod) or "").partition("/")[2]
    return (
        *map(_as_text, (pod.namespace, pod.name, pod.traits.owner_kind, workload or pod.traits.owner_name)),
        format_quantity(Fraction(amounts.get(CPU, 0), 1000)),
        format_quantity(amounts.get(MEMORY, 0)),
        str(sum(amount for name, amount in amounts.items() if counts_gpus(name))),
    )


def _as_text(text: str) -> str:
    """Anyone who may create a pod chooses its owner's name, and a spreadsheet would run `=...`."""
    text = "".join(char if char.isprintable() else "?" for char in text[:253])
    return f"'{text}" if text and not text[0].isalnum() else text


def _time(seconds: float | None) -> str:
    return "" if seconds is None else f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"
