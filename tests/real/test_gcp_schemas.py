"""The GCP adapter and its mock, judged by the SDK's schemas. With `-s`, it prints what it checked."""

import json
from contextlib import closing
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from types import SimpleNamespace

import pytest
from werkzeug import Request, Response

from autoscaler.sandbox import manifests
from autoscaler.sandbox.sandbox import Sandbox
from nodegroups.testing import GroupSpec, VirtualClock
from nodegroups.testing.conformance import ProviderConformance
from nodegroups.testing.conformance._atomic import AtomicChecks
from providers.gcp.mock import GceCloud
from tests.builders import settings
from tests.offerings.scene import config, pool
from tests.providers.gcp.scene import with_resize_requests
from tests.real import gcp_sdk
from tests.real.schemas import Inspector, run_the_loop

pytestmark = pytest.mark.slow

GROUP = "/compute/v1/projects/p/zones/z/instanceGroupManagers/web"


@pytest.fixture(scope="module")
def tally():
    yield (inspector := Inspector(gcp_sdk))
    print(f"\ngoogle-cloud-compute {version('google-cloud-compute')}: {dict(inspector.counts)}")
    print(*sorted(inspector.operations))


@pytest.fixture
def inspector(tally):
    yield tally
    assert tally.take() == []


def project(clock, *, regional):
    cloud = GceCloud(clock)
    cloud.add_group = partial(cloud.add_group, regional=regional)
    return cloud


class TestZonalGroups(ProviderConformance):
    groups_per_page = machines_per_page = 40

    @pytest.fixture
    def cloud(self, clock, inspector, request):
        cloud = inspector.watch(GceCloud(clock))
        cloud.page_size = self.groups_per_page
        if "template" not in request.node.name:  # only that check needs a second zone, and its lists
            local = replace(cloud.context(), flags={})
            cloud.context = lambda: local
        return cloud


@pytest.mark.long
class TestRegionalGroups(ProviderConformance):
    groups_per_page = machines_per_page = 500

    @pytest.fixture
    def cloud(self, clock, inspector):
        return inspector.watch(project(clock, regional=True))


class TestResizeRequests(AtomicChecks):
    regional = False

    @pytest.fixture
    def cloud(self, clock, inspector):
        return inspector.watch(with_resize_requests(GceCloud(clock), regional=self.regional))


class TestRegionalResizeRequests(TestResizeRequests):
    regional = True


@pytest.mark.parametrize("regional", [False, True], ids=["zonal", "regional"])
def test_the_loop_keeps_to_the_schemas(inspector, regional):
    before = inspector.counts["replies"]

    run_the_loop(inspector.watch(project(VirtualClock(), regional=regional)))

    assert inspector.counts["replies"] > before


@pytest.mark.parametrize("regional", [False, True], ids=["zonal", "regional"])
def test_a_withdrawal_and_a_failed_operation_keep_to_the_schemas(inspector, regional):
    with closing(inspector.watch(project(VirtualClock(), regional=regional))) as cloud:
        web = cloud.add_group(GroupSpec("web", gpus=1, price=0.5))
        cloud.stall(web)
        cloud.set_target(web, 2)
        with closing(cloud.create_provider()) as provider:
            provider.refresh()
            cloud.operation_error = "QUOTA_EXCEEDED"
            provider.node_groups()[0].decrease_target_size(1)
            provider.refresh()

            assert "QUOTA_EXCEEDED" in provider.node_groups()[0].status().warnings[0]


