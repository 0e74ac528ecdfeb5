"""Which nodes can serve a pod's resource claims, and how many such pods."""

import itertools
import random

import numpy as np
import pytest

from autoscaler.cluster import cel
from autoscaler.cluster.budgets import RemainingPdbs
from autoscaler.cluster.pod_templates import virtual_pods
from autoscaler.scheduling.devices.amounts import share_taken
from autoscaler.scheduling.devices.matching import names_read
from autoscaler.scheduling.filters import Demand
from autoscaler.scheduling.packing import batches
from autoscaler.scheduling.preemption import Predictor, Preemption
from autoscaler.scheduling.simulation import Simulation
from tests.scheduling import devices as d
from tests.scheduling import manifests as m
from tests.scheduling.devices import asking, attribute, exactly, gpus

BIG = f'{attribute("model")} == "big"'
MIXED = [d.device(f"gpu-{i}", {"model": ["small", "big"][i == 0], "numa": i // 2}) for i in range(4)]
SAME_NUMA, OTHER_NUMA = ({rule: f"{d.DRIVER}/numa"} for rule in ("matchAttribute", "distinctAttribute"))
BROKEN = [{"key": "broken", "effect": "NoSchedule"}]


def simulate(*manifests, templates=(), unread=()):
    snapshot = m.snapshot_of([d.device_class(), *manifests])
    snapshot.unread = frozenset(unread)
    return Simulation(snapshot, templates)


def pod_of(sim, name="new"):
    return sim.snapshot.pods[f"default/{name}"]


def hosts(sim, name="new"):
    return m.feasible_nodes(sim, pod_of(sim, name))


def fill(sim):
    """The nodes that the pending pods are placed on."""
    rows = np.flatnonzero(sim.alive)
    pending = batches(sim, sim.snapshot.unbound.values())
    return sorted(sim.node(row).name for batch in pending for row in batch.fill(rows))


def holds(spec, *manifests):
    """How many pods of this claim the node `a` takes. Counting and placing must agree."""
    sim = simulate(m.node("a"), d.template(spec), *manifests, *(d.pod(f"p{i}") for i in range(12)))
    (batch,) = batches(sim, sim.snapshot.unbound.values())
    room = int(batch.room(batch.demand.feasible(np.array([sim.snapshot.rows["a"]]))).sum())
    placed = fill(sim).count("a")
    assert min(room, 12) == placed
    return placed


def complaint(sim, row=0):
    demand = Demand(sim, pod_of(sim))
    return demand.failed_filters(np.array([row]))[row].explain(demand, row)


@pytest.mark.parametrize(
    ("spec", "devices", "pods"),
    [
        pytest.param(asking(exactly()), gpus(4), 4, id="one each"),
        pytest.param(asking(exactly(3)), gpus(8), 2, id="a count"),
        pytest.param(asking(exactly()), [], 0, id="no devices"),
        pytest.param(asking(exactly(1, BIG)), MIXED, 1, id="a selector"),
        pytest.param(asking(exactly(), exactly(1, BIG)), MIXED, 1, id="the first request gives way"),
        pytest.param(asking([exactly(1, BIG), exactly(2)]), MIXED, 2, id="the second alternative"),
        pytest.param(asking(exactly("all")), gpus(4), 1, id="all"),
        pytest.param(asking(exactly("all", "false")), gpus(4), 0, id="all of none"),
        pytest.param(asking(exactly("all")), gpus(33), 0, id="all is too many"),
        pytest.param(asking(exactly(2), constraints=[SAME_NUMA]), MIXED, 2, id="matching"),
        pytest.param(asking(exactly(3), constraints=[SAME_NUMA]), MIXED, 0, id="too few match"),
        pytest.param(asking(exactly(), constraints=[SAME_NUMA]), gpus(2), 0, id="no such attribute"),
        pytest.param(asking(exactly(2), constraints=[OTHER_NUMA]), MIXED[:3], 1, id="distinct"),
        pytest.param(
            asking(exactly(2), exactly(), constraints=[{**SAME_NUMA, "requests": ["r0"]}]),
            MIXED,
            1,
            id="a constraint on one request",
        ),
        pytest.param(
            asking(exactly(2), constraints=[SAME_NUMA]),
            [d.device("x", {"numa": 1}), d.device("y", {"numa": True})],
            0,
            id="types must match too",
        ),
        pytest.param(asking(exactly(2, adminAccess=True)), gpus(2), 12, id="admin access occupies none"),
        pytest.param(asking(exactly(3, adminAccess=True)), gpus(2), 0, id="but needs as many"),
        pytest.param(asking(exactly()), gpus(2, taints=BROKEN), 0, id="a taint"),
        pytest.param(asking(exactly()), gpus(2, taints=[{"key": "k", "effect": "None"}]), 2, id="no effect"),
        pytest.param(
            asking(exactly(tolerations=[{"operator": "Exists"}])), gpus(2, taints=BROKEN), 2, id="tolerated"
        ),
    ],
)
def test_a_node_takes_as_many_pods_as_its_devices_serve(spec, devices, pods):
    assert holds(spec, d.resource_slice("a", devices)) == pods


@pytest.mark.parametrize(
    ("asked", "policy", "is_shared", "pods"),
    [
        pytest.param(3, None, True, 3, id="shares add up"),
        pytest.param(None, None, True, 1, id="no request takes everything"),
        pytest.param(None, {"default": "2"}, True, 5, id="or the default"),
        pytest.param(3, {"default": "2", "validValues": ["2", "5"]}, True, 2, id="rounded to a value"),
        pytest.param(6, {"default": "2", "validValues": ["2", "5"]}, True, 0, id="past the last value"),
        pytest.param(2, {"default": "1", "validRange": {"min": "1", "step": "3"}}, True, 2, id="a step"),
        pytest.param(1, {"default": "3", "validRange": {"min": "3"}}, True, 3, id="a minimum"),
        pytest.param(5, {"default": "1", "validRange": {"min": "1", "max": "4"}}, True, 0, id="a maximum"),
        pytest.param(3, None, False, 1, id="on another device it only filters"),
        pytest.param(11, None, False, 0, id="too small"),
    ],
)
def test_consumable_capacity(asked, policy, is_shared, pods):
    capacity = {"memory": {"value": "10", "requestPolicy": policy}}
    request = exactly(capacity={"requests": {"memory": str(asked)}} if asked else None)
    devices = gpus(1, capacity=capacity, allowMultipleAllocations=is_shared)

    assert holds(asking(request), d.resource_slice("a", devices)) == pods


def test_shares_that_are_allocated_count():
    devices = gpus(1, capacity=d.amounts(memory=10), allowMultipleAllocations=True)
    share = d.claim("old", has=["gpu-0"], on="a", shareID="s", consumedCapacity={"memory": "5"})

    assert (
        holds(asking(exactly(capacity={"requests": {"memory": "2"}})), d.resource_slice("a", devices), share)
        == 2
    )


def partitioned(**whole):
    def part(name, size):
        draws = [{"counterSet": "card", "counters": d.amounts(memory=size)}]
        return d.device(name, {"size": size}, consumesCounters=draws)

    counters = [{"name": "card", "counters": d.amounts(memory=4)}]
    return [
        d.resource_slice("a", [], name="counters", of=2, sharedCounters=counters),
        d.resource_slice(
            "a", [part("whole", 4) | whole, part("half", 2), *(part(f"q{i}", 1) for i in range(4))], of=2
        ),
    ]


@pytest.mark.parametrize(
    ("size", "busy", "pods"), [(1, [], 4), (1, ["half"], 2), (1, ["whole"], 0), (4, [], 1), (4, ["q3"], 0)]
)
def test_partitions_draw_on_counters(size, busy, pods):
    spec = asking(exactly(1, f"{attribute('size')} == {size}"))

    assert holds(spec, *partitioned(), d.claim("old", has=busy, on="a")) == pods


@pytest.mark.parametrize(
    ("whole", "constraints"),
    [
        pytest.param({"taints": BROKEN}, [], id="by a taint"),
        pytest.param({"attributes": {}}, [{"matchAttribute": f"{d.DRIVER}/size"}], id="by a constraint"),
    ],
)
def test_a_partition_that_is_refused_keeps_its_counters_as_in_the_scheduler(whole, constraints):
    assert holds(asking(exactly(), constraints=constraints), *partitioned(**whole)) == 0


def test_all_that_breaks_a_constraint_is_an_error_before_a_device_that_is_taken():
    spec = asking([exactly("all"), exactly()], constraints=[SAME_NUMA])
    sim = simulate(*d.node("a", MIXED), d.claim("old", has=["gpu-3"], on="a"), d.template(spec), d.pod())

    assert hosts(sim) == set()
    assert "break the claim's constraint" in sim.unsimulated(pod_of(sim))


@pytest.mark.parametrize(
    ("slices", "pods"),
    [
        pytest.param([d.resource_slice("a", gpus(2), of=2)], 0, id="incomplete"),
        pytest.param([d.resource_slice("a", gpus(2), name=n, of=2) for n in "xy"], 0, id="names repeat"),
        pytest.param(
            [d.resource_slice("a", gpus(5), name="old"), d.resource_slice("a", gpus(2), generation=2)],
            2,
            id="the newest generation",
        ),
        pytest.param([d.resource_slice("a", gpus(2), driver="other.example.com")], 0, id="another class"),
        pytest.param([d.resource_slice("gone", gpus(2))], 0, id="another node's"),
        pytest.param([d.resource_slice("net", gpus(2), allNodes=True), d.resource_slice("a", gpus(1))], 3),
    ],
)
def test_only_whole_pools_that_the_node_reaches_count(slices, pods):
    assert holds(asking(exactly()), *slices) == pods


def test_pools_with_binding_conditions_are_tried_last():
    late = d.resource_slice(
        "0-first", [d.device("late", {"model": "big"}, bindingConditions=["x"])], nodeName="a"
    )
    slices = [late, d.resource_slice("a", gpus(1, {"model": "small"}))]
    choosy = [d.template(asking(exactly(1, BIG)), "big"), d.pod("z-choosy", "big")]

    assert fill(simulate(m.node("a"), *slices, d.template(), d.pod("any"), *choosy)) == ["a", "a"]


@pytest.mark.parametrize("is_per_device", [False, True])
def test_devices_that_nodes_share_are_given_once(is_per_device):
    where = {"nodeSelector": m.any_of([m.expression(m.ZONE, "In", "east")])}
    pool = (
        d.resource_slice("net", gpus(3, **where), perDeviceNodeSelection=True)
        if is_per_device
        else d.resource_slice("net", gpus(3), **where)
    )
    nodes = [m.node("a", zone="west"), m.node("b", zone="east"), m.node("c", zone="east")]
    sim = simulate(*nodes, pool, d.template(), *(d.pod(f"p{i}", asks={"cpu": "2"}) for i in range(4)))

    assert fill(sim) == ["b", "b", "c"]


def test_a_successor_frees_the_old_devices_and_asks_as_the_template_does():
    cluster = [*d.node("a", gpus(2)), *d.node("b", gpus(2)), *d.running("old", "a", "gpu-1")]
    sim = simulate(*cluster, d.template(asking(exactly(2))), d.pod())
    assert hosts(sim) == {"b"}

    with sim.trial():
        sim.unplace(pod_of(sim, "old"), sim.snapshot.rows["a"])
        sim.place([pod_of(sim, "old")], [sim.snapshot.rows["b"]])
        assert hosts(sim) == {"a"}
        assert sim.devices.utilisation(sim.snapshot.rows["b"]) == 1

    assert hosts(sim) == {"b"}


def test_a_pending_pod_asks_as_its_claim_does_once_that_exists():
    status = {"resourceClaimStatuses": [{"name": "c0", "resourceClaimName": "made"}]}
    made = d.claim("made", asking(exactly(2)), owner="new")

    assert hosts(simulate(*d.node("a", gpus(1)), *d.node("b", gpus(2)), made, d.pod(status=status))) == {"b"}


def test_virtual_pods_each_get_a_claim_of_their_own():
    snapshot = simulate(*d.node("a", gpus(3)), d.template(), *d.running("old", "a", "gpu-0")).snapshot
    pods = virtual_pods(snapshot.pods["default/old"], "CapacityBuffer", "spare", 5)
    snapshot.set_virtual_pods({pod.key: pod for pod in pods})
    (batch,) = batches(Simulation(snapshot), pods)

    assert batch.fill(np.array([0])) == [0, 0]


def test_a_running_pod_whose_claim_is_not_seen_may_have_any_device_of_its_node():
    unseen = d.running("old", "a", "gpu-0")[0]

    assert hosts(simulate(*d.node("a", gpus(4)), *d.node("b", gpus(1)), unseen, d.template(), d.pod())) == {
        "b"
    }


def sharing(name, **fields):
    return m.pod(name, resourceClaims=d.naming("ours"), **fields)


def test_pods_that_share_a_claim_follow_the_first():
    pods = [sharing(f"p{i}", asks={"cpu": "1"}) for i in range(6)]

    assert fill(simulate(*d.node("a", gpus(1)), *d.node("b", gpus(1)), d.claim("ours"), *pods)) == ["a"] * 4


def test_a_shared_claim_is_freed_only_with_its_last_consumer():
    ours = d.claim("ours", has=["gpu-0"], on="a", pods=["x", "y"])
    sim = simulate(
        *d.node("a", gpus(1)), *d.node("b", gpus(1)), ours, sharing("x", on="a"), sharing("y", on="a")
    )

    sim.unplace(pod_of(sim, "x"), sim.snapshot.rows["a"])
    assert hosts(sim, "x") == {"a"}
    sim.unplace(pod_of(sim, "y"), sim.snapshot.rows["a"])
    assert hosts(sim, "x") == {"a", "b"}


@pytest.mark.parametrize(("others", "placed"), [(250, 3), (254, 2), (256, 0)])
def test_a_claim_has_at_most_256_consumers(others, placed):
    ours = d.claim("ours", has=[], pods=[f"other-{i}" for i in range(others)])

    assert len(fill(simulate(m.node("a"), ours, *(sharing(f"p{i}") for i in range(3))))) == placed


@pytest.mark.parametrize(("node", "expected"), [("a", {"a"}), ("gone", {"a", "b"})])
def test_an_allocated_claim_confines_its_pod_while_the_node_exists(node, expected):
    ours = d.claim("ours", has=["gpu-0"], on=node)

    assert hosts(simulate(*d.node("a", gpus(1)), *d.node("b", gpus(1)), ours, sharing("new"))) == expected


def test_pods_with_like_claims_of_their_own_are_one_batch():
    own = [(d.claim(f"c{i}"), m.pod(f"p{i}", resourceClaims=d.naming(f"c{i}"))) for i in range(5)]
    sim = simulate(*d.node("a", gpus(3)), *itertools.chain(*own))

    assert [batch.independent for batch in batches(sim, sim.snapshot.unbound.values())] == [True]
    assert fill(sim) == ["a"] * 3


def test_each_new_node_has_its_own_devices_less_those_of_its_daemons():
    agent = {"template": {"spec": d.pod()["spec"]}}
    daemon_set = m.thing("DaemonSet", "agent", {"namespace": "default"}, spec=agent)
    new = d.template_node(gpus(3))
    sim = simulate(daemon_set, d.template(), *(d.pod(f"p{i}") for i in range(9)), templates=[new])

    for _ in range(2):  # the rows are used again
        with sim.trial():
            sim.add_nodes(new, 2)
            assert len(fill(sim)) == 4


GPU = "example.com/gpu"


@pytest.mark.parametrize("resource", [GPU, "deviceclass.resource.kubernetes.io/gpu"])
def test_devices_stand_in_for_an_extended_resource_that_a_node_does_not_list(resource):
    nodes = [*d.node("dra", gpus(3)), *d.node("plugin", gpus(4), offers={resource: "1"}), m.node("plain")]
    cluster = [d.device_class(extendedResourceName=GPU), d.template(), *d.running("old", "dra", "gpu-0")]
    pods = [m.pod(f"p{i}", asks={resource: "1"}) for i in range(9)]

    assert fill(simulate(*nodes, *cluster, *pods)) == ["dra", "dra", "plugin"]


@pytest.mark.parametrize("kind", ["DeviceClass", "ResourceSlice", "ResourceClaim"])
def test_no_class_serves_an_extended_resource_by_objects_that_can_no_longer_be_read(kind):
    nodes = [*d.node("dra", gpus(1)), m.node("plugin", offers={GPU: "1"})]
    asking_one = m.pod("new", asks={GPU: "1"})

    sim = simulate(*nodes, d.device_class(extendedResourceName=GPU), asking_one, unread=[kind])

    assert hosts(sim) == {"plugin"}


def test_the_newest_class_serves_an_extended_resource():
    big = d.device_class("z", created=1, extendedResourceName=GPU, selectors=[{"cel": {"expression": BIG}}])
    pods = [m.pod(f"p{i}", asks={GPU: "1"}) for i in range(4)]

    assert fill(simulate(*d.node("a", MIXED), d.device_class(extendedResourceName=GPU), big, *pods)) == ["a"]


def test_a_pod_that_moves_frees_the_devices_of_its_extended_resource():
    status = {"extendedResourceClaimStatus": {"resourceClaimName": "made"}}
    old = [m.pod("old", on="a", asks={GPU: "1"}, status=status), d.claim("made", has=["gpu-0"], on="a")]
    sim = simulate(
        *d.node("a", gpus(1)), d.device_class(extendedResourceName=GPU), *old, d.template(), d.pod()
    )
    assert not hosts(sim)

    sim.unplace(pod_of(sim, "old"), 0)

    assert hosts(sim) == {"a"}


@pytest.mark.parametrize(("devices", "victims"), [(1, None), (2, ["default/low"])])
def test_a_pod_preempts_for_cpu_but_never_for_a_device(devices, victims):
    low = d.running("low", "a", "gpu-0", asks={"cpu": "4"})
    sim = simulate(*d.node("a", gpus(devices)), d.template(), *low, d.pod(asks={"cpu": "1"}, priority=9))

    found = Predictor(sim=sim, budgets=RemainingPdbs([]), now=0).predict(pod_of(sim))

    assert ([pod.key for pod in found.victims] if isinstance(found, Preemption) else None) == victims


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        (
            asking(exactly(2, BIG)),
            f"request r0 needs 2 devices of class gpu with `{BIG}`, and the node has 1",
        ),
        (asking(exactly(4)), "request r0 needs 4 devices of class gpu, and the node has 3 free of 4"),
        (asking(exactly(3), constraints=[SAME_NUMA]), f"at once with the same {d.DRIVER}/numa"),
    ],
)
def test_the_complaint_names_the_device_that_is_lacking(spec, said):
    busy = d.claim("old", has=["gpu-3"], on="a")

    assert said in complaint(simulate(*d.node("a", MIXED), busy, d.template(spec), d.pod()))


PIGEONS = asking(exactly(13), constraints=[OTHER_NUMA])
HOLES = [d.device(f"gpu-{i}", {"numa": i % 12}) for i in range(48)]


@pytest.mark.parametrize(
    ("manifests", "unread", "said"),
    [
        ([d.pod()], [], "claim template default/gpu does not exist"),
        ([sharing("new")], [], "claim default/ours does not exist"),
        ([d.pod(), d.template(asking(exactly(of="tpu")))], [], "device class tpu does not exist"),
        ([d.pod(), d.template(asking(exactly(novel=1)))], [], "unknown field `novel`"),
        ([d.pod(), d.template(asking(exactly(allocationMode="Some")))], [], "allocationMode 'Some'"),
        ([d.pod(), d.template(asking(exactly(33)))], [], "more than the 32 devices"),
        ([d.pod(), d.template(asking(exactly(1, BIG)))], [], f"the selector `{BIG}` fails"),
        ([d.pod(), d.template(asking(exactly(1, "1 +")))], [], "the selector `1 +` fails"),
        ([d.pod(), d.template(asking(exactly(1, "lists.range(9999999) == []")))], [], "may cost too much"),
        ([d.pod(), d.template(PIGEONS)], [], "too many steps"),
        ([d.pod("new", *["gpu"] * 33)], [], "33 resource claims"),
        ([d.pod(), d.template()], ["ResourceSlice"], "ResourceSlice objects cannot be read"),
        (d.running("new", "a", "gpu-0"), ["ResourceClaimTemplate"], "allow list and watch"),
    ],
)
def test_what_cannot_be_simulated_is_said_and_harms_no_other_pod(manifests, unread, said):
    sim = simulate(
        *d.node("a", HOLES), *manifests, d.template(name="good"), d.pod("good", "good"), unread=unread
    )

    assert said in sim.unsimulated(pod_of(sim))
    assert unread or (hosts(sim, "good") == {"a"} and not sim.unsimulated(pod_of(sim, "good")))


@pytest.mark.slow
def test_a_namespace_may_compile_only_so_many_long_selectors():
    names = [f"p{i}" for i in range(20)]
    templates = [
        d.template(asking(exactly(1, f"true // {name} {'x' * 10_000}")), name=name) for name in names
    ]
    pods = [d.pod(name, name) for name in names]
    sim = simulate(*d.node("a", gpus(1)), *templates, *pods, d.template(name="good"), d.pod("good", "good"))

    said = [sim.unsimulated(pod_of(sim, name)) for name in names]

    assert said[0] == ""
    assert "too many steps" in said[-1]
    assert hosts(sim, "good") == {"a"}


def test_a_selector_that_fails_only_where_the_pod_cannot_go_rules_out_only_that():
    bare = d.template_node(gpus(1))
    cluster = [*d.node("a", MIXED, zone="east"), *d.node("b", gpus(1)), d.template(asking(exactly(1, BIG)))]
    sim = simulate(*cluster, d.pod(nodeSelector={m.ZONE: "east"}), templates=[bare])
    sim.add_nodes(bare, 1)

    assert (hosts(sim), sim.unsimulated(pod_of(sim))) == ({"a"}, "")


def test_without_cel_a_claim_is_not_simulated_and_a_device_plugin_still_serves(monkeypatch):
    monkeypatch.setattr(cel, "is_installed", lambda: False)
    nodes = [*d.node("dra", gpus(1)), m.node("plugin", offers={GPU: "1"})]
    pods = [d.template(), d.pod(), m.pod("plain", asks={GPU: "1"})]
    sim = simulate(*nodes, d.device_class(extendedResourceName=GPU), *pods)

    assert "[dra] extra" in sim.unsimulated(pod_of(sim))
    assert (hosts(sim, "plain"), sim.unsimulated(pod_of(sim, "plain"))) == ({"plugin"}, "")


@pytest.mark.parametrize(
    ("manifests", "share"),
    [
        ([], None),
        ([d.resource_slice("a", gpus(4)), d.claim("c", has=["gpu-0"], on="a")], 0.25),
        ([d.resource_slice("a", gpus(4)), d.claim("c", has=["gpu-0"], on="a", adminAccess=True)], 0),
        ([*partitioned(), d.claim("c", has=["half", "q0"], on="a")], 0.75),
    ],
)
def test_utilisation(manifests, share):
    assert simulate(m.node("a"), *manifests).devices.utilisation(0) == share


def test_what_a_pod_takes_of_a_template_node():
    new = d.template_node(gpus(8))
    sim = simulate(d.template(asking(exactly(2))), d.pod(), templates=[new])
    row = sim.template_nodes[new]

    assert (sim.devices.count(row), share_taken(sim.devices, [(sim.devices.needs(pod_of(sim)), 1)], row)) == (
        8,
        0.25,
    )


@pytest.mark.parametrize(
    ("expression", "names"),
    [
        ('device.driver == "x" && device.capacity["x"].memory == quantity("1")', set()),
        ("device.attributes['x'].a == device.attributes['x']['b'].lowerAscii()", {"a", "b"}),
        ('cel.bind(g, device.attributes["x"], g.a > 1 && g.?b.hasValue())', {"a", "b"}),
        ('cel.bind(g, device.attributes["x"], g.size() > 1)', None),
        ('device.attributes["x"].exists(name, name == "uuid")', None),
        ('device.attributes["x"]["uu" + "id"] == "1"', None),
        ('true && "uuid" in device.attributes["x"]', {"uuid"}),
        ('"uu" + "id" in device.attributes["x"]', None),
        ('cel.bind(gpu, device.attributes["x"], gpu.type == "gpu")', {"type"}),
        ('cel.bind(d, device, d.attributes["x"].uuid == "1")', None),
    ],
)
def test_devices_share_a_verdict_only_if_the_selector_plainly_names_what_it_reads(expression, names):
    assert names_read(expression) == names


def test_like_nodes_share_their_evaluations(monkeypatch):
    calls, matches = [], cel.Selector.matches
    monkeypatch.setattr(cel.Selector, "matches", lambda *given: calls.append(given) or matches(*given))
    nodes = [
        d.node(f"n{n}", [d.device(f"gpu-{i}", {"uuid": f"{n}-{i}", "rare": 1}) for i in range(8)])
        for n in range(50)
    ]
    spec = asking(
        exactly(8, f"{attribute('rare')} == 1"), constraints=[{"distinctAttribute": f"{d.DRIVER}/uuid"}]
    )
    sim = simulate(*itertools.chain(*nodes), d.template(spec), *(d.pod(f"p{i}") for i in range(60)))

    assert len(fill(sim)) == 50
    assert len(calls) <= 2


@pytest.mark.parametrize("seed", range(60))
def test_the_search_finds_an_allocation_whenever_there_is_one(seed):
    draw = random.Random(seed)
    devices = [{"numa": draw.randrange(3), "size": draw.randrange(3)} for _ in range(6)]
    busy = draw.sample(range(6), draw.randrange(2))
    requests = [(draw.randint(1, 2), draw.randrange(2)) for _ in range(2)]
    rule = draw.choice([SAME_NUMA, OTHER_NUMA])
    spec = asking(
        *(exactly(n, f"{attribute('size')} >= {least}") for n, least in requests), constraints=[rule]
    )
    listed = [d.device(f"gpu-{i}", each) for i, each in enumerate(devices)]
    old = d.claim("old", has=[f"gpu-{i}" for i in busy], on="a")

    sizes = [least for number, least in requests for _ in range(number)]
    possible = any(
        all(devices[i]["size"] >= least for i, least in zip(chosen, sizes, strict=True))
        and len({devices[i]["numa"] for i in chosen}) == (1 if rule is SAME_NUMA else len(sizes))
        for chosen in itertools.permutations(set(range(6)) - set(busy), len(sizes))
    )

    assert bool(hosts(simulate(*d.node("a", listed), old, d.template(spec), d.pod()))) == possible


@pytest.mark.parametrize("seed", range(10))
def test_moves_never_give_a_device_twice_and_are_undone(seed):
    draw = random.Random(seed)
    nodes = [*d.node("a", gpus(3)), *d.node("b", gpus(2)), d.resource_slice("net", gpus(2), allNodes=True)]
    pods = [*d.running("old", "a", "gpu-1"), *(d.pod(f"p{i}") for i in range(7)), sharing("x"), sharing("y")]
    sim = simulate(*nodes, d.template(), d.claim("ours", asking(exactly(2))), *pods)
    before, where = sim.devices.as_claims(), {"default/old": 0}

    with sim.trial():
        for pod in draw.choices(list(sim.snapshot.pods.values()), k=40):
            if pod.key in where:
                sim.unplace(pod, where.pop(pod.key))
            elif len(rows := Demand(sim, pod).feasible(np.array([0, 1]))):
                where[pod.key] = int(draw.choice(rows))
                sim.place([pod], [where[pod.key]])
            claims = sim.devices.as_claims().values()
            given = [device for claim in claims if claim.allocation for device in claim.allocation.devices]
            sharers = len(where.keys() & {"default/x", "default/y"})
            assert len(set(given)) == len(given) == len(where) - sharers + 2 * bool(sharers)

    assert sim.devices.as_claims() == before
