import pytest

from nodegroups.testing.conformance import ProviderConformance
from providers.externalgrpc import plugin


class TestClientAndServerTogether(ProviderConformance):
    @pytest.fixture
    def cloud(self, clock):
        return plugin.mock(clock)
