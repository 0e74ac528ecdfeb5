"""The gate is the only way to the cloud."""

from types import SimpleNamespace

import pytest

from autoscaler.control.fence import Fence, Fenced
from autoscaler.control.gate import Gate
from autoscaler.control.journal import Journal
from nodegroups import Membership, Notice
from tests.builders import World, group

WRITES = {"increase_size": (1, 2), "decrease_target_size": (1, 2), "delete_nodes": (["web-1"],)}
WRITES["replace_node"] = ("web-1",)


def gate_of(world, fence, *, journal=True):
    provider = world.cloud.open()
    provider.refresh()
    return Gate(provider, fence, Journal(lambda: None, world.clock) if journal else None)


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("lacks", ["the lease", "a journal"])
def test_no_write_passes_without(write, lacks):
    world = World(group(size=2))
    gate = gate_of(world, Fence(may_write=lambda: lacks != "the lease"), journal=lacks != "a journal")
    calls = world.cloud.calls

    with pytest.raises(Fenced):
        getattr(gate, write)("web", *WRITES[write])
    assert world.cloud.calls == calls


def test_an_atomic_increase_is_journalled_before_the_lease_is_asked():
    world, events = World(group(size=2)), []
    world.cloud.grows_atomically = True
    provider = world.cloud.open()
    provider.refresh()
    journal = Journal(lambda: events.append("journal"), world.clock)
    gate = Gate(provider, Fence(may_write=lambda: bool(events.append("lease"))), journal)

    with pytest.raises(Fenced):
        gate.increase_size("web", 3, 2, atomic=True)
    assert (events[:2], world.sizes) == (["journal", "lease"], {"web": 2})


def test_a_call_that_it_does_not_know_is_not_forwarded():
    assert not hasattr(Gate(SimpleNamespace(reimage=print)), "reimage")


def test_only_the_holder_of_the_lease_listens_for_notices():
    world, lease = World(group(size=1)), []
    gate = gate_of(world, Fence(may_write=lambda: bool(lease)))
    world.cloud.give_notice("web-1", 120)

    gate.watch_notices(print)
    assert (world.cloud.notice_listeners, gate.notices()) == ([], {})
    lease.append("ours")
    gate.watch_notices(print)
    assert list(gate.notices()) == [Membership("web", "web-1")]


GOOD = {Membership("web", "good"): Notice(what="a reboot")}


@pytest.mark.parametrize(
    ("answer", "kept"),
    [
        pytest.param(lambda: {}["hunter2"], {}, id="it raises"),
        pytest.param(lambda: None, {}, id="no mapping"),
        pytest.param(lambda: GOOD | {"web-1": Notice(what="x")}, GOOD, id="no member"),
        pytest.param(lambda: GOOD | {Membership("web", "bad"): "soon"}, GOOD, id="no notice"),
        *(
            pytest.param(
                lambda d=d: GOOD | {Membership("web", "bad"): Notice(what="x", deadline=d)}, GOOD, id=i
            )
            for i, d in {"no number": "hunter2", "no time": float("nan")}.items()
        ),
    ],
)
def test_a_strangers_odd_notices_are_left_out_with_a_warning(answer, kept):
    gate = Gate(SimpleNamespace(watch_notices=lambda _: None, notices=answer, warnings=list))
    gate.watch_notices(print)

    assert gate.notices() == kept
    (warning,) = gate.warnings()
    assert warning.startswith("the provider's notices failed")
    assert "hunter2" not in warning


def test_listening_that_failed_is_tried_again():
    failures = [OSError()]

    def watch_notices(_):
        if failures:
            raise failures.pop()

    gate = Gate(SimpleNamespace(watch_notices=watch_notices, notices=lambda: GOOD))
    gate.watch_notices(print)
    assert (list(gate.failures), gate.notices()) == (["watch_notices"], {})
    gate.watch_notices(print)
    assert gate.notices() == GOOD
