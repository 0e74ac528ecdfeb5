"""Creating, finding and deleting groups, when calls fail or others have a hand in it."""

import pytest

from nodegroups import CloudError, Conflict, Denied, NodeGroupsError, OverQuota, Refused

pytestmark = pytest.mark.slow

MACHINE = "e2-standard-8", "on-demand"


@pytest.fixture
def web(project):
    return project.add()


@pytest.fixture
def offering(project, web):
    project.create(flags={"gce-prices": "false"})
    return project.offerings(web)[MACHINE]


def restart(project, **changes):
    project.create(**{"flags": {}} | changes).use_patterns([])
    return project.look()


def test_a_template_that_is_left_alone_is_found_after_a_restart_and_deleted(project, web, offering):
    project.cloud.denied = {"compute.instanceGroupManagers.create"}
    with pytest.raises(Denied):
        project.create_group(offering)

    assert list(restart(project)) == [web]
    (group_id,) = project.provider.created_groups()
    assert len(project.cloud.created_parts()) == 1
    project.provider.delete_group(group_id)

    assert project.cloud.created_parts() == []


def test_a_deletion_that_is_cut_short_is_finished_after_a_restart(project, offering):
    group_id, _ = project.create_group(offering)
    project.cloud.denied = {"compute.instanceTemplates.delete"}
    with pytest.raises(Denied):
        project.provider.delete_group(group_id)
    project.cloud.denied = set()

    restart(project)
    project.provider.delete_group(group_id)

    assert project.cloud.created_parts() == []


def test_slow_operations_are_awaited_and_a_group_that_is_going_cannot_grow(project, offering):
    project.cloud.operation_time = 7
    group_id, _ = project.create_group(offering)
    project.cloud.operation_time = 80

    with pytest.raises(Conflict):
        project.provider.delete_group(group_id)
    assert group_id not in project.look()
    with pytest.raises(Conflict, match="being deleted"):
        project.provider.create_group(offering.origin)

    project.cloud.operation_time = 1
    project.look(after=20)
    project.provider.delete_group(group_id)
    assert project.cloud.created_parts() == []


def test_a_failed_operation_gives_its_cause(project, offering):
    project.cloud.operation_error = "QUOTA_EXCEEDED"

    with pytest.raises(OverQuota):
        project.create_group(offering)


def test_a_template_of_the_same_name_without_the_mark_is_not_used(project, web, offering):
    own = project.cloud.managers[web].templates[0]
    project.cloud.templates[f"{own.rpartition('/')[0]}/{offering.origin.name}"] = project.cloud.templates[own]

    with pytest.raises(Refused, match="did not create"):
        project.create_group(offering)

    assert (list(project.look()), project.provider.created_groups()) == ([web], {})


@pytest.mark.parametrize(
    "patch", [{"description": "mine now"}, {"targetStoppedSize": 1}], ids=["no mark", "a stopped VM"]
)
def test_a_group_that_somebody_has_changed_is_not_deleted(project, offering, patch):
    group_id, _ = project.create_group(offering)
    project.cloud.patch_group(group_id, patch)

    with pytest.raises(NodeGroupsError, match=r"lost its mark|has VMs"):
        project.provider.delete_group(group_id)

    assert len(project.cloud.created_parts()) == 2


def test_discovery_takes_neither_our_created_groups_nor_another_clusters(project, web):
    project.create(cluster_name="prod")
    group_id, _ = project.create_group(project.offerings(web)[MACHINE])
    wide = {"discovery": ["mig:namePrefix=n,min=1,max=5"]}

    assert restart(project, cluster_name="test", **wide) == {}
    assert restart(project, cluster_name="prod", **wide)[group_id].min_size == 0


def test_a_group_in_a_zone_that_is_not_searched_is_found(project):
    web = project.add(regional=True)
    named = {"nodes": [f"0:5:{web}"], "discovery": []}
    project.create(**named)
    group_id, _ = project.create_group(project.offerings(web)[MACHINE])

    assert set(restart(project, **named)) == {web, group_id}


@pytest.mark.parametrize("path", ["/instanceTemplates$", "-b/instanceGroupManagers$"])
def test_a_list_of_created_groups_that_fails_holds_up_no_other(project, path):
    web, other = project.add(regional=True), project.add("other")
    project.create(nodes=[f"0:5:{web}"], flags={"gce-prices": "false"})
    project.offerings(web)
    offerings = project.provider.catalogue("any").offerings
    group_id, _ = project.create_group(next(each for each in offerings if each.origin.zone.endswith("b")))
    project.look(after=60)
    project.cloud.reject(path, 503, "backendError")

    groups = project.look(after=10)

    assert (groups[web].target_size(), groups[other].target_size()) == (0, 0)
    assert "created groups may be missing" in project.provider.warnings()[0]
    if "Templates" in path:
        assert groups[group_id].target_size() == 0
    else:
        with pytest.raises(CloudError):
            groups[group_id].target_size()
