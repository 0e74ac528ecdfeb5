"""A world's cluster behind a read-only API server, on loopback."""

import json
import re

from autoscaler.cluster.kinds import KINDS
from tests.kube.server import ScriptedServer, kubeconfig

REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
_KINDS = {kind.path.rpartition("/")[2]: name for name, kind in KINDS.items()}
_KINDS |= {"leases": "Lease", "deployments": "Deployment"}
_PATH = re.compile(r"/(?:api|apis/[^/]+)/v1[a-z0-9]*(?:/namespaces/([^/]+))?/([a-z0-9]+)(?:/([^/]+))?")


class ApiServer(ScriptedServer):
    """`denied` has entries such as `create pods/eviction`, and `unserved` such as `csinodes`."""

    def __init__(self, folder):
        super().__init__()
        self.objects, self.denied, self.unserved = {}, set(), set()
        self.script = self
        self.kubeconfig = folder / "kubeconfig"
        self.kubeconfig.write_text(json.dumps(kubeconfig(self.url)))

    def pop(self, _):
        """As a script that never ends."""
        return self._answer

    def _answer(self, request):
        if "sign-in" in self.denied:
            request.refuse(401)
        elif request.path == "/version":
            request.reply({"gitVersion": "v1.34.3"})
        elif (request.method, request.path) == ("POST", REVIEWS):
            asked = request.body["spec"]["resourceAttributes"]
            resource = "/".join(filter(None, [asked["resource"], asked["subresource"]]))
            request.reply({"status": {"allowed": f"{asked['verb']} {resource}" not in self.denied}}, 201)
        elif re.fullmatch("/apis/[^/]+/[^/]+", request.path):
            is_served = request.path.split("/")[2] not in self.unserved
            request.reply({"kind": "APIResourceList"}) if is_served else request.refuse(404)
        elif request.method == "GET":
            self._read(request, *_PATH.fullmatch(request.path).groups())
        else:
            request.refuse(405)

    def _read(self, request, namespace, plural, name):
        if f"{'get' if name else 'list'} {plural}" in self.denied:
            return request.refuse(403)
        name_selected = request.query.get("fieldSelector", "").partition("metadata.name=")[2] or name
        items = [
            each
            for each in self.objects.get(_KINDS[plural], {}).values()
            if namespace in (None, each["metadata"].get("namespace"))
            and name_selected in (None, each["metadata"]["name"])
        ]
        if plural in self.unserved or (name and not items):
            return request.refuse(404)
        return request.reply(items[0] if name else {"metadata": {"resourceVersion": "1"}, "items": items})
