"""Leader election, by the same rules and on the same Lease as the Cluster Autoscaler's.

A rival waits a lease duration, on its own clock, from when it last saw the Lease change. The holder counts
the shorter renew deadline from before it sent that change. So the holder always gives up first, whatever
the two clocks show.
"""

import math
import secrets
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from autoscaler.live.logs import Log
from autoscaler.live.options import Election
from nodegroups import CloudError, Conflict, Denied
from nodegroups.kube import Client, NotFound

_RELEASE_ATTEMPTS = 3


def uptime() -> float:
    """Linux's monotonic clock stands still while the machine is suspended, and a rival's does not."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


class Lease:
    """Our claim to the Lease that elects the leader."""

    def __init__(
        self,
        client: Client,
        namespace: str,
        election: Election,
        log: Log,
        uptime: Callable[[], float] = uptime,
    ) -> None:
        # Two pods on the host's network have one hostname.
        self.identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
        self._client, self._election, self._log, self._uptime = client, election, log, uptime
        self._leases = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"
        self._path, self._name = f"{self._leases}/{election.name}", f"{namespace}/{election.name}"
        self._until: float | None = None
        """None until we have won."""
        self._seen: tuple[object, float] = None, 0
        self._ended, self._lock = threading.Event(), threading.Lock()
        self._told = ""

    def held(self) -> bool:
        """Once it has turned false, it stays so."""
        return self._until is not None and self._uptime() < self._until and not self._ended.is_set()

    def keep(self, on_lost: Callable[[], None]) -> None:
        """Stand for election, and then renew, on threads of its own."""

        def run() -> None:
            while self._until is None or self.held():
                # A request that hangs must hold up neither the next one nor the deadline.
                threading.Thread(target=self.attempt, name="lease attempt", daemon=True).start()
                left = math.inf if self._until is None else self._until - self._uptime()
                if self._ended.wait(min(self._election.retry_period, left)):
                    return
            if not self._ended.is_set():
                on_lost()

        threading.Thread(target=run, name="lease", daemon=True).start()

    def attempt(self) -> None:
        """Try once to take or renew it."""
        began = self._uptime()
        try:
            if not self._claim():
                return
        except Conflict:  # a rival was quicker, or an earlier attempt of ours
            return
        except CloudError as error:
            remedy = "; allow create on leases, and get and update on this one" * isinstance(error, Denied)
            self._tell(self._log.warning, f"Lease {self._name} cannot be taken or renewed: {error}{remedy}")
            return
        with self._lock:
            until = began + self._election.renew_deadline
            if self.held() or (self._until is None and self._uptime() < until):
                self._until = max(until, self._until or until)
                self._tell(self._log.info, f"leading as {self.identity}, on Lease {self._name}")

    def end(self, *, release: bool) -> None:
        """Stop acting. With `release`, a rival may take over at once."""
        self._ended.set()
        for _ in range(_RELEASE_ATTEMPTS if release and self._until is not None else 0):
            with suppress(CloudError):
                lease = self._client.get(self._path)
                if lease.get("spec", {}).get("holderIdentity") == self.identity:
                    lease["spec"] |= {"holderIdentity": "", "leaseDurationSeconds": 1}
                    self._client.put(self._path, lease)
                return

    def _claim(self) -> bool:
        try:
            lease = self._client.get(self._path)
        except NotFound:
            lease = {"metadata": {"name": self._election.name}}
        spec = lease.get("spec") or {}
        if (holder := spec.get("holderIdentity")) and holder != self.identity and not self._outlasted(spec):
            self._tell(self._log.info, f"standing by, as {holder} holds Lease {self._name}")
            if self._until is not None:
                self._until = -math.inf
            return False
        if self._ended.is_set() or (self._until is not None and not self.held()):
            return False
        if "resourceVersion" in lease["metadata"]:
            self._client.put(self._path, lease | {"spec": self._ours(spec)})
        else:
            self._client.post(self._leases, lease | {"spec": self._ours(spec)})
        return True

    def _outlasted(self, spec: dict[str, Any]) -> bool:
        with self._lock:
            if spec != self._seen[0]:
                self._seen = spec, self._uptime()
            duration: float = spec.get("leaseDurationSeconds") or self._election.lease_duration
            return self._uptime() > self._seen[1] + duration

    def _ours(self, spec: dict[str, Any]) -> dict[str, Any]:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        ours = spec | {"leaseDurationSeconds": math.ceil(self._election.lease_duration), "renewTime": now}
        if spec.get("holderIdentity") == self.identity:
            return ours
        transitions = spec.get("leaseTransitions", 0) + bool(spec)
        return ours | {"holderIdentity": self.identity, "acquireTime": now, "leaseTransitions": transitions}

    def _tell(self, log: Callable[[str, str], None], message: str) -> None:
        if message != self._told:
            self._told = message
            log("lease", message)
