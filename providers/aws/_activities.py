"""What a group's scaling activities tell about the requests that have no machine."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice

from nodegroups import Clock, CloudError, LaunchError, LaunchFailure
from providers.aws._api import Api, Json
from providers.aws._asg import Asg

_RECENT = 300
_RECHECK = 10
_PAGE = 25
_MOST = 200
_FAILED = ("Failed", "Cancelled")
_INSTANCE_ID = re.compile(r"\bi-[0-9a-f]+")
_LAUNCH = re.compile("Launching(?!.* into warm pool)|Placing Spot")
# An activity has no error code, only these words. Quotas come first: their messages say "capacity" too.
_CAUSES = [
    (re.compile(f"{code}|{words}", re.IGNORECASE), code, kind)
    for code, words, kind in (
        ("VcpuLimitExceeded", "vCPU limit", LaunchFailure.OVER_QUOTA),
        ("MaxSpotInstanceCountExceeded", "spot instance count exceeded", LaunchFailure.OVER_QUOTA),
        ("InstanceLimitExceeded", "instance limit|quota allows for", LaunchFailure.OVER_QUOTA),
        ("VolumeLimitExceeded", "volume limit", LaunchFailure.OVER_QUOTA),
        ("InsufficientFreeAddressesInSubnet", "enough free addresses", LaunchFailure.OUT_OF_CAPACITY),
        ("UnfulfillableCapacity", "unable to fulfill capacity", LaunchFailure.OUT_OF_CAPACITY),
        (
            "SpotMaxPriceTooLow",
            "price-too-low|lower than the minimum required",
            LaunchFailure.OUT_OF_CAPACITY,
        ),
        (
            "ReservationCapacityExceeded",
            "reservation does not have sufficient",
            LaunchFailure.OUT_OF_CAPACITY,
        ),
        (
            "InsufficientInstanceCapacity",
            "not have sufficient .*capacity|insufficient ?capacity|no spot capacity|capacity-(not|over)",
            LaunchFailure.OUT_OF_CAPACITY,
        ),
    )
]


@dataclass
class _Watch:
    since: float
    """Failures from before this belong to an earlier request."""
    checked: float = float("-inf")
    found: LaunchError | CloudError | None = None


class Activities:
    def __init__(self, api: Api, clock: Clock) -> None:
        self._api, self._clock = api, clock
        self._watches: dict[str, _Watch] = {}

    def start_over(self, name: str, since: float) -> None:
        self._watches[name] = _Watch(int(since))

    def keep_only(self, names: Collection[str]) -> None:
        for name in set(self._watches).difference(names):
            del self._watches[name]

    def launch_error(self, asg: Asg, *, ask: bool) -> LaunchError | CloudError | None:
        """Why the group is short of machines, or why that cannot be told. Only with `ask` may it call AWS."""
        now = self._clock.now()
        watch = self._watches.setdefault(asg.name, _Watch(now - _RECENT))
        if len(asg.live) >= asg.desired:
            # Not from now: this read may lag behind a request that has just failed.
            self.start_over(asg.name, max(watch.since, now - _RECHECK))
            return None
        if ask and now - watch.checked >= _RECHECK:
            watch.checked = now
            try:
                failures = (a for a in self._since(asg, watch.since) if _failed_launch(a))
                watch.found = next(map(_classified, failures), None)
            except CloudError as error:
                watch.found = watch.found if isinstance(watch.found, LaunchError) else error
        return watch.found

    def arrivals(self, asg: Asg) -> set[str]:
        """Recent launches that neither failed nor ended: each instance id, or else the activity's."""
        launched, ended = set(), set()
        for activity in self._since(asg, self._clock.now() - _RECENT):
            description = activity.get("Description", "")
            ids = _INSTANCE_ID.findall(description)
            if activity["StatusCode"] in _FAILED:
                continue
            if _LAUNCH.match(description):
                launched.update(ids or ([] if "EndTime" in activity else [activity["ActivityId"]]))
            elif description.startswith(("Terminating", "Detaching")):
                ended.update(ids)
        return launched - ended

    def _since(self, asg: Asg, start: float) -> Iterator[Json]:
        """AWS lists unfinished activities first, and then the newest."""
        action = "autoscaling:DescribeScalingActivities"
        listed = self._api.items(action, "Activities", AutoScalingGroupName=asg.name, MaxRecords=_PAGE)
        for activity in islice(listed, _MOST):
            if "EndTime" in activity and activity["StartTime"].timestamp() < start:
                return
            yield activity


def _failed_launch(activity: Json) -> bool:
    return activity["StatusCode"] in _FAILED and bool(_LAUNCH.match(activity.get("Description", "")))


def _classified(activity: Json) -> LaunchError:
    message = activity.get("StatusMessage", "")
    causes = (LaunchError(kind, code, message) for words, code, kind in _CAUSES if words.search(message))
    return next(causes, LaunchError(LaunchFailure.OTHER, activity["StatusCode"], message))
