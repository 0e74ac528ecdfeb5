"""Nova's API: servers, flavors and quota."""

import threading
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from functools import partial
from urllib.parse import quote

from msgspec import Struct, field

from nodegroups import Clock, Conflict, LaunchError, LaunchFailure, TtlCache
from providers.openstack._api import Api, NotFound, next_query
from providers.openstack._optional import OptionalReads, Without

# 2.61 puts extra specs into flavors; it is older than Magnum's node groups.
VERSION = "compute 2.61"
_FULL_LIST_INTERVAL = 300
_GONE = ("DELETED", "SOFT_DELETED")
# Nova's hosts stamp their own changes, so a change may carry a time before one that was listed already.
_OVERLAP = timedelta(seconds=60)


def unix_time(moment: datetime | None) -> float | None:
    """OpenStack's times are UTC, whether or not they say so."""
    return None if moment is None else moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def launch_error(code: str, reason: str) -> LaunchError:
    if "quota" in reason.lower():
        return LaunchError(LaunchFailure.OVER_QUOTA, code, reason)
    if "no valid host" in reason.lower():
        return LaunchError(LaunchFailure.OUT_OF_CAPACITY, code, reason)
    return LaunchError(LaunchFailure.OTHER, code, reason)


class _Fault(Struct, frozen=True):
    message: str = ""


class _Image(Struct, frozen=True):
    id: str


class Server(Struct, frozen=True):
    """One of Nova's servers."""

    id: str
    name: str
    status: str
    created: datetime
    updated: datetime
    image: _Image | str | None = None
    """An empty string if it boots from a volume."""
    fault: _Fault = _Fault()
    task: str | None = field(name="OS-EXT-STS:task_state", default=None)
    launched: str | None = field(name="OS-SRV-USG:launched_at", default=None)

    @property
    def image_id(self) -> str:
        return self.image.id if isinstance(self.image, _Image) else ""

    @property
    def deleting(self) -> bool:
        return self.task in ("deleting", "soft-deleting")

    @property
    def never_started(self) -> bool:
        return self.status == "ERROR" and not self.launched


class _OneServer(Struct):
    server: Server


class Flavor(Struct, frozen=True):
    """One of Nova's machine types."""

    id: str
    name: str
    vcpus: int
    ram: int
    disk: int = 0
    extra_specs: dict[str, str] | None = None
    """None if the cloud's policy hides them."""
    disabled: bool = field(name="OS-FLV-DISABLED:disabled", default=False)


class _Link(Struct):
    rel: str
    href: str


class _Page(Struct):
    servers: list[Server] = []
    servers_links: list[_Link] = []
    flavors: list[Flavor] = []
    flavors_links: list[_Link] = []


class _OneFlavor(Struct):
    flavor: Flavor


class _Limits(Struct):
    absolute: dict[str, int]


class _LimitsReply(Struct):
    limits: _Limits


