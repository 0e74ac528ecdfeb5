"""A forced deletion passes the minimum wherever the cloud does not enforce it."""

from contextlib import ExitStack, closing

import pytest

from nodegroups import Deletion, Refused, load_plugin
from nodegroups.testing import GroupSpec, VirtualClock


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "floor"),
    [("gce", 0), ("azure", 0), ("clusterapi", 0), ("openshift", 0), ("aws", 2), ("magnum", 2)],
)
def test_a_forced_deletion_goes_down_to_the_floor_and_leaves_the_minimum_in_force(name, floor):
    with ExitStack() as stack:
        cloud = stack.enter_context(closing(load_plugin(name).mock(VirtualClock())))
        group_id = cloud.add_group(GroupSpec("web", size=2, min_size=2))
        provider = stack.enter_context(closing(cloud.open()))
        provider.refresh()
        (group,) = provider.node_groups()
        named, other = (machine.id for machine in cloud.machines(group_id))

        assert group.floor() == floor
        if floor:
            with pytest.raises(Refused, match="minimum is 2"):
                group.force_delete_nodes([named])
        else:
            assert group.force_delete_nodes([named]) == {named: Deletion.ACCEPTED}
            assert (group.target_size(), group.min_size) == (1, 2)
        with pytest.raises(Refused, match="minimum"):
            group.delete_nodes([other])
        assert other in [machine.id for machine in cloud.machines(group_id)]
