import pytest

from nodegroups import CloudError, Conflict, Deletion, Denied, InstanceState, OutcomeUnknown, Refused
from nodegroups.testing import Fault
from tests.providers.openstack.builders import (
    CAPI_HELM,
    CLUSTER_API,
    HEAT,
    add,
    connect,
    later,
    machines,
    on,
    sent,
    start,
)


def test_a_resize_that_the_conductor_has_not_taken_up_is_shown_and_holds_the_next(cloud):
    cloud.conductor_lag = 30
    provider, web = start(cloud, size=3)
    first, second, third = machines(cloud, web.id)

    web.delete_nodes([first])
    later(cloud, provider)
    assert (web.target_size(), cloud.target(web.id)) == (2, 3)
    with pytest.raises(Conflict):
        web.delete_nodes([second])

    later(cloud, provider, 30)
    web.delete_nodes([second])
    later(cloud, provider, 30)
    assert (machines(cloud, web.id), cloud.unnamed_victims) == ([third], [])


@pytest.mark.parametrize(
    ("lag", "gap"), [pytest.param(4, 4, id="until it shows"), pytest.param(600, 15, id="but not for ever")]
)
def test_a_resize_waits_for_that_of_another_group(cloud, lag, gap):
    cloud.conductor_lag = lag
    add(cloud, "batch")
    add(cloud, "web")

    for group in connect(cloud).node_groups():
        group.increase_size(1)

    assert cloud.resizes[1].at - cloud.resizes[0].at == gap


def test_a_size_changed_while_waiting_for_the_turn_is_not_overwritten(cloud, monkeypatch):
    cloud.conductor_lag = 1
    add(cloud, "batch")
    add(cloud, "web", size=1)
    batch, web = connect(cloud).node_groups()
    batch.increase_size(1)
    sleep = cloud.clock.sleep
    monkeypatch.setattr(cloud.clock, "sleep", lambda seconds: (cloud.set_target(web.id, 6), sleep(seconds)))

    with pytest.raises(Conflict):
        web.increase_size(1, expected=1)

    assert (sent(cloud), cloud.target(web.id)) == ([(1, 0)], 6)


def test_a_dropped_resize_is_given_up_after_two_minutes(cloud):
    cloud.conductor_lag = 5
    provider, web = start(cloud, size=2)
    first, _ = machines(cloud, web.id)
    web.delete_nodes([first])
    cloud.cluster_status = "ROLLBACK_IN_PROGRESS"
    later(cloud, provider)
    cloud.cluster_status = "ROLLBACK_COMPLETE"
    assert web.target_size() == 1

    later(cloud, provider, 120)

    assert (web.target_size(), {i.state for i in web.instances()}) == (2, {InstanceState.RUNNING})
    assert web.delete_nodes([first]) == {first: Deletion.ACCEPTED}


@pytest.mark.parametrize("status", ["CREATE_IN_PROGRESS", "CREATE_FAILED", "DELETE_COMPLETE"])
def test_no_resize_is_sent_that_the_conductor_would_drop(cloud, status):
    _, web = start(cloud, size=1)
    cloud.cluster_status = status

    with pytest.raises(Refused, match=status):
        web.increase_size(1)

    assert status in web.status().cannot_shrink
    assert sent(cloud) == []


@pytest.mark.parametrize(
    ("status", "error"), [(400, Refused), (403, Denied), (500, OutcomeUnknown), (503, OutcomeUnknown)]
)
def test_a_failed_resize_is_classified_and_keeps_magnums_words(cloud, status, error):
    _, web = start(cloud)
    cloud.outages["POST /magnum"] = status

    with pytest.raises(error, match="cannot do that now"):
        web.increase_size(1)


def test_a_revoked_token_is_renewed_and_the_resize_lands_once(cloud):
    _, web = start(cloud)
    cloud.keystone.tokens.clear()

    web.increase_size(1)

    assert (cloud.keystone.logins, sent(cloud)) == (2, [(1, 0)])


def test_a_reader_may_look_but_not_resize(cloud):
    cloud.keystone.may_write = False
    _, web = start(cloud)

    with pytest.raises(Denied, match="cluster:resize"):
        web.increase_size(1)


