from functools import partial

import pytest

from autoscaler.control.gate import Gate
from autoscaler.doctor.canary.node import TAINT
from autoscaler.planning.settings import Range
from nodegroups import Denied, Refused, Taint
from nodegroups.testing import Fault
from nodegroups.testing._memory import MemoryDriver
from tests.builders import MINUTE, budget, config_map, node, pod
from tests.doctor.scene import NEW, Scene, not_passed, refusing
from tests.planning.quotas import quota

pytestmark = pytest.mark.slow


def test_one_machine_comes_is_compared_and_goes_and_no_pending_pod_lands_on_it():
    scene = Scene(pod("waiting", cpu=3))

    results = scene.run()

    assert not_passed(results) == {}
    assert results["the template's resources"].found == f"as on {NEW}"
    assert (scene.world.launches, scene.world.deleted, scene.is_as_it_was) == ({"web": 1}, [NEW], True)
    assert scene.world.api.evictions == 0


def test_a_node_that_belies_the_template_fails_and_is_deleted():
    scene = Scene(really={"taints": [Taint("spot")], "capacity": {"cpu": 2}})

    results = scene.run()

    assert not_passed(results) == {"the template's resources": "failed", "the template's taints": "failed"}
    assert scene.is_as_it_was


def test_a_pod_that_lands_all_the_same_is_evicted_first():
    scene = Scene()
    scene.world.kubelets.shutdown_time = 20
    scene.once_it_registers(lambda: scene.world.bind(NEW, pod("quick")))

    assert not_passed(scene.run()) == {}
    assert (scene.world.api.evictions, scene.is_as_it_was) == (1, True)


@pytest.mark.parametrize(
    ("landed", "why"),
    [
        pytest.param(pod("guarded"), "could not be evicted", id="its budget allows nothing"),
        pytest.param(pod("bare", owner=None), "default/bare", id="nothing would replace it"),
        pytest.param(
            pod("job", annotations={"karpenter.sh/do-not-disrupt": "true"}),
            "default/job",
            id="it asks to stay",
        ),
    ],
)
def test_a_pod_that_must_stay_keeps_the_machine_and_the_report_says_what_is_left(landed, why):
    scene = Scene(budget("guarded", allows=0))
    scene.once_it_registers(lambda: scene.world.bind(NEW, landed))

    left = scene.run()["cleaning up"]

    assert left.verdict == "failed"
    assert f"machine {NEW} is left as node {NEW}, with the taint {TAINT}" in left.found
    assert why in left.found
    assert (scene.world.deleted, scene.world.api.evictions, scene.world.taints(NEW)) == ([], 0, {TAINT})


@pytest.mark.parametrize("seconds", [1, 10, 23, 31])
def test_a_signal_at_any_stage_deletes_the_machine(seconds):
    scene = Scene()
    scene.after(seconds, scene.interrupt)

    results = scene.run()

    assert results["cleaning up"].verdict == "passed"
    assert set(not_passed(results).values()) <= {"not-checked"}
    assert (scene.world.deleted, scene.is_as_it_was) == ([NEW], True)


@pytest.mark.parametrize(("listed_after", "deleted"), [(MINUTE, [NEW]), (10 * MINUTE, [])])
def test_after_a_signal_a_request_is_not_withdrawn_while_its_machine_may_be_launching(listed_after, deleted):
    scene = Scene()
    scene.cloud.launch = lambda _: None
    scene.after(listed_after, lambda: delattr(scene.cloud, "launch"))
    scene.after(2, scene.interrupt)

    assert scene.run()["cleaning up"].verdict == "passed"
    assert (scene.world.deleted, scene.is_as_it_was) == (deleted, True)


def test_the_stop_button_holds_the_deletion():
    scene = Scene()
    scene.once_it_registers(lambda: scene.world.add(config_map("nodegroups-pause")))

    assert "removals are paused" in scene.run()["cleaning up"].found
    assert scene.world.deleted == []


