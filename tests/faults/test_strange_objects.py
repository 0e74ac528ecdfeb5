"""One thing that we cannot understand is reported, treated in the safe direction, and stops nothing else."""

import copy
import json

import msgspec
import pytest

from autoscaler.cluster import keys
from autoscaler.cluster.kinds import KINDS
from autoscaler.control.notes import Act
from autoscaler.live import watches
from nodegroups import DriverProvider
from nodegroups._group import DriverGroup
from nodegroups.kube._events import Changed, Undecodable
from tests.builders import MINUTE, World, budget, group, node, pod

CLAIM = {
    "kind": "PersistentVolumeClaim",
    "metadata": {
        "name": "data",
        "namespace": "odd",
        "annotations": {"pv.kubernetes.io/bind-completed": "yes"},
    },
    "spec": {"volumeName": "disk", "resources": {"requests": {"storage": "1Gi"}}},
    "status": {"phase": "Bound"},
}
VOLUME = {"kind": "PersistentVolume", "metadata": {"name": "disk"}, "spec": {"capacity": {"storage": "1Gi"}}}


def scene():
    """Left alone, `odd-1` is drained onto `host`, `idle` goes, and `large` gets a node."""
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    return World(
        group("odd"),
        group("large", cpu=8),
        node("odd-1", pod("tenant", namespace="odd", volumes=volumes), group="odd"),
        node("idle"),
        node("host", group=None),
        pod("large", cpu=7),
        budget("tenant", namespace="odd", maxUnavailable=1),
        CLAIM,
        VOLUME,
        scan_interval=MINUTE,
        scale_down_unneeded_time=0,
        scale_down_delay_after_add=0,
        max_node_provision_time=MINUTE,
    )


def garble(world, monkeypatch, kind, key, path, value):
    """The loop sees this object, with a value changed, through the live watches' own decoding."""
    takers = {}

    class Watch:
        fresh, error = True, None

        def __init__(self, _client, _path, wire, take, **_):
            takers[wire] = take

    monkeypatch.setattr(watches, "Watch", Watch)
    live, sync, wire = watches.Watches(None, "kube-system", lambda: None), world.api.sync, KINDS[kind].wire

    def garbled(snapshot):
        news = sync(snapshot)
        if manifest := copy.deepcopy(world.api.objects[kind].get(key)):
            part = manifest
            for step in path[:-1]:
                part = part[step]
            part[path[-1]] = value
            raw = json.dumps(manifest).encode()
            try:
                takers[wire](Changed(msgspec.json.decode(raw, type=wire)))
            except msgspec.ValidationError as error:
                takers[wire](Undecodable(raw, str(error), False))
        return news._replace(warnings=live.sync(snapshot).warnings)

    world.api.sync = garbled


def the_rest_goes_on(world):
    return "idle" in world.deleted and world.launches == {"large": 1} and not world.pending


def test_the_scene_drains_its_odd_node_while_all_can_be_read():
    world = scene().run(5 * MINUTE)

    assert the_rest_goes_on(world)
    assert "odd-1" in world.deleted


POD, NODE, BUDGET = ("Pod", "odd/tenant"), ("Node", "odd-1"), ("PodDisruptionBudget", "odd/tenant")
REQUESTS = ("spec", "containers", 0, "resources", "requests")
NEAR = {"matchExpressions": [{"key": "app", "operator": "Near", "values": ["x"]}]}


@pytest.mark.parametrize(
    ("kind", "key", "path", "value"),
    [
        pytest.param(*POD, (*REQUESTS, "cpu"), "1e99999", id="a pod's absurd request"),
        pytest.param(*POD, ("spec", "tolerations"), "all", id="a pod's field of a new type"),
        pytest.param(*POD, ("metadata", "labels"), {"app": None}, id="a pod's null label"),
        pytest.param(*POD, ("status", "startTime"), "0000-01-01T00:00:00Z", id="a pod from the year 0"),
        pytest.param(*NODE, ("spec",), None, id="a node's null spec"),
        pytest.param(*NODE, ("status", "allocatable", "cpu"), "lots", id="a node's size"),
        pytest.param(*NODE, ("spec", "taints"), {"key": 1}, id="a node's field of a new type"),
        pytest.param(*BUDGET, ("spec", "selector"), NEAR, id="a budget's new operator"),
        pytest.param(*BUDGET, ("status", "disruptionsAllowed"), "some", id="a budget's count"),
        pytest.param(
            CLAIM["kind"], "odd/data", ("spec", "resources", "requests", "storage"), "1e99999", id="a claim"
        ),
        pytest.param(VOLUME["kind"], "disk", ("spec", "capacity", "storage"), "1e99999", id="a volume"),
    ],
)
def test_an_unreadable_object_is_named_once_and_keeps_its_node(monkeypatch, kind, key, path, value):
    world = scene()
    world.settle_cluster()
    garble(world, monkeypatch, kind, key, path, value)

    assert the_rest_goes_on(world.run(5 * MINUTE))
    assert "odd-1" not in world.deleted
    assert not world.told(Act.EVICT)
    assert sum(f"{kind} {key} cannot be read" in warning for warning in world.warnings) == 1


