"""Offerings from Nova's flavors, and created groups as Magnum's node groups."""

import pytest

from autoscaler.sandbox import manifests
from autoscaler.sandbox.sandbox import Sandbox
from nodegroups import Conflict, OutcomeUnknown, OverQuota, Pattern, Refused, Taint, Verdict
from nodegroups.testing import Fault, GroupSpec
from tests.builders import settings
from tests.offerings.scene import config
from tests.providers.openstack.builders import (
    CAPI_HELM,
    CLUSTER_API,
    HEAT,
    add,
    by_id,
    connect,
    create,
    later,
    on,
    use_credential,
)

pytestmark = pytest.mark.slow

TAG = "k8s.io/cluster-autoscaler/node-template"
ODD = {"m1.tiny", "m1.diskless", "a1.large", "g1.large", "g1.2xlarge", "bm.large"}


def use(cloud, **settings):
    provider = create(cloud, **settings)
    provider.use_patterns([Pattern(pool="any", groups=["web-*"])])
    provider.refresh()
    return provider


def offerings(provider):
    return {each.origin.machine_type: each for each in provider.catalogue("any").offerings}


def started(cloud):
    add(cloud)
    provider = use(cloud)
    return provider, offerings(provider)["m1.large"].origin


@pytest.mark.parametrize(
    ("spec", "labels", "cluster_labels", "odd"),
    [
        ({}, {}, {}, set()),
        ({"arch": "arm64"}, {}, {}, {"a1.large"}),
        ({"gpus": 1}, {}, {}, {"g1.large", "g1.2xlarge"}),
        ({"gpus": 1}, {f"{TAG}/resources/nvidia.com/gpu": "7"}, {}, {"g1.large"}),
        ({}, {"boot_volume_size": "80"}, {}, set()),
        ({}, {"boot_volume_size": "80"}, {"boot_volume_size": "80"}, {"m1.diskless"}),
    ],
)
def test_only_flavors_that_suit_the_pattern_are_offered(cloud, spec, labels, cluster_labels, odd):
    cloud.rows[add(cloud, **spec)].labels |= labels
    cloud.cluster_labels |= cluster_labels

    offered = offerings(use(cloud)).keys()

    assert (offered & ODD, "m1.large" in offered) == (odd, "gpus" not in spec)


@on(HEAT, CLUSTER_API)
def test_a_created_group_has_the_patterns_settings_and_nothing_of_its_flavor(cloud):
    add(cloud, "default-worker")
    like = cloud.rows[add(cloud, arch="arm64", zone="b", price=9, taints=[Taint("a", "b")])]
    like.role, like.docker_volume_size = "batch", 30
    like.labels |= {"kube_tag": "v1.33.1", f"{TAG}/resources/memory": "15Gi"}
    section = '[NodeGroup "web"]\nlabels = team=ml\nresources = cpu=3, pods=60\nhourly-price = 8\n'
    provider = use(cloud, discovery=["magnum:role=batch"], more_config=section)
    offering = offerings(provider)["r1.large"]

    provider.create_group(offering.origin)

    row, node = cloud.rows[name := offering.origin.name], offering.template
    assert (row.role, row.image_id, row.docker_volume_size) == ("batch", like.image_id, 30)
    assert (row.labels["kube_tag"], row.labels["availability_zone"]) == ("v1.33.1", "az-b")
    assert [node.capacity[key] for key in ("cpu", "memory", "pods")] == [8, 64 * 2**30, 60]
    assert (node.labels["team"], node.taints) == ("ml", (Taint("a", "b"),))
    assert (by_id(provider)[name].template_node_info(), provider.declared_price(name)) == (node, None)
    assert offering.labels == {"nodegroups/instance-family": "r1"}
    assert list(by_id(connect(cloud, discovery=["magnum:role=batch"]))) == [offering.origin.pattern]


@pytest.mark.parametrize(("driver", "is_new"), [(HEAT, True), (CLUSTER_API, False)])
def test_an_upgrade_gives_a_new_version_unless_magnum_rolls_created_groups_too(cloud, is_new):
    provider, origin = started(cloud)
    cloud.rows[origin.pattern].labels["kube_tag"] = "v1.34.0"
    cloud.rows[origin.pattern].max_node_count = 20

    assert (offerings(use(cloud))["m1.large"].origin != origin) == is_new
    if is_new:
        with pytest.raises(Conflict, match="has changed"):
            provider.create_group(origin)


