"""Notices, drift and pools through the whole loop, on the mock."""

import pytest

from autoscaler.sandbox import manifests
from autoscaler.sandbox.sandbox import Sandbox
from nodegroups.testing import GroupSpec
from tests.builders import settings
from tests.offerings.scene import CAPACITY_TYPE, config, pool, requirement

pytestmark = pytest.mark.slow


def start(aws, spec, **flags):
    """Each of the group's nodes has a pod that fills it."""
    sandbox = Sandbox(aws.cloud, aws.clock, settings(**flags), print)
    sandbox.add_group(spec)
    sandbox.api.put(manifests.replica_set("web", spec.size, manifests.pod_template("web", "3", "1Gi")))
    sandbox.run(60)
    return sandbox


def harm(aws, sandbox):
    return [*sandbox.kubelets.casualties, *aws.cloud.unnamed_victims, *sandbox.api.truth.unbound]


@pytest.mark.parametrize(("spot", "seconds"), [(True, 120), (False, 3600)])
def test_a_notice_buys_at_once_and_its_pod_moves_in_time(aws, spot, seconds):
    sandbox = start(aws, GroupSpec("web", size=2, spot=spot, boot_time=30), handle_interruptions=True)
    doomed, kept = aws.machines()

    aws.cloud.give_notice(doomed, seconds)
    sandbox.run(2)
    assert aws.cloud.target("web") == 3
    sandbox.run(300)

    assert (aws.machines()[0], aws.cloud.target("web"), harm(aws, sandbox)) == (kept, 2, [])
    assert aws.cloud.queue.bodies() == []


def test_a_pool_buys_around_a_stock_out_replaces_an_interrupted_machine_and_leaves_nothing(aws):
    spot = config(pool(requirement(CAPACITY_TYPE, "In", "spot")))
    aws.cloud.stock = {"c6i.xlarge": 0}
    pattern = GroupSpec("web", max_size=0, boot_time=30)
    sandbox = start(
        aws, pattern, config=spot, expander=("price",), handle_interruptions=True, scan_interval=60
    )
    template = manifests.pod_template("web", "3", "1Gi")

    sandbox.api.put(manifests.replica_set("web", 1, template))
    sandbox.run(90)
    ((doomed, bought),) = aws.cloud.fleet_instances.items()
    assert (bought.fields["InstanceType"], harm(aws, sandbox)) == ("m6i.xlarge", [])

    aws.cloud.give_notice(doomed, 120)
    sandbox.run(200)
    assert (len(aws.cloud.fleet_instances), harm(aws, sandbox)) == (2, [])

    sandbox.api.put(manifests.replica_set("web", 0, template))
    sandbox.run(1500)
    assert aws.cloud.created_parts() == []


def test_a_change_of_template_replaces_each_machine_once(aws):
    sandbox = start(aws, GroupSpec("web", size=3, boot_time=30), replace_drifted_nodes=True)

    aws.cloud.change_template("web")
    sandbox.run(1500)

    assert (aws.machines(), harm(aws, sandbox)) == ([f"i-{n:017x}" for n in (4, 5, 6)], [])


@pytest.mark.parametrize("scale_in", [False, True], ids=["replaced", "scaled in"])
def test_a_machine_that_a_lifecycle_hook_holds_is_drained_meanwhile(aws, scale_in):
    sandbox = start(aws, GroupSpec("web", size=2, boot_time=30), handle_interruptions=True)
    held, kept = aws.machines()

    aws.cloud.terminate_with_hook(held, 300, lower_target=scale_in)
    sandbox.run(40)
    assert aws.cloud.target("web") == 2
    sandbox.run(360)

    assert (aws.machines(), harm(aws, sandbox)) == ([kept, f"i-{3:017x}"], [])
