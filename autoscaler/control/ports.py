"""What the loop needs of a cluster, real or simulated."""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple, Protocol

from autoscaler.cluster.deployments import Deployment, RestartRecord
from autoscaler.cluster.kind import Kind
from autoscaler.cluster.nodes import Node
from autoscaler.cluster.pods import Pod
from autoscaler.cluster.scalables import Reference
from autoscaler.cluster.snapshot import Snapshot

Manifest = dict[str, Any]


class News(NamedTuple):
    """What a `sync` found."""

    fresh: bool  # whether the snapshot is known to be up to date
    pods_wait: bool  # whether a pod has become unschedulable
    warnings: tuple[str, ...] = ()
    node_opened: bool = False
    """Whether a node has registered, become ready or lost a taint."""
    marked: Collection[str] = ()
    """The nodes that have gained a taint, or whose conditions have changed."""
    retiring: bool = False  # whether a node has newly been asked to retire
    changed: bool = False  # whether an object has, of a kind that `wakes`
    schedulers: frozenset[str] = frozenset()  # those that have a new pod to try


class NewsCollector:
    """Makes the `News` of one `sync`. Tell it of each pod and node, with what the snapshot had before."""

    def __init__(self) -> None:
        self._pods_wait = self._node_opened = self._retiring = self._changed = False
        self._marked: set[str] = set()
        self._schedulers: set[str] = set()

    def pod(self, old: Pod | None, new: Pod) -> None:
        self._pods_wait |= new.unschedulable and not (old and old.unschedulable)
        if not (new.node or new.shape.gated) and (old is None or old.shape.gated):
            self._schedulers.add(new.traits.scheduler)

    def node(self, old: Node | None, new: Node) -> None:
        self._node_opened |= old is None or (new.ready and not old.ready) or bool(old.taints - new.taints)
        self._retiring |= new.asks_to_retire and not (old and old.asks_to_retire)
        if old and (new.taints - old.taints or new.conditions != old.conditions):
            self._marked.add(new.name)

    def other(self, old: object, new: object) -> None:
        self._changed |= old != new

    def news(self, fresh: bool, warnings: tuple[str, ...] = ()) -> News:
        return News(
            fresh,
            self._pods_wait,
            warnings,
            self._node_opened,
            self._marked,
            self._retiring,
            self._changed,
            frozenset(self._schedulers),
        )


class Cluster(Protocol):
    """All but `sync` do I/O, are called from any thread, and raise the kit's `CloudError`s."""

    def sync(self, snapshot: Snapshot) -> News:
        """Apply the changes seen since the last call."""

    def update_node(self, name: str, edit: Callable[[Manifest], bool]) -> bool:
        """Read a node, and write it back if `edit` says that it changed it. Returns whether it did."""

    def pods_on(self, node: str) -> list[Pod]:
        """Read from the API server, not from a cache. Finished pods are left out."""

    def evict(self, pod: Pod, grace: int) -> None:
        """Evict through the Eviction API. A pod that is gone already is a success."""

    def delete_pod(self, pod: Pod, grace: int) -> None:
        """Delete it, whatever its disruption budget. A pod that is gone already is a success."""

    def restart(self, deployment: Deployment, pod: Pod, record: RestartRecord) -> None:
        """Begin a rollout in order to move this pod. Raises `Conflict` if the Deployment is not as given."""

    def nominate(self, pod: Pod, node: str) -> None:
        """Nominate a node as ours, or with none take that back. Another's nomination is left alone."""

    def set_deletion_cost(self, pod: Pod, cost: int | None) -> None:
        """Give it a deletion cost as ours, or with None take that off. The user's is left alone."""

    def update_object(self, kind: Kind, key: str, edit: Callable[[Manifest], bool]) -> bool:
        """Like `update_node`, for any object."""

    def update_status(self, kind: Kind, key: str, edit: Callable[[Manifest], bool]) -> bool:
        """Like `update_node`, for the status of any object."""

    def delete_object(self, kind: Kind, key: str, uid: str) -> None:
        """One that is gone already, or is another object now, is a success."""

    def read_object(self, reference: Reference) -> Manifest | None:
        """A pod, a PodTemplate or a built-in workload; of another kind, its Scale. None if it is gone."""

    def write_pod_template(self, key: str, edit: Callable[[Manifest], bool]) -> None:
        """Create or update one. For a new one, `edit` is given only the metadata."""

    def write_config_map(self, name: str, data: dict[str, str]) -> None:
        """Create or replace one in the autoscaler's namespace."""
