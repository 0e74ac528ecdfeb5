"""One life of the autoscaler: the real loop, with calls that take time, fail, and can be its last."""

from concurrent.futures import Executor, Future
from functools import partial
from typing import NamedTuple
from unittest.mock import patch

from autoscaler.control.fence import Fence, Fenced
from autoscaler.control.loop import Loop
from autoscaler.control.ports import News
from autoscaler.planning.model import Fleet, Plan
from autoscaler.sandbox.sandbox import steps
from nodegroups import CloudError, OutcomeUnknown


class Killed(BaseException):
    """Nothing in the loop catches it."""


class Origin(NamedTuple):
    """What the loop knew when it began a call."""

    fresh: bool
    plan: Plan | None
    fleet: Fleet | None
    era: int
    facts: object
    at: float
    given_up: frozenset[str]
    """The machines whose deletion was under way, and had been sent before the loop saw a node of theirs."""
    sight: object


class Hung(BaseException):
    """The call gets no further for now."""


class Process(Executor):
    """It is its loop's executor too. A call takes effect at one instant, and ends at a later one."""

    def __init__(self, trial):
        self._trial = trial
        self.alive = self.leads = True
        self.frozen_until = self.due = 0
        self.origin, self._discards = None, {}
        self.fresh, self.era, self.facts = False, -1, trial.ageing.facts
        self._sight = self._plan = self._planned_on = None
        self.clock, self.started_at = trial.machine_clock(), trial.clock.now()
        with patch.object(trial.cloud, "clock", self.clock):
            self.provider = trial.cloud.open()
        trial.api.reconnect()
        self.loop = Loop(
            cluster=_Link(trial, self),
            provider=_Cloud(trial, self),
            fence=Fence(self._leads, self._leads),
            settings=lambda: trial.settings,
            clock=self.clock,
            executor=self,
            cloud_executor=self,
            work_limit=steps(),
            tell=trial.tell,
            seed=trial.random.randrange(2**32),
        )

    @property
    def is_on_time(self):
        return abs(self.clock.now() - self._trial.clock.now()) < 1

    @property
    def planned_on(self):
        """In a batch cluster, what the loop could know when it made its latest plan."""
        if self.loop.plan is not self._plan:
            self._plan, self._planned_on = self.loop.plan, self._sight
        return self._planned_on

    def see(self):
        trial, _ = self._trial, self.planned_on
        self.fresh, self.era, self.facts = True, trial.promises.era, trial.ageing.facts
        self._sight = trial.batch and trial.batch.sight(self.clock.now())

    def step(self):
        due = self.loop.step()
        self.due = self._trial.clock.now() + max(due - self.clock.now(), 0.25)

    def submit(self, function, /, *args, **kwargs):
        future, loop, now = Future(), self.loop, self._trial.clock.now()
        self._discards = {call: ids for call, ids in self._discards.items() if not call.done()}
        if unseen := self._unseen_machines(function):
            self._discards[future] = unseen
        given_up = frozenset().union(*self._discards.values())
        origin = Origin(
            self.fresh, loop.plan, loop.fleet, self.era, self.facts, now, given_up, self.planned_on
        )
        future.set_running_or_notify_cancel()
        self._soon(partial(self._call, future, origin, partial(function, *args, **kwargs)))
        return future

    def _unseen_machines(self, function):
        """Those that a call to the gate would delete, and whose nodes the loop has not seen."""
        if not (isinstance(function, partial) and function.func in self._deletions):
            return set()
        group_id, named = function.args
        machines = (m for m in self._trial.machines(group_id) if m.id in _listed(named))
        return {m.id for m in machines if m.node_name not in self.loop.snapshot.nodes}

    @property
    def _deletions(self):
        return self.loop._gate.delete_nodes, self.loop._gate.replace_node

    def _call(self, future, origin, function):
        self.origin = origin
        try:
            end = partial(future.set_result, function())
        except Hung:
            self._later(30, partial(self._call, future, origin, function))
            return
        except Exception as error:
            end = partial(future.set_exception, error)
        self._soon(end)

    def _soon(self, action):
        random = self._trial.random
        if random.random() < self._trial.slowness:
            self._later(random.choice((0.5, 0.5, 1, 1, 2, 3, 12)), action)
        else:
            action()

    def _later(self, seconds, action):
        def go_on():
            if self.alive and (wait := self.frozen_until - self._trial.clock.now()) > 0:
                self._later(wait, action)
            elif self.alive:
                self.due = 0
                action()

        self._trial.after(seconds, go_on)

    def _leads(self):
        return self.leads


def _listed(named):
    return [named] if isinstance(named, str) else named


