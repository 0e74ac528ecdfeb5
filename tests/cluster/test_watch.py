"""The client and the watch against a real API server. It has no controllers, and may be broken at will."""

import shutil
import signal
import time
from contextlib import ExitStack, closing, contextmanager

import pytest

from nodegroups import Conflict, Denied, Refused, Throttled
from nodegroups.kube import NotFound, Store, _watch, connect
from nodegroups.kube._events import Changed, ListBegan, ListEnded, Removed
from nodegroups.kube._watch import Watch
from tests.cluster import workloads
from tests.cluster.control_plane import DEFINITIONS, ControlPlane
from tests.cluster.workloads import NODES, PODS, stays, until
from tests.kube.objects import Thing, name_of, story


@pytest.fixture(scope="module")
def control_plane():
    with ControlPlane(controllers=False) as plane:
        yield plane


@pytest.fixture
def started():
    with ExitStack() as stack:

        def start(watch):
            watch.start()
            stack.callback(watch.stop)
            return watch

        yield start


@pytest.fixture
def short_watches(monkeypatch):
    monkeypatch.setattr(_watch, "WATCH_SECONDS", 4)
    monkeypatch.setattr(_watch, "MAX_DELAY", 0.5)


@contextmanager
def suspended(process):
    process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


def add_nodes(api, *names):
    for name in names:
        workloads.node(api, name)


def view(store):
    return store.fresh, sorted(store)


def test_a_paged_list_is_followed_by_each_change(api, started):
    add_nodes(api, *"abcde")
    events = []
    watch = started(Watch(api, NODES, Thing, events.append, params={"limit": 2}))
    assert watch.wait_listed(30)

    api.patch(f"{NODES}/a", {"spec": {"unschedulable": True}})
    api.delete(f"{NODES}/b")

    until(lambda: story(events), "( a b c d e ) a -b")
    assert [type(event) for event in events[-3:]] == [ListEnded, Changed, Removed]
    assert [name_of(node) for node in api.items(NODES, Thing, params={"limit": 2})] == list("acde")


def test_an_object_that_leaves_the_selector_is_removed(api, started):
    workloads.node(api, "a", labels={"tier": "web"})
    workloads.node(api, "b")
    store = started(Store(api, NODES, Thing, name_of, params={"labelSelector": "tier=web"}))
    until(lambda: view(store), (True, ["a"]))

    api.patch(f"{NODES}/a", {"metadata": {"labels": {"tier": None}}})

    until(lambda: view(store), (True, []))


def test_a_quiet_watch_stays_fresh_through_renewals_and_resumes_from_bookmarks(api, started, short_watches):
    events = []
    watch = started(Watch(api, NODES, Thing, events.append, params={"labelSelector": "tier=web"}))
    until(lambda: watch.fresh)
    unselected = workloads.node(api, "a")["metadata"]["resourceVersion"]

    stays(lambda: (watch.fresh, watch.error), (True, None), seconds=9)

    assert story(events) == "( )"
    assert int(watch._version) >= int(unselected)


def test_a_restart_makes_the_view_stale_and_what_it_missed_is_listed_after_a_410(
    control_plane, api, started, short_watches, monkeypatch
):
    add_nodes(api, "kept", "deleted")
    store = started(Store(api, NODES, Thing, name_of))
    until(lambda: view(store), (True, ["deleted", "kept"]))
    failures, meanwhile = [], []
    back_off = Watch._back_off

    def note_and_hold(watch, error):
        failures.append(getattr(error, "status", None))
        back_off(watch, error)
        until(lambda: bool(meanwhile), seconds=300)

    monkeypatch.setattr(Watch, "_back_off", note_and_hold)

    control_plane.restart_api_server()
    assert view(store) == (False, ["deleted", "kept"])
    assert store.error is not None
    api.delete(f"{NODES}/deleted")
    add_nodes(api, "added")
    control_plane.restart_api_server()  # a new server has no history from before its start
    meanwhile.append("done")

    until(lambda: store.fresh)
    assert (sorted(store), store.error) == (["added", "kept"], None)
    assert 410 in failures


