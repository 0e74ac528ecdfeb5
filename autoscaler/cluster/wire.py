"""The fields that we read of pods, nodes and workloads. All others are skipped while decoding."""

from datetime import datetime
from typing import Any

import msgspec

from nodegroups._json import KEPT_DEPTH

Amounts = dict[str, str | int | float]


class Wire(msgspec.Struct, rename="camel", gc=False, omit_defaults=True):
    """The base of the structs that decode the API server's JSON."""


class Owner(Wire):
    """An OwnerReference."""

    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False


class Meta(Wire):
    """An ObjectMeta."""

    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: tuple[Owner, ...] = ()
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    deletion_grace_period_seconds: int | None = None


class Object(Wire):
    """Any object that has metadata."""

    metadata: Meta = msgspec.field(default_factory=Meta)


class Expression(Wire):
    """One of a label selector's or a node selector's `matchExpressions`."""

    key: str
    operator: str
    values: tuple[str, ...] | None = None


class LabelSelector(Wire):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Expression, ...] = ()


class NodeSelectorTerm(Wire):
    match_expressions: tuple[Expression, ...] = ()
    match_fields: tuple[Expression, ...] = ()


class NodeSelector(Wire):
    node_selector_terms: tuple[NodeSelectorTerm, ...] | None = None


class NodeAffinity(Wire):
    required_during_scheduling_ignored_during_execution: NodeSelector | None = None


class PodAffinityTerm(Wire):
    topology_key: str
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()


class PodAffinity(Wire):
    required_during_scheduling_ignored_during_execution: tuple[PodAffinityTerm, ...] = ()


class Affinity(Wire):
    node_affinity: NodeAffinity | None = None
    pod_affinity: PodAffinity | None = None
    pod_anti_affinity: PodAffinity | None = None


class Spread(Wire):
    """A TopologySpreadConstraint."""

    max_skew: int
    topology_key: str
    when_unsatisfiable: str
    label_selector: LabelSelector | None = None
    min_domains: int = 1
    node_affinity_policy: str = "Honor"
    node_taints_policy: str = "Ignore"
    match_label_keys: tuple[str, ...] = ()


class Toleration(msgspec.Struct, frozen=True, gc=False):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""


class Resources(Wire):
    """The requests and limits of a container, a pod or a claim."""

    requests: Amounts = {}
    limits: Amounts = {}


class Port(Wire):
    """A ContainerPort."""

    container_port: int = 0
    host_port: int = 0
    protocol: str = "TCP"
    host_ip: str = msgspec.field(default="", name="hostIP")


class RestartRule(Wire):
    """A ContainerRestartRule."""

    action: str = ""


class Container(Wire):
    name: str = ""
    resources: Resources | None = None
    ports: tuple[Port, ...] = ()
    restart_policy: str = ""
    restart_policy_rules: tuple[RestartRule, ...] = ()


class Source(Wire):
    """The identifying fields of every kind of volume source that we read."""

    claim_name: str = ""
    medium: str = ""
    read_only: bool = False
    pd_name: str = ""
    volume_id: str = msgspec.field(default="", name="volumeID")
    disk_uri: str = msgspec.field(default="", name="diskURI")
    iqn: str = ""
    monitors: tuple[str, ...] = ()
    pool: str = "rbd"
    image: str = ""
    driver: str = ""
    volume_handle: str = ""


class Disks(Wire):
    """The sources of disks that both a pod's volume and a PersistentVolume can name."""

    gce_persistent_disk: Source | None = None
    aws_elastic_block_store: Source | None = None
    azure_disk: Source | None = None
    cinder: Source | None = None
    portworx_volume: Source | None = None
    iscsi: Source | None = None
    rbd: Source | None = None


class Volume(Disks):
    name: str = ""
    persistent_volume_claim: Source | None = None
    ephemeral: dict[str, Any] | None = None
    csi: Source | None = None
    host_path: Wire | None = None
    empty_dir: Source | None = None


class SchedulingGroup(Wire):
    pod_group_name: str = ""


class WorkloadRef(Wire):
    name: str = ""
    pod_group: str = ""
    pod_group_replica_key: str = ""


class PodClaim(Wire):
    """An entry of a pod's `resourceClaims`, or of its `resourceClaimStatuses`."""

    name: str = ""
    resource_claim_name: str | None = None
    resource_claim_template_name: str | None = None


class SchedulingGate(Wire):
    name: str = ""


