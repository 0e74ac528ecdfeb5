import pytest

from nodegroups.testing.conformance import ProviderConformance
from providers.externalgrpc import plugin


class TestClientAndServerTogether(ProviderConformance):
    groups_per_page = machines_per_page = 5  # the wire has no pages

    @pytest.fixture
    def cloud(self, clock):
        return plugin.mock(clock)
