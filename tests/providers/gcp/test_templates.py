from fractions import Fraction

import pytest

from nodegroups import GroupOptions, Taint

pytestmark = pytest.mark.slow

MIB, GIB = 2**20, 2**30
TYPE, ZONE, ARCH = "node.kubernetes.io/instance-type", "topology.kubernetes.io/zone", "kubernetes.io/arch"
SSD = {"type": "SCRATCH", "initializeParams": {"diskType": "local-ssd"}}


def kube_env(text):
    return {"metadata": {"items": [{"key": "kube-env", "value": text}]}}


def declaring(variables):
    return kube_env(f"AUTOSCALER_ENV_VARS: {variables}\n")


def group_of(project, template, **spec):
    """An empty group of n2-standard-4 with a 100 GiB boot disk, unless `template` says otherwise."""
    group_id = project.add(**spec)
    project.cloud.switch_template(group_id, template)
    return project.look()[group_id]


@pytest.mark.parametrize(
    ("template", "cpu", "memory_mib", "disk_mib"),
    [
        pytest.param({}, 4, 16019, 96451, id="COS"),
        pytest.param(declaring("os_distribution=ubuntu_containerd"), 4, 16015, 98967, id="Ubuntu"),
        pytest.param(declaring("os=windows;os_distribution=windows_ltsc"), 4, 16384, 102273, id="Windows"),
        pytest.param({"machineType": "t2a-standard-4"}, 4, 16020, 96387, id="Arm"),
        pytest.param({"machineType": "e2-custom-small-2048"}, 2, 1988, 96451, id="shared cores"),
        pytest.param({"machineType": "n2-custom-2-32768-ext"}, 2, 32118, 96451, id="extended memory"),
        pytest.param(
            {"disks": [{"boot": True, "diskSizeGb": "100"}]}, 4, 16019, 96451, id="size on the disk"
        ),
        pytest.param({"disks": [{"boot": True}]}, 4, 16019, 0, id="size left to the image"),
        pytest.param(declaring("BLOCK_EPH_STORAGE_BOOT_DISK=true"), 4, 16019, 0, id="boot disk not used"),
        pytest.param(
            declaring("ephemeral_storage_local_ssd_count=2") | {"disks": [SSD] * 2},
            4,
            16019,
            754596,
            id="SSDs",
        ),
    ],
)
def test_capacity_leaves_out_what_the_system_keeps(project, template, cpu, memory_mib, disk_mib):
    node = group_of(project, template).template_node_info()

    disk = node.capacity.get("ephemeral-storage", 0)
    assert (node.capacity["cpu"], node.capacity["memory"] // MIB, disk // MIB) == (cpu, memory_mib, disk_mib)
    assert node.allocatable == node.capacity


@pytest.mark.parametrize(
    ("env", "memory_mib", "disk_share"),
    [
        ("AUTOSCALER_ENV_VARS: kube_reserved=cpu=80m,memory=1Gi", 1124, 0.9),
        ("KUBELET_TEST_ARGS: --v=2 --kube-reserved=cpu=80m,memory=1Gi --x", 1124, 0.9),
        (
            "AUTOSCALER_ENV_VARS: kube_reserved=cpu=80m;"
            "evictionHard=memory.available=1Gi,nodefs.available=25%",
            1024,
            0.75,
        ),
    ],
)
def test_allocatable_leaves_out_reservations_and_eviction_thresholds(project, env, memory_mib, disk_share):
    node = group_of(project, kube_env(env)).template_node_info()

    assert node.allocatable["cpu"] == Fraction("3.92")
    assert node.capacity["memory"] - node.allocatable["memory"] == memory_mib * MIB
    assert node.allocatable["ephemeral-storage"] / node.capacity["ephemeral-storage"] == pytest.approx(
        disk_share
    )


def test_kube_env_declares_labels_taints_resources_and_options(project):
    web = group_of(
        project,
        kube_env(
            "NODE_LABELS: ignored=yes\r\nNODE_TAINTS: team=ml:NoSchedule,bare=:NoExecute\r\n"
            "AUTOSCALER_ENV_VARS: node_labels='team=ml,clusterautoscaler-nodetemplate-resources.fpga=2';\r\n"
            "  extended_resources=fpga=1,dongle=3; autoscaling_options=scaledownunneededtime=90s;\r\n"
        ),
    )

    node = web.template_node_info()
    assert (node.labels["team"], "ignored" in node.labels) == ("ml", False)
    assert node.taints == (Taint("team", "ml"), Taint("bare", "", "NoExecute"))
    assert (node.capacity["fpga"], node.capacity["dongle"], node.capacity["pods"]) == (2, 3, 110)
    assert node.static_pods == ({"cpu": Fraction("0.1")},)
    assert web.options(GroupOptions()) == GroupOptions(scale_down_unneeded_time=90)
    assert web.status().warnings == ()


@pytest.mark.parametrize(
    "variable",
    [
        "node_labels=team",
        "arch=sparc",
        "kube_reserved=memory=lots",
        "autoscaling_options=scaledownutilizationthreshold=50",
        "ephemeral_storage_local_ssd_count=two",
    ],
)
def test_a_bad_value_costs_one_warning_and_not_the_template(project, variable):
    web = group_of(project, declaring(variable))

    (warning,) = web.status().warnings
    assert warning.startswith(f"ignoring {variable.partition('=')[0]}")
    assert web.template_node_info().capacity["cpu"] == 4


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        (kube_env("A: b\nKUBELET_KEY: hunter2: x\n"), "not valid YAML, near line 2"),
        (kube_env("KUBELET_KEY=hunter2"), "not a YAML map"),
        (kube_env("!!bool hunter2"), "not a YAML map"),
        (kube_env("!!timestamp hunter2"), "not a YAML map"),
        (kube_env("A: " + "[" * 200_000), "not valid YAML"),
        (declaring("node_taints=a=b:Never"), "node_taints"),
        (kube_env("NODE_TAINTS:\n- a=hunter2:NoSchedule"), "NODE_TAINTS"),
        (kube_env("AUTOSCALER_ENV_VARS:\n  node_taints: a=hunter2:NoSchedule"), "AUTOSCALER_ENV_VARS"),
        (declaring("ephemeral_storage_local_ssd_count=1"), "has 0 local SSDs"),
        ({"machineType": "z9-unheard-of"}, "cannot read machine type"),
    ],
)
def test_a_group_whose_node_cannot_be_predicted_says_why_and_still_grows(project, template, cause):
    web = group_of(project, template)
    web.increase_size(1)

    (warning,) = web.status().warnings
    assert (web.template_node_info(), cause in warning, "hunter2" in warning) == (None, True, False)
    assert project.cloud.target(web.id) == 1


