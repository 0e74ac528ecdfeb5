"""Why a group is not created, or is deleted."""

from autoscaler.planning.reasons.base import Reason, count, span


class PoolLimitReached(Reason):
    pool: str
    resource: str
    text = "a new node would pass the limit on {resource} of pool {pool}"


class TooManyGroups(Reason):
    most: int

    def __str__(self) -> str:
        return f"it would need a new group, and createdGroups.max allows only {count(self.most, 'group')}"


class TooLittleChoice(Reason):
    label: str
    required: int
    found: int
    text = "minValues asks for {required} of {label}, and the offerings that hold it have {found}"


class GroupStoodEmpty(Reason):
    waited: float

    def __str__(self) -> str:
        state = f"has been empty for {span(self.waited)}" if self.waited else "is empty"
        return f"we created it, and it {state}"


class MakesRoomForGroup(Reason):
    most: int

    def __str__(self) -> str:
        return f"we created it, it is empty, and createdGroups.max allows only {count(self.most, 'group')}"
