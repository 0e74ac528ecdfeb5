"""The machines of the groups in moto, and the faults."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, NamedTuple

import nodegroups
from nodegroups import Clock, Declared, LaunchFailure, NodeTemplate
from nodegroups.testing import GroupSpec, MockMachine, SimulatedGroup, SimulatedInstance
from providers._common.mock_server import HttpCloud
from providers._common.mock_tags import device_tags
from providers.aws._images import GIB, disk_gib
from providers.aws._templates import EBS_ZONE_LABEL, GPU_LABEL, KUBE_PROXY
from providers.aws.mock._account import REGION, Account
from providers.aws.mock._history import History
from providers.aws.mock._isolation import without_user_config
from providers.aws.mock._origins import Origin, next_origin, renew_launch_settings
from providers.aws.mock._queue import MockQueue
from providers.aws.mock._user_data import registration

ENABLED_TAG = "k8s.io/cluster-autoscaler/enabled"
_TEMPLATE = "k8s.io/cluster-autoscaler/node-template/"

_DISK = {"ephemeral-storage": Fraction(15 * 2**30)}  # that of every image in moto
_FREE_DISK = {"ephemeral-storage": Fraction(12_800 * 2**20)}
_PENDING_TIME = 30
_OTHER_ZONE_DELAY = 60


class DyingLaunches(NamedTuple):
    """How a group's machines die while pending, as when a lifecycle hook abandons them. In seconds."""

    after: float
    retry_gap: float = 0


@dataclass
class FleetInstance:
    """An instance that a fleet launched."""

    id: str
    group_id: str
    created: float
    fields: dict[str, Any]
    """Those of DescribeInstances, but for its state."""
    is_protected: bool = False
    """From termination."""
    ended: float = math.inf


