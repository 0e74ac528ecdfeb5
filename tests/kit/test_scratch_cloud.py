"""The suite, given nothing but a provider."""

import pytest

from nodegroups import BadConfiguration
from nodegroups.testing import GroupSpec, MemoryCloud, ScratchCloud, VirtualClock
from nodegroups.testing.conformance import ProviderConformance


def account(clock, *specs):
    cloud = MemoryCloud(clock)
    for spec in specs:
        cloud.add_group(spec)
    return cloud


class TestScratchGroups(ProviderConformance):
    @pytest.fixture
    def cloud(self, clock):
        real = account(clock, GroupSpec("one"), GroupSpec("two"))
        yield ScratchCloud(real.open, clock)
        assert (real.target("one"), real.target("two")) == (0, 0)


@pytest.mark.parametrize(
    "spec",
    [GroupSpec("in-use", size=1), GroupSpec("tight", max_size=2), GroupSpec("kept-up", min_size=1)],
    ids=lambda spec: spec.name,
)
def test_a_group_that_is_not_for_scratch_is_left_alone(spec):
    real = account(VirtualClock(), GroupSpec("scratch"), spec)

    with pytest.raises(BadConfiguration, match=f"{spec.name} is not a scratch group"):
        ScratchCloud(real.open, real.clock)

    assert real.target(spec.name) == spec.size


def test_no_fault_is_claimed_around_a_provider_without_a_driver():
    real = account(VirtualClock(), GroupSpec("scratch"))

    class HandWritten:
        def __init__(self):
            self.inner = real.open()

        def __getattr__(self, name):
            return getattr(self.inner, name)

    assert not ScratchCloud(HandWritten, real.clock).faults
