"""A pod's deletion cost, by which a ReplicaSet chooses the pods to drop: whose it is, and how we write ours.

Ours is marked by a second annotation with the same text. A cost that differs from the mark is the user's.
"""

from collections.abc import Mapping
from typing import Any

from autoscaler.cluster.keys import DELETION_COST, OUR_DELETION_COST


def deletion_costs(notes: Mapping[str, str]) -> tuple[int | None, int | None]:
    """The user's and ours, given a pod's annotations. One that is no number counts as 0."""
    if (text := notes.get(DELETION_COST)) is None:
        return None, None
    try:
        cost = max(-(2**31), min(int(text), 2**31))
    except ValueError:
        cost = 0
    return (None, cost) if text == notes.get(OUR_DELETION_COST) else (cost, None)


def deletion_cost_patch(manifest: Mapping[str, Any], uid: str, cost: int | None) -> dict[str, Any] | None:
    """A merge patch that the server takes only while the pod is as given. None if there is nothing to do."""
    meta = manifest["metadata"]
    theirs, ours = deletion_costs(meta.get("annotations") or {})
    if meta["uid"] != uid or theirs is not None or ours == cost:
        return None
    notes = dict.fromkeys((DELETION_COST, OUR_DELETION_COST), None if cost is None else str(cost))
    return {"metadata": {"resourceVersion": meta.get("resourceVersion"), "annotations": notes}}
