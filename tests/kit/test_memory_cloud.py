import pytest

from nodegroups.testing import MemoryCloud
from nodegroups.testing.conformance import ProviderConformance


class TestMemoryCloud(ProviderConformance):
    @pytest.fixture
    def cloud(self, clock):
        return MemoryCloud(clock)


class TestMemoryCloudThatListsFailuresAndDeletesSlowly(ProviderConformance):
    @pytest.fixture
    def cloud(self, clock):
        cloud = MemoryCloud(clock)
        cloud.lists_failed_launches, cloud.deletion_time = True, 45
        return cloud
