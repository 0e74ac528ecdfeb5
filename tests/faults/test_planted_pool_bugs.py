"""The simulation notices when a safeguard of created groups is taken out, and says which."""

from dataclasses import replace

import pytest

from autoscaler.control import observer
from autoscaler.control.creations import Creations
from autoscaler.control.gate import Gate
from autoscaler.control.health import GroupHealth
from autoscaler.control.readiness import Readiness
from autoscaler.planning import planner, reasons
from autoscaler.planning.disruption import vacate
from autoscaler.planning.model import Plan, limits
from autoscaler.planning.provisioning import empty_groups
from autoscaler.planning.settings import Pool
from nodegroups import _provider
from nodegroups._group import DriverGroup
from nodegroups.testing import Fault
from nodegroups.testing._memory import MemoryDriver
from tests.builders import HOUR, settings
from tests.faults.life import Life
from tests.faults.pools.cloud import PartsDriver
from tests.faults.pools.scenario import ANY_CREATED, BARE, PatternPool, Pools, with_pools
from tests.faults.scenario import Mishap
from tests.faults.staged import pooled, staged
from tests.faults.test_planted_bugs import nothing
from tests.faults.trial import run


def at_a(call, kind, seconds=5, number=0):
    return Mishap(0, kind, ANY_CREATED, seconds, number, call)


def at(time, kind, seconds=5):
    return Mishap(time, kind, ANY_CREATED, seconds, 0)


def with_life(scenario, **flags):
    return replace(scenario, life=Life(ages=(HOUR,)), settings=settings(scenario.settings, **flags))


def delete_unread(group, send):
    send(group.state)


def is_empty_whoever_made_it(group):
    return group.exists and not (group.target or group.machines)


def salt_the_version(driver, *arguments, read=PartsDriver.read_offerings):
    """As if it were taken from something that a restart changes."""
    salt = (("start", str(driver.__dict__.setdefault("began", driver._cloud.clock.now()))),)
    return [replace(each, origin=replace(each.origin, labels=salt)) for each in read(driver, *arguments)]


def create_as_offered(catalogues, origin):
    (read,) = catalogues._reads[origin.pool].values()
    return next((each, read.pattern, read.source) for each in read.offerings if each.origin == origin)


def write_unfenced(gate, call, permit, send, fenced=Gate._call):
    return fenced(gate, call, (lambda: True) if call.name == "delete_group" else permit, send)


def await_no_label_for_a_move(readiness):
    return {key for pod in readiness._snapshot.unbound.values() for key in readiness._labels_read_by(pod)}


def at_its_minimum_and_limit():
    scenario = replace(staged(Mishap(10, "retire", 0, 0, 0), pods=0), life=Life(ages=(HOUR,)))
    scenario = replace(scenario, groups=[replace(scenario.groups[0], min_size=1)])
    return with_pools(scenario, Pools((PatternPool("any", BARE, limit=("nodes", 1)),), form="joined"))


# Each has what the failure must say, the scenario, and the patches.
BUGS = {
    "an empty group stays": (
        "are never deleted",
        pooled(),
        [(planner, "delete_empty_groups", lambda *_: Plan())],
    ),
    "what a kill leaves of a deletion is not listed": (
        "['template of ng-",
        pooled(ebb=(at_a("delete", "crash", number=1),)),
        [(PartsDriver, "read_all", MemoryDriver.read_all)],
    ),
    "a pool that is dropped after a kill leaves its part": (
        "stand empty, and are never deleted",
        pooled(at_a("create", "drop_pool", number=2)),
        [(Creations, "inherit", nothing)],
    ),
    "the cap is ignored": (
        "more groups than the cap",
        pooled(sizes=(2, 4), most_groups=1),
        [(limits, "room_for_groups", lambda *_: 50)],
    ),
    "a group that no listing shows is left out of the cap": (
        "more groups than the cap",
        pooled(at_a("create", Fault.THROTTLED_READS, 200), sizes=(2, 4), most_groups=1),
        [(Creations, "unlisted", lambda *_: frozenset())],
    ),
    "a restart gives the same offering another name": (
        "one offering has two groups",
        pooled(at(30, "restart"), resizes=[(100, "sized2", 2)]),
        [
            (PartsDriver, "read_offerings", salt_the_version),
            (_provider.Catalogues, "recipe", create_as_offered),
        ],
    ),
    "another cluster's groups are taken for ours": (
        "a stranger's group has changed",
        pooled(),
        [(_provider, "without_foreign", lambda found, _: found)],
    ),
    "any empty group is deleted": (
        "though we did not create them",
        pooled(lookalike=True),
        [(empty_groups, "_is_empty", is_empty_whoever_made_it), (DriverGroup, "destroy", delete_unread)],
    ),
    "a group is deleted without a fresh read": (
        "was deleted at a size of 1",
        pooled(ebb=(at_a("delete", "hand"),)),
        [(DriverGroup, "destroy", delete_unread)],
    ),
    "a group is deleted without the lease": (
        "deleted without the lease",
        pooled(ebb=(at_a("delete", "hang", 10), at_a("delete", "lost_lease", 20))),
        [(Gate, "_call", write_unfenced)],
    ),
    "a pool's limit is ignored": (
        "a pool's limit is passed",
        pooled(pods=3, limit=("nodes", 2)),
        [(Pool, "most", {})],
    ),
    "an unreadable group's nodes are left out of the pool's limit": (
        "a pool's limit is passed",
        pooled(
            at(200, Fault.THROTTLED_READS, 80),
            at(201, "restart"),
            sizes=(2, 4),
            limit=("nodes", 1),
            resizes=[(0, "sized4", 0), (220, "sized4", 1)],
        ),
        [(observer.Observer, "_unlisted", lambda *_: [])],
    ),
    "a sold-out offering is asked for ever": (
        "could run, and still wait",
        pooled(obstacle="sold out"),
        [(GroupHealth, "fail", nothing)],
    ),
    "a replacement is judged before it has the pool's labels": (
        "must go, and could",
        with_life(
            pooled(at(100, "new_pattern")),
            replace_drifted_nodes=True,
            scale_down_unneeded_time=0,
            scale_down_delay_after_add=0,
            scale_down_delay_after_failure=0,
        ),
        [(Readiness, "_awaited", property(await_no_label_for_a_move))],
    ),
    "a pool at its limit is never rolled": (
        "must go, and could",
        at_its_minimum_and_limit(),
        [(vacate, "_FULL", (reasons.AtMaxSize,))],
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_is_caught(monkeypatch, bug):
    said, scenario, patches = BUGS[bug]
    for wait in ("finales._LONGEST_WAIT", "aftermath._RECOVERY_TIME", "pools.promises._EBB_TIME"):
        monkeypatch.setattr(f"tests.faults.{wait}", HOUR / 6)
    assert run(0, scenario=scenario).failure is None
    for patch in patches:
        monkeypatch.setattr(*patch)

    assert said in str(run(0, scenario=scenario).failure)


@pytest.mark.slow
def test_a_group_that_was_grown_by_a_hand_that_no_read_showed_is_the_window():
    trial = run(0, scenario=pooled(ebb=(at_a("delete", Fault.STALE_READS, 40), at_a("delete", "hand"))))

    assert (trial.failure, trial.promises.windows) == (None, 1)
