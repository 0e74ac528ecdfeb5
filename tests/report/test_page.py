from html.parser import HTMLParser

import pytest

from autoscaler.report.page import render, write_report
from nodegroups import BadConfiguration
from tests.report.reports import MARKUP, report


class Page(HTMLParser):
    def __init__(self, content):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(render(content))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("nodes", [5, 40])
@pytest.mark.parametrize("timed", [True, False], ids=["a day", "a plan"])
def test_markup_in_names_stays_text_and_nothing_is_fetched(nodes, timed):
    plain, hostile = (Page(report(nodes, name=name, timed=timed)) for name in ("web", MARKUP))

    assert hostile.tags == plain.tags
    assert MARKUP in hostile.text
    assert not {"script", "img", "link"} & set(hostile.tags)
    assert all(value.startswith("#") for name, value in hostile.attributes if name.endswith(("href", "src")))


def test_control_characters_are_spelled_out():
    assert "web\\x1b[2J\\u202e" in Page(report(5, name="web\x1b[2J\u202e")).text


def test_many_groups_share_a_colour_and_many_decisions_are_counted():
    text = Page(report(600, groups=20)).text

    assert "12 other groups" in text
    assert "100 later ones are left out" in text


def test_a_report_repeats_to_the_byte():
    assert render(report(5)) == render(report(5))


def test_a_file_that_cannot_be_written_is_named(tmp_path):
    with pytest.raises(BadConfiguration, match="cannot be written"):
        write_report(tmp_path / "gone" / "report.html", report(5))
