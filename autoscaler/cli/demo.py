"""`autoscaler demo`: a short day on mocked clouds, through the real planner, actuator, adapter and SDK."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import closing

from rich.text import Text

from autoscaler.cli.mocks import mockable, mockable_names
from autoscaler.cli.parsing import Option, parse
from autoscaler.cli.terminal import console, plain, print_table
from autoscaler.control.notes import Act, Note
from autoscaler.planning import reasons
from autoscaler.planning.settings import LoopSettings, Settings
from autoscaler.sandbox import day
from autoscaler.sandbox.sandbox import Sandbox
from nodegroups import NodeGroupsError
from nodegroups.testing import MockablePlugin, VirtualClock

_STYLES = {Act.GROW: "green", Act.DELETE: "cyan", Act.BACK_OFF: "red", Act.WARN: "yellow", Act.KEEP: "dim"}
_ROUTINE = (
    reasons.BeingRemoved,
    reasons.Starting,
    reasons.InUse,
    reasons.AwaitsNode,
    reasons.FitsExistingNode,
    reasons.RemovalsBusy,
)


def main(argv: Sequence[str]) -> int:
    option = Option("cloud-provider", str, "whose mock: a name, several with commas, or all", "aws")
    chosen = parse("demo", "Watch a short day on a mocked cloud.", {"cloud": [option]}, argv)[
        "cloud_provider"
    ]
    names = mockable_names() if chosen == "all" else [name.strip() for name in chosen.split(",")]
    plugins = {name: mockable(name) for name in names}
    shapes = " and ".join(f"{spec.name} ({spec.cpu} cores)" for spec in day.GROUPS)
    print(
        f"A short day on a mock of {names[0]}, on a virtual clock. Two groups start at zero: {shapes}.",
        flush=True,
    )
    days: dict[str, _Day] = {}
    for name, plugin in plugins.items():
        if days:
            print(f"{'' if len(days) > 1 else chr(10)}The same day on {name} ...", flush=True)
        days[name] = _Day(plugin, aloud=not days)
    print("\nNodes at the end of each part of the day, as small + large:\n")
    lines = days[names[0]].lines
    print_table(["", *days], ([line, *(each.lines[line] for each in days.values())] for line in lines))
    if failed := [name for name, each in days.items() if not each.went_well]:
        raise NodeGroupsError(
            f"On {', '.join(failed)}, a pod was lost or left waiting, or a node was left behind."
        )
    return 0


class _Day:
    def __init__(self, plugin: MockablePlugin, *, aloud: bool) -> None:
        self._clock, self._aloud, self._terminal = VirtualClock(), aloud, console()
        self._acts: Counter[Act] = Counter()
        self.lines: dict[str, object] = {}
        self._clock.sleep(day.OPENING_HOUR * 3600)
        with closing(plugin.mock(self._clock)) as cloud:
            self._sandbox = sandbox = Sandbox(
                cloud, self._clock, Settings(loop=LoopSettings(scan_interval=30)), self._tell
            )
            waiting = 0
            for scene in day.scenes(sandbox):
                heading = f"{self._time()}  {scene.story}"
                self._say(Text(f"\n{heading}", "bold"))
                scene.play()
                sandbox.run(scene.minutes * 60)
                waiting += len(sandbox.api.truth.unbound)
                self.lines[heading] = " + ".join(
                    str(len(cloud.machines(group))) for group in sandbox.group_names
                )
            lost = len(sandbox.kubelets.casualties) + len(cloud.unnamed_victims)
            self.went_well = not (lost or waiting or any(map(cloud.target, sandbox.group_names)))
            self.lines |= {
                "pods evicted": self._acts[Act.EVICT],
                "pods or machines lost undrained": lost,
                "calls to the cloud": cloud.calls,
            }

    def _time(self) -> str:
        return time.strftime("%H:%M", time.gmtime(self._clock.now()))

    def _tell(self, note: Note) -> None:
        self._acts[note.act] += len(note.subjects)
        if not isinstance(note.reason, _ROUTINE):
            text = str(note)
            for group_id, name in self._sandbox.group_names.items():  # some clouds' ids are whole URLs
                text = text.replace(group_id, name)
            self._say(
                Text.assemble(f"{self._time()}  ", (f"{note.act:<9}", _STYLES.get(note.act, "")), plain(text))
            )

    def _say(self, text: Text) -> None:
        if self._aloud:
            self._terminal.print(text, soft_wrap=True)
