import gc

import pytest

from nodegroups.testing.conformance._atomic import AtomicChecks
from nodegroups.testing.conformance._faults import FaultChecks
from nodegroups.testing.conformance._honesty import HonestyChecks
from nodegroups.testing.conformance._lifecycle import LifecycleChecks
from nodegroups.testing.conformance._offerings import OfferingChecks


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """These checks take long or judge the kit above all, so the quick tests run them in memory only."""
    suites = AtomicChecks, FaultChecks, HonestyChecks, LifecycleChecks, OfferingChecks
    names = {name for suite in suites for name in vars(suite)}
    for item in items:
        if getattr(item, "originalname", None) in names and item.path.name != "test_memory_cloud.py":
            item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True, scope="module")
def _seldom_collect_garbage():
    """Walking the SDKs' tables otherwise takes up to a quarter of these tests' time."""
    thresholds = gc.get_threshold()
    gc.set_threshold(200_000)
    yield
    gc.set_threshold(*thresholds)
