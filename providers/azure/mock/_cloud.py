"""The mock as a test sees it: groups, nodes, settings, and Azure's own ways to go wrong."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from fractions import Fraction
from typing import Any

from werkzeug import Request, Response

from nodegroups import Clock, Context, NodeTemplate, Provider, Taint
from nodegroups.testing import GroupSpec, SimulatedGroup, SimulatedInstance
from providers._common.mock_server import HttpCloud
from providers.azure import plugin
from providers.azure.mock import _prices as prices
from providers.azure.mock import _resources as resources
from providers.azure.mock._reservations import Reservation, group_path
from providers.azure.mock._service import ComputeService

_SPOT = Taint("kubernetes.azure.com/scalesetpriority", "spot", "NoSchedule")


class AzureCloud(HttpCloud):
    """A `ServedCloud` with one resource group of Uniform scale sets, or of Flexible ones.

    With `aks`, they are the node pools of an AKS cluster, which adds tags, labels and taints of its own.
    """

    lists_failed_launches = True
    creates_groups = True
    deletion_time = 20

    def __init__(self, clock: Clock, *, flexible: bool = False, aks: bool = False) -> None:
        super().__init__(clock)
        self._flexible, self._aks = flexible, aks
        self.shows_drift = not aks
        self._service = ComputeService(self, flexible=flexible, aks=aks)
        self._config = self.folder / "azure.json"
        settings = {
            "resourceManagerEndpoint": self.url,
            "retailPricesEndpoint": self.url,
            "subscriptionId": resources.SUBSCRIPTION,
            "resourceGroup": resources.RESOURCE_GROUP,
            "tenantId": "mock-tenant",
            "aadClientId": "mock-client",
            "aadClientSecret": "mock-secret",
            "enableVmssFlex": True,
        }
        self._config.write_text(json.dumps(settings, indent=2))
        self.secrets = self.folder / "secrets"
        """The folder for `--azure-pattern-secrets`. Each group has its custom data there."""
        self.secrets.mkdir()
        (self.secrets / "versionKey").write_text("mock-key-of-the-versions")

    def context(self) -> Context:
        discovery = [f"label:{resources.DISCOVERY_TAG}=true"]
        flags = {"azure-pattern-secrets": str(self.secrets)}
        return Context(discovery=discovery, cloud_config=self._config, flags=flags, clock=self.clock)

    def amend(self, group_or_machine_id: str, patch: Mapping[str, Any]) -> None:
        """Change how Azure shows a scale set, a machine or a size, by a JSON merge patch of its REST body."""
        with self.lock:
            self._service.patches.setdefault(group_or_machine_id, []).append(patch)
            if group := self.groups.get(group_or_machine_id):
                group.version += 1

    def add_size(self, name: str, **capabilities: str) -> None:
        """List a machine size, with capabilities such as `vCPUs="4", MemoryGB="16"`."""
        with self.lock:
            self._service.sizes[name] = capabilities

    def add_reservation(self, group: str, size: str, zone: str, capacity: int, *, used: int = 0) -> str:
        """Reserve machines in a zone such as `1`, and give the id of their capacity reservation group."""
        with self.lock:
            reservations = self._service.reservations.groups.setdefault(group.lower(), [])
            reservations.append(Reservation(size, zone, capacity, used))
            return group_path(group)

    def created_parts(self) -> Sequence[str]:
        with self.lock:
            self._service.end_operations()
            return super().created_parts()

    def set_upgrade(self, group_id: str, code: str) -> None:
        """Give a set a latest rolling upgrade, in a state such as `RollingForward` or `Completed`."""
        with self.lock:
            self._service.upgrades[group_id] = code

    def deny(self, *actions: str) -> None:
        """Take actions such as `Microsoft.Compute/skus/read` out of the caller's role, in place of others."""
        with self.lock:
            self._service.role.denied = actions

    def grant_on(self, group_id: str) -> None:
        """Give the caller a second role, which allows every action on this one set."""
        with self.lock:
            self._service.role.owned.add(group_id.lower())

    def add_standby(self, group_id: str, name: str) -> None:
        """List a deallocated machine of a standby pool with a Flexible set's. Its capacity leaves it out."""
        with self.lock:
            self._service.standby.setdefault(group_id, []).append(name)

    def fail_next_operation(self, group_id: str, code: str, message: str = "") -> None:
        """Accept the set's next write, change nothing, and end its operation with this error."""
        with self.lock:
            self._service.doomed.setdefault(group_id, []).append({"code": code, "message": message})

    def add_group(self, spec: GroupSpec) -> str:
        if spec.zone not in ("a", "b", "c"):
            raise ValueError(f"there is no zone {spec.zone!r}; use a, b or c")
        if not spec.machine_type:
            self.add_size(resources.size_name(spec), **resources.capabilities(spec))
            (self.secrets / f"{spec.name}.customData").write_text("#cloud-config\n")
        return super().add_group(spec)

    def change_template(self, group_id: str) -> None:
        """Give the set the next version of its gallery image."""
        with self.lock:
            super().change_template(group_id)
            changed = datetime.fromtimestamp(self.clock.now(), UTC).isoformat()
            self.amend(group_id, {"properties": {"virtualMachineProfile": {"timeCreated": changed}}})

    def preempt(self, machine_id: str) -> None:
        """Azure lowers the capacity when it deletes a Spot machine, and starts no other."""
        with self.lock:
            self.remove(self.find_instance(machine_id)[0].id, machine_id)

    def handle(self, request: Request) -> Response:
        if request.path == prices.PATH:
            return prices.retail_prices(request, self._service.sizes)
        return self._service.answer(request)

    def create_provider(self) -> Provider:
        return plugin.create(self.context())

    def member_id(self, group: SimulatedGroup, serial: int) -> str:
        return f"{group.id}_{serial:08x}" if self._flexible else f"{group.id}_{serial}"

    def provider_id(self, group: SimulatedGroup, member: SimulatedInstance) -> str:
        path = resources.machine_path(
            group, member, resources.RESOURCE_GROUP.lower(), flexible=self._flexible
        )
        return f"azure://{path}"

    def node_name(self, group: SimulatedGroup, member: SimulatedInstance) -> str:
        return resources.computer_name(group, member).lower()

    def zone(self, spec: GroupSpec) -> str:
        return f"{resources.LOCATION}-{resources.zone_number(spec)}"

    def cloud_labels(self, spec: GroupSpec) -> dict[str, str]:
        size, zone = resources.size_name(spec), self.zone(spec)
        aks = {"storageprofile": "managed", "storagetier": "Premium_LRS"}
        aks |= {"accelerator": "nvidia"} if spec.gpus else {}
        aks |= {"agentpool": spec.name} if self._aks else {}
        return {
            "beta.kubernetes.io/arch": spec.arch,
            "beta.kubernetes.io/os": "linux",
            "beta.kubernetes.io/instance-type": size,
            "node.kubernetes.io/instance-type": size,
            "failure-domain.beta.kubernetes.io/region": resources.LOCATION,
            "topology.kubernetes.io/region": resources.LOCATION,
            "failure-domain.beta.kubernetes.io/zone": zone,
            "topology.disk.csi.azure.com/zone": zone,
            **aks,
            **{f"kubernetes.azure.com/{key}": value for key, value in aks.items()},
            **({_SPOT.key: _SPOT.value} if self._aks and spec.spot else {}),
        }

    def node(self, spec: GroupSpec) -> NodeTemplate:
        node, disk = super().node(spec), {"ephemeral-storage": Fraction(resources.OS_DISK_GB * 2**30)}
        return replace(
            node,
            capacity={**node.capacity, **disk},
            allocatable={**node.allocatable, **disk},
            taints=(*node.taints, _SPOT) if self._aks and spec.spot else node.taints,
            attach_limits={"disk.csi.azure.com": resources.data_disks(spec)},
        )
