"""A machine that leaves just after a write is reported, unless we named it."""

from nodegroups.testing import GroupSpec, MemoryCloud, VirtualClock


def test_a_refresh_in_the_middle_of_a_deletion_does_not_report_it_as_a_loss():
    cloud = MemoryCloud(VirtualClock())
    cloud.add_group(GroupSpec("web", size=2))
    (provider := cloud.open()).refresh()
    (group,) = provider.node_groups()
    group.increase_size(1)
    cloud.reply_to_write = lambda _: provider.refresh()

    group.delete_nodes(["web-1"])

    assert (cloud.target("web"), group.status().warnings) == (2, ())
