import pytest

from autoscaler.cluster import keys
from autoscaler.cluster.nodes import Node
from autoscaler.control.list_prices import estimate, gpu_model_of, machine_types

GKE_GPU = "cloud.google.com/gke-accelerator"


def machine(name, cores=8, gib=32, gpus=0, labels=None, provider_id=""):
    """Like a real node, it reports less memory than its type has."""
    size = {"cpu": cores * 1000, "memory": int(gib * 0.96 * 2**30), "nvidia.com/gpu": gpus}
    labels = ({keys.INSTANCE_TYPE: name} if name else {}) | (labels or {})
    return Node(name="n", provider_id=provider_id, labels=labels, capacity=size, allocatable=size)


@pytest.mark.parametrize(
    ("node", "listed"),
    [
        (machine("m6i.2xlarge"), 0.384),
        (machine("c7g.large", 2, 4), 0.0725),
        (machine("t3.medium", 2, 4), 0.0416),
        (machine("i4i.4xlarge", 16, 128), 1.373),
        (machine("m5.metal", 96, 384), 4.608),
        (machine("g5.12xlarge", 48, 192, 4), 5.672),
        (machine("p4d.24xlarge", 96, 1152, 8), 21.958),
        (machine("m5.xlarge", 4, 16, labels={keys.REGION: "ap-northeast-1"}), 0.248),
        (machine("m5.xlarge", 4, 16, labels={keys.ZONE: "eu-central-1b"}), 0.23),
        (machine("e2-medium", 2, 4), 0.0335),
        (machine("n2d-highcpu-48", 48, 48), 1.497),
        (machine("c4-standard-48-lssd", 48, 180), 3.03),
        (machine("custom-4-30720-ext", 4, 30), 0.266),
        (machine("a2-highgpu-2g", 24, 170, 2), 7.347),
        (machine("g2-standard-24", 24, 96, 2), 2.001),
        (machine("n1-standard-16", 16, 60, 2, {GKE_GPU: "nvidia-tesla-v100"}), 0.76 + 2 * 2.48),
        (machine("n2-standard-8", labels={keys.OS: "windows"}), 0.388 + 0.368),
        (machine("Standard_DS2_v2", 2, 7), 0.146),
        (machine("standard_d8ads_v5"), 0.412),
        (machine("Standard_D64plds_v5", 64, 128), 2.458),
        (machine("Standard_E16-4ds_v5", 4, 128), 1.152),
        (machine("Standard_B2s", 2, 4), 0.0416),
        (machine("Standard_NC24ads_A100_v4", 24, 220, 1), 3.673),
        (machine("Standard_D64s_v5", 64, 256, labels={keys.ZONE: "southcentralus-2"}), 3.686),
        (machine("Standard_NC24ads_A100_v4", 24, 220, 1, {keys.REGION: "centralindia"}), 5.142),
        (machine("Standard_DS2_v2", 2, 7, labels={keys.REGION: "westus2"}), 0.114),
        (machine("Standard_E112ias_v5", 112, 672, labels={keys.REGION: "centralindia"}), 4.404),
        (machine("Standard_ND96isr_H200_v5", 96, 1850, 8), 84.8),
        pytest.param(machine("g5.2xlarge", gpus=0), 1.212, id="the driver has not started"),
        pytest.param(machine("g5.2xlarge", gpus=10), 1.212, id="its GPU is shared by time"),
        pytest.param(
            machine(
                "n1-standard-16",
                gpus=4,
                labels={GKE_GPU: "nvidia-tesla-t4", "cloud.google.com/gke-max-shared-clients-per-gpu": "4"},
            ),
            0.76 + 0.35,
            id="an attached GPU is shared by time",
        ),
        pytest.param(machine("", labels={keys.BETA_INSTANCE_TYPE: "m5d.2xlarge"}), 0.452, id="the old label"),
        pytest.param(machine(""), 0.384, id="an m6i.2xlarge without its label"),
        pytest.param(machine("m99g.2xlarge", labels={keys.ARCH: "arm64"}), 0.3264, id="as an m7g.2xlarge"),
    ],
    ids=lambda each: each.labels[keys.INSTANCE_TYPE] if isinstance(each, Node) else "",
)
def test_an_estimate_is_within_a_tenth_of_the_list_price(node, listed):
    assert estimate(node).hourly == pytest.approx(listed, rel=0.1)


@pytest.mark.parametrize(
    ("name", "label", "value"),
    [
        ("m6i.2xlarge", "eks.amazonaws.com/capacityType", "SPOT"),
        ("n2-standard-8", "cloud.google.com/gke-spot", "true"),
        ("n2-standard-8", "cloud.google.com/gke-preemptible", "true"),
        ("Standard_D8s_v5", "kubernetes.azure.com/scalesetpriority", "spot"),
        ("", "karpenter.sh/capacity-type", "spot"),
    ],
)
def test_spot_has_a_discount_and_says_so(name, label, value):
    price = estimate(machine(name, labels={label: value}))

    assert price == estimate(machine(name), spot=True)
    assert 0 < price.hourly < estimate(machine(name)).hourly / 2
    assert price.estimated
    assert "spot at its usual discount" in price.basis


@pytest.mark.parametrize(
    "name",
    [
        "m6i.",
        "m6i.0xlarge",
        "m6i.metal-xl",
        "custom-0-0",
        "x9-custom-2-4096",
        "a2-highgpu-3g",
        "Standard_D0_v5",
    ],
)
def test_a_strange_name_is_priced_by_the_nodes_size(name):
    assert estimate(machine(name)) == estimate(machine(""))
    assert estimate(machine(name)).basis == "estimated from cores, memory and GPUs"


@pytest.mark.parametrize(
    ("node", "name", "facts"),
    [
        (machine("m5.large"), "c7g.4xlarge", (16, 32, 0, "", "arm64", 234)),
        (machine("", provider_id="aws:///a/i-1"), "g6.12xlarge", (48, 192, 4, "l4", "amd64", 234)),
        (machine("", labels={keys.ZONE: "us-east1-b"}), "a2-highgpu-2g", (24, 170, 2, "a100", "amd64", None)),
        (machine("Standard_DS2_v2"), "Standard_E8ps_v6", (8, 64, 0, "", "arm64", None)),
    ],
)
def test_the_types_that_a_node_could_be_replaced_by(node, name, facts):
    (it,) = (each for each in machine_types(node) if each.name == name)

    assert (it.cores, it.memory_gib, it.gpus, it.gpu_model, it.architecture, it.max_pods) == facts
    assert it.price == estimate(machine(name, it.cores, it.memory_gib, it.gpus))


def test_replacements_are_priced_on_the_terms_of_the_node():
    node = machine("m6i.2xlarge", labels={keys.REGION: "eu-west-2", keys.OS: "windows"})
    types = {each.name: each for each in machine_types(node, spot=True)}

    assert types["m6i.2xlarge"].price == estimate(node, spot=True)
    assert {each.architecture for each in types.values()} == {"amd64"}
    assert machine_types(machine("m1.large", provider_id="openstack:///1")) == []


def test_a_gpus_model_is_told_by_the_type_or_a_label():
    product = {"nvidia.com/gpu.product": "NVIDIA-A100-SXM4-80GB"}
    nodes = machine("g4dn.xlarge"), machine("", labels=product), machine("m5.large")

    assert list(map(gpu_model_of, nodes)) == ["t4", "a100-80gb", ""]
