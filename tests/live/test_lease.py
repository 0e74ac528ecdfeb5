import threading

import pytest

from autoscaler.live.lease import Lease
from autoscaler.live.logs import Log
from autoscaler.live.options import Election
from nodegroups import CloudError, Denied
from nodegroups.testing import VirtualClock
from tests.live.scenes import Store

LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"


@pytest.fixture
def store():
    return Store()


@pytest.fixture
def clock():
    return VirtualClock()


@pytest.fixture
def candidate(store, clock):
    def stand():
        lease = Lease(store, "kube-system", Election(), Log(), clock.now)
        lease.attempt()
        return lease

    return stand


def spec(store):
    return store.get(f"{LEASES}/cluster-autoscaler")["spec"]


def test_a_leader_that_renews_keeps_a_rival_out(candidate, clock):
    leader, rival = candidate(), candidate()
    for _ in range(30):
        clock.sleep(2)
        leader.attempt()
        rival.attempt()

        assert (leader.held(), rival.held()) == (True, False)


def test_a_silent_leader_stops_acting_before_a_rival_starts(candidate, clock, store):
    leader, rival = candidate(), candidate()
    seen = []
    for _ in range(20):
        clock.sleep(1)
        rival.attempt()
        seen.append((leader.held(), rival.held()))

    assert list(dict.fromkeys(seen)) == [(True, False), (False, False), (False, True)]
    assert (spec(store)["holderIdentity"], spec(store)["leaseTransitions"]) == (rival.identity, 1)


def test_the_holders_own_duration_counts_and_its_clock_does_not(candidate, clock, store):
    theirs = {"holderIdentity": "ca", "leaseDurationSeconds": 137, "renewTime": "1999-01-01T00:00:00.000000Z"}
    store.post(LEASES, {"metadata": {"name": "cluster-autoscaler"}, "spec": theirs})
    ours = candidate()

    clock.sleep(137)
    ours.attempt()
    assert not ours.held()

    clock.sleep(1)
    ours.attempt()
    assert ours.held()


def test_a_leader_that_was_frozen_past_its_deadline_does_not_come_back(candidate, clock, store):
    leader, writes = candidate(), store.writes
    clock.sleep(11)
    leader.attempt()

    assert (leader.held(), store.writes) == (False, writes)


def test_a_slow_renewal_counts_from_when_it_was_sent(candidate, clock, store):
    leader = candidate()
    store.before_write = lambda: clock.sleep(8)
    leader.attempt()
    clock.sleep(2)

    assert not leader.held()


def test_a_leader_that_finds_another_holder_stops_at_once(candidate, store):
    leader = candidate()
    store.patch(f"{LEASES}/cluster-autoscaler", {"spec": spec(store) | {"holderIdentity": "ca"}})
    leader.attempt()

    assert not leader.held()


def test_a_short_outage_is_survived(candidate, clock, store):
    leader = candidate()
    for store.error in (CloudError("no reply"), None):
        clock.sleep(4)
        leader.attempt()
    clock.sleep(4)

    assert leader.held()


@pytest.mark.parametrize("release", [True, False])
def test_only_a_released_lease_is_taken_at_once(candidate, release):
    leader = candidate()
    leader.end(release=release)
    leader.attempt()

    assert (leader.held(), candidate().held()) == (False, release)


def test_a_standby_releases_nothing(candidate, store):
    leader = candidate()
    candidate().end(release=True)

    assert spec(store)["holderIdentity"] == leader.identity


def test_a_missing_permission_is_named_once(candidate, store, capsys):
    store.error = Denied("forbidden")
    candidate().attempt()

    assert capsys.readouterr().err.count("allow create on leases") == 1


def test_a_request_that_hangs_does_not_put_off_the_loss(store, clock):
    lease = Lease(store, "kube-system", Election(retry_period=0.01), Log(), clock.now)
    hanging, lost, over = threading.Event(), threading.Event(), threading.Event()
    lease.attempt()
    store.before_write = lambda: (hanging.set(), over.wait())
    lease.keep(lost.set)
    hanging.wait()

    clock.sleep(10)

    assert lost.wait(30)
    over.set()
