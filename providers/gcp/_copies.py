"""Copies of a pattern group's instance template, each for another machine type or capacity type."""

import hashlib
import json
from collections.abc import Sequence
from copy import deepcopy
from functools import lru_cache

from google.protobuf.json_format import MessageToDict

from nodegroups import BadConfiguration, CapacityType, Declared, NodeTemplate
from providers.gcp._api import Message
from providers.gcp._families import can_run, is_confidential
from providers.gcp._kube_env import KubeEnv
from providers.gcp._machine_types import MachineType, Purchase, attached_gpus, family_of, is_spot
from providers.gcp._names import MAX_LABEL, MIN_LABEL
from providers.gcp._relabel import machine_labels, relabelled
from providers.gcp._template import metadata_of, predicted_node
from providers.gcp._upkeep import GKE_GROUP

AUTOMATIC = "automatic"
"""Stands for all the reservations of one type that any VM may use, as a VM cannot name one of those."""
_RESERVATION_KEY = "compute.googleapis.com/reservation-name"
_WITH_LABELS = ("kube-env", "kube-labels")
_OWN_LABELS = (MIN_LABEL, MAX_LABEL, Declared.PLAIN_PRICE_KEY)
_DISK_OUTPUTS = (
    "kind",
    "index",
    "architecture",
    "licenses",
    "saved_state",
    "shielded_instance_initial_state",
)
_NIC_OUTPUTS = ("kind", "name", "fingerprint", "ipv6_access_type")
_ANY_MACHINE = MachineType(name="any", cpu=0, memory=0)


class Copier:
    """The copies of one pattern, as it is now.

    Raises:
        BadConfiguration: It cannot be copied.
    """

    def __init__(self, mig: Message, template: Message, own: MachineType) -> None:
        self.template, self.own = _as_launched(mig, template), own
        _require_copiable(mig, self.template, own)
        self._env = lru_cache(maxsize=16)(self._read_env)
        self._nodes: dict[tuple[str, CapacityType, str], NodeTemplate | None] = {}
        # Of a copy, so that what each copy replaces does not count.
        copy = MessageToDict(self.properties(_ANY_MACHINE, CapacityType.ON_DEMAND))
        text = json.dumps([copy, sorted(mig.target_pools)], sort_keys=True)
        self.version = hashlib.sha256(text.encode()).hexdigest()[:12]

    def suits(self, machine: MachineType) -> bool:
        """Declared devices are taken to describe the pattern's GPUs."""
        if not can_run(machine, self.own, self.template):
            return False
        own, new = self.purchase(self.own, spot=False), self.purchase(machine, spot=False)
        has_devices = Declared.PLAIN_DEVICES_KEY in metadata_of(self.template)
        return not has_devices or (own.gpus, own.gpu_type) == (new.gpus, new.gpu_type)

    def purchase(self, machine: MachineType, *, spot: bool) -> Purchase:
        gpus, gpu_type = (machine.gpus, machine.gpu_type) if machine.gpus else attached_gpus(self.template)
        ssds = Purchase.of(machine, self.template, self.template.disks).local_ssds
        return Purchase(machine, gpus, gpu_type, ssds, spot)

    def node(self, machine: MachineType, capacity_type: CapacityType, zone: str) -> NodeTemplate | None:
        """None if the kubelet's reservations, which are the pattern's, would take most of the machine."""
        if (key := (machine.name, capacity_type, zone)) not in self._nodes:
            copy = self.properties(machine, capacity_type)
            env = self._checked_env(copy, machine, capacity_type)
            node = predicted_node(machine, copy, copy.disks, env, zone.rpartition("-")[0], [zone])
            has_room = all(2 * node.allocatable[name] >= node.capacity[name] for name in ("cpu", "memory"))
            self._nodes[key] = node if has_room or machine == self.own else None
        return self._nodes[key]

    def properties(self, machine: MachineType, capacity_type: CapacityType, reservation: str = "") -> Message:
        copy, bought = (
            deepcopy(self.template),
            self.purchase(machine, spot=capacity_type is CapacityType.SPOT),
        )
        copy.machine_type = machine.name
        if machine.gpus:  # they come with the type
            copy.ClearField("guest_accelerators")
        _schedule(copy, bought)
        _set_affinity(copy, reservation)
        labels = machine_labels(bought, capacity_type)
        for item in copy.metadata.items:
            if item.key in _WITH_LABELS:
                item.value = relabelled(item.value, labels, self.own.name, machine.name)
        return copy

    def may_use(self, reservation: str) -> bool:
        """One that must be named is kept for somebody, so the pattern has to name it."""
        affinity = self.template.reservation_affinity
        if reservation == AUTOMATIC:
            return bool(affinity.consume_reservation_type != "NO_RESERVATION")
        return reservation in (value.rpartition("/")[2] for value in affinity.values)

    def _read_env(self, text: str) -> KubeEnv:
        env = KubeEnv(text)
        env.declared.find_devices(metadata_of(self.template))
        return env

    def _checked_env(self, copy: Message, machine: MachineType, capacity_type: CapacityType) -> KubeEnv:
        """YAML can write a label in ways that an edit of the text misses."""
        env = self._env(metadata_of(copy).get("kube-env", ""))
        wanted = machine_labels(
            self.purchase(machine, spot=capacity_type is CapacityType.SPOT), capacity_type
        )
        for key, value in env.declared.labels.items():
            if wanted.get(key, value) != value:
                raise BadConfiguration(
                    f"the label {key} in its kube-env cannot be changed for another machine. "
                    "Write it as key=value, on one line and without escapes."
                )
        return env


