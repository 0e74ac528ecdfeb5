import sys

import pytest

from nodegroups import (
    BadConfiguration,
    NodesSpec,
    ProviderUnavailable,
    Throttled,
    installed_providers,
    load_plugin,
    open_provider,
)
from tests.kit.distributions import install, python

PLUGIN = """
from nodegroups import Flag, Throttled

class Acme:
    description = "a test double"
    requires = {}
    flags = [Flag("acme-region", "north", ""), Flag("acme-down", False, "")]
    closed = False

    def create(self, context):
        self.context = context
        return self

    def refresh(self):
        if self.context.flags["acme-down"]:
            raise Throttled

    def close(self):
        self.closed = True

plugin = Acme()
"""


@pytest.fixture
def site(tmp_path, monkeypatch):
    """Installs a stranger's provider, `acme`, from the source of its module."""

    def add(source=PLUGIN):
        (tmp_path / "acme_plugin.py").write_text(source)
        install(tmp_path, "acme-cloud", {"acme": "acme_plugin:plugin"})
        monkeypatch.syspath_prepend(tmp_path)

    yield add
    sys.modules.pop("acme_plugin", None)


def problems():
    return {found.name: found.problem for found in installed_providers() if found.problem}


@pytest.mark.parametrize(
    ("source", "message"),
    [
        pytest.param(
            PLUGIN + "plugin.requires = {'acme_sdk.compute': 'sdk'}",
            "needs acme_sdk.compute, which is not installed. Reinstall acme-cloud with its [sdk] extra.",
            id="its SDK is missing",
        ),
        pytest.param("import acme_sdk", "No module named 'acme_sdk'", id="its import fails"),
        pytest.param("raise SystemExit(1)", "Upgrade or uninstall acme-cloud", id="it exits"),
        pytest.param("plugin = object()", "lacks one of description", id="it is no plugin"),
        pytest.param(PLUGIN + "plugin = Acme", "an instance", id="it names the class"),
        pytest.param(PLUGIN + "plugin.flags = ['--region']", "not a Flag", id="its flags are strings"),
    ],
)
def test_an_unusable_plugin_is_explained_and_harms_no_other(site, source, message):
    before = problems()
    site(source)

    with pytest.raises(ProviderUnavailable) as caught:
        load_plugin("acme")

    assert message in str(caught.value)
    assert problems() == before | {"acme": str(caught.value)}


def test_a_name_claimed_twice_names_both_claimants(site, tmp_path):
    site()
    install(tmp_path, "rival", {"acme": "acme_plugin:plugin", "rival": "acme_plugin:plugin"})

    with pytest.raises(ProviderUnavailable, match="offered by acme-cloud and rival"):
        load_plugin("acme")
    assert load_plugin("rival").description == "a test double"


def test_an_unknown_name_gets_a_suggestion():
    with pytest.raises(ProviderUnavailable, match=r"Did you mean 'aws'\? Use one of .*azure"):
        load_plugin("AWS")


def test_a_users_own_providers_package_is_named_as_the_cause(tmp_path):
    (tmp_path / "providers.py").write_text("raise SystemExit('it was imported')")
    script = "import nodegroups as n; print(*(p.problem for p in n.installed_providers() if p.name == 'aws'))"

    assert f"at {tmp_path / 'providers.py'}, shadows the one in nodegroups" in python(tmp_path, "-c", script)


def test_listing_providers_imports_no_sdk(tmp_path):
    script = """
import sys, nodegroups
assert all(found.plugin for found in nodegroups.installed_providers())
import nodegroups.testing
print(*sys.modules)
"""
    heavy = {"boto3", "botocore", "moto", "google.cloud.compute_v1", "azure.core", "openstack", "grpc"}

    assert not {*heavy, "kubernetes", "werkzeug", "pytest"} & set(python(tmp_path, "-c", script).split())


def test_keywords_become_the_context(site):
    site()

    context = open_provider("acme", nodes=["0:3:web"], env={"A": "1"}, acme_region="south").context

    assert (context.nodes, context.env) == ([NodesSpec(0, 3, "web")], {"A": "1"})
    assert context.flags == {"acme-region": "south", "acme-down": False}


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"region": "south"}, "Its own are: acme-region, acme-down"),
        ({"nodes": "0:3:web"}, "are lists"),
        ({"acme_down": "false"}, "takes a bool"),
    ],
)
def test_a_wrong_keyword_gets_the_remedy(site, keywords, message):
    site()

    with pytest.raises(BadConfiguration, match=message):
        open_provider("acme", **keywords)


def test_a_provider_that_cannot_refresh_is_closed(site):
    site()

    with pytest.raises(Throttled):
        open_provider("acme", acme_down=True)

    assert load_plugin("acme").closed