class _Link:
    """The way to the API server."""

    def __init__(self, trial, process):
        self._trial, self._process, self._api = trial, process, trial.api

    def sync(self, snapshot):
        trial, process, now = self._trial, self._process, self._trial.clock.now()
        if not process.leads:  # just thawed, and none the wiser
            return News(process.fresh, False)
        if now < trial.mishaps.blind_until:
            process.fresh &= now < trial.mishaps.unaware_until
            return News(process.fresh, False)
        process.see()
        with trial.mishaps.hiding_kinds(snapshot):
            return self._api.sync(snapshot)

    def pods_on(self, node):
        self._reach()
        return self._api.pods_on(node)

    def update_node(self, name, edit):
        self._trial.mishaps.spring("node")
        return self._write(partial(self._trial.promises.update_node, self._process, name, edit))

    def evict(self, pod, grace):
        self._end(pod, partial(self._trial.promises.evict, self._process, pod, grace))

    def delete_pod(self, pod, grace):
        self._end(pod, partial(self._trial.promises.delete_pod, self._process, pod, grace))

    def restart(self, deployment, pod, record):
        self._end(pod, partial(self._trial.promises.restart, self._process, deployment, pod, record))

    def nominate(self, pod, node):
        self._write(partial(self._api.nominate, pod, node))

    def set_deletion_cost(self, pod, cost):
        self._write(partial(self._api.set_deletion_cost, pod, cost))

    def update_status(self, kind, key, edit):
        return self._write(partial(self._trial.promises.update_status, self._process, kind, key, edit))

    def delete_object(self, kind, key, uid):
        self._write(partial(self._api.delete_object, kind, key, uid))

    def read_object(self, reference):
        self._reach()
        return self._api.read_object(reference)

    def write_pod_template(self, key, edit):
        self._write(partial(self._api.write_pod_template, key, edit))

    def write_config_map(self, name, data):
        self._write(partial(self._api.write_config_map, name, data))

    def _end(self, pod, write):
        if not self._process.loop.may_evict(pod):
            raise Fenced
        self._trial.mishaps.spring("pod")
        self._write(write)

    def _reach(self):
        if self._trial.clock.now() < self._trial.mishaps.api_down_until:
            raise CloudError("the API server cannot be reached")

    def _write(self, write):
        mishaps = self._trial.mishaps
        if not self._process.leads:
            raise Fenced
        self._reach()
        mishaps.may_kill()
        result = write()
        mishaps.may_kill()
        if mishaps.loses_api_reply():
            raise OutcomeUnknown("the API server's reply was lost")
        return result


class _Cloud:
    def __init__(self, trial, process):
        self._trial, self._process = trial, process
        # Set outright, since `isinstance` with a protocol need not look at `__getattr__`.
        for name in (
            "declared_price",
            "group_price",
            "node_price",
            "node_is_spot",
            "watch_notices",
            "notices",
            "use_patterns",
            "catalogue",
            "created_group_id",
            "created_groups",
        ):
            setattr(self, name, getattr(process.provider, name))

    def __getattr__(self, name):
        return getattr(self._process.provider, name)

    def node_groups(self):
        return [_Group(self._trial, self._process, group) for group in self._process.provider.node_groups()]

    def create_group(self, origin):
        group_id, process = self.created_group_id(origin), self._process
        self._trial.created.asked_for(group_id, origin)
        check = self._trial.pools.creation(process, group_id)
        _write(
            self._trial, group_id, ("cloud", "create"), check, partial(process.provider.create_group, origin)
        )

    def delete_group(self, group_id):
        check, send = self._trial.pools.deletion(self._process, group_id), self._process.provider.delete_group
        _write(self._trial, group_id, ("cloud", "delete"), check, partial(send, group_id))


class _Group:
    def __init__(self, trial, process, group):
        self._trial, self._process, self._group = trial, process, group

    def __getattr__(self, name):
        return getattr(self._group, name)

    def increase_size(self, delta, *, expected=None):
        self._write(partial(self._group.increase_size, delta, expected=expected), expected, delta)

    def decrease_target_size(self, delta, *, expected=None):
        self._write(partial(self._group.decrease_target_size, delta, expected=expected), expected, -delta)

    def delete_nodes(self, instance_ids):
        return self._write(partial(self._group.delete_nodes, instance_ids), None, 0, instance_ids)

    def can_replace(self):
        return self._group.can_replace()

    def replace_node(self, instance_id):
        return self._write(partial(self._group.replace_node, instance_id), None, 0, [instance_id], True)

    def _write(self, write, expected, change, named=(), in_place=False):
        check = self._trial.promises.cloud_write(self._process, self.id, expected, change, named, in_place)
        return _write(self._trial, self.id, ("cloud",), check, write)


def _write(trial, group_id, ambushes, check, send):
    """A write to the cloud, among the mishaps. `check` is a context around what takes effect."""
    mishaps = trial.mishaps
    for ambush in ambushes:
        mishaps.spring(ambush, group_id)
    if mishaps.active["hang", group_id]:
        raise Hung
    mishaps.may_kill()
    try:
        with check, mishaps.between_requests():
            return send()
    finally:
        mishaps.may_kill()
