import pytest

from nodegroups.testing import GroupSpec
from nodegroups.testing.fixtures import *  # noqa: F403


@pytest.mark.parametrize(
    ("name", "scheme"),
    [
        ("memory", "memory:"),
        ("aws", "aws:"),
        ("gce", "gce:"),
        ("azure", "azure:"),
        ("magnum", "openstack:"),
        ("clusterapi", ""),
        ("openshift", ""),
    ],
)
def test_each_fixture_is_an_empty_cloud_on_the_tests_clock(request, clock, name, scheme):
    cloud = request.getfixturevalue(f"{name}_cloud")
    web = cloud.add_group(GroupSpec("web", size=1))
    provider = cloud.open()

    provider.refresh()

    assert [(group.id, group.target_size()) for group in provider.node_groups()] == [(web, 1)]
    assert cloud.machines(web)[0].provider_id.startswith(scheme)
    assert cloud.clock is clock
