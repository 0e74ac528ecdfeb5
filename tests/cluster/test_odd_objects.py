"""Odd objects that a real API server accepts neither delay an ordinary pod's node nor slow a plan."""

import statistics
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from random import Random

import pytest

from autoscaler.cluster.kinds import KINDS
from autoscaler.control.gate import Gate
from autoscaler.control.observer import Observer
from autoscaler.planning.model import Memory, Situation
from autoscaler.planning.planner import make_plan
from autoscaler.sandbox.sandbox import steps
from nodegroups import Conflict
from nodegroups._json import encode
from tests.builders import World, group, node, pod
from tests.cluster.test_faults import PATIENT, Stage
from tests.cluster.workloads import namespace, node_names, running, workload
from tests.faults import odd_objects
from tests.faults.odd_objects import DEPTH, REPLICAS, draw_oddity

ROUND = len(odd_objects.KINDS)
_UNSCHEDULABLE = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}


def create(api, manifest, space="default", query=""):
    """The object as the API server stores it."""
    meta = manifest["metadata"]
    root, _, plural = KINDS[manifest["kind"]].path.rpartition("/")
    scope, moved = (f"/namespaces/{space}", {"namespace": space}) if "namespace" in meta else ("", {})
    return api.post(f"{root}{scope}/{plural}{query}", manifest | {"metadata": meta | moved})


def pods_of(owner):
    """What its controller would make of it: one pod that runs, and the rest pending."""
    reference = {"apiVersion": odd_objects.api_version(owner["kind"]), "kind": owner["kind"], "name": "odd"}
    meta = {"ownerReferences": [reference | {"uid": "odd", "controller": True}]}
    template = owner.get("spec", {}).get("template")
    nodes = ["n0", *[""] * (REPLICAS - 1)] if template else []
    return [odd_objects.pod(template, on, name=f"odd-{number}", **meta) for number, on in enumerate(nodes)]


class Cluster:
    """100 nodes, a tenth of them underused, and one ordinary pod that needs another."""

    def __init__(self):
        def residents(number):
            return [
                pod(app=f"app{(number + each) % 40}", cpu=0.3) for each in range(10 if number % 10 else 4)
            ]

        nodes = [node(f"n{number}", *residents(number)) for number in range(100)]
        self._world = World(group(max_size=200, zone="a"), nodes, pod("ordinary", cpu=3))
        self.snapshot, provider = self._world.api.truth, self._world.cloud.open()
        provider.refresh()
        self._observer = Observer(Gate(provider), self.snapshot, lambda _: None)

    @contextmanager
    def beside(self, api, oddity):
        """The server validates each object and fills in its defaults, but keeps none."""
        kept = []
        for manifest in chain(oddity.manifests, *map(pods_of, oddity.manifests)):
            kind, stored = KINDS[manifest["kind"]], create(api, manifest, query="?dryRun=All")
            if kind.name == "Pod" and "nodeName" not in stored["spec"]:
                stored["status"]["conditions"] = [_UNSCHEDULABLE]
            raw = encode(stored)
            assert (b'{"f:a":' * DEPTH in raw) is ("managedFields" in manifest["metadata"])
            key, value, _ = kind.read(raw)
            kind.store(self.snapshot, key, value)
            kept.append((kind, key))
        try:
            yield
        finally:
            for kind, key in kept:
                kind.store(self.snapshot, key, None)

    def plan(self):
        settings, now = self._world.settings, self._world.clock.now()
        self.snapshot.settle()
        fleet = self._observer.observe(settings, now)
        given = {"memory": Memory(), "random": Random(0), "work_limit": steps()}
        return make_plan(Situation(snapshot=self.snapshot, fleet=fleet, settings=settings, now=now, **given))

    def buys_for_the_ordinary_pod(self):
        return any("default/ordinary" in grow.pods for grow in self.plan().grow)


def calls(function):
    """How many functions it calls, in Python or in C, once its caches are warm."""
    events = []
    function()
    sys.setprofile(lambda _frame, event, _argument: events.append(event))
    try:
        function()
    finally:
        sys.setprofile(None)
    return events.count("call") + events.count("c_call")


def processor_time(function):
    began = time.process_time()
    function()
    return time.process_time() - began


def times_as_slow(function, other):
    """The median ratio of runs in turn, since a shared machine's speed changes twofold within a second."""
    return statistics.median(processor_time(function) / processor_time(other) for _ in range(9))


@pytest.fixture(scope="module")
def cluster():
    return Cluster()


@pytest.fixture(scope="module")
def untouched():
    return Cluster()


@pytest.mark.parametrize("seed", range(ROUND))
def test_beside_each_kind_a_pod_is_bought_for_at_once_in_at_most_twice_the_calls(
    control_plane, cluster, seed
):
    alone, oddity = calls(cluster.plan), draw_oddity(seed, "n0", largest=2000)

    with cluster.beside(control_plane.client, oddity):
        assert cluster.buys_for_the_ordinary_pod(), oddity.story
        assert calls(cluster.plan) <= 2 * alone, oddity.story

    assert calls(cluster.plan) <= 1.01 * alone  # its cost went with it


@pytest.mark.long
@pytest.mark.parametrize("seed", range(ROUND, 13 * ROUND))
def test_beside_many_a_pod_is_bought_for_at_once_in_at_most_twice_the_time(
    control_plane, cluster, untouched, seed
):
    oddity = draw_oddity(seed, "n0")

    with cluster.beside(control_plane.client, oddity):
        assert cluster.buys_for_the_ordinary_pod(), oddity.story
        assert times_as_slow(cluster.plan, untouched.plan) <= 2, oddity.story


@pytest.mark.parametrize(
    "seeds",
    [
        pytest.param([0, *range(ROUND - 10, ROUND)], id="a slice"),
        *(
            pytest.param(range(turn * ROUND, (turn + 1) * ROUND), id=f"round {turn}", marks=pytest.mark.long)
            for turn in range(1, 4)
        ),
    ],
)
def test_the_command_gives_ordinary_pods_their_nodes_among_odd_tenants(api, control_plane, seeds):
    with ExitStack() as stack:
        stage = Stage(control_plane, stack)
        stage.group(size=1, max_size=40)
        loop, (first,) = stage.start(PATIENT), node_names(api)
        for seed in seeds:
            namespace(api, space := f"tenant-{seed % ROUND}")
            for manifest in draw_oddity(seed, first, largest=2000).manifests:
                with suppress(Conflict):  # another tenant's volume or node has that name
                    create(api, manifest, space)

        workload(api, "ordinary", 3, cpu=3)

        stage.until(lambda: running(api, "ordinary"), 3)
        assert "Traceback" not in loop.log
