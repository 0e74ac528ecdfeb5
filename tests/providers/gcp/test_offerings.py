"""Which machine types a pattern gives, and what its copies hold."""

import pytest

from nodegroups import Taint, Verdict

pytestmark = pytest.mark.slow

GKE = "cloud.google.com/"
T4 = {
    "machineType": "n1-standard-4",
    "guestAccelerators": [{"acceleratorType": "nvidia-tesla-t4", "acceleratorCount": 1}],
}
GVNIC = {"networkInterfaces": [{"network": "default", "nicType": "GVNIC"}]}
OLDER = {"e2", "n1", "n2", "n2d", "t2d"}
NAMED = {"specificReservationRequired": True}


def boot(disk_type, *others):
    return {"disks": [{"boot": True, "initializeParams": {"diskType": disk_type}}, *others]}


def kube_env(text, **others):
    items = {"kube-env": text, **others}
    return {"metadata": {"items": [{"key": key, "value": value} for key, value in items.items()]}}


def pattern(project, template, name="web"):
    project.cloud.switch_template(web := project.add(name), template)
    return web


def test_only_the_families_that_can_run_the_pattern_are_offered(project):
    cases = {
        "plain": ({}, OLDER),
        "gvnic": (GVNIC, OLDER | {"c3"}),
        "standard-disk": (GVNIC | boot("pd-standard"), OLDER),
        "hyperdisk": ({"machineType": "n4-standard-4"} | boot("hyperdisk-balanced"), {"n4", "c3"}),
        "arm": ({"machineType": "t2a-standard-4"}, {"t2a"}),
        "attached-gpu": (T4, {"n1", "g2", "a2"}),
        "built-in-gpu": ({"machineType": "g2-standard-4"}, {"g2", "a2"}),
        "cpu-platform": ({"minCpuPlatform": "Intel Ice Lake"}, {"n2"}),
        "local-ssd": (boot("pd-ssd", {"type": "SCRATCH"}), {"n2"}),
    }
    ids = {name: pattern(project, template, name) for name, (template, _) in cases.items()}

    offered = {name: project.offerings(ids[name]) for name in cases}

    families = {n: {o.labels["nodegroups/instance-family"] for o in offered[n].values()} for n in cases}
    assert families == {name: wanted for name, (_, wanted) in cases.items()}
    assert {each.template.capacity["cpu"] for each in offered["local-ssd"].values()} == {4}
    assert ("e2-micro", "spot") not in offered["plain"]


def test_a_regional_pattern_gives_priced_offerings_in_each_of_its_zones(project):
    offering = project.offerings(project.add(regional=True, price=9))["n2-standard-4", "on-demand"]

    zones = {each.origin.zone[-1] for each in project.provider.catalogue("any").offerings}
    assert (zones, offering.price, offering.labels["karpenter.k8s.gcp/instance-size"]) == (
        {*"abc"},
        0.194236,
        "4",
    )
    group_id, _ = project.create_group(offering)
    assert (project.provider.declared_price(group_id), project.provider.group_price(group_id)) == (
        None,
        0.194236,
    )


def test_a_copy_says_nothing_of_the_patterns_own_machine(project):
    labels = (
        f"{GKE}gke-spot=true,{GKE}machine-family=n1,size=n1-standard-4,{GKE}gke-accelerator=nvidia-tesla-t4"
    )
    rest = f"node_taints={GKE}gke-spot=true:NoSchedule;extended_resources=memory=9Gi,example.com/fuse=1"
    text = (
        f"AUTOSCALER_ENV_VARS: 'hourly_price=0.1;node_labels={labels};{rest}'\r\n"
        f"KUBELET_ARGS: --node-labels=team=ml,{GKE}gke-spot=true --v=2\r\nKUBELET_KEY: a/b+c==\r\n"
    )
    spot = {"scheduling": {"provisioningModel": "SPOT", "automaticRestart": False}}
    web = pattern(project, T4 | spot | kube_env(text, **{"kube-labels": labels}))
    offering = project.offerings(web)["g2-standard-24", "on-demand"]

    group_id, copy = project.create_group(offering)

    labels = f"{GKE}machine-family=g2,size=g2-standard-24,{GKE}gke-accelerator=nvidia-l4"
    assert {item["key"]: item["value"] for item in copy["metadata"]["items"]} == {
        "kube-env": f"AUTOSCALER_ENV_VARS: 'node_labels={labels};{rest.replace('memory=9Gi,', '')}'\r\n"
        "KUBELET_ARGS: --node-labels=team=ml --v=2\r\nKUBELET_KEY: a/b+c==\r\n",
        "kube-labels": labels,
    }
    node = project.look()[group_id].template_node_info()
    assert node == offering.template
    assert (node.spot, node.capacity["nvidia.com/gpu"]) == (False, 2)
    assert list(node.taints) == [Taint(f"{GKE}gke-spot", "true")]


