"""Plays the MachineSet, MachineDeployment and MachinePool controllers over simulated machines."""

from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from typing import Any, Protocol

from nodegroups import Clock, Conflict
from nodegroups.testing import Fault, GroupSpec, SimulatedCloud, SimulatedGroup, SimulatedInstance
from providers.clusterapi._api import CLUSTER_API, GPU_LABEL, OPENSHIFT_MACHINES, OPENSHIFT_NAMESPACE, Api
from providers.clusterapi._health_checks import HEALTH_CHECK
from providers.clusterapi._machine_autoscaler import MACHINE_AUTOSCALERS
from providers.clusterapi._objects import MACHINE_DEPLOYMENT, MACHINE_POOL, MACHINE_SET, Json
from providers.clusterapi._operator import CLUSTER_AUTOSCALERS
from providers.clusterapi.mock._manifests import (
    CLUSTER_NAME,
    GROUP_LABEL,
    INFRASTRUCTURE,
    INFRASTRUCTURE_MACHINE,
    failed_status,
    infrastructure_ref,
    infrastructure_status,
    launch_spec,
    owned_by,
    scalable,
)
from providers.clusterapi.mock._objects import Kind

_REVISION = "machinedeployment.clusters.x-k8s.io/revision"
_NO_CREATION = f"{CLUSTER_API}/disable-machine-create"


class Verbs(Protocol):
    """The calls that the controller makes, to a real API server or to the mock's."""

    def get(self, path: str) -> Json: ...
    def items(self, path: str) -> list[Json]: ...
    def post(self, path: str, body: Json) -> Any: ...
    def patch(self, path: str, body: Json) -> Any: ...
    def delete(self, path: str) -> None: ...


