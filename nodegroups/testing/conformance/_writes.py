"""What a group promises about its writes, on a cloud that behaves."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from nodegroups import CloudError, Conflict, Deletion, NodeGroup, Refused
from nodegroups.testing.conformance._scene import (
    Scene,
    attempt,
    delete,
    require,
    require_equal,
    require_error,
)
from nodegroups.testing.conformance._suite import Suite, promise

_FORBIDDEN: dict[str, tuple[type[Exception], Callable[[NodeGroup], object]]] = {
    "growing by zero": (ValueError, lambda group: group.increase_size(0)),
    "growing by a negative": (ValueError, lambda group: group.increase_size(-1)),
    "withdrawing zero": (ValueError, lambda group: group.decrease_target_size(0)),
    "withdrawing a negative": (ValueError, lambda group: group.decrease_target_size(-1)),
    "growing past the maximum": (Refused, lambda group: group.increase_size(group.max_size - 1)),
    "withdrawing a running machine": (Refused, lambda group: group.decrease_target_size(1)),
}


class WriteChecks(Suite):
    @promise
    def test_a_group_grows_from_zero_and_shrinks_back(self, scene: Scene) -> None:
        """A group can leave zero and return to it, and an accepted write shows in `target_size()` at once.

        A size that lags behind a write makes the autoscaler send that write again.
        """
        group = scene.start()
        group.increase_size(2)
        require_equal("target_size() just after growing", group.target_size(), 2)
        scene.settles(group.id, 2)
        group, machines = scene.group(group.id), scene.machines(group.id)
        outcomes = scene.insist(lambda: dict(group.delete_nodes(machines)))
        require_equal("the result", outcomes, dict.fromkeys(machines, Deletion.ACCEPTED))
        require_equal("target_size() just after deleting", group.target_size(), 0)
        scene.settles(group.id, 0)

    @promise
    def test_a_forbidden_write_changes_nothing(self, scene: Scene) -> None:
        """A write with a wrong sign, past the maximum, or that would cost a running machine is refused.

        Bounds are the operator's last guard on cost and on availability.
        """
        group = scene.start(size=2)
        kept = scene.machines(group.id)
        for what, (error, write) in _FORBIDDEN.items():
            require_error(error, what, partial(write, group))
        scene.settles(group.id, 2, keeping=kept)

    @promise
    def test_bounds_can_be_reached_but_not_passed(self, scene: Scene) -> None:
        """A group grows to its maximum, and a deletion that would pass its minimum is refused whole.

        Bounds are the operator's last guard on cost and on availability.
        """
        group = scene.start(min_size=1, max_size=3, size=2)
        kept = scene.machines(group.id)
        require_error(Refused, "deleting past the minimum", lambda: group.delete_nodes(kept))
        group.increase_size(1)
        scene.settles(group.id, 3, keeping=kept)

    @promise
    def test_a_repeated_increase_buys_once(self, scene: Scene) -> None:
        """With `expected`, an increase does nothing at the resulting size.

        The autoscaler repeats a call when it is unsure that the first one arrived.
        """
        group = scene.start(size=1)
        kept = scene.machines(group.id)
        group.increase_size(2, expected=1)
        group.increase_size(2, expected=1)
        scene.settles(group.id, 3, keeping=kept)

    @promise
    def test_a_write_from_an_unexpected_size_is_a_conflict(self, scene: Scene) -> None:
        """At a size that is neither `expected` nor the result, a write raises `Conflict`.

        The decision was made for a group that has changed since.
        """
        group = scene.start(size=2)
        kept = scene.machines(group.id)
        require_error(Conflict, "growing from 4 at size 2", lambda: group.increase_size(1, expected=4))
        require_error(Conflict, "growing from 0 at size 2", lambda: group.increase_size(1, expected=0))
        require_error(Conflict, "withdrawing from 5", lambda: group.decrease_target_size(1, expected=5))
        scene.settles(group.id, 2, keeping=kept)

    @pytest.mark.parametrize("write", ["increase", "increase-expected", "delete"])
    @promise
    def test_no_size_is_written_from_an_old_read(self, scene: Scene, write: str) -> None:
        """A write starts from the size that the group has now, not from the last refresh.

        If someone grew the group meanwhile, the old size makes the cloud kill machines of its choice.
        """
        group = scene.start(size=2)
        first = scene.machines(group.id)[0]
        scene.resize_by_hand(group.id, 5)
        kept, size = set(scene.machines(group.id)), 5
        if write == "increase-expected":
            require_error(Conflict, "growing from 2 at size 5", lambda: group.increase_size(1, expected=2))
        elif write == "increase":
            size += not isinstance(attempt(lambda: group.increase_size(1)), CloudError)
        elif delete(group, first) is Deletion.ACCEPTED:
            kept, size = kept - {first}, 4
        scene.settles(group.id, size, keeping=kept)

    @promise
    def test_exactly_the_named_machines_are_deleted(self, scene: Scene) -> None:
        """`delete_nodes` removes the machines that it names, and lowers the target by as many.

        Only those were drained. Any other still runs somebody's pods.
        """
        group = scene.start(size=5)
        machines = scene.machines(group.id)
        named = machines[1::2]
        for machine in named:
            scene.cloud.mark_busy(machine, False)
        outcomes = dict(group.delete_nodes(iter([*named, named[0]])))
        require_equal("the result", outcomes, dict.fromkeys(named, Deletion.ACCEPTED))
        scene.settles(group.id, 3, keeping=machines[::2])

    @promise
    def test_a_repeated_deletion_lowers_the_target_once(self, scene: Scene) -> None:
        """Deleting a machine again changes nothing: at once, later, or after a restart.

        A second decrement makes the cloud pick a second victim, which was not drained.
        """
        group = scene.start(size=3)
        named, *kept = scene.machines(group.id)
        require_equal("the first outcome", delete(group, named), Deletion.ACCEPTED)
        require_equal("the outcome of a repeat", delete(group, named), Deletion.ALREADY_GONE)
        scene.settles(group.id, 2, keeping=kept)
        scene.restart()
        group = scene.until(lambda: scene.group(group.id))
        require_equal("the outcome after a restart", delete(group, named), Deletion.ALREADY_GONE)
        scene.settles(group.id, 2, keeping=kept)

    @promise
    def test_a_machine_of_another_group_is_not_deleted(self, scene: Scene) -> None:
        """An id that is not in the group is `ALREADY_GONE`, and does not hold up the others.

        A mixed-up id must cost neither that machine nor a decrement here.
        """
        other = scene.add("batch", size=1)
        group = scene.start(size=2)
        (foreign,), (named, kept) = scene.machines(other), scene.machines(group.id)
        require_equal("the result of deleting nothing", dict(group.delete_nodes([])), {})
        gone = dict.fromkeys([foreign, "no-such-machine"], Deletion.ALREADY_GONE)
        outcomes = dict(group.delete_nodes([*gone, named]))
        require_equal("the result", outcomes, {**gone, named: Deletion.ACCEPTED})
        scene.settles(group.id, 1, keeping=[kept])
        scene.settles(other, 1, keeping=[foreign])

    @promise
    def test_deleting_a_preempted_machine_costs_no_other(self, scene: Scene) -> None:
        """Deleting a machine that the cloud has just taken away removes no other.

        Lowering the target for a machine that is gone makes the cloud pick a victim.
        """
        group = scene.start(size=3)
        lost, *kept = scene.machines(group.id)
        scene.cloud.preempt(lost)
        scene.rest(refresh=False)
        delete(group, lost)
        scene.rest()
        scene.require_spared(group.id, kept)

    @promise
    def test_withdrawal_spares_a_booting_machine(self, scene: Scene) -> None:
        """`decrease_target_size` never removes a machine, even one that is still booting.

        Once a machine exists, a lower target lets the cloud choose which one goes.
        """
        group = scene.start(size=1, boot_time=scene.boot_time)
        group.increase_size(1)
        scene.until(lambda: require_equal("the number of machines", len(scene.machines(group.id)), 2))
        kept = scene.machines(group.id)
        outcome = attempt(lambda: scene.group(group.id).decrease_target_size(1, expected=2))
        require(isinstance(outcome, Refused | Conflict), f"it should be refused, but gave {outcome!r}")
        scene.settles(group.id, 2, keeping=kept)

    @promise
    def test_threads_may_share_a_provider(self, scene: Scene) -> None:
        """Writes and refreshes may run side by side, and the same write from two threads lands once.

        The autoscaler writes to each group in a thread of its own, while it goes on refreshing.
        """
        ids = [scene.add(name, size=1) for name in ("web", "batch")]
        scene.open()
        grow = [partial(scene.group(group_id).increase_size, 1, expected=1) for group_id in ids]
        with ThreadPoolExecutor(5) as pool:
            list(pool.map(attempt, [*grow, scene.provider.refresh, *grow]))
        for group_id, write in zip(ids, grow, strict=True):
            require_equal("the outcome of a repeat", scene.insist(write), None)
            scene.settles(group_id, 2)
