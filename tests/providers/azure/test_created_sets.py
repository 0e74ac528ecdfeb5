import base64
import codecs
import json
import traceback

import pytest

from autoscaler.planning.settings import LoopSettings, Settings
from autoscaler.sandbox import manifests
from autoscaler.sandbox.sandbox import Sandbox
from nodegroups import CapacityType, Conflict, Denied, OutOfCapacity, Pattern, Refused, Verdict
from nodegroups.testing import GroupSpec
from tests.offerings.scene import config
from tests.providers.azure.patterns import (
    BALANCER,
    COMMAND,
    IDENTITY,
    PASSWORD,
    TOKEN,
    add_full_pattern,
    catalogue,
    extensions,
    nic,
    offering,
    profile,
)
from tests.providers.azure.scene import error

pytestmark = pytest.mark.slow

DECLARED = "k8s.io_cluster-autoscaler_node-template_"
JOIN = "Microsoft.Network/virtualNetworks/subnets/join/action"


def created(azure, kind=CapacityType.ON_DEMAND):
    """The offering, and the body that its set was created with."""
    chosen = offering(catalogue(azure), kind=kind)
    azure.provider.create_group(chosen.origin)
    return chosen, azure.sent("PUT")[-1].get_json()


def version(azure):
    return offering(catalogue(azure)).origin.version


def test_a_copy_has_the_secrets_and_all_else_that_a_machine_needs(azure):
    add_full_pattern(azure)

    chosen, body = created(azure, CapacityType.SPOT)

    properties, name = body["properties"], chosen.origin.name
    machine = properties["virtualMachineProfile"]
    (card,) = machine["networkProfile"]["networkInterfaceConfigurations"]
    address = card["properties"]["ipConfigurations"][0]["properties"]
    assert TOKEN.encode() in base64.b64decode(machine["osProfile"]["customData"])
    assert (machine["osProfile"]["adminPassword"], machine["userData"]) == (PASSWORD, "aGVsbG8=")
    assert COMMAND in str(machine["extensionProfile"]["extensions"][0]["properties"]["protectedSettings"])
    assert (machine["priority"], machine["evictionPolicy"]) == ("Spot", "Delete")
    assert (properties["overprovision"], properties["upgradePolicy"]) == (False, {"mode": "Manual"})
    assert (body["identity"]["userAssignedIdentities"], body["zones"]) == ({IDENTITY: {}}, ["1"])
    assert set(address) == {"subnet", "loadBalancerBackendAddressPools", "publicIPAddressConfiguration"}
    assert address["publicIPAddressConfiguration"]["properties"]["dnsSettings"] == {"domainNameLabel": name}
    assert (machine["scheduledEventsProfile"], body["tags"]) == ({}, chosen.origin.tags())
    assert azure.found(name).template_node_info() == chosen.template


def test_a_copy_has_no_tag_that_would_have_it_deleted_or_mistaken(azure):
    kept = {"cost-centre": "7", f"{DECLARED}label_team": "shop", f"{DECLARED}resources_pods": "30"}
    left = {
        "Karpenter.sh_nodepool": "default",
        f"{DECLARED}resources_cpu": "3860m",
        f"{DECLARED}label_node.kubernetes.io_instance-type": "other",
        f"{DECLARED}label_topology.kubernetes.io_zone": "eastus-3",
    }
    azure.add("web", {"tags": kept | left}, price=0.5)

    chosen, body = created(azure)

    assert body["tags"] == kept | chosen.origin.tags()
    assert (chosen.template.capacity["cpu"], chosen.template.capacity["pods"]) == (8, 30)


def test_a_label_that_is_declared_later_reaches_the_template_and_replaces_nothing(azure):
    azure.add()
    chosen, _ = created(azure)

    azure.amend("web", {"tags": {f"{DECLARED}label_team": "shop"}})
    azure.tick()
    azure.tick()

    now = offering(azure.provider.catalogue("any"))
    assert (now.origin, now.template.labels["team"]) == (chosen.origin, "shop")
    assert azure.found(chosen.origin.name).template_node_info() == now.template


def test_a_windows_copy_without_zones_has_a_short_computer_name(either):
    windows = profile(osProfile={"linuxConfiguration": None, "windowsConfiguration": {}})
    either.add("web", windows | {"zones": None})
    (either.secrets / "WEB.adminPassword").write_text(PASSWORD)

    chosen, body = created(either)

    assert len(body["properties"]["virtualMachineProfile"]["osProfile"]["computerNamePrefix"]) == 9
    assert (chosen.origin.zone, "zones" in body) == ("0", False)


