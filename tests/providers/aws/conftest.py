import gc

import pytest

from nodegroups.testing import VirtualClock
from providers.aws import plugin
from tests.providers.aws.builders import Aws


@pytest.fixture(autouse=True, scope="module")
def _seldom_collect_garbage():
    """Walking moto's and botocore's tables otherwise takes over a quarter of these tests' time."""
    thresholds = gc.get_threshold()
    gc.set_threshold(200_000)
    yield
    gc.set_threshold(*thresholds)


@pytest.fixture
def aws():
    cloud = plugin.mock(VirtualClock())
    yield Aws(cloud)
    cloud.close()
