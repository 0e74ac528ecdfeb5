import os
from contextlib import ExitStack, closing
from typing import NamedTuple

import pytest

from autoscaler.cli import main
from autoscaler.cli.mock_directions import flags_for
from nodegroups import load_plugin
from nodegroups._clock import SystemClock


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def refusal(self):
        """The one line that a user's mistake is answered with."""
        assert (self.status, self.out) == (2, "")
        (line,) = self.err.splitlines()
        return line


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs the command in this process, out of reach of the developer's own clouds and clusters."""
    for name in os.environ.keys() - {"PATH", "PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)

    def run(*words, env=None):
        for name, value in (env or {}).items():
            monkeypatch.setenv(name, value)
        return Result(main(list(map(str, words))), *capsys.readouterr())

    return run


@pytest.fixture
def served(monkeypatch, cli):
    """`served(name)` starts an empty mock, and gives it with the flags that point a command at it."""
    with ExitStack() as stack:

        def serve(name):
            plugin = load_plugin(name)
            cloud = stack.enter_context(closing(plugin.mock(SystemClock())))
            for variable, value in cloud.context().env.items():
                monkeypatch.setenv(variable, value)
            return cloud, flags_for(name, plugin, cloud.context())

        yield serve
