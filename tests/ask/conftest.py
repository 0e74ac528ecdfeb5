import json

import pytest

from tests.cli.conftest import cli, served  # noqa: F401


@pytest.fixture
def save(tmp_path):
    """Writes objects as a List, or bytes or text as they are. Returns the path."""

    def write(*things, name="dump.json"):
        content = things[0] if things and isinstance(things[0], str | bytes) else None
        if content is None:
            flat = [item for thing in things for item in (thing if isinstance(thing, list) else [thing])]
            content = json.dumps({"apiVersion": "v1", "items": flat, "kind": "List"}, indent=4)
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def ask(cli, save):  # noqa: F811
    """`ask(objects, *words)` is the JSON answer of that command on a dump of those objects."""

    def run(objects, *words):
        result = cli(*words, "-f", save(*objects), "-o", "json")
        assert (result.status, result.err) == (0, "")
        return json.loads(result.out)

    return run
