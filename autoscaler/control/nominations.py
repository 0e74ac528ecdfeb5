"""Tells the scheduler which node each pending pod was bought a place on."""

from autoscaler.cluster.keys import NOMINATION
from autoscaler.control.ports import Manifest
from autoscaler.control.steps import Tools
from autoscaler.planning.plan import Plan


def set_nomination(manifest: Manifest, uid: str, node: str) -> bool:
    """The annotation tells ours from the scheduler's. It is written with the status, so the two agree."""
    notes, status = manifest["metadata"].setdefault("annotations", {}), manifest.setdefault("status", {})
    current = status.get("nominatedNodeName", "")
    if manifest["metadata"]["uid"] != uid or manifest["spec"].get("nodeName") or current == node:
        return False
    if current and current != notes.get(NOMINATION):
        return False
    status["nominatedNodeName"] = notes[NOMINATION] = node
    return True


class Nominator:
    def __init__(self, tools: Tools) -> None:
        self._tools = tools
        self.warning: str | None = None

    def carry_out(self, plan: Plan) -> None:
        for key, node in plan.nominations.items():
            self._tools.executor.submit(self._tools.cluster.nominate, self._tools.snapshot.pods[key], node)
