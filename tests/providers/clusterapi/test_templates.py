import pytest

from nodegroups import BadConfiguration, GroupOptions, NodeTemplate, Taint
from providers.clusterapi._api import CAPACITY, Api
from providers.clusterapi.mock._objects import Kind
from tests.providers.clusterapi.scene import SIZED

pytestmark = pytest.mark.slow

OLD, ARCH = "machine.openshift.io/", "kubernetes.io/arch"
INFRASTRUCTURE = Api("infrastructure.cluster.x-k8s.io", "v1beta1")
REF = {"kind": "MetalMachineTemplate", "name": "big"}


def new_keys(**values):
    return {CAPACITY + key.replace("_", "-"): value for key, value in values.items()}


def capacity(**amounts):
    return NodeTemplate(capacity={"cpu": 4, "memory": "16Gi", **amounts}).capacity


def with_infrastructure(scene, status, annotations=(), ref=None):
    scene.objects.define(Kind(Api(INFRASTRUCTURE.group, "v1beta2"), "MetalCluster"))
    scene.objects.define(Kind(INFRASTRUCTURE, REF["kind"], status=False))
    body = {"metadata": {"name": "big"}, "status": status}
    scene.objects.post(INFRASTRUCTURE.path(REF["kind"], scene.cloud.namespace), body)
    ref = REF | (ref or {"apiGroup": INFRASTRUCTURE.group})
    scene.resource(annotations=dict(annotations), spec={"template": {"spec": {"infrastructureRef": ref}}})


def test_every_annotation_reaches_the_template(capi):
    annotations = new_keys(
        ephemeral_disk="100Gi",
        maxPods="250",
        gpu_count="2",
        gpu_type="amd.com/gpu",
        labels="team=ml,topology.kubernetes.io/zone=b",
        taints="dedicated=ml:NoSchedule,slow:PreferNoSchedule",
        csi_driver="ebs.csi.aws.com=25",
    )
    capi.resource(annotations=SIZED | annotations)

    assert capi.group().template_node_info() == NodeTemplate(
        capacity=capacity(pods=250, **{"ephemeral-storage": "100Gi", "amd.com/gpu": 2}),
        labels={"kubernetes.io/os": "linux", ARCH: "amd64", "team": "ml", "topology.kubernetes.io/zone": "b"},
        taints=[Taint("dedicated", "ml"), Taint("slow", "", "PreferNoSchedule")],
        zones=["b"],
        attach_limits={"ebs.csi.aws.com": 25},
    )
    assert capi.group().status().warnings == ()


@pytest.mark.parametrize(
    ("annotations", "warning"),
    [
        (new_keys(gpu_count="1"), "add gpu-type"),
        (new_keys(dra_driver="gpu.example.com"), "needs gpu-count"),
        (new_keys(maxPods="lots"), "'lots' is not a quantity"),
    ],
)
def test_what_cannot_be_used_is_left_out_with_a_warning(capi, annotations, warning):
    capi.resource(annotations=SIZED | annotations)

    assert capi.group().template_node_info().capacity == capacity()
    (told,) = capi.group().status().warnings
    assert warning in told


@pytest.mark.parametrize(
    ("annotations", "warning"),
    [
        (new_keys(taints="a=b:NoSchedule,c=d:Never"), "not a taint effect"),
        (new_keys(labels="kubernetes.io/arch:arm64"), "not key=value"),
    ],
)
def test_a_template_is_not_published_without_a_taint_or_label(scene, annotations, warning):
    scene.resource(annotations=SIZED | annotations)

    assert scene.group().template_node_info() is None
    assert warning in scene.group().status().warnings[0]


def test_a_template_waits_for_an_infrastructure_template_that_may_yet_be_read(capi):
    with_infrastructure(capi, {"nodeInfo": {"architecture": "arm64"}}, SIZED)
    capi.refuse("GET", "/big", 429, times=1)

    assert capi.group().template_node_info() is None
    assert "MetalMachineTemplate big cannot be read" in capi.group().status().warnings[0]
    capi.after(31)
    assert capi.group().template_node_info().labels[ARCH] == "arm64"


def test_a_group_of_unknown_capacity_has_no_template_and_says_so(scene):
    scene.resource(annotations=new_keys(cpu="4"))

    assert scene.group().template_node_info() is None
    assert "capacity is unknown" in scene.group().status().warnings[0]


@pytest.mark.parametrize(
    "ref",
    [{"apiVersion": str(INFRASTRUCTURE)}, {"apiGroup": INFRASTRUCTURE.group}],
    ids=["v1beta1", "v1beta2"],
)
def test_the_infrastructure_template_fills_in_what_annotations_leave_out(capi, ref):
    status = {"capacity": {"cpu": 64, "memory": "16Gi", "pods": "8"}, "nodeInfo": {"architecture": "arm64"}}
    with_infrastructure(capi, status, new_keys(cpu="4"), ref)

    template = capi.group().template_node_info()

    assert template.capacity == capacity()
    assert template.labels == {ARCH: "arm64", "kubernetes.io/os": "linux"}


def test_a_capacity_that_is_published_later_is_picked_up(capi):
    with_infrastructure(capi, {})
    assert capi.group().template_node_info() is None

    path = INFRASTRUCTURE.path(REF["kind"], capi.cloud.namespace, "big")
    capi.objects.patch(path, {"status": {"capacity": {"cpu": "4", "memory": "16Gi"}}})
    capi.after(61)

    assert capi.group().template_node_info().capacity == capacity()


