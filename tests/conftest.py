import gc

import pytest


@pytest.fixture(autouse=True, scope="module")
def _seldom_collect_garbage():
    """Walking the SDKs' tables otherwise takes up to a quarter of these tests' time."""
    thresholds = gc.get_threshold()
    gc.set_threshold(200_000)
    yield
    gc.set_threshold(*thresholds)
