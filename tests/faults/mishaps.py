"""Plays a scenario's mishaps. Each kind that is not a mock cloud's own `Fault` is a method."""

from collections import Counter
from contextlib import contextmanager
from functools import partial
from unittest.mock import patch

from werkzeug import Response

from autoscaler.cluster import keys
from autoscaler.planning.settings import Condition
from autoscaler.sandbox.scenario.model import Machines, NewTemplate, Retire, Sicken
from nodegroups.testing import Fault
from providers._common.mock_server import HttpCloud
from tests.faults.process import Killed

_LEASE_TIME = 15
_BETWEEN_STEPS = ("freeze", "lost_lease", "surge", "sicken", "plague", "notice", "retire")
_ILLNESSES = (Condition("Ready", "Unknown"), Condition("Ready", "False"), Condition("KernelDeadlock"))


class Mishaps:
    def __init__(self, trial):
        self._trial, self._cloud, self._now = trial, trial.cloud, trial.clock.now
        self.active = Counter()
        """By kind and group id."""
        self.blind_until = self.unaware_until = self.api_down_until = self.clock_error = 0
        self.over_at = 0
        self._kill_in = self._lose_in = 0
        self._ambushes = []

    def start(self, mishap):
        if mishap.ambush:
            self._ambushes.append(mishap)
        else:
            self._play(mishap)

    def spring(self, write, group_id=None):
        """Called just before a write."""
        for mishap in [each for each in self._ambushes if each.ambush == write]:
            self._ambushes.remove(mishap)
            if mishap.kind in _BETWEEN_STEPS:
                self._trial.after(0, partial(self._play, mishap, group_id))
            else:
                self._play(mishap, group_id)

    def _play(self, mishap, group_id=None):
        group_id = group_id or self._group_of(mishap)
        self.over_at = max(self.over_at, self._now() + mishap.seconds + _LEASE_TIME + 2)
        self._trial.log(f"MISHAP {mishap.kind} {group_id} {mishap.seconds:.0f} s #{mishap.number}")
        if hasattr(self, mishap.kind):
            getattr(self, mishap.kind)(mishap, group_id)
        else:
            self.begin(mishap.kind, group_id)
            self._trial.after(mishap.seconds, partial(self.end, mishap.kind, group_id))

    def _group_of(self, mishap):
        return list(self._trial.given)[mishap.group]

    def begin(self, kind, group_id):
        if kind == "hang" or kind in self._cloud.faults:
            self.active[kind, group_id] = 1
            if kind != "hang" and group_id in self._cloud.groups:
                self._cloud.inject(Fault(kind), group_id)
            elif kind != "hang":  # it is about to be created
                self._cloud._active.add((Fault(kind), group_id))

    def end(self, kind, group_id):
        if self.active.pop((kind, group_id), 0):
            self._trial.log(f"MISHAP over: {kind} {group_id}")
            if kind != "hang":
                self._cloud.clear(Fault(kind), group_id)

    def disarm(self):
        self._kill_in = self._lose_in = 0
        self._ambushes.clear()

    def surge(self, mishap, _):
        apps = self._trial.scenario.apps
        self._trial.resize(apps[mishap.number % len(apps)].name, mishap.number % 7)

    def preempt(self, mishap, group_id):
        if machines := self._trial.machines(group_id):
            self._trial.preempt(machines[mishap.number % len(machines)])

    def new_template(self, _, group_id):
        self._trial.faults.play(NewTemplate(self._trial.specs[group_id].name, is_bad=False))

    def bad_template(self, mishap, group_id):
        self._trial.faults.play(NewTemplate(self._trial.specs[group_id].name, is_bad=True))
        self._trial.after(mishap.seconds, partial(self.new_template, mishap, group_id))

    def sicken(self, mishap, _):
        """Half of the time it outlasts the storm."""
        lasts = mishap.seconds if mishap.number // 3 % 2 else None
        self._trial.faults.play(Sicken(self._one_node(mishap), _ILLNESSES[mishap.number % 3], lasts))

    def plague(self, mishap, _):
        self._trial.faults.play(Sicken(Machines(most=2), _ILLNESSES[mishap.number % 3], mishap.seconds))

    def notice(self, mishap, _):
        self._trial.give_notice(self._one_node(mishap), mishap.seconds)

    def retire(self, mishap, _):
        self._trial.faults.play(Retire(self._one_node(mishap)))

    def _one_node(self, mishap):
        names = sorted(self._trial.api.truth.nodes) or ["none"]
        return Machines(node=names[mishap.number // 6 % len(names)])

    def hand(self, mishap, group_id):
        spec = self._trial.specs[group_id]
        self._set_by_hand(group_id, spec.min_size + mishap.number % (spec.max_size - spec.min_size + 1))

    def _set_by_hand(self, group_id, size):
        self._trial.harm.hands[group_id] += 1
        with self._trial.promises.hand_on(group_id):
            self._cloud.set_target(group_id, size)

    def opt_out(self, mishap, _):
        """Someone who sees a node being drained wants it to stay."""
        nodes = sorted(self._trial.api.truth.nodes.values(), key=lambda n: (n.hard_tainted is None, n.name))
        for node in nodes[: 1 + mishap.number % 2]:
            self._trial.api.edit("Node", node.name, _opt_out)
            if not (node.removal and node.removal.deleting_since):  # else the cloud may have been asked
                self._trial.promises.opted_out.add(node.uid)

    def watch_gap(self, mishap, _):
        if self._now() >= self.blind_until:
            self.unaware_until = self._now() + (0, 10, 30)[mishap.number % 3]
        self.blind_until = max(self.blind_until, self._now() + mishap.seconds)

    def api_outage(self, mishap, _):
        self.watch_gap(mishap, _)
        self.api_down_until = self.blind_until

    def api_lost_reply(self, mishap, _):
        self._lose_in = 1 + mishap.number % 4

    def clock_step(self, mishap, _):
        self.clock_error += (-3600, -90, 90, 3600)[mishap.number % 4]

    def freeze(self, mishap, _):
        """To the loop, all time jumps."""
        if process := self._trial.process:
            process.frozen_until = max(process.frozen_until, self._now() + mishap.seconds)

    def lost_lease(self, mishap, _):
        """The leader freezes, a standby takes over, and the first goes on for a moment when it thaws."""
        if process := self._trial.process:
            process.frozen_until = self._now() + _LEASE_TIME + mishap.seconds
            process.leads = False
            self._trial.replace_process(_LEASE_TIME)
            self._trial.after(_LEASE_TIME + mishap.seconds, process.step)
            self._trial.after(_LEASE_TIME + mishap.seconds + 1, partial(self._trial.bury, process))

    def crash(self, mishap, _):
        self.kill_within(1 + mishap.number % (4 if mishap.ambush else 16))

    def kill_within(self, steps):
        self._kill_in = steps

    def may_kill(self):
        """Called before and after each write."""
        self._kill_in -= 1
        if self._kill_in == 0:
            raise Killed

    def loses_api_reply(self):
        self._lose_in -= 1
        return self._lose_in == 0

    @contextmanager
    def between_requests(self):
        """An adapter's write may be several requests. From the moment of the crash, none has an effect."""
        if self._kill_in <= 0 or not isinstance(self._cloud, HttpCloud):
            yield
            return
        handle = self._cloud.handle

        def while_alive(request):
            self._kill_in -= 1
            return handle(request) if self._kill_in > 0 else Response(status=400)

        try:
            with patch.object(self._cloud, "handle", while_alive):
                yield
        finally:
            if self._kill_in <= 0:
                raise Killed


def _opt_out(node):
    node["metadata"].setdefault("annotations", {})[keys.SCALE_DOWN_DISABLED] = "true"