def test_reservations_of_the_kubelet_are_kept_and_rule_out_small_types(project):
    offered = project.offerings(
        pattern(project, kube_env("AUTOSCALER_ENV_VARS: kube_reserved=cpu=1,memory=3Gi"))
    )

    assert offered["n2-standard-16", "spot"].template.allocatable["cpu"] == 15
    assert [("e2-highcpu-4", "spot") in offered, ("e2-highcpu-8", "spot") in offered] == [False, True]


def test_each_capacity_type_gets_scheduling_that_a_group_accepts(project):
    spot = {
        "provisioningModel": "SPOT",
        "onHostMaintenance": "TERMINATE",
        "instanceTerminationAction": "DELETE",
    }
    offered = project.offerings(pattern(project, {"scheduling": spot}))

    created = [project.create_group(offered["e2-standard-4", kind])[0] for kind in ("on-demand", "spot")]

    assert [project.look()[each].template_node_info().spot for each in created] == [False, True]


def test_the_version_follows_only_what_reaches_a_copy(project):
    web = project.add()

    def version():
        return project.offerings(web, after=300)["e2-standard-4", "spot"].origin.version

    first = version()
    project.cloud.switch_template(
        web, {"machineType": "n2-highmem-8", "labels": {"nodegroups_hourly-price": "1"}}
    )
    assert version() == first

    project.cloud.patch_group(web, {"allInstancesConfig": {"properties": {"metadata": {"user-data": "new"}}}})
    assert version() != first


@pytest.mark.parametrize(
    ("template", "problem"),
    [
        ({"labels": {"goog-gke-node": ""}}, "GKE manages it"),
        ({"scheduling": {"maxRunDuration": {"seconds": "600"}}}, "end at a set time"),
        ({"networkInterfaces": [{"networkIP": "10.0.0.5"}]}, "only one VM can have"),
        (kube_env(f'NODE_LABELS: "{GKE}machine-family=\\x6e2"'), "cannot be changed"),
    ],
)
def test_a_pattern_that_cannot_be_copied_is_refused_with_the_cause(project, template, problem):
    assert project.offerings(pattern(project, template)) == {}

    assert problem in project.provider.catalogue("any").problems[0]


def test_a_node_pool_of_gke_is_refused_by_its_name(project):
    project.cloud.patch_group(project.add(), {"name": "gke-prod-pool-1a2b3c4d-grp"})
    project.create(discovery=["mig:namePrefix=[gk],min=0,max=100000"])

    assert project.offerings("*") == {}
    assert "auto-provisioning" in project.provider.catalogue("any").problems[0]


def test_a_reservation_is_limited_to_its_free_machines_and_the_groups_own(project):
    web, cloud = project.add(), project.cloud
    cloud.add_reservation("some", "n2-standard-8", 3, {"specificReservation": {"inUseCount": "2"}})
    cloud.add_reservation("more", "n2-standard-8", 2)
    cloud.add_reservation("theirs", "n2-standard-16", 2, NAMED)
    cloud.add_reservation("soon", "n2-standard-32", 2, {"status": "CREATING"})
    with_ssd = {"instanceProperties": {"localSsds": [{"diskSizeGb": "375"}]}}
    cloud.add_reservation("unlike", "n2-standard-48", 2, {"specificReservation": with_ssd})
    (offering,) = (each for (_, kind), each in project.offerings(web).items() if kind == "reserved")
    assert (offering.origin.machine_type, offering.limit, offering.price) == ("n2-standard-8", 3, 0.388472)

    group_id, _ = project.create_group(offering)
    project.look()[group_id].increase_size(2)
    assert project.offerings(web, after=300)["n2-standard-8", "reserved"] == offering

    cloud.denied = {"compute.reservations.list"}
    assert project.offerings(web, after=300)["n2-standard-8", "reserved"] == offering
    assert "reservations are not known" in project.provider.warnings()[0]


def test_only_the_reserved_copy_names_the_reservation_that_the_pattern_names(project):
    affinity = {
        "consumeReservationType": "SPECIFIC_RESERVATION",
        "key": "compute.googleapis.com/reservation-name",
        "values": ["ours"],
    }
    project.cloud.add_reservation("ours", "n2-standard-4", 2, NAMED)
    offered = project.offerings(pattern(project, {"reservationAffinity": affinity}))

    copies = [project.create_group(offered["n2-standard-4", kind])[1] for kind in ("reserved", "on-demand")]

    assert [copy.get("reservationAffinity") for copy in copies] == [affinity, None]


def test_the_permissions_to_create_groups_are_checked_only_with_a_pattern(project):
    project.cloud.denied = {"compute.instanceTemplates.create"}
    web = project.start().id

    def failed():
        return [check.subject for check in project.provider.run_checks() if check.verdict is Verdict.FAILED]

    assert failed() == []
    project.offerings(web)
    assert failed() == ["permission compute.instanceTemplates.create in project mock-project"]
