"""Tells whether Karpenter has stopped, by the Lease on which it elects its leader."""

import threading
from collections.abc import Callable
from typing import Any

from autoscaler.live.lease import uptime
from autoscaler.live.logs import Log
from nodegroups import CloudError, Denied
from nodegroups.kube import Client

_LEASES = "/apis/coordination.k8s.io/v1/leases"
_POLL_TIME = 2
# How long one look at the Lease holds good.
_VALID_TIME = 10
# The least that the Lease must stand still. A Karpenter that is only being restarted releases it too.
_QUIET_TIME = 15


class KarpenterLease:
    """It looks in every namespace, and only reads. What cannot be read counts as held.

    A Lease is free once it has not changed for its duration, on our own clock.
    """

    def __init__(self, client: Client, name: str, log: Log, uptime: Callable[[], float] = uptime) -> None:
        self._client, self._name, self._log, self._uptime = client, name, log, uptime
        self._seen: tuple[object, float] = None, 0
        self._until: float | None = None
        """None until it has been found free."""
        self._told = ""

    def is_free(self) -> bool:
        """Once it has been true and turned false, it stays so."""
        return self._until is not None and self._uptime() < self._until

    def keep_looking(self, ended: threading.Event, on_taken: Callable[[], None]) -> None:
        """On threads of its own, so that a request that hangs does not put off the deadline."""

        def look() -> None:
            self.look()
            while not ended.wait(_POLL_TIME):
                self.look()

        def guard() -> None:
            while self._until is None or self.is_free():
                if ended.wait(_POLL_TIME / 4):
                    return
            on_taken()

        for each in (look, guard):
            threading.Thread(target=each, name="Karpenter's lease", daemon=True).start()

    def look(self) -> None:
        began = self._uptime()
        try:
            leases: list[dict[str, Any]] = self._client.items(
                _LEASES, params={"fieldSelector": f"metadata.name={self._name}"}
            )
        except CloudError as error:
            remedy = f"; allow list on leases named {self._name}" * isinstance(error, Denied)
            self._tell(
                self._log.warning, f"Karpenter may be running, as its Lease is unread: {error}{remedy}"
            )
            return
        specs = {each["metadata"].get("namespace", ""): each.get("spec") or {} for each in leases}
        if specs != self._seen[0]:
            self._seen = specs, self._uptime()
        quiet = max([_QUIET_TIME, *(spec.get("leaseDurationSeconds") or 0 for spec in specs.values())])
        if specs and began < self._seen[1] + quiet:
            where = f"{min(specs)}/{self._name}"
            self._tell(
                self._log.info, f"standing by until Karpenter has left Lease {where} alone for {quiet}s"
            )
            self._until = self._until and -1
        elif self._until is None or self.is_free():
            self._tell(self._log.info, f"no Karpenter holds a Lease named {self._name}")
            self._until = began + _VALID_TIME

    def _tell(self, log: Callable[[str, str], None], message: str) -> None:
        if message != self._told:
            self._told = message
            log("lease", message)
