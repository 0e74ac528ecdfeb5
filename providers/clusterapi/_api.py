"""Where an API's objects live, and the annotations that go with it."""

from dataclasses import dataclass

from nodegroups.kube import Client
from providers.clusterapi._objects import Wire

CLUSTER_API, MACHINE_API = "cluster.x-k8s.io", "machine.openshift.io"
CAPACITY = "capacity.cluster-autoscaler.kubernetes.io/"
GPU_LABEL = "cluster-api/accelerator"
ARCHITECTURES = ("amd64", "arm64", "ppc64le", "s390x")


@dataclass(frozen=True, slots=True)
class Api:
    """One version of an API group, whose name is also the prefix of its annotations."""

    group: str
    version: str

    def __str__(self) -> str:
        return f"{self.group}/{self.version}"

    def path(self, kind: str, namespace: str = "", name: str = "") -> str:
        """Of one object, or without `name` of a collection."""
        parts = (f"/apis/{self}", namespace and f"namespaces/{namespace}", f"{kind.lower()}s", name)
        return "/".join(part for part in parts if part)

    def resource(self, kind: str) -> str:
        """As an access review names it."""
        return f"{kind.lower()}s.{self.group}"

    @property
    def is_machine_api(self) -> bool:
        return self.group == MACHINE_API

    @property
    def min_key(self) -> str:
        return f"{self.group}/cluster-api-autoscaler-node-group-min-size"

    @property
    def max_key(self) -> str:
        return f"{self.group}/cluster-api-autoscaler-node-group-max-size"

    @property
    def delete_keys(self) -> tuple[str, ...]:
        """The annotations that put a Machine first in line when its group shrinks."""
        older = (f"{self.group}/cluster-api-delete-machine",) if self.is_machine_api else ()
        return (f"{self.group}/delete-machine", *older)


OPENSHIFT_MACHINES = Api(MACHINE_API, "v1beta1")
OPENSHIFT_NAMESPACE = "openshift-machine-api"


class _Version(Wire, frozen=True):
    version: str


class _Group(Wire, frozen=True):
    preferred_version: _Version
    versions: list[_Version]


class _Resource(Wire, frozen=True):
    name: str
    kind: str


class _Resources(Wire, frozen=True):
    resources: list[_Resource]


def served_versions(client: Client, group: str) -> list[str]:
    """The preferred one first. Raises `NotFound` if the group is not installed."""
    found = client.get(f"/apis/{group}", _Group)
    return list(dict.fromkeys(v.version for v in (found.preferred_version, *found.versions)))


def served_kinds(client: Client, api: Api) -> dict[str, str]:
    """The plural of each kind."""
    return {r.kind: r.name for r in client.get(f"/apis/{api}", _Resources).resources if "/" not in r.name}
