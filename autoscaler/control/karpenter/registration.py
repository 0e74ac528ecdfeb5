"""The end of a node's registration, for one that came with Karpenter's taint `unregistered`."""

from collections.abc import Iterable

from autoscaler.cluster import wire
from autoscaler.cluster.karpenter import UNREGISTERED_TAINT
from autoscaler.control.ports import Manifest

# By this label a kubelet says that it has registered with the taints. One that is gone has been lifted.
_HAS_ITS_TAINTS = "karpenter.sh/do-not-sync-taints"


def finish_registration(node: Manifest, taints: Iterable[wire.Taint]) -> bool:
    """Put these taints in the place of that one, so that no pod slips in. Returns whether it was there."""
    before = node.get("spec", {}).get("taints") or []
    kept = [taint for taint in before if taint["key"] != UNREGISTERED_TAINT]
    if kept == before:
        return False
    if (node["metadata"].get("labels") or {}).get(_HAS_ITS_TAINTS) != "true":
        wanted = {(t.key, t.effect): {"key": t.key, "value": t.value, "effect": t.effect} for t in taints}
        present = {(taint["key"], taint["effect"]) for taint in kept}
        kept += (wanted[each] for each in sorted(wanted.keys() - present))
    node["spec"]["taints"] = kept
    return True
