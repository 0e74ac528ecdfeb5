import pytest

from nodegroups import CapacityType
from providers.azure.mock._resources import usual_sizes
from tests.providers.azure.patterns import D8, catalogue, extensions, nic, offering, profile

pytestmark = pytest.mark.slow

NEW, BASE = "Standard_D8ds_v6", usual_sizes()[D8]
EPHEMERAL = profile(storageProfile={"osDisk": {"diffDiskSettings": {"option": "Local"}}})
TRUSTED = profile(securityProfile={"securityType": "TrustedLaunch"})


@pytest.mark.parametrize(
    ("pattern", "suits", "does_not"),
    [
        pytest.param(None, {}, {"CpuArchitectureType": "Arm64"}, id="architecture"),
        pytest.param(None, {}, {"GPUs": "1"}, id="GPUs"),
        pytest.param(None, {}, {"PremiumIO": "False"}, id="a premium disk"),
        pytest.param(None, {}, {"HyperVGenerations": "V2"}, id="an image of either generation"),
        pytest.param(TRUSTED, {"HyperVGenerations": "V2"}, {"TrustedLaunchDisabled": "True"}, id="trusted"),
        pytest.param(None, {"DiskControllerTypes": "SCSI, NVMe"}, {"DiskControllerTypes": "NVMe"}, id="SCSI"),
        pytest.param(None, {}, {"ConfidentialComputingType": "SNP"}, id="confidential"),
        pytest.param(None, {"MemoryGB": "3.5"}, {"MemoryGB": "1"}, id="too small for a node"),
        pytest.param(
            None, {"RetirementDateUtc": "05/01/2028"}, {"RetirementDateUtc": "09/03/2024"}, id="retired"
        ),
        pytest.param(
            profile(networkProfile=nic(enableAcceleratedNetworking=True)),
            {},
            {"AcceleratedNetworkingEnabled": "False"},
            id="accelerated networking",
        ),
        pytest.param(
            EPHEMERAL,
            {"EphemeralOSDiskSupported": "True", "MaxResourceVolumeMB": "131072"},
            {"EphemeralOSDiskSupported": "True", "MaxResourceVolumeMB": "131071"},
            id="room for an ephemeral disk",
        ),
    ],
)
def test_a_size_is_offered_only_if_it_can_run_the_pattern(azure, pattern, suits, does_not):
    azure.add("web", pattern)
    azure.add_size("Standard_D8as_v5", **BASE | suits)
    azure.add_size(NEW, **BASE | does_not)

    sizes = {each.origin.machine_type for each in catalogue(azure).offerings}

    assert sizes & {"Standard_D8as_v5", NEW} == {"Standard_D8as_v5"}


def test_a_pattern_with_gpus_gives_only_gpus_of_its_driver(azure):
    azure.add(gpus=1)
    for name in ("Standard_NV8as_v4", "Standard_NV6ads_A10_v5", "Standard_ND96isr_MI300X_v5"):
        azure.add_size(name, **BASE, GPUs="1")

    found = catalogue(azure).offerings

    assert {each.origin.machine_type[:11] for each in found} == {"Standard_NC"}
    assert offering(catalogue(azure), "Standard_NC64as_T4_v3").template.capacity["nvidia.com/gpu"] == 4


def test_restrictions_and_spot_capability_leave_offerings_out(azure):
    azure.add("web", {"zones": ["1", "2"]})
    azure.add_size(NEW, **BASE | {"LowPriorityCapable": "False"})
    azure.amend(NEW, {"restrictions": [{"type": "Zone", "restrictionInfo": {"zones": ["1"]}}]})
    azure.amend(D8, {"restrictions": [{"type": "Location", "restrictionInfo": {"locations": ["eastus"]}}]})

    origins = [each.origin for each in catalogue(azure).offerings if each.origin.machine_type in (NEW, D8)]

    assert [(o.machine_type, o.zone, o.capacity_type) for o in origins] == [(NEW, "eastus-2", "on-demand")]


