import threading
from contextlib import closing

import pytest

from nodegroups import CloudError, Declared, NodeIdentity, PriceFetcher, PriceSource, load_plugin
from nodegroups.testing import GroupSpec, MemoryCloud, VirtualClock


@pytest.mark.parametrize(
    ("key", "text", "price"),
    [
        ("nodegroups/hourly-price", "0.192", 0.192),
        ("nodegroups_hourly-price", " 2\n", 2),
        ("NodeGroups_Hourly-Price", "1e-05", 0.00001),
        ("nodegroups/hourly-price", "0", 0),
    ],
)
def test_a_price_is_read_from_a_tag_or_an_annotation(key, text, price):
    annotated = Declared()
    annotated.add_annotations({key: text}, api_group="cluster.x-k8s.io")

    assert Declared.from_tags({key: text}) == annotated == Declared(price=price)


@pytest.mark.parametrize("text", ["0,25", "-1", "nan", "inf", "1e999", "$1", "0_25", ""])
def test_a_bad_price_is_left_out_with_a_warning(text):
    declared = Declared.from_tags({"nodegroups/hourly-price": text})

    (warning,) = declared.warnings
    assert declared.price is None
    assert "like 0.25" in warning
    assert ("comma" in warning) == ("," in text)


def test_a_provider_knows_only_its_own_groups_and_nodes():
    cloud = MemoryCloud(VirtualClock())
    cloud.add_group(GroupSpec("web", size=1, price=0.5, spot=True))
    (provider := cloud.open()).refresh()
    ours, other = NodeIdentity(name="a", provider_id="memory:///web-1"), NodeIdentity(name="b")

    assert isinstance(provider, PriceSource)
    assert (provider.declared_price("web"), provider.node_is_spot(ours)) == (0.5, True)
    assert (provider.declared_price("api"), provider.node_is_spot(other)) == (None, None)


@pytest.mark.parametrize(
    ("name", "has_spot"), [("aws", True), ("azure", True), ("gce", True), ("magnum", False)]
)
def test_each_mock_declares_its_price_and_market(name, has_spot):
    with closing(load_plugin(name).mock(VirtualClock())) as cloud:
        group_id = cloud.add_group(GroupSpec("web", size=1, price=0.125, spot=True))
        (provider := cloud.open()).refresh()

        assert provider.declared_price(group_id) == 0.125
        assert provider.node_groups()[0].template_node_info().spot == has_spot
        assert cloud.machines(group_id)[0].node.spot == has_spot


def test_an_outage_keeps_the_last_prices_and_one_bad_key_starves_no_other():
    clock, failing = VirtualClock(), {"bad"}

    def fetch(keys):
        if failing & set(keys):
            raise CloudError(f"no answer at {clock.now()}")
        return dict.fromkeys(keys, 1.0)

    prices, warnings = PriceFetcher("prices", fetch, clock, ttl=60), []
    for _ in range(3):
        prices.start(["bad", "good"])
        prices.wait()
        warnings += prices.warnings()
        if prices.get("good"):
            failing.add("good")
        clock.sleep(3600)

    assert (prices.get("good"), len(warnings), len(set(warnings))) == (1.0, 3, 1)


def test_a_key_that_is_left_out_keeps_its_price_and_is_asked_for_sooner():
    clock, replies = VirtualClock(), [{"small": 1.0}, {}, {"small": 2.0}]
    prices, seen = PriceFetcher("prices", lambda _: replies.pop(0), clock, ttl=100, missing_ttl=10), []

    for wait in (0, 99, 1, 9, 1):
        clock.sleep(wait)
        prices.start(["small"])
        prices.wait()
        seen.append((prices.get("small"), len(replies)))

    assert seen == [(1.0, 2), (1.0, 2), (1.0, 1), (1.0, 1), (2.0, 0)]
    assert (prices.answered("small"), prices.answered("large")) == (True, False)


def test_the_first_fetch_is_waited_for_as_long_as_the_caller_says():
    clock, answers = VirtualClock(), threading.Event()
    prices = PriceFetcher("prices", lambda _: answers.wait(10) and {"a": 1.0}, clock, ttl=60, first_wait=20)
    prices.start(["a"])
    clock.sleep(10)

    threading.Timer(0.01, answers.set).start()
    prices.wait()

    assert prices.get("a") == 1.0
