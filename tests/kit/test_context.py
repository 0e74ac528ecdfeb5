import pytest

from nodegroups import BadConfiguration, Context, NodesSpec


def test_the_name_in_a_nodes_spec_may_hold_colons():
    spec = NodesSpec.parse("0:10:https://example.com/web")

    assert (spec, str(spec)) == (NodesSpec(0, 10, "https://example.com/web"), "0:10:https://example.com/web")


@pytest.mark.parametrize("text", ["", "web", "1:2", "1:2:", "-1:2:web", "1:two:web", " 1:2:web", "1:²:web"])
def test_a_malformed_nodes_spec_gets_an_example(text):
    with pytest.raises(BadConfiguration, match="Write it like --nodes=0:10:web"):
        NodesSpec.parse(text)


def test_inverted_bounds_get_the_remedy():
    with pytest.raises(BadConfiguration, match="raise the maximum to at least 5"):
        NodesSpec.parse("5:3:web")


def test_discovery_specs_are_split_into_terms():
    context = Context(discovery=["asg:tag=a=1,b", "asg:"])

    assert context.discovery_terms("asg", "") == [[("tag", "a=1"), ("b", "")], []]
    with pytest.raises(BadConfiguration, match="Write it like mig:namePrefix=web"):
        context.discovery_terms("mig", "mig:namePrefix=web")


def test_a_cloud_config_saved_on_windows_reads_as_a_clean_one(tmp_path):
    (tmp_path / "config").write_bytes("\ufeffa\r\né\r\n".encode())

    assert Context(cloud_config=tmp_path / "config").read_cloud_config() == "a\né\n"
    assert Context().read_cloud_config() == ""


@pytest.mark.parametrize(("name", "remedy"), [("missing", "Check the path"), ("wide", "Save it as UTF-8")])
def test_an_unreadable_cloud_config_gets_the_remedy(tmp_path, name, remedy):
    (tmp_path / "wide").write_text("a", encoding="utf-16")

    with pytest.raises(BadConfiguration, match=f"{name} .*{remedy}"):
        Context(cloud_config=tmp_path / name).read_cloud_config()


def test_a_context_does_not_print_its_environment():
    assert "hunter2" not in repr(Context(env={"PASSWORD": "hunter2"}))
