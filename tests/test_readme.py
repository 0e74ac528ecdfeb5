import re
from functools import cache
from pathlib import Path

import pytest

from nodegroups import load_plugin
from nodegroups.testing import GroupSpec, VirtualClock
from tests.cli.conftest import cli  # noqa: F401

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_library_script_grows_a_group_and_deletes_one_machine(monkeypatch, capsys):
    (script,) = re.findall(r"```python\n(.*?)```", PAGES[0].read_text(), re.DOTALL)
    cloud = load_plugin("aws").mock(VirtualClock())
    try:
        group = cloud.add_group(GroupSpec("web"))
        monkeypatch.setattr("os.environ", dict(cloud.context().env))

        exec(script, {})

        assert (cloud.target(group), len(cloud.machines(group)), cloud.unnamed_victims) == (1, 1, [])
        assert "accepted" in capsys.readouterr().out
    finally:
        cloud.close()


@pytest.mark.slow
def test_the_savings_are_what_its_command_prints(cli, monkeypatch):  # noqa: F811
    blocks = r"```sh\nautoscaler (plan --savings[^\n]*)\n```\s*```text\n(.*?)\.\.\.\n```"
    ((command, shown),) = re.findall(blocks, PAGES[0].read_text(), re.DOTALL)
    monkeypatch.chdir(ROOT)

    assert cli(*command.split()).out[: len(shown)] == shown


@cache
def anchors(page):
    """Those that GitHub makes of its headings."""
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    def resolves(link):
        path, _, anchor = link.partition("#")
        target = page.parent / (path or page.name)
        return target.exists() and (not anchor or anchor in anchors(target))

    links = re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text())

    assert [link for link in links if not resolves(link)] == []
