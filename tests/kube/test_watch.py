"""Each test answers the watch's requests by hand. The next request proves that the last was dealt with."""

import json
from types import SimpleNamespace

import pytest

from nodegroups import Denied, Throttled
from nodegroups.kube import ApiError, NotFound, Store, _watch
from nodegroups.kube._watch import Watch
from nodegroups.testing import VirtualClock
from tests.cluster.workloads import until
from tests.kube.objects import Thing, bookmark, line, name_of, page, status, story, thing


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    virtual = VirtualClock()
    monkeypatch.setattr(_watch, "time", SimpleNamespace(monotonic=virtual.now))
    monkeypatch.setattr(_watch, "FIRST_DELAY", 0.001)
    return virtual


@pytest.fixture
def events():
    return []


@pytest.fixture
def watch(client, events):
    started = Watch(client, "/things", Thing, events.append, params={"labelSelector": "x"})
    started.start()
    yield started
    started.stop()


@pytest.fixture
def following(server, watch):
    """The first watch request, unanswered, after a list of `a` at version 10."""
    server.next().reply(page("a"))
    return server.next()


def told(events, expected):
    until(lambda: story(events), expected, seconds=10)


def test_each_page_is_handed_over_while_the_server_writes_the_next(server, watch, events):
    server.next().reply(page("a", "b", more="2"))
    second = server.next()
    second.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
    told(events, "( a b")
    assert (watch.fresh, watch.wait_listed(0)) == (False, False)

    second.send(json.dumps(page("c")).encode()).end()

    assert server.next().query.items() >= {"resourceVersion": "10", "labelSelector": "x"}.items()
    assert (story(events), watch.fresh, watch.wait_listed(0)) == ("( a b c )", True, True)


def test_a_failed_list_begins_again(server, watch, events):
    server.next().reply(page("a", more="2"))
    server.next().refuse(410, "Expired")
    again = server.next()
    again.reply(page("b"))

    assert "continue" not in again.query
    told(events, "( ( b )")


def test_events_are_found_however_the_stream_is_cut(following, events):
    big = line("ADDED", thing("b", 11, padding="x" * 3_000_000))
    rest = line("MODIFIED", thing("a", 12)) + b"\n" + line("DELETED", thing("b", 13))

    following.stream(big[:10], big[10:-1], big[-1:] + rest)

    told(events, "( a ) b a -b")


def test_an_undecodable_object_stops_nothing_else(server, watch, events, clock):
    odd = thing("odd", 12, size="big")
    server.next().reply(page(odd, "a"))
    request = server.next().stream(line("ADDED", thing("b", 11)), line("DELETED", odd))
    told(events, "( ? a ) b -?")
    clock.sleep(_watch.WATCH_SECONDS)
    request.end()

    assert (server.next().query["resourceVersion"], watch.fresh) == ("12", True)
    assert json.loads(events[1].raw) == odd
    assert "$.size" in events[1].problem


@pytest.mark.parametrize("paused", [0, 20], ids=["routinely", "after the process was suspended"])
def test_a_renewal_resumes_from_the_bookmark_and_stays_fresh(server, watch, following, events, clock, paused):
    clock.sleep(_watch.WATCH_SECONDS + paused)
    assert watch.fresh
    following.stream(bookmark(25)).end()

    assert server.next().query["resourceVersion"] == "25"
    assert (story(events), watch.fresh, watch.error) == ("( a )", True, None)


def test_after_a_long_silence_old_news_does_not_make_the_view_fresh(server, watch, following, clock):
    clock.sleep(_watch.MAX_SILENCE)
    assert not watch.fresh

    following.stream(bookmark(11))

    assert server.next().query["limit"] == "1"
    assert not watch.fresh


@pytest.mark.parametrize(
    "mishap",
    [
        pytest.param(lambda request: request.stream().drop(), id="dropped"),
        pytest.param(lambda request: request.stream().end(), id="ended early"),
        pytest.param(lambda request: request.stream(b'{"type": "ADD').end(), id="cut off in an event"),
        pytest.param(lambda request: request.refuse(503), id="unavailable"),
        pytest.param(lambda request: request.stream(line("ERROR", status(500))), id="error event"),
    ],
)
def test_an_interrupted_watch_is_stale_until_it_has_caught_up(server, watch, following, events, mishap):
    mishap(following)
    server.next().reply(page(version=12))
    resumed = server.next().stream(line("ADDED", thing("b", 11)))
    told(events, "( a ) b")
    assert (resumed.query["resourceVersion"], watch.fresh) == ("10", False)
    assert watch.error is not None

    resumed.send(bookmark(12))

    until(lambda: (watch.fresh, watch.error), (True, None), seconds=10)


def test_a_server_without_bookmarks_is_caught_up_with_once_it_has_no_news(server, watch, following, clock):
    following.drop()
    server.next().reply(page(version=12))
    quiet = server.next()
    clock.sleep(_watch.CATCH_UP_SECONDS)
    assert not watch.fresh

    quiet.stream().end()

    assert (server.next().query["resourceVersion"], watch.fresh) == ("10", True)


def test_a_slow_list_is_stale_until_it_has_caught_up(server, watch, clock):
    listing = server.next()
    clock.sleep(30)
    listing.reply(page("a"))
    server.next().reply(page(version=11))
    resumed = server.next()
    assert (watch.wait_listed(0), watch.fresh) == (True, False)

    resumed.stream(line("DELETED", thing("a", 11)))

    until(lambda: watch.fresh, seconds=10)


