"""The mock's one Magnum cluster: its conductor, and what each driver makes of a resize."""

import hashlib
import uuid
from collections import deque
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from nodegroups import Clock, Declared, LaunchFailure, NodeTemplate
from nodegroups.testing import Fault, GroupSpec, SimulatedGroup, SimulatedInstance
from providers._common.mock_server import HttpCloud
from providers._common.mock_tags import device_tags
from providers.openstack.mock._flavors import DISK_GIB, USUAL_FLAVORS, MockFlavor, flavor_name

HEAT, CLUSTER_API, CAPI_HELM = DRIVERS = ("heat", "magnum-cluster-api", "magnum-capi-helm")
REGION = "RegionOne"
OWNER_ID = "mock-user-id"
SERVER_DELETED = LaunchFailure.OTHER
"""As a member's `failure`: the driver still counts it, but Nova no longer has its server."""
_RESIZABLE = (
    *(f"{verb}_COMPLETE" for verb in ("CREATE", "UPDATE", "RESUME", "RESTORE", "ROLLBACK", "SNAPSHOT")),
    *("CHECK_COMPLETE", "ADOPT_COMPLETE", "UPDATE_IN_PROGRESS", "UPDATE_FAILED"),
)


def uuid_of(*words: object) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, repr(words)))


def timestamp(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _suffix(*words: object) -> str:
    """Five characters, as Kubernetes appends to a generated name."""
    return "".join(
        "bcdfghjklmnpqrstvwxz2456789"[b % 27] for b in hashlib.sha256(repr(words).encode()).digest()[:5]
    )


@dataclass
class NodeGroupRow:
    """What Magnum stores of a group beside its size. A test may edit it."""

    uuid: str
    name: str
    image_id: str
    min_node_count: int
    max_node_count: int | None
    flavor_id: str
    docker_volume_size: int | None = None
    role: str = "worker"
    labels: dict[str, str] = field(default_factory=dict)
    status: str = "CREATE_COMPLETE"
    status_reason: str | None = None
    ignored_count: int | None = None
    """A count that Magnum has stored, and that the driver does not act on."""
    upgrading: bool = False


@dataclass(frozen=True)
class Resize:
    """A request that the API has accepted."""

    group_id: str
    node_count: int
    nodes_to_remove: tuple[str, ...]
    at: float
    without_trust: bool = False
    """Whether Keystone refuses the caller a trust."""


class MockCluster(HttpCloud):
    """One mocked Magnum cluster and its node groups, without the APIs' routes."""

    def __init__(self, clock: Clock, driver: str) -> None:
        if driver not in DRIVERS:
            raise ValueError(f"{driver!r} is not a Magnum driver; use one of {', '.join(DRIVERS)}")
        self.driver = driver
        self.lists_failed_launches = driver == HEAT
        self.cluster_name, self.cluster_uuid = "mock", uuid_of("cluster")
        self.stack_id = {HEAT: uuid_of("stack"), CLUSTER_API: "kube-m0ck5"}.get(driver, "mock-k3x7q2w9z4bd")
        self.cluster_status = "CREATE_COMPLETE"
        self.owner_id = OWNER_ID
        self.polls = True
        """False to stay between two of Magnum's polls, in which no group's update is seen to end."""
        self.cluster_labels: dict[str, str] = {}
        self.newest_microversion = 11 if driver == HEAT else 14
        self.conductor_lag: float = 0
        """Seconds from a 202 until the conductor takes the request up."""
        self.build_time: float = 0
        """Seconds for which Nova shows a new server as BUILD, at most the group's boot time."""
        self.page_size = 1000
        self.core_quota = -1
        """What Nova's limits show. Only the fault `OVER_QUOTA` makes launches fail."""
        self.images = {uuid_of("amd64"): "x86_64", uuid_of("arm64"): "aarch64"}
        self.server_group_quota = -1
        self.flavors = dict(USUAL_FLAVORS)
        self.extra_specs = {name: flavor.extra_specs for name, flavor in self.flavors.items()}
        """By flavor name."""
        self.marked: set[str] = set()
        """The names of the groups that were created with the mark of an origin."""
        self.rows: dict[str, NodeGroupRow] = {}
        self.resizes: list[Resize] = []
        self._queue: deque[Resize] = deque()
        self._conducting = False
        super().__init__(clock)

    # For tests

    def delete_server(self, machine_id: str) -> None:
        """Delete a server in Nova, behind the back of Magnum and with no auto-healing."""
        with self.lock:
            self.find_instance(machine_id)[1].failure = SERVER_DELETED

    def set_upgrading(self, group_id: str, upgrading: bool = True) -> None:
        """Begin or end an upgrade of the group."""
        with self.lock:
            self.rows[group_id].upgrading = upgrading
            self.rows[group_id].status = "UPDATE_IN_PROGRESS"

    # For the APIs

    def row(self, group_id: str) -> NodeGroupRow:
        """The group with its status, as Magnum's poller would leave it."""
        row = self.rows[group_id]
        if row.status == "UPDATE_IN_PROGRESS" and self.polls and not self.has(Fault.STALE_READS, group_id):
            group = self.group(group_id)
            failures = {m.failure for m in group.staying()} - {None, SERVER_DELETED}
            moving = any(m.gone_at is not None or not self.has_joined(m) for m in group.members)
            if failures:
                row.status, row.status_reason = "UPDATE_FAILED", "Resource UPDATE failed: kube_minions"
            elif not (moving or row.upgrading or len(group.staying()) != group.target):
                row.status, row.status_reason = "UPDATE_COMPLETE", None
        return row

    def has_joined(self, member: SimulatedInstance) -> bool:
        return member.boots_at <= self.clock.now() and member.registers

    def is_building(self, member: SimulatedInstance) -> bool:
        return self.clock.now() < min(member.created + self.build_time, member.boots_at)

    def server_id(self, member: SimulatedInstance) -> str:
        return uuid_of(member.id) if self.driver == HEAT else member.id

    def index(self, member: SimulatedInstance) -> str:
        return member.id.rpartition("/")[2].partition("@")[0]

    def server_name(self, group: SimulatedGroup, key: str) -> str:
        name = self._spelled(group.spec)
        owners = [_suffix(name, "deployment")] if self.driver == CLUSTER_API else []
        return "-".join([self.stack_id, name, *owners, _suffix(name, "set"), ""])[:58] + _suffix(key)

    def enqueue(self, group_id: str, count: int, names: list[str], *, without_trust: bool = False) -> None:
        self.resizes.append(Resize(group_id, count, tuple(names), self.clock.now(), without_trust))
        self._queue.append(self.resizes[-1])
        self.conduct()

    def conduct(self) -> None:
        """Take up the requests that have waited long enough."""
        with self.lock:
            if self._conducting:
                return
            self._conducting = True
            try:
                while self._queue and self._queue[0].at + self.conductor_lag <= self.clock.now():
                    request = self._queue.popleft()
                    if self.cluster_status in _RESIZABLE:
                        self._drive(self.group(request.group_id), request)
            finally:
                self._conducting = False

    def _drive(self, group: SimulatedGroup, request: Resize) -> None:
        row, members = self.rows[group.id], group.staying()
        if self.driver != HEAT and self.cluster_labels.get("auto_scaling_enabled", "").lower() == "true":
            row.ignored_count = request.node_count
            return
        if self.driver == HEAT and request.without_trust and self.owner_id != OWNER_ID:
            # Heat wants a trust from each user who takes a stack over.
            row.status, row.status_reason = "UPDATE_FAILED", "ERROR: Internal Error"
            return
        names = () if self.driver == CAPI_HELM else request.nodes_to_remove
        named = [m for m in members if self.server_id(m) in names]
        if self.driver == HEAT:
            named += [m for m in members if self.index(m) in names and m not in named]
        elif names and (len(members) < group.target or any(map(self.is_building, members))):
            row.status, row.status_reason = "UPDATE_FAILED", "'providerID'"
            return
        else:
            named = self._victims(group, named, max(0, group.target - request.node_count))
        for member in named:
            self.remove(group.id, member.id)
        self.resize(group.id, request.node_count)

    def _victims(
        self, group: SimulatedGroup, marked: list[SimulatedInstance], surplus: int
    ) -> list[SimulatedInstance]:
        """A mark only ranks a Machine first. Next, a booting one is as likely to go as an open request."""
        booting = [m for m in group.staying() if m not in marked and not self.has_joined(m)]
        victims = (marked + (booting if len(group.staying()) < group.target else []))[:surplus]
        self.unnamed_victims += [m.id for m in victims if m not in marked]
        return victims

    def _spelled(self, spec: GroupSpec) -> str:
        return (
            spec.name.lower().replace("_", "-").replace(".", "-") if self.driver == CAPI_HELM else spec.name
        )

    # SimulatedCloud

    def group(self, group_id: str) -> SimulatedGroup:
        self.conduct()
        return super().group(group_id)

    def add_group(self, spec: GroupSpec) -> str:
        with self.lock:
            group_id = super().add_group(spec)
            price = {} if spec.price is None else {Declared.PRICE_KEY: str(spec.price)}
            self.rows[group_id] = NodeGroupRow(
                uuid_of("group", spec.name),
                spec.name,
                uuid_of(spec.arch),
                spec.min_size,
                spec.max_size,
                flavor_name(spec),
                labels={
                    "availability_zone": self.zone(spec),
                    **price,
                    **device_tags(spec, Declared.DEVICES_KEY),
                },
            )
            flavor = self.flavors.setdefault(
                flavor_name(spec), MockFlavor(spec.cpu, spec.memory_gib, spec.gpus)
            )
            self.extra_specs.setdefault(flavor_name(spec), flavor.extra_specs)
            return group_id

    def resize(self, group_id: str, size: int) -> None:
        with self.lock:
            super().resize(group_id, size)
            group = self.group(group_id)
            fails = self.has(Fault.OUT_OF_CAPACITY, group_id) or self.has(Fault.OVER_QUOTA, group_id)
            if not fails and (group.origin is None or self.sells(group.origin)):
                for member in group.staying():  # each update of a stack tries its failed members again
                    if member.failure not in (None, SERVER_DELETED):
                        member.failure, member.boots_at = None, self.clock.now() + group.spec.boot_time
            if not self.has(Fault.STALE_READS, group_id):
                self.rows[group_id].status = "UPDATE_IN_PROGRESS"

    def preempt(self, machine_id: str) -> None:
        """Heat never notices. Cluster API's health check, which is on by default, replaces the machine."""
        with self.lock:
            self.row(self.find_instance(machine_id)[0].id)
            (self.delete_server if self.driver == HEAT else super().preempt)(machine_id)

    def group_id(self, spec: GroupSpec) -> str:
        return spec.name if spec.name in self.marked else f"{spec.name}-{uuid_of('group', spec.name)[:8]}"

    def member_id(self, group: SimulatedGroup, serial: int) -> str:
        if self.driver == HEAT:
            return f"{group.id}/{serial}@{int(self.clock.now())}"
        return uuid_of("server", serial)

    def node_name(self, group: SimulatedGroup, member: SimulatedInstance) -> str:
        if self.driver == HEAT:
            return f"mock-{group.id.lower().replace('_', '-')}-node-{self.index(member)}"
        return self.server_name(group, member.id)

    def provider_id(self, group: SimulatedGroup, member: SimulatedInstance) -> str:
        return f"openstack:///{self.server_id(member)}"

    def zone(self, spec: GroupSpec) -> str:
        return f"az-{spec.zone}"

    def own_labels(self, spec: GroupSpec) -> dict[str, str]:
        """The node labels that the group's owner has asked for."""
        return ({"magnum.openstack.org/gpu": "a100"} if spec.gpus else {}) | dict(spec.labels)

    def cloud_labels(self, spec: GroupSpec) -> dict[str, str]:
        role = self.rows[self.group_id(spec)].role
        return {
            "node.kubernetes.io/instance-type": flavor_name(spec),
            "topology.kubernetes.io/region": REGION,
            "topology.cinder.csi.openstack.org/zone": self.zone(spec),
            **{
                HEAT: {"magnum.openstack.org/nodegroup": spec.name, "magnum.openstack.org/role": role},
                CLUSTER_API: {
                    "node.cluster.x-k8s.io/nodegroup": spec.name,
                    f"node-role.kubernetes.io/{role}": "",
                },
                CAPI_HELM: {"capi.stackhpc.com/node-group": self._spelled(spec)},
            }[self.driver],
            **self.own_labels(spec),
        }

    def node(self, spec: GroupSpec) -> NodeTemplate:
        disk = Declared()
        disk.add_resource("ephemeral-storage", f"{DISK_GIB}Gi", source="the flavor")
        return disk.apply(super().node(replace(spec, spot=False)))  # Magnum has no spot machines
