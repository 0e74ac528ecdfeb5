"""The mock with an API server of its own. Its controller runs before and after each request."""

import json
import re
from collections.abc import Sequence
from functools import partial

import msgspec
from werkzeug import Request, Response

from nodegroups import Clock, Context, Origin, Provider
from nodegroups.kube import ApiError, Client
from nodegroups.testing import Fault, MockMachine
from providers._common.mock_server import DropConnection, HttpCloud
from providers.clusterapi._api import Api
from providers.clusterapi._objects import MACHINE_SET, Json
from providers.clusterapi._openshift import OpenShiftProvider
from providers.clusterapi._provider import cluster_api_provider
from providers.clusterapi._watching import Watches
from providers.clusterapi.mock._copying import CopyingController
from providers.clusterapi.mock._manifests import GROUP_LABEL
from providers.clusterapi.mock._objects import Address, Kind, Objects
from providers.clusterapi.mock._server import Server

_DISCOVERY = re.compile(r"/apis/([^/]+)(?:/([^/]+))?")
_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
_VERBS = {"POST": "create", "PUT": "update"}
_CORE = ("Event", "ConfigMap")
_TOKEN = "mock"
_DELIVERY_TIMEOUT = 30


class _CaughtUpWatches(Watches):
    """Watches that have all of the server's changes once they are synchronized.

    A virtual clock leaves a watch no time to deliver, so without this no two runs would be alike.
    """

    def __init__(self, server: Server, client: Client, probe_path: str) -> None:
        super().__init__(client, probe_path)
        self._server = server

    def synchronize(self) -> None:
        super().synchronize()
        version = self._server.announce_version()
        for store in self._paths:
            if store.fresh:
                store.wait_for(version, _DELIVERY_TIMEOUT)