def test_a_silently_hung_connection_is_given_up(server, watch, monkeypatch):
    monkeypatch.setattr(_watch, "GRACE", 0.1)
    monkeypatch.setattr(_watch, "WATCH_SECONDS", 0)
    server.next().reply(page("a"))
    server.next().stream()

    assert server.next().query["limit"] == "1"
    assert not watch.fresh
    assert "timed out" in str(watch.error)


@pytest.mark.parametrize(
    "mishap",
    [
        pytest.param(lambda request: request.refuse(410), id="gone"),
        pytest.param(lambda request: request.stream(line("ERROR", status(410))), id="gone, as an event"),
        pytest.param(lambda request: request.refuse(404), id="kind removed"),
        pytest.param(lambda request: request.stream(b"<html>\n"), id="garbled"),
        pytest.param(
            lambda request: request.refuse(504, "Timeout", "Timeout: Too large resource version: 10"),
            id="version from the future",
        ),
    ],
)
def test_a_watch_that_cannot_resume_lists_again(server, watch, following, events, mishap):
    mishap(following)
    listing = server.next()
    assert not watch.fresh

    listing.reply(page("b", version=20))

    assert server.next().query["resourceVersion"] == "20"
    assert (story(events), watch.fresh, watch.error) == ("( a ) ( b )", True, None)


def test_a_server_that_went_back_in_time_is_listed_again(server, following, events):
    following.drop()
    server.next().reply(page(version=9))
    server.next().reply(page("b", version=9))

    told(events, "( a ) ( b )")


@pytest.mark.parametrize(
    ("code", "kind"), [(401, Denied), (403, Denied), (404, NotFound), (429, Throttled), (500, ApiError)]
)
def test_a_refusal_is_shown_until_a_retry_succeeds(server, watch, code, kind):
    server.next().refuse(code)
    retry = server.next()
    assert isinstance(watch.error, kind)

    retry.reply(page("a"))

    assert (watch.wait_listed(10), watch.fresh, watch.error) == (True, True, None)


def test_pauses_grow_to_a_limit_and_honour_retry_after(server, client, monkeypatch):
    monkeypatch.setattr(_watch, "FIRST_DELAY", 1)
    watch, pauses = Watch(client, "/things", Thing, print), []
    monkeypatch.setattr(watch._stopped, "wait", pauses.append)
    server.will_reply(*[status(500)] * 6, code=500)
    server.will_reply(status(429), code=429, headers="Retry-After: 20\r\n")
    watch.start()
    server.next()
    watch.stop()

    assert all(most / 2 <= pause <= most for pause, most in zip(pauses[:6], [1, 2, 4, 8, 8, 8], strict=True))
    assert pauses[6:] == [20]


def test_a_sink_that_raises_is_reported_and_told_everything_again(server, client):
    watch = Watch(client, "/things", Thing, lambda event: 1 / 0)
    watch.start()
    server.next().reply(page("a"))

    assert "watch" not in server.next().query
    assert not watch.fresh
    assert "ZeroDivisionError" in str(watch.error)
    watch.stop()


def test_stop_ends_a_waiting_watch_without_an_error(watch, following, events):
    following.stream(line("ADDED", thing("b", 11)))
    told(events, "( a ) b")

    watch.stop()

    until(watch._thread.is_alive, False, seconds=10)
    assert (watch.fresh, watch.error) == (False, None)


@pytest.fixture
def store(server, client):
    """Things by their size."""
    started = Store(client, "/things", Thing, key=lambda item: item.size)
    started.start()
    server.next().reply(page(thing("a", size=1), thing("b", size=2)))
    assert started.wait_listed(10)
    yield started
    started.stop()


def contents(store):
    return {key: name_of(store[key]) for key in store}


def test_a_store_follows_an_object_whose_key_changes(server, store):
    server.next().stream(line("MODIFIED", thing("a", 11, size=3)), line("DELETED", thing("b", 12, size=2)))

    until(lambda: 2 in store, False, seconds=10)
    assert (contents(store), len(store), store.get(1)) == ({3: "a"}, 1, None)


def test_a_store_keeps_both_objects_that_share_a_key(server, store):
    request = server.next().stream(line("ADDED", thing("c", 11, size=1)))
    until(lambda: sorted(map(name_of, store.items())), ["a", "b", "c"], seconds=10)

    request.send(line("DELETED", thing("c", 12, size=1)))

    until(lambda: contents(store), {1: "a", 2: "b"}, seconds=10)


def test_a_store_shows_a_new_list_only_when_it_is_whole(server, store):
    server.next().refuse(410)
    server.next().reply(page(thing("c", size=3), more="2"))
    last = server.next()
    assert (contents(store), store.fresh) == ({1: "a", 2: "b"}, False)

    last.reply(page(thing("a", size=1)))

    server.next()
    assert (contents(store), store.fresh) == ({1: "a", 3: "c"}, True)


def test_a_store_names_an_object_that_stops_decoding_instead_of_keeping_its_past(server, store):
    request = server.next().stream(line("MODIFIED", thing("a", 11, size="big")))
    until(lambda: list(store.undecodable()), ["a"], seconds=10)
    assert contents(store) == {2: "b"}

    request.send(line("MODIFIED", thing("a", 12, size=1)))

    until(store.undecodable, {}, seconds=10)
    assert contents(store) == {1: "a", 2: "b"}