def test_a_second_signal_ends_the_clean_up_and_says_what_is_left():
    scene = Scene()
    scene.after(5, lambda: (scene.cloud.inject(Fault.THROTTLED_WRITES), scene.interrupt()))
    scene.after(15, scene.interrupt)

    assert (
        f"machine {NEW} is left; the group's size was 1, and was last seen at 2"
        in scene.run()["cleaning up"].found
    )


@pytest.mark.parametrize("lists_failed_launches", [False, True])
def test_a_request_that_brings_no_machine_is_taken_back(lists_failed_launches):
    scene = Scene()
    scene.cloud.lists_failed_launches = lists_failed_launches
    scene.cloud.inject(Fault.OUT_OF_CAPACITY)

    results = scene.run()

    assert not_passed(results) == {"adding a node": "failed"}
    assert "out-of-capacity" in results["adding a node"].found
    assert scene.is_as_it_was


def test_where_a_request_cannot_be_withdrawn_its_machine_is_deleted_once_it_comes(monkeypatch):
    monkeypatch.setattr(MemoryDriver, "withdraw", refusing(Refused("this cloud would pick a victim")))
    scene = Scene()
    scene.cloud.inject(Fault.OUT_OF_CAPACITY)
    scene.after(MINUTE, lambda: scene.cloud.clear(Fault.OUT_OF_CAPACITY))

    assert scene.run()["cleaning up"].verdict == "passed"
    assert (scene.world.deleted, scene.is_as_it_was) == ([NEW], True)


def test_a_machine_that_never_registers_is_deleted_after_the_provision_time():
    scene = Scene(options={"max_node_provision_time": MINUTE})
    scene.cloud.inject(Fault.NEVER_REGISTERS)

    assert scene.run()["adding a node"].found == f"machine {NEW} matched no node within 1m"
    assert scene.is_as_it_was


def test_a_machine_is_not_deleted_while_it_may_be_a_busy_node_that_matches_none():
    scene = Scene(options={"max_node_provision_time": MINUTE})
    scene.cloud.inject(Fault.NEVER_REGISTERS)
    scene.after(20, lambda: scene.world.add(node("unmatched", pod("landed"), group=None, age=0)))

    assert "it may be the new node unmatched" in scene.run()["cleaning up"].found
    assert scene.world.deleted == []


def test_only_its_own_machine_goes_when_the_group_grows_afterwards():
    scene = Scene()
    scene.after(10, lambda: scene.cloud.set_target("web", 4))

    assert not_passed(scene.run()) == {}
    assert (scene.world.deleted, scene.machines) == ([NEW], ["old", "web-2", "web-3"])


def test_no_machine_goes_when_another_grows_the_group_just_before_it(monkeypatch):
    scene, add_machine = Scene(), Gate.add_machine
    monkeypatch.setattr(Gate, "add_machine", lambda *a: (scene.cloud.set_target("web", 2), add_machine(*a)))

    left = scene.run()["cleaning up"]

    assert "one may be the canary's: web-1, web-2" in left.found
    assert (left.verdict, scene.world.deleted, scene.cloud.target("web")) == ("failed", [], 3)


def test_the_replacement_of_a_preempted_machine_is_not_taken_for_its_own():
    scene = Scene()
    scene.cloud.inject(Fault.STALE_READS)
    scene.after(1, lambda: (scene.cloud.preempt("old"), scene.cloud.clear(Fault.STALE_READS)))

    assert "machine old has left" in scene.run()["cleaning up"].found
    assert scene.world.deleted == []


def test_a_machine_that_dies_while_it_boots_is_followed_to_its_replacement():
    scene = Scene()
    scene.after(10, lambda: scene.cloud.preempt(NEW))

    assert not_passed(scene.run()) == {}
    assert (scene.world.deleted, scene.is_as_it_was) == (["web-2"], True)


@pytest.mark.parametrize("write", ["request", "deletion"])
def test_a_lost_reply_is_settled_by_reading(write):
    scene = Scene()
    lose_reply = partial(scene.cloud.inject, Fault.LOST_REPLY)
    lose_reply() if write == "request" else scene.once_it_registers(lose_reply)

    assert not_passed(scene.run()) == {}
    assert (scene.world.launches, scene.is_as_it_was) == ({"web": 1}, True)