class LoopbackCloud(CopyingController, HttpCloud):
    """A `ServedCloud` that is a management cluster: an API server and a machine controller."""

    objects: Objects
    watches_lag = False
    """Unlike `STALE_READS`, it leaves gets and lists true, as on a real server. `catch_up` ends it."""

    def __init__(
        self, clock: Clock, *, openshift: bool = False, version: str = "v1beta2", kind: str = MACHINE_SET
    ) -> None:
        super().__init__(clock, openshift=openshift, version=version, kind=kind)
        self.server = Server(clock, self.lock, self._lags)
        self.objects = self.server.objects
        self.forbidden: set[tuple[str, str]] = set()
        """What the provider's role lacks, each like `("update", "machinesets/scale")`."""
        self.resources.callback(self.server.hang_up)
        for served in (*self.kinds(), *(Kind(Api("", "v1"), name, status=False) for name in _CORE)):
            self.objects.define(served)
        self.stock()
        self._reconciled: tuple[float, int] | None = None
        self.kubeconfig = self.folder / "kubeconfig"
        config = {
            "current-context": "mock",
            "contexts": [{"name": "mock", "context": {"cluster": "mock", "user": "mock"}}],
            "clusters": [{"name": "mock", "cluster": {"server": self.url}}],
            "users": [{"name": "mock", "user": {"token": _TOKEN}}],
        }
        self.kubeconfig.write_text(json.dumps(config))

    def context(self) -> Context:
        return Context(cloud_config=self.kubeconfig, clock=self.clock)

    def create_provider(self, context: Context | None = None) -> Provider:
        """The real provider, each of whose refreshes sees all that the mock has done so far."""
        create = OpenShiftProvider if self.api.is_machine_api else cluster_api_provider
        return create(context or self.context(), partial(_CaughtUpWatches, self.server))

    def machines(self, group_id: str) -> Sequence[MockMachine]:
        self._reconcile_if_due()
        return super().machines(group_id)

    def preempt(self, machine_id: str) -> None:
        super().preempt(machine_id)
        self.reconcile()

    def clear(self, fault: Fault, group_id: str | None = None) -> None:
        with self.lock:
            super().clear(fault, group_id)
            self.server.catch_up()

    def catch_up(self) -> None:
        with self.lock:
            self.watches_lag = False
            self.server.catch_up()

    def handle(self, request: Request) -> Response:
        self._reconcile_if_due()
        try:
            if request.headers.get("Authorization") != f"Bearer {_TOKEN}":
                raise ApiError(401, "Unauthorized", "Unauthorized")
            reply = self._read(request) if request.method == "GET" else self._write(request)
        except ApiError as error:
            status = {
                "kind": "Status",
                "code": error.status,
                "reason": error.reason,
                "message": error.message,
            }
            return _json(status, error.status)
        return reply if isinstance(reply, Response) else _json(reply)

    def _read(self, request: Request) -> Json | Response:
        if api := _DISCOVERY.fullmatch(request.path):
            self._throttle(Fault.THROTTLED_READS, None)
            return self.server.discover(api[1], api[2])
        address, subresource = self.objects.locate(request.path)
        self._authorize(
            "watch" if "watch" in request.args else "get" if address.name else "list", address, subresource
        )
        self._throttle(Fault.THROTTLED_READS, self._group_at(address))
        if "watch" in request.args:
            return Response(self.server.watch(address, request.args), content_type="application/json")
        if not address.name:
            return self.server.list(address, request.args, lagging=not self.watches_lag)
        body = self.server.get(address, lagging=not self.watches_lag)
        return _scale(body) if subresource == "scale" else body

    def _write(self, request: Request) -> Json:
        if request.path == _REVIEWS:
            self._throttle(Fault.THROTTLED_READS, None)
            asked = json.loads(request.data)["spec"]["resourceAttributes"]
            resource = f"{asked['resource']}/{asked.get('subresource', '')}".rstrip("/")
            return {"status": {"allowed": (asked["verb"], resource) not in self.forbidden}}
        address, subresource = self.objects.locate(request.path)
        self._authorize(_VERBS.get(request.method, request.method.lower()), address, subresource)
        self._throttle(Fault.THROTTLED_WRITES, group_id := self._group_at(address))
        if request.method == "DELETE":
            self.objects.delete(request.path, json.loads(request.data or "{}"))
            self._reconcile_if_due()
            if group_id and self.loses_reply(group_id):
                raise DropConnection
            return {"kind": "Status", "status": "Success"}
        verb = {"POST": self.objects.post, "PUT": self.objects.put, "PATCH": self.objects.patch}[
            request.method
        ]
        body = json.loads(request.data)
        if creates := request.method == "POST" and address.kind.scale:
            _check_selector(body["spec"])
            group_id = f"{self.kind}/{self.namespace}/{body['metadata']['name']}"
        body = verb(request.path, body)
        self._reconcile_if_due()
        if (creates or subresource == "scale") and group_id and self.loses_reply(group_id):
            raise DropConnection
        return _scale(body) if subresource == "scale" else body

    def _reconcile_if_due(self) -> None:
        with self.lock:
            if not self.stalled and self._reconciled != (self.clock.now(), self.objects.version):
                self.reconcile()
                self._reconciled = self.clock.now(), self.objects.version

    def _authorize(self, verb: str, address: Address, subresource: str) -> None:
        resource = "/".join(filter(None, (address.kind.plural, subresource)))
        if (verb, resource) in self.forbidden:
            raise ApiError(403, "Forbidden", f"the user cannot {verb} resource {resource}")

    def _throttle(self, fault: Fault, group_id: str | None) -> None:
        if self.has(fault, group_id):
            raise ApiError(429, "TooManyRequests", "Too many requests, please try again later.")

    def _group_at(self, address: Address) -> str | None:
        return self._group_of(self.objects.stored[address.kind].get(address, {"metadata": {}}))

    def _group_of(self, body: Json) -> str | None:
        name = body["metadata"].get("labels", {}).get(GROUP_LABEL)
        name = name or body["metadata"].get("annotations", {}).get(Origin.NAME_TAG)
        return f"{self.kind}/{self.namespace}/{name}" if name else None

    def _lags(self, body: Json) -> bool:
        return self.watches_lag or self.has(Fault.STALE_READS, self._group_of(body))


def _check_selector(spec: Json) -> None:
    """As the webhooks of both APIs do."""
    if not spec["selector"]["matchLabels"].items() <= spec["template"]["metadata"]["labels"].items():
        raise ApiError(422, "Invalid", "spec.template.metadata.labels must match spec.selector")


def _scale(body: Json) -> Json:
    meta = {key: body["metadata"][key] for key in ("name", "namespace", "resourceVersion")}
    spec = {"replicas": replicas} if (replicas := body["spec"].get("replicas")) else {}
    return {"apiVersion": "autoscaling/v1", "kind": "Scale", "metadata": meta, "spec": spec}


def _json(body: Json, status: int = 200) -> Response:
    return Response(msgspec.json.encode(body), status, content_type="application/json")