def test_the_version_changes_with_what_reaches_a_machine_and_with_nothing_else(azure):
    add_full_pattern(azure)
    azure.amend("web", profile(networkProfile=nic()))
    seen = [version(azure)]
    pools = {"loadBalancerBackendAddressPools": [{"id": f"{BALANCER}/backendAddressPools/other"}]}
    azure.amend("web", profile(networkProfile=nic(pools, enableIPForwarding=False), priority="Spot"))
    azure.amend("web", {"sku": {"name": "Standard_D16s_v5"}, "tags": {"owner": "shop"}, "zones": ["3"]})
    for name in ("web.customData", "web.adminPassword", "web.protectedSettings", "versionKey"):
        path = azure.secrets / name  # as Windows saves it
        path.write_bytes(codecs.BOM_UTF8 + path.read_bytes().replace(b"\n", b"\r\n"))
    assert version(azure) == seen[0]

    for name, text in {
        "web.customData": "",
        "web.adminPassword": "Another-Horse-2",
        "web.protectedSettings": '{"Join": {}}',
        "versionKey": "another-key-of-the-versions",
    }.items():
        (azure.secrets / name).write_text(text)
        seen.append(version(azure))
    for patch in (
        profile(userData="Ynll"),
        profile(extensionProfile=extensions(skipDos2Unix=False)),
        {"identity": {"userAssignedIdentities": {f"{IDENTITY}2": {}}}},
    ):
        azure.amend("web", patch)
        seen.append(version(azure))

    assert len(set(seen)) == len(seen)


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("web.customData", None, "leave it empty if the set has none"),
        ("web.customData", base64.b64encode(TOKEN.encode()), "is in base64"),
        ("web.customData", TOKEN.encode("utf-16"), "is UTF-16"),
        ("web.customData", b"# \n" * 30000, "more than 65,535 bytes"),
        ("web.protectedSettings", f'{{"Join": "{TOKEN}"}}'.encode(), "no object for the extension Join"),
        ("web.protectedSettings", TOKEN.encode(), "is not JSON"),
        ("versionKey", b"short", "at least 16 random characters"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_and_not_shown(azure, name, data, cause):
    add_full_pattern(azure)
    path = azure.secrets / name
    path.write_bytes(data) if data else path.unlink()

    (problem,) = catalogue(azure).problems

    assert (name in problem, cause in problem, TOKEN in problem) == (True, True, False)


def test_without_the_flag_the_remedy_is_given(azure):
    azure.add()

    assert "--azure-pattern-secrets=FOLDER" in catalogue(azure, flags={}).problems[0]


def test_secrets_that_change_before_the_creation_stop_it(azure):
    azure.add()
    origin = offering(catalogue(azure)).origin
    (azure.secrets / "web.customData").write_text("#cloud-config\nhostname: other\n")

    with pytest.raises(Conflict):
        azure.provider.create_group(origin)
    assert azure.sent("PUT") == []


def test_a_secret_that_azure_quotes_is_hidden(azure):
    add_full_pattern(azure)
    origin = offering(catalogue(azure)).origin
    azure.once("PUT", origin.name, error(400, "BadRequest", f"Bad: {PASSWORD} {json.dumps(COMMAND)}"))

    with pytest.raises(Refused, match="BadRequest") as raised:
        azure.provider.create_group(origin)

    printed = "".join(traceback.format_exception(raised.value))
    assert (PASSWORD in printed, "swordfish" in printed) == (False, False)


def test_somebodys_set_of_the_same_name_is_never_written(azure):
    azure.add()
    origin = offering(catalogue(azure)).origin
    azure.add(origin.name)
    azure.once("GET", origin.name, error(404, "ResourceNotFound"))  # it appears just after our read

    for failure in (Conflict, Refused):
        with pytest.raises(failure):
            azure.provider.create_group(origin)

    assert (len(azure.sent("PUT")), azure.created_parts()) == (1, [])


def test_a_creation_that_fails_later_tells_why_and_can_be_deleted(azure):
    azure.add()
    origin = offering(catalogue(azure)).origin
    azure.fail_next_operation(origin.name, "SkuNotAvailable")

    with pytest.raises(OutOfCapacity):
        azure.provider.create_group(origin)
    azure.tick()
    azure.provider.delete_group(origin.name)
    azure.tick(30)

    assert (azure.provider.created_groups(), azure.created_parts()) == ({}, [])


def test_a_set_that_is_being_deleted_is_no_group_and_is_deleted_once(azure):
    azure.add()
    origin = created(azure)[0].origin
    azure.provider.delete_group(origin.name)
    azure.tick(1)

    assert [group.id for group in azure.provider.node_groups()] == ["web"]
    with pytest.raises(Conflict):
        azure.provider.create_group(origin)
    azure.clock.sleep(30)  # it goes between a refresh and the next deletion
    azure.provider.delete_group(origin.name)
    assert (len(azure.sent("DELETE")), azure.created_parts()) == (1, [])


@pytest.mark.parametrize(
    "action",
    [
        JOIN,
        "Microsoft.Compute/virtualMachineScaleSets/delete",
        "Microsoft.ManagedIdentity/userAssignedIdentities/assign/action",
    ],
)
def test_doctor_names_a_missing_permission_only_if_patterns_are_in_use(azure, action):
    add_full_pattern(azure)
    azure.deny(action)
    provider = azure.connect()

    def failures():
        provider.refresh()
        return [check.remedy for check in provider.run_checks() if check.verdict is Verdict.FAILED]

    assert failures() == []
    provider.use_patterns([Pattern(pool="any", groups=["w*"])])
    assert [action in remedy for remedy in failures()] == [True]
    assert azure.writes == []


def test_a_linked_permission_that_is_missing_leaves_nothing_behind(azure):
    azure.add()
    azure.deny(JOIN)

    with pytest.raises(Denied, match=JOIN):
        created(azure)
    assert azure.created_parts() == []


def test_the_loop_buys_the_next_best_size_past_a_stock_out_and_cleans_up(azure):
    settings = Settings(loop=LoopSettings(scan_interval=60), config=config())
    sandbox = Sandbox(azure, azure.clock, settings, lambda _: None)
    sandbox.add_group(GroupSpec("web", max_size=0))
    azure.sells = lambda origin: origin.machine_type != "Standard_F8s_v5"

    def run(replicas, minutes):
        sandbox.api.put(manifests.replica_set("web", replicas, manifests.pod_template("web", "7", "1Gi")))
        sandbox.settle_cluster()
        sandbox.run(minutes * 60)
        return [azure.groups[i].spec.machine_type for i in azure.created_parts() for _ in azure.machines(i)]

    assert run(1, 4) == ["Standard_D8s_v5"]
    assert (run(0, 45), azure.created_parts(), list(azure.unnamed_victims)) == ([], [], [])
