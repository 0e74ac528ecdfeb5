import json
from contextlib import closing

import pytest

from nodegroups.kube import connect
from tests.kube.server import ScriptedServer, kubeconfig


@pytest.fixture
def server():
    with ScriptedServer() as scripted:
        yield scripted


@pytest.fixture
def save(tmp_path):
    def write(content, name="config"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = json.dumps(content) if isinstance(content, dict) else content
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return path

    return write


@pytest.fixture
def client(server, save):
    with closing(connect(save(kubeconfig(server.url)), env={})) as connected:
        yield connected
