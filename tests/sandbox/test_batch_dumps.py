"""A simulation that starts from a dump with devices, gangs, requests, buffers and quotas."""

import json
import re
from pathlib import Path

import pytest

from autoscaler.cluster.kinds import KINDS
from tests.planning import gangs
from tests.sandbox.test_batch import BUFFERS, REQUESTS, buffer, custom, quota
from tests.scheduling import devices as d
from tests.scheduling import manifests as m

READY = {"conditions": [{"type": "Ready", "status": "True"}]}
IN_DEFAULT = {"namespace": "default"}
TEMPLATE = {"spec": {"containers": [m.container({"cpu": "3"})]}}


def node(name, devices=()):
    made = m.node(name, labels={"nodepool": "old"}, status=READY)
    return [made, d.resource_slice(name, devices)] if devices else [made]


def owned(kind, name):
    return {"ownerReferences": [{"kind": kind, "name": name, "controller": True}]}


def serving(name, on):
    return d.running(name, on, "gpu-0", meta=owned("ReplicaSet", "serve"))


@pytest.fixture
def from_dump(simulate, tmp_path):
    def run(items, *flags, most=10, **keys):
        (tmp_path / "dump.json").write_text(json.dumps({"kind": "List", "items": items}))
        start = {"dump": "dump.json", "groups": [{"name": "old", "maxSize": most}]}
        return simulate(*flags, **{"duration": "3m", "groups": [], "start": start, **keys})

    return run


def test_new_nodes_publish_what_the_dumps_do(from_dump):
    """Each device is shared by two, which only its request policy says."""
    halves = {"memory": {"value": "8Gi", "requestPolicy": {"default": "4Gi"}}}
    devices = d.gpus(1, {"model": "big"}, capacity=halves, allowMultipleAllocations=True)
    big = d.template(d.asking(d.exactly(1, f'{d.attribute("model")} == "big"')))
    pods = [d.pod(f"p{number}") for number in range(6)]

    run = from_dump([d.device_class(), big, *node("old-1", devices), *pods])

    assert (run["launches"], run["stillWaiting"]) == (2, 0)


@pytest.mark.slow
@pytest.mark.parametrize(("devices", "nodes", "evictions"), [(3, 1, 1), (1, 2, 0)])
def test_a_pod_of_the_dump_moves_only_to_a_free_device(from_dump, devices, nodes, evictions):
    items = [d.device_class(), d.template(), *serving("a", "old-1"), *serving("b", "old-2")]

    run = from_dump(
        [*items, *node("old-1", d.gpus(devices)), *node("old-2", d.gpus(devices))], duration="25m"
    )

    assert (run["groups"][0]["nodesAtEnd"], run["evictions"]) == (nodes, evictions)
    assert (run["launches"], run["podsWaited"]) == (0, 0)


@pytest.mark.parametrize(("most", "launches", "waiting"), [(3, 2, 0), (2, 0, 3)])
def test_a_gang_of_the_dump_starts_whole_or_not_at_all(from_dump, most, launches, waiting):
    members = [m.pod(name, asks={"cpu": "3"}, labels={gangs.LABEL: "job"}) for name in "abc"]

    run = from_dump([*node("old-1"), gangs.pod_group("job", 3), *members], most=most)

    assert (run["launches"], run["stillWaiting"]) == (launches, waiting)


REQUEST = [
    m.thing("PodTemplate", "it", IN_DEFAULT, template=TEMPLATE),
    custom(
        "ProvisioningRequest",
        "v1",
        {
            "provisioningClassName": "best-effort-atomic-scale-up.autoscaling.x-k8s.io",
            "podSets": [{"podTemplateRef": {"name": "it"}, "count": 3}],
        },
        **IN_DEFAULT,
    ),
]


def buffered(kind):
    workload = m.thing(
        kind, "app", IN_DEFAULT, apiVersion="apps/v1", spec={"replicas": 0, "template": TEMPLATE}
    )
    return [workload, buffer(kind, replicas=3) | {"metadata": {"name": "it", **IN_DEFAULT}}]


@pytest.mark.parametrize(
    ("items", "launches"),
    [
        pytest.param(REQUEST, 2, id="request"),
        pytest.param(buffered("Deployment"), 2, id="buffer of a Deployment that has no pod"),
        pytest.param(buffered("StatefulSet"), 2, id="buffer of a StatefulSet"),
        pytest.param([*buffered("StatefulSet"), quota(2)], 1, id="quota"),
    ],
)
def test_the_dumps_objects_buy_within_its_quotas(from_dump, items, launches):
    run = from_dump([*node("old-1"), *items], REQUESTS, *BUFFERS, "--capacity-quotas-enabled", duration="1m")

    assert run["launches"] == launches


@pytest.mark.parametrize(
    ("others", "named", "removed", "said"),
    [
        (node("old-1"), [], 1, "Nobody scales the 1 node of Karpenter"),
        (node("old-1"), [{"name": "general"}], 2, "of Karpenter are played as groups"),
        ([], [], 1, "of Karpenter are played as groups"),
    ],
)
@pytest.mark.slow
def test_karpenter_s_nodes_are_groups_only_if_named_or_alone(
    simulate, tmp_path, others, named, removed, said
):
    theirs = m.node("k", labels={"karpenter.sh/nodepool": "general"}, status=READY)
    (tmp_path / "dump.json").write_text(json.dumps({"kind": "List", "items": [theirs, *others]}))

    report = simulate(start={"dump": "dump.json", "groups": named}, groups=[], duration="30m")

    assert sum(report["removals"].values()) == removed
    assert said in report["notes"]


def test_what_the_dump_lacks_is_named(from_dump):
    member = m.pod("member", labels={gangs.LABEL: "job"})

    notes = from_dump([*node("old-1", d.gpus(1)), *serving("a", "old-1"), member], duration="1s")["notes"]

    assert "no DeviceClass and no ResourceClaimTemplate" in notes
    assert "such as PodGroup default/job" in notes


def test_the_documented_dump_has_every_kind_that_is_watched():
    short = {"daemonsets": "ds", "replicasets": "rs", "replicationcontrollers": "rc", "statefulsets": "sts"}
    short |= {
        "poddisruptionbudgets": "pdb",
        "namespaces": "ns",
        "storageclasses": "sc",
        "limitranges": "limits",
    }
    short |= {"persistentvolumeclaims": "pvc", "persistentvolumes": "pv"}
    page = (Path(__file__).parents[2] / "docs/plan.md").read_text()
    words = set(re.split(r"[\s,`]", page.partition("## Make a dump")[2].partition("\n## ")[0]))

    for kind in KINDS.values():
        plural = kind.path.rpartition("/")[2]
        assert (f"{plural}.{kind.api_group}" if "." in kind.name else short.get(plural, plural)) in words
