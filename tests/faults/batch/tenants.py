"""The people and controllers that make gangs, provisioning requests and buffers, and use the room."""

from datetime import datetime
from functools import partial

from autoscaler.cluster import keys
from autoscaler.cluster.pod_group_refs import COSCHEDULING, NATIVE, VOLCANO
from autoscaler.sandbox import manifests
from tests.faults.batch.room import Need
from tests.faults.scenario import POOL, App
from tests.planning import buffers, gangs, quotas, requests
from tests.scheduling.devices import device_class

BOOKING_TIME = 600


class Tenants:
    """Members and consumers belong to ReplicaSets, so that no rule about Jobs keeps their nodes."""

    def __init__(self, trial):
        self._trial, self._api, self._batch = trial, trial.api, trial.scenario.batch
        self.gangs, self.requests, self.buffers = {}, {}, {}
        """By name, those that exist."""
        self._started, self._to_come = set(), 0

    @property
    def are_busy(self):
        """Whether one has yet to do something, or a booking has yet to end."""
        return bool(self._to_come or any(map(self.is_booked, self.requests.values())))

    def is_booked_ahead_of(self, now):
        """Whether a booking is dated later, since it or `now` comes from a wrong clock."""
        return any(self.dated(each) > now for each in self.requests.values() if self.is_booked(each))

    def dated(self, request):
        """The time on its `Provisioned` condition."""
        time = requests.conditions(self._trial, request.name)["Provisioned"]["lastTransitionTime"]
        return datetime.fromisoformat(time).timestamp()

    def arrive(self):
        batch, api = self._batch, self._api
        needs = [each.need for each in (*batch.gangs, *batch.requests, *batch.buffers)]
        needs += (Need.of(app.template) for app in self._trial.scenario.apps)
        for need in dict.fromkeys(need for need in needs if need.devices):
            api.put(need.claim_template())
        if batch.devices:
            api.put(device_class())
        for quota in batch.quotas:
            labels = {POOL: quota.group} if quota.group else None
            api.put(quotas.quota(quota.name, labels, **{quota.resource: quota.most}))
        for submit, things in (
            (self._submit_gang, batch.gangs),
            (self._submit_request, batch.requests),
            (self._submit_buffer, batch.buffers),
        ):
            for each in things:
                self._after(each.at, partial(submit, each))

    def look(self):
        for gang in self.gangs.values():
            if gang.name not in self._started and len(self.bound(gang)) >= gang.minimum:
                self._started.add(gang.name)
                self._trial.log(f"RUNS {gang.name}")
                self._after(gang.run_time, partial(self._finish, gang, "PodGroup", self.gangs))
        for request in self.requests.values():
            if request.name not in self._started and self.holds(request, "Provisioned"):
                self._started.add(request.name)
                self._after(request.consumed_after, partial(self._consume, request))

    def pods_of(self, job):
        return [p for p in self._api.owned["ReplicaSet", f"default/{job.name}"].values() if p.deleted is None]

    def bound(self, job):
        return [pod for pod in self.pods_of(job) if pod.node]

    def holds(self, request, condition):
        return (requests.says(self._trial, request.name, condition) or "").startswith("True")

    def is_booked(self, request):
        has_ended = self.holds(request, "BookingExpired") or self.holds(request, "Failed")
        return self.holds(request, "Provisioned") and not has_ended

    def is_waiting(self, request):
        return not (self.holds(request, "Provisioned") or self.holds(request, "Failed"))

    def size_of(self, buffer):
        followed = self._api.objects["ReplicaSet"].get(f"default/{buffer.follows}")
        return max(buffer.pods, -(-followed["spec"]["replicas"] // 2) if followed else 0)

    def _after(self, seconds, action):
        def act():
            self._to_come -= 1
            action()

        if seconds is not None:
            self._to_come += 1
            self._trial.after(seconds, act)

    def _submit_gang(self, gang):
        name, within = gang.name, keys.ZONE if gang.one_zone else None
        group, membership = {
            COSCHEDULING: (gangs.pod_group(name, gang.minimum), {"labels": {gangs.LABEL: name}}),
            VOLCANO: (gangs.volcano_group(name, gang.minimum), {"annotations": {gangs.ANNOTATION: name}}),
            NATIVE: (
                gangs.native_group(name, gang.minimum, within),
                {"schedulingGroup": {"podGroupName": name}},
            ),
        }[gang.kind]
        del group["metadata"]["creationTimestamp"]
        self._submit(gang, self.gangs, [group])
        self._start_pods(gang, "gang", **membership)

    def _submit_request(self, request):
        pod_set = request.pods, request.need.template(request.name)
        class_name = requests.ATOMIC if request.may_buy else requests.CHECK
        self._submit(request, self.requests, requests.request(request.name, pod_set, class_name=class_name))

    def _submit_buffer(self, buffer):
        if buffer.follows:
            workload = {"apiGroup": "apps", "kind": "ReplicaSet", "name": buffer.follows}
            objects, spec = [], {"scalableRef": workload, "percentage": 50}
        else:
            objects = [buffers.template(buffer.name) | {"template": buffer.need.template(buffer.name)}]
            spec = {"podTemplateRef": {"name": buffer.name}}
        objects.append(buffers.bare_buffer(buffer.name, replicas=buffer.pods, **spec))
        self._submit(buffer, self.buffers, objects)

    def _submit(self, job, table, objects):
        self._trial.log(f"SUBMIT {job.name}")
        table[job.name] = job
        for manifest in objects:
            self._api.put(manifest)

    def _consume(self, request):
        self._trial.log(f"CONSUME {request.name}")
        self._start_pods(request, "consumer", annotations={keys.CONSUMES: request.name})
        self._after(request.run_time, partial(self._finish, request, requests.KIND, self.requests))

    def _start_pods(self, job, rule, **fields):
        app = App(job.name, job.need.cpu / 1000, rule, job.need.template(job.name, **fields), job.pods)
        self._trial.apps[app.name] = app
        self._api.put(manifests.replica_set(app.name, app.replicas, app.template))

    def _finish(self, job, kind, table):
        self._trial.resize(job.name, 0)
        self._api.delete(kind, f"default/{table.pop(job.name).name}")
