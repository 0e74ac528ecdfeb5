"""One seed's run: a storm of faults, the recovery, and the calm after it."""

import heapq
import itertools
from collections import Counter
from contextlib import closing
from functools import partial
from pkgutil import resolve_name
from random import Random

from autoscaler.cluster.resources import CPU
from autoscaler.sandbox import manifests
from autoscaler.sandbox.api import timestamp
from autoscaler.sandbox.fault_player import FaultPlayer
from autoscaler.sandbox.sandbox import Sandbox
from autoscaler.sandbox.scenario.model import GiveNotice
from nodegroups._clock import SystemClock
from nodegroups.testing import Fault, MemoryCloud, VirtualClock
from tests.faults.aftermath import Aftermath
from tests.faults.ageing import Ageing
from tests.faults.batch.promises import BatchPromises
from tests.faults.harm import Harm
from tests.faults.life import SOLE
from tests.faults.pools.cloud import PartsCloud
from tests.faults.pools.created import Created
from tests.faults.pools.mishaps import PoolMishaps
from tests.faults.pools.promises import PoolPromises
from tests.faults.pools.scenario import draw
from tests.faults.process import Killed, Process
from tests.faults.promises import Broken, Promises
from tests.faults.renewals import Renewals
from tests.faults.scenario import POOL, STORM_TIME

CLOUDS = {
    "memory": ("nodegroups.testing:MemoryCloud", {}),
    "aws": ("providers.aws.mock:AwsCloud", {}),
    "gce": ("providers.gcp.mock:GceCloud", {}),
    "azure": ("providers.azure.mock:AzureCloud", {}),
    "azure-flexible": ("providers.azure.mock:AzureCloud", {"flexible": True}),
    "magnum-heat": ("providers.openstack.mock:OpenStackCloud", {}),
    "magnum-capi": ("providers.openstack.mock:OpenStackCloud", {"driver": "magnum-cluster-api"}),
    "clusterapi": ("providers.clusterapi.mock:LoopbackCloud", {"kind": "MachineDeployment"}),
    "openshift": ("providers.clusterapi.mock:LoopbackCloud", {"openshift": True}),
}


def make_cloud(cloud, clock):
    name, arguments = CLOUDS[cloud]
    return resolve_name(name)(clock, **arguments)


def run(seed, cloud="memory", scenario=None):
    """Returns the trial, whose `failure` is None if every promise held."""
    scenario, clock = scenario or draw(seed), VirtualClock()
    has_parts = scenario.pools and cloud == "memory"
    with closing(PartsCloud(clock, scenario.pools) if has_parts else make_cloud(cloud, clock)) as mock:
        trial = Trial(mock, scenario, seed)
        try:
            trial.play()
        except (Broken, Exception) as failure:
            trial.failure = failure
            trial.log(f"FAILED {failure!r}")
        return trial