class Nova:
    """The project's servers, flavors and quota, read from Nova and cached."""

    def __init__(self, api: Api, clock: Clock) -> None:
        self._api, self._clock = api, clock
        self.optional = OptionalReads(clock)
        self._flavors: TtlCache[str, list[Flavor]] = TtlCache(clock, 3600)
        self._limits: TtlCache[None, dict[str, int]] = TtlCache(clock, 10, retry=10)
        self._faults: TtlCache[str, str] = TtlCache(clock, 60)
        self._servers: dict[str, Server] = {}
        self._full_list_due = float("-inf")
        self._listing = threading.Lock()

    def servers(self, prefix: str) -> dict[str, Server]:
        """Every server whose name starts with `prefix`, by id."""
        return _present(self._list_servers(prefix, {}))

    def follow_servers(self, prefix: str) -> Mapping[str, Server]:
        """As `servers`, for one and the same prefix, but mostly asks only for what has changed."""
        with self._listing:
            if not self._servers or self._clock.now() >= self._full_list_due:
                self._servers = self.servers(prefix)
                self._full_list_due = self._clock.now() + _FULL_LIST_INTERVAL
            else:
                since = max(server.updated for server in self._servers.values()) - _OVERLAP
                changed = self._list_servers(prefix, {"changes-since": since.isoformat()})
                self._servers = _present(self._servers | changed)
            return self._servers

    def deleted_servers(self, prefix: str) -> dict[str, Server] | None:
        """Those that Nova still remembers. None if it does not say."""

        def look_up() -> dict[str, Server]:
            servers = self._list_servers(prefix, {"changes-since": "1970-01-01T00:00:00Z"})
            return {key: server for key, server in servers.items() if server.status in _GONE}

        return self.optional.attempt(Without.DELETED_SERVERS, look_up)

    def is_deleted(self, server_id: str) -> bool | None:
        """None if Nova does not say."""

        def look_up() -> bool:
            try:
                self._api.get("Nova", f"/servers/{server_id}", object, version=VERSION)
            except NotFound:
                return True
            return False

        return self.optional.attempt(Without.SERVER, look_up, about=server_id)

    def fault(self, server: Server) -> str:
        """Why it failed. The list does not say so of a server that found no host."""

        def look_up() -> str:
            try:
                reply = self._api.get("Nova", f"/servers/{server.id}", _OneServer, version=VERSION)
            except NotFound:
                return ""
            return reply.server.fault.message

        remembered = partial(self._faults.get, server.id, look_up)
        found = server.fault.message or self.optional.attempt(Without.FAULT, remembered, about=server.id)
        return found or f"server {server.name} did not start"

    def flavors(self) -> list[Flavor]:
        return self._flavors.get("", lambda: [f for p in self._pages("flavors", {}) for f in p.flavors])

    def flavor_named(self, name: str) -> Flavor:
        """Never by id, as one flavor's name can be another's id."""
        if found := [flavor for flavor in self.flavors() if flavor.name == name]:
            return found[0]
        raise Conflict(f"Nova no longer lists flavor {name}")

    def flavor(self, id_or_name: str) -> Flavor:
        def unlisted() -> list[Flavor]:  # a disabled flavor can still be read by its id
            path = f"/flavors/{quote(id_or_name, safe='')}"
            return [self._api.get("Nova", path, _OneFlavor, version=VERSION).flavor]

        listed = self.flavors()
        found = [f for f in listed if f.id == id_or_name] or [f for f in listed if f.name == id_or_name]
        return (found or self._flavors.get(id_or_name, unlisted))[0]

    def limits(self) -> dict[str, int]:
        return self._limits.get(
            None, lambda: self._api.get("Nova", "/limits", _LimitsReply, version=VERSION).limits.absolute
        )

    def server_group_shortage(self) -> str | None:
        """Why the project may not have one more server group, if Nova says."""
        limits = self.optional.attempt(Without.LIMITS, self.limits) or {}
        most, used = limits.get("maxServerGroups", -1), limits.get("totalServerGroupsUsed", 0)
        return f"the project uses {used} of its quota of {most}" if 0 <= most <= used else None

    def quota_room(self, flavor: Flavor) -> tuple[int, str] | None:
        """How many more servers of this flavor the quota allows, and why. None if it sets no limit."""
        limits = self.limits()
        rooms = [
            (
                max(0, limits[most] - limits.get(used, 0)) // needed,
                f"the project uses {limits.get(used, 0)} of its quota of {limits[most]} {what}",
            )
            for what, most, used, needed in (
                ("instances", "maxTotalInstances", "totalInstancesUsed", 1),
                ("cores", "maxTotalCores", "totalCoresUsed", flavor.vcpus),
                ("MiB of RAM", "maxTotalRAMSize", "totalRAMUsed", flavor.ram),
            )
            if limits.get(most, -1) >= 0 and needed > 0
        ]
        return min(rooms, default=None)

    def quota_error(self, flavor: Flavor) -> LaunchError | None:
        """Why the project may not start one more server of this flavor, if Nova says."""
        room = self.optional.attempt(Without.LIMITS, lambda: self.quota_room(flavor))
        return (
            LaunchError(LaunchFailure.OVER_QUOTA, "QuotaExceeded", room[1]) if room and not room[0] else None
        )

    def _list_servers(self, prefix: str, query: dict[str, str]) -> dict[str, Server]:
        pages = self._pages("servers", query | ({"name": f"^{prefix}"} if prefix else {}))
        return {server.id.lower(): server for page in pages for server in page.servers}

    def _pages(self, kind: str, query: dict[str, str]) -> list[_Page]:
        pages = []
        while True:
            page = self._api.get("Nova", f"/{kind}/detail", _Page, version=VERSION, query=query)
            pages.append(page)
            links = [link.href for link in page.servers_links + page.flavors_links if link.rel == "next"]
            if not links:
                return pages
            query = query | next_query(links[0])


def _present(servers: dict[str, Server]) -> dict[str, Server]:
    return {key: s for key, s in servers.items() if s.status not in _GONE}
