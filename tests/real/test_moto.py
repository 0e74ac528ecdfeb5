"""The AWS provider against an unmodified moto server: the conformance suite, the loop and the doctor."""

import threading
from contextlib import closing
from dataclasses import replace
from typing import ClassVar

import pytest
from botocore.exceptions import ClientError

from autoscaler.control.notes import Act
from autoscaler.sandbox import manifests
from nodegroups import GroupStatus, Pattern, Taint
from nodegroups._clock import SystemClock
from nodegroups.testing import GroupSpec, VirtualClock
from nodegroups.testing.conformance import ProviderConformance
from providers.aws import _inbox, _queue, plugin
from tests.doctor.builders import diagnose, diagnose_with
from tests.providers.aws import events
from tests.providers.aws.builders import eventually
from tests.real.moto_cloud import MotoCloud, moto_server
from tests.test_field_cases_on_clouds import World

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def moto(tmp_path_factory):
    with moto_server(tmp_path_factory.mktemp("moto")) as server:
        yield server


@pytest.fixture
def clock():
    return VirtualClock()


@pytest.fixture
def cloud(moto, clock):
    with closing(MotoCloud(moto, clock)) as cloud:
        yield cloud


class TestMoto(ProviderConformance):
    not_run: ClassVar = {
        "test_groups_show_their_bounds_size_and_machines": "it allows no warning, and moto lacks two reads"
    }

    # Moto takes seconds to make and list this many groups.
    @pytest.mark.long
    def test_groups_beyond_the_first_page_are_found(self, scene):
        super().test_groups_beyond_the_first_page_are_found(scene)

    @pytest.mark.long
    def test_an_idle_refresh_makes_few_calls(self, scene):
        super().test_an_idle_refresh_makes_few_calls(scene)


def test_groups_show_as_they_are_with_one_warning_for_each_read_that_moto_lacks(cloud):
    cloud.add_group(GroupSpec("web", min_size=1, max_size=5, size=2))
    provider = cloud.open()

    provider.refresh()

    (web,) = provider.node_groups()
    assert (web.min_size, web.target_size(), web.max_size, web.status()) == (1, 2, 5, GroupStatus())
    refreshes, prices = provider.warnings()
    assert "autoscaling:DescribeInstanceRefreshes" in refreshes
    assert prices == "cannot read on-demand prices: pricing:GetProducts: HTTP 500"


def test_the_loop_grows_a_group_from_zero_for_a_pod_that_needs_disk_and_removes_only_the_idle_machine(cloud):
    world = World(cloud)
    web = world.group("web")
    template = manifests.pod_template("stays", "3", "1Gi")
    template["spec"]["containers"][0]["resources"]["requests"]["ephemeral-storage"] = "50Mi"
    world.api.put(manifests.replica_set("stays", 2, template))
    world.run(1)
    busy = world.machines(web)
    world.pods("goes", 1)
    world.run(1)
    assert (len(busy), len(world.machines(web))) == (2, 3)

    world.pods("goes", 0)
    world.run(13)

    assert (world.machines(web), cloud.target(web)) == (busy, 2)
    assert len(world.did(Act.WARN)) == 2
    world.assert_all_is_well()


def test_a_pool_buys_types_that_no_group_has_and_finds_them_after_a_restart(cloud, moto):
    cloud.add_group(GroupSpec("web", zone="b"))
    provider, restarted = cloud.open(flags={"aws-prices": False}), cloud.open(flags={"aws-prices": False})
    provider.use_patterns([Pattern(pool="any", groups=["web"])])
    restarted.use_patterns([])
    provider.refresh()
    offerings = provider.catalogue("any").offerings
    assert len(offerings) > 1000

    for origin in (each.origin for each in offerings if each.origin.machine_type == "c7i.2xlarge"):
        provider.create_group(origin)
        next(group for group in provider.node_groups() if group.id == origin.name).increase_size(2)

    restarted.refresh()
    created = [group for group in restarted.node_groups() if group.id != "web"]
    ids = [each.id for group in created for each in group.instances()]
    listed = [
        each for r in moto.ec2.describe_instances(InstanceIds=ids)["Reservations"] for each in r["Instances"]
    ]
    assert sorted(each.get("InstanceLifecycle", "") for each in listed) == ["", "", "spot", "spot"]
    assert {(i["InstanceType"], i["Placement"]["AvailabilityZone"]) for i in listed} == {
        ("c7i.2xlarge", "us-east-1b")
    }
    for group in created:
        group.delete_nodes([each.id for each in group.instances()])
        restarted.delete_group(group.id)
    restarted.refresh()
    assert restarted.created_groups() == {}