@pytest.mark.parametrize(
    ("kind", "key", "path", "value"),
    [
        (*POD, (*REQUESTS, "memory"), "1e999"),
        (*POD, ("metadata", "annotations", keys.CA + "pod-scale-up-delay"), "9" * 40 + "h"),
        (*POD, ("metadata", "annotations", "controller.kubernetes.io/pod-deletion-cost"), "9" * 400),
        (*NODE, ("status", "allocatable", "memory"), "-1e999"),
        (*NODE, ("status", "capacity", "cpu"), "1e999"),
        (CLAIM["kind"], "odd/data", ("spec", "resources", "requests", "storage"), "1e999"),
        (VOLUME["kind"], "disk", ("spec", "capacity", "storage"), "-1e999"),
    ],
    ids=["request", "delay", "deletion cost", "allocatable", "capacity", "claim", "volume"],
)
@pytest.mark.parametrize("consolidates", [False, True], ids=["scale-down", "consolidation"])
def test_a_number_beyond_any_machine_stops_nothing_else(monkeypatch, kind, key, path, value, consolidates):
    world = scene()
    world.configure(consolidation_enabled=consolidates)
    world.add(node("spare", pod("own", cpu=4)))
    garble(world, monkeypatch, kind, key, path, value)

    assert "idle" in world.run(5 * MINUTE).deleted


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "rest",
    [b'"uid": 1}, "spec": []}', b'"labels": 1, "creationTimestamp": "soon"}, "spec": {"nodeName": 1}}'],
)
def test_every_kind_names_what_it_cannot_read(kind, rest):
    key, _, warning = KINDS[kind].read(b'{"metadata": {"namespace": "odd", "name": "one", ' + rest)

    assert key == "odd/one"
    assert warning.startswith(f"{kind} odd/one cannot be read: ")


@pytest.mark.parametrize("raw", [b"null", b"[]", b'{"metadata": {"name": 1}}'])
def test_an_object_without_a_name_has_no_stand_in(raw):
    _, value, warning = KINDS["Node"].read(raw)

    assert value is None
    assert warning.startswith("Node without a name cannot be read")


def test_an_unreadable_namespace_keeps_its_labels():
    raw = b'{"metadata": {"name": "odd", "uid": 1, "labels": {"team": "a"}}}'

    assert KINDS["Namespace"].read(raw).value == {"team": "a"}


def test_an_unreadable_stop_button_stops_all_removals(monkeypatch):
    meta = {"namespace": "kube-system", "name": "nodegroups-pause"}
    world = scene().add({"kind": "ConfigMap", "metadata": meta, "data": {"groups": "large"}})
    garble(world, monkeypatch, "ConfigMap", "kube-system/nodegroups-pause", ("data", "groups"), ["large"])

    assert (world.run(5 * MINUTE).deleted, world.launches) == ([], {"large": 1})


def test_an_object_that_stays_unreadable_as_it_changes_is_named_once_and_briefly(monkeypatch):
    world, requests = scene(), {"cpu": "x" * 100_000}
    world.settle_cluster()
    garble(world, monkeypatch, *POD, REQUESTS, requests)
    world.run(2 * MINUTE)
    requests["cpu"] = "plenty"

    [warning] = [each for each in world.run(2 * MINUTE).warnings if "odd/tenant" in each]
    assert len(warning) < 400


@pytest.mark.parametrize(
    "text",
    ["[" * 100_000, '{"a":' * 40_000, '{"taint": "1", "deletingSince": 1e999}'],
    ids=["deep list", "deep mapping", "huge time"],
)
def test_an_unreadable_record_of_a_removal_is_named_and_keeps_the_cordon(text):
    manifest = {
        "metadata": {"name": "odd-1", "annotations": {keys.REMOVAL: text}},
        "spec": {"unschedulable": True, "taints": [{"key": keys.HARD_TAINT, "value": "1"}]},
    }
    _, read, warning = KINDS["Node"].read(json.dumps(manifest).encode())

    assert (read.cordoned, read.hard_tainted) == (True, 1)
    assert warning.startswith(f"Node odd-1: its annotation {keys.REMOVAL} cannot be read")


def test_a_group_whose_tags_make_no_sense_is_left_alone():
    world = scene()
    world.groups["odd"].options["scale_down_whenever"] = True

    assert the_rest_goes_on(world.run(5 * MINUTE))
    assert "odd-1" not in world.deleted
    assert sum(warning.startswith("odd: ") for warning in world.warnings) == 1


