"""List and watch, knowing when the view may be behind.

    list --quick--> follow <--on time--> renew
      |  ^             |
    slow | 410, 404    | any other end
      v  |             v
      catch up <-- back off

A healthy watch of a quiet collection and a hung one look alike, so each asks the server to end it soon.
One that ends on time is renewed and stays fresh. After any other end the server is asked for its current
resourceVersion: the view is fresh again once it has got that far. If that version is lower than ours, etcd
was restored; the server would accept our watch and say nothing, so we list again.
"""

import contextlib
import random
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Generic, TypeVar

import msgspec
import urllib3

from nodegroups._errors import CloudError
from nodegroups._json import DECODE_ERRORS, decode, problem_of
from nodegroups.kube._client import Client
from nodegroups.kube._errors import ApiError, Status, api_error
from nodegroups.kube._events import Changed, ListBegan, ListEnded, Removed, Undecodable, WatchEvent
from nodegroups.kube._transport import Page, Params

T = TypeVar("T")

WATCH_SECONDS = 15
CATCH_UP_SECONDS = 3
"""The server sends a bookmark about two seconds before it ends a watch."""
GRACE = 5.0
"""How late the end of a watch may be."""
QUICK_LIST = 10.0
"""How long a list may take and still count as current: half as long as a hung watch can go unnoticed."""
MAX_SILENCE = 45.0
"""Longer than any read's time-out, so it is reached only if this thread was held up."""
FIRST_DELAY, MAX_DELAY, MAX_RETRY_AFTER = 0.1, 8.0, 60.0
MAX_ABSENT_DELAY = 60.0
"""For a collection that has never been served, or that we have never been allowed to list."""
_CHUNK = 1 << 20


class _Line(msgspec.Struct):
    type: str
    object: msgspec.Raw


class _Meta(msgspec.Struct):
    version: str = msgspec.field(default="", name="resourceVersion")


class _Versioned(msgspec.Struct):
    metadata: _Meta = msgspec.field(default_factory=_Meta)


class _Stopped(Exception):
    pass