def _as_launched(mig: Message, template: Message) -> Message:
    """Under the group's all-instances configuration, and with only what a request may hold."""
    result, overrides = deepcopy(template), mig.all_instances_config.properties
    result.labels.update(overrides.labels)
    for label in _OWN_LABELS:
        result.labels.pop(label, None)
    items = metadata_of(template) | dict(overrides.metadata)
    result.ClearField("metadata")
    for key, value in sorted(items.items()):
        result.metadata.items.add(key=key, value=value)
    if result.HasField("tags"):
        result.tags.ClearField("fingerprint")
    _clear(result.disks, *_DISK_OUTPUTS)
    _clear(result.network_interfaces, *_NIC_OUTPUTS)
    for nic in result.network_interfaces:
        _clear([*nic.access_configs, *nic.ipv6_access_configs], "kind")
    return result


def _clear(messages: Sequence[Message], *fields: str) -> None:
    for message in messages:
        for field in fields:
            message.ClearField(field)


def _require_copiable(mig: Message, template: Message, own: MachineType) -> None:
    if GKE_GROUP.fullmatch(mig.name) or "goog-gke-node" in template.labels:
        raise BadConfiguration(
            "GKE manages it, and takes nodes only from its own node pools. Create a node pool for each "
            "machine type and name their groups under `groups`, or use GKE's node auto-provisioning."
        )
    scheduling, nics = template.scheduling, template.network_interfaces
    obstacles = {
        "is stateful": mig.stateful_policy.preserved_state.ListFields(),
        "runs on sole-tenant nodes": scheduling.node_affinities,
        "has TPUs": own.name.startswith(("ct", "tpu")),
        "has VMs that end at a set time": scheduling.provisioning_model in ("FLEX_START", "RESERVATION_BOUND")
        or scheduling.HasField("max_run_duration")
        or scheduling.termination_time,
        "names a disk or an address that only one VM can have": any(
            disk.initialize_params.disk_name or (disk.source and disk.mode != "READ_ONLY")
            for disk in template.disks
        )
        or any(nic.network_i_p or any(each.nat_i_p for each in nic.access_configs) for nic in nics),
    }
    if obstacle := next((text for text, is_so in obstacles.items() if is_so), None):
        raise BadConfiguration(f"it {obstacle}, so it is not copied. Name another group as the pattern.")


def _schedule(copy: Message, bought: Purchase) -> None:
    scheduling, was_spot = copy.scheduling, is_spot(copy)
    if bought.spot:
        scheduling.provisioning_model, scheduling.preemptible = "SPOT", True
        scheduling.on_host_maintenance, scheduling.automatic_restart = "TERMINATE", False
        scheduling.instance_termination_action = "STOP"  # a group refuses DELETE
        return
    scheduling.provisioning_model = "STANDARD"
    _clear([scheduling], "preemptible", "instance_termination_action", "preemption_notice_duration")
    if was_spot:
        scheduling.ClearField("automatic_restart")
    is_chosen = scheduling.on_host_maintenance == "TERMINATE" and (not was_spot or is_confidential(copy))
    # E2 refuses TERMINATE. Without a value, each family gets its default.
    if bought.gpus or (is_chosen and family_of(bought.machine.name) != "e2"):
        scheduling.on_host_maintenance = "TERMINATE"
    else:
        scheduling.ClearField("on_host_maintenance")


def _set_affinity(copy: Message, reservation: str) -> None:
    if copy.reservation_affinity.consume_reservation_type != "NO_RESERVATION":
        copy.ClearField("reservation_affinity")
    if reservation not in ("", AUTOMATIC):
        affinity = copy.reservation_affinity
        affinity.consume_reservation_type, affinity.key = "SPECIFIC_RESERVATION", _RESERVATION_KEY
        affinity.values.append(reservation)