def test_a_template_that_could_not_be_read_is_tried_again_later(project):
    project.cloud.reject("instanceTemplates", 403, "forbidden")
    web = project.start()
    project.cloud.accept("instanceTemplates")

    assert project.look(after=10)[web.id].template_node_info() is None
    assert project.look(after=60)[web.id].template_node_info().labels[TYPE] == "n2-standard-4"


def accelerators(kind, count):
    return {"guestAccelerators": [{"acceleratorType": kind, "acceleratorCount": count}]}


@pytest.mark.parametrize(
    ("template", "gpus"),
    [
        pytest.param(accelerators("nvidia-tesla-t4", 2), 2, id="attached"),
        pytest.param({"machineType": "g2-standard-4"}, 1, id="built in"),
        pytest.param({"machineType": "g2-standard-4"} | accelerators("nvidia-l4", 1), 1, id="named twice"),
        pytest.param({"machineType": "g2-custom-4-19456"}, 1, id="built into a custom type"),
        pytest.param({"machineType": "g2-custom-24-110592"}, 2, id="two in a larger custom type"),
        pytest.param(accelerators("ct5lp", 4), 0, id="a TPU"),
        pytest.param(
            accelerators("nvidia-l4", 1) | declaring("node_labels=cloud.google.com/gke-gpu-dra-driver=true"),
            0,
            id="offered through DRA",
        ),
    ],
)
def test_gpus_are_counted_once(project, template, gpus):
    assert group_of(project, template).template_node_info().capacity.get("nvidia.com/gpu", 0) == gpus


@pytest.mark.parametrize(
    ("template", "spot"),
    [
        ({}, False),
        ({"scheduling": {"provisioningModel": "SPOT"}}, True),
        ({"scheduling": {"preemptible": True}}, True),
        (declaring("node_labels=cloud.google.com/gke-spot=true"), True),
    ],
)
def test_spot_is_read_from_the_scheduling_or_a_label(project, template, spot):
    assert group_of(project, template).template_node_info().spot is spot


def test_mixed_types_across_a_region_are_planned_at_their_smallest(project):
    web = project.start(regional=True)
    selections = {"lean": {"machineTypes": ["c4a-highcpu-8"]}, "roomy": {"machineTypes": ["n2-highmem-4"]}}
    project.cloud.patch_group(web.id, {"instanceFlexibilityPolicy": {"instanceSelections": selections}})
    project.cloud.reject("us-central1-a/machineTypes/c4a", 404, "notFound")

    node = project.look()[web.id].template_node_info()

    assert (node.capacity["cpu"], round(node.capacity["memory"] / GIB)) == (4, 16)
    assert not {TYPE, ZONE, ARCH} & node.labels.keys()
    assert node.zones == ("us-central1-a", "us-central1-b", "us-central1-c")


