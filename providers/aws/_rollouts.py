"""Whether an instance refresh or an EKS update is replacing a group's machines."""

from collections.abc import Callable, Iterator
from functools import partial

from nodegroups import Clock, CloudError, Denied, Refused
from providers.aws._api import Api, Json
from providers.aws._asg import Asg
from providers.aws._lookups import Lookups

_REFRESHES = "autoscaling:DescribeInstanceRefreshes"
_NODEGROUP = "eks:DescribeNodegroup"
_ENDED = ("Successful", "Failed", "Cancelled", "RollbackFailed", "RollbackSuccessful")
_OFTEN = 30
_SELDOM = 300
_ASK_AGAIN = 3600


class Rollouts:
    """AWS answers for one group at a time, so groups take turns, and each is asked before a removal."""

    def __init__(self, api: Api, clock: Clock) -> None:
        self._api, self._clock = api, clock
        self._lookups = Lookups(clock)
        self._denied_at: dict[str, float] = {}

    def warnings(self) -> list[str]:
        return [
            f"{action} is not allowed, so machines may be removed while a rollout replaces others. "
            "Allow it in the IAM policy."
            for action in sorted(self._denied_at)
        ]

    def poll(self, groups: list[Asg]) -> None:
        for asg in groups:
            self.last_seen(asg)
        self._lookups.renew()

    def last_seen(self, asg: Asg) -> str | None:
        """The rollout that the group was in when last asked. It makes no call."""
        for key, load in self._questions(asg):
            found = self._lookups.get(key, load, _SELDOM if asg.steady else _OFTEN, wait=False)
            if found and isinstance(found, str):
                self._lookups.get(key, load, _OFTEN, wait=False)
                return found
        return None

    def require_none(self, asg: Asg) -> None:
        for key, load in self._questions(asg):
            if isinstance(found := self._lookups.reload(key, load, _SELDOM), CloudError):
                raise type(found)(f"cannot tell whether {asg.name} is in a rollout: {found}")
            if found:
                raise Refused(f"{asg.name} cannot shrink: {found}")

    def _questions(self, asg: Asg) -> Iterator[tuple[tuple[str, str], Callable[[], str]]]:
        if asg.instances or asg.desired:
            yield (_REFRESHES, asg.name), partial(self._instance_refresh, asg.name)
            if nodegroup := asg.eks_nodegroup:
                yield (_NODEGROUP, asg.name), partial(self._eks_update, nodegroup)

    def _instance_refresh(self, name: str) -> str:
        if self._clock.now() < self._denied_at.get(_REFRESHES, float("-inf")) + _ASK_AGAIN:
            return ""
        # One runs at a time, and the newest is listed first.
        refreshes = self._api.items(_REFRESHES, "InstanceRefreshes", AutoScalingGroupName=name, MaxRecords=1)
        newest = self._if_allowed(_REFRESHES, lambda: next(refreshes, {}))
        if not newest or newest["Status"] in _ENDED:
            return ""
        return f"its instance refresh {newest['InstanceRefreshId']} is {newest['Status']}"

    def _eks_update(self, nodegroup: Json) -> str:
        try:
            found = self._if_allowed(_NODEGROUP, lambda: self._api.read(_NODEGROUP, **nodegroup))
        except Refused:  # the tags name a node group that does not exist
            return ""
        status = found.get("nodegroup", {}).get("status")
        return f"its EKS node group is {status}" if status in ("UPDATING", "DELETING") else ""

    def _if_allowed(self, action: str, read: Callable[[], Json]) -> Json:
        try:
            found = read()
        except Denied:
            self._denied_at[action] = self._clock.now()
            return {}
        self._denied_at.pop(action, None)
        return found