class Watch(Generic[T]):
    """Follows the collection at `path` on a daemon thread, which calls `sink` with each event in order.

    It retries every failure, with back-off, until it is stopped or its client is closed. `params` may hold
    a `labelSelector`, a `fieldSelector`, and the `limit` of a page. If `sink` raises, it lists again.
    An `optional` collection that is absent or forbidden is asked for less often.
    """

    def __init__(
        self,
        client: Client,
        path: str,
        item_type: type[T],
        sink: Callable[[WatchEvent[T]], object],
        *,
        params: Params | None = None,
        optional: bool = False,
    ) -> None:
        self._optional = optional
        self._transport, self._path, self._sink = client._transport, path, sink
        self._params = dict(params or {})
        self._item_type = item_type
        self._thread = threading.Thread(target=self._run, name=f"watch {path}", daemon=True)
        self._stopped, self._listed = threading.Event(), threading.Event()
        self._response: urllib3.BaseHTTPResponse | None = None
        self._response_lock = threading.Lock()
        self._version = ""
        """Where to resume; empty if a list is needed."""
        self._progress = threading.Condition()
        self._caught_up = False
        self._heard = 0.0
        self._delay = self._absent_delay = FIRST_DELAY
        self._error: CloudError | None = None

    @property
    def fresh(self) -> bool:
        """False whenever what `sink` was told may be behind the server."""
        running = not (self._stopped.is_set() or self._transport.closed)
        return running and self._caught_up and time.monotonic() - self._heard < MAX_SILENCE

    @property
    def error(self) -> CloudError | None:
        """The last failure, until the watch has recovered from it."""
        return self._error

    def start(self) -> None:
        """Begin. A watch starts only once."""
        self._thread.start()

    def stop(self) -> None:
        """End the watch without waiting on the server. Safe to repeat."""
        self._stopped.set()
        # These are what urllib3 raises for a response that has just ended by itself.
        with self._response_lock, contextlib.suppress(OSError, RuntimeError, ValueError):
            if self._response is not None:
                self._response.shutdown()
        if self._thread.is_alive() and self._thread is not threading.current_thread():
            self._thread.join(timeout=0.2)

    def wait_listed(self, timeout: float | None) -> bool:
        """Whether `sink` has had its first `ListEnded`, after waiting up to `timeout` seconds for it."""
        return self._listed.wait(timeout)

    def wait_for(self, version: str, timeout: float) -> bool:
        """Whether `sink` has had all up to a resourceVersion, such as that of our own write, in time."""
        with self._progress:
            return self._progress.wait_for(lambda: _reached(self._version, version), timeout)

    def _run(self) -> None:
        while not (self._stopped.is_set() or self._transport.closed):
            try:
                self._sync()
            except _Stopped:
                return
            except CloudError as error:
                self._back_off(error)
            except Exception as error:  # a dead thread would leave the view stale for good, with no reason
                self._version = ""
                self._back_off(CloudError(f"the watch of {self._path} failed: {error!r}"))

    def _sync(self) -> None:
        if not self._version:
            self._list()
        if not self._caught_up:
            self._catch_up()
        while True:
            self._follow(WATCH_SECONDS)
            self._delay = FIRST_DELAY

    def _back_off(self, error: CloudError) -> None:
        self._caught_up = False
        if self._stopped.is_set():
            return
        self._error, asked = error, 0.0
        if isinstance(error, ApiError):
            if error.status in (404, 410) or "Too large resource version" in error.message:
                self._version = ""
            if isinstance(seconds := error.details.get("retryAfterSeconds"), int):
                asked = min(seconds, MAX_RETRY_AFTER)
            if self._optional and error.status in (403, 404) and not self._listed.is_set():
                self._absent_delay = min(self._absent_delay * 8, MAX_ABSENT_DELAY)
                self._stopped.wait(self._absent_delay * random.uniform(0.5, 1))
                return
        self._stopped.wait(max(asked, self._delay * random.uniform(0.5, 1)))
        self._delay = min(self._delay * 2, MAX_DELAY)

    def _list(self) -> None:
        began = time.monotonic()
        page: Page = self._transport.page(self._path, self._params, None)
        self._emit(ListBegan())
        while page.metadata.next:
            page = self._transport.page(self._path, self._params, page, partial(self._emit_page, page))
        self._emit_page(page)
        self._emit(ListEnded())
        self._advance(page.metadata.version)
        self._heard = time.monotonic()
        if self._heard - began < QUICK_LIST:  # all pages show the moment of the first
            self._become_fresh()
        self._listed.set()

    def _catch_up(self) -> None:
        current = self._transport.page(self._path, {**self._params, "limit": 1}, None).metadata.version
        if not _reached(current, self._version):
            self._version = ""
            raise CloudError(f"the server's {self._path} went back in time, to resourceVersion {current}")
        self._heard = time.monotonic()
        while not self._caught_up:
            # A server need not send bookmarks. If it has nothing to tell for a whole watch, we know it all.
            if not self._follow(CATCH_UP_SECONDS, goal=current):
                self._become_fresh()

    def _become_fresh(self) -> None:
        self._error, self._caught_up = None, True

    def _follow(self, seconds: int, goal: str = "") -> int:
        """Run one watch to its planned end, and count its changes. It turns fresh at the version `goal`."""
        params = {key: value for key, value in self._params.items() if key != "limit"}
        params |= {"watch": "true", "allowWatchBookmarks": "true"}
        params |= {"resourceVersion": self._version, "timeoutSeconds": seconds}
        began, changes = time.monotonic(), 0
        with self._transport.request("GET", self._path, params, None, seconds + GRACE) as response:
            for lines in self._batches(response):
                changes += sum(self._handle(line) for line in lines if line)
                if goal and _reached(self._version, goal):
                    self._become_fresh()
        if time.monotonic() - began < seconds * 0.9:  # it is shutting down, or we read too slowly
            raise CloudError(f"the server ended the watch of {self._path} early")
        return changes

    def _batches(self, response: urllib3.BaseHTTPResponse) -> Iterator[list[bytes]]:
        """The whole lines of each read, after an empty batch that marks the start."""
        with self._response_lock:
            self._response = response
        try:
            self._hear()
            yield []
            unended: list[bytes] = []
            while chunk := response.read1(_CHUNK):
                self._hear()
                unended.append(chunk)
                if b"\n" in chunk:
                    *lines, rest = b"".join(unended).split(b"\n")
                    unended = [rest] if rest else []
                    yield lines
            self._hear()
            if unended:
                raise CloudError(f"the watch of {self._path} was cut off within an event")
        finally:
            with self._response_lock:
                self._response = None

    def _hear(self) -> None:
        if self._stopped.is_set():
            raise _Stopped
        now = time.monotonic()
        if now - self._heard >= MAX_SILENCE:  # what waits in the socket is old news
            raise CloudError(f"the watch of {self._path} was held up for {now - self._heard:.0f} s")
        self._heard = now

    def _handle(self, text: bytes) -> bool:
        """Pass one line on; true if it was about an object."""
        line = decode(text, _Line)
        if line.type == "ERROR":
            code = decode(line.object, Status).code
            raise api_error("GET", self._path, code, bytes(line.object))
        is_change = line.type in ("ADDED", "MODIFIED", "DELETED")
        if is_change:
            self._emit_object(line.object, removed=line.type == "DELETED")
        self._advance(_version_of(line.object) or self._version)
        return is_change

    def _advance(self, version: str) -> None:
        with self._progress:
            self._version = version
            self._progress.notify_all()

    def _emit_page(self, page: Page) -> None:
        for raw in page.items or ():
            self._emit_object(raw, removed=False)

    def _emit_object(self, raw: msgspec.Raw, *, removed: bool) -> None:
        data = bytes(raw)  # a copy, or an item with a `Raw` field would keep its whole page alive
        try:
            item = decode(data, self._item_type)
        except Exception as error:  # the type's own checks may raise anything
            self._emit(Undecodable(data, problem_of(error), removed))
        else:
            self._emit(Removed(item) if removed else Changed(item))

    def _emit(self, event: WatchEvent[T]) -> None:
        if self._stopped.is_set():
            raise _Stopped
        self._sink(event)


def _version_of(raw: msgspec.Raw) -> str:
    try:
        return decode(raw, _Versioned).metadata.version
    except DECODE_ERRORS:
        return ""


def _reached(version: str, goal: str) -> bool:
    """Versions that are not numbers, as an aggregated API may give, can only be equal."""
    return version == goal or (version.isdecimal() and goal.isdecimal() and int(version) >= int(goal))
