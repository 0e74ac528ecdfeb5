import pytest
import yaml

from tests.ask.objects import grown, node, pod, workload

CLUSTER = [node("n"), pod("shop-1", "n", cpu=3)]
BIG = {"cpu": 3}


@pytest.fixture
def add(ask, save):
    return lambda *manifests, to=CLUSTER: ask(
        to, "plan", "--add", save(yaml.safe_dump_all(manifests), name="a.yaml")
    )


@pytest.mark.parametrize(
    ("manifest", "pods", "nodes"),
    [
        pytest.param(workload("Deployment", "a", pods=BIG), 1, 1, id="one replica unless told"),
        pytest.param(workload("Deployment", "a", replicas=5), 5, 1, id="free room is used first"),
        pytest.param(workload("StatefulSet", "a", replicas=3, pods=BIG), 3, 3, id="a StatefulSet"),
        pytest.param(workload("Job", "a", parallelism=9, completions=2, pods=BIG), 2, 2, id="a short Job"),
        pytest.param(workload("Job", "a", suspend=True), 0, 0, id="a suspended Job"),
        pytest.param(pod("a-1", "some-node", cpu=3), 1, 1, id="a pod copied from elsewhere"),
    ],
)
def test_workloads_become_the_pods_that_their_controllers_would_make(add, manifest, pods, nodes):
    plan = add(manifest)

    each = plan["groups"][0]["hourlyPrice"]
    assert plan["added"] == {
        "pods": pods,
        "unplaced": 0,
        "nodes": nodes,
        "hourlyPrice": pytest.approx(nodes * each),
    }


def test_only_the_difference_is_charged_and_a_node_that_must_stay_counts(add):
    waiting = add(workload("Deployment", "a", pods=BIG), to=[*CLUSTER, pod("b-1", cpu=3)])
    idle = add(workload("Deployment", "a", pods=BIG), to=[*CLUSTER, node("idle")])

    assert (grown(waiting), waiting["added"]["nodes"]) == ({"web": 2}, 1)
    assert (grown(idle), idle["remove"], idle["added"]["nodes"]) == ({}, [], 1)


def test_pods_that_request_nothing_are_pointed_out(add):
    misspelled = workload("Deployment", "a", pods={"containers": [{"resource": {"requests": {"cpu": 3}}}]})

    assert any("request nothing" in line for line in add(misspelled)["assumptions"])


def test_pods_that_fit_nowhere_are_counted(add):
    assert add(workload("Deployment", "a", replicas=2, pods={"cpu": 64}))["added"]["unplaced"] == 2


def test_a_stateful_set_gets_its_claims_and_keeps_the_pods_that_it_has(add):
    default = {"storageclass.kubernetes.io/is-default-class": "true"}
    disks = {
        "kind": "StorageClass",
        "metadata": {"name": "disks", "annotations": default},
        "provisioner": "disks.example.com",
        "volumeBindingMode": "WaitForFirstConsumer",
    }
    claim = {"metadata": {"name": "data"}, "spec": {"resources": {"requests": {"storage": "1Gi"}}}}
    db = workload("StatefulSet", "db", replicas=3, pods=BIG, volumeClaimTemplates=[claim])
    cluster = [node("n"), pod("db-0", "n", cpu=3, owner="StatefulSet")]

    assert add(db, to=[*cluster, disks])["grow"][0]["pods"] == ["default/db-1", "default/db-2"]
    assert add(db, to=cluster)["added"]["unplaced"] == 2


def test_priority_classes_count_and_what_is_passed_over_is_told(add):
    low = {"kind": "PriorityClass", "metadata": {"name": "low"}, "value": -100}
    filler = workload("Deployment", "a", pods={"cpu": 3, "priorityClassName": "low"})

    known, unknown = add(filler, to=[*CLUSTER, low]), add(filler, {"kind": "Service"})

    assert (grown(known), grown(unknown)) == ({}, {"web": 1})
    assert "PriorityClass low is not known, so its pods have priority 0." in unknown["assumptions"]
    assert "--add passes over Service." in unknown["assumptions"]


@pytest.mark.parametrize(
    ("manifests", "said"),
    [
        ([workload("Deployment", "a", replicas=10**9)], "(Deployment a): that makes over 200,000 pods"),
        ([workload("Deployment", "a", replicas=-1)], "negative number"),
        ([workload("Deployment", "a", replicas="3")], "Expected `int`, got `str` - at `spec.replicas`"),
        ([workload("Deployment", "a", pods={"cpu": "2 cores"})], "'2 cores'"),
        ([workload("Deployment", "a", pods={"containers": []})], "no containers"),
        ([workload("Job", "a")] * 2, "document 2 (Job a): it is given twice"),
        (
            [{"kind": "Deployment", "metadata": {"name": "a"}, "spec": {}}],
            "missing required field `template`",
        ),
        ([workload("deployment", "a")], "there is no such kind. Write Deployment."),
        ([{"kind": "Service"}], "there is no Deployment, StatefulSet, Job or Pod"),
    ],
)
def test_a_mistake_in_a_manifest_is_refused(cli, save, manifests, said):
    file = save(yaml.safe_dump_all(manifests), name="a.yaml")

    assert said in cli("plan", "-f", save(*CLUSTER), "--add", file).refusal
