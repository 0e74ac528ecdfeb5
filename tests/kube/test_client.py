from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from nodegroups import CloudError, Conflict, Denied, OutcomeUnknown, Refused, Throttled
from nodegroups.kube import ApiError, NotFound, _client, _transport
from nodegroups.testing import VirtualClock
from tests.kube.objects import Meta, Thing, name_of, page, status, thing
from tests.kube.server import Request

KINDS = (Denied, Conflict, Throttled, Refused, NotFound, OutcomeUnknown)


def failure(call, *args):
    with pytest.raises(CloudError) as caught:
        call(*args)
    return caught.value


def kinds(error):
    return {kind for kind in KINDS if isinstance(error, kind)}


def test_a_reply_is_a_dict_unless_a_type_is_given(server, client):
    server.will_reply(thing("a"), thing("a", size=3))

    assert client.get("/things/a") == thing("a")
    assert client.get("/things/a?x=1", Thing, params={"labelSelector": "a=b,c"}) == Thing(Meta("a"), 3)
    assert server.requests[1].query == {"x": "1", "labelSelector": "a=b,c"}


@pytest.mark.parametrize(
    ("verb", "content_type"),
    [
        ("post", "application/json"),
        ("put", "application/json"),
        ("patch", "application/merge-patch+json"),
        ("delete", "application/json"),
    ],
)
def test_a_write_sends_its_body_as_json(server, client, verb, content_type):
    server.will_reply({})

    getattr(client, verb)("/things/a", Thing(Meta("ü")))

    [sent] = server.requests
    assert (sent.method, sent.headers["Content-Type"]) == (verb.upper(), content_type)
    assert sent.body == {"metadata": {"name": "ü"}, "size": 0}


@pytest.mark.parametrize(
    ("code", "of_read", "of_write"),
    [
        (307, set(), set()),
        (401, {Denied}, {Denied}),
        (403, {Denied}, {Denied}),
        (404, {NotFound, Refused}, {NotFound, Refused}),
        (409, {Conflict}, {Conflict}),
        (422, {Refused}, {Refused}),
        (429, {Throttled}, {Throttled}),
        (500, set(), {OutcomeUnknown}),
        (504, set(), {OutcomeUnknown}),
    ],
)
def test_a_refusal_is_the_matching_error_of_the_kit_and_is_not_retried(
    server, client, code, of_read, of_write
):
    refusal = status(code, "Why", "because", name="a")
    server.will_reply(refusal, refusal, code=code, headers="Retry-After: 2\r\nLocation: /elsewhere\r\n")

    read, write = failure(client.get, "/a"), failure(client.put, "/a", {})

    assert (kinds(read), kinds(write), len(server.requests)) == (of_read, of_write, 2)
    assert isinstance(write, ApiError)
    assert (write.status, write.reason, write.message) == (code, "Why", "because")
    assert write.details == {"name": "a", "retryAfterSeconds": 2}


def test_a_refusal_that_is_no_status_names_the_request(server, client):
    server.will_reply(b"<html>", code=502)

    assert str(failure(client.get, "/a")) == "GET /a failed (502 BadGateway)"


@pytest.mark.parametrize(
    "mishap",
    [
        pytest.param(Request.drop, id="dropped"),
        pytest.param(lambda request: None, id="hung"),
        pytest.param(lambda request: request.reply(b"<html>"), id="not JSON"),
        pytest.param(
            lambda request: (request.write(b"HTTP/1.1 200 -\r\nContent-Length: 9\r\n\r\n{}"), request.drop()),
            id="cut off",
        ),
    ],
)
def test_without_a_usable_reply_only_a_write_has_an_unknown_outcome(server, client, monkeypatch, mishap):
    monkeypatch.setattr(_transport, "READ_TIMEOUT", 0.1)
    server.script += [mishap] * 4

    assert kinds(failure(client.put, "/a", {})) == {OutcomeUnknown}
    assert kinds(failure(client.get, "/a")) == set()
    assert [request.method for request in server.requests].count("PUT") <= 1


def test_a_read_is_sent_again_when_its_connection_is_dropped(server, client):
    server.script.append(Request.drop)
    server.will_reply({"a": 1})

    assert client.get("/a") == {"a": 1}


def test_a_write_that_found_no_server_changed_nothing(server, client):
    server.server_close()

    error = failure(client.post, "/things", {})

    assert kinds(error) == set()
    assert f"cannot connect to the API server at {server.url}" in str(error)


def test_a_closed_client_sends_nothing(server, client):
    client.close()

    assert kinds(failure(client.post, "/things", {})) == set()
    assert server.requests == []


def test_items_follows_pages_and_starts_over_when_its_token_expires(server, client):
    server.will_reply(page("gone", more="expired"))
    server.will_reply(status(410, "Expired"), code=410)
    server.will_reply(page("a", more="2"), page(more="3") | {"items": None}, page("b"))

    assert list(map(name_of, client.items("/things", Thing, params={"labelSelector": "x"}))) == ["a", "b"]
    assert [r.query.get("continue") for r in server.requests] == [None, "expired", None, "2", "3"]
    assert {r.query["labelSelector"] for r in server.requests} == {"x"}


def test_items_gives_up_on_tokens_that_always_expire(server, client):
    server.will_reply(*[status(410)] * 3, code=410)

    assert failure(client.items, "/things", Thing).status == 410


@pytest.mark.parametrize("reply", [page(thing("a", size="big")), thing("a")], ids=["bad item", "no list"])
def test_items_never_passes_off_a_part_as_the_whole(server, client, reply):
    server.will_reply(reply)

    assert "cannot be decoded" in str(failure(client.items, "/things", Thing))


def test_threads_get_their_own_replies(server, client):
    server.script += [lambda request: request.reply({"path": request.path})] * 40
    paths = [f"/{number}" for number in range(40)]

    with ThreadPoolExecutor(8) as threads:
        assert [reply["path"] for reply in threads.map(client.get, paths)] == paths


@pytest.mark.parametrize(("qps", "seconds"), [(2, 2), (0, 0)])
def test_a_throttle_spaces_the_calls_that_follow_a_burst(server, client, monkeypatch, qps, seconds):
    clock = VirtualClock(0)
    monkeypatch.setattr(_client, "time", SimpleNamespace(monotonic=clock.now, sleep=clock.sleep))
    server.will_reply(*[{}] * 7)
    client.throttle(qps, burst=3)
    clock.sleep(100)  # saves up no more than a burst

    for _ in range(7):
        client.get("/a")

    assert clock.now() - 100 == seconds