def sabotage(monkeypatch, owner, name, applies, answer=RuntimeError):
    usual = getattr(owner, name, None)

    def broken(self, *arguments, **keywords):
        if not applies(self, *arguments):
            return (usual.fget if isinstance(usual, property) else usual)(self, *arguments, **keywords)
        if answer is RuntimeError:
            raise RuntimeError("a slip")
        return answer

    if callable(usual):
        monkeypatch.setattr(owner, name, broken)
    else:
        monkeypatch.setattr(owner, name, property(broken, lambda *_: None), raising=False)


def was_reported(world, word):
    return any(word in str(note) for note in world.notes if note.act in (Act.WARN, Act.UNDO, Act.BACK_OFF))


@pytest.mark.parametrize(
    "name", ["id", "min_size", "max_size", "target_size", "options", "status", "delete_nodes"]
)
def test_a_group_that_raises_keeps_its_nodes(monkeypatch, name):
    sabotage(monkeypatch, DriverGroup, name, lambda group, *_: group.state.id == "odd")
    world = scene().run(5 * MINUTE)

    assert the_rest_goes_on(world)
    assert "odd-1" not in world.deleted
    assert was_reported(world, "RuntimeError")


@pytest.mark.parametrize("name", ["min_size", "target_size", "status", "delete_nodes"])
def test_a_group_that_answers_nothing_keeps_its_nodes(monkeypatch, name):
    sabotage(monkeypatch, DriverGroup, name, lambda group, *_: group.state.id == "odd", answer=None)
    world = scene().run(5 * MINUTE)

    assert the_rest_goes_on(world)
    assert "odd-1" not in world.deleted
    assert was_reported(world, "AttributeError" if name == "status" else "TypeError")


def test_a_group_that_raises_when_it_should_grow_gives_way_to_another(monkeypatch):
    sabotage(monkeypatch, DriverGroup, "increase_size", lambda group, *_: group.id == "large")
    world = scene().add(group("huge", cpu=16)).run(5 * MINUTE)

    assert (world.launches, world.pending) == ({"huge": 1}, set())
    assert was_reported(world, "RuntimeError")


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        *((DriverGroup, name) for name in ("min_size", "instances", "target_size", "options", "status")),
        *((DriverGroup, name) for name in ("template_node_info", "increase_size", "delete_nodes")),
        *((DriverProvider, name) for name in ("refresh", "node_groups", "instance_for_node", "warnings")),
    ],
)
def test_the_words_of_a_plugins_exception_are_never_told(monkeypatch, owner, name):
    """They may quote a password."""
    sabotage(monkeypatch, owner, name, lambda *_: True)
    world = scene().run(5 * MINUTE)

    assert was_reported(world, "RuntimeError at test_strange_objects.py")
    assert not was_reported(world, "a slip")


def test_a_machine_whose_node_cannot_be_matched_is_not_taken_for_lost(monkeypatch):
    sabotage(monkeypatch, DriverProvider, "instance_for_node", lambda _, node: node.name == "odd-1")
    world = scene()
    world.edit_node("odd-1", providerID="memory:///as-only-the-provider-can-tell")

    assert the_rest_goes_on(world.run(5 * MINUTE))
    assert "odd-1" not in world.deleted
    assert was_reported(world, "instance_for_node failed")


@pytest.mark.parametrize(
    ("owner", "name", "answer"),
    [
        (DriverGroup, "template_node_info", RuntimeError),
        *(
            (DriverProvider, name, RuntimeError)
            for name in ("gpu_label", "balancing_ignored_labels", "warnings", "node_is_spot")
        ),
        *(
            (DriverProvider, name, answer)
            for name in ("declared_price", "group_price", "node_price")
            for answer in (RuntimeError, float("nan"))
        ),
    ],
)
def test_what_we_can_do_without_is_done_without(monkeypatch, owner, name, answer):
    sabotage(monkeypatch, owner, name, lambda it, *_: owner is DriverProvider or it.id == "odd", answer)
    world = scene().run(5 * MINUTE)

    assert the_rest_goes_on(world)
    assert sum(name in warning for warning in world.warnings) == 1


@pytest.mark.parametrize("name", ["refresh", "node_groups"])
def test_a_provider_that_cannot_be_read_changes_nothing_until_it_can(monkeypatch, name):
    world = scene()
    with monkeypatch.context() as meanwhile:
        sabotage(meanwhile, DriverProvider, name, lambda *_: True)
        assert (world.run(3 * MINUTE).deleted, world.launches) == ([], {})
    assert was_reported(world, "RuntimeError")

    assert the_rest_goes_on(world.run(5 * MINUTE))