class PodSpec(Wire):
    node_name: str = ""
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Resources | None = None
    overhead: Amounts = {}
    runtime_class_name: str = ""
    node_selector: dict[str, str] = {}
    affinity: Affinity | None = None
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[Spread, ...] = ()
    volumes: tuple[Volume, ...] = ()
    priority: int = 0
    preemption_policy: str = ""
    scheduling_gates: tuple[SchedulingGate, ...] = ()
    scheduler_name: str = ""
    resource_claims: tuple[PodClaim, ...] = ()
    host_network: bool = False
    host_users: bool = True
    scheduling_group: SchedulingGroup | None = None
    workload_ref: WorkloadRef | None = None
    termination_grace_period_seconds: int = 30


class Condition(Wire):
    """A condition of a pod."""

    type: str = ""
    status: str = ""
    reason: str = ""


class ContainerStatus(Wire):
    name: str = ""
    resources: Resources | None = None
    allocated_resources: Amounts = {}


class PodStatus(Wire):
    phase: str = "Pending"
    conditions: tuple[Condition, ...] = ()
    nominated_node_name: str = ""
    start_time: datetime | None = None
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    resources: Resources | None = None
    allocated_resources: Amounts = {}
    resource_claim_statuses: tuple[PodClaim, ...] = ()
    extended_resource_claim_status: PodClaim | None = None


class Pod(Object):
    spec: PodSpec = msgspec.field(default_factory=PodSpec)
    status: PodStatus = msgspec.field(default_factory=PodStatus)


class Taint(msgspec.Struct, frozen=True, gc=False):
    key: str
    value: str = ""
    effect: str = ""


class NodeSpec(Wire):
    provider_id: str = msgspec.field(default="", name="providerID")
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class NodeCondition(Condition):
    message: str = ""
    last_transition_time: datetime | None = None


class NodeStatus(Wire):
    capacity: Amounts = {}
    allocatable: Amounts = {}
    conditions: tuple[NodeCondition, ...] = ()
    declared_features: frozenset[str] = frozenset()


class Node(Object):
    spec: NodeSpec = msgspec.field(default_factory=NodeSpec)
    status: NodeStatus = msgspec.field(default_factory=NodeStatus)


class DaemonSetSpec(Wire):
    template: Pod


class DaemonSetStatus(Wire):
    desired_number_scheduled: int = 0
    current_number_scheduled: int = 0


class DaemonSet(Object, kw_only=True):
    spec: DaemonSetSpec
    status: DaemonSetStatus = msgspec.field(default_factory=DaemonSetStatus)


class Replicas(Wire):
    """The spec of an object that keeps a number of replicas."""

    replicas: int = 1


class RollingUpdate(Wire):
    max_surge: int | str = "25%"
    max_unavailable: int | str = "25%"


class Strategy(Wire):
    """A DeploymentStrategy."""

    type: str = "RollingUpdate"
    rolling_update: RollingUpdate = msgspec.field(default_factory=RollingUpdate)


class DeploymentSpec(Replicas):
    selector: LabelSelector = msgspec.field(default_factory=LabelSelector)
    strategy: Strategy = msgspec.field(default_factory=Strategy)
    paused: bool = False
    progress_deadline_seconds: int = 600


class DeploymentCondition(Condition):
    message: str = ""


class DeploymentStatus(Wire):
    observed_generation: int = 0
    replicas: int = 0
    updated_replicas: int = 0
    available_replicas: int = 0
    conditions: tuple[DeploymentCondition, ...] = ()


class MetaWithGeneration(Meta):
    """An ObjectMeta, for the few kinds whose generation is read."""

    generation: int = 0


class Deployment(Object):
    metadata: MetaWithGeneration = msgspec.field(default_factory=MetaWithGeneration)
    spec: DeploymentSpec = msgspec.field(default_factory=DeploymentSpec)
    status: DeploymentStatus = msgspec.field(default_factory=DeploymentStatus)


class BudgetSpec(Wire):
    """A PodDisruptionBudget's spec."""

    selector: LabelSelector | None = None
    unhealthy_pod_eviction_policy: str = ""


class BudgetStatus(Wire):
    """A PodDisruptionBudget's status."""

    disruptions_allowed: int = 0
    current_healthy: int = 0
    desired_healthy: int = 0
    disrupted_pods: dict[str, str | None] = {}


class Budget(Object):
    """A PodDisruptionBudget."""

    spec: BudgetSpec = msgspec.field(default_factory=BudgetSpec)
    status: BudgetStatus = msgspec.field(default_factory=BudgetStatus)


class ConfigMap(Object):
    data: dict[str, str] = {}


def seconds(time: datetime | None) -> float | None:
    return time.timestamp() if time else None


def without_nulls(value: Any, levels: int = KEPT_DEPTH) -> Any:
    """As the API server takes it. Also without what lies deeper than `levels`, which nothing reads."""
    if isinstance(value, dict):
        return {
            k: without_nulls(item, levels - 1) for k, item in value.items() if levels and item is not None
        }
    return [without_nulls(item, levels - 1) for item in value if levels] if isinstance(value, list) else value
