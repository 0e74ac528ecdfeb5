"""The optional ability to add machines all at once, or not at all."""

from functools import partial

import pytest

from nodegroups import AtomicGroup, CloudError, Conflict, Refused
from nodegroups.testing import Fault
from nodegroups.testing.conformance._scene import Scene, attempt, require, require_equal, require_error
from nodegroups.testing.conformance._suite import Suite, promise


def _atomic(scene: Scene, group_id: str) -> AtomicGroup:
    if not isinstance(group := scene.group(group_id), AtomicGroup):
        raise NotImplementedError("this provider has no atomic increase")
    return group


def _start(scene: Scene, **spec: int) -> str:
    """A group of one machine that can increase atomically."""
    group_id = scene.start(size=1, **spec).id
    if not _atomic(scene, group_id).can_increase_atomically():
        raise NotImplementedError("this group cannot increase atomically")
    return group_id


def _add_three(scene: Scene, group_id: str) -> None:
    _atomic(scene, group_id).increase_atomically(3, expected=1)


def _require_open(scene: Scene, group_id: str, requests: int) -> None:
    require_equal("atomic_requests()", _atomic(scene, group_id).atomic_requests(), requests)
    require_equal("target_size()", scene.group(group_id).target_size(), 1 + requests)
    require_equal("the number of instances", len(scene.staying(group_id)), 1)


class AtomicChecks(Suite):
    @promise
    @pytest.mark.parametrize("fault", ["none", Fault.LOST_REPLY.value, Fault.STALE_READS.value])
    def test_an_atomic_increase_that_is_repeated_lands_once(self, scene: Scene, fault: str) -> None:
        """With `expected`, a repeated `increase_atomically` adds nothing, after a lost reply or a lag too.

        It is for the largest and dearest orders.
        """
        group_id = _start(scene)
        faults = [] if fault == "none" else [Fault(fault)]
        for each in faults:
            scene.play(each, group_id)
        for _ in range(2):
            attempt(partial(_add_three, scene, group_id))
            scene.rest()
        for each in faults:
            scene.cloud.clear(each, group_id)
        require_equal("the outcome of a repeat", scene.insist(partial(_add_three, scene, group_id)), None)
        scene.settles(group_id, 4)
        require_equal("atomic_requests() once it is filled", _atomic(scene, group_id).atomic_requests(), 0)

    @promise
    def test_an_atomic_increase_keeps_to_the_maximum_and_the_expected_size(self, scene: Scene) -> None:
        """`increase_atomically` changes nothing past `max_size`, or at a size that the caller did not see.

        It is bound by all that binds a plain increase.
        """
        group_id = _start(scene, max_size=3)
        increase = _atomic(scene, group_id).increase_atomically
        require_error(Refused, "an increase past the maximum", partial(increase, 3, expected=1))
        require_error(Conflict, "an increase from another size", partial(increase, 2, expected=0))
        scene.settles(group_id, 1)

    @promise
    def test_a_group_that_cannot_increase_atomically_refuses_to(self, scene: Scene) -> None:
        """While `can_increase_atomically()` is false, `increase_atomically` raises `Refused`.

        A plain increase in its place could deliver a part, which its caller has ruled out.
        """
        group_id = scene.start(size=1).id
        if _atomic(scene, group_id).can_increase_atomically():
            raise NotImplementedError("this group does not say that it cannot increase atomically")
        require_error(Refused, "the increase", partial(_add_three, scene, group_id))
        scene.settles(group_id, 1)

    @promise
    def test_an_open_atomic_increase_outlives_a_restart_and_is_withdrawn_whole(self, scene: Scene) -> None:
        """An atomic increase that lacks capacity shows after a restart, and is withdrawn only whole.

        One that is forgotten is bought twice, or delivers machines long after they were given up.
        """
        scene.needs(Fault.OUT_OF_CAPACITY)
        group_id = _start(scene)
        kept = scene.machines(group_id)
        scene.play(Fault.OUT_OF_CAPACITY, group_id)
        if isinstance(attempt(partial(_add_three, scene, group_id)), CloudError):
            scene.settles(group_id, 1, keeping=kept)  # this cloud reports a shortage at once
            return
        scene.restart()
        scene.until(partial(_require_open, scene, group_id, 3))
        require(not _atomic(scene, group_id).can_increase_atomically(), "it offers a second beside the first")
        withdraw = scene.group(group_id).decrease_target_size
        require_error(Refused, "the withdrawal of a part", partial(withdraw, 2, expected=4))
        require_equal("the outcome of withdrawing all", scene.insist(partial(withdraw, 3, expected=4)), None)
        scene.until(partial(_require_open, scene, group_id, 0))
        scene.cloud.clear(Fault.OUT_OF_CAPACITY, group_id)
        scene.settles(group_id, 1, keeping=kept)