class Trial(Sandbox):
    def __init__(self, cloud, scenario, seed):
        super().__init__(cloud, cloud.clock, scenario.settings, self.tell, seed)
        self.scenario, self.random, self.slowness = scenario, Random(seed), scenario.slowness
        self.trace, self.failure, self.process = [], None, None
        self.given = {self.add_group(spec): spec for spec in scenario.groups}
        """By id, the groups that somebody made."""
        self.specs = dict(self.given)
        """Likewise, and then those that `Created` adds."""
        self.ids = {spec.name: group_id for group_id, spec in self.given.items()}
        self.kubelets.shutdown_time, self.kubelets.ready_time = scenario.shutdown_time, scenario.ready_time
        self.mishaps, self.promises, self.harm = PoolMishaps(self), Promises(self), Harm(self)
        self.faults = FaultPlayer(cloud, self.ids, self.clock, self.kubelets.edit_node, self._log_fault)
        self.ageing = Ageing(self)
        self.renewals = Renewals(self)
        self.batch = scenario.batch and BatchPromises(self)
        self.created = scenario.pools and Created(self)
        self.pools = scenario.pools and PoolPromises(self)
        self._began, self._agenda, self._serial = self.clock.now(), [], itertools.count()
        self.apps = {app.name: app for app in scenario.apps}

    def play(self):
        lingering = self.scenario.lingering
        if lingering and lingering.kind == Fault.THROTTLED_READS and not isinstance(self.cloud, MemoryCloud):
            lingering = None  # a real cloud lists its groups in one call, so none can be read then
        self._set_the_scene()
        self.replace_process(0)
        self.pass_time(STORM_TIME / 4)
        sick = lingering and list(self.specs)[lingering.group]
        if lingering:
            self.mishaps.begin(lingering.kind, sick)
            self.log(f"MISHAP for good: {lingering.kind} {sick}")
        self.pass_time(self._began + STORM_TIME - self.clock.now())
        self.mishaps.disarm()
        self.pass_time(1)
        self.pass_time(max(self.mishaps.over_at - self.clock.now(), 30))
        Aftermath(self).play(lingering, sick)

    def _set_the_scene(self):
        scenario = self.scenario
        for app in scenario.apps:
            owner = manifests.deployment if app.name == SOLE else manifests.replica_set
            self.api.put(owner(app.name, app.replicas, app.template))
        for manifest in scenario.extras:
            self.api.put(manifest)
        if scenario.life:
            self._begin_life(scenario.life)
        if self.batch:
            self.batch.tenants.arrive()
        for mishap in scenario.mishaps:
            self.after(mishap.at, partial(self.mishaps.start, mishap))
        for at, app, replicas in scenario.resizes:
            self.after(at, partial(self.resize, app, replicas))

    def _begin_life(self, life):
        """The first nodes are ready, and of all ages."""
        kubelets = self.kubelets
        kubelets.ready_time = 0
        kubelets.sync_nodes()
        for name, machine in kubelets.machines.items() if self.batch else ():
            kubelets.publish(name, kubelets.devices_of(machine))
        kubelets.ready_time, kubelets.start_time = self.scenario.ready_time, life.start_time
        kubelets.turns_ready = self.faults.turns_ready
        self.cloud.shows_notices &= not life.notices_on_nodes
        for node, age in zip(list(self.api.objects["Node"].values()), itertools.cycle(life.ages)):
            self.api.put(
                node | {"metadata": node["metadata"] | {"creationTimestamp": timestamp(self._began - age)}}
            )

    def follow_created_groups(self):
        if self.created:
            names = self.created.follow()
            self.faults.created = {name: group_id for group_id, name in names.items()}
            for group_id in self.group_names.keys() - self.given.keys() - names.keys():
                del self.group_names[group_id]
            self.group_names |= names

    def target(self, group_id):
        """The true one, and 0 for a group that does not exist."""
        return self.cloud.target(group_id) if self._exists(group_id) else 0

    def machines(self, group_id):
        return self.cloud.machines(group_id) if self._exists(group_id) else []

    def _exists(self, group_id):
        return group_id in self.specs and group_id in self.cloud.groups

    def group_of(self, node):
        """Its id. A created group's nodes have their pattern's labels."""
        listed = self.kubelets.existing.items() if self.created else ()
        found = (i for i, machines in listed if any(each.node_name == node.name for each in machines))
        return next(found, None) or self.ids.get(node.labels.get(POOL))

    def pool_of(self, node):
        """The pool with a pattern that it is in. All other nodes share one pool."""
        return self.created and self.created.pool_of(self.group_of(node))

    def after(self, seconds, action):
        heapq.heappush(self._agenda, (self.clock.now() + seconds, next(self._serial), action))

    def log(self, line):
        self.trace.append(f"{self.clock.now() - self._began:7.2f}  {line}")

    def tell(self, note):
        self.log(f"{note.act:<9}{note}")

    def _log_fault(self, subjects, text):
        self.log(": ".join(["FAULT", *subjects, text]))

    def preempt(self, machine):
        self.cloud.preempt(machine.id)
        self.promises.excuse([machine.id])

    def give_notice(self, which, seconds):
        if machine := self.kubelets.machines.get(which.node):
            self.ageing.noticed.add(self.api.truth.nodes[which.node].uid)
            self.promises.excuse([machine.id])
            self.faults.play(GiveNotice(which, seconds))

    def can_replace(self, group_id):
        return bool(self.process) and any(
            g.id == group_id and g.can_replace() for g in self.process.provider.node_groups()
        )

    def machine_clock(self):
        """The real clock, on a machine whose time of day can be stepped."""
        clock = SystemClock(lambda: self.clock.now() + self.mishaps.clock_error, self.clock.now)
        clock.sleep = self.clock.sleep
        return clock

    def loop_time(self):
        return (self.process or self).clock.now()

    def replace_process(self, seconds):
        def start():
            self.log("START")
            if self.created:
                self.created.config.before_a_start()
            self.process = Process(self)

        self.process = None
        self.after(seconds, start)

    def bury(self, process):
        process.alive = False
        process.provider.close()

    def app_of(self, pod):
        owner = pod.traits.owner_name
        return self.apps.get(SOLE if owner.startswith(f"{SOLE}-") else owner)

    def rule_of(self, pod):
        return app.rule if (app := self.app_of(pod)) else None

    def replicas(self, app):
        return self.api.objects[_kind(app.name)][f"default/{app.name}"]["spec"]["replicas"]

    def within_limits(self, sizes, others=()):
        """`others` are nodes of no group, which use up the limits too."""
        limits = self.settings.limits
        cores = sum(self.specs[group_id].cpu * size for group_id, size in sizes.items())
        cores += sum(node.capacity.get(CPU, 0) for node in others) / 1000
        nodes = sizes.total() + len(others)
        return cores <= limits.cores_total.most and nodes <= (limits.max_nodes_total or nodes)

    def may_grow_to(self, sizes, group_id, others=()):
        """Whether the limits, with those of this group's pool and quotas, allow these sizes."""
        is_within = self.within_limits(sizes, others)
        is_within &= not self.created or self.created.within_limit(sizes, group_id)
        return is_within and (not self.batch or self.batch.views.within_quotas(sizes, group_id))

    def can_grow(self, group_id, but=None, others=()):
        """By one machine, while the group `but` fails."""
        if group_id == but or not (group_id in self.given or self.created.may_grow(group_id, but)):
            return False
        sizes = self.sizes(but) + Counter([group_id])
        return sizes[group_id] <= self.specs[group_id].max_size and self.may_grow_to(sizes, group_id, others)

    def sizes(self, unsure=None):
        """A write to the group `unsure` may yet land, and limits come first."""
        sizes = Counter({group_id: self.target(group_id) for group_id in self.specs})
        if self.process and (fleet := self.process.loop.fleet) and (group := fleet.groups.get(unsure)):
            sizes[unsure] = max(sizes[unsure], group.target)
        return sizes

    def resize(self, app, replicas):
        replicas = min(replicas, 1) if app == SOLE else replicas
        self.log(f"SCALE {app} to {replicas}")
        self.api.edit(_kind(app), f"default/{app}", lambda m: m["spec"].update(replicas=replicas))

    def pass_time(self, seconds):
        end = self.clock.now() + seconds
        while (now := self.clock.now()) < end:
            try:
                self._turn(now)
            except Killed:
                self.log("KILLED")
                self.bury(self.process)
                self.replace_process(self.random.choice((1, 1, 20)))
            dues = [end, self.kubelets.due, self.faults.due, *(at for at, _, _ in self._agenda[:1])]
            if process := self.process:
                dues.append(max(process.due, process.frozen_until))
            self.clock.sleep(max(min(dues) - self.clock.now(), 0.25))

    def _turn(self, now):
        while self._agenda and self._agenda[0][0] <= now:
            heapq.heappop(self._agenda)[2]()
        self.faults.catch_up()
        self.settle_cluster()
        if self.pools:
            self.pools.look()
        self.promises.look()
        if self.scenario.life:
            self.ageing.look()
            self.renewals.look()
        if self.batch:
            self.batch.look()
        if (process := self.process) and now >= process.frozen_until:
            process.step()
            self.promises.stepped(process)
        self.follow_created_groups()


def _kind(app):
    return "Deployment" if app == SOLE else "ReplicaSet"
