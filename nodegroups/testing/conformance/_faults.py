"""What a provider promises while its cloud misbehaves."""

from functools import partial

import pytest

from nodegroups import (
    CloudError,
    Conflict,
    Deletion,
    LaunchFailure,
    NodeGroup,
    OutcomeUnknown,
    OutOfCapacity,
    OverQuota,
    Refused,
    Throttled,
)
from nodegroups.testing import Fault
from nodegroups.testing.conformance._scene import (
    Scene,
    attempt,
    delete,
    require,
    require_equal,
    require_error,
)
from nodegroups.testing.conformance._suite import Suite, promise

_SHORTAGES = {
    Fault.OUT_OF_CAPACITY: (OutOfCapacity, LaunchFailure.OUT_OF_CAPACITY),
    Fault.OVER_QUOTA: (OverQuota, LaunchFailure.OVER_QUOTA),
}


def _fail_to_grow(scene: Scene, group: NodeGroup, fault: Fault) -> CloudError | LaunchFailure:
    """Ask for two machines that cannot be had, and return how the provider says so."""
    scene.needs(fault)
    scene.cloud.inject(fault, group.id)
    if error := attempt(lambda: group.increase_size(2)):
        return error

    def reported() -> LaunchFailure:
        now = scene.group(group.id)
        errors = [e for e in (now.status().launch_error, *(i.error for i in now.instances())) if e]
        require(errors, "neither status().launch_error nor any Instance.error is set")
        return errors[0].kind

    return scene.until(reported)


def _open_requests(scene: Scene, group: NodeGroup) -> int:
    """Leave the group with requests that have no machine, and return how many."""
    _fail_to_grow(scene, group, Fault.OUT_OF_CAPACITY)
    scene.rest()
    return scene.group(group.id).target_size() - len(scene.staying(group.id))


