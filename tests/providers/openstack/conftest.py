from functools import cache

import pytest
from os_service_types import ServiceTypes

from nodegroups.testing import VirtualClock
from providers.openstack.mock import OpenStackCloud

_ALL_TYPES = property(cache(ServiceTypes.all_types_by_service_type.fget))


@pytest.fixture(autouse=True)
def _share_service_types(monkeypatch):
    """The SDK copies this constant table dozens of times for each connection."""
    monkeypatch.setattr(ServiceTypes, "all_types_by_service_type", _ALL_TYPES)


@pytest.fixture
def driver():
    """Parametrize it to run a test on other Magnum drivers."""
    return "heat"


@pytest.fixture
def cloud(driver):
    cloud = OpenStackCloud(VirtualClock(), driver)
    yield cloud
    cloud.close()
