"""Orders for machines, each an instant fleet."""

import hashlib
import itertools
import json
import threading
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from nodegroups import (
    CapacityType,
    Clock,
    CloudError,
    Denied,
    LaunchError,
    LaunchFailure,
    Origin,
    OutOfCapacity,
    OverQuota,
    Refused,
    Throttled,
)
from providers.aws._api import Api, Json
from providers.aws._attempts import launch_error
from providers.aws._source import CLASS_TAG, LaunchFrom, LaunchSource

CREATE_FLEET = "ec2:CreateFleet"
_PERIOD = 300
_MOST_TAGS, _LONGEST_VALUE = 50, 256
_BY_KIND = {LaunchFailure.OUT_OF_CAPACITY: OutOfCapacity, LaunchFailure.OVER_QUOTA: OverQuota}
_BY_CODE = {
    "UnauthorizedOperation": Denied,
    "RequestLimitExceeded": Throttled,
    **dict.fromkeys(("InternalError", "ServiceUnavailable"), CloudError),
}


class Delivery(NamedTuple):
    instance_ids: list[str]
    error: LaunchError
    """Why they are too few, if they are."""


class _Attempt(NamedTuple):
    """The first sending of an order."""

    time: float
    subnet: str


class Orders:
    """The sender of orders. EC2 launches once for a client token, and then repeats its first answer.

    A token stands for the request, the machines that its group has had, and the present five minutes. So an
    order that is repeated, even after a restart, has the same one. A later order has another: the first
    brought machines, or this process has seen it answered, or its five minutes have passed.
    """

    def __init__(self, api: Api, clock: Clock) -> None:
        self._api, self._clock = api, clock
        self._answered: dict[str, float] = {}  # when, by token
        self._unanswered: dict[str, _Attempt] = {}  # by what each asks for
        self._lock = threading.Lock()

    def send(self, request_in: Callable[[str], Json], subnet: str, known_ids: Collection[str]) -> Delivery:
        """Raises unless it brings a machine.

        A repeat goes to the subnet of its first attempt, though the machines of that have made it the fuller.
        """
        order = json.dumps([request_in(""), sorted(known_ids)], sort_keys=True)
        subnet, token = self._subnet_and_token(order, subnet)
        try:
            reply = self._api.write(CREATE_FLEET, **request_in(subnet), ClientToken=token)
        except Refused:  # as for a subnet that is gone
            with self._lock:
                self._unanswered.pop(order, None)
            raise
        with self._lock:
            self._unanswered.pop(order, None)
            self._answered[token] = self._clock.now()
        ids = [i for each in reply.get("Instances", ()) for i in each.get("InstanceIds", ())]
        first: Json = next(iter(reply.get("Errors", ())), {})
        error = launch_error(first.get("ErrorCode", "NoInstances"), first.get("ErrorMessage", ""))
        if not ids:
            raise failure(error)
        return Delivery(ids, error)

    def _subnet_and_token(self, order: str, subnet: str) -> tuple[str, str]:
        with self._lock:
            now = self._clock.now()
            self._answered = {t: at for t, at in self._answered.items() if now - at < 3 * _PERIOD}
            self._unanswered = {o: a for o, a in self._unanswered.items() if now - a.time < 2 * _PERIOD}
            first = self._unanswered.setdefault(order, _Attempt(now, subnet))
            stem = f"{order} {first.subnet} {first.time // _PERIOD:.0f}"
            tokens = (hashlib.sha256(f"{stem} {n}".encode()).hexdigest() for n in itertools.count())
            return first.subnet, next(token for token in tokens if token not in self._answered)


def failure(error: LaunchError) -> CloudError:
    kind = _BY_KIND.get(error.kind) or _BY_CODE.get(error.code, Refused)
    return kind(f"{CREATE_FLEET}: {error.code}: {error.message}".rstrip(":. "))


def instance_tags(origin: Origin, source: LaunchSource) -> dict[str, str]:
    tags = {key: value for key, value in source.tags.items() if key != CLASS_TAG} | origin.tags()
    if len(tags) > _MOST_TAGS:
        raise Refused(
            f"its instances would have {len(tags)} tags, and EC2 allows {_MOST_TAGS}. "
            f"Have {source.name} pass on fewer."
        )
    if key := next((key for key, value in tags.items() if len(value) > _LONGEST_VALUE), None):
        raise Refused(f"its tag {key} would be over {_LONGEST_VALUE} characters long. Shorten what it holds.")
    return tags


def tag_specifications(kinds: Collection[str], tags: Mapping[str, str]) -> list[Json]:
    listed = [{"Key": key, "Value": value} for key, value in sorted(tags.items())]
    return [{"ResourceType": kind, "Tags": listed} for kind in kinds]


def fleet_request(
    origin: Origin, launch: LaunchFrom, tags: Mapping[str, str], count: int, subnet: str
) -> Json:
    override = {"InstanceType": origin.machine_type, "SubnetId": subnet}
    override |= {"ImageId": launch.image} if launch.image else {}
    is_spot = origin.capacity_type is CapacityType.SPOT
    request = {
        "Type": "instant",
        "LaunchTemplateConfigs": [{"LaunchTemplateSpecification": launch.template, "Overrides": [override]}],
        "TargetCapacitySpecification": {
            "TotalTargetCapacity": count,
            "DefaultTargetCapacityType": "spot" if is_spot else "on-demand",
        },
        "TagSpecifications": tag_specifications(("instance", "volume", "fleet"), tags),
    }
    if origin.reservation and not launch.names_reservation:
        first = {"UsageStrategy": "use-capacity-reservations-first"}
        request["OnDemandOptions"] = {"CapacityReservationOptions": first}
    return request
