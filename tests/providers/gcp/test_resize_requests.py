"""Atomic increases as resize requests. `tests/real/test_gcp_schemas.py` runs the suite's checks of them."""

from dataclasses import replace

import pytest

from autoscaler.sandbox import manifests
from autoscaler.sandbox.sandbox import Sandbox
from nodegroups import Conflict, Refused
from nodegroups.testing import Fault, GroupSpec
from tests.builders import MINUTE, settings
from tests.doctor.builders import diagnose
from tests.planning.gangs import LABEL, pod_group
from tests.providers.gcp.scene import with_resize_requests

pytestmark = pytest.mark.slow

REPAIRS_OFF = {"instanceLifecyclePolicy": {"defaultActionOnFailure": "DO_NOTHING"}}
RESERVED = {
    "scheduling": {"provisioningModel": "RESERVATION_BOUND", "maxRunDuration": None},
    "reservationAffinity": {"consumeReservationType": "SPECIFIC_RESERVATION"},
}
NO_GPUS = {"guestAccelerators": None}


@pytest.fixture
def web(project):
    with_resize_requests(project.cloud)
    return project.add(size=1)


def waiting(project, web):
    """The group, and its request for three VMs, which lacks capacity."""
    project.cloud.inject(Fault.OUT_OF_CAPACITY, web)
    project.look()[web].increase_atomically(3)
    (request,) = project.cloud.resize_requests(web).values()
    return project.look(after=10)[web], request


def states(project, web):
    return [each["state"] for each in project.cloud.resize_requests(web).values()]


def failure(code):
    return {"state": "FAILED", "status": {"error": {"errors": [{"code": code, "message": "it broke"}]}}}


def test_without_the_flag_no_call_is_made_about_them(project, web):
    waiting(project, web)
    project.cloud.requests.clear()
    project.create(flags={})

    group = project.look()[web]

    assert (group.target_size(), group.can_increase_atomically(), group.status().warnings) == (4, False, ())
    assert project.sent("resizeRequests") == []


def test_a_group_that_repairs_its_vms_costs_no_call(project, web):
    project.cloud.patch_group(web, {})

    assert not project.look()[web].can_increase_atomically()
    assert project.sent("resizeRequests") == []


@pytest.mark.parametrize(
    ("template", "group", "why"),
    [
        ({"scheduling": {"provisioningModel": "STANDARD"}}, REPAIRS_OFF, "provisioning model"),
        ({"scheduling": {"provisioningModel": "SPOT"}}, REPAIRS_OFF, "provisioning model"),
        ({"scheduling": {"onHostMaintenance": "MIGRATE"}}, REPAIRS_OFF, "host maintenance"),
        ({"scheduling": {"instanceTerminationAction": "STOP"}}, REPAIRS_OFF, "termination action"),
        ({"scheduling": {"maxRunDuration": None}}, REPAIRS_OFF, "run duration"),
        ({"scheduling": RESERVED["scheduling"]}, REPAIRS_OFF, "no reservation"),
        ({"resourcePolicies": ["compact"]}, REPAIRS_OFF, "placement policy"),
        ({}, {}, "DO_NOTHING"),
        ({}, REPAIRS_OFF | {"standbyPolicy": {"mode": "SCALE_OUT_POOL"}}, "standby policy"),
        ({}, REPAIRS_OFF | {"updatePolicy": {"type": "PROACTIVE"}}, "update policy"),
    ],
)
def test_settings_that_rule_them_out_are_named(project, web, template, group, why):
    project.cloud.switch_template(web, template)
    project.cloud.patch_group(web, group)

    with pytest.raises(Refused, match=why):
        project.look()[web].increase_atomically(2)
    assert states(project, web) == []


@pytest.mark.parametrize("template", [{}, RESERVED], ids=["flex-start", "reservation-bound"])
def test_finished_requests_do_not_pile_up_and_none_sets_a_run_duration(project, web, template):
    project.cloud.switch_template(web, template)

    for _ in range(3):
        project.look(after=70)[web].increase_atomically(2)

    (last,) = project.cloud.resize_requests(web).values()
    assert (len(project.machines(web)), "requestedRunDuration" in last) == (7, False)


def test_while_one_waits_the_group_says_why_and_takes_no_other_write(project, web):
    group, _ = waiting(project, web)

    assert (group.status().launch_error, len(group.instances())) == (None, 1)
    assert "waits: ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS" in group.status().warnings[0]
    with pytest.raises(Refused, match="is open"):
        group.increase_size(1)
    with pytest.raises(Conflict, match="is open"):
        group.delete_nodes(project.machines(web))


