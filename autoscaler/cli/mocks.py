"""Finds the providers that bring a mock."""

import importlib.util

from autoscaler.cli.providers import by_plugin
from nodegroups import BadConfiguration, load_plugin
from nodegroups.testing import MockablePlugin


def mockable(name: str) -> MockablePlugin:
    if not isinstance(plugin := load_plugin(name), MockablePlugin):
        raise BadConfiguration(f"Provider {name!r} has no mock. Use one of {', '.join(mockable_names())}.")
    if not all(map(importlib.util.find_spec, ("moto", "werkzeug"))):
        raise BadConfiguration("The mocks are not installed. Reinstall nodegroups with its [mock] extra.")
    return plugin


def mockable_names() -> list[str]:
    """One name for each usable plugin that has a mock."""
    firsts = (names[0] for names in by_plugin())
    return [entry.name for entry in firsts if isinstance(entry.plugin, MockablePlugin) and not entry.problem]
