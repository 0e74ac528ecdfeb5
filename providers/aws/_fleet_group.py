"""A created group, which on AWS is only a set of instances that have the same tags."""

import threading
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from nodegroups import CapacityType, Clock, Instance, InstanceState, LaunchError, Origin
from providers.aws._api import Json
from providers.aws._attempts import launch_error

_LISTING_LAG = 300
"""The longest that EC2 is taken to need to show a launch or a termination."""
_REQUEST_TIME = 900
"""How long requests that failed stay in the target, unless they are withdrawn."""
_STATES = {"pending": InstanceState.CREATING, "shutting-down": InstanceState.DELETING}
_FAILED_LAUNCH = ("InsufficientInstanceCapacity", "InternalError", "Invalid", "VolumeLimitExceeded")


@dataclass(frozen=True, kw_only=True)
class FleetGroup:
    """One created group at one moment."""

    origin: Origin
    instances: Sequence[Instance]
    described: Mapping[str, Json] = field(repr=False)
    """By id, what EC2 lists. That has terminated instances, and may lack new ones."""
    unmet: int
    """Requests that brought no machine. EC2 does not try them again."""
    error: LaunchError | None

    @property
    def name(self) -> str:
        return self.origin.name

    @property
    def listed(self) -> set[str]:
        return {instance.id for instance in self.instances}

    @property
    def target(self) -> int:
        return self.unmet + sum(each.state is not InstanceState.DELETING for each in self.instances)

    @property
    def windows(self) -> bool:
        return any(each.get("Platform", "").lower() == "windows" for each in self.described.values())


class GroupMemory:
    """What EC2 does not show of one group, or not yet. A restart loses it, and no machine with it."""

    def __init__(self, origin: Origin, clock: Clock) -> None:
        self.origin, self._clock = origin, clock
        self._launched: dict[str, float] = {}  # when, by id
        self._terminated: dict[str, float] = {}
        self._unmet, self._failed_at = 0, 0.0
        self._error: LaunchError | None = None
        self._lock = threading.Lock()
        self.last = self.observe(())

    def note_launch(self, ids: Collection[str], unmet: int, error: LaunchError) -> None:
        with self._lock:
            self._launched |= dict.fromkeys(ids, self._clock.now())
            if unmet > 0:
                self._fail(unmet, error)

    def note_termination(self, ids: Collection[str]) -> None:
        with self._lock:
            self._terminated |= dict.fromkeys(ids, self._clock.now())

    def withdraw(self, count: int) -> None:
        with self._lock:
            self._unmet = max(0, self._unmet - count)

    def observe(self, listed: Collection[Json]) -> FleetGroup:
        """The group, by a listing of its instances and by our writes that the listing may not show."""
        described = {each["InstanceId"]: each for each in listed}
        with self._lock:
            self._forget(described)
            lagging = {i: {"State": {"Name": "pending"}} for i in self._launched if i not in described}
            self.last = FleetGroup(
                origin=self.origin,
                instances=tuple(
                    self._instance(i, each)
                    for i, each in sorted((described | lagging).items())
                    if exists(each)
                ),
                described=described,
                unmet=self._unmet,
                error=self._error if self._unmet else None,
            )
            return self.last

    def _forget(self, described: Mapping[str, Json]) -> None:
        now = self._clock.now()
        self._launched = {i: at for i, at in self._launched.items() if now - at < _LISTING_LAG}
        self._terminated = {i: at for i, at in self._terminated.items() if now - at < _LISTING_LAG}
        if now - self._failed_at >= _REQUEST_TIME:
            self._unmet = 0
        for instance_id in self._launched.keys() & described.keys():
            if described[instance_id]["State"]["Name"] in ("shutting-down", "terminated"):
                del self._launched[instance_id]
                # A launch can fail after it was accepted, as for a KMS key. Unreported, it would be repeated.
                reason = described[instance_id].get("StateReason", {})
                code = reason.get("Code", "").partition(".")[2]
                if code.startswith(_FAILED_LAUNCH) and instance_id not in self._terminated:
                    self._fail(1, launch_error(code, reason.get("Message", "")))

    def _fail(self, count: int, error: LaunchError) -> None:
        self._unmet, self._error, self._failed_at = self._unmet + count, error, self._clock.now()

    def _instance(self, instance_id: str, described: Json) -> Instance:
        """A stopped one counts as running: nothing else would delete it."""
        state = _STATES.get(described["State"]["Name"], InstanceState.RUNNING)
        zone = described.get("Placement", {}).get("AvailabilityZone", self.origin.zone)
        return Instance(
            id=instance_id,
            state=InstanceState.DELETING if instance_id in self._terminated else state,
            provider_id=f"aws:///{zone}/{instance_id}",
            spot=self.origin.capacity_type is CapacityType.SPOT,
        )


def exists(described: Json) -> bool:
    return bool(described["State"]["Name"] != "terminated")
