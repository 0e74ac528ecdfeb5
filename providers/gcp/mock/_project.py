"""The truth behind the mock's API: its groups, and how Compute Engine shows them."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from fractions import Fraction

from nodegroups import Clock, LaunchFailure, NodeTemplate, Origin
from nodegroups.testing import GroupSpec, MockMachine, SimulatedGroup, SimulatedInstance
from providers._common.merge_patch import merged
from providers._common.mock_server import HttpCloud
from providers.gcp._names import MAX_LABEL, MIN_LABEL, NAME, GroupRef, Scope, last_part
from providers.gcp._reserved import GIB, boot_disk_capacity, memory_capacity
from providers.gcp.mock import _catalog as catalog
from providers.gcp.mock._catalog import PREFIX, PROJECT, PROJECT_URL, REGION, ZONES, Json

_RETRY_TIME = 30
_REPAIR_TIME = 30
_MAINTENANCE_WINDOW = 4 * 3600
_FAILURES = {
    LaunchFailure.OUT_OF_CAPACITY: {
        "code": "ZONE_RESOURCE_POOL_EXHAUSTED",
        "message": "The zone does not have enough resources available to fulfill the request.",
    },
    LaunchFailure.OVER_QUOTA: {"code": "QUOTA_EXCEEDED", "message": "Quota 'CPUS' exceeded."},
}


@dataclass
class Manager:
    """What a group has beyond its machines."""

    ref: GroupRef
    number: int
    zones: Sequence[str]
    templates: list[str]
    """The URL of each `template_version`, from the first on."""
    patch: Json = field(default_factory=dict)
    stalled: bool = False
    resize_requests: dict[str, Json] = field(default_factory=dict)
    inserted: Json = field(default_factory=dict)
    """The request that created it, if one did."""


class MockProject(HttpCloud):
    """One mocked project: its groups and instance templates, without the API's routes."""

    lists_failed_launches = True
    deletion_time = 15
    shows_drift = shows_notices = creates_groups = True

    def __init__(self, clock: Clock) -> None:
        super().__init__(clock)
        self.managers: dict[str, Manager] = {}
        self.templates: dict[str, Json] = {}
        """The properties of each instance template, by URL."""
        self.descriptions: dict[str, str] = {}
        """Of the templates that a request has created."""
        self.reservations: dict[str, list[Json]] = {zone: [] for zone in ZONES}
        self._numbers = itertools.count(1)
        self._repairing: set[str] = set()
        self._member_patches: dict[str, Json] = {}
        self._instance_patches: dict[str, Json] = {}

    # Setting the scene

    def add_group(self, spec: GroupSpec, *, regional: bool = False) -> str:
        """Create a group named `k8s-NAME`. A regional one spans all three zones."""
        name, zone = _group_name(spec), self.zone(spec)
        if not re.fullmatch(NAME, f"{name}-abcd") or zone not in ZONES:
            raise ValueError(
                f"group {spec.name!r} needs a name of up to 54 lower-case letters, digits and hyphens, "
                "and the zone a, b or c"
            )
        ref = GroupRef(Scope(PROJECT, REGION if regional else zone, regional), name)
        with self.lock:
            if any(manager.ref.name == name for manager in self.managers.values()):
                raise ValueError(f"there is a group {spec.name!r} already; give each its own name")
            template = self._add_template(ref, catalog.template_properties(spec))
            zones = ZONES if regional else [zone]
            self.managers[ref.id] = Manager(ref, next(self._numbers), zones, [template])
            return super().add_group(spec)

    def add_reservation(self, name: str, machine_type: str, count: int, patch: Json | None = None) -> None:
        """In the first zone. Any VM of the type may use it, unless the merge patch says otherwise."""
        reserved = {"count": str(count), "instanceProperties": {"machineType": machine_type}}
        reservation = {"name": name, "status": "READY", "specificReservation": reserved}
        self.reservations[ZONES[0]].append(merged(reservation, patch or {}))

    def insert_group(self, ref: GroupRef, body: Json, spec: GroupSpec, origin: Origin | None) -> None:
        templates = [body["instanceTemplate"]]
        self.managers[ref.id] = Manager(ref, next(self._numbers), [ref.scope.place], templates, inserted=body)
        self.groups[super().add_group(spec)].origin = origin

    def pattern_of(self, origin: Origin | None) -> GroupSpec | None:
        pattern = self.groups.get(origin.pattern) if origin else None
        return pattern.spec if pattern else None

    def drop_group(self, group_id: str) -> None:
        with self.lock:
            super().drop_group(group_id)
            del self.managers[group_id]

    def created_parts(self) -> Sequence[str]:
        with self.lock:
            return [*super().created_parts(), *self.descriptions]

    def remove_group(self, group_id: str) -> None:
        with self.lock:
            del self.groups[group_id], self.managers[group_id]

    def patch_group(self, group_id: str, patch: Json) -> None:
        """Show the group with this JSON merge patch, in place of any earlier one."""
        self.managers[group_id].patch = patch

    def patch_member(self, machine_id: str, patch: Json) -> None:
        """Show a managed instance with this JSON merge patch, in place of any earlier one."""
        self._member_patches[machine_id] = patch

    def patch_instance(self, machine_id: str, patch: Json) -> None:
        """Likewise the VM itself, in the list of its zone."""
        self._instance_patches[machine_id] = patch

    def switch_template(self, group_id: str, patch: Json) -> str:
        """Give the group a copy of its template with patched properties, and return that one's URL."""
        with self.lock:
            manager = self.managers[group_id]
            super().change_template(group_id)
            properties = merged(self.templates[manager.templates[-1]], patch)
            manager.templates.append(self._add_template(manager.ref, properties))
            return manager.templates[-1]

    def change_template(self, group_id: str) -> None:
        """A template cannot be edited, so the group gets another, with the next image."""
        with self.lock:
            templates = self.managers[group_id].templates
            image = {"initializeParams": {"sourceImage": f"{catalog.IMAGE}-{len(templates) + 1}"}}
            boot, *others = self.templates[templates[-1]]["disks"]
            self.switch_template(group_id, {"disks": [merged(boot, image), *others]})

    def stall(self, group_id: str, stalled: bool = True) -> None:
        """Leave a raised target without members, as it is for a moment after a resize."""
        self.managers[group_id].stalled = stalled

    def allow_resize_requests(self, group_id: str) -> None:
        """Give a new group with GPUs, and its template, the settings that a resize request needs."""
        manager = self.managers[group_id]
        manager.patch = {"instanceLifecyclePolicy": {"defaultActionOnFailure": "DO_NOTHING"}}
        if manager.ref.scope.regional:
            manager.patch["distributionPolicy"] = {"targetShape": "ANY_SINGLE_ZONE"}
        self.templates[manager.templates[-1]]["scheduling"] = {
            "provisioningModel": "FLEX_START",
            "onHostMaintenance": "TERMINATE",
            "instanceTerminationAction": "DELETE",
            "maxRunDuration": {"seconds": "604800"},
        }

    def end_resize_request(self, group_id: str, name: str, ending: Json) -> None:
        """Give a request that still waits these fields, as of a failure, and take it off the target."""
        with self.lock:
            request, group = self.resize_requests(group_id)[name], self.group(group_id)
            if request["state"] == "ACCEPTED":
                request.update({"status": {}} | ending)
                group.target -= request["resizeBy"]
                group.atomic_requests -= request["resizeBy"]

    def _add_template(self, ref: GroupRef, properties: Json) -> str:
        place = f"regions/{REGION}" if ref.scope.regional else "global"
        url = f"{PROJECT_URL}/{place}/instanceTemplates/{ref.name}-{next(self._numbers)}"
        self.templates[url] = properties
        return url

    # How machines live

    def group_id(self, spec: GroupSpec) -> str:
        return next(i for i, manager in self.managers.items() if manager.ref.name == _group_name(spec))

    def member_id(self, group: SimulatedGroup, serial: int) -> str:
        return f"{_group_name(group.spec)}-{serial:04x}"

    def provider_id(self, group: SimulatedGroup, member: SimulatedInstance) -> str:
        return f"gce://{PROJECT}/{self.member_zone(group.id, member.id)}/{member.id}"

    def zone(self, spec: GroupSpec) -> str:
        return f"{REGION}-{spec.zone}"

    def member_zone(self, group_id: str, member_id: str) -> str:
        zones = self.managers[group_id].zones
        return zones[sum(member_id.encode()) % len(zones)]

    def cloud_labels(self, spec: GroupSpec) -> dict[str, str]:
        return {
            "node.kubernetes.io/instance-type": catalog.machine_type(spec),
            "topology.kubernetes.io/region": REGION,
            "topology.gke.io/zone": self.zone(spec),
            **catalog.declared_labels(spec),
        }

    def node(self, spec: GroupSpec) -> NodeTemplate:
        node = super().node(spec)
        capacity: dict[str, Fraction | int] = {
            **node.capacity,
            "memory": memory_capacity(spec.memory_gib * GIB, "cos", spec.arch),
            "ephemeral-storage": boot_disk_capacity(catalog.BOOT_DISK_GB * GIB, "cos", spec.arch),
        }
        return NodeTemplate(
            capacity=capacity,
            labels=node.labels,
            taints=node.taints,
            zones=node.zones,
            spot=node.spot,
            devices=node.devices,
        )

    def machines(self, group_id: str) -> Sequence[MockMachine]:
        with self.lock:
            group, zones = self.group(group_id), self.managers[group_id].zones
            away = {member.id for member in group.members if member.created > self.clock.now()}
            nodes = {zone: self.node(replace(group.spec, zone=zone[-1])) for zone in zones}
            return [
                replace(machine, node=machine.node and nodes[self.member_zone(group_id, machine.id)])
                for machine in super().machines(group_id)
                if machine.id not in away
            ]

    def launch(self, group: SimulatedGroup, member_id: str | None = None) -> None:
        if member_id or not self.managers[group.id].stalled:
            super().launch(group, member_id)

    def group(self, group_id: str) -> SimulatedGroup:
        with self.lock:
            group = super().group(group_id)
            for member in group.staying():
                if member.failure and self.clock.now() >= member.created + _RETRY_TIME:
                    group.members.remove(member)
                    self.launch(group, member.id)
            return group

    def preempt(self, machine_id: str) -> None:
        """The group repairs a preempted VM by creating another of the same name and template."""
        with self.lock:
            group, member = self.find_instance(machine_id)
            group.members.remove(member)
            self.launch(group, machine_id)
            group.members[-1].template_version = member.template_version
            group.members[-1].created += _REPAIR_TIME
            group.members[-1].boots_at += _REPAIR_TIME
            self._repairing.add(machine_id)

    # How the API shows them

    def group_json(self, group_id: str) -> Json:
        manager, group = self.managers[group_id], self.view(group_id)
        ref, actions = manager.ref, Counter(self._action(member).lower() for member in group.members)
        actions["creating"] += group.atomic_requests
        bounds = {MIN_LABEL: str(group.spec.min_size), MAX_LABEL: str(group.spec.max_size)}
        template = manager.templates[group.template_version - 1]
        reached = all(member.template_version == group.template_version for member in group.staying())
        shown: Json = {
            "id": str(manager.number),
            "name": ref.name,
            "instanceGroup": ref.id,
            "baseInstanceName": ref.name,
            "instanceTemplate": template,
            "versions": [{"instanceTemplate": template}],
            "targetSize": group.target,
            "currentActions": {key: actions[key] for key in ("none", "creating", "recreating", "deleting")},
            "status": {
                "isStable": actions["none"] == len(group.members) == group.target,
                "versionTarget": {"isReached": reached},
            },
            "updatePolicy": {"type": "OPPORTUNISTIC"},
            "allInstancesConfig": {"properties": {"labels": bounds}},
            "listManagedInstancesResults": "PAGINATED",
        }
        if ref.scope.regional:
            shown["distributionPolicy"] = {
                "zones": [{"zone": f"{PROJECT_URL}/zones/{z}"} for z in manager.zones]
            }
            shown["updatePolicy"]["instanceRedistributionType"] = "NONE"
        if manager.inserted:
            sent = {key: value for key, value in manager.inserted.items() if key not in shown}
            shown = merged(shown, sent | {"allInstancesConfig": None})
        return merged(shown, manager.patch)

    def template_json(self, url: str) -> Json:
        described = {"description": self.descriptions[url]} if self.descriptions.get(url) else {}
        return {"name": last_part(url), "properties": self.templates[url]} | described

    def resize_requests(self, group_id: str) -> dict[str, Json]:
        """By name, brought up to date."""
        requests, is_waiting = self.managers[group_id].resize_requests, self.group(group_id).atomic_requests
        for request in requests.values():
            if request["state"] == "ACCEPTED" and not is_waiting:
                request.update(state="SUCCEEDED", status={})
        return requests

    def members_json(self, group_id: str) -> list[Json]:
        """A member that a resize request has queued has no VM, and so no URL."""
        group, name = self.view(group_id), self.managers[group_id].ref.name
        queued = [
            {"name": f"{name}-q{i:03x}", "currentAction": "CREATING"} for i in range(group.atomic_requests)
        ]
        return [*(self.member_json(group_id, member) for member in group.members), *queued]

    def member_json(self, group_id: str, member: SimulatedInstance) -> Json:
        action = self._action(member)
        shown: Json = {
            "name": member.id,
            "instance": f"{PROJECT_URL}/zones/{self.member_zone(group_id, member.id)}/instances/{member.id}",
            "currentAction": action,
        }
        if action != "DELETING":
            template = self.managers[group_id].templates[member.template_version - 1]
            shown["version"] = {"instanceTemplate": template}
        if member.failure:
            shown["lastAttempt"] = {"errors": {"errors": [_FAILURES[member.failure]]}}
        elif member.created <= self.clock.now():
            shown["instanceStatus"] = {"NONE": "RUNNING", "DELETING": "STOPPING"}.get(action, "STAGING")
        return merged(shown, self._member_patches.get(member.id, {}))

    def instance_json(self, group_id: str, member: SimulatedInstance) -> Json:
        """A notice is one of host maintenance, and makes its VM one that is not live-migrated."""
        spec = self.groups[group_id].spec
        stops = spec.spot or spec.gpus or member.taken_at is not None
        shown: Json = {
            "name": member.id,
            "scheduling": {"onHostMaintenance": "TERMINATE" if stops else "MIGRATE"},
            "resourceStatus": {},
        }
        if member.taken_at is not None:
            shown["resourceStatus"]["upcomingMaintenance"] = {
                "type": "SCHEDULED",
                "maintenanceStatus": "PENDING",
                "windowStartTime": _timestamp(member.taken_at),
                "windowEndTime": _timestamp(member.taken_at + _MAINTENANCE_WINDOW),
            }
        return merged(shown, self._instance_patches.get(member.id, {}))

    def _action(self, member: SimulatedInstance) -> str:
        if member.gone_at is not None:
            return "DELETING"
        if member.failure or member.boots_at > self.clock.now():
            return "RECREATING" if member.id in self._repairing else "CREATING"
        return "NONE"


def _group_name(spec: GroupSpec) -> str:
    """Only a group that a request has created names its machine type."""
    return spec.name if spec.machine_type else PREFIX + spec.name


def _timestamp(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
