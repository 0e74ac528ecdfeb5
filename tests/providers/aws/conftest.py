import pytest

from nodegroups.testing import VirtualClock
from providers.aws import plugin
from tests.providers.aws.builders import Aws


@pytest.fixture
def aws():
    cloud = plugin.mock(VirtualClock())
    yield Aws(cloud)
    cloud.close()
