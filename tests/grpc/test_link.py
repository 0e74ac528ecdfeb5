"""The client's config file, the server's address, and mutual TLS between them."""

from contextlib import closing

import grpc
import pytest

from nodegroups import BadConfiguration, CloudError, open_provider
from nodegroups.grpc import MutualTls, RemoteProvider, Server
from nodegroups.testing import GroupSpec, MemoryCloud, VirtualClock
from tests.grpc.certificates import Authority
from tests.grpc.peers import Caller


@pytest.fixture
def ours(tmp_path):
    return Authority(tmp_path / "ours")


@pytest.fixture
def theirs(tmp_path):
    return Authority(tmp_path / "theirs")


@pytest.fixture
def serve(clock, stack):
    def serve(address="127.0.0.1:0", files=None):
        cloud = MemoryCloud(clock)
        cloud.add_group(GroupSpec("web", size=2))
        return stack.enter_context(Server(cloud.open(), address, tls=files and MutualTls(**files))).address

    return serve


@pytest.fixture
def connect(tmp_path, stack):
    def connect(text="", nodes=(), **settings):
        config = tmp_path / "grpc.yaml"
        config.write_bytes((text + "".join(f"{key}: {value}\n" for key, value in settings.items())).encode())
        provider = open_provider("externalgrpc", cloud_config=config, nodes=nodes, env={})
        stack.callback(provider.close)
        return provider

    return connect


def test_both_ends_with_certificates_of_one_authority_can_talk(serve, connect, ours):
    provider = connect(address=serve(files=ours.issue("server")), **ours.issue("client"))

    assert (provider.node_groups()[0].target_size(), provider.warnings()) == (2, [])


def test_the_server_turns_away_a_client_of_another_authority(serve, connect, ours, theirs):
    with pytest.raises(CloudError):
        connect(address=serve(files=ours.issue("server")), **theirs.issue("client") | {"cacert": ours.cert})


def test_the_server_turns_away_a_client_without_a_certificate(serve, ours):
    credentials = grpc.ssl_channel_credentials(ours.cert.read_bytes())

    with grpc.secure_channel(serve(files=ours.issue("server")), credentials) as channel:
        assert Caller(channel).failure("NodeGroups")[0] == "UNAVAILABLE"


def test_the_server_turns_away_plain_text(serve, connect, ours):
    with pytest.raises(CloudError):
        connect(address=serve(files=ours.issue("server")))


def test_the_client_distrusts_a_server_of_another_authority(serve, connect, ours, theirs):
    with pytest.raises(CloudError):
        connect(address=serve(files=theirs.issue("server") | {"cacert": ours.cert}), **ours.issue("client"))


def test_the_client_distrusts_a_certificate_for_another_host(serve, connect, ours):
    with pytest.raises(CloudError):
        connect(address=serve(files=ours.issue("server", ip="127.0.0.2")), **ours.issue("client"))


class WentOnToListen(Exception):
    pass


@pytest.fixture
def no_listening(monkeypatch):
    """Stops a server that has passed the guard before it can bind anything."""

    def stop(*_, **__):
        raise WentOnToListen

    monkeypatch.setattr(grpc, "server", stop)


@pytest.mark.parametrize(
    "address", [":8086", "0.0.0.0:8086", "[::]:8086", "192.0.2.1:8086", "a.invalid:8086"]
)
@pytest.mark.usefixtures("no_listening")
def test_an_address_beyond_loopback_is_refused_without_tls(serve, address):
    with pytest.raises(BadConfiguration, match=r"not a loopback address.*--insecure"):
        serve(address)


@pytest.mark.parametrize(
    "address", ["8086", "127.0.0.1", "127.0.0.1:99999", "::1:8086", "http://localhost:1"]
)
@pytest.mark.usefixtures("no_listening")
def test_a_malformed_address_is_refused(serve, address):
    with pytest.raises(BadConfiguration, match="not HOST:PORT"):
        serve(address)


@pytest.mark.parametrize("leave", ["insecure", "tls"])
@pytest.mark.usefixtures("no_listening")
def test_tls_or_insecure_allows_an_address_beyond_loopback(clock, ours, leave):
    given = MutualTls(**ours.issue("server")) if leave == "tls" else True

    with pytest.raises(WentOnToListen):
        Server(MemoryCloud(clock).open(), "192.0.2.1:8086", **{leave: given})


