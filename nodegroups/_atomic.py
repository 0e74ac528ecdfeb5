"""The optional ability to add machines all at once, or not at all."""

from typing import Protocol, runtime_checkable


@runtime_checkable
class AtomicGroup(Protocol):
    """A `NodeGroup` whose cloud may be able to launch several machines together, or none of them."""

    def can_increase_atomically(self) -> bool:
        """Whether `increase_atomically` is on offer. It is not while another is open. It does no I/O."""

    def increase_atomically(self, delta: int, *, expected: int | None = None) -> None:
        """As `increase_size`, but the cloud launches all `delta` machines or none.

        The target rises at once, and the requests may then wait for capacity. They are not instances.

        Raises:
            Refused: `can_increase_atomically` was false, or as for `increase_size`.
            Conflict: It has turned false since the last refresh, or as for `increase_size`.
            CloudError: As its subclasses describe.
        """

    def atomic_requests(self) -> int:
        """How many of the target belong to an atomic increase that is still open. It does no I/O.

        While there are any, `decrease_target_size` takes exactly this number, even if that leaves the target
        below `min_size`, and refuses any other.
        """
