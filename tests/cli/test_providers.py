from tests.cli.names import MOCKED
from tests.kit.distributions import install


def rows(output):
    return {line.split("  ")[0]: line for line in output.splitlines()[1:]}


def test_each_provider_is_listed_once_with_all_its_names(cli):
    status, out, _ = cli("providers")

    names = [name for row in rows(out) for name in row.split(", ")]
    assert (status, sorted(names)) == (0, sorted([*MOCKED, "gcp", "openstack"]))
    assert {"gce, gcp", "magnum, openstack"} < rows(out).keys()
    assert all(row.endswith("ready") for row in rows(out).values())


def test_a_broken_plugin_is_listed_with_its_remedy_and_harms_no_other(cli, tmp_path, monkeypatch):
    install(tmp_path, "rack-provider", {"rack": "no_such_module:plugin"})
    monkeypatch.syspath_prepend(tmp_path)

    status, out, _ = cli("providers")

    assert status == 0
    assert rows(out)["rack"].endswith("Upgrade or uninstall rack-provider.")
    assert rows(out)["aws"].endswith("ready")
    assert "is broken" in cli("mock", "rack").refusal
