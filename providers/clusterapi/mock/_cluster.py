"""The mock in a real test cluster, with the least CRDs that will do."""

import logging
import threading
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlencode

from nodegroups import BadConfiguration, Clock, CloudError, Conflict, Context, Provider
from nodegroups.kube import NotFound, connect
from nodegroups.testing import Fault, GroupSpec
from providers.clusterapi import openshift_plugin, plugin
from providers.clusterapi._objects import MACHINE_SET, Json
from providers.clusterapi.mock._copying import CopyingController
from providers.clusterapi.mock._manifests import GROUP_LABEL
from providers.clusterapi.mock._objects import Kind

_CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
_OURS = "nodegroups/mock"
_BEAT = 0.2
_ESTABLISHING_BEATS = 300


class ClusterCloud(CopyingController):
    """A `ServedCloud` whose MachineSets and Machines live in a real test cluster."""

    faults: Collection[Fault] = frozenset({Fault.OUT_OF_CAPACITY, Fault.OVER_QUOTA, Fault.NEVER_REGISTERS})

    def __init__(self, clock: Clock, kubeconfig: Path, *, openshift: bool = False, kind: str = MACHINE_SET):
        super().__init__(clock, openshift=openshift, version="v1beta2", kind=kind)
        self._kubeconfig = kubeconfig
        self.objects = self._client = connect(kubeconfig, env={})
        self._stopped = threading.Event()
        self.resources.callback(self._client.close)
        try:
            self._install()
        except BaseException:
            self.close()
            raise
        self.resources.callback(self._delete_groups)
        controller = threading.Thread(target=self._run, name="mock machine controller", daemon=True)
        controller.start()
        self.resources.callback(controller.join)
        self.resources.callback(self._stopped.set)

    def context(self) -> Context:
        return Context(kubeconfig=self._kubeconfig, clock=self.clock)

    def create_provider(self) -> Provider:
        return (openshift_plugin if self.api.is_machine_api else plugin).create(self.context())

    def add_group(self, spec: GroupSpec) -> str:
        with self.lock:
            with suppress(Conflict):
                return super().add_group(spec)
            self._delete([spec.name])  # a mock that was killed leaves its objects behind
            return super().add_group(spec)

    def _install(self) -> None:
        missing = []
        for kind in self.kinds():
            name = f"{kind.plural}.{kind.api.group}"
            try:
                labels = self._client.get(f"{_CRDS}/{name}")["metadata"].get("labels", {})
            except NotFound:
                missing.append(kind)
                continue
            if _OURS not in labels:
                raise BadConfiguration(
                    f"{self._client.server} has a real {name}, whose controller would act on the mock's "
                    "groups. Point --kubeconfig at a test cluster without it."
                )
        for kind in missing:
            self._client.post(_CRDS, _definition(kind))
        with suppress(Conflict):
            self._client.post("/api/v1/namespaces", {"metadata": {"name": self.namespace}})
        for kind in missing:
            self._await(kind)
        self.stock()

    def _await(self, kind: Kind) -> None:
        for _ in range(_ESTABLISHING_BEATS):
            with suppress(CloudError):
                self._client.items(kind.api.path(kind.name))
                if any(r["name"] == kind.plural for r in self._client.get(f"/apis/{kind.api}")["resources"]):
                    return
            self._stopped.wait(_BEAT)
        raise CloudError(
            f"{self._client.server} accepted the definition of {kind.name}, but does not serve it"
        )

    def _run(self) -> None:
        while not self._stopped.wait(_BEAT):
            try:
                self.reconcile()
            except CloudError as error:
                logging.getLogger(__name__).warning("the mock machine controller will try again: %s", error)

    def _delete_groups(self) -> None:
        with suppress(CloudError):  # the cluster may have gone first
            for path in self.created_parts():
                self._client.delete(path)
            self._delete([group.spec.name for group in self.groups.values()])

    def _delete(self, names: Collection[str]) -> None:
        query = urlencode({"labelSelector": f"{GROUP_LABEL} in ({','.join(names)})"})
        for kind in reversed(self.kinds()):  # owners first
            self._client.delete(
                f"{kind.api.path(kind.name, self.namespace if kind.namespaced else '')}?{query}"
            )


def _definition(kind: Kind) -> Json:
    subresources: Json = {"status": {}} if kind.status else {}
    if kind.scale:
        subresources["scale"] = {
            "specReplicasPath": ".spec.replicas",
            "statusReplicasPath": ".status.replicas",
        }
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": kind.api.version, "served": True, "storage": True}
    return {
        "metadata": {"name": f"{kind.plural}.{kind.api.group}", "labels": {_OURS: "true"}},
        "spec": {
            "group": kind.api.group,
            "scope": "Namespaced" if kind.namespaced else "Cluster",
            "names": {"kind": kind.name, "plural": kind.plural},
            "versions": [version | {"schema": schema, "subresources": subresources}],
        },
    }