@on(HEAT, CLUSTER_API)
@pytest.mark.parametrize("restart", [False, True], ids=["seen to begin", "found under way"])
def test_nothing_is_removed_during_an_upgrade(cloud, driver, restart):
    provider, web = start(cloud, size=2)
    first, _ = machines(cloud, web.id)
    cloud.set_upgrading(web.id)
    provider = connect(cloud) if restart else provider
    (web,) = provider.node_groups()

    with pytest.raises(Refused, match="upgrading"):
        web.delete_nodes([first])
    assert bool(web.status().cannot_grow) == (driver == HEAT)

    cloud.set_upgrading(web.id, False)
    assert web.delete_nodes([first]) == {first: Deletion.ACCEPTED}


@on(HEAT, CLUSTER_API)
def test_a_resize_in_the_middle_of_an_upgrade_does_not_hide_it(cloud):
    provider, web = start(cloud, size=2, boot_time=60)
    cloud.set_upgrading(web.id)
    later(cloud, provider)
    cloud.set_target(web.id, 3)
    later(cloud, provider)

    assert "upgrading" in web.status().cannot_shrink


@on(CLUSTER_API)
def test_servers_of_an_older_image_tell_a_rollout_after_a_restart(cloud):
    web = add(cloud, size=1, boot_time=60)
    cloud.set_target(web, 2)
    assert connect(cloud).node_groups()[0].status().cannot_shrink is None

    cloud.rows[web].image_id = list(cloud.images)[1]

    assert "upgrading" in connect(cloud).node_groups()[0].status().cannot_shrink


@on(HEAT, CLUSTER_API)
def test_a_removal_that_the_driver_has_not_begun_is_named_again_or_waited_for(cloud, monkeypatch):
    provider, web = start(cloud, size=4)
    first, second, *_ = machines(cloud, web.id)
    with monkeypatch.context() as slow_driver:  # the count is stored, and the members are still all there
        slow_driver.setattr(cloud, "remove", lambda *_: None)
        slow_driver.setattr(cloud, "resize", lambda i, size: setattr(cloud.groups[i], "target", size))
        web.delete_nodes([first])
    later(cloud, provider)

    assert "4 members for a size of 3" in connect(cloud).node_groups()[0].status().cannot_shrink
    web.delete_nodes([second])
    assert sent(cloud) == [(3, 1), (2, 2)]


@on(CAPI_HELM)
def test_capi_helm_grows_but_never_shrinks(cloud):
    provider, web = start(cloud, name="Web_1", size=1)
    web.increase_size(1)
    later(cloud, provider)

    with pytest.raises(Refused, match="--cloud-provider=clusterapi"):
        web.delete_nodes(machines(cloud, web.id)[:1])

    assert [i.id for i in web.instances()] == machines(cloud, web.id)
    assert sent(cloud) == [(2, 0)]


@on(CLUSTER_API)
@pytest.mark.parametrize("obstacle", ["is being built", "has no server"])
def test_cluster_api_is_not_asked_for_a_removal_on_which_it_would_throw(cloud, obstacle):
    cloud.build_time = 30
    _, web = start(cloud, size=1, boot_time=60)
    (first,) = machines(cloud, web.id)
    if obstacle == "has no server":
        cloud.inject(Fault.OVER_QUOTA)
    web.increase_size(1)

    with pytest.raises(CloudError, match=obstacle):
        raise web.delete_nodes([first])[first]

    assert sent(cloud) == [(2, 0)]


@on(CLUSTER_API)
def test_a_resize_on_which_the_driver_threw_is_reported(cloud):
    cloud.conductor_lag, cloud.build_time = 5, 60
    provider, web = start(cloud, size=2, boot_time=60)
    first, second = machines(cloud, web.id)
    web.delete_nodes([first])
    cloud.preempt(second)

    later(cloud, provider, 130)

    assert web.target_size() == 2
    assert "Magnum shows UPDATE_FAILED: 'providerID'" in web.status().warnings


def test_an_index_that_heat_hands_out_again_is_another_instance(cloud):
    provider, web = start(cloud, size=1)
    (old,) = machines(cloud, web.id)
    cloud.clock.sleep(60)
    cloud.set_target(web.id, 0)
    group = cloud.group(web.id)
    group.target = 1
    cloud.launch(group, cloud.member_id(group, 1))
    later(cloud, provider)

    assert web.delete_nodes([old]) == {old: Deletion.ALREADY_GONE}
    assert sent(cloud) == []
