"""A scenario's history, as the pods that start and end in it. A mistake raises ValueError."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from autoscaler.cluster import dumps, wire
from autoscaler.cluster.resources import GIB
from autoscaler.planning.reasons import count, span
from autoscaler.planning.settings import Settings
from autoscaler.sandbox.history.reader import read_history
from autoscaler.sandbox.history.window import Window, peak
from autoscaler.sandbox.scenario import schema as file
from autoscaler.sandbox.scenario.model import EndPod, Event, StartPod
from autoscaler.sandbox.scenario.schema import MAX_HOURS

_WARM_UP = 1800
# A few minutes' work.
_SCANS_TIMES_PODS, _PODS_LIKE_AN_EMPTY_SCAN, _SCANS_PER_CHANGE = 45_000_000, 1000, 3
# The longest stays well under --max-node-provision-time, as only a scan may notice a new node.
_INTERVALS = (30, 60, 120, 300, 600)


class Replay:
    """The window of a history that a scenario plays, with notes on how it is played."""

    def __init__(self, path: Path, given: file.History, duration: float | None) -> None:
        delimiter = given.delimiter or ("tab" if path.suffix.lower() == ".tsv" else ",")
        history = read_history(path, given.columns, given.units, "\t" if delimiter == "tab" else delimiter)
        self.window = Window(history, given.offset_seconds, duration, MAX_HOURS * 3600)
        self.notes = [self.window.note, *history.notes]
        self._named = {(pod.namespace, pod.name) for pod in history.pods}
        self._nodes: dict[tuple[str, str], str] = {}
        self.warm_up = 0

    def default_flags(self, sets: Sequence[Sequence[str]]) -> list[str]:
        """To go ahead of the flags of each of these sets of settings. It adds a note on each."""
        names = [{word.partition("=")[0].replace("_", "-") for word in words} for words in sets]
        defaults = [
            each for each in (*self._limits(), *self._pace()) if each[0] not in set.intersection(*names)
        ]
        self.notes += (f"{name}={value} is the default here, {why}." for name, value, why in defaults)
        return [f"{name}={value}" for name, value, _ in defaults]

    def _pace(self) -> Iterator[tuple[str, str, str]]:
        """Scans take most of the time, and each looks at all nodes. Few are needed between rare changes."""
        pods, usual = self.window.pods, Settings().loop.scan_interval
        changes = sum((pod.start is not None) + (pod.end is not None) for pod in pods)
        scans = _SCANS_TIMES_PODS / (peak(pods, [1] * len(pods)) + _PODS_LIKE_AN_EMPTY_SCAN)
        if min(self.window.duration / usual, _SCANS_PER_CHANGE * changes) > scans:
            interval = next((s for s in _INTERVALS if self.window.duration / s <= scans), _INTERVALS[-1])
            why = (
                "to play so much in minutes. Waiting pods still bring a plan at once, but nodes are removed "
                "later and consolidated less often than by `run`. "
                f"To be exact, give --scan-interval={span(usual)}"
            )
            yield "--scan-interval", span(interval), why

    def _limits(self) -> Iterator[tuple[str, str, str]]:
        """A cluster that has run these pods had no such limit."""
        pods, usual = self.window.pods, Settings().limits
        for name, limit, asked in (
            ("cores-total", usual.cores_total, peak(pods, [pod.millicores for pod in pods]) // 1000),
            ("memory-total", usual.memory_total, peak(pods, [pod.memory for pod in pods]) // GIB),
        ):
            if 2 * asked > limit[1]:
                yield f"--{name}", f"0:{10 * asked}", "to leave room for these pods"

    def take_pods_from(self, dump: Sequence[dumps.Manifest]) -> list[dumps.Manifest]:
        """The rest of the dump. A pod that is in both would run twice, so the dump gives only its node."""
        rest, nodes = [], {each.name for each in dump if each.kind == "Node"}
        for each in dump:
            if each.kind == "Pod" and each.built_in and (each.namespace, each.name) in self._named:
                node = each.decode(wire.Pod).spec.node_name
                self._nodes[each.namespace, each.name] = node if node in nodes else ""
            else:
                rest.append(each)
        if self._nodes:
            self.notes.append(f"The history stands for {count(len(self._nodes), 'pod')} of the dump.")
        return rest

    def events(self) -> Iterator[tuple[float, Event]]:
        """Ends come first, so that a pod can have the room of one that ends as it starts."""
        pods = self.window.pods
        yield from ((pod.end, EndPod(pod)) for pod in pods if pod.end is not None)
        yield from ((pod.start, StartPod(pod)) for pod in pods if pod.start is not None)
        running = [(pod, self._nodes.pop((pod.namespace, pod.name), "")) for pod in pods if pod.start is None]
        if homeless := sum(not node for _, node in running):
            self.warm_up = _WARM_UP
            self.notes.append(
                f"Nodes for the {count(homeless, 'pod')} that ran before the start are bought in the "
                f"{span(_WARM_UP)} before it, which are not counted."
            )
        yield from ((-self.warm_up, StartPod(pod, node)) for pod, node in running)