class FaultChecks(Suite):
    @pytest.mark.parametrize("fault", _SHORTAGES)
    @promise
    def test_a_failed_launch_is_classified(self, scene: Scene, fault: Fault) -> None:
        """A stock-out or a quota is reported as such: by the call, the group's status or the instance.

        The autoscaler then tries another group at once, instead of waiting a quarter of an hour.
        """
        group = scene.start(size=1)
        kept, (error, kind) = scene.machines(group.id), _SHORTAGES[fault]
        report = _fail_to_grow(scene, group, fault)
        require(report is kind or isinstance(report, error), f"{fault} was reported as {report!r}")
        if isinstance(report, CloudError):
            scene.settles(group.id, 1, keeping=kept)
        require_equal("the error of the running machine", scene.staying(group.id)[kept[0]].error, None)

    @promise
    def test_failed_launches_are_cleared_away_safely(self, scene: Scene) -> None:
        """Failed instances can be deleted, and open requests are withdrawn once or refused.

        The autoscaler cleans up after each stock-out, and that must never cost a running machine.
        """
        group = scene.start(size=2)
        kept = scene.machines(group.id)
        requests = _open_requests(scene, group)
        group = scene.group(group.id)
        for failed in [i.id for i in scene.staying(group.id).values() if i.error]:
            outcome = scene.insist(partial(delete, group, failed))
            require(isinstance(outcome, Deletion), f"deleting the failed {failed} gave {outcome!r}")
        if requests > 0:
            withdraw = partial(group.decrease_target_size, requests, expected=2 + requests)
            if isinstance(scene.insist(withdraw), Refused):
                scene.rest()
                require_equal("the target after a refusal", scene.cloud.target(group.id), 2 + requests)
                scene.require_spared(group.id, kept)
                return
            withdraw()
        scene.settles(group.id, 2, keeping=kept)

    @pytest.mark.parametrize("reads", ["current", "lagging"])
    @promise
    def test_withdrawal_spares_a_request_filled_meanwhile(self, scene: Scene, reads: str) -> None:
        """A request that got its machine after the last refresh is not withdrawn, even if reads lag.

        The cloud would make up the difference with a machine of its choice, perhaps a busy one.
        """
        group = scene.start(size=1)
        _open_requests(scene, group)
        scene.show_nodes(group.id)
        size = scene.group(group.id).target_size()
        if reads == "lagging":
            scene.needs(Fault.STALE_READS)
            scene.cloud.inject(Fault.STALE_READS, group.id)
        scene.cloud.clear(Fault.OUT_OF_CAPACITY, group.id)
        scene.rest(refresh=False)
        kept = scene.machines(group.id)
        attempt(lambda: scene.group(group.id).decrease_target_size(1, expected=size))
        scene.rest()
        scene.require_spared(group.id, kept)

    @promise
    def test_a_machine_that_never_registers_can_be_deleted(self, scene: Scene) -> None:
        """A machine that never becomes a node is listed, and can be deleted by its id.

        Otherwise it is paid for, and counted as on its way, for ever.
        """
        scene.needs(Fault.NEVER_REGISTERS)
        group = scene.start(size=1)
        kept = scene.machines(group.id)
        scene.cloud.inject(Fault.NEVER_REGISTERS, group.id)
        group.increase_size(1)
        scene.settles(group.id, 2, keeping=kept)
        (silent,) = set(scene.machines(group.id)) - set(kept)
        outcome = scene.insist(lambda: delete(scene.group(group.id), silent))
        require_equal("the outcome", outcome, Deletion.ACCEPTED)
        scene.settles(group.id, 1, keeping=kept)

    @promise
    def test_an_unreadable_size_is_never_guessed(self, scene: Scene) -> None:
        """While reads fail, groups stay listed, and `target_size()` is right or raises a `CloudError`.

        A guess gets written back to the cloud, and a group that vanishes leaves its nodes unmanaged.
        """
        scene.needs(Fault.THROTTLED_READS)
        group = scene.start(size=1)
        scene.cloud.inject(Fault.THROTTLED_READS)
        scene.resize_by_hand(group.id, 3)
        kept = scene.machines(group.id)

        def honest() -> None:
            attempt(scene.provider.refresh)
            size = attempt(scene.group(group.id).target_size)
            require(size == 3 or isinstance(size, CloudError), f"target_size() is {size}, but the truth is 3")

        scene.until(honest, refresh=False)
        grew = not attempt(lambda: scene.group(group.id).increase_size(1))
        scene.cloud.clear(Fault.THROTTLED_READS)
        scene.settles(group.id, 3 + grew, keeping=kept)

    @promise
    def test_a_provider_starts_during_an_outage(self, scene: Scene) -> None:
        """A provider can be created while the cloud does not answer, and recovers when it does.

        An autoscaler that restarts during an outage must not crash-loop.
        """
        scene.needs(Fault.THROTTLED_READS)
        scene.add("web", size=1)
        scene.cloud.inject(Fault.THROTTLED_READS)
        attempt(scene.provider.refresh)
        scene.cloud.clear(Fault.THROTTLED_READS)
        scene.open()

    @pytest.mark.parametrize("write", ["increase", "delete"])
    @promise
    def test_a_throttled_write_changes_nothing(self, scene: Scene, write: str) -> None:
        """A throttled write is reported as `Throttled` and changes nothing, or is carried out later.

        The autoscaler waits after `Throttled`, but gives the group up after other errors.
        """
        scene.needs(Fault.THROTTLED_WRITES)
        group = scene.start(size=2)
        first, second = scene.machines(group.id)
        scene.cloud.inject(Fault.THROTTLED_WRITES, group.id)
        outcome = delete(group, first) if write == "delete" else attempt(lambda: group.increase_size(1))
        scene.cloud.clear(Fault.THROTTLED_WRITES, group.id)
        if isinstance(outcome, CloudError):
            require(isinstance(outcome, Throttled), f"the write gave {outcome!r}")
            scene.settles(group.id, 2, keeping=[first, second])
        else:
            scene.settles(group.id, 1 if write == "delete" else 3, keeping=[second])

    @pytest.mark.parametrize("fault", [Fault.THROTTLED_READS, Fault.THROTTLED_WRITES, Fault.OUT_OF_CAPACITY])
    @promise
    def test_a_group_fails_alone(self, scene: Scene, fault: Fault) -> None:
        """One group's trouble holds up neither the reads nor the writes of another.

        The other group is the autoscaler's way out of that trouble.
        """
        scene.needs(fault)
        sick = scene.add("batch", size=1)
        group = scene.start(size=1)
        scene.cloud.inject(fault, sick)
        attempt(lambda: scene.group(sick).increase_size(1))
        scene.rest()
        outcome = scene.insist(lambda: scene.group(group.id).increase_size(1, expected=1))
        require_equal("the outcome of growing the healthy group", outcome, None)
        scene.settles(group.id, 2)
        scene.group(sick)

    @pytest.mark.parametrize("write", ["increase", "delete"])
    @promise
    def test_a_lost_reply_lands_once(self, scene: Scene, write: str) -> None:
        """A write whose reply is lost succeeds or is `OutcomeUnknown`, and repeating it is harmless.

        Any other error claims that nothing changed, and a blind retry buys or kills a second machine.
        """
        scene.needs(Fault.LOST_REPLY)
        group = scene.start(size=3)
        named, *kept = scene.machines(group.id)
        call = (
            partial(delete, group, named)
            if write == "delete"
            else partial(group.increase_size, 1, expected=3)
        )
        scene.cloud.inject(Fault.LOST_REPLY, group.id)
        first = attempt(call)
        require(isinstance(first, OutcomeUnknown | Deletion | None), f"it landed, but gave {first!r}")
        again = scene.insist(call)
        require(not isinstance(again, CloudError), f"the repeat gave {again!r}")
        scene.settles(group.id, 2 if write == "delete" else 4, keeping=kept)

    @promise
    def test_an_unknown_outcome_holds_other_writes(self, scene: Scene) -> None:
        """After `OutcomeUnknown`, a different write raises `Conflict` until a read settles the matter.

        It would be computed from a size that may be wrong.
        """
        scene.needs(Fault.LOST_REPLY, Fault.STALE_READS)
        group = scene.start(size=1)
        kept = scene.machines(group.id)
        scene.cloud.inject(Fault.STALE_READS, group.id)
        scene.cloud.inject(Fault.LOST_REPLY, group.id)
        if isinstance(attempt(lambda: group.increase_size(3, expected=1)), OutcomeUnknown):
            require_error(Conflict, "a different write", lambda: group.increase_size(1, expected=1))
        scene.cloud.clear(Fault.STALE_READS, group.id)
        scene.settles(group.id, 4, keeping=kept)
        outcome = scene.insist(lambda: scene.group(group.id).increase_size(1, expected=4))
        require_equal("the outcome of a write once the matter is settled", outcome, None)
        scene.settles(group.id, 5, keeping=kept)

    @promise
    def test_a_lagging_read_does_not_undo_an_increase(self, scene: Scene) -> None:
        """A read that does not show our last increase yet is neither shown nor written back.

        Writing the old size plus one lowers the target, and the cloud picks the victims.
        """
        scene.needs(Fault.STALE_READS)
        group = scene.start(size=1)
        kept = scene.machines(group.id)
        scene.cloud.inject(Fault.STALE_READS, group.id)
        group.increase_size(3, expected=1)
        attempt(scene.provider.refresh)
        size = attempt(scene.group(group.id).target_size)
        require(size == 4 or isinstance(size, CloudError), f"target_size() went back to {size}")
        grew = not attempt(lambda: scene.group(group.id).increase_size(1))
        scene.cloud.clear(Fault.STALE_READS, group.id)
        scene.settles(group.id, 4 + grew, keeping=kept)

    @pytest.mark.parametrize("reply", ["answered", "lost"])
    @promise
    def test_a_lagging_read_does_not_repeat_a_deletion(self, scene: Scene, reply: str) -> None:
        """A machine that reads still show, though it was deleted, is not deleted again.

        The second decrement, or a size computed from that read, costs a machine that was not drained.
        """
        faults = [Fault.STALE_READS, Fault.LOST_REPLY] if reply == "lost" else [Fault.STALE_READS]
        scene.needs(*faults)
        group = scene.start(size=4)
        first, second, *kept = scene.machines(group.id)
        for fault in faults:
            scene.cloud.inject(fault, group.id)
        for machine in (first, first, second):
            delete(scene.group(group.id), machine)
            attempt(scene.provider.refresh)
        scene.cloud.clear(Fault.STALE_READS, group.id)
        outcome = scene.insist(lambda: delete(scene.group(group.id), second))
        require(isinstance(outcome, Deletion), f"deleting {second} afterwards gave {outcome!r}")
        scene.settles(group.id, 2, keeping=kept)
