"""What the provider does without the reads that it can spare, and what it knows before a drain."""

import threading

import pytest

from nodegroups import Deletion, Denied

pytestmark = pytest.mark.slow

UPDATE = "compute.instanceGroupManagers.update"
BULK = {"targetSizePolicy": {"mode": "BULK"}}


@pytest.mark.parametrize("path", ["/operations/", "/instanceTemplates/", "/machineTypes/", ":testIam"])
@pytest.mark.parametrize(
    ("status", "reason"), [(403, "forbidden"), (403, "rateLimitExceeded"), (503, "backendError")]
)
def test_an_optional_read_that_fails_is_one_warning_and_stops_no_write(project, path, status, reason):
    project.cloud.reject(path, status, reason)
    batch, web = project.add("batch", size=1), project.start(size=2)

    web.increase_size(1)
    project.look(after=60)
    (outcome,) = web.delete_nodes(project.machines(web.id)[:1]).values()
    groups = project.look(after=10)

    assert (outcome, project.cloud.target(web.id), groups[batch].target_size()) == (Deletion.ACCEPTED, 2, 1)
    (warning,) = [*project.provider.warnings(), *web.status().warnings]
    assert reason in warning or f"HTTP {status}" in warning
    assert (web.template_node_info() is None) == (path in ("/instanceTemplates/", "/machineTypes/"))


def test_a_write_waits_for_no_template(project):
    project.cloud.reject("/instanceTemplates/", 503, "backendError")
    web = project.start()
    project.clock.sleep(3600)
    project.cloud.requests.clear()

    web.increase_size(1)

    assert not [request for request in project.cloud.requests if "Templates" in request.path]


def test_a_template_that_a_write_finds_replaced_is_withdrawn_until_the_next_refresh(project):
    web = project.start()
    project.cloud.switch_template(web.id, {"machineType": "n2-standard-8"})

    web.increase_size(1)
    assert web.template_node_info() is None

    assert project.look()[web.id].template_node_info().capacity["cpu"] == 8


def test_a_group_in_bulk_mode_grows_only_from_zero_and_shrinks(project):
    project.cloud.patch_group(project.add(), BULK)
    (web,) = project.look().values()

    web.increase_size(2)
    project.look(after=600)
    assert "bulk mode" in web.status().cannot_grow
    web.delete_nodes(project.machines(web.id))
    project.look(after=600)

    assert (project.cloud.target(web.id), web.status().cannot_grow) == (0, None)


@pytest.mark.parametrize("running", [0, 1])
def test_a_bulk_creation_holds_removals_only_once_there_is_a_node_to_drain(project, running):
    web = project.add(size=running)
    project.cloud.stall(web)
    project.cloud.set_target(web, 2)
    project.cloud.patch_group(web, BULK | {"status": {"bulkInstanceOperation": {"inProgress": True}}})

    assert bool(project.look()[web].status().cannot_shrink) == bool(running)


def test_after_one_time_out_the_other_groups_are_not_made_to_wait_and_then_have_their_turn(
    project, monkeypatch
):
    cloud, released, usual = project.cloud, threading.Event(), project.cloud.handle

    def handle(request):
        if "/instanceTemplates/k8s-a" in request.path:
            cloud.lock.release()
            released.wait(60)
            cloud.lock.acquire()
        return usual(request)

    cloud.handle = handle
    slow, other = project.add("a"), project.add("b")
    project.create(flags={"gce-concurrent-refreshes": "1"})
    with monkeypatch.context() as patched:
        patched.setattr("providers.gcp._api._BRIEFLY", {"timeout": 0.1, "retry": None})
        project.look()
    assert not [request for request in cloud.requests if "Templates" in request.path]

    groups = project.look(after=10)
    released.set()

    assert [groups[group_id].template_node_info() is None for group_id in (slow, other)] == [True, False]
    assert project.look(after=20)[slow].template_node_info() is not None


def test_a_role_that_cannot_delete_shows_before_any_deletion_until_it_is_mended(project):
    project.cloud.denied = {UPDATE}
    web = project.start(size=1)
    assert UPDATE in web.status().cannot_shrink

    project.cloud.denied = set()

    assert project.look(after=900)[web.id].status().cannot_shrink is None


def test_an_accepted_increase_proves_a_conditional_grant_for_that_group_alone(project):
    project.cloud.conditional = {UPDATE}
    batch, web = project.add("batch", size=1), project.start(size=1)

    web.increase_size(1)

    groups = project.look()
    assert (groups[web.id].status().cannot_shrink, bool(groups[batch].status().cannot_shrink)) == (None, True)


@pytest.mark.parametrize("shown_by", ["the project", "a denied increase"])
def test_an_accepted_increase_does_not_hide_a_later_loss_of_the_permission(project, shown_by):
    project.cloud.conditional = {UPDATE}
    web = project.start(size=1)
    web.increase_size(1)
    if shown_by == "the project":
        project.cloud.conditional = set()
    project.look(after=900)

    project.cloud.denied = {UPDATE}
    if shown_by == "a denied increase":
        with pytest.raises(Denied):
            web.increase_size(1)

    assert UPDATE in project.look(after=900)[web.id].status().cannot_shrink


def test_a_group_with_a_conditional_grant_is_told_the_flag_with_which_it_shrinks(project):
    project.cloud.conditional = {UPDATE}
    assert "--gce-check-permissions=false" in project.start(size=1).status().cannot_shrink
    project.cloud.requests.clear()

    project.create(flags={"gce-check-permissions": False})
    (web,) = project.look().values()
    web.delete_nodes(project.machines(web.id))

    assert (project.cloud.target(web.id), project.provider.warnings()) == (0, [])
    assert project.sent(":testIamPermissions") == []


def test_permissions_are_not_asked_of_google_when_the_endpoint_is_another(project, monkeypatch):
    # The mock plays both a foreign endpoint and, should the request go out, Resource Manager.
    monkeypatch.setattr("providers.gcp._other_apis.is_loopback", lambda _: False)
    monkeypatch.setattr("providers.gcp._access._RESOURCE_MANAGER", project.cloud.url)

    web = project.start(size=1)

    assert (project.sent(":testIamPermissions"), web.status().cannot_shrink) == ([], None)
    assert "api-endpoint" in project.provider.warnings()[0]
