"""What a running autoscaler says of its last plan."""

from collections.abc import Sequence
from dataclasses import replace

from autoscaler.cluster.snapshot import Snapshot
from autoscaler.control.notes import Note
from autoscaler.live.view import View


def answer(subject: str, view: View, snapshot: Snapshot, recent: Sequence[tuple[float, Note]]) -> bytes:
    from autoscaler.explain.running import answer_from_loop  # not loaded until someone asks

    plan = replace(view.plan, rolls=view.rolls)
    fleet = replace(view.fleet, groups=view.offered)
    return answer_from_loop(subject, snapshot, fleet, plan, view.settings, view.time, recent)
