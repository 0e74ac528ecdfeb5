from functools import cache

import pytest
from botocore import hooks

from nodegroups.testing import VirtualClock
from providers.aws import plugin
from tests.providers.aws.builders import Aws

_ALIAS = cache(hooks.EventAliaser(None)._alias_event_name)


@pytest.fixture(autouse=True)
def _share_event_names(monkeypatch):
    """Each new session works out the same aliases, and checks the same handlers, of botocore's own."""
    monkeypatch.setattr(hooks.EventAliaser, "_alias_event_name", staticmethod(_ALIAS))
    monkeypatch.setattr(hooks.BaseEventHooks, "_verify_accept_kwargs", lambda *_: None)


@pytest.fixture
def aws():
    cloud = plugin.mock(VirtualClock())
    yield Aws(cloud)
    cloud.close()
