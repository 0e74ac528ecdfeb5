"""Which failures of a watch stop all scaling, and which kinds are done without."""

from types import SimpleNamespace

import pytest

from autoscaler.cluster.kinds import KINDS
from autoscaler.cluster.pod_group_refs import VOLCANO
from autoscaler.cluster.snapshot import Snapshot
from autoscaler.live import watches
from autoscaler.planning.settings import Settings
from nodegroups.kube._errors import api_error
from nodegroups.testing import VirtualClock


class Watched:
    """The watches of every kind, all fresh until a test says otherwise."""

    def __init__(self, monkeypatch):
        self._clock, self._by_path, self._snapshot = VirtualClock(), {}, Snapshot()

        def watch(_client, path, *_, **__):
            return self._by_path.setdefault(path, SimpleNamespace(fresh=True, error=None))

        monkeypatch.setattr(watches, "Watch", watch)
        monkeypatch.setattr(watches, "time", SimpleNamespace(monotonic=self._clock.now))
        self._watches = watches.Watches(None, "{namespace}", lambda: None, KINDS.values())

    def answer(self, kind, status):
        watch = self._by_path[KINDS[kind].path]
        watch.fresh = status == 200
        watch.error = None if watch.fresh else api_error("GET", KINDS[kind].path, status, b"")

    def look(self, after=0):
        """Whether the view is fresh, and the kinds that are done without."""
        self._clock.sleep(after)
        news = self._watches.sync(self._snapshot)
        self.warnings = news.warnings
        return news.fresh, self._snapshot.unread


@pytest.fixture
def watched(monkeypatch):
    return Watched(monkeypatch)


@pytest.mark.parametrize("status", [403, 404])
def test_a_missing_kind_costs_nothing_until_it_is_there(watched, status):
    watched.answer(VOLCANO, status)
    assert (watched.look(), watched.warnings) == ((True, {VOLCANO}), ())

    watched.answer(VOLCANO, 429)
    assert watched.look() == (True, {VOLCANO})

    watched.answer(VOLCANO, 200)
    assert watched.look() == (True, set())

    watched.answer(VOLCANO, 429)
    assert watched.look() == (False, set())


@pytest.mark.parametrize("kind", [VOLCANO, "ResourceClaim", "ProvisioningRequest"])
def test_a_kind_that_fails_alone_stops_scaling_for_a_minute(watched, kind):
    watched.answer(kind, 500)
    assert watched.look() == watched.look(after=59) == (False, set())

    assert watched.look(after=1) == (True, {kind})
    assert [each.partition(",")[0] for each in watched.warnings] == [f"doing without {kind} objects"]

    watched.answer(kind, 200)
    assert (watched.look(), watched.warnings) == ((True, set()), ())


@pytest.mark.parametrize("kind", ["Pod", "ConfigMap", "VolumeAttachment", "LimitRange"])
def test_a_kind_whose_old_objects_would_be_trusted_is_never_given_up(watched, kind):
    watched.answer(kind, 500)

    assert watched.look() == watched.look(after=3600) == (False, set())


def test_an_outage_of_the_server_does_not_count_against_a_kind(watched):
    watched.answer("Queue.scheduling.volcano.sh", 404)
    watched.look()
    for kind in KINDS:
        watched.answer(kind, 503)
    watched.look()
    watched.look(after=3600)
    assert watched.warnings == ("the API server cannot be watched just now; retrying",)

    for kind in KINDS.keys() - {VOLCANO}:
        watched.answer(kind, 200)

    assert watched.look(after=10) == (False, set())


def test_kinds_on_demand_are_not_watched_by_default():
    assert watches.kinds_to_watch(Settings()) == watches.ALWAYS