def test_a_slow_creation_whose_reply_is_lost_is_sent_once_and_not_resized_early(cloud):
    provider, origin = started(cloud)
    cloud.conductor_lag, cloud.node_groups.duration = 10, 150
    cloud.inject(Fault.LOST_REPLY)

    with pytest.raises(OutcomeUnknown):
        provider.create_group(origin)
    with pytest.raises(Conflict, match="not finished"):
        provider.create_group(origin)
    provider.refresh()
    assert (list(provider.created_groups()), list(by_id(provider))) == ([origin.name], [origin.pattern])
    with pytest.raises(Conflict, match="still being created"):
        provider.delete_group(origin.name)
    provider.create_group(origin)

    assert (len(cloud.node_groups.requests), by_id(provider)[origin.name].target_size()) == (1, 0)


def test_a_creation_that_the_driver_fails_is_removed_and_can_be_tried_again(cloud):
    provider, origin = started(cloud)
    cloud.node_groups.failure = "Quota exceeded for resources: ['security_group']"

    with pytest.raises(OverQuota, match="security_group"):
        provider.create_group(origin)
    later(cloud, provider)
    assert cloud.created_parts() == []

    cloud.node_groups.failure = None
    provider.create_group(origin)


@pytest.mark.parametrize(
    ("setting", "value", "error"),
    [("server_group_quota", 2, OverQuota), ("cluster_status", "DELETE_IN_PROGRESS", Refused)],
)
def test_no_creation_is_sent_that_would_do_harm(cloud, setting, value, error):
    provider, origin = started(cloud)
    setattr(cloud, setting, value)

    with pytest.raises(error):
        provider.create_group(origin)

    assert not cloud.node_groups.requests


def test_a_group_whose_deletion_is_still_queued_is_not_grown(cloud):
    provider, origin = started(cloud)
    provider.create_group(origin)
    cloud.conductor_lag = 10
    provider.delete_group(origin.name)
    provider.refresh()

    with pytest.raises((Conflict, Refused)):
        by_id(provider)[origin.name].increase_size(1)

    assert not cloud.resizes


def test_a_group_that_magnum_fails_to_delete_is_reported_and_not_waited_for(cloud):
    provider, origin = started(cloud)
    provider.create_group(origin)
    cloud.rows[origin.name].status, cloud.rows[origin.name].status_reason = "DELETE_FAILED", "Not Found"
    provider = use(cloud)

    with pytest.raises(Refused, match="failed to delete"):
        provider.create_group(origin)

    assert f"failed to delete {origin.name}: Not Found" in "".join(provider.warnings())


def test_a_group_that_only_has_our_name_is_left_alone(cloud):
    provider, origin = started(cloud)
    cloud.rows[add(cloud, origin.name)].role = "theirs"

    with pytest.raises(Refused, match="we did not create it"):
        provider.create_group(origin)
    provider.refresh()

    assert (list(by_id(provider)), provider.created_groups()) == ([origin.pattern], {})


def test_a_default_group_is_never_ours(cloud):
    provider, origin = started(cloud)
    provider.create_group(origin)
    cloud.rows = {origin.name: cloud.rows[origin.name]} | cloud.rows  # the first is the default

    assert use(cloud).created_groups() == {}


@pytest.mark.parametrize(
    ("driver", "microversion", "cause"),
    [(CAPI_HELM, 14, "never be emptied"), (HEAT, 9, "before API version 1.10"), (HEAT, 11, "needs a trust")],
)
def test_a_cluster_that_rules_the_route_out_says_so_before_any_write(cloud, microversion, cause):
    add(cloud)
    cloud.newest_microversion = microversion
    use_credential(cloud)
    provider = use(cloud)

    (problem,) = provider.catalogue("any").problems
    failed = [check.found for check in provider.run_checks() if check.verdict is Verdict.FAILED]

    assert (cause in problem, [cause in each for each in failed], offerings(provider)) == (True, [True], {})


@on(HEAT, CLUSTER_API)
def test_the_loop_buys_the_cheapest_flavor_in_stock_and_leaves_nothing(cloud):
    prices = {"rates": {"core": 0.03, "gib": 0.004}}
    flags = settings(
        config=config({"name": "any", "pattern": "web-*"}, prices=prices),
        expander=("price",),
        scan_interval=60,
    )
    sandbox, template = Sandbox(cloud, cloud.clock, flags, print), manifests.pod_template("web", "6", "1Gi")
    sandbox.add_group(GroupSpec("web", max_size=1, boot_time=30))
    cloud.sells = lambda origin: origin.machine_type != "c1.large"

    sandbox.api.put(manifests.replica_set("web", 1, template))
    sandbox.run(300)
    bought = [group.spec.machine_type for group in cloud.groups.values() if cloud.machines(group.id)]
    assert (bought, list(sandbox.api.truth.unbound)) == (["m1.large"], [])

    sandbox.api.put(manifests.replica_set("web", 0, template))
    cloud.sells = lambda _: True  # under Cluster API the failing request stays until it is filled
    sandbox.run(1800)
    assert (cloud.created_parts(), cloud.unnamed_victims) == ([], [])
