import pytest

from autoscaler.cluster.nodes import Node
from autoscaler.control.price_basis import mixed_bases
from autoscaler.planning.model import Group, Offering, Price, PriceOrigin
from autoscaler.scheduling.simulation import TemplateNode
from nodegroups import GroupOptions
from tests.builders import World, group, pod


def priced(source, hourly):
    node = TemplateNode(Node(name="n", capacity={"cpu": 4000, "memory": 16 * 2**30}))
    offerings = [Offering(source, node, Price(hourly, PriceOrigin(source)))]
    return Group(id=source, min_size=0, max_size=1, target=0, options=GroupOptions(), offerings=offerings)


@pytest.mark.parametrize(
    ("prices", "warning"),
    [
        ({"declared": 30}, None),
        ({"declared": 0.1, "cloud": 0.2}, None),
        ({"declared": 0, "cloud": 0.2}, None),
        ({"cloud": 0.3, "estimate": 0.2}, None),
        ({"config": 0.2, "estimate": 0.2}, "Price every group"),
        pytest.param({"declared": 30, "cloud": 0.2}, "different currencies", id="yen and dollars"),
        pytest.param({"cloud": 1.4, "estimate": 0.2}, "different currencies", id="a cloud in yuan"),
    ],
)
def test_which_prices_may_stand_side_by_side(prices, warning):
    found = mixed_bases(priced(*each) for each in prices.items())

    assert warning in found if warning else found is None


@pytest.mark.parametrize(("expander", "warnings"), [("price", 1), ("least-waste", 0)])
def test_the_loop_warns_once_if_it_decides_by_mixed_prices(expander, warnings):
    world = World(group("yen", price=30), group("plain"), pod(), expander=(expander,)).run(30)

    assert sum("Price every group" in note.detail for note in world.notes) == warnings
