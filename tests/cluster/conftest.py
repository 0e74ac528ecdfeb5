import signal
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.cluster.control_plane import ControlPlane, NoControlPlane


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            item.add_marker(pytest.mark.cluster)


@pytest.fixture(scope="session")
def control_plane():
    with ExitStack() as stack:
        # A terminated run must not leave its servers behind.
        usual = signal.signal(signal.SIGTERM, signal.default_int_handler)
        stack.callback(signal.signal, signal.SIGTERM, usual)
        try:
            plane = stack.enter_context(ControlPlane())
        except NoControlPlane as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        yield plane


@pytest.fixture
def api(control_plane):
    """The administrator's client, on a cluster cleaned of what earlier tests made."""
    control_plane.clean()
    return control_plane.client
