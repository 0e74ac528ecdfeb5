"""Kueue's provisioning admission check, for the Jobs of a simulated cluster. Its queues have no quota."""

import math
from dataclasses import dataclass

from autoscaler.cluster import provisioning_requests as requests
from autoscaler.cluster.keys import CONSUMES
from autoscaler.control.ports import Manifest
from autoscaler.sandbox.api import SimulatedApi

PROVISIONING_CLASS = "autoscaling.x-k8s.io/provisioning-class-name"
"""A suspended Job with this annotation starts once a request of that class is provisioned."""
_PARAMETER = "provreq.kueue.x-k8s.io/"
_RETRIES, _FIRST_BACKOFF = 3, 60


@dataclass
class _Check:
    """The state of one Job's admission check."""

    attempt: int = 0
    request: str = ""
    """The key of its request and of that one's PodTemplate, while it has them."""
    retry_at: float = 0


class Kueue:
    """The simulated Kueue."""

    def __init__(self, api: SimulatedApi) -> None:
        self._api = api
        self._checks: dict[str, _Check] = {}
        self.queued: dict[str, int] = {}
        """By the key of each Job that is not admitted, how many pods it will start with."""

    @property
    def due(self) -> float:
        """When a request is next made again."""
        return min((each.retry_at for each in self._checks.values() if not each.request), default=math.inf)

    def reconcile(self) -> None:
        jobs = self._api.objects["Job"]
        for kind, key in self._api.stirred:
            job = jobs.get(key) if kind == "Job" else None
            if job and PROVISIONING_CLASS in _annotations(job) and job["spec"].get("suspend"):
                self._checks.setdefault(key, _Check())
                self.queued[key] = job["spec"].get("parallelism", 1)
        for key, check in list(self._checks.items()):
            completions = jobs[key]["spec"].get("completions", math.inf) if key in jobs else 0
            if self._api.succeeded["Job", key] >= completions:
                self._withdraw(self._checks.pop(key))
                self.queued.pop(key, None)
            elif key in self.queued:
                self._advance(key, check)

    def _advance(self, key: str, check: _Check) -> None:
        now, request = self._api.clock.now(), self._api.truth.provisioning_requests.get(check.request)
        if request is None:
            if check.retry_at <= now:
                self._ask(key, check)
        elif any(request.since(end) is not None for end in (requests.FAILED, requests.BOOKING_EXPIRED)):
            self._withdraw(check)
            is_rejected = check.attempt > _RETRIES
            check.retry_at = math.inf if is_rejected else now + _FIRST_BACKOFF * 2 ** (check.attempt - 1)
        elif request.since(requests.PROVISIONED) is not None:
            notes = {CONSUMES: request.key.partition("/")[2], PROVISIONING_CLASS: request.class_name}
            spec = {"suspend": False, "template": {"metadata": {"annotations": notes}}}
            self._api.apply(
                {"kind": "Job", "metadata": self._api.objects["Job"][key]["metadata"], "spec": spec}
            )
            del self.queued[key]

    def _ask(self, key: str, check: _Check) -> None:
        job, check.attempt = self._api.objects["Job"][key], check.attempt + 1
        check.request, notes = f"{key}-provisioning-{check.attempt}", _annotations(job)
        namespace, _, name = check.request.partition("/")
        metadata = {"name": name, "namespace": namespace}
        spec = {
            "provisioningClassName": notes[PROVISIONING_CLASS],
            "podSets": [{"podTemplateRef": {"name": name}, "count": self.queued[key]}],
            "parameters": {
                k.removeprefix(_PARAMETER): v for k, v in notes.items() if k.startswith(_PARAMETER)
            },
        }
        template = job["spec"]["template"]
        self._api.put({"apiVersion": "v1", "kind": "PodTemplate", "metadata": metadata, "template": template})
        head = {"apiVersion": "autoscaling.x-k8s.io/v1", "kind": requests.KIND}
        self._api.put(head | {"metadata": metadata, "spec": spec})

    def _withdraw(self, check: _Check) -> None:
        for kind in (requests.KIND, "PodTemplate"):
            self._api.delete(kind, check.request)
        check.request = ""


def _annotations(job: Manifest) -> dict[str, str]:
    return dict(job["metadata"].get("annotations", {}))