class AwsState(HttpCloud):
    """One AWS account as the mocked services read and change it: its groups, machines and faults."""

    deletion_time = 30
    shows_drift = True
    creates_groups = True

    def __init__(self, clock: Clock) -> None:
        with without_user_config():
            self.account = Account()
        self.histories: dict[str, History] = {}
        self.origins: dict[str, Origin] = {}
        """By machine."""
        self.protected: set[str] = set()
        """Machines with scale-in protection."""
        self.lifecycle_states: dict[str, str] = {}
        """States to show instead of the true ones, by machine."""
        self.spot: dict[str, bool] = {}
        """By machine, whether it is spot, where that differs from its group's `GroupSpec`."""
        self.launch_failures: dict[str, str] = {}
        """By group, a cause in AWS's words for which its launches fail."""
        self.dying_launches: dict[str, DyingLaunches] = {}
        """The groups whose new machines die while pending."""
        self.zone_outages: dict[str, str] = {}
        """By group, one of its zones that has no capacity. Its share goes to another, a minute late."""
        self.scheduled_events: dict[str, list[dict[str, Any]]] = {}
        """By machine, as EC2 lists them."""
        self.errors: dict[str, str] = {}
        """Error codes to answer with, by IAM action: `{"ec2:DescribeImages": "UnauthorizedOperation"}`."""
        self.required_tag: tuple[str, str] | None = None
        """The key and value of a tag without which the IAM policy allows no change of a group's size."""
        self.before: dict[str, Callable[[], object]] = {}
        """By IAM action, what happens just before the next such call is served."""
        self.requests: Counter[str] = Counter()
        """How often each IAM action was called."""
        self.page_size = 100
        """The most items on a page, however many were asked for."""
        self.listings: dict[bytes, tuple[object, Any]] = {}
        """By request, the last reply that listed groups and what it showed: moto is slow to write one."""
        self.fleet_instances: dict[str, FleetInstance] = {}
        """By id. Those of one created group make up a group here, which replaces none of them."""
        self.fleet_answers: dict[str, tuple[Any, Any]] = {}
        """By client token, the request and its answer."""
        self.listing_lag: float = 0
        """How long EC2 does not know of an instance that a fleet has launched."""
        self.stock: dict[str, int] = {}
        """By instance type, how many more fleets can launch. Other types have no limit."""
        self.reservations: list[dict[str, Any]] = []
        """As DescribeCapacityReservations lists them, without the number that is free."""
        self._fleet_groups: set[str] = set()
        self._capacities: dict[str, dict[str, Fraction]] = {}
        """By group, what its user data and disks give its nodes."""
        self._instance_types: dict[str, str | None] = {}
        self._deaths: dict[str, tuple[float, float]] = {}
        """By pending machine, when it dies and when it is replaced."""
        self._held: dict[str, tuple[int, float]] = {}
        """By group, the most machines that it has until a time."""
        super().__init__(clock)
        self.queue = MockQueue(clock, self.lock)
        self.resources.callback(self.account.close)
        self.resources.callback(self.queue.end_polls)

    def add_group(self, spec: GroupSpec) -> str:
        tags = {
            ENABLED_TAG: "true",
            **{
                f"{_TEMPLATE}label/{key}": value for key, value in {**_gpu_label(spec), **spec.labels}.items()
            },
            **{f"{_TEMPLATE}taint/{taint.key}": f"{taint.value}:{taint.effect}" for taint in spec.taints},
            **({} if spec.price is None else {Declared.PRICE_KEY: str(spec.price)}),
            **device_tags(spec, Declared.DEVICES_KEY),
        }
        with self.lock:
            self.adopt(spec)
            self.account.autoscaling.create_auto_scaling_group(
                name=spec.name,
                availability_zones=[self.zone(spec)],
                desired_capacity=0,
                min_size=spec.min_size,
                max_size=spec.max_size,
                launch_template=self.account.launch_template(spec),
                tags=[{"Key": key, "Value": value} for key, value in tags.items()],
                load_balancers=[],
                target_group_arns=[],
                termination_policies=[],
                **dict.fromkeys(("launch_config_name", "vpc_zone_identifier", "placement_group")),
                **dict.fromkeys(("default_cooldown", "health_check_period", "health_check_type")),
            )
            self.origins |= {m.id: self._next_origin(spec) for m in self.groups[spec.name].members}
        return spec.name

    def adopt(self, spec: GroupSpec, instance_type: str | None = None) -> None:
        """Give machines to a group of moto's. Its own would neither boot nor fail, so it keeps none."""
        super().add_group(spec)
        self.histories[spec.name] = History(spec.name)
        self.set_instance_type(spec.name, instance_type)

    def bootstrap(self, spec: GroupSpec, origin: nodegroups.Origin | None, data: dict[str, Any]) -> GroupSpec:
        """`spec`, with what a fleet's machine registers with. `data` is its launch template's."""
        if not (pattern := self.groups.get(origin.pattern) if origin else None):
            if (told := registration(data)) is None:
                return spec
            gib = disk_gib(data.get("BlockDeviceMappings", ()), {})
            self._capacities[spec.name] = {"pods": Fraction(told.max_pods)} | (
                {"ephemeral-storage": Fraction(gib * GIB)} if gib else {}
            )
            return replace(spec, labels=told.labels, taints=told.taints)
        own = pattern.spec
        spec = replace(spec, labels=own.labels, taints=own.taints, boot_time=own.boot_time)
        return replace(spec, devices=own.devices, driver_time=own.driver_time)

    def fleet_group(self, spec: GroupSpec, origin: nodegroups.Origin | None) -> SimulatedGroup:
        if spec.name not in self.groups:
            self._fleet_groups.add(spec.name)
            self.adopt(spec, spec.machine_type)
            self.groups[spec.name].origin = origin
        return self.group(spec.name)

    def launch_once(self, group: SimulatedGroup) -> SimulatedInstance | None:
        """For a fleet. If it fails, the group has the `failure`."""
        group.failure = None
        super().launch(group)
        group.target = len(group.staying())
        return None if group.failure else group.members[-1]

    def created_parts(self) -> Sequence[str]:
        """A created group is only its instances, and for a node class a launch template."""
        groups = [group_id for group_id in super().created_parts() if self.group(group_id).members]
        templates = self.account.ec2.launch_templates.values()
        marked = (
            each for each in templates if any(t["key"] == nodegroups.Origin.NAME_TAG for t in each.tags)
        )
        return [*groups, *(f"launch template {each.name}" for each in marked)]

    def machines(self, group_id: str) -> Sequence[MockMachine]:
        """AWS does not hear of a created group before its first order."""
        return super().machines(group_id) if group_id in self.groups or not group_id.startswith("ng-") else []

    def set_instance_type(self, group_id: str, instance_type: str | None) -> None:
        """For the machines that it launches from now on."""
        self._instance_types[group_id] = instance_type

    def change_template(self, group_id: str) -> None:
        with self.lock:
            super().change_template(group_id)
            renew_launch_settings(self.account, self.settings(group_id))
            self.listings.clear()

    def instance_type(self, spec: GroupSpec) -> str:
        """That of the group's launch settings, or else one of its shape."""
        return self._instance_types.get(spec.name) or self.account.instance_type(spec)

    def settings(self, group_id: str) -> Any:
        """The group in moto."""
        return self.account.autoscaling.autoscaling_groups[group_id]

    def is_spot(self, group: SimulatedGroup, member: SimulatedInstance) -> bool:
        return self.spot.get(member.id, group.spec.spot)

    def member_id(self, group: SimulatedGroup, serial: int) -> str:
        return f"i-{serial:017x}"

    def provider_id(self, group: SimulatedGroup, member: SimulatedInstance) -> str:
        return f"aws:///{self.zone(group.spec)}/{member.id}"

    def node_name(self, group: SimulatedGroup, member: SimulatedInstance) -> str:
        return f"{member.id}.ec2.internal"

    def zone(self, spec: GroupSpec) -> str:
        return REGION + spec.zone

    def cloud_labels(self, spec: GroupSpec) -> dict[str, str]:
        return {
            "node.kubernetes.io/instance-type": self.instance_type(spec),
            "topology.kubernetes.io/region": REGION,
            EBS_ZONE_LABEL: self.zone(spec),
            **_gpu_label(spec),
        }

    def node(self, spec: GroupSpec) -> NodeTemplate:
        node, own = super().node(spec), self._capacities.get(spec.name, {})
        return replace(
            node,
            capacity={**node.capacity, **_DISK, **own},
            allocatable={**node.allocatable, **_FREE_DISK, **own},
            static_pods=[] if own else [KUBE_PROXY],  # type: ignore[arg-type]
        )

    def pending_until(self, member: SimulatedInstance) -> float:
        if member.id in self._deaths:
            return self._deaths[member.id][0]
        return min(member.boots_at, member.created + _PENDING_TIME)

    def group(self, group_id: str) -> SimulatedGroup:
        with self.lock:
            group = self.groups[group_id]
            for member in group.staying() if self._deaths else ():
                dies, replaced = self._deaths.get(member.id, (math.inf, math.inf))
                if dies <= self.clock.now():
                    member.gone_at = dies + self.deletion_time
                    self._held[group_id] = len(group.staying()), replaced
            return super().group(group_id)

    def launch(self, group: SimulatedGroup, member_id: str | None = None) -> None:
        if group.id in self._fleet_groups:
            group.target = len(group.staying())
            return
        history, now, zone = self.histories[group.id], self.clock.now(), self.zone(group.spec)
        most, until = self._held.get(group.id, (0, now))
        suspended = {process["ProcessName"] for process in self.settings(group.id).suspended_processes}
        if "Launch" in suspended or (now < until and len(group.staying()) >= most):
            return
        group.failure = None
        if group.id not in self.launch_failures:
            super().launch(group, member_id)
        if cause := self.launch_failures.get(group.id) or group.failure:
            history.fail(cause, now, group.version, type=self.instance_type(group.spec), zone=zone)
            return
        member = group.members[-1]
        self.origins[member.id] = self._next_origin(group.spec)
        if dying := self.dying_launches.get(group.id):
            member.registers = False
            self._deaths[member.id] = now + dying.after, now + dying.after + dying.retry_gap
        history.launch(member.id, now, self.pending_until(member), zone, dies=bool(dying))
        if self.settings(group.id).new_instances_protected_from_scale_in:
            self.protected.add(member.id)

    def resize(self, group_id: str, size: int) -> None:
        """Protected machines are spared, and the size drops all the same."""
        with self.lock:
            group = self.group(group_id)
            if size > group.target and group_id in self.zone_outages:
                self._fail_in_one_zone(group, size)
            group.target, group.version = size, group.version + 1
            exposed = sorted(
                (m for m in group.staying() if m.id not in self.protected), key=lambda m: not m.busy
            )
            for victim in exposed[: max(0, len(group.staying()) - size)]:
                self.remove(group_id, victim.id, lower_target=False)
                self.unnamed_victims.append(victim.id)
            self.group(group_id)

    def remove(self, group_id: str, member_id: str, *, lower_target: bool = True) -> None:
        with self.lock:
            super().remove(group_id, member_id, lower_target=lower_target)
            self.histories[group_id].record(f"Terminating EC2 instance: {member_id}", self.clock.now())

    def _next_origin(self, spec: GroupSpec) -> Origin:
        return next_origin(self.account, self.settings(spec.name), self.instance_type(spec))

    def _fail_in_one_zone(self, group: SimulatedGroup, size: int) -> None:
        now, kind = self.clock.now(), self.instance_type(group.spec)
        share = math.ceil((size - group.target) / len(self.settings(group.id).availability_zones))
        self._held[group.id] = size - share, now + _OTHER_ZONE_DELAY
        zone = self.zone_outages[group.id]
        self.histories[group.id].fail(LaunchFailure.OUT_OF_CAPACITY, now, group.version, type=kind, zone=zone)


def _gpu_label(spec: GroupSpec) -> dict[str, str]:
    return {GPU_LABEL: "nvidia-tesla-t4"} if spec.gpus else {}