def test_the_whole_catalogue_is_priced_by_the_pages_of_one_query(azure):
    azure.add(price=9)
    for number in range(10):
        azure.add_size(f"Standard_D8as_v{number}", **BASE)

    found = catalogue(azure)

    assert [offering(found, D8, kind).price for kind in ("on-demand", "spot")] == pytest.approx(
        [0.384, 0.1152]
    )
    assert all(each.price for each in found.offerings)
    assert offering(found, "Standard_D8as_v9").price == pytest.approx(0.384)
    assert len(azure.sent("GET", "/prices")) == 2


def test_without_prices_the_sizes_are_still_offered(azure):
    azure.add()

    found = catalogue(azure, flags={**azure.context().flags, "azure-prices": False})

    assert (offering(found).price, azure.sent("GET", "/prices")) == (None, [])


def test_an_offering_has_karpenters_labels(azure):
    azure.add(gpus=1)

    labels = offering(catalogue(azure), "Standard_NC64as_T4_v3").labels

    assert {key.removeprefix("karpenter.azure.com/sku-"): value for key, value in labels.items()} == {
        "name": "Standard_NC64as_T4_v3",
        "family": "N",
        "series": "NCas_v3",
        "version": "3",
        "cpu": "64",
        "memory": "450560",
        "gpu-count": "4",
        "gpu-name": "T4",
        "gpu-manufacturer": "nvidia",
        "networking-accelerated": "true",
        "storage-premium-capable": "true",
        "hyperv-generation": "2",
        "nodegroups/instance-family": "NCas_v3",
    }


@pytest.mark.parametrize(
    ("patch", "cause"),
    [
        ({"tags": {"aks-managed-poolName": "web"}}, "node pool of AKS"),
        ({"identity": {"type": "SystemAssigned, UserAssigned"}}, "only user-assigned identities"),
        ({"properties": {"hostGroup": {"id": "hosts"}}}, "a host group"),
        ({"tags": {f"tag{number}": "x" for number in range(42)}}, "Remove 2 of them"),
        ({"zones": ["4"]}, "no size"),
        (profile(extensionProfile=extensions()), "web.protectedSettings is missing. Give each extension"),
        (profile(osProfile={"linuxConfiguration": None}), "web.adminPassword is missing"),
    ],
)
def test_a_pattern_that_cannot_be_copied_is_refused_before_any_write(azure, patch, cause):
    azure.add("web", patch)

    found = catalogue(azure)

    assert (found.offerings, azure.writes) == ([], [])
    assert cause in found.problems[0]
    assert azure.found("web")


def test_a_reservation_of_the_pattern_is_offered_up_to_what_others_leave(either):
    group = either.add_reservation("Held", D8, "1", 5, used=2)
    either.add_reservation("for-something-else", "Standard_D16s_v5", "1", 5)
    either.add("web", profile(capacityReservation={"capacityReservationGroup": {"id": group}}))
    (reserved,) = (o for o in catalogue(either).offerings if o.origin.capacity_type is CapacityType.RESERVED)
    assert (reserved.origin.machine_type, reserved.limit, reserved.price) == (D8, 3, pytest.approx(0.384))

    for each in (reserved, offering(either.provider.catalogue("any"))):
        either.provider.create_group(each.origin)
        either.found(each.origin.name).increase_size(2)

    assert offering(catalogue(either), D8, CapacityType.RESERVED).limit == 3
    profiles = [put.get_json()["properties"]["virtualMachineProfile"] for put in either.sent("PUT")]
    assert ["capacityReservation" in each for each in profiles] == [True, False]


def test_reservations_that_cannot_be_read_cost_only_themselves(azure):
    group = azure.add_reservation("held", D8, "1", 5)
    azure.add("web", profile(capacityReservation={"capacityReservationGroup": {"id": group}}))
    azure.deny("Microsoft.Compute/capacityReservationGroups/read")

    assert {each.origin.capacity_type for each in catalogue(azure).offerings} == {"on-demand", "spot"}
    assert "capacity reservations are not offered" in azure.provider.warnings()[0]
