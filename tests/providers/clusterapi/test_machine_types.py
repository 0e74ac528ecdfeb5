"""The catalogue of machine types, and the offerings that it gives a pattern."""

import pytest

from providers.clusterapi._api import CAPACITY
from tests.providers.clusterapi.patterns import (
    AWS,
    ONE_TYPE,
    OPENSHIFT_AWS,
    SAMPLE,
    catalogue,
    deployment,
    machine_set,
    offerings,
    sell,
)

pytestmark = pytest.mark.slow

A, B = "us-east-1a", "us-east-1b"


@pytest.mark.parametrize("text", [SAMPLE, "\ufeff---\n" + SAMPLE.replace("\n", "\r\n")])
def test_the_frozen_sample_is_read(capi, text):
    deployment(capi)
    sell(capi, text)

    found = offerings(capi)

    assert {key: each.price for key, each in found.items()} == {
        ("m7i.large", A, "on-demand"): 0.1008,
        ("m7i.large", A, "spot"): 0.04,
        ("m7i.large", B, "on-demand"): 0.1008,
        ("m7i.large", B, "spot"): 0.04,
        ("r7i.2xlarge", A, "on-demand"): 0.5292,
    }
    large = found["r7i.2xlarge", A, "on-demand"]
    assert large.template.capacity == {"cpu": 8, "memory": 64 * 2**30, "pods": 58}
    assert large.labels == {"nodegroups/instance-family": "r7i", "example.com/tier": "memory"}


@pytest.mark.parametrize(
    ("parts", "offered"),
    [
        ({"status": {"nodeInfo": {"architecture": "arm64"}}}, "m7g.large"),
        ({"status": {"capacity": {"nvidia.com/gpu": "8"}}}, "g6.xlarge"),
        ({"annotations": {"nodegroups/devices": "driver=gpu.nvidia.com count=8"}}, "g6.2xlarge"),
    ],
)
def test_only_what_the_patterns_image_can_run_is_offered(capi, parts, offered):
    deployment(capi, **parts)
    sell(capi, SAMPLE)

    found = offerings(capi)

    assert {name for name, _, _ in found} == {offered}
    node = found[offered, A, "on-demand"].template
    gpus = node.capacity.get("nvidia.com/gpu", 0) + sum(len(pool.devices) for pool in node.devices)
    assert gpus == offered.startswith("g6")


@pytest.mark.slow
def test_a_pattern_with_devices_is_told_that_no_type_declares_any(capi):
    deployment(capi, annotations={"nodegroups/devices": "driver=gpu.nvidia.com count=1"})
    sell(capi, ONE_TYPE.replace("cpu: 8", "cpu: 8, gpus: 1"))

    assert "Give `devices`" in catalogue(capi).problems[0]


def test_a_mistake_in_the_catalogue_is_named_and_fails_no_group(capi):
    deployment(capi)
    mistakes = {
        ONE_TYPE.replace("version: 1", "version: 2"): "reads `version: 1`",
        ONE_TYPE.replace("32Gi", "32"): "types[0]: memory is 32.0, which no node has",
        ONE_TYPE.replace("spotPrice", "spotprice"): "Did you mean 'spotPrice'?",
        ONE_TYPE.replace("0.4", ".nan"): "price",
        ONE_TYPE.replace("big", "very big"): "a label holds",
        ONE_TYPE.replace("cpu: 8", "cpu: 8, arch: x86_64"): "not one of amd64",
        ONE_TYPE + ONE_TYPE.splitlines()[-1]: "type big is given twice",
        ONE_TYPE + "patches: {type: {size: $name}}": "unknown placeholder '$name'",
        ONE_TYPE + "patches: {type: {size: x-$cpu}}": "a whole value may be $type",
        ONE_TYPE + "patches: {spot: {until: 2030-01-01}}": "put it in quotes",
        ONE_TYPE + "zones: [{name: us-east-1b}]": "give that zone a patch with its subnet",
        ONE_TYPE.replace("cpu: 8", "cpu: 8, zones: [c]") + f"zones: [{{name: {A}}}]": "names the zone 'c'",
        ONE_TYPE.replace("cpu: 8", "cpu: 8, gpus: 1"): "none of its machine types",
        ONE_TYPE + "#" * 2**18: "over 256 KiB",
        None: "no UTF-8 text under the key 'machine-types.yaml'",
    }
    catalogue(capi)
    for text, said in mistakes.items():
        sell(capi, text)
        capi.after(300)

        found = capi.provider.catalogue("any")
        assert not found.offerings
        assert said in found.problems[0]
        assert capi.group().target_size() == 0
    assert capi.writes() == []


@pytest.mark.parametrize(
    ("parts", "said"),
    [
        ({"kind": "DockerMachineTemplate"}, "give patches.type"),
        ({"kind": "OpenStackMachineTemplate", "fields": {"flavor": {"id": "1"}}}, "give patches.type"),
        ({"kind": "VSphereMachineTemplate"}, "give patches.spot"),
        ({"metadata": {"labels": {"topology.cluster.x-k8s.io/owned": ""}}}, "outside the topology"),
        ({"annotations": {CAPACITY + "labels": "team"}}, "a taint or label of it cannot be read"),
        ({"annotations": {"nodegroups/machine-types": "eu"}}, "under the key 'eu'"),
    ],
)
def test_a_pattern_that_cannot_be_copied_says_why(capi, parts, said):
    deployment(capi, **parts)
    sell(capi, ONE_TYPE)

    found = catalogue(capi)

    assert not found.offerings
    assert said in found.problems[0]


def test_each_zones_machine_set_gives_the_offerings_of_its_zone(mapi):
    machine_set(mapi, name="a")
    machine_set(mapi, OPENSHIFT_AWS | {"placement": {"availabilityZone": B}}, name="b")
    sell(mapi, ONE_TYPE)

    found = {(zone, each.origin.pattern[-1]) for (_, zone, _), each in offerings(mapi).items()}

    assert found == {(A, "a"), (B, "b")}


def test_only_what_reaches_an_openshift_machine_is_a_new_version(mapi):
    def version_after(fields, text=ONE_TYPE):
        change = {"spec": {"template": {"spec": {"providerSpec": {"value": fields}}}}}
        mapi.objects.patch(mapi.path("MachineSet", "worker"), change)
        sell(mapi, text)
        mapi.after(300)
        return mapi.provider.catalogue("any").offerings[0].origin.version

    machine_set(mapi)
    catalogue(mapi)
    first = version_after(AWS)

    assert (
        version_after({"ami": {"id": "ami-2"}, "instanceType": "t3.small", "spotMarketOptions": {}}) == first
    )
    assert version_after({}, ONE_TYPE.replace("0.4", "0.5") + "patches: {spot: {cheap: true}}") == first
    assert version_after({}, ONE_TYPE.replace("cpu: 8", "cpu: 8, patch: {keyName: mine}")) != first
    assert version_after({"subnet": {"id": "subnet-c"}}) != first