@pytest.mark.long  # moto takes seconds to describe every type
def test_a_node_class_buys_with_no_group_and_its_template_is_deleted_after_a_restart(cloud, moto):
    subnet = moto.ec2.describe_subnets()["Subnets"][0]
    moto.eks.create_cluster(
        name="classy", roleArn="arn:aws:iam::123456789012:role/eks", resourcesVpcConfig={}
    )
    spec = {
        "amiFamily": "AL2023",
        "amiSelectorTerms": [{"id": moto.images["amd64"]}],
        "instanceProfile": "nodes",
        "subnetSelectorTerms": [{"id": subnet["SubnetId"]}],
        "securityGroupSelectorTerms": [{"name": "default"}],
    }
    node_class = {"kind": "EC2NodeClass", "metadata": {"name": "default"}, "spec": spec}
    settings = {
        "discovery": [],
        "cluster_name": "classy",
        "node_classes": True,
        "flags": {"aws-prices": False},
    }
    provider, restarted = cloud.open(**settings), cloud.open(**settings)
    provider.use_patterns([Pattern(pool="general", node_class=node_class)])
    provider.refresh()
    origins = (each.origin for each in provider.catalogue("general").offerings)
    origin = next(each for each in origins if each.machine_type == "m5.xlarge")

    provider.create_group(origin)
    provider.node_groups()[0].increase_size(1)

    restarted.use_patterns([])
    restarted.refresh()
    (group,) = restarted.node_groups()
    (instance,) = group.instances()
    (listed,) = moto.ec2.describe_instances(InstanceIds=[instance.id])["Reservations"][0]["Instances"]
    assert (listed["InstanceType"], listed["SubnetId"]) == ("m5.xlarge", subnet["SubnetId"])
    group.delete_nodes([instance.id])
    restarted.delete_group(group.id)
    named = [{"Name": "launch-template-name", "Values": [origin.name]}]
    assert not moto.ec2.describe_launch_templates(Filters=named)["LaunchTemplates"]


def test_an_eks_node_group_gives_its_taints(cloud, moto):
    role = "arn:aws:iam::123456789012:role/eks"
    moto.eks.create_cluster(name="prod", roleArn=role, resourcesVpcConfig={})
    taints = [{"key": "gpu", "effect": "NO_SCHEDULE"}]
    moto.eks.create_nodegroup(
        clusterName="prod", nodegroupName="ml", subnets=["subnet-1"], nodeRole=role, taints=taints
    )
    cloud.add_group(GroupSpec("web"), tags={"eks:cluster-name": "prod", "eks:nodegroup-name": "ml"})
    provider = cloud.open()

    provider.refresh()

    assert provider.node_groups()[0].template_node_info().taints == (Taint("gpu"),)


def test_the_doctor_fails_nothing_and_lists_what_moto_lacks_as_not_checked(cloud):
    cloud.add_group(GroupSpec("web", size=1))

    results = diagnose("aws", cloud)

    assert results.having("failed") == []
    assert {
        check.subject.rpartition(":")[2] for check in results.having("not-checked", "permission for")
    } == {
        "DescribeInstanceRefreshes",
        "GetProducts",
        "SetDesiredCapacity",
        "TerminateInstanceInAutoScalingGroup",
    }


def test_replacements_do_not_look_drifted_though_moto_gives_them_the_old_version(cloud, moto, clock):
    cloud.add_group(GroupSpec("web", size=2))
    data = {"InstanceType": "m5.xlarge", "ImageId": moto.images["amd64"]}
    moto.ec2.create_launch_template_version(LaunchTemplateName="web", LaunchTemplateData=data)
    old, provider, replaced = {machine.id for machine in cloud.machines("web")}, cloud.open(), []

    for _ in range(6):
        provider.refresh()
        (web,) = provider.node_groups()
        if machine := next((each.id for each in web.instances() if each.drift), None):
            web.replace_node(machine)
            replaced.append(machine)
        clock.sleep(300)

    assert (sorted(replaced), len(cloud.machines("web"))) == (sorted(old), 2)