@pytest.mark.parametrize("regional", [False, True], ids=["zonal", "regional"])
def test_drift_autohealing_a_notice_and_a_replacement_keep_to_the_schemas(inspector, regional):
    with closing(inspector.watch(project(VirtualClock(), regional=regional))) as cloud:
        web = cloud.add_group(GroupSpec("web", size=1, min_size=1, max_size=1))
        (machine,) = cloud.machines(web)
        cloud.change_template(web)
        cloud.give_notice(machine.id, 3600)
        policy = {"defaultActionOnFailure": "DO_NOTHING", "onFailedHealthCheck": "REPAIR"}
        cloud.patch_group(
            web, {"autoHealingPolicies": [{"healthCheck": "kubelet"}], "instanceLifecyclePolicy": policy}
        )
        with closing(cloud.create_provider()) as provider:
            provider.watch_notices(lambda: None)
            provider.refresh()
            (group,) = provider.node_groups()
            assert all((group.instances()[0].drift, group.instances()[0].repaired_by, provider.notices()))
            group.replace_node(machine.id)

        assert [each.id == machine.id for each in cloud.machines(web)] == [False]
        mask = next(r.headers["X-Goog-FieldMask"] for r in cloud.requests if r.path.endswith("/instances"))
        page = gcp_sdk.find("GET", "/compute/v1/projects/p/zones/z/instances").reply.fields()
        assert set(mask.split(",")) <= {
            *page,
            *(f"items.{name}" for name in page["items"].kind.item.fields()),
        }


def test_a_pool_buys_the_cheapest_type_in_stock_and_leaves_nothing_behind(inspector):
    with closing(inspector.watch(GceCloud(VirtualClock()))) as cloud:
        chosen = settings(scan_interval=60, expander=("price",), config=config(pool(pattern="*/k8s-web")))
        sandbox = Sandbox(cloud, cloud.clock, chosen, lambda _: None)
        healing = {"autoHealingPolicies": [{"healthCheck": "kubelet", "initialDelaySec": 300}]}
        healing["instanceLifecyclePolicy"] = {"onFailedHealthCheck": "DO_NOTHING"}
        cloud.patch_group(sandbox.add_group(GroupSpec("web", max_size=0)), healing)
        cloud.add_reservation("unused", "t2a-standard-4", 1)
        cloud.sells = lambda origin: origin.machine_type != "e2-highcpu-8"

        def scale_to(replicas, minutes):
            sandbox.api.put(manifests.replica_set("web", replicas, manifests.pod_template("web", "7", "1Gi")))
            sandbox.settle_cluster()
            sandbox.run(minutes * 60)
            return [group for group in cloud.groups.values() if cloud.machines(group.id)]

        (bought,) = scale_to(1, minutes=5)
        assert bought.spec.machine_type == "e2-standard-8"
        assert healing.items() <= cloud.group_json(bought.id).items()
        assert (scale_to(0, minutes=45), cloud.created_parts()) == ([], [])


@pytest.mark.parametrize(
    ("line", "body", "status", "reply", "difference"),
    [
        ("POST /shrink", None, 200, {}, "there is no POST"),
        ("POST /resize", None, 200, {}, "requires size"),
        ("POST /resize?size=two", None, 200, {}, "'two' is not a number"),
        ("POST /resize?size=2&request_id=1", None, 200, {}, "has no request_id"),
        ("POST /resize?size=2", {"size": 2}, 200, {}, "takes no body"),
        ("POST /deleteInstances", {"instances": "a"}, 200, {}, "is not a ListOf"),
        ("POST /deleteInstances", {"skipInvalid": True}, 200, {}, "has no skipInvalid"),
        ("PATCH ", {"selfLink": "x"}, 200, {}, "is read-only"),
        ("POST /resize?size=2", None, 200, {"status": "FINISHED"}, "'FINISHED' is not a Status"),
        ("GET ", None, 200, {"id": 7}, "7 is not a number in a string"),
        ("GET ", None, 200, {"updatePolicy": {"type": "LAZY"}}, "'LAZY' is not a Type"),
        ("GET ", None, 404, {}, "requires error"),
    ],
)
def test_the_check_can_fail(line, body, status, reply, difference):
    method, ending = line.split(" ")
    answer = Response(json.dumps(reply), status, content_type="application/json")
    inspector = Inspector(gcp_sdk)

    cloud = inspector.watch(SimpleNamespace(handle=lambda _: answer))
    cloud.handle(Request.from_values(GROUP + ending, method=method, json=body))

    (found,) = inspector.take()
    assert difference in found
