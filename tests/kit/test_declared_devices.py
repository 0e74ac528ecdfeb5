import pytest

from nodegroups import Declared, Device, DevicePool, NodeTemplate

CAPACITY = "capacity.cluster-autoscaler.kubernetes.io/"
GPU = "nvidia.com/gpu"


def declaring(text):
    return Declared.from_tags({"nodegroups/devices": text})


def annotated(annotations):
    declared = Declared()
    declared.add_annotations(annotations, api_group="cluster.x-k8s.io")
    return declared


def test_every_type_of_field_is_read():
    declared = declaring(
        "driver=gpu.nvidia.com count=2 productName=NVIDIA H100 80GB HBM3 int:cores=132 bool:ecc=true "
        "version:cudaComputeCapability=9.0.0 string:count=x example.com/rack=7 capacity:memory=80Gi "
        "shared=true"
    )

    attributes = {"productName": "NVIDIA H100 80GB HBM3", "cores": 132, "ecc": True, "count": "x"}
    fields = {
        "attributes": attributes | {"example.com/rack": "7"},
        "versions": {"cudaComputeCapability": "9.0.0"},
        "capacity": {"memory": "80Gi"},
        "shared": True,
    }
    devices = [Device("device-0", **fields), Device("device-1", **fields)]
    assert (declared.devices, declared.warnings) == ([DevicePool("gpu.nvidia.com", devices)], [])


def test_our_own_words_are_read_in_any_letter_case():
    typed = "Driver=a.io\r\nCount=2 SHARED=True Capacity:memory=1Gi"

    assert declaring(typed) == declaring("driver=a.io count=2 shared=true capacity:memory=1Gi")


def test_kinds_of_one_driver_share_a_pool():
    pools = declaring("driver=a.io count=2 size=s driver=b.io driver=a.io size=l driver=c.io count=0").devices

    assert [(pool.driver, [d.attributes.get("size") for d in pool.devices]) for pool in pools] == [
        ("a.io", ["s", "s", "l"]),
        ("b.io", [None]),
    ]


def test_a_long_value_goes_on_in_numbered_keys():
    tags = {
        "nodegroups_devices-10": "c",
        "NodeGroups_Devices": "driver=a.io name=a",
        "nodegroups_devices-2": "b",
    }

    assert Declared.from_tags(tags).devices == declaring("driver=a.io name=a b c").devices


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ("8", "write it like driver=gpu.nvidia.com count=8"),
        ('{"driver": "a.io"}', "write it like driver=gpu.nvidia.com count=8"),
        ("driver=a.io,count=8", "write it like gpu.nvidia.com"),
        ("driver=a.io type=gpu,count=8", "put a space, and no comma"),
        ("driver=a.io type=gpu, count=8", "put a space, and no comma"),
        ('driver=a.io productName="NVIDIA H100"', "leave the quotes out"),
        ("driver=a.io count=-1", "write it like count=8"),
        ("driver=a.io count=200 driver=b.io count=57", "at most 256 devices"),
        ("driver=a.io count=999999999", "at most 256 devices"),
        ("driver=a.io product-name=x", "use at most 32 letters, digits and _"),
        ("driver=a.io float:speed=1.5", "use string, int, bool, version or capacity"),
        ("driver=a.io int:cores=1.5", "write it like 4"),
        (f"driver=a.io int:cores={2**63}", "write it like 4"),
        ("driver=a.io version:cuda=9.0", "like 9.0.0"),
        ("driver=a.io capacity:memory=80GB", "write it like 2, 500m"),
        ("driver=a.io capacity:memory=-1", "like 80Gi"),
        ("driver=a.io type=gpu type=mig", "start each kind of device with driver="),
        (f"driver=a.io name={'x' * 65}", "keep it to 64 bytes"),
        ("driver=a.io " + " ".join(f"a{n}=x" for n in range(33)), "at most 32 attributes"),
        ("driver=a.io " * 1000, "keep it to 8192 characters"),
    ],
    ids=lambda value: value[:40],
)
def test_a_bad_declaration_declares_nothing_and_gives_the_remedy(text, remedy):
    declared = declaring(text)

    assert declared.devices == []
    assert [w.startswith("ignoring nodegroups/devices: ") and remedy in w for w in declared.warnings] == [
        True
    ]


@pytest.mark.parametrize(("driver", "resources"), [("gpu.nvidia.com", set()), ("dra.net", {GPU})])
def test_a_gpu_driver_takes_the_place_of_the_device_plugin(driver, resources):
    template = declaring(f"driver={driver}").apply(NodeTemplate(capacity={GPU: 8}))

    assert template.capacity.keys() == template.allocatable.keys() == {"pods", *resources}


def test_the_cluster_autoscalers_annotations_declare_gpus_and_no_resource():
    keys = {"dra-driver": "gpu.example.com", "gpu-count": "2", "gpu-type": GPU}

    declared = annotated({CAPACITY + key: value for key, value in keys.items()})

    assert declared == declaring("driver=gpu.example.com count=2 type=gpu")


def test_our_key_beats_the_cluster_autoscalers():
    keys = {CAPACITY + "dra-driver": "a.io", CAPACITY + "gpu-count": "2", "nodegroups/devices": "driver=b.io"}

    assert annotated(keys) == declaring("driver=b.io")


@pytest.mark.parametrize(
    ("driver", "count", "remedy"),
    [
        ("a.io", "", "it needs gpu-count"),
        ("a.io", "1e9", "it needs gpu-count"),
        ("a.io x=1", "1", "write it like"),
    ],
)
def test_bad_annotations_declare_nothing(driver, count, remedy):
    declared = annotated({CAPACITY + "dra-driver": driver, CAPACITY + "gpu-count": count})

    assert (declared.devices, declared.resources) == ([], {})
    assert [remedy in warning for warning in declared.warnings] == [True]
