import pytest

from nodegroups import BadConfiguration, CloudError, Denied
from tests.providers.openstack.builders import connect, create

USER = "username = mock-user\npassword = mock-password\n"
SECRET = "application-credential-secret = mock-password\n"
CLOUDS = """
clouds:
  other: {auth: {auth_url: "http://127.0.0.1:1"}}
  mine:
    region_name: RegionOne
    auth: {auth_url: "%s", username: mock-user, password: 0123, project_name: mock-project}
"""


@pytest.mark.parametrize(
    "keys",
    [
        pytest.param(USER + "tenant-name = mock-project\ndomain-name = Default", id="one domain for both"),
        pytest.param(USER + "tenant-id = mock-project-id", id="no domain"),
        pytest.param(
            USER
            + "tenant-name=mock-project\ndomain-id=x\nuser-domain-id=default\ntenant-domain-name=Default",
            id="a domain for each",
        ),
        pytest.param(USER + "trust-id = mock-trust-id\ntenant-id = x", id="a trust takes no project"),
        pytest.param(SECRET + "application-credential-id = mock-credential-id\ntenant-id = x", id="by id"),
        pytest.param(
            SECRET + "application-credential-name = mock-credential\nusername = mock-user", id="name"
        ),
    ],
)
def test_each_form_of_credentials_logs_in(cloud, keys):
    connect(cloud, config=f"[Global]\nauth-url = {cloud.url}\n{keys}\n[LoadBalancer]\nuse-octavia = true\n")

    assert cloud.keystone.logins == 1


def test_a_file_from_windows_with_an_awkward_password_logs_in(cloud):
    cloud.keystone.password = "50%;#x"
    lines = [
        "\ufeff[global]",
        f'Auth-URL="{cloud.url}/v3/"',
        "user-id=mock-user-id",
        'password="50%;#x" ; ours',
    ]

    connect(cloud, config="\r\n".join([*lines, "trust-id=mock-trust-id"]))

    assert cloud.keystone.logins == 1


@pytest.mark.parametrize("named_by", ["keys", "environment"])
def test_clouds_yaml_keeps_a_password_of_digits_as_typed(cloud, named_by):
    cloud.keystone.password = "0123"
    (path := cloud.folder / "clouds.yaml").write_text(CLOUDS % cloud.url)
    keys = f"clouds-file = {path}\ncloud = mine" if named_by == "keys" else ""
    env = {} if keys else {"OS_CLIENT_CONFIG_FILE": str(path), "OS_CLOUD": "mine"}

    connect(cloud, config=f"[Global]\nuse-clouds = true\n{keys}", env=env)

    assert cloud.keystone.logins == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('clouds:\n  mine:\n    password: "hunter2\n', "not valid YAML"),
        ("password: hunter2", "lists no cloud"),
        (CLOUDS % "hunter2", "Its entries are: other, mine"),
    ],
)
def test_a_bad_clouds_yaml_is_explained_without_its_secrets(cloud, text, message):
    (path := cloud.folder / "clouds.yaml").write_text(text)

    with pytest.raises(BadConfiguration, match=message) as raised:
        create(cloud, config=f"[Global]\nuse-clouds\nclouds-file = {path}")

    assert "hunter2" not in str(raised.value)


def test_a_wrong_password_is_denied_and_not_shown(cloud):
    with pytest.raises(Denied, match="Check the credentials") as raised:
        connect(cloud, more_config="password = hunter2")

    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("key", ["region = Mars", "os-endpoint-type = internal"])
def test_an_endpoint_that_the_catalog_lacks_is_named(cloud, key):
    with pytest.raises(CloudError, match=key.split()[-1]):
        connect(cloud, more_config=key)


def test_proxies_come_from_the_context_and_not_from_the_process(cloud, monkeypatch):
    proxy = type(cloud)(cloud.clock)
    cloud.resources.callback(proxy.close)
    proxy.outages[""] = 502
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", "")

    connect(cloud)
    connect(cloud, env={"HTTP_PROXY": proxy.url, "NO_PROXY": "127.0.0.1"})
    assert proxy.calls == 0
    with pytest.raises(CloudError, match="502"):
        connect(cloud, env={"HTTP_PROXY": proxy.url})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"cloud_config": None}, "needs --cloud-config"),
        ({"cluster_name": ""}, "needs --cluster-name"),
        ({"discovery": []}, "exactly one of the two"),
        ({"nodes": ["0:1:web"], "discovery": ["magnum:role=worker"]}, "exactly one of the two"),
        ({"nodes": ["0:1:web", "0:2:web"]}, "2 times"),
        ({"discovery": ["asg:tag=x"]}, "does not suit"),
        ({"discovery": ["magnum:name=web"]}, "not a list of roles"),
        ({"discovery": ["magnum:"]}, "not a list of roles"),
        ({"flags": {"magnum-driver": "helm"}}, "magnum-capi-helm"),
        ({"config": ""}, "auth-url is missing"),
        ({"more_config": "auth-url = keystone:5000"}, "line 7: auth-url"),
        ({"more_config": "password ="}, "password is missing"),
        ({"more_config": "user-id ="}, "user-id is missing"),
        ({"more_config": "trust-id ="}, "tenant-id is missing"),
        ({"more_config": SECRET}, "application-credential-id is missing"),
        ({"more_config": "ca-file = no-such.pem"}, "not a file"),
        ({"more_config": "tls-insecure = maybe"}, "not a boolean"),
        ({"more_config": "use-clouds = true"}, "Set clouds-file"),
    ],
)
def test_a_bad_setting_is_explained_before_any_call(cloud, settings, message):
    with pytest.raises(BadConfiguration, match=message):
        create(cloud, **settings)

    assert cloud.calls == 0


def test_a_key_pasted_in_place_of_its_path_is_not_shown(cloud):
    with pytest.raises(BadConfiguration, match=r"key-file .*instead of its path") as raised:
        create(cloud, more_config=f"key-file = {'hunter2' * 200}")

    assert "hunter2" not in str(raised.value)
