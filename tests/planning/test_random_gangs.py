"""Seeded clusters with gangs, and what must hold for all of them."""

from random import Random

import pytest

from autoscaler.cluster.keys import ZONE
from autoscaler.planning.model import GangState
from tests.builders import MINUTE, group, grown, node, pod, pod_template, pods
from tests.planning.gangs import native_group, native_members
from tests.planning.requests import request, serving


def random_world(seed):
    draw = Random(seed)
    things = []
    for number in range(draw.randint(1, 4)):
        cpu, zone = draw.choice([4, 8]), draw.choice("ab")
        shape = {"cpu": cpu, "memory_gib": 4 * cpu, "zone": zone, "labels": {"kind": draw.choice("xy")}}
        things.append(group(f"g{number}", max_size=draw.randint(1, 9), boot_time=5 * MINUTE, **shape))
        resident = pod(cpu=draw.randint(1, 3), priority=9)  # `plan` runs no scheduler that could preempt it
        things += [node(f"n{number}", resident, group=f"g{number}")] * draw.randint(0, 1)
    for number in range(draw.randint(1, 5)):
        sizes = [draw.randint(1, 4) for _ in range(draw.randint(1, 3))]
        things.append(native_group(f"job{number}", max(2, sum(sizes)), draw.choice([None, None, ZONE])))
        priority = draw.choice([0, 0, 5])
        for size in sizes:
            selector = draw.choice([{}, {}, {"kind": "x"}])
            template = {
                "cpu": draw.choice([1, 2, 3, 5, 7]),
                "nodeSelector": selector,
                "priority": priority,
            }
            things.append(native_members(f"job{number}", size, **template))
    if draw.random() < 0.3:
        things.append(request("r", (draw.randint(1, 4), pod_template("r", cpu=draw.choice([2, 3, 5])))))
    if draw.random() < 0.3:
        things.append(pods(draw.randint(1, 3), "web", cpu=draw.choice([1, 3]), priority=draw.choice([0, 9])))
    expander = draw.choice(["least-waste", "price", "random"])
    return serving(things, expander=(expander,), max_nodes_total=draw.choice([0, 8]))


def met(plan):
    return {key for key, outcome in plan.gangs.items() if outcome.state is not GangState.SHORT}


@pytest.mark.slow
@pytest.mark.parametrize("seed", [*range(100), 170, 187, 836])  # and three that once failed
def test_only_whole_gangs_buy_and_only_once(seed):
    world = random_world(seed)
    first = world.plan()

    whole = {key for outcome in first.gangs.values() for key in outcome.rows}
    assert all(len(first.gangs[key].rows) >= first.gangs[key].gang.minimum for key in met(first))
    assert {key for grow in first.grow for key in grow.pods if "web" not in key} <= whole
    for_gangs = sum(sum(each.buys.values()) for each in first.gangs.values())
    assert sum(grown(first).values()) == for_gangs or any("web" in key for key in world.pending)
    second = world.plan(MINUTE)
    assert (grown(second), met(second)) == ({}, met(first))
    world.crash()
    third = world.plan(MINUTE)
    assert (grown(third), met(third)) == ({}, met(first))
