import re

import pytest

from nodegroups import BadConfiguration, NodeIdentity, Verdict
from providers.gcp.mock._billing import sku

pytestmark = pytest.mark.slow

PRICES = {"gce-prices": "true"}
N2_STANDARD_4 = 0.194236
BOOT = {"boot": True, "initializeParams": {"diskSizeGb": "100"}}
SPOT = {"scheduling": {"provisioningModel": "SPOT"}}
T4 = {"guestAccelerators": [{"acceleratorType": "nvidia-tesla-t4", "acceleratorCount": 2}]}


def priced(project, **spec):
    project.create(flags=PRICES)
    return project.start(**spec).id


def node_prices(project, group_id):
    nodes = [
        NodeIdentity(name=m.node_name, provider_id=m.provider_id) for m in project.cloud.machines(group_id)
    ]
    return [project.provider.node_price(node) for node in nodes]


def test_a_group_costs_its_cores_memory_gpus_and_local_ssds(project):
    cases = {
        "plain": ({}, N2_STANDARD_4),
        "spot": (SPOT, N2_STANDARD_4 * 0.3),
        "amd": ({"machineType": "t2d-standard-4"}, 0.168984),
        "arm": ({"machineType": "t2a-standard-4"}, 0.154),
        "custom": ({"machineType": "n2-custom-6-8192"}, 6 * 0.033174 + 8 * 0.004446),
        "built-in-gpu": ({"machineType": "g2-standard-4"}, 0.706824),
        "spot-gpus": ({"machineType": "custom-4-4096"} | T4 | SPOT, (0.15048 + 0.7) * 0.3),
        "ssd": ({"disks": [BOOT, {"type": "SCRATCH"}]}, N2_STANDARD_4 + 375 * 0.08 / 730),
        "extended-memory": ({"machineType": "n2-custom-2-65536-ext"}, None),
        "unlisted-family": ({"machineType": "n4a-custom-2-4096"}, None),
    }
    ids = {name: project.add(name) for name in cases}
    for name, (template, _) in cases.items():
        project.cloud.switch_template(ids[name], template)
    project.cloud.page_size = 30

    project.create(flags=PRICES).refresh()

    found = {name: project.provider.group_price(ids[name]) for name in cases}
    assert found == pytest.approx({name: price for name, (_, price) in cases.items()}, abs=1e-6)


def test_only_the_skus_of_plain_vms_count(project):
    project.cloud.skus += [
        sku(f"{text} running in Americas", 9)
        for text in (
            "Reserved N2 Core",
            "DWS Defined Duration N2 Instance Core",
            "Sole Tenancy Premium for N2 Sole Tenancy Instance Core",
            "Spot Preemptible N2 Instance Core",
            "N2D AMD Instance Core",
        )
    ]
    project.cloud.skus += [{}, sku("N2 Instance Core running in Americas", 9, unit="d")]

    web = priced(project)

    assert project.provider.group_price(web) == N2_STANDARD_4


def test_a_node_costs_what_its_own_template_does(project):
    web = project.add(size=1)
    project.cloud.switch_template(web, {"machineType": "n2-standard-8"})
    project.cloud.set_target(web, 2)

    project.create(flags=PRICES).refresh()

    assert node_prices(project, web) == [N2_STANDARD_4, 2 * N2_STANDARD_4]
    assert project.provider.group_price(web) == 2 * N2_STANDARD_4


def test_a_group_of_several_types_has_the_dearest_price_and_each_node_its_own(project):
    web = project.add(size=1)
    selections = {"any": {"machineTypes": ["n2-standard-4", "n2-standard-8"]}}
    project.cloud.patch_group(web, {"instanceFlexibilityPolicy": {"instanceSelections": selections}})
    chosen = {"propertiesFromFlexibilityPolicy": {"machineType": "n2-standard-4"}}
    project.cloud.patch_member(*project.machines(web), chosen)

    project.create(flags=PRICES).refresh()

    assert (project.provider.group_price(web), node_prices(project, web)) == (0.388472, [N2_STANDARD_4])


def test_the_list_is_read_once_a_day_and_outlasts_an_outage(project):
    web = priced(project)
    project.look(after=23 * 3600)
    assert len(project.sent("/skus")) == 1

    project.cloud.reject("/skus", 503, "backendError")
    project.look(after=3600)

    assert (len(project.sent("/skus")), project.provider.group_price(web)) == (2, N2_STANDARD_4)


def test_a_project_without_the_api_gets_one_warning_and_one_call_an_hour(project):
    project.cloud.billing_enabled = False
    web = priced(project)

    project.look(after=3000)[web].increase_size(1)

    (warning,) = project.provider.warnings()
    assert re.search("HTTP 403.*services enable cloudbilling.*--gce-prices=false", warning)
    assert (len(project.sent("/skus")), project.cloud.target(web)) == (1, 1)
    assert [c.verdict for c in project.provider.run_checks() if "Billing" in c.subject] == [Verdict.WARNING]

    project.cloud.billing_enabled = True
    project.look(after=600)
    assert (project.provider.warnings(), project.provider.group_price(web)) == ([], N2_STANDARD_4)


def test_without_the_flag_or_a_pattern_nothing_is_asked(project):
    web = project.start()

    assert (project.sent("/skus"), project.provider.group_price(web.id)) == ([], None)
    with pytest.raises(BadConfiguration, match="true, false or auto"):
        project.create(flags={"gce-prices": "yes"})