def test_a_notice_stays_in_motos_queue_for_the_next_leader_and_the_rest_is_deleted(cloud, moto, monkeypatch):
    for module in (_queue, _inbox):  # moto hides messages in real time
        monkeypatch.setattr(module, "HIDDEN_FOR", 4)
    monkeypatch.setattr(_queue, "WAIT", 1)
    cloud.add_group(GroupSpec("web", size=2))
    (named, other), clock = (machine.id for machine in cloud.machines("web")), SystemClock()
    url, now = moto.sqs.create_queue(QueueName="notices")["QueueUrl"], int(clock.now())

    def listen(queue):
        provider, woken = (
            cloud.open(flags={"interruption-queue": queue, "aws-prices": False}, clock=clock),
            threading.Event(),
        )
        provider.refresh()
        provider.watch_notices(woken.set)
        assert woken.wait(60)
        assert {member.instance_id: x.deadline for member, x in provider.notices().items()} == {
            named: now + 120
        }
        return provider

    def messages():
        counts = moto.sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["All"])["Attributes"]
        return sum(int(counts[f"ApproximateNumberOfMessages{state}"]) for state in ("", "NotVisible"))

    for body in ("garbage", events.rebalance(other, now), *[events.spot(named, now)] * 2):
        moto.sqs.send_message(QueueUrl=url, MessageBody=body)
    first = listen("notices")
    eventually(lambda: messages() == 1)
    eventually(lambda: clock.now() > now + 8)  # so that it has been hidden again
    first.refresh()
    assert [warning for warning in first.warnings() if "sqs:" in warning or "scheduled" in warning] == []
    first.close()

    second = listen(url)
    cloud.preempt(named)
    monkeypatch.setattr(_inbox, "_LISTING_LAG", 0)
    second.refresh()
    eventually(lambda: messages() == 0)
    assert second.notices() == {}


def test_the_doctor_finds_motos_queue_and_a_missing_one(cloud, moto):
    cloud.add_group(GroupSpec("web"))
    moto.sqs.create_queue(QueueName="checked")

    def check(queue):
        context = replace(cloud.context(), flags={"interruption-queue": queue})
        return diagnose_with(plugin.create, context)

    assert check("checked").only("passed", "the interruption queue").found == "checked"
    assert "Check --interruption-queue" in check("missing").only("failed").found


def replies(autoscaling, ec2, image):
    """What a short script sees of an account, without what differs from run to run."""
    ec2.create_launch_template(
        LaunchTemplateName="compared", LaunchTemplateData={"InstanceType": "m5.xlarge", "ImageId": image}
    )
    autoscaling.create_auto_scaling_group(
        AutoScalingGroupName="compared",
        MinSize=1,
        MaxSize=5,
        AvailabilityZones=["us-east-1a"],
        LaunchTemplate={"LaunchTemplateName": "compared", "Version": "1"},
    )
    (group,) = autoscaling.describe_auto_scaling_groups(AutoScalingGroupNames=["compared"])[
        "AutoScalingGroups"
    ]
    (instance,) = group["Instances"]
    (reservation,) = ec2.describe_instances(InstanceIds=[instance["InstanceId"]])["Reservations"]
    refusals = []
    for call, parameters in (
        (ec2.describe_instances, {"InstanceIds": ["i-0123456789abcdef0"]}),
        (ec2.describe_images, {"DryRun": True}),
    ):
        with pytest.raises(ClientError) as raised:
            call(**parameters)
        refusals.append(raised.value.response["Error"]["Code"])
    del instance["InstanceId"], instance["LaunchTemplate"]["LaunchTemplateId"]
    return sorted(group), instance, reservation["Instances"][0]["InstanceType"], refusals


def test_our_mock_answers_as_moto_does(moto):
    image = moto.images["amd64"]
    with closing(plugin.mock(VirtualClock())) as mock:
        ours = replies(mock.client("autoscaling"), mock.client("ec2"), image)

    assert ours == replies(moto.autoscaling, moto.ec2, image)
