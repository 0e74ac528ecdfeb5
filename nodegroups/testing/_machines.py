"""A mock cloud made of a provider's own three functions, with faults injected around them."""

import json
import secrets
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from nodegroups import Clock, Context, InstanceState, NodeTemplate, Origin, OutOfCapacity, Provider
from nodegroups.machines import (
    InstanceType,
    Machine,
    MachineApi,
    MachineProvider,
    MachineRequest,
    TypeListingApi,
)
from nodegroups.machines._api import CLUSTER_TAG, GROUP_TAG, TEMPLATE_TAG, instance_id
from nodegroups.machines._config import GroupConfig, parse_config
from nodegroups.machines._created import CreatedGroups
from nodegroups.testing._cloud import Fault, GroupSpec, MockMachine
from nodegroups.testing._faulty import FaultyCloud
from nodegroups.testing._simulated import plain_node

_VERSION_LABEL = "nodegroups/mock-template"


class MachineCloud(FaultyCloud[list[Machine]]):
    """A `ServedCloud` over a `MachineApi`, for a plugin's `mock` and for the conformance suite.

    It creates machines through `api`, tagged for a cluster with a random name, and `close` deletes them
    and then calls `on_close`. `settings` is each group's `machine` block. `flags` point the plugin at the
    same machines. Faults reach only the providers that `open` gives.

    If `api` lists its types it sets `creates_groups`, and has `sells` and `created_parts` as a
    `SimulatedCloud` does.
    """

    shows_drift = True

    def __init__(
        self,
        api: MachineApi,
        clock: Clock,
        *,
        settings: Mapping[str, Any] | None = None,
        flags: Mapping[str, bool | str] | None = None,
        on_close: Callable[[], object] = lambda: None,
    ) -> None:
        super().__init__(clock)
        self._api, self._settings, self._flags = api, dict(settings or {}), dict(flags or {})
        self._cluster = f"test-{secrets.token_hex(3)}"
        self._specs: dict[str, GroupSpec] = {}
        self.creates_groups = isinstance(api, TypeListingApi)
        self.sells: Callable[[Origin], bool] = lambda _: True
        self._created: dict[str, tuple[GroupSpec, NodeTemplate]] = {}  # by id: the pattern, and the node
        self._stamps: dict[str, str] = {}
        self._earlier_nodes: dict[tuple[str, str], NodeTemplate] = {}  # by group and stamp
        self._boots_at: dict[str, float] = {}
        self._silent: set[str] = set()
        self._busy: set[str] = set()
        self._made_by_hand = 0
        self.resources.callback(on_close)
        self.resources.callback(self._delete_all)
        folder = self.resources.enter_context(tempfile.TemporaryDirectory(prefix="nodegroups-"))
        self._config = Path(folder, "groups.yaml")
        self._write_config()

    def context(self) -> Context:
        return Context(cloud_config=self._config, flags=self._flags, clock=self.clock)

    def create_provider(self) -> Provider:
        api = _MisbehavingWithTypes(self) if self.creates_groups else _Misbehaving(self)
        return MachineProvider(api, self.context())

    def add_group(self, spec: GroupSpec) -> str:
        if spec.name in self._specs:
            raise ValueError(f"there is a group {spec.name!r} already; give each its own name")
        self._specs[spec.name] = spec
        self._write_config()
        for _ in range(spec.size):
            self._boots_at[self._create_by_hand(spec.name)] = 0
        return spec.name

    def target(self, group_id: str) -> int:
        return len(self._staying(group_id))

    def set_target(self, group_id: str, size: int) -> None:
        by_harm = sorted(self._staying(group_id), key=lambda machine: instance_id(machine) not in self._busy)
        for _ in range(size - len(by_harm)):
            self._create_by_hand(group_id)
        for victim in by_harm[: max(0, len(by_harm) - size)]:
            self._api.delete_machine(victim)
            self.unnamed_victims.append(instance_id(victim))

    def machines(self, group_id: str) -> Sequence[MockMachine]:
        if not (staying := self._staying(group_id)):
            return []
        spec, latest = self._described(staying[0].tags)
        return [
            MockMachine(
                id=instance_id(machine),
                node_name=machine.name,
                provider_id=machine.provider_id or "",
                node=self._earlier_nodes.get((group_id, machine.tags.get(TEMPLATE_TAG, "")), latest)
                if self._has_booted(machine) and machine.name not in self._silent
                else None,
                driver_time=spec.driver_time,
            )
            for machine in staying
            if machine.error is None
        ]

    def created_parts(self) -> Sequence[str]:
        """The created groups that have machines. Nothing else of them is in the cloud."""
        return sorted({machine.tags[GROUP_TAG] for machine in self._ours()} - self._specs.keys())

    def mark_busy(self, machine_id: str, busy: bool = True) -> None:
        (self._busy.add if busy else self._busy.discard)(machine_id)

    def change_template(self, group_id: str) -> None:
        """Give the group a new label, since only the plugin knows what its `machine` block may hold."""
        spec = self._specs[group_id]
        self._earlier_nodes[group_id, self._stamp(group_id)] = plain_node(spec)
        version = str(int(spec.labels.get(_VERSION_LABEL, 1)) + 1)
        self._specs[group_id] = replace(spec, labels={**spec.labels, _VERSION_LABEL: version})
        self._write_config()

    def preempt(self, machine_id: str) -> None:
        self._api.delete_machine({instance_id(machine): machine for machine in self._ours()}[machine_id])

    def inject(self, fault: Fault, group_id: str | None = None) -> None:
        if fault is Fault.THROTTLED_READS and group_id is not None:
            raise NotImplementedError("one listing serves all groups, so it cannot fail for one")
        super().inject(fault, group_id)

    def _known_group_ids(self) -> list[str]:
        return [*self._specs, *self._created]

    def _described(self, tags: Mapping[str, str]) -> tuple[GroupSpec, NodeTemplate]:
        """The spec of a machine's group, or of that group's pattern, and the group's node."""
        group_id = tags[GROUP_TAG]
        if spec := self._specs.get(group_id):
            return spec, plain_node(spec)
        if group_id not in self._created:
            if (origin := Origin.from_tags(group_id, tags)) is None:
                raise AssertionError(f"a machine of {group_id} lacks tags that it was created with")
            spec = self._specs[origin.pattern]
            pattern = parse_config(self._config_text([spec]), "").groups[spec.name]
            if not isinstance(pattern, GroupConfig):
                raise pattern
            offerings = CreatedGroups(self._api).read_offerings(
                self._cluster, origin.pool, spec.name, pattern
            )
            nodes = {
                replace(each.origin, version=origin.version, labels=origin.labels): each.template
                for each in offerings
            }
            self._created[group_id] = spec, nodes[origin]
        return self._created[group_id]

    def _still_image(self, group_id: str) -> list[Machine]:
        return [machine for machine in self._ours() if machine.tags.get(GROUP_TAG) == group_id]

    def _ours(self) -> list[Machine]:
        return [
            machine for machine in self._api.list_machines() if machine.tags.get(CLUSTER_TAG) == self._cluster
        ]

    def _staying(self, group_id: str) -> list[Machine]:
        staying = [m for m in self._still_image(group_id) if m.state != InstanceState.DELETING]
        return sorted(staying, key=lambda machine: (self._boot_time(machine), machine.name))

    def _boot_time(self, machine: Machine) -> float:
        delay = self._described(machine.tags)[0].boot_time
        return self._boots_at.setdefault(machine.name, self.clock.now() + delay)

    def _has_booted(self, machine: Machine) -> bool:
        return machine.state == InstanceState.RUNNING and self._boot_time(machine) <= self.clock.now()

    def _stamp(self, group_id: str) -> str:
        if group_id not in self._stamps:
            group = parse_config(self._config_text([self._specs[group_id]]), "").groups[group_id]
            self._stamps[group_id] = group.stamp if isinstance(group, GroupConfig) else ""
        return self._stamps[group_id]

    def _request(self, group_id: str, name: str) -> MachineRequest:
        tags = {CLUSTER_TAG: self._cluster, GROUP_TAG: group_id, TEMPLATE_TAG: self._stamp(group_id)}
        template = plain_node(self._specs[group_id])
        return MachineRequest(
            name=name, tags=tags, group=group_id, template=template, settings=self._settings
        )

    def _create_by_hand(self, group_id: str) -> str:
        self._made_by_hand += 1
        name = f"{self._cluster}-{group_id}-{self._made_by_hand}"
        self._api.create_machine(self._request(group_id, name))
        return name

    def _delete_all(self) -> None:
        for machine in self._ours():
            self._api.delete_machine(machine)

    def _write_config(self) -> None:
        self._stamps.clear()
        draft = self._config.with_suffix(".new")
        draft.write_text(self._config_text(self._specs.values()))
        draft.replace(self._config)

    def _config_text(self, specs: Iterable[GroupSpec]) -> str:
        groups = []
        for spec in specs:
            node = plain_node(spec)
            groups.append(
                {
                    "name": spec.name,
                    "minSize": spec.min_size,
                    "maxSize": spec.max_size,
                    "capacity": {name: int(amount) for name, amount in node.capacity.items()},
                    "labels": node.labels,
                    "taints": [str(taint) for taint in node.taints],
                    "price": spec.price,
                    "devices": spec.devices,
                    "machine": self._settings,
                }
            )
        return json.dumps({"version": 1, "cluster": self._cluster, "groups": groups})


