"""Plays faults on a mock cloud and its nodes: those of a scenario, and those that a served mock is given."""

import heapq
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Protocol, runtime_checkable

from autoscaler.control.ports import Manifest
from autoscaler.planning.reasons import count, span
from autoscaler.planning.settings import Condition
from autoscaler.sandbox import node_edits
from autoscaler.sandbox.scenario.model import (
    FaultEvent,
    GiveNotice,
    Heal,
    Machines,
    Misbehave,
    NewTemplate,
    Preempt,
    Retire,
    Sicken,
)
from nodegroups import BadConfiguration, Clock
from nodegroups.testing import Fault, MockCloud, MockMachine

NO_NODE = "the fault finds no node to strike"
EditNode = Callable[[str, Callable[[Manifest], None]], bool]
"""Changes the node of this name, and says whether there is one."""


@runtime_checkable
class _AgingCloud(Protocol):
    """What a mock built on `SimulatedCloud` can play, beyond a `MockCloud`."""

    shows_notices: bool

    def change_template(self, group_id: str) -> None: ...

    def give_notice(self, machine_id: str, seconds: float) -> None: ...


class FaultPlayer:
    """The faults that have begun, and what is still to come of them."""

    def __init__(
        self,
        cloud: MockCloud,
        ids: Mapping[str, str],
        clock: Clock,
        edit_node: EditNode,
        tell: Callable[[list[str], str], None],
    ) -> None:
        """`ids` are the groups', by name. `tell` is given groups or nodes, and what befell them."""
        self._cloud, self._ids, self._clock, self._edit, self._tell = cloud, ids, clock, edit_node, tell
        self.created: Mapping[str, str] = {}
        """The ids of the created groups that exist now, by name. Faults strike their machines too."""
        self._agenda: list[tuple[float, int, Callable[[], None]]] = []
        self._serial = itertools.count()
        self._faults: list[tuple[Fault, str | None]] = []
        self._before_bad: dict[str, set[str]] = {}
        """By each group whose template is bad now, the ids of the machines that it had before."""
        self._bad: set[str] = set()
        self._sick: dict[str, list[Condition]] = {}
        self._noticed: set[str] = set()
        self._retired: set[str] = set()

    @property
    def due(self) -> float:
        return self._agenda[0][0] if self._agenda else math.inf

    def check(self, event: FaultEvent) -> None:
        """Raises `BadConfiguration` if this mock cannot play it."""
        if isinstance(event, Misbehave) and event.fault not in self._cloud.faults:
            playable = ", ".join(sorted(self._cloud.faults)) or "none"
            raise BadConfiguration(f"This mock cannot play the fault {event.fault}. It plays {playable}.")
        if isinstance(event, NewTemplate) and not isinstance(self._cloud, _AgingCloud):
            raise BadConfiguration("This mock cannot change a template. Use the cloud in memory.")

    def play_later(self, seconds: float, event: FaultEvent) -> None:
        self._after(seconds, partial(self.play, event))

    def catch_up(self) -> bool:
        """Do what is due, and say whether anything was."""
        was_due = self.due <= (now := self._clock.now())
        while self.due <= now:
            heapq.heappop(self._agenda)[2]()
        return was_due

    def turns_ready(self, machine: MockMachine) -> bool:
        """Whether its node ever will. None does that is made from a bad template."""
        for group in self._before_bad:
            self._note_bad_machines(group)
        return machine.id not in self._bad

    def play(self, event: FaultEvent) -> None:
        match event:
            case Misbehave(fault, group, on):
                self._misbehave(fault, group, on)
            case NewTemplate(group, is_bad):
                for name in [group] if group else self._ids:
                    self._change_template(name, is_bad)
            case Preempt(which):
                if not (chosen := list(self._choose(which, lambda _: True))):
                    self._tell([which.node or ""], NO_NODE)
                for name, machines in chosen:
                    for machine in machines:
                        self._cloud.preempt(machine.id)
                    self._tell([name], f"the cloud takes back {count(len(machines), 'machine')}")
            case _:
                self._play_on_nodes(event)

    def _play_on_nodes(self, event: Sicken | Heal | GiveNotice | Retire) -> None:
        """A fault passes over the nodes that its kind has struck already, unless it names one."""
        match event:
            case Sicken(which, condition, lasts):
                for name, machine in self._nodes(which, lambda m: which.node or m.id not in self._sick):
                    self._sicken(name, machine, condition, lasts)
            case Heal(which):
                for name, machine in self._nodes(which, lambda m: m.id in self._sick):
                    for condition in list(self._sick[machine.id]):
                        self._heal(name, machine, condition)
            case GiveNotice(which, seconds):
                for name, machine in self._nodes(which, lambda m: m.id not in self._noticed):
                    self._give_notice(name, machine, seconds)
            case Retire(which):
                for _, machine in self._nodes(which, lambda m: which.node or m.id not in self._retired):
                    self._retired.add(machine.id)
                    self._edit(machine.node_name, node_edits.ask_to_retire)
                    self._tell([machine.node_name], "the node is asked to retire")

    def _misbehave(self, fault: Fault, group: str | None, on: bool) -> None:
        (self._faults.append if on else self._faults.remove)((fault, group))
        if not on:
            self._cloud.clear(fault, self._ids[group] if group else None)
        for other, where in self._faults:  # those that overlap it hold
            if other is fault:
                self._cloud.inject(fault, self._ids[where] if where else None)
        self._tell([group] if group else [], f"{fault} {'begins' if on else 'ends'}")

    def _change_template(self, group: str, is_bad: bool) -> None:
        assert isinstance(self._cloud, _AgingCloud)
        if group in self._before_bad:
            self._note_bad_machines(group)
            del self._before_bad[group]
        if is_bad:
            self._before_bad[group] = self._machine_ids(group)
        self._cloud.change_template(self._ids[group])
        self._tell([group], "a new template" + ", whose nodes never become ready" * is_bad)

    def _note_bad_machines(self, group: str) -> None:
        self._bad |= self._machine_ids(group) - self._before_bad[group]

    def _sicken(self, group: str, machine: MockMachine, condition: Condition, lasts: float | None) -> None:
        others = [each for each in self._sick.get(machine.id, ()) if each.type != condition.type]
        self._sick[machine.id] = [*others, condition]
        self._set(machine, condition)
        if lasts:
            self._after(lasts, partial(self._heal, group, machine, condition))

    def _heal(self, group: str, machine: MockMachine, condition: Condition) -> None:
        if condition in self._sick.get(machine.id, ()):
            self._sick[machine.id].remove(condition)
            if not self._sick[machine.id]:
                del self._sick[machine.id]
            if machine.id in self._machine_ids(group):
                self._set(machine, node_edits.opposite(condition))

    def _set(self, machine: MockMachine, condition: Condition) -> None:
        edit = partial(node_edits.set_condition, condition=condition, now=self._clock.now())
        if self._edit(machine.node_name, edit):
            self._tell([machine.node_name], f"the node reports {condition}")

    def _give_notice(self, group: str, machine: MockMachine, seconds: float) -> None:
        cloud, now = self._cloud, self._clock.now()
        self._noticed.add(machine.id)
        # Some clouds give its id to the next machine.
        self._after(seconds, partial(self._noticed.remove, machine.id))
        # Compute Engine's API announces maintenance, and never a preemption.
        is_node_only = machine.provider_id.startswith("gce:") and machine.node and machine.node.spot
        if isinstance(cloud, _AgingCloud) and cloud.shows_notices and not is_node_only:
            cloud.give_notice(machine.id, seconds)
        else:
            self._after(seconds, partial(self._take, group, machine))
            self._edit(machine.node_name, partial(node_edits.mark_notice, now=now, deadline=now + seconds))
        self._tell([machine.node_name], f"the cloud gives {span(seconds)} of notice")

    def _take(self, group: str, machine: MockMachine) -> None:
        if machine.id in self._machine_ids(group):
            self._cloud.preempt(machine.id)

    def _nodes(
        self, which: Machines, suits: Callable[[MockMachine], object]
    ) -> list[tuple[str, MockMachine]]:
        """Each with the name of its group."""
        chosen = self._choose(which, lambda machine: machine.node and suits(machine))
        found = [(name, machine) for name, machines in chosen for machine in machines]
        if not found:
            self._tell(list(filter(None, [which.node or which.group])), NO_NODE)
        return found

    def _choose(
        self, which: Machines, suits: Callable[[MockMachine], object]
    ) -> Iterator[tuple[str, list[MockMachine]]]:
        for name in [which.group] if which.group else [*self._ids, *self.created]:
            machines = (m for m in self._machines(name) if which.node in (None, m.node_name))
            if (chosen := list(filter(suits, machines))[: which.most]) or not which.node:
                yield name, chosen

    def _machines(self, group: str) -> Sequence[MockMachine]:
        group_id = self._ids.get(group) or self.created.get(group)
        return self._cloud.machines(group_id) if group_id else ()

    def _machine_ids(self, group: str) -> set[str]:
        return {machine.id for machine in self._machines(group)}

    def _after(self, seconds: float, action: Callable[[], None]) -> None:
        heapq.heappush(self._agenda, (self._clock.now() + seconds, next(self._serial), action))
