import signal

from tests.cluster.operated import LEASE, LEASES, STATUS, metric, page, says, workers
from tests.cluster.running import autoscaler
from tests.cluster.stock_role import stock_kubeconfig
from tests.cluster.workloads import exists, node_names, running, stays, until, workload


def elected(seconds):
    return [
        "--leader-elect=true",
        f"--leader-elect-lease-duration={seconds + 1}s",
        f"--leader-elect-renew-deadline={seconds}s",
        "--leader-elect-retry-period=300ms",
    ]


def holder(api):
    return api.get(LEASE)["spec"]["holderIdentity"]


def test_it_stands_by_while_the_cluster_autoscaler_leads(api, control_plane, tmp_path):
    theirs = {"holderIdentity": "cluster-autoscaler-0", "leaseDurationSeconds": 3600}
    api.post(LEASES, {"metadata": {"name": "cluster-autoscaler"}, "spec": theirs})
    workload(api, "web", 1)
    with (
        workers(control_plane, tmp_path) as cloud,
        autoscaler(control_plane.kubeconfig, *cloud.flags, *elected(30)) as ours,
    ):
        says(ours, "standing by, as cluster-autoscaler-0 holds")
        stays(lambda: (node_names(api), exists(api, STATUS)), ([], False), seconds=2)
        assert page(ours, "/health-check") == (200, "OK")
        assert metric(ours, "nodegroups_cloud_calls_total{call=refresh,result=ok}") == 0

        api.patch(LEASE, {"spec": {"holderIdentity": ""}})
        until(lambda: running(api), 1)

        api.patch(LEASE, {"spec": theirs})
        assert ours.process.wait(20) == 1
        assert (holder(api), exists(api, STATUS)) == ("cluster-autoscaler-0", True)


def test_a_leader_that_is_stopped_hands_over_at_once(api, control_plane):
    arguments = stock_kubeconfig(control_plane), "--cloud-provider=clusterapi", *elected(600)
    with autoscaler(*arguments) as first:
        until(lambda: exists(api, STATUS))
        with autoscaler(*arguments) as second:
            says(second, f"standing by, as {holder(api)} holds")

            assert first.stop() == 0
            until(lambda: metric(second, "nodegroups_leader"), 1)
            assert second.stop() == 0

    assert (holder(api), exists(api, STATUS)) == ("", False)


def test_a_leader_that_wakes_from_a_freeze_exits_without_a_write(api, control_plane, tmp_path):
    with (
        workers(control_plane, tmp_path) as cloud,
        autoscaler(control_plane.kubeconfig, *cloud.flags, *elected(4)) as frozen,
    ):
        until(lambda: metric(frozen, "cluster_autoscaler_node_groups_count{node_group_type=autoscaled}"), 1)
        frozen.process.send_signal(signal.SIGSTOP)
        workload(api, "web", 1)
        stays(lambda: node_names(api), [], seconds=4.5)
        before = api.get(LEASE), api.get(STATUS)

        assert frozen.stop(signal.SIGCONT) == 1

        stays(lambda: node_names(api), [], seconds=1)
        assert (api.get(LEASE), api.get(STATUS)) == before
        assert "the lease is lost" in frozen.log
