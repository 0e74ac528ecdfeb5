"""OpenStack on loopback: Keystone, Magnum, Nova, Heat and Glance, for the real SDK to talk to."""

from collections.abc import Sequence

from werkzeug import Request, Response

from nodegroups import Clock, Context, Provider
from providers.openstack import plugin
from providers.openstack.mock._cluster import CAPI_HELM, HEAT, REGION, MockCluster
from providers.openstack.mock._heat import Heat
from providers.openstack.mock._keystone import PASSWORD, TRUST_ID, USER_ID, Keystone
from providers.openstack.mock._magnum import serve_magnum
from providers.openstack.mock._node_groups import NodeGroups
from providers.openstack.mock._nova import Nova, serve_glance
from providers.openstack.mock._wire import Failure, error_reply, reply, throttle

__all__ = ["OpenStackCloud"]


class OpenStackCloud(MockCluster):
    """A `ServedCloud` with one Magnum cluster, on `heat`, `magnum-cluster-api` or `magnum-capi-helm`."""

    def __init__(self, clock: Clock, driver: str = HEAT) -> None:
        super().__init__(clock, driver)
        self.keystone, self.heat, self._nova = Keystone(), Heat(self), Nova(self)
        self.node_groups = NodeGroups(self)
        self.creates_groups = driver != CAPI_HELM
        self.outages: dict[str, int] = {}
        """The error status to give to each request whose method and path start so, as `GET /nova`."""
        (self.folder / "cloud.conf").write_text(
            f"[Global]\nauth-url = {self.url}/v3\nuser-id = {USER_ID}\npassword = {PASSWORD}\n"
            f"trust-id = {TRUST_ID}\nregion = {REGION}\n",
            encoding="utf-8",
        )

    def context(self) -> Context:
        return Context(
            discovery=["magnum:role=worker"],
            cloud_config=self.folder / "cloud.conf",
            cluster_name=self.cluster_name,
            flags={flag.name: flag.default for flag in plugin.flags},
            clock=self.clock,
        )

    def create_provider(self) -> Provider:
        return plugin.create(self.context())

    def created_parts(self) -> Sequence[str]:
        self.node_groups.advance()
        return super().created_parts()

    def handle(self, request: Request) -> Response:
        self.node_groups.advance()
        self.conduct()
        service = request.path.split("/")[1]
        try:
            response = self._route(request)
        except Failure as failure:
            response = error_reply(service, failure.status, str(failure))
        if service == "magnum" and response.status_code != 401:
            response.headers["OpenStack-API-Maximum-Version"] = (
                f"container-infra 1.{self.newest_microversion}"
            )
        return response

    def _route(self, request: Request) -> Response:
        for start, status in self.outages.items():
            if f"{request.method} {request.path}".startswith(start):
                raise Failure(status, "The service cannot do that now.")
        path = request.path.strip("/").split("/")
        if path == ["v3", "auth", "tokens"]:
            return self.keystone.login(request)
        throttle(self, request, None)
        if len(path) <= 2:
            return self._versions(path[0])
        self.keystone.check(request)
        match path:
            case ["magnum", "v1", *rest]:
                return serve_magnum(
                    self, self.node_groups, request, rest, without_trust=self.keystone.refuses_trusts(request)
                )
            case ["nova", "v2.1", *rest]:
                return self._nova.serve(request, rest)
            case ["heat", "v1", _, *rest]:
                return self.heat.serve(request, rest)
            case ["glance", "v2", *rest]:
                return serve_glance(self, request, rest)
        raise Failure(404, "The resource could not be found.")

    def _versions(self, service: str) -> Response:
        path = {"nova": "v2.1", "glance": "v2"}.get(service, "v1")
        links = [{"rel": "self", "href": f"{self.url}/{service}/{path}/"}]
        if service == "magnum":
            return reply({"id": path, "links": links})
        microversions = {"min_version": "2.1", "version": "2.96"} if service == "nova" else {}
        return reply({"versions": [{"id": path, "status": "CURRENT", "links": links, **microversions}]})
