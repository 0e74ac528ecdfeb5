"""What we do not implement refuses its NodePool, by name."""

import pytest

from autoscaler.cluster.kinds import load
from autoscaler.cluster.snapshot import Snapshot
from autoscaler.planning.settings import node_pools, with_node_pools
from tests.builders import settings, taint
from tests.karpenter.objects import EC2_CLASS, POOL, node_pool, overlay
from tests.offerings.scene import config, pool, requirement

NODE_CLASS = {
    "apiVersion": "karpenter.k8s.aws/v1",
    "kind": "EC2NodeClass",
    "metadata": {"name": "default"},
    "spec": {"userData": "hunter2"},
    "status": {"instanceProfile": "nodes"},
}
ON_EC2 = {"pattern": None, "template": {"nodeClassRef": EC2_CLASS}}


def read(*objects, unread=(), **flags):
    snapshot = Snapshot()
    for each in objects:
        load(snapshot, each)
    return with_node_pools(settings(karpenter_node_pools=True, **flags), snapshot.karpenter, unread)


@pytest.mark.parametrize(
    ("given", "why"),
    [
        (node_pool(priority=1), "spec.priority is not implemented"),
        (node_pool(template={"kubelet": {}}), "spec.template.spec.kubelet is not implemented"),
        (
            node_pool(disruption={"consolidationPolicy": "Eager"}),
            "spec.disruption.consolidationPolicy: 'Eager' is not implemented",
        ),
        (node_pool(disruption={"consolidateAfter": "soon"}), "consolidateAfter"),
        (node_pool(disruption={"budgets": [{"schedule": "often", "duration": "1h"}]}), "budgets: schedule"),
        (node_pool(template={"expireAfter": "0s"}), "expireAfter must be above 0s"),
        (node_pool(requirement("cores", "Gt", "many")), "spec.template.spec.requirements[1]: Gt takes"),
        (node_pool(limits={"cpus": 1}), "'cpus' is no resource"),
        (node_pool(replicas=1, weight=1), "replicas goes with no weight"),
        (node_pool(metadata={"labels": {"karpenter.k8s.aws/ec2nodeclass": "a"}}), "Karpenter would claim"),
        (node_pool(pattern=None), "KWOKNodeClass is not implemented; name a group to copy"),
        (node_pool(**ON_EC2), "there is no EC2NodeClass default"),
        (node_pool() | {"apiVersion": "karpenter.sh/v1beta1"}, "its apiVersion is not karpenter.sh/v1"),
    ],
)
def test_it_is_refused_alone(given, why):
    result = read(given, node_pool(name="other"))

    assert why in result.karpenter.refused["general"]
    assert list(node_pools(result)) == ["other"]


def test_a_key_with_no_value_counts_as_left_out():
    typed = node_pool(metadata={"labels": None}, template={"taints": None}, limits=None, disruption=None)
    result = read(typed, overlay(price="1", capacity=None))

    assert node_pools(result) == node_pools(read(node_pool(), overlay(price="1")))


def test_a_pool_of_the_file_keeps_its_name():
    assert (
        "--config has its name"
        in read(node_pool(), config=config(pool(name="general"))).karpenter.refused["general"]
    )


def test_no_pool_is_used_while_its_machines_cannot_be_counted():
    assert not node_pools(read(node_pool(), unread={"NodeClaim"}))


def test_the_provider_gets_the_whole_node_class_and_no_message_does():
    template = ON_EC2["template"] | {"taints": [taint("a")], "startupTaints": [taint("b")]}
    result = read(node_pool(pattern=None, template=template, metadata={"labels": {"c": "d"}}), NODE_CLASS)

    source = node_pools(result)["general"].source
    assert [source.node_class[part] for part in ("spec", "status")] == [
        NODE_CLASS["spec"],
        NODE_CLASS["status"],
    ]
    assert source.labels == {"c": "d", POOL: "general"}
    assert [[each.key for each in own] for own in (source.taints, source.startup_taints)] == [["a"], ["b"]]
    assert "hunter2" not in repr(result) + repr(source)


@pytest.mark.parametrize(
    ("spec", "why"),
    [
        ({"capacity": {"cpu": 4}}, "only extended resources"),
        ({"price": "1", "priceAdjustment": "+1"}, "exclude each other"),
        ({"price": "nan"}, "write price like"),
        ({"discount": 1}, "spec.discount is not implemented"),
    ],
)
def test_an_overlay_that_is_wrong_is_left_out(spec, why):
    result = read(node_pool(), overlay(**spec))

    assert why in result.karpenter.unapplied["overlay"]
    assert node_pools(result)["general"].priced({}, 2) == 2
