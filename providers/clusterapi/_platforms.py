"""Where the well-known infrastructure providers keep a machine's type, capacity type and zone."""

from dataclasses import dataclass, field

from msgspec.structs import asdict, replace

from providers.clusterapi._machine_types import Patches
from providers.clusterapi._objects import Json


@dataclass(frozen=True)
class Platform:
    """The defaults for one kind of infrastructure template or providerSpec."""

    patches: Patches = field(default_factory=Patches)
    zone_label: str = ""
    """A format that gives a node's zone label from the machine's fields."""
    zonal_field: str = ""
    """A field that keeps a machine in one zone, whatever else says."""

    def under(self, given: Patches) -> Patches:
        return replace(self.patches, **{k: v for k, v in asdict(given).items() if v is not None})

    def zone_of(self, fields: Json) -> str:
        try:
            zone = self.zone_label.format_map(fields)
        except (KeyError, TypeError):
            return ""
        return "" if zone.endswith("-") else zone


# A reservation is for one type, so the pattern's does not carry over.
_AWS = Patches(
    type={"instanceType": "$type", "capacityReservationId": None, "capacityReservationPreference": None},
    on_demand={"spotMarketOptions": None, "marketType": None},
    spot={"spotMarketOptions": {}, "marketType": None},
)
_AZURE = Patches(
    type={"vmSize": "$type", "capacityReservationGroupID": None},
    on_demand={"spotVMOptions": None},
    spot={"spotVMOptions": {}},
)
_GCP_ON_DEMAND = {"preemptible": None, "provisioningModel": None}
_GCP_SPOT = _GCP_ON_DEMAND | {"onHostMaintenance": "Terminate"}
_VSPHERE = Patches(type={"numCPUs": "$cpu", "memoryMiB": "$memoryMiB", "numCoresPerSocket": None})
_FAILURE_DOMAIN = "{failureDomain}"

PLATFORMS = {
    "AWSMachineTemplate": Platform(_AWS, _FAILURE_DOMAIN, "subnet"),
    "AzureMachineTemplate": Platform(_AZURE),
    "GCPMachineTemplate": Platform(
        Patches(
            type={"instanceType": "$type", "guestAccelerators": None},
            on_demand=_GCP_ON_DEMAND,
            spot=_GCP_SPOT | {"provisioningModel": "Spot"},
        ),
        _FAILURE_DOMAIN,
    ),
    "HCloudMachineTemplate": Platform(Patches(type={"type": "$type"})),
    "OpenStackMachineTemplate": Platform(
        Patches(type={"flavor": "$type", "flavorID": None}), _FAILURE_DOMAIN
    ),
    "VSphereMachineTemplate": Platform(_VSPHERE),
    "AWSMachineProviderConfig": Platform(
        replace(_AWS, zone={"placement": {"availabilityZone": "$zone"}}),
        "{placement[availabilityZone]}",
        "subnet",
    ),
    "AzureMachineProviderSpec": Platform(replace(_AZURE, zone={"zone": "$zone"}), "{location}-{zone}"),
    "GCPMachineProviderSpec": Platform(
        Patches(
            type={"machineType": "$type", "gpus": None},
            on_demand=_GCP_ON_DEMAND,
            # A release that does not know provisioningModel would launch on demand.
            spot=_GCP_SPOT | {"preemptible": True, "restartPolicy": None},
            zone={"zone": "$zone"},
        ),
        "{zone}",
    ),
    "OpenstackProviderSpec": Platform(
        Patches(type={"flavor": "$type"}, zone={"availabilityZone": "$zone"}), "{availabilityZone}"
    ),
    "VSphereMachineProviderSpec": Platform(_VSPHERE),
}
