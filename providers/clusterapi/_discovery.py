"""`--node-group-auto-discovery`: which groups are ours."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from nodegroups import BadConfiguration, Context
from providers.clusterapi._api import Api
from providers.clusterapi._objects import Scalable

_EXAMPLE = "clusterapi:namespace=machines,clusterName=prod,team=web"


@dataclass(frozen=True, slots=True)
class Scope:
    """What one flag selects. An empty term matches anything."""

    namespace: str = ""
    cluster: str = ""
    labels: Mapping[str, str] = field(default_factory=dict)

    def includes(self, api: Api, resource: Scalable) -> bool:
        meta = resource.metadata
        cluster = resource.spec.cluster_name or meta.labels.get(f"{api.group}/cluster-name")
        return (
            self.namespace in ("", meta.namespace)
            and self.cluster in ("", cluster)
            and self.labels.items() <= meta.labels.items()
        )


def read_scopes(context: Context) -> list[Scope]:
    scopes = []
    for spec, terms in zip(context.discovery, context.discovery_terms("clusterapi", _EXAMPLE), strict=True):
        # A slip that widened the scope would put other clusters' groups in our hands.
        labels = {key.strip(): value.strip() for key, value in terms}
        written = [term for term in spec.partition(":")[2].split(",") if term]
        if (
            any(term.count("=") != 1 for term in written)
            or len(labels) < len(terms)
            or "" in (*labels, labels.get("namespace"), labels.get("clusterName"))
        ):
            raise BadConfiguration(
                f"--node-group-auto-discovery={spec!r} needs key=value terms, each key once. "
                f"Write it like {_EXAMPLE}, and repeat the flag for alternatives."
            )
        scopes.append(Scope(labels.pop("namespace", ""), labels.pop("clusterName", ""), labels))
    return scopes or [Scope()]


def namespaces_to_watch(scopes: Sequence[Scope]) -> list[str]:
    """An empty name stands for all of them."""
    namespaces = {scope.namespace for scope in scopes}
    return [""] if "" in namespaces else sorted(namespaces)
