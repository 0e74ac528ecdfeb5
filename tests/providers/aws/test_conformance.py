import pytest

from nodegroups.testing.conformance import ProviderConformance
from providers.aws import plugin


class TestAws(ProviderConformance):
    groups_per_page = 10
    machines_per_page = 10

    @pytest.fixture
    def cloud(self, clock):
        cloud = plugin.mock(clock)
        cloud.page_size = self.groups_per_page
        return cloud