def test_two_servers_cannot_share_a_port(serve):
    with pytest.raises(BadConfiguration, match="Choose a free port"):
        serve(serve())


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("\ufeffaddress: {}\r\ngrpc_timeout: 1m\r\n", id="saved on Windows"),
        pytest.param("---\nAddress: {}\n---\n", id="another case, between separators"),
        pytest.param('{{"address": "{}", "cert": "", "key": null}}', id="JSON with empty values"),
    ],
)
def test_the_config_may_be_written_in_any_usual_way(serve, connect, text):
    provider = connect(text.format(serve()))

    assert (len(provider.node_groups()), provider.warnings()) == (1, [])


@pytest.mark.parametrize(
    ("settings", "warning"),
    [
        ({"cacert": "ca.crt"}, "cacert but no cert, so the link is not encrypted"),
        ({"certs": "client.crt"}, "'certs' is ignored"),
        ({"nodes": ["0:3:web"]}, "--nodes and --node-group-auto-discovery are ignored"),
    ],
)
def test_a_setting_without_effect_is_a_warning(serve, connect, settings, warning):
    (given,) = connect(address=serve(), **settings).warnings()

    assert warning in given


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "names no server"),
        ("address: 8086", "not HOST:PORT"),
        ("address: [::1]:8086", "not valid YAML"),
        ("address: [a, b]", "address is not text"),
        ("address=127.0.0.1:1", "not a YAML mapping"),
        ("address: 127.0.0.1:1\nADDRESS: 127.0.0.1:2", "address twice"),
        ("address: 127.0.0.1:1\n---\ncert: a", "2 YAML documents"),
        ("address: 127.0.0.1:1\naddress: 127.0.0.1:2", "address twice"),
        ("address: 127.0.0.1:1\ncert: a\nkey: b\ncacert: null", "cert but no cacert"),
        ("address: 127.0.0.1:1\n<<: {cert: a}", "Line 2 has no plain key"),
        pytest.param("- " * 2000, "nested too deeply", id="deep"),
        pytest.param("address: " + "[" * 400_000, "over 64 KiB", id="large"),
        pytest.param(
            "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(60)),
            "names no server",
            id="nested aliases",
        ),
        ("address: 127.0.0.1:1\ngrpc_timeout: 5", "'5' is not a duration"),
        ("address: 127.0.0.1:1\ngrpc_timeout: 0s", "leaves no time"),
        ("address: 127.0.0.1:1\ncert: a\nkey: b", "cert but no cacert"),
    ],
)
def test_a_bad_config_is_refused_with_its_cause(connect, text, cause):
    with pytest.raises(BadConfiguration, match=rf"grpc\.yaml: .*{cause}"):
        connect(text)


def test_the_config_is_required():
    with pytest.raises(BadConfiguration, match="needs --cloud-config"):
        open_provider("externalgrpc", env={})


@pytest.mark.parametrize(
    ("name", "file", "cause"),
    [
        ("cert", "absent.crt", "cert file cannot be read"),
        ("key", "other.key", "not a pair"),
        ("cacert", "other.key", "holds no certificate"),
    ],
)
def test_an_unusable_tls_file_is_refused_at_either_end(serve, connect, ours, name, file, cause):
    ours.issue("other")
    files = ours.issue("end") | {name: ours.folder / file}

    with pytest.raises(BadConfiguration, match=cause):
        serve(files=files)
    with pytest.raises(BadConfiguration, match=cause):
        connect(address=serve(), **files)


def test_a_key_pasted_in_place_of_its_path_is_not_printed(serve, connect, ours):
    files = ours.issue("client")
    secret = files["key"].read_text().splitlines()[1]

    with pytest.raises(BadConfiguration, match="key file cannot be read") as raised:
        connect(address=serve(), **files | {"key": secret})

    assert secret not in str(raised.value)


def test_a_remote_provider_needs_only_an_address():
    with closing(MemoryCloud(VirtualClock())) as cloud:
        cloud.add_group(GroupSpec("web", size=1))
        with Server(cloud.open(), "127.0.0.1:0") as server, closing(RemoteProvider(server.address)) as remote:
            remote.refresh()
            remote.node_groups()[0].increase_size(2)

        assert cloud.target("web") == 3