def test_a_server_restored_from_a_backup_is_listed_again(control_plane, api, started, short_watches):
    data, backup = control_plane.folder / "etcd", control_plane.folder / "backup"
    add_nodes(api, "old")
    time.sleep(0.5)  # etcd commits in batches
    with suspended(control_plane.processes["etcd"]):
        shutil.copytree(data, backup)
    add_nodes(api, "lost")
    for beat in range(200):
        api.patch(f"{NODES}/lost", {"metadata": {"labels": {"beat": str(beat)}}})
    events = []
    watch = started(Watch(api, NODES, Thing, events.append))
    until(lambda: watch.fresh)

    control_plane.kill("kube-apiserver")
    control_plane.kill("etcd")
    shutil.rmtree(data)
    backup.rename(data)
    control_plane.start_etcd()
    control_plane.start_api_server()

    until(lambda: watch.fresh)
    assert story(events).startswith("( lost old )")
    assert story(events).endswith("( old )")


def test_a_hung_server_makes_the_view_stale_and_needs_no_new_list(control_plane, api, started, short_watches):
    events = []
    watch = started(Watch(api, NODES, Thing, events.append))
    until(lambda: watch.fresh)

    with suspended(control_plane.processes["kube-apiserver"]):
        until(lambda: watch.fresh, False)
    add_nodes(api, "a")

    until(lambda: (watch.fresh, story(events)), (True, "( ) a"))


def test_a_watch_waits_for_its_permissions(control_plane, api, started, short_watches):
    events = []
    with closing(connect(control_plane.kubeconfig_for("alice"), env={})) as client:
        watch = started(Watch(client, NODES, Thing, events.append))
        until(lambda: isinstance(watch.error, Denied))
        assert not watch.wait_listed(0)

        control_plane.grant("alice", [{"apiGroups": [""], "resources": ["nodes"], "verbs": ["list"]}])
        until(lambda: "cannot watch" in str(watch.error))
        stays(lambda: watch.fresh, False, seconds=1)

        control_plane.grant("alice", [{"apiGroups": [""], "resources": ["nodes"], "verbs": ["watch"]}])
        until(lambda: watch.fresh)
    assert events == [ListBegan(), ListEnded()]


def test_a_watch_waits_for_its_kind_to_be_defined_and_notices_when_it_goes(api, started, short_watches):
    path = "/apis/example.com/v1/widgets"
    store = started(Store(api, path, Thing, name_of))
    until(lambda: isinstance(store.error, NotFound))

    workloads.define(api, "example.com", "v1", "Widget", scope="Cluster")
    api.post(path, {"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "a"}})
    until(lambda: view(store), (True, ["a"]))

    api.delete(f"{DEFINITIONS}/widgets.example.com")
    until(lambda: (store.fresh, isinstance(store.error, NotFound)), (False, True))


def test_real_refusals_are_the_errors_of_the_kit(api):
    node = workloads.node(api, "a")
    api.put(f"{NODES}/a", node | {"spec": {"unschedulable": True}})
    workloads.pod(api, "guarded", nodeName="a")
    api.patch(f"{PODS}/guarded/status", {"status": {"phase": "Running"}})
    workloads.budget(api, "guarded", minAvailable=1)
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "guarded"}}

    with pytest.raises(Conflict):
        api.put(f"{NODES}/a", node)
    with pytest.raises(NotFound):
        api.delete(f"{NODES}/b")
    with pytest.raises(Refused, match="422 Invalid"):
        workloads.node(api, "Not a name")
    with pytest.raises(Throttled) as blocked:
        api.post(f"{PODS}/guarded/eviction", eviction)
    assert blocked.value.details["causes"][0]["reason"] == "DisruptionBudget"
