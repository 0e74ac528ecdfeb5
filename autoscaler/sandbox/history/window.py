"""The part of a history that is played. A mistake raises ValueError."""

import itertools
import math
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from autoscaler.cluster.workloads import MAX_PODS
from autoscaler.planning.reasons import count, span
from autoscaler.sandbox.history.cells import EPOCH
from autoscaler.sandbox.history.reader import PodHistory, RecordedPod

_DAY = 86400


class Window:
    """A history's pods from `offset` on, for `duration` or to its end. Their times count from there.

    A pod that runs when the window opens has no start, and one that outlasts it has no end.
    """

    def __init__(self, history: PodHistory, offset: float, duration: float | None, longest: float) -> None:
        first, last = history.recorded or _extent(history.pods, longest)
        length, opens = last - first, first + offset
        if offset and offset >= length:
            raise ValueError(f"the history lasts only {span(length)}. Give a smaller --offset.")
        if duration is None and not length:
            raise ValueError("no time passes in the history. Say how long to play it, as in --duration=1h.")
        if duration is None and last - opens > longest:
            raise ValueError(
                f"the history lasts {span(length)}, and at most {span(longest)} can be played. "
                f"Choose a part, as in --offset={math.ceil((length - _DAY) / 3600)}h --duration=24h "
                "for its last day. If its times are not seconds, give --unit time=ms or the like."
            )
        self.duration = duration or math.ceil(last - opens)
        self.time_of_day = opens % _DAY if opens >= EPOCH else None
        self.pods = list(_within(history.pods, opens, self.duration))
        if not self.pods:
            raise ValueError("no pod of the history runs in that time. Change --offset or --duration.")
        if peak(self.pods, [1] * len(self.pods)) > MAX_PODS:
            raise ValueError(f"the history has over {MAX_PODS:,} pods at once. Export fewer namespaces.")
        since = (
            f"{datetime.fromtimestamp(opens, UTC):%Y-%m-%d %H:%M} UTC"
            if EPOCH <= opens < 2**32
            else span(offset)
        )
        self.note = (
            f"Of the history's {span(length)}, this plays {count(len(self.pods), 'pod')} from {since} on."
        )
        if others := len(history.pods) - len(self.pods):
            self.note += f" Ignored: {count(others, 'pod')} that ran at another time, or for none."
        if self.duration > math.ceil(last - opens):
            self.note += " After its end, no pod starts or ends."


def peak(pods: Sequence[RecordedPod], amounts: Sequence[int]) -> int:
    """The largest sum of `amounts` over the pods that run at one time."""
    changes = [(pod.start or 0, amount) for pod, amount in zip(pods, amounts, strict=True)]
    changes += ((pod.end, -amount) for pod, amount in zip(pods, amounts, strict=True) if pod.end is not None)
    return max(itertools.accumulate(amount for _, amount in sorted(changes)), default=0)


def _extent(pods: Sequence[RecordedPod], longest: float) -> tuple[float, float]:
    """Times that count from zero begin there, unless they are a late part of a longer history."""
    times = [time for pod in pods for time in (pod.start, pod.end) if time is not None] or [0]
    return 0 if max(times) <= longest else min(times), max(times)


def _within(pods: Sequence[RecordedPod], opens: float, duration: float) -> Iterator[RecordedPod]:
    for pod in pods:
        start = -math.inf if pod.start is None else round(pod.start - opens, 3)
        end = math.inf if pod.end is None else round(pod.end - opens, 3)
        if max(start, 0) < min(end, duration):
            yield pod._replace(start=start if start >= 0 else None, end=end if end <= duration else None)
