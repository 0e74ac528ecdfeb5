"""Mock clouds as pytest fixtures. Opt in from your top `conftest.py`:

    pytest_plugins = ["nodegroups.testing.fixtures"]

Each cloud is empty, runs on the `clock` fixture, and is closed after the test.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing

import pytest

from nodegroups import Clock, ProviderUnavailable, load_plugin
from nodegroups.testing import MemoryCloud, MockablePlugin, ServedCloud, VirtualClock

__all__ = [
    "aws_cloud",
    "azure_cloud",
    "clock",
    "clusterapi_cloud",
    "gce_cloud",
    "magnum_cloud",
    "memory_cloud",
    "mock_cloud",
    "openshift_cloud",
]

_Factory = Callable[[str], ServedCloud]


@pytest.fixture
def clock() -> Clock:
    """A `VirtualClock`; `clock.sleep(seconds)` moves it on at once."""
    return VirtualClock()


@pytest.fixture
def memory_cloud(clock: Clock) -> Iterator[MemoryCloud]:
    """A cloud with no server and no SDK."""
    with closing(MemoryCloud(clock)) as cloud:
        yield cloud


@pytest.fixture
def mock_cloud(clock: Clock) -> Iterator[_Factory]:
    """`mock_cloud(name)` starts the mock of any installed provider."""
    with ExitStack() as clouds:

        def start(name: str) -> ServedCloud:
            plugin = load_plugin(name)
            if not isinstance(plugin, MockablePlugin):
                raise ProviderUnavailable(f"Provider {name!r} brings no mock. Use the memory_cloud fixture.")
            return clouds.enter_context(closing(plugin.mock(clock)))

        yield start


@pytest.fixture
def aws_cloud(mock_cloud: _Factory) -> ServedCloud:
    """Auto Scaling groups on loopback."""
    return mock_cloud("aws")


@pytest.fixture
def gce_cloud(mock_cloud: _Factory) -> ServedCloud:
    """Managed instance groups on loopback."""
    return mock_cloud("gce")


@pytest.fixture
def azure_cloud(mock_cloud: _Factory) -> ServedCloud:
    """Azure scale sets on loopback."""
    return mock_cloud("azure")


@pytest.fixture
def magnum_cloud(mock_cloud: _Factory) -> ServedCloud:
    """Magnum node groups on loopback."""
    return mock_cloud("magnum")


@pytest.fixture
def clusterapi_cloud(mock_cloud: _Factory) -> ServedCloud:
    """Cluster API on loopback."""
    return mock_cloud("clusterapi")


@pytest.fixture
def openshift_cloud(mock_cloud: _Factory) -> ServedCloud:
    """OpenShift's Machine API on loopback."""
    return mock_cloud("openshift")
