"""`--expander=grpc`, against a server on loopback."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import grpc
import pytest

from autoscaler.cli.command_line import read_command_line
from autoscaler.cli.grpc_expander import open_grpc_expander
from autoscaler.live.grpc_expander import GrpcExpander
from autoscaler.planning import reasons
from nodegroups import BadConfiguration
from nodegroups.grpc._wire import pb
from nodegroups.testing import Fault
from tests.builders import MINUTE, World, group, grown, pod, pods
from tests.grpc.certificates import Authority
from tests.grpc.peers import encode, fail
from tests.planning.gangs import gang

GROUPS = group("small"), group("medium", cpu=8), group("large", cpu=16)


def naming(*groups):
    return lambda *_: encode(*((1, encode((1, name))) for name in groups))


@pytest.fixture
def served(tmp_path, stack):
    """Gives a world whose expander is a server with this answer. `world.asked` has the requests."""

    def start(answer, *things, expander=("grpc", "least-waste"), trusted=True, deadline=5):
        files, world = Authority(tmp_path / "ours").issue("server"), World(*things, expander=expander)
        world.asked = []

        def best_options(request, context):
            world.asked.append(request)
            return answer(request, context)

        calls = {"BestOptions": grpc.unary_unary_rpc_method_handler(best_options)}
        server = grpc.server(
            ThreadPoolExecutor(1), [grpc.method_handlers_generic_handler("grpcplugin.Expander", calls)]
        )
        credentials = grpc.ssl_server_credentials([(files["key"].read_bytes(), files["cert"].read_bytes())])
        url = f"127.0.0.1:{server.add_secure_port('127.0.0.1:0', credentials)}"
        server.start()
        stack.callback(server.stop, 0)
        cert = files["cacert"] if trusted else Authority(tmp_path / "theirs").cert
        world.remote_expander = stack.enter_context(closing(GrpcExpander(url, cert, world.clock, deadline)))
        return world

    return start


@pytest.mark.parametrize(
    ("answer", "bought", "warning"),
    [
        pytest.param(naming("large"), {"large": 1}, "", id="one"),
        pytest.param(naming("large", "medium"), {"medium": 1}, "", id="the next expander breaks the tie"),
        pytest.param(naming("large", "typo"), {"large": 1}, "chose 'typo'", id="an unknown id is dropped"),
        pytest.param(naming("typo"), {"small": 1}, "chose 'typo'", id="only unknown ids"),
        pytest.param(naming(), {}, "", id="none"),
        pytest.param(fail(grpc.StatusCode.INTERNAL), {"small": 1}, "INTERNAL", id="an error"),
        pytest.param(lambda *_: b"\xff", {"small": 1}, "failed", id="no protobuf"),
    ],
)
def test_the_reply_decides_as_in_the_cluster_autoscaler(served, answer, bought, warning):
    world = served(answer, GROUPS, pod(cpu=3))

    assert grown(world.plan()) == bought
    assert [warning in told for told in world.warnings] == [True] * bool(warning)


def test_it_is_told_the_options_with_their_pods_and_templates(served):
    waiting = pod("web", cpu="2500m", priority=7, nodeSelector={"disk": "ssd"})
    world = served(naming("a"), group("a", labels={"disk": "ssd"}), group("b"), waiting)

    world.plan()

    (query,) = map(pb.ExpanderQuery.FromString, world.asked)
    ((name, nodes, (sent,)),) = [(each.id, each.nodes, each.pods) for each in query.options]
    assert (name, nodes, sorted(query.nodes)) == ("a", 1, ["a", "b"])
    assert encode((5, sent)) in world.asked[0]
    assert encode((4, sent)) in world.asked[0]
    assert encode((1, "cpu"), (2, encode((1, "2500m")))) in sent
    assert encode((7, encode((1, "disk"), (2, "ssd")))) in sent
    assert encode((25, 7)) in sent
    assert encode((1, "cpu"), (2, encode((1, "4")))) in query.nodes["a"]


def test_it_can_decline_a_sole_option_and_other_pods_keep_their_own_reason(served):
    plan = served(naming(), group(), pod("fits", cpu=3), pod("huge", cpu=99)).plan()

    assert {key: why.code for key, why in plan.pending.items()} == {
        "default/fits": "expander-declined",
        "default/huge": "no-group-fits",
    }


@pytest.mark.parametrize(("answer", "bought"), [(naming("large"), {"large": 1}), (naming(), {})])
def test_it_decides_for_a_gang_too(served, answer, bought):
    plan = served(answer, GROUPS, gang("job", 3)).plan()

    assert grown(plan) == bought
    assert bought or all(str(reasons.ExpanderDeclined()) in str(why) for why in plan.pending.values())


def test_the_only_group_that_it_accepts_is_tried_again_after_a_failure(served):
    def only_small(request, _):
        offered = [each.id for each in pb.ExpanderQuery.FromString(request).options]
        return naming(*{"small"}.intersection(offered))()

    world = served(only_small, GROUPS, pod(cpu=3))
    world.cloud.inject(Fault.OUT_OF_CAPACITY, "small")
    world.configure(initial_node_group_backoff_duration=MINUTE)

    world.run_until(lambda: world.launches == {"small": 2}, within=10 * MINUTE, step=10)


def test_a_server_that_hangs_is_given_up_and_left_alone_for_a_minute(served, stack):
    released = threading.Event()
    wants = [pods(1, cpu=3, nodeSelector={"pool": name}) for name in "abc"]
    groups = [group(name, labels={"pool": name}) for name in "abc"]
    world = served(lambda *_: released.wait() and b"", groups, wants, deadline=0.3)
    stack.callback(released.set)

    assert grown(world.plan()) == {"a": 1, "b": 1, "c": 1}
    assert len(world.asked) <= 1
    assert "DEADLINE_EXCEEDED" in world.warnings[0]
    released.set()
    world.run(MINUTE + 1).add(pod("late", cpu=4))
    assert world.plan().pending == {"default/late": reasons.ExpanderDeclined()}


def test_a_server_with_another_certificate_is_told_nothing(served):
    world = served(naming("large"), GROUPS, pod(cpu=3), trusted=False)

    assert (grown(world.plan()), world.asked) == ({"small": 1}, [])


def test_where_there_is_no_server_to_ask_the_next_expander_decides():
    world = World(GROUPS, pod(cpu=3), expander=("grpc", "least-waste"))

    assert grown(world.plan()) == {"small": 1}
    assert "only autoscaler run asks" in world.warnings[0]


@pytest.mark.parametrize(
    ("url", "cert", "complaint"),
    [
        ("127.0.0.1:1", "", "Give both"),
        ("", "text", "Give both"),
        ("https://127.0.0.1", "text", "not HOST:PORT"),
        ("127.0.0.1:1", "missing", "cannot be read"),
        ("127.0.0.1:1", "text", "holds no certificate"),
    ],
)
def test_a_mistake_in_its_flags_is_told_at_the_start(tmp_path, clock, url, cert, complaint):
    (tmp_path / "text").write_text("hello")
    words = [
        "--expander=grpc",
        f"--grpc-expander-url={url}",
        f"--grpc-expander-cert={cert and tmp_path / cert}",
    ]

    with pytest.raises(BadConfiguration, match=complaint):
        open_grpc_expander(read_command_line(words, {}), clock)