class MachineController(SimulatedCloud):
    """A mock of the controllers that turn replicas into Machines.

    Replicas and delete marks flow from the API to the simulated groups, and Machines flow back.
    A MachineDeployment has the strategy OnDelete, and one MachineSet for each version of its template.
    """

    faults: Collection[Fault] = frozenset(SimulatedCloud.faults) - {Fault.FAILED_DELETIONS}
    lists_failed_launches = True
    objects: Verbs
    stalled = False
    """The controller does nothing."""
    sees_marks = True
    """False plays a controller whose cache has the new size before it has the marks."""
    pool_kind = "DockerMachinePool"
    """An `AWSMachinePool` ignores marks. An `AzureMachinePool` deletes a marked Machine at any size."""

    def __init__(self, clock: Clock, *, openshift: bool, version: str, kind: str) -> None:
        super().__init__(clock)
        self.api = OPENSHIFT_MACHINES if openshift else Api(CLUSTER_API, version)
        self.namespace = OPENSHIFT_NAMESPACE if openshift else "nodegroups-mock"
        self.kind = kind
        self.shows_drift = kind != MACHINE_POOL
        self._published: set[str] = set()

    def kinds(self) -> list[Kind]:
        """What the cluster must serve."""
        kinds = [Kind(self.api, "Machine", status=False), Kind(self.api, MACHINE_SET, scale=True)]
        kinds.append(Kind(self.api, HEALTH_CHECK))
        if self.api.is_machine_api:
            settings = Kind(CLUSTER_AUTOSCALERS, "ClusterAutoscaler", namespaced=False)
            return [*kinds, settings, Kind(MACHINE_AUTOSCALERS, "MachineAutoscaler")]
        kinds += [Kind(self.api, kind, scale=True) for kind in (MACHINE_DEPLOYMENT, MACHINE_POOL)]
        return [*kinds, Kind(INFRASTRUCTURE, INFRASTRUCTURE_MACHINE, status=False)]

    def path(self, kind: str, name: str = "") -> str:
        return self.api.path(kind, self.namespace, name)

    def group_id(self, spec: GroupSpec) -> str:
        return f"{self.kind}/{self.namespace}/{spec.name}"

    def provider_id(self, group: SimulatedGroup, member: SimulatedInstance) -> str:
        return f"mock:///{self.zone(group.spec)}/{member.id}"

    def cloud_labels(self, spec: GroupSpec) -> dict[str, str]:
        spot = {f"{self.api.group}/interruptible-instance": "true"} if spec.spot else {}
        return spot | ({GPU_LABEL: "generic"} if spec.gpus else {})

    def add_group(self, spec: GroupSpec) -> str:
        with self.lock:
            group_id = super().add_group(spec)
            if spec.machine_type:  # a provider has made its objects
                return group_id
            try:
                resource = self.objects.post(self.path(self.kind), self._resource(spec, self.kind))
            except BaseException:
                del self.groups[group_id]
                raise
            if self.kind == MACHINE_DEPLOYMENT:
                self._add_set(self.groups[group_id], resource, spec.size)
            self._reconcile_group(self.groups[group_id], resource, {})
            return group_id

    def change_template(self, group_id: str) -> None:
        with self.lock:
            self.reconcile()
            super().change_template(group_id)
            group = self.groups[group_id]
            name, version = group.spec.name, group.template_version
            change = {"spec": {"template": {"spec": launch_spec(self.api, version)}}}
            resource = self.objects.patch(self.path(self.kind, name), change)
            if self.kind == MACHINE_DEPLOYMENT:
                self._add_set(group, resource, 0)
                retired = {"metadata": {"annotations": {_NO_CREATION: "true"}}}
                self.objects.patch(self.path(MACHINE_SET, _set_name(group, version - 1)), retired)

    def _add_set(self, group: SimulatedGroup, deployment: Json, replicas: int) -> None:
        child = self._resource(group.spec, MACHINE_SET)
        child["metadata"] |= {
            "name": _set_name(group, group.template_version),
            "ownerReferences": owned_by(deployment),
            "annotations": {_REVISION: str(group.template_version), _NO_CREATION: "false"},
        }
        child["spec"] |= {"replicas": replicas, "template": deployment["spec"]["template"]}
        self.objects.post(self.path(MACHINE_SET), child)

    def launch(self, group: SimulatedGroup, member_id: str | None = None) -> None:
        # Cluster API counts a Machine among the replicas until its deletion has ended.
        if self.api.is_machine_api or len(group.members) < group.target:
            super().launch(group, member_id)

    def set_target(self, group_id: str, size: int) -> None:
        self.objects.patch(
            self.path(self.kind, self.groups[group_id].spec.name), {"spec": {"replicas": size}}
        )
        self.reconcile()

    def target(self, group_id: str) -> int:
        return int(
            self.objects.get(self.path(self.kind, self.groups[group_id].spec.name))["spec"]["replicas"]
        )

    def reconcile(self) -> None:
        with self.lock:
            if self.stalled:
                return
            # In this order a lowered size is never seen without the marks that were written before it.
            resources = {r["metadata"]["name"]: r for r in self.objects.items(self.path(self.kind))}
            self.follow(resources)
            machines: dict[str, dict[str, Json]] = {}
            for machine in self.objects.items(self.path("Machine")):
                meta = machine["metadata"]
                machines.setdefault(meta.get("labels", {}).get(GROUP_LABEL), {})[meta["name"]] = machine
            for group in self.groups.values():
                if resource := resources.get(group.spec.name):
                    self._reconcile_group(group, resource, machines.get(group.spec.name, {}))

    def follow(self, resources: dict[str, Json]) -> None:
        """Take up and drop the groups that others have created and deleted."""

    def _reconcile_group(self, group: SimulatedGroup, resource: Json, machines: dict[str, Json]) -> None:
        if f"{CLUSTER_API}/paused" in resource["metadata"].get("annotations", {}):
            return
        gone_at = self.clock.now() + self.deletion_time
        for member in group.staying():
            deleted = member.id not in machines or "deletionTimestamp" in machines[member.id]["metadata"]
            ordered = self._is_pool("AzureMachinePool") and self._is_marked(machines.get(member.id))
            if ordered or (deleted and member.id in self._published):
                member.gone_at = gone_at
        before, group.target = group.target, resource["spec"].get("replicas", group.target)
        surplus = len(group.staying()) - group.target
        if self.kind == MACHINE_DEPLOYMENT:  # old MachineSets shrink first, even while requests are open
            outdated = sum(m.template_version < group.template_version for m in group.staying())
            surplus = max(surplus, min(before - group.target, outdated))
            if outdated:
                self._retry_launches(group)
        if surplus > 0:
            for victim in sorted(group.staying(), key=lambda m: self._rank(m, machines))[:surplus]:
                victim.gone_at = gone_at
                if not self._is_marked(machines.get(victim.id)):
                    self.unnamed_victims.append(victim.id)
        self._publish(self.group(group.id), resource, machines)

    def _retry_launches(self, group: SimulatedGroup) -> None:
        """As infrastructure providers do. It is played only in a rollout, which keeps failed Machines."""
        if self.has(Fault.OUT_OF_CAPACITY, group.id) or self.has(Fault.OVER_QUOTA, group.id):
            return
        for member in group.staying():
            if member.failure and member.id in self._published:
                member.failure, member.boots_at = None, self.clock.now() + group.spec.boot_time
                spec = {"providerID": self.provider_id(group, member)}
                status = self._status(member) | {"conditions": None}
                self.objects.patch(self.path("Machine", member.id), {"spec": spec, "status": status})

    def _is_pool(self, kind: str) -> bool:
        return self.kind == MACHINE_POOL and self.pool_kind == kind

    def _is_marked(self, machine: Json | None) -> bool:
        annotations = machine["metadata"].get("annotations", {}) if machine else {}
        values = [annotations[key] for key in self.api.delete_keys if key in annotations]
        return any(values) if self.api.is_machine_api else bool(values)

    def _rank(self, member: SimulatedInstance, machines: dict[str, Json]) -> tuple[object, ...]:
        """Lowest goes first. Among healthy Machines, where the real choice is random, a busy one does."""
        sees_marks = self.sees_marks and not self._is_pool("AWSMachinePool")
        sees_marks &= not self.has(Fault.IGNORED_NAMES, self.find_instance(member.id)[0].id)
        marked = sees_marks and self._is_marked(machines.get(member.id))
        status = machines.get(member.id, {}).get("status", {})
        its_set = member.template_version if self.kind == MACHINE_DEPLOYMENT else 0
        if marked or (self.api.is_machine_api and status.get("phase") == "Failed"):
            return its_set, 0, False, member.id
        is_healthy = "nodeRef" in status and status.get("phase") != "Failed"
        return its_set, 1 + is_healthy, not member.busy, member.id

    def _scale_sets(self, group: SimulatedGroup) -> dict[int, Json]:
        """A MachineDeployment's MachineSets by template version. The newest gets what the others leave."""
        sizes = Counter(member.template_version for member in group.staying())
        sizes[group.template_version] += group.target - sizes.total()
        sets = {}
        for version in range(1, group.template_version + 1):
            path = self.path(MACHINE_SET, _set_name(group, version))
            sets[version] = self.objects.get(path)
            if sets[version]["spec"]["replicas"] != sizes[version]:
                self.objects.patch(path, {"spec": {"replicas": sizes[version]}})
            count = sum(member.template_version == version for member in group.members)  # even if leaving
            if sets[version].get("status", {}).get("replicas", 0) != count:
                self.objects.patch(f"{path}/status", {"status": {"replicas": count}})
        return sets

    def _publish(self, group: SimulatedGroup, resource: Json, machines: dict[str, Json]) -> None:
        name, members = group.spec.name, {member.id: member for member in group.members}
        sets = self._scale_sets(group) if self.kind == MACHINE_DEPLOYMENT else {}
        for member in group.staying():
            if member.id not in machines:
                self._create(group, member, sets.get(member.template_version, resource))
            elif (
                self._has_node(member) and machines[member.id].get("status", {}).get("phase") == "Provisioned"
            ):
                self.objects.patch(self.path("Machine", member.id), {"status": self._status(member)})
        for machine_name, machine in machines.items():
            if machine_name not in members or members[machine_name].gone_at is not None:
                self._retire(machine, finished=machine_name not in members)
        if self.kind == MACHINE_POOL:
            ids = [self.provider_id(group, member) for member in group.staying() if not member.failure]
            if ids != resource["spec"].get("providerIDList", []):
                self.objects.patch(self.path(self.kind, name), {"spec": {"providerIDList": ids}})
        status: Json = {"replicas": len(group.staying())}
        if self.api.version == "v1beta2":
            status["conditions"] = [{"type": "Paused", "status": "False", "reason": "NotPaused"}]
        if resource.get("status", {}).get("replicas") != status["replicas"]:
            self.objects.patch(self.path(self.kind, name) + "/status", {"status": status})

    def _create(self, group: SimulatedGroup, member: SimulatedInstance, owner: Json) -> None:
        machine = self._machine(group, member, owner)
        if member.failure and not self.api.is_machine_api:
            machine["spec"]["infrastructureRef"] = infrastructure_ref(
                self.api, INFRASTRUCTURE_MACHINE, member.id
            )
            body = {
                "apiVersion": str(INFRASTRUCTURE),
                "kind": INFRASTRUCTURE_MACHINE,
                "metadata": {"name": member.id, "labels": {GROUP_LABEL: group.spec.name}},
                "status": infrastructure_status(member.failure),
            }
            with suppress(Conflict):  # an earlier round got this far
                self.objects.post(INFRASTRUCTURE.path(INFRASTRUCTURE_MACHINE, self.namespace), body)
        self.objects.post(self.path("Machine"), machine)
        self._published.add(member.id)

    def _retire(self, machine: Json, *, finished: bool) -> None:
        meta = machine["metadata"]
        path = self.path("Machine", meta["name"])
        if "deletionTimestamp" not in meta:
            self.objects.delete(path)
            if "infrastructureRef" in machine["spec"]:
                self.objects.delete(INFRASTRUCTURE.path(INFRASTRUCTURE_MACHINE, self.namespace, meta["name"]))
        if finished:
            self._published.discard(meta["name"])
            if meta.get("finalizers"):
                self.objects.patch(path, {"metadata": {"finalizers": []}})

    def _has_node(self, member: SimulatedInstance) -> bool:
        return member.registers and not member.failure and member.boots_at <= self.clock.now()

    def _status(self, member: SimulatedInstance) -> Json:
        if self._has_node(member):
            return {"phase": "Running", "nodeRef": {"kind": "Node", "name": member.id}}
        if not member.failure:
            return {"phase": "Provisioned"}
        return failed_status(self.api, member.failure)

    def _machine(self, group: SimulatedGroup, member: SimulatedInstance, owner: Json) -> Json:
        cluster = {} if self.api.is_machine_api else {f"{self.api.group}/cluster-name": CLUSTER_NAME}
        launch = launch_spec(self.api, member.template_version)
        if group.origin:
            launch = {key: owner["spec"]["template"]["spec"][key] for key in launch}
        return {
            "apiVersion": str(self.api),
            "kind": "Machine",
            "metadata": {
                "name": member.id,
                "labels": {GROUP_LABEL: group.spec.name, **cluster},
                "ownerReferences": owned_by(owner),
                "finalizers": [f"machine.{self.api.group}"] if self.deletion_time else [],
            },
            "spec": launch | ({} if member.failure else {"providerID": self.provider_id(group, member)}),
            "status": self._status(member),
        }

    def _resource(self, spec: GroupSpec, kind: str) -> Json:
        resource = scalable(self.api, kind, spec, self.node(spec).labels)
        if kind == MACHINE_POOL:
            pool = infrastructure_ref(self.api, self.pool_kind, spec.name)
            resource["spec"]["template"]["spec"]["infrastructureRef"] = pool
        return resource


def _set_name(group: SimulatedGroup, version: int) -> str:
    """Sets that are made within one second are ranked by name."""
    return group.spec.name if version == 1 else f"{group.spec.name}-v{version:03}"
