"""The tutorial, the reference's examples and the example plugin, run as their readers would run them."""

import ast
import importlib
import re
import shutil
import tomllib

import pytest

from tests.kit.distributions import ROOT, install, python

TUTORIAL = (ROOT / "docs/writing-a-provider.md").read_text()
EXAMPLE = ROOT / "contrib/example-plugin"


def type_in(page, folder):
    for name, text in re.findall(r"^`(\S+)`\n```\w+\n(.*?)^```", page, re.MULTILINE | re.DOTALL):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)


def install_project(folder):
    project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
    install(folder, project["name"], project["entry-points"]["nodegroups.providers"])


@pytest.mark.slow
def test_the_tutorial_and_the_reference_pass_their_tests(tmp_path):
    type_in(TUTORIAL, tmp_path)
    type_in((ROOT / "docs/api.md").read_text(), tmp_path)
    install_project(tmp_path)

    assert f"$ python try_it.py\n{python(tmp_path, 'try_it.py')}```" in TUTORIAL
    unrepeated = "not TestSizedAcme or offering or listed_type"
    report = python(tmp_path, "-m", "pytest", "-rsp", "-k", unrepeated)
    for file in ("test_acme.py", "test_pools.py", "test_renewing.py", "test_sized.py", "test_growth.py"):
        assert f"PASSED {file}" in report
    assert "test_a_preempted_machine_stops_running was not run: a machine cannot be preempted" in report


@pytest.mark.slow
def test_the_tutorial_shows_a_true_failure(tmp_path):
    type_in(
        TUTORIAL.replace('WHERE id = ?", [machine.id]', 'WHERE id = (SELECT min(id) FROM servers)"'), tmp_path
    )
    script = "import pytest; pytest.main(['test_acme.py', '-k', 'exactly_the_named'])"

    report = python(tmp_path, "-c", script)

    for line in re.search(r"```text\n(.*?)\n```", TUTORIAL, re.DOTALL)[1].splitlines():
        assert line in report


@pytest.mark.slow
def test_the_example_plugin_conforms_and_offers_its_mock(tmp_path):
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)
    install_project(tmp_path)
    (tmp_path / "machines").mkdir()
    (tmp_path / "test_installed.py").write_text("""
from nodegroups import load_plugin, open_provider
from nodegroups.testing import GroupSpec

def test_its_groups_file():
    provider = open_provider("folder", cloud_config="groups.yaml")
    assert [group.id for group in provider.node_groups()] == ["web"]

def test_its_mock(mock_cloud):
    cloud = mock_cloud("folder")
    provider = load_plugin("folder").create(cloud.context())
    web = cloud.add_group(GroupSpec("web", size=1))
    provider.refresh()
    provider.node_groups()[0].increase_size(2)
    assert len(cloud.machines(web)) == 3
""")

    report = python(tmp_path, "-m", "pytest", "-rp", "-p", "nodegroups.testing.fixtures")

    assert "PASSED tests/test_conformance.py" in report
    assert "PASSED test_installed.py::test_its_mock" in report


@pytest.mark.parametrize(("file", "lines"), [("nodegroups_folder.py", 99), ("tests/test_conformance.py", 20)])
def test_the_example_plugin_is_short_and_uses_only_public_names(file, lines):
    source = (EXAMPLE / file).read_text()
    imports = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.ImportFrom)]

    assert len(source.splitlines()) <= lines
    assert "._" not in source
    for node in imports:
        if node.module.partition(".")[0] == "nodegroups":
            assert {alias.name for alias in node.names} <= set(importlib.import_module(node.module).__all__)


@pytest.mark.slow
def test_a_check_that_is_declared_impossible_is_listed_as_not_run(tmp_path):
    (tmp_path / "test_wire.py").write_text("""
import pytest
from nodegroups.testing.conformance import ProviderConformance

class TestWire(ProviderConformance):
    not_run = {"test_a_lost_reply_lands_once[delete]": "the wire has no such error"}

    @pytest.fixture
    def cloud(self, memory_cloud):
        return memory_cloud
""")

    report = python(tmp_path, "-m", "pytest", "-rs", "-p", "nodegroups.testing.fixtures", "-k", "lost_reply")

    assert "test_a_lost_reply_lands_once[delete] was not run: the wire has no such error" in report
    assert "1 passed, 1 skipped" in report
