"""Karpenter's nodes are adopted as they are, and go only by their NodePool's rules."""

import pytest

from autoscaler.live.karpenter_lease import KarpenterLease
from autoscaler.live.logs import Log
from nodegroups import Denied
from nodegroups.testing import Fault, VirtualClock
from tests.builders import HOUR, MINUTE, node, pod, taint
from tests.karpenter.objects import ON_DEMAND, TYPE, node_claim, node_pool, theirs, world
from tests.offerings.scene import requirement, types

FULL = {"cpu": 4, "memory": "15Gi"}
KEEPS = node_pool(disruption={"consolidateAfter": "Never"})
NO_SYNC = "karpenter.sh/do-not-sync-taints"
slow = pytest.mark.slow


def claims(w):
    return set(w.api.objects["NodeClaim"])


@slow
def test_adoption_alone_moves_no_pod():
    given = node_pool(ON_DEMAND, metadata={"labels": {"team": "a"}}, limits={"cpu": 4})
    w = world(given, theirs("n1", pod(**FULL), claim={"labels": {"team": "a"}}), pod("late")).run(10 * MINUTE)

    assert (set(w.loop.fleet.members), w.api.evictions, claims(w)) == ({"n1"}, 0, {"n1"})
    assert not w.created, "an adopted node counts towards the limits"


@slow
def test_an_empty_node_goes_with_its_claim_and_one_without_a_claim_stays():
    w = world(node_pool(), theirs("idle"), node("stranger", group="karpenter")).run(5 * MINUTE)

    assert (w.deleted, claims(w)) == (["idle"], set())


@slow
@pytest.mark.parametrize(
    "claim",
    [
        pytest.param({"labels": {"topology.kubernetes.io/zone": "zone-b"}}, id="a requirement"),
        pytest.param({"taints": [taint("old")]}, id="a taint"),
        pytest.param({"nodeClassRef": {"kind": "KWOKNodeClass", "name": "old"}}, id="the class"),
        pytest.param({"conditions": [{"type": "Drifted", "status": "True"}]}, id="Karpenter's finding"),
    ],
)
def test_a_node_that_differs_from_its_pool_is_replaced(claim):
    w = world(KEEPS, theirs("old", pod(**FULL), claim=claim), theirs("same", pod(**FULL))).run(10 * MINUTE)

    assert (w.deleted, types(w), w.pending) == (["old"], {"general-4": 1}, set())


@slow
def test_a_node_that_lacks_a_custom_key_of_its_pool_is_replaced():
    given = node_pool(requirement("team", "Exists"), disruption={"consolidateAfter": "Never"})
    w = world(given, theirs("old"), theirs("same", claim={"labels": {"team": "a"}})).run(5 * MINUTE)

    assert w.deleted == ["old"]


def _delete(w):
    w.api.delete("NodePool", "general")
    for name in claims(w):  # as the garbage collector does
        w.api.edit(
            "NodeClaim", name, lambda m: m["metadata"].update(deletionTimestamp="2024-01-01T00:00:00Z")
        )


@slow
@pytest.mark.parametrize(
    "mishap",
    [
        pytest.param(_delete, id="deleted"),
        pytest.param(lambda w: w.add(node_pool(priority=1)), id="refused"),
        pytest.param(lambda w: w.add(node_pool(pattern="wbe")), id="without offerings"),
        pytest.param(lambda w: w.configure(karpenter_node_pools=False), id="no longer read"),
    ],
)
@pytest.mark.parametrize("restarts", [False, True])
def test_the_nodes_of_a_pool_that_is_not_used_stay(mishap, restarts):
    flags = {"consolidation_enabled": True, "replace_drifted_nodes": True, "max_node_age": HOUR / 2}
    w = world(KEEPS, theirs("n1", pod(**FULL)), pod("job"), scan_interval=300, **flags).run(6 * MINUTE)
    w.scale("job", 0)
    mishap(w)
    if restarts:
        w.crash()

    assert (len(w.run(HOUR).nodes), w.deleted, claims(w)) == (2, [], {"n1"})


@slow
def test_karpenters_taints_are_lifted_and_a_registration_is_finished():
    given = node_pool(requirement(TYPE, "Exists"), disruption={"consolidateAfter": "Never"})
    w = world(
        given,
        theirs("leaving", taints=[taint("karpenter.sh/disrupted"), taint("own")]),
        theirs(
            "new",
            taints=[taint("karpenter.sh/unregistered", effect="NoExecute")],
            claim={"labels": {"a": "b"}},
        ),
    ).run(MINUTE)

    assert (w.taints("leaving"), w.taints("new")) == ({"own"}, set())
    assert w.api.truth.nodes["new"].labels["a"] == "b"


@slow
@pytest.mark.parametrize(("labels", "taints"), [({}, {"agent"}), ({NO_SYNC: "true"}, set())])
def test_a_registration_adds_the_startup_taints_unless_the_kubelet_has_seen_to_them(labels, taints):
    startup = {"startupTaints": [taint("agent")]}
    unregistered = [taint("karpenter.sh/unregistered", effect="NoExecute")]
    given = node_pool(template=startup, disruption={"consolidateAfter": "Never"})
    w = world(given, theirs("new", age=30, labels=labels, taints=unregistered, claim=startup)).run(MINUTE)

    assert w.taints("new") == taints


@slow
def test_a_machine_that_cannot_be_listed_keeps_its_node_and_claim():
    w = world(KEEPS, theirs("n1", pod(), ready=False), node_claim("unknown"))
    w.cloud.inject(Fault.THROTTLED_READS)

    assert (w.run(5 * MINUTE).nodes, claims(w)) == ({"n1"}, {"n1", "unknown"})


class Leases:
    """An API server with Karpenter's Lease, and our view of it."""

    def __init__(self, spec):
        self.spec, self.error, self.clock = spec, None, VirtualClock()
        self.view = KarpenterLease(self, "karpenter-leader-election", Log(), self.clock.now)

    def items(self, _path, params):
        if self.error:
            raise self.error
        return [{"metadata": {"namespace": "karpenter"}, "spec": self.spec}] if self.spec else []

    def is_free_after(self, seconds, renewed=False):
        for _ in range(seconds // 2):
            self.clock.sleep(2)
            if renewed:
                self.spec = {"holderIdentity": "karpenter", "renewTime": self.clock.now()}
            self.view.look()
        return self.view.is_free()


def test_without_a_lease_there_is_nothing_to_wait_for():
    assert Leases(None).is_free_after(2)


def test_the_lease_is_free_once_it_has_stood_still_and_never_again_once_karpenter_is_back():
    leases = Leases(None)

    assert not leases.is_free_after(60, renewed=True)
    assert not leases.is_free_after(14)
    assert leases.is_free_after(4)
    assert not leases.is_free_after(2, renewed=True)
    assert not leases.is_free_after(60)


def test_a_lease_that_cannot_be_read_counts_as_held():
    leases = Leases(None)
    assert leases.is_free_after(2)
    leases.error = Denied("forbidden")

    assert not leases.is_free_after(10)
