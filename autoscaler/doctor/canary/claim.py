"""The proof that a machine is the canary's own."""

from autoscaler.control.questions import GroupReading
from nodegroups import Instance, InstanceState, LaunchError


class Claim:
    """Tells which machine came of our one request, from the readings that follow it.

    No cloud says which request a machine answers. So a machine is ours only if two readings in a row show it
    as the one new machine, and every reading until then shows the old machines and the old size plus one.
    What happens to the group after that does not make it another's.
    """

    def __init__(self, size: int, before: GroupReading, asked_at: float) -> None:
        self.before, self.asked_at = before, asked_at
        self.size_before, self.size = size, size + 1
        self.new: dict[str, Instance] = {}
        """The machines that have come since, and are not being deleted."""
        self.staying = set(_staying(before))
        """The ids of all machines that are not being deleted."""
        self.launch_error: LaunchError | None = None
        """Why our request brings no machine. An error from before it is not about it."""
        self.disturbance: str | None = None
        """The first sign of a change that was not ours."""
        self.proven: str | None = None
        """The id of our machine, even once it has gone."""
        self.is_final = False
        """Set once it is a node. Until then, the cloud's replacement for it is ours too."""
        self._old, self._known = set(self.staying), {each.id for each in before.instances}
        self._candidate: str | None = None

    @property
    def machine(self) -> Instance | None:
        """Ours, unless it has not come yet or is going."""
        return self.new.get(self.proven) if self.proven else None

    @property
    def is_undone(self) -> bool:
        """Whether nothing is left of the request. The old size is no guide, as old machines may go."""
        return not self.new and self.size <= len(self.staying)

    @property
    def doubt(self) -> str | None:
        """Why no machine of the group, and no request, can be shown to be ours any more."""
        if self.machine:
            return None
        return self.disturbance or (f"machine {self.proven} has gone" if self.is_final else None)

    def take(self, size: int, reading: GroupReading) -> None:
        staying = _staying(reading)
        self.size, self.new = size, {i: each for i, each in staying.items() if i not in self._old}
        self.staying, error = set(staying), reading.status.launch_error
        self.launch_error = error if error != self.before.status.launch_error else None
        self.disturbance = self.disturbance or self._disturbance(staying)
        if not (self.machine or self.doubt):
            only = next(iter(self.new), None)
            if only and only == self._candidate:
                self.proven = only
            self._candidate = only

    def _disturbance(self, staying: dict[str, Instance]) -> str | None:
        if self.size != self.size_before + 1:
            return f"something else has changed the group's size to {self.size}"
        if gone := self._old - staying.keys():
            return f"machine {min(gone)} has left, and the cloud may replace it"
        if back := self._known & self.new.keys():
            return f"machine {min(back)} was there before"
        return f"{len(self.new)} machines have come for one request" if len(self.new) > 1 else None


def _staying(reading: GroupReading) -> dict[str, Instance]:
    return {each.id: each for each in reading.instances if each.state is not InstanceState.DELETING}
