from nodegroups.testing import Fault
from tests.builders import config_map, group, node, pod
from tests.live.scenes import LiveWorld


def test_before_the_first_plan_it_is_initializing():
    assert LiveWorld().status == {
        "time": "2026-01-01 00:00:00.000000 +0000 UTC",
        "autoscalerStatus": "Initializing",
    }


def test_it_has_the_cluster_autoscalers_layout():
    world = LiveWorld(
        node("idle"), node("broken", ready=False), group("big", cpu=16, boot_time=60), pod(cpu=10)
    )
    status = world.run(1).status
    times = dict.fromkeys(["lastProbeTime", "lastTransitionTime"], "2026-01-01T00:00:00Z")
    unready = {"total": 1, "resourceUnready": 0}
    registered = {
        "total": 2,
        "ready": 1,
        "notStarted": 0,
        "suspended": 0,
        "beingDeleted": 0,
        "unready": unready,
    }
    counts = {"registered": registered, "longUnregistered": 0, "unregistered": 1}

    assert status["clusterWide"] == {
        "health": {"status": "Healthy", "nodeCounts": counts, **times},
        "scaleUp": {"status": "InProgress", **times},
        "scaleDown": {"status": "CandidatesPresent", "candidates": 2, **times},
    }
    big, web = status["nodeGroups"]
    assert (big["name"], big["scaleUp"]["status"], web["scaleUp"]["status"]) == (
        "big",
        "InProgress",
        "NoActivity",
    )
    assert big["health"].items() >= {"cloudProviderTarget": 1, "minSize": 0, "maxSize": 10}.items()
    assert web["health"]["nodeCounts"]["registered"] == registered


def test_only_a_change_of_status_is_a_transition():
    world = LiveWorld(group(), pod(), max_node_provision_time=30)
    world.cloud.inject(Fault.NEVER_REGISTERS)
    [before] = world.run(1).status["nodeGroups"]

    [after] = world.run(60).status["nodeGroups"]

    assert after["health"]["lastTransitionTime"] == before["health"]["lastTransitionTime"]
    assert after["scaleUp"]["lastTransitionTime"] > before["scaleUp"]["lastTransitionTime"]
    assert (after["scaleUp"]["status"], after["scaleUp"]["backoffInfo"]["errorCode"]) == (
        "Backoff",
        "never-registered",
    )


def test_it_shows_the_stop_button():
    world = LiveWorld(group(), config_map("nodegroups-pause", groups="web"))

    assert world.run(1).status["message"].startswith("removals are paused in web")