@pytest.mark.parametrize("annotations", [SIZED, {}], ids=["annotated", "not annotated"])
def test_a_forbidden_infrastructure_template_matters_only_without_annotations(capi, annotations):
    with_infrastructure(capi, {}, annotations)
    capi.refuse("GET", "/big", 403)

    warnings = capi.group().status().warnings

    assert warnings == () if annotations else "MetalMachineTemplate big cannot be read" in warnings[0]


def test_cluster_api_foresees_only_the_labels_that_it_syncs(capi):
    synced = {
        "node-role.kubernetes.io/a": "",
        "x.node.cluster.x-k8s.io/b": "",
        "node-restriction.kubernetes.io/c": "",
    }
    unsynced = {"team": "web", "x.node-role.kubernetes.io/d": "", "mynode.cluster.x-k8s.io/e": ""}
    capi.resource(spec={"template": {"metadata": {"labels": synced | unsynced}}})

    assert capi.group().template_node_info().labels.keys() == {*synced, ARCH, "kubernetes.io/os"}


def test_annotations_win_over_the_spec(mapi):
    taints = [{"key": key, "value": "spec", "effect": "NoSchedule"} for key in "ab"]
    machine = {"metadata": {"labels": {"a": "spec", "b": "spec"}}, "taints": taints}
    annotations = SIZED | new_keys(labels="b=note", taints="b=note:NoSchedule")
    mapi.resource(annotations=annotations, spec={"template": {"spec": machine}})

    template = mapi.group().template_node_info()

    assert (template.labels["a"], template.labels["b"]) == ("spec", "note")
    assert template.taints == (Taint("a", "spec"), Taint("b", "note"))


def test_a_taint_that_is_removed_leaves_the_template(capi):
    capi.resource(annotations=SIZED | new_keys(taints="a:NoSchedule"))
    assert capi.group().template_node_info().taints

    capi.annotate("MachineSet", "web", new_keys(taints=None))

    assert not capi.group().template_node_info().taints


@pytest.mark.parametrize(
    ("newer", "cpu", "warning"),
    [
        pytest.param({}, 4, None, id="older keys alone"),
        pytest.param(new_keys(cpu="4000m", memory="17179869184"), 4, None, id="newer keys that agree"),
        pytest.param(new_keys(gpu_type="amd.com/gpu"), 4, None, id="the gpu is always nvidia's"),
        pytest.param(
            new_keys(cpu="2"), 2, "cpu is 2 and wins, but machine.openshift.io/vCPU is 4", id="stale"
        ),
        pytest.param(new_keys(cpu="four"), 4, "'four' is not a quantity", id="a bad newer key"),
    ],
)
def test_the_machine_api_falls_back_on_its_older_keys(mapi, newer, cpu, warning):
    older = {OLD + "vCPU": "4", OLD + "memoryMb": "16384", OLD + "GPU": "1", OLD + "maxPods": "250"}
    mapi.resource(annotations=older | newer)

    warnings = mapi.group().status().warnings

    assert mapi.group().template_node_info().capacity == capacity(cpu=cpu, pods=250, **{"nvidia.com/gpu": 1})
    assert warning in warnings[0] if warning else not warnings


def test_an_older_key_with_a_unit_is_not_guessed_at(mapi):
    mapi.resource(annotations={OLD + "vCPU": "4", OLD + "memoryMb": "16Gi"})

    assert mapi.group().template_node_info() is None
    assert "memoryMb: '16Gi' is not a whole number" in mapi.group().status().warnings[0]


def test_the_default_architecture_comes_from_the_environment(capi):
    capi.resource()

    capi.start(env={"CAPI_SCALE_ZERO_DEFAULT_ARCH": "s390x"})

    assert capi.group().template_node_info().labels[ARCH] == "s390x"
    with pytest.raises(BadConfiguration, match="Use one of amd64"):
        capi.start(env={"CAPI_SCALE_ZERO_DEFAULT_ARCH": "x86"})


def test_options_override_the_defaults_unless_they_are_bad(scene):
    prefix = f"{scene.api.group}/autoscaling-options-"
    scene.resource(
        annotations={prefix + "scaledownunneededtime": "2m", prefix + "maxnodeprovisiontime": "soon"}
    )

    assert scene.group().options(GroupOptions()) == GroupOptions(scale_down_unneeded_time=120)


def test_the_price_comes_from_an_annotation(scene):
    scene.resource(annotations={"nodegroups/hourly-price": "0.25"})

    group = scene.group()

    assert scene.provider.declared_price(group.id) == 0.25


def test_a_dra_driver_has_the_gpus_that_the_infrastructure_counts(capi):
    status = {"capacity": {"cpu": "4", "memory": "16Gi", "nvidia.com/gpu": "2"}}
    with_infrastructure(capi, status, new_keys(dra_driver="gpu.example.com", gpu_count="2"))

    template = capi.group().template_node_info()

    assert [(pool.driver, len(pool.devices)) for pool in template.devices] == [("gpu.example.com", 2)]
    assert (template.capacity, capi.group().status().warnings) == (capacity(), ())
