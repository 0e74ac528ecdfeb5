"""Short ways to set up a cluster and run the real loop on it, on a virtual clock.

    world = World(group("web", cpu=4), node("n1", pod(cpu=1)), pods(3, cpu=3), max_nodes_total=5)
    assert grown(world.plan()) == {"web": 2}  # one plan, while the cluster stands still
    assert world.run(HOUR).sizes == {"web": 3}  # with the scheduler, controllers and kubelets at work

After every plan, a `World` checks the promises that must always hold.
"""

from tests.builders.things import (
    GPU,
    HOUR,
    MINUTE,
    GivenGroup,
    GivenNode,
    GivenPod,
    apart,
    budget,
    config_map,
    daemon_set,
    group,
    node,
    pod,
    pod_template,
    pods,
    settings,
    spread,
    taint,
)
from tests.builders.world import World, grown, removed, unneeded