def test_one_that_is_still_being_created_is_cancelled_once_it_is_accepted(project, web):
    group, request = waiting(project, web)
    request["state"] = "CREATING"

    with pytest.raises(Conflict, match="until it is accepted"):
        group.decrease_target_size(3)
    request["state"] = "ACCEPTED"
    group.decrease_target_size(3)

    assert (states(project, web), project.cloud.target(web)) == (["CANCELLED"], 1)


def test_a_cancellation_that_comes_too_late_deletes_no_vm(project, web):
    group, _ = waiting(project, web)
    project.cloud.operation_time = 5
    group.decrease_target_size(3)

    project.cloud.clear(Fault.OUT_OF_CAPACITY, web)
    project.look()

    group = project.look(after=70)[web]
    assert (group.target_size(), len(group.instances()), states(project, web)) == (4, 4, ["SUCCEEDED"])


@pytest.mark.parametrize(("code", "tries_again"), [("QUOTA_EXCEEDED", True), ("INTERNAL_ERROR", False)])
def test_one_that_failed_is_a_launch_error_until_it_is_withdrawn(project, web, code, tries_again):
    _, request = waiting(project, web)
    project.cloud.end_resize_request(web, request["name"], failure(code))

    group = project.look(after=70)[web]
    assert (group.target_size(), group.status().launch_error.code) == (4, code)
    group.decrease_target_size(3)

    group = project.look(after=10)[web]
    assert (group.target_size(), group.status().launch_error, states(project, web)) == (1, None, [])
    assert group.can_increase_atomically() is tries_again


def test_a_request_of_somebody_else_is_never_cancelled(project, web):
    group, request = waiting(project, web)
    request["description"] = "for the weekend"

    with pytest.raises(Refused, match="not ours"):
        group.decrease_target_size(3)
    assert states(project, web) == ["ACCEPTED"]


def test_a_group_whose_requests_cannot_be_listed_grows_plainly(project, web):
    project.cloud.reject("resizeRequests", 403, "forbidden")
    group = project.look()[web]

    assert not group.can_increase_atomically()
    group.increase_size(2)
    assert len(project.machines(web)) == 3


def job_of_three(project):
    """The loop, with a gang that needs three nodes."""
    sandbox = Sandbox(with_resize_requests(project.cloud), project.clock, settings(scan_interval=30), print)
    template = manifests.pod_template("job", "3", "1Gi")
    template["metadata"]["labels"][LABEL] = "job"
    sandbox.api.put(pod_group("job", 3))
    sandbox.api.put(manifests.replica_set("job", 3, template))
    return sandbox, sandbox.add_group(GroupSpec("web"))


def test_the_loop_waits_across_a_restart_and_then_cancels_and_asks_another_group(project):
    sandbox, web = job_of_three(project)
    other = sandbox.add_group(GroupSpec("other", memory_gib=32))
    project.cloud.inject(Fault.OUT_OF_CAPACITY, web)
    sandbox.run(MINUTE)

    sandbox.crash()
    sandbox.run(5 * MINUTE)
    assert (states(project, web), states(project, other)) == (["ACCEPTED"], [])

    sandbox.run(12 * MINUTE)
    assert (states(project, web), states(project, other)) == (["CANCELLED"], ["SUCCEEDED"])
    assert (project.cloud.target(web), len(project.machines(other))) == (0, 3)
    sandbox.crash()


@pytest.mark.parametrize("refusal", ["the machine type", "a permission", "its operation"])
def test_the_loop_falls_back_to_a_plain_increase(project, refusal):
    sandbox, web = job_of_three(project)
    if refusal == "the machine type":
        project.cloud.switch_template(web, NO_GPUS)
    elif refusal == "a permission":
        project.cloud.reject("resizeRequests", 403, "forbidden")
    else:
        project.cloud.operation_time, project.cloud.operation_error = 2, "CONDITION_NOT_MET"
        sandbox.run(2)
        project.cloud.operation_error = ""

    sandbox.run(8 * MINUTE if refusal == "its operation" else 5)

    assert project.sent("resizeRequests")
    assert (states(project, web), len(project.machines(web))) == ([], 3)
    sandbox.crash()


def test_doctor_speaks_of_the_groups_that_are_meant_for_them(project, web):
    project.cloud.patch_group(project.add("repaired"), {})
    project.cloud.switch_template(project.add("plain"), {"scheduling": {"provisioningModel": "STANDARD"}})

    results = diagnose("gce", project.cloud)

    assert results.only("passed", "resize requests").group_id == web
    assert "DO_NOTHING" in results.only("warning", "resize requests").found


def test_doctor_warns_of_a_flag_that_serves_no_group(project):
    project.add(size=1)
    context = project.cloud.context()
    project.cloud.context = lambda: replace(context, flags={"gce-resize-requests": True})

    assert "FLEX_START" in diagnose("gce", project.cloud).only("warning", "resize requests").found
