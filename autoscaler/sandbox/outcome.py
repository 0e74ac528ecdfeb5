"""The outcome of a simulation: what it cost, who waited, and what the report shows."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from autoscaler.cluster.snapshot import Snapshot
from autoscaler.planning import reasons
from autoscaler.planning.model import Fleet, Plan, Price
from autoscaler.planning.reasons import Reason
from autoscaler.report import measures
from autoscaler.report.content import Decision, NodeFill, Sample
from autoscaler.sandbox.charges import Charges
from autoscaler.sandbox.sandbox import Sandbox
from nodegroups import Origin

_UNMET = (reasons.NoGroupFits, reasons.GangShort, reasons.BufferNotReady, reasons.BadSchedule)


@dataclass
class GroupCost:
    """What one group cost. A machine is paid for from its launch until the cloud is told to delete it."""

    cost: float = 0
    node_hours: float = 0
    launches: int = 0


@dataclass(kw_only=True)
class Outcome:
    """What came of one simulation: its cost, its waits, and what the report shows."""

    groups: dict[str, GroupCost]
    origins: dict[str, Origin] = field(default_factory=dict)
    """By name, those of the groups that the autoscaler ordered to be created."""
    samples: list[Sample] = field(default_factory=list)
    fills: dict[str, list[NodeFill]] = field(default_factory=dict)
    decisions: list[Decision] = field(default_factory=list)
    waits: list[float] = field(default_factory=list)
    """For each pod that found no node at once, how long it had none."""
    evictions: int = 0
    removals: Counter[str] = field(default_factory=Counter)
    """The nodes that the autoscaler deleted, by cause."""
    pods_lost: int = 0
    """Those whose machine went under them."""
    unnamed_victims: int = 0
    cloud_calls: int = 0
    prices: dict[str, Price] = field(default_factory=dict)
    """By name, those of the groups that had machines."""
    unmet: dict[str, Reason] = field(default_factory=dict)
    """Why each buffer, gang or workload with claims can get no room at the end."""

    @property
    def cost(self) -> float:
        return sum(account.cost for account in self.groups.values())

    @property
    def estimated(self) -> set[str]:
        """The groups that ran at a guessed price."""
        return {name for name, price in self.prices.items() if price.estimated}

    @property
    def node_hours(self) -> float:
        return sum(account.node_hours for account in self.groups.values())

    @property
    def launches(self) -> int:
        return sum(account.launches for account in self.groups.values())

    @property
    def most_nodes(self) -> int:
        return max(sum(sample.nodes.values()) for sample in self.samples)

    @property
    def still_waiting(self) -> int:
        return self.samples[-1].waiting


class OutcomeRecorder:
    """The builder of an `Outcome`, which samples a simulation as it runs."""

    def __init__(self, sandbox: Sandbox, charges: Charges, midnight: float, start: float) -> None:
        """Nothing before `start` counts."""
        self._sandbox, self._charges, self._midnight = sandbox, charges, midnight
        self.outcome = Outcome(groups={name: GroupCost() for name in sandbox.group_names.values()})
        self.deleted: list[str] = []
        """The nodes that the autoscaler has deleted since the last `record`."""
        self._causes: dict[str, str] = {}
        self._machines: dict[str, str] = {}
        """The name of each one's group, by its node's."""
        self._listed: object = None
        self._nodes: dict[str, int] = {}
        self._capacity = measures.capacity(sandbox.api.truth)
        self._waiting: dict[str, float] = {}
        self._seen: object = None
        self._at, self._earlier_evictions = start, 0
        self._peak: tuple[int, int] = (0, 0)

    def record(self, fleet: Fleet | None, plan: Plan | None) -> None:
        sandbox, now = self._sandbox, self._sandbox.clock.now()
        if now < self._at:
            self._earlier_evictions = sandbox.api.evictions
            self.deleted.clear()
            self._count_removals(plan)
            return
        self._charge(now)
        self._count_removals(plan)
        for group in fleet.groups.values() if fleet else ():
            if offering := group.offering():
                self._charges.follow(sandbox.group_names.get(group.id, group.id), offering)
        if sandbox.kubelets.existing is not self._listed:
            self._count_machines()
        if (seen := (sandbox.api.revision, self._nodes, dict(self._charges.hourly))) != self._seen:
            self._seen = seen
            self._track_waits(now)
            self._sample(now)

    def close(self) -> Outcome:
        sandbox, outcome, now = self._sandbox, self.outcome, self._sandbox.clock.now()
        outcome.samples.append(replace(outcome.samples[-1], when=now - self._midnight))
        outcome.waits += (now - since for since in self._waiting.values())
        outcome.fills["At the end"] = self._fills()
        outcome.evictions, outcome.pods_lost = (
            sandbox.api.evictions - self._earlier_evictions,
            len(sandbox.kubelets.casualties),
        )
        outcome.unnamed_victims, outcome.cloud_calls = len(sandbox.cloud.unnamed_victims), sandbox.cloud.calls
        if plan := sandbox.loop.plan:
            outcome.unmet = dict(_unmet(plan, sandbox.api.truth))
        used = {name for name, each in outcome.groups.items() if each.node_hours}
        outcome.prices = {name: price for name, price in self._charges.prices.items() if name in used}
        return outcome

    def _count_removals(self, plan: Plan | None) -> None:
        for command in plan.commands if plan else ():
            self._causes |= dict.fromkeys(command.nodes, command.cause)
        self.outcome.removals.update(self._causes.pop(name) for name in self.deleted if name in self._causes)
        self.deleted.clear()

    def _count_machines(self) -> None:
        """Nodes come and go only when the kubelets list the machines."""
        sandbox, outcome = self._sandbox, self.outcome
        self._listed = sandbox.kubelets.existing
        machines = {
            machine.node_name: sandbox.group_names[group]
            for group, members in sandbox.kubelets.existing.items()
            for machine in members
        }
        outcome.groups |= {name: GroupCost() for name in machines.values() if name not in outcome.groups}
        for name in machines.keys() - self._machines.keys() if outcome.samples else ():
            outcome.groups[machines[name]].launches += 1
        self._machines, self._capacity = machines, measures.capacity(sandbox.api.truth)
        self._nodes = dict.fromkeys(outcome.groups, 0) | Counter(machines.values())

    def _charge(self, now: float) -> None:
        hours, self._at = (now - self._at) / 3600, now
        for sample in self.outcome.samples[-1:]:
            for name, machines in sample.nodes.items():
                self.outcome.groups[name].node_hours += machines * hours
                self.outcome.groups[name].cost += machines * hours * self._charges.hourly.get(name, 0)

    def _track_waits(self, now: float) -> None:
        """The pods of a Job that Kueue holds back wait too, though they do not exist yet."""
        uids = [pod.uid for pod in self._sandbox.api.truth.unbound.values()]
        for job, pods in self._sandbox.controllers.kueue.queued.items():
            uids += (f"{job}/{number}" for number in range(pods))
        waiting = {uid: self._waiting.get(uid, now) for uid in uids}
        self.outcome.waits += (now - since for uid, since in self._waiting.items() if uid not in waiting)
        self._waiting = waiting

    def _sample(self, now: float) -> None:
        truth, outcome, nodes = self._sandbox.api.truth, self.outcome, self._nodes
        if not outcome.samples:
            outcome.fills["At the start"] = self._fills()
        sample = Sample(
            when=now - self._midnight,
            demand=measures.demand(truth),
            capacity=self._capacity,
            nodes=nodes,
            hourly_cost=sum(self._charges.hourly.get(name, 0) * count for name, count in nodes.items()),
            waiting=len(self._waiting),
        )
        if not outcome.samples or replace(outcome.samples[-1], when=sample.when) != sample:
            outcome.samples.append(sample)
        if (load := (int(truth.requested[:, 0].sum()), -len(truth.unbound))) > self._peak:
            self._peak, outcome.fills["When busiest"] = load, self._fills()

    def _fills(self) -> list[NodeFill]:
        return measures.fills(self._sandbox.api.truth, lambda node: self._machines.get(node, "no group"))


def _unmet(plan: Plan, truth: Snapshot) -> Iterator[tuple[str, Reason]]:
    for key, buffer in plan.buffers.items():
        yield from ((f"CapacityBuffer {key}", why) for why in buffer.reasons if isinstance(why, _UNMET))
    for key, why in plan.pending.items():
        pod = truth.unbound.get(key)
        if pod and (pod.device_claims or pod.traits.pod_group) and isinstance(why, _UNMET):
            yield f"{pod.namespace}/{pod.traits.owner_name or pod.name}", why