class _Misbehaving:
    def __init__(self, cloud: MachineCloud) -> None:
        self._cloud = cloud

    def list_machines(self) -> Iterable[Machine]:
        cloud = self._cloud
        cloud.admit_call(Fault.THROTTLED_READS, None)
        frozen = dict(cloud._frozen)
        current = [machine for machine in cloud._ours() if machine.tags.get(GROUP_TAG) not in frozen]
        for machine in (*current, *(machine for image in frozen.values() for machine in image)):
            booting = machine.state == InstanceState.RUNNING and not cloud._has_booted(machine)
            yield replace(machine, state=InstanceState.CREATING) if booting else machine

    def create_machine(self, request: MachineRequest) -> None:
        cloud = self._cloud
        spec, _ = cloud._described(request.tags)
        cloud.admit_launch(request.group)
        if (origin := Origin.from_tags(request.group, request.tags)) and not cloud.sells(origin):
            raise OutOfCapacity("this type is sold out")
        if cloud.has(Fault.NEVER_REGISTERS, request.group):
            cloud._silent.add(request.name)
        cloud._api.create_machine(request)
        cloud._boots_at.setdefault(request.name, cloud.clock.now() + spec.boot_time)
        cloud.reply_to_write(request.group)

    def delete_machine(self, machine: Machine) -> None:
        self._cloud.admit_deletion(machine.tags[GROUP_TAG])
        self._cloud._api.delete_machine(machine)
        self._cloud.reply_to_write(machine.tags[GROUP_TAG])


class _MisbehavingWithTypes(_Misbehaving):
    def list_instance_types(self, settings: Mapping[str, Any]) -> Iterable[InstanceType]:
        self._cloud.admit_call(Fault.THROTTLED_READS, None)
        return cast(TypeListingApi, self._cloud._api).list_instance_types(settings)
