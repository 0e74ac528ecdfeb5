import json

import pytest
import yaml

from tests.cli.conftest import cli  # noqa: F401

WEB = {"name": "web", "cpu": 4, "memoryGiB": 16, "price": 1, "bootTime": "50s"}


@pytest.fixture
def scenario(tmp_path):
    """Writes one that lasts an hour, with a group `web` whose nodes are ready a minute after their launch."""

    def write(**keys):
        path = tmp_path / "scenario.yaml"
        path.write_text(yaml.safe_dump({"version": 1, "duration": "1h", "groups": [WEB], **keys}))
        return path

    return write


@pytest.fixture
def simulate(cli, scenario):  # noqa: F811
    """The JSON of a scenario's first run, with the notes."""

    def run(*flags, **keys):
        status, out, err = cli("simulate", scenario(**keys), "-o", "json", *flags)
        assert (status, err) == (0, "")
        return json.loads(out)["runs"][0] | {"notes": " ".join(json.loads(out)["notes"])}

    return run