def test_a_canary_promises_only_what_both_templates_offer(project):
    web = project.start()
    old = project.cloud.switch_template(web.id, declaring("node_labels=team=ml,v=1"))
    new = project.cloud.switch_template(
        web.id,
        {"machineType": "n2-standard-2"} | declaring("node_labels=team=ml,v=2;node_taints=new=:NoSchedule"),
    )
    project.cloud.patch_group(web.id, {"versions": [{"instanceTemplate": url} for url in (old, new)]})

    node = project.look()[web.id].template_node_info()

    assert (node.capacity["cpu"], node.taints) == (2, (Taint("new"),))
    assert (node.labels["team"], "v" in node.labels) == ("ml", False)


def test_the_groups_own_metadata_beats_the_templates(project):
    web = project.start(labels={"team": "old"})
    config = {"properties": {"metadata": {"kube-env": "NODE_LABELS: team=new"}}}
    project.cloud.patch_group(web.id, {"allInstancesConfig": config})

    assert project.look()[web.id].template_node_info().labels["team"] == "new"


@pytest.mark.parametrize(
    ("template", "price", "warned"),
    [
        pytest.param(declaring("hourly_price=0.19"), 0.19, False, id="in kube-env"),
        pytest.param(
            declaring("hourly_price=9") | {"labels": {"nodegroups_hourly-price": "0_19"}},
            0.19,
            False,
            id="a label wins",
        ),
        pytest.param({"labels": {"nodegroups_hourly-price": "0-19"}}, None, True, id="another spelling"),
    ],
)
def test_a_price_is_declared(project, template, price, warned):
    group = group_of(project, template)

    assert project.provider.declared_price(group.id) == price
    assert any("0_25" in warning for warning in group.status().warnings) == warned


@pytest.mark.parametrize(
    ("machine_type", "features", "cpu"),
    [
        ("n2-standard-16", {"threadsPerCore": 1}, 8),
        ("n2-standard-16", {"threadsPerCore": 2}, 16),
        ("n2-standard-16", {"visibleCoreCount": 2}, 4),
        ("n2-standard-16", {"visibleCoreCount": 4, "threadsPerCore": 1}, 4),
        ("n2-custom-16-32768", {"threadsPerCore": 1}, 8),
        ("t2a-standard-16", {"threadsPerCore": 1}, 16),
        ("t2d-standard-16", {"visibleCoreCount": 4}, 4),
    ],
)
def test_only_the_threads_that_the_vm_sees_are_counted(project, machine_type, features, cpu):
    web = group_of(project, {"machineType": machine_type, "advancedMachineFeatures": features})

    assert web.template_node_info().capacity["cpu"] == cpu


@pytest.mark.parametrize(
    ("env", "pods"),
    [
        ("MAX_PODS_PER_NODE: '32'", 32),
        ("MAX_PODS_PER_NODE:\t32\t\r\n", 32),
        ("MAX_PODS_PER_NODE: ''", 110),
        ("KUBELET_ARGS: --v=2 --max-pods=64", 64),
        ("MAX_PODS_PER_NODE: 32\nAUTOSCALER_ENV_VARS: extended_resources=pods=20", 20),
    ],
)
def test_kube_env_limits_the_pods(project, env, pods):
    web = group_of(project, kube_env(env))

    assert (web.template_node_info().allocatable["pods"], web.status().warnings) == (pods, ())


def test_a_selection_that_only_adds_disks_keeps_the_templates_boot_disk(project):
    web = project.start(regional=True)
    storage = web.template_node_info().capacity["ephemeral-storage"]
    selections = {"fast": {"machineTypes": ["n2-standard-4"], "disks": [SSD]}}
    project.cloud.patch_group(web.id, {"instanceFlexibilityPolicy": {"instanceSelections": selections}})

    assert project.look()[web.id].template_node_info().capacity["ephemeral-storage"] == storage


def test_a_custom_type_whose_template_names_its_gpus_needs_no_machine_type(project):
    project.cloud.denied = {"compute.machineTypes.get"}

    web = group_of(project, {"machineType": "g2-custom-4-19456"} | accelerators("nvidia-l4", 1))

    assert web.template_node_info().capacity["nvidia.com/gpu"] == 1


def test_the_label_of_gkes_driver_declares_the_gpus_as_devices(project):
    labelled = declaring("node_labels=cloud.google.com/gke-gpu-dra-driver=true")

    (pool,) = group_of(project, accelerators("nvidia-l4", 2) | labelled).template_node_info().devices

    assert (pool.driver, [d.attributes for d in pool.devices]) == ("gpu.nvidia.com", [{"type": "gpu"}] * 2)
