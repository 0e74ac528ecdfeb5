import pytest

from nodegroups.testing import VirtualClock
from providers.openstack.mock import OpenStackCloud


@pytest.fixture
def driver():
    """Parametrize it to run a test on other Magnum drivers."""
    return "heat"


@pytest.fixture
def cloud(driver):
    cloud = OpenStackCloud(VirtualClock(), driver)
    yield cloud
    cloud.close()
