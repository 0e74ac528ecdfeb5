"""Does for adopted machines what Karpenter's controllers would, now that they have stopped."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future
from functools import partial

from autoscaler.cluster.karpenter import CLASS_ANNOTATION, NODE_CLAIM, UNREGISTERED_TAINT, NodeClaim
from autoscaler.cluster.kinds import KINDS
from autoscaler.cluster.nodes import Node
from autoscaler.control.gate import Gate
from autoscaler.control.karpenter.registration import finish_registration
from autoscaler.control.ports import Manifest
from autoscaler.control.tasks import Dependencies
from autoscaler.planning.model import Fleet
from autoscaler.planning.settings import node_pools
from nodegroups import CloudError, NodeIdentity

_FINALIZER = "karpenter.sh/termination"
_DISRUPTED = "karpenter.sh/disrupted"
_REGISTERED_LABEL = "karpenter.sh/registered"
_RETRY_TIME = 10

_Chore = tuple[str, Callable[[], object]]


class TakeOver:
    """Lifts Karpenter's taints from adopted nodes, and deletes the Node and NodeClaim of a machine that went.

    It never touches those of a machine that the provider lists, or of a pool that is not accepted: once a
    NodePool is deleted, their finalizers are all that holds its Nodes.
    """

    def __init__(self, deps: Dependencies, gate: Gate) -> None:
        self._deps, self._gate = deps, gate
        self._listed: set[str] = set()  # by UID, the claims whose machines the provider has shown
        self._writer: Future[None] | None = None
        self._rests_until = 0.0
        self.warning: str | None = None

    def carry_out(self, fleet: Fleet) -> None:
        deps = self._deps
        chores = [*self._chores(fleet), *self._records()] if deps.snapshot.karpenter.claims else []
        if self._writer and not self._writer.done():
            return
        if not chores:
            self.warning = None
        elif deps.clock.now() >= self._rests_until and "instance_for_node" not in self._gate.failures:
            self._writer = deps.executor.submit(self._write, chores)

    def _chores(self, fleet: Fleet) -> Iterator[_Chore]:
        snapshot, pools = self._deps.snapshot, node_pools(self._deps.settings)
        nodes = {node.provider_id: node for node in snapshot.nodes.values()}
        # Until the provider has read a pool's offerings, it may not have been asked for its machines either.
        known = {name for name in pools if self._gate.catalogue(name).complete}
        claims = [claim for claim in snapshot.karpenter.claims.values() if claim.pool in known]
        self._listed &= {claim.uid for claim in claims}
        for claim in (claim for claim in claims if claim.provider_id):
            node = nodes.get(claim.provider_id)
            identity = NodeIdentity(name=claim.name, provider_id=claim.provider_id)
            if (node and node.name in fleet.members) or self._gate.instance_for_node(identity):
                self._listed.add(claim.uid)
                if node and _has_stale_taint(node, claim):
                    edit = partial(_put_in_service, claim, node.uid)
                    update = partial(self._deps.cluster.update_node, node.name, edit)
                    yield f"node {node.name} still has Karpenter's taint", update
            elif self._has_gone(claim, node):
                yield f"NodeClaim {claim.name} has outlived its machine", partial(self._release, claim, node)

    def _records(self) -> Iterator[_Chore]:
        """Karpenter's own hash of a class is no longer renewed, so ours is what shows a later change."""
        pools, update = node_pools(self._deps.settings), self._deps.cluster.update_object
        for claim in self._deps.snapshot.karpenter.claims.values():
            is_due = claim.uid in self._listed and CLASS_ANNOTATION not in claim.annotations
            if is_due and (digest := pools[claim.pool].class_digest):
                edit = partial(_record_class, claim.uid, digest)
                trouble = f"NodeClaim {claim.name} has no record of its node class"
                yield trouble, partial(update, KINDS[NODE_CLAIM], claim.name, edit)

    def _has_gone(self, claim: NodeClaim, node: Node | None) -> bool:
        """For a machine that is not listed. That alone may be a read that failed, so two more signs count."""
        if node is None:
            return claim.uid in self._listed or claim.deleted
        was_deleted = node.deleted or bool(node.removal and node.removal.deleting_since)
        return node.down and (claim.uid in self._listed or was_deleted)

    def _release(self, claim: NodeClaim, node: Node | None) -> None:
        """The claim's finalizer goes last, so that a restart finds what is left to do."""
        cluster = self._deps.cluster
        cluster.delete_object(KINDS[NODE_CLAIM], claim.name, claim.uid)
        if node:
            cluster.delete_object(KINDS["Node"], node.name, node.uid)
            cluster.update_node(node.name, partial(_strip_finalizer, node.uid))
        cluster.update_object(KINDS[NODE_CLAIM], claim.name, partial(_strip_finalizer, claim.uid))

    def _write(self, chores: list[_Chore]) -> None:
        warning = None
        for trouble, call in chores:
            try:
                call()
            except CloudError as error:
                warning = warning or f"{trouble}: {error}"
                self._rests_until = self._deps.clock.now() + _RETRY_TIME
        self.warning = warning


def _has_stale_taint(node: Node, claim: NodeClaim) -> bool:
    """A node whose drain Karpenter had begun is to go all the same, and takes no new pods."""
    is_going = claim.deleted or node.deleted
    return not is_going and any(taint.key in (_DISRUPTED, UNREGISTERED_TAINT) for taint in node.taints)


def _put_in_service(claim: NodeClaim, uid: str, manifest: Manifest) -> bool:
    """A node that Karpenter had yet to register gets its claim's labels and taints in the same write."""
    meta, spec = manifest["metadata"], manifest.setdefault("spec", {})
    if meta.get("uid") != uid:
        return False
    before = spec.get("taints") or []
    spec["taints"] = [taint for taint in before if taint["key"] != _DISRUPTED]
    if finish_registration(manifest, (*claim.startup_taints, *claim.taints)):
        meta["labels"] = {**(meta.get("labels") or {}), **claim.labels, _REGISTERED_LABEL: "true"}
        meta["annotations"] = {**claim.annotations, **(meta.get("annotations") or {})}
    return bool(spec["taints"] != before)


def _record_class(uid: str, digest: str, manifest: Manifest) -> bool:
    meta = manifest["metadata"]
    if meta.get("uid") != uid or CLASS_ANNOTATION in (meta.get("annotations") or ()):
        return False
    meta["annotations"] = {**(meta.get("annotations") or {}), CLASS_ANNOTATION: digest}
    return True


def _strip_finalizer(uid: str, manifest: Manifest) -> bool:
    meta = manifest["metadata"]
    if meta.get("uid") != uid or _FINALIZER not in (meta.get("finalizers") or ()):
        return False
    meta["finalizers"].remove(_FINALIZER)
    return True
