"""What `DriverProvider` adds to a driver that creates groups."""

from dataclasses import replace

import pytest

from nodegroups import CapacityType, Conflict, DriverProvider, Origin, Pattern, Refused
from nodegroups.testing import Fault, GroupSpec, MemoryCloud, VirtualClock
from nodegroups.testing._memory import MemoryDriver

ORIGIN = Origin(
    cluster="prod", pool="General Purpose", pattern="web", version="7", machine_type="m7i.48xlarge"
)


@pytest.fixture
def cloud():
    cloud = MemoryCloud(VirtualClock())
    cloud.add_group(GroupSpec("web"))
    return cloud


def using(provider, *groups):
    provider.use_patterns([Pattern(pool="any", groups=groups or ["web"])])
    provider.refresh()
    return provider


def first(provider):
    return provider.catalogue("any").offerings[0].origin


def ids(provider):
    return {group.id for group in provider.node_groups()}


def test_the_name_and_tags_of_an_origin_never_change():
    """Groups that users have are found again by them."""
    origin = replace(
        ORIGIN, zone="us-east-1a", capacity_type=CapacityType.SPOT, labels=(("a/b", "c"), ("d", ""))
    )

    assert origin.tags() == {
        "nodegroups-origin-name": "ng-general-pu-fe9f-m7i-48xlarge-35abd79f",
        "nodegroups-origin-cluster": "prod",
        "nodegroups-origin-pool": "General Purpose",
        "nodegroups-origin-pattern": "web",
        "nodegroups-origin-version": "7",
        "nodegroups-origin-machine-type": "m7i.48xlarge",
        "nodegroups-origin-zone": "us-east-1a",
        "nodegroups-origin-capacity-type": "spot",
        "nodegroups-origin-labels": "a/b=c d=",
    }
    assert Origin.from_tags(origin.name, origin.tags() | {"team": "shop"}) == origin


@pytest.mark.parametrize(
    ("name", "tags"),
    [
        pytest.param("my-copy", ORIGIN.tags(), id="a copy under another name"),
        pytest.param(ORIGIN.name, {}, id="the name alone"),
        pytest.param(ORIGIN.name, ORIGIN.tags() | {"nodegroups-origin-cluster": "test"}, id="an edited tag"),
    ],
)
def test_what_we_did_not_create_has_no_origin(name, tags):
    assert Origin.from_tags(name, tags) is None


@pytest.mark.parametrize(
    ("cluster", "changes", "is_ours"),
    [
        pytest.param("", {"cluster": "old name"}, True, id="its pattern is managed"),
        pytest.param("prod", {"pattern": "deleted"}, True, id="it names this cluster"),
        pytest.param("test", {"pattern": "theirs"}, False, id="it names another"),
        pytest.param("", {"pattern": "theirs", "cluster": ""}, False, id="two clusters with no name"),
    ],
)
def test_another_clusters_group_is_neither_listed_nor_deleted(cloud, cluster, changes, is_ours):
    origin = replace(ORIGIN, **changes)
    cloud.add_created_group(GroupSpec(origin.name), origin)
    provider = using(DriverProvider(MemoryDriver(cloud), cloud.clock, cluster_name=cluster))

    assert (origin.name in ids(provider)) is is_ours
    provider.delete_group(origin.name)
    assert cloud.created_parts() == ([] if is_ours else [origin.name])


def test_a_group_that_has_the_name_but_no_mark_is_not_taken_over(cloud):
    provider = using(cloud.open())
    cloud.add_group(GroupSpec(first(provider).name))

    with pytest.raises(Refused, match="we did not create it"):
        provider.create_group(first(provider))


def test_a_new_group_stays_listed_while_the_listing_lags(cloud):
    class Lagging(MemoryDriver):
        def read_all(self):
            return {"web": self.read("web")}

    provider = using(DriverProvider(Lagging(cloud), cloud.clock))
    provider.create_group(origin := first(provider))

    provider.refresh()
    assert ids(provider) == {"web", origin.name}
    cloud.clock.sleep(61)
    provider.refresh()
    assert ids(provider) == {"web"}


def test_a_group_that_was_cut_short_can_be_deleted_but_not_grown(cloud):
    class Unfinished(MemoryDriver):
        def _state(self, group_id):
            return replace(super()._state(group_id), unfinished=group_id != "web")

    provider = using(DriverProvider(Unfinished(cloud), cloud.clock))
    with pytest.raises(Conflict, match="not ready yet"):
        provider.create_group(origin := first(provider))
    provider.refresh()

    assert (ids(provider), provider.created_groups()) == ({"web"}, {origin.name: origin})
    provider.delete_group(origin.name)
    assert not cloud.created_parts()


def test_a_group_that_gained_a_machine_since_the_refresh_is_not_deleted(cloud):
    provider = using(cloud.open())
    provider.create_group(origin := first(provider))
    cloud.set_target(origin.name, 1)

    with pytest.raises(Refused, match="has machines"):
        provider.delete_group(origin.name)
    assert len(cloud.machines(origin.name)) == 1


def test_a_catalogue_outlasts_an_outage_and_says_so(cloud):
    provider = using(cloud.open())
    before = provider.catalogue("any")
    cloud.clock.sleep(600)
    provider.refresh()
    assert provider.catalogue("any") is before

    cloud.inject(Fault.FAILED_OPTIONAL_READS)
    provider.refresh()

    assert provider.catalogue("any").offerings == before.offerings
    assert provider.catalogue("any").problems == ["web: too many calls"]


def test_an_offering_of_an_older_template_is_not_created_and_is_read_again(cloud):
    provider = using(cloud.open())
    cloud.change_template("web")

    with pytest.raises(Conflict):
        provider.create_group(first(provider))
    provider.refresh()
    provider.create_group(first(provider))

    assert [origin.version for origin in provider.created_groups().values()] == ["2"]


def test_the_first_of_several_patterns_gives_an_offering(cloud):
    for name, arch in ("web-2", "amd64"), ("web-arm", "arm64"):
        cloud.add_group(GroupSpec(name, arch=arch))
    cloud.machine_types = [cloud.machine_types[0], replace(cloud.machine_types[1], arch="arm64")]

    catalogue = using(cloud.open(), "web*", "typo").catalogue("any")

    assert {each.origin.pattern for each in catalogue.offerings} == {"web", "web-arm"}
    assert len(catalogue.offerings) == 2 * 3 * 2
    assert not catalogue.complete
    assert "no managed group is 'typo'" in catalogue.problems[0]


def test_a_driver_without_the_ability_says_so(cloud):
    class Plain:
        read_all = MemoryDriver(cloud).read_all

    catalogue = using(DriverProvider(Plain(), cloud.clock)).catalogue("any")

    assert (catalogue.offerings, catalogue.complete) == ([], False)
    assert "cannot create groups" in catalogue.problems[0]


def test_a_catalogue_is_not_complete_while_one_of_its_patterns_is_skipped(cloud):
    """Or the nodes that were made from that pattern would count as drifted."""
    cloud.add_group(GroupSpec("web-b"))
    cloud.inject(Fault.THROTTLED_READS, "web-b")

    catalogue = using(cloud.open(), "web*").catalogue("any")

    assert catalogue.offerings
    assert not catalogue.complete
    assert "web-b is skipped" in catalogue.problems[0]