def test_a_request_whose_outcome_is_unknown_proves_no_machine():
    scene = Scene()
    scene.cloud.inject(Fault.STALE_READS)
    scene.cloud.inject(Fault.LOST_REPLY)

    (result,) = scene.run().values()

    assert (result.verdict, scene.world.deleted) == ("failed", [])
    assert "If the group's size is now 2 and not 1" in result.remedy


def test_the_clean_up_outlasts_an_outage_of_the_cloud():
    scene = Scene()
    scene.after(25, lambda: scene.cloud.inject(Fault.THROTTLED_WRITES))
    scene.after(2 * MINUTE, lambda: scene.cloud.clear(Fault.THROTTLED_WRITES))

    assert not_passed(scene.run()) == {}
    assert scene.is_as_it_was


def test_a_deletion_that_is_denied_is_reported(monkeypatch):
    monkeypatch.setattr(MemoryDriver, "delete", refusing(Denied("you may not terminate")))

    left = Scene().run()["cleaning up"]

    assert left.verdict == "failed"
    assert left.found.startswith(f"machine {NEW} is left as node {NEW}")
    assert left.found.endswith("you may not terminate")


def test_a_node_that_cannot_be_tainted_is_not_deleted():
    scene = Scene()
    scene.world.api.update_node = refusing(Denied("a webhook says no"))

    assert scene.run()["cleaning up"].found.endswith("a webhook says no")
    assert scene.world.deleted == []


def test_a_size_that_another_controller_puts_back_is_reported():
    scene = Scene()
    scene.cloud.deletion_time = 30
    scene.when(lambda: scene.world.deleted, lambda: scene.cloud.set_target("web", 2))

    results = scene.run()

    assert not_passed(results) == {"cleaning up": "warning"}
    assert scene.world.deleted == [NEW]


def test_a_running_autoscaler_neither_lifts_the_taint_nor_learns_it():
    scene, seen = Scene(with_loop=True), []
    scene.world.watchers.append(
        lambda: NEW in scene.world.nodes and seen.append(TAINT in scene.world.taints(NEW))
    )

    assert not_passed(scene.run()) == {}
    assert all(seen[1:])
    scene.world.add(pod("next", cpu=3)).run(2 * MINUTE)
    assert scene.world.pending == set()


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (
            lambda w: w.groups["web"].status.update(cannot_shrink="it rolls"),
            "the group cannot shrink: it rolls",
        ),
        (lambda w: w.add(node("second"), node("third")), "the group is at its maximum of 3"),
        (lambda w: w.cloud.remove("web", "old"), "the group is below its minimum of 1"),
        (lambda w: w.cloud.set_target("web", 2), "machines are on their way, or match no node: web-1"),
        (
            lambda w: (w.cloud.inject(Fault.OVER_QUOTA), w.cloud.set_target("web", 2)),
            "the group's size is 2 and it has 1 machines",
        ),
        (lambda w: w.add(config_map("nodegroups-pause")), "removals are paused"),
        (lambda w: w.configure(max_nodes_total=1), "the cluster would pass its limit on nodes"),
        (lambda w: w.configure(cores_total=Range(0, 7)), "the cluster would pass its limit on cores"),
        (
            lambda w: w.add(quota(nodes=1)).configure(capacity_quotas_enabled=True),
            "a new node could pass the limit on nodes of CapacityQuota q",
        ),
        (lambda w: setattr(w.api, "fresh", False), "the cluster cannot be watched"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_it_does_not_begin_if(change, why):
    scene = Scene(min_size=1, max_size=3)
    scene.world.clear("old")
    change(scene.world)
    size = scene.cloud.target("web")

    (result,) = scene.run().values()

    assert (result.verdict, scene.cloud.target("web")) == ("failed", size)
    assert f"nothing was changed, as {why}" in result.found
