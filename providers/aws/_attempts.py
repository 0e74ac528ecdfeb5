"""A group's attempts to launch a machine, and when their failures mean that it will not get one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from nodegroups import LaunchError, LaunchFailure
from providers.aws._api import Json
from providers.aws._asg import Asg

INSTANCE_ID = re.compile(r"\bi-[0-9a-f]+")
FAILED = ("Failed", "Cancelled")
_LAUNCH = re.compile("Launching(?!.* into warm pool)|Placing Spot")
_PATIENCE = 120
"""Seconds that AWS is given to make up for a failure, where it may."""
# An activity has no error code, only these words. Quotas come first: their messages say "capacity" too.
_CAUSES = [
    (re.compile(f"{code}|{words}", re.IGNORECASE), code, kind)
    for code, words, kind in (
        ("VcpuLimitExceeded", "vCPU limit", LaunchFailure.OVER_QUOTA),
        ("MaxSpotInstanceCountExceeded", "spot instance count exceeded", LaunchFailure.OVER_QUOTA),
        ("InstanceLimitExceeded", "instance limit|quota allows for", LaunchFailure.OVER_QUOTA),
        ("MaxFleetCountExceeded", "maximum number of fleets", LaunchFailure.OVER_QUOTA),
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


@dataclass(frozen=True)
class Attempt:
    """One scaling activity that launches a machine."""

    id: str
    instance: str | None
    """AWS names it early, so an attempt that fails later has one too."""
    start: float
    end: float | None
    error: LaunchError | None
    details: str
    """JSON, which names the zone."""

    @classmethod
    def of(cls, activity: Json) -> Self | None:
        """None for an activity of another kind."""
        if not _LAUNCH.match(description := activity.get("Description", "")):
            return None
        instance = INSTANCE_ID.search(description)
        return cls(
            id=activity["ActivityId"],
            instance=instance[0] if instance else None,
            start=activity["StartTime"].timestamp(),
            end=activity["EndTime"].timestamp() if "EndTime" in activity else None,
            error=_classified(activity) if activity["StatusCode"] in FAILED else None,
            details=activity.get("Details", ""),
        )

    @property
    def ended(self) -> float:
        return self.end or self.start


def shortfall_error(asg: Asg, attempts: Sequence[Attempt], since: float, now: float) -> LaunchError | None:
    """Why the group is short of machines, by the failures that ended from `since` on.

    None while AWS may still make up for them: it has launched a machine since, or has a zone left to try,
    or one machine alone has died among others that live.
    """
    failures = [each for each in attempts if each.error and each.ended >= since]
    if not failures:
        return None
    latest = max(failures, key=lambda each: each.ended)
    launches = [each.start for each in attempts if not each.error]
    over_quota = latest.error is not None and latest.error.kind is LaunchFailure.OVER_QUOTA
    untried = [zone for zone in asg.zones if not any(f'"{zone}"' in each.details for each in failures)]
    may_recover = (
        any(start > latest.start for start in launches)
        or (asg.tries_other_zones and untried and not over_quota)
        or (launches and latest.instance and len(failures) == 1)
    )
    last_progress = max([min(each.ended for each in failures), *launches])
    return None if may_recover and now - last_progress < _PATIENCE else latest.error


def doomed(asg: Asg, attempts: Sequence[Attempt]) -> dict[str, LaunchError]:
    """The pending instances that replace replacements, if all have died with no success in between.

    AWS replaces them without end, so the group is never short, and no one machine is ever late.
    """
    last_success = max((each.end for each in attempts if each.end and not each.error), default=0)
    deaths = [each for each in attempts if each.error and each.instance and each.ended > last_success]
    first_death = min((each.ended for each in deaths), default=0)
    error = next((each.error for each in deaths if first_death <= each.start < each.ended), None)
    older = {each.instance for each in attempts if each.start < first_death}
    return dict.fromkeys(asg.pending - older, error) if error else {}


def launch_error(code: str, message: str) -> LaunchError:
    """Classed by its code, or else by its words."""
    for text in (code, message):
        for words, known_code, kind in _CAUSES:
            if words.search(text):
                return LaunchError(kind, known_code, message)
    return LaunchError(LaunchFailure.OTHER, code, message)


def _classified(activity: Json) -> LaunchError:
    return launch_error(activity["StatusCode"], activity.get("StatusMessage", ""))
