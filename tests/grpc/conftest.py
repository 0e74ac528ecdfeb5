from contextlib import ExitStack

import pytest

from nodegroups.testing import VirtualClock


@pytest.fixture
def clock():
    return VirtualClock()


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack
