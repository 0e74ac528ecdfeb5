import struct

import grpc
import pytest

from nodegroups import NodeIdentity, open_provider
from nodegroups.grpc import Server
from nodegroups.grpc._wire import pb
from nodegroups.testing import GroupSpec, MemoryCloud
from tests.grpc.peers import Caller, Stranger, encode, fail

START, END = encode((1, 1000)), encode((1, 1000 + 7200))
NODE = NodeIdentity(name="one", provider_id="rack://1", labels={"size": "large"})


@pytest.fixture
def price(clock, stack):
    cloud = MemoryCloud(clock)
    cloud.add_group(GroupSpec("web", size=1, price=0.25))
    server = stack.enter_context(Server(cloud.open(), "127.0.0.1:0", clock=clock))
    call = Caller(stack.enter_context(grpc.insecure_channel(server.address)))
    return lambda name, *fields: struct.unpack("<xd", call.raw(name, encode(*fields)))[0]


@pytest.fixture
def stranger(stack):
    stack.callback((stranger := Stranger()).close)
    return stranger


@pytest.fixture
def priced(stranger, stack, tmp_path, clock):
    """A provider that has been shown `NODE`, and has refreshed since."""

    def connect():
        (config := tmp_path / "grpc.yaml").write_text(f"address: {stranger.address}\n")
        provider = open_provider("externalgrpc", cloud_config=config, env={}, clock=clock)
        stack.callback(provider.close)
        provider.instance_for_node(NODE)
        provider.refresh()
        return provider

    return connect


@pytest.mark.parametrize("span", [((4, START), (5, END)), ((2, START), (3, END))], ids=["new", "old"])
def test_the_server_prices_a_node_for_the_span_asked(price, span):
    assert price("PricingNodePrice", (1, encode((1, "memory:///web-1"))), *span) == 0.5


def test_the_server_prices_a_pod_by_its_requests(price):
    container = encode((8, encode((2, encode((1, "cpu"), (2, encode((1, "500m"))))))))
    pod = encode((2, encode((2, container), (2, container))))

    assert price("PricingPodPrice", (4, pod), (5, START), (6, END)) == pytest.approx(2 * 0.033)


def test_the_client_asks_for_an_hour_of_a_node_by_its_labels(stranger, priced):
    stranger.answers["PricingNodePrice"] = encode((1, 0.75))

    assert priced().node_price(NODE) == 0.75
    (asked,) = stranger.requests["PricingNodePrice"]
    assert (asked.end.seconds - asked.start.seconds, asked.node.labels["size"]) == (3600, "large")


@pytest.mark.parametrize(
    ("answer", "warnings"),
    [(fail("UNIMPLEMENTED"), 0), (pb.Price(), 0), (pb.Price(price=float("nan")), 0), (fail("UNKNOWN"), 1)],
    ids=["unimplemented", "empty", "not a number", "failing"],
)
def test_a_server_without_prices_is_still_driven(stranger, priced, answer, warnings):
    stranger.answers["PricingNodePrice"] = answer

    provider = priced()

    assert (provider.node_price(NODE), provider.node_groups()[0].target_size()) == (None, 2)
    assert sum("prices" in warning for warning in provider.warnings()) == warnings
