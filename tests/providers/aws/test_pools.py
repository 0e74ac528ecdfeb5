"""Offerings of an Auto Scaling group, and the instances that fleets launch for them."""

from dataclasses import replace

import pytest

from nodegroups import (
    Conflict,
    Deletion,
    InstanceState,
    NodeIdentity,
    Origin,
    OutcomeUnknown,
    OutOfCapacity,
    Pattern,
    Refused,
)
from nodegroups.testing import Fault
from providers.aws.mock._account import IMAGES
from tests.providers.aws.builders import TAG, find, names

pytestmark = pytest.mark.slow

CLASS_TAG = "karpenter.k8s.aws/ec2nodeclass"
KARPENTER = "karpenter.k8s.aws/instance-"
RESERVATIONS = "ec2:DescribeCapacityReservations"


class Pool:
    """A provider with one pool, whose pattern is the group "web"."""

    def __init__(self, aws, adopted=(), **settings):
        self.aws, self.provider = aws, aws.create(**settings)
        self.provider.use_patterns([Pattern(pool="any", groups=["web"], adopted=adopted)])
        self.provider.refresh()

    @property
    def offerings(self):
        return self.provider.catalogue("any").offerings

    def offering(self, machine_type="c6i.large", kind="on-demand", zone="us-east-1a"):
        origins = ((each.origin, each) for each in self.offerings)
        return next(
            each
            for o, each in origins
            if (o.machine_type, o.capacity_type, o.zone) == (machine_type, kind, zone)
        )

    def group(self, *machine):
        origin = self.offering(*machine).origin
        self.provider.create_group(origin)
        return find(self.provider, origin.name)

    def later(self, seconds):
        self.aws.later(self.provider, seconds)


def subnet(aws, zone):
    return next(iter(aws.cloud.account.ec2.subnets[f"us-east-1{zone}"]))


def reservation(name, count, **fields):
    return {
        "CapacityReservationId": name,
        "InstanceType": "c6i.large",
        "AvailabilityZone": "us-east-1a",
        "InstancePlatform": "Linux/UNIX",
        "InstanceMatchCriteria": "open",
        "State": "active",
        "TotalInstanceCount": count,
    } | fields


def test_offerings_have_prices_and_karpenters_labels_in_each_zone_of_the_subnets(aws):
    declared = {"team": "shop", "node.kubernetes.io/lifecycle": "normal"}
    tags = {f"{TAG}label/{key}": value for key, value in declared.items()}
    tags |= {f"{TAG}resources/memory": "7Gi", "nodegroups/hourly-price": "9"}
    aws.asg(zones="ab", tags=tags, VPCZoneIdentifier=f"{subnet(aws, 'a')},{subnet(aws, 'b')}")
    aws.prices = True

    pool = Pool(aws)

    assert {each.origin.zone for each in pool.offerings} == {"us-east-1a", "us-east-1b"}
    spot = pool.offering("c6i.large", "spot", "us-east-1b")
    assert (pool.offering().price, spot.price, spot.template.capacity["memory"]) == (0.082, 0.0287, 4 * 2**30)
    assert declared.keys() & spot.template.labels.keys() == {"team"}
    assert {key.removeprefix(KARPENTER): value for key, value in spot.labels.items()} == {
        "category": "c",
        "generation": "6",
        "family": "c6i",
        "size": "large",
        "capability-flex": "false",
        "cpu": "2",
        "cpu-manufacturer": "intel",
        "cpu-sustained-clock-speed-mhz": "3500",
        "memory": "4096",
        "hypervisor": "nitro",
        "encryption-in-transit-supported": "true",
        "network-bandwidth": "781",
        "ebs-bandwidth": "10000",
        "tenancy": "default",
        "nodegroups/instance-family": "c6i",
        "topology.k8s.aws/zone-id": aws.cloud.account.ec2.get_subnet(subnet(aws, "b")).availability_zone_id,
    }
    assert (
        aws.cloud.requests["pricing:GetProducts"],
        aws.cloud.requests["ec2:DescribeSpotPriceHistory"],
    ) == (2, 1)


@pytest.mark.parametrize(
    ("own", "data", "families"),
    [
        ("m5.large", {}, {"c6i", "m6i", "r6i", "t3"}),
        ("m6g.large", {"arch": "arm64"}, {"c6g", "m6g"}),
        ("g4dn.xlarge", {}, {"g4dn", "g5"}),
        ("inf2.xlarge", {}, {"inf2"}),
        ("g4dn.12xlarge", {"NetworkInterfaces": [{"InterfaceType": "efa"}]}, {"g4dn"}),
    ],
)
def test_only_what_the_image_and_the_template_can_run_is_offered(aws, own, data, families):
    aws.asg(LaunchTemplate=aws.launch_template(own, **data))

    assert {each.labels[KARPENTER + "family"] for each in Pool(aws).offerings} == families


def test_a_pattern_that_fleets_cannot_use_is_refused_with_the_remedy(aws):
    obstacles = {
        "InstanceMarketOptions": {"MarketType": "spot"},
        "NetworkInterfaces": [{"SubnetId": "subnet-1"}],
        "CpuOptions": {"CoreCount": 1},
        "Placement": {"Tenancy": "dedicated"},
        "DisableApiTermination": True,
        "TagSpecifications": [{"ResourceType": "instance", "Tags": [{"Key": CLASS_TAG, "Value": "x"}]}],
    }
    for key, value in obstacles.items():
        aws.asg(key, LaunchTemplate=aws.launch_template("m5.large", **{key: value}))
    aws.autoscaling.create_launch_configuration(
        LaunchConfigurationName="old", ImageId=aws.image(), InstanceType="c5.xlarge"
    )
    aws.asg("old", LaunchConfigurationName="old")
    aws.eks_group("managed")
    provider = aws.create()
    provider.use_patterns([Pattern(pool="any", groups=["*"])])

    provider.refresh()

    catalogue = provider.catalogue("any")
    assert (catalogue.offerings, len(catalogue.problems)) == ([], 8)
    assert all("which may have a maximum of 0." in problem for problem in catalogue.problems)


def test_a_machine_has_the_propagated_tags_but_never_karpenters_class_tag(aws):
    aws.asg(MixedInstancesPolicy=aws.mixed("m5.large", "g4dn.xlarge"))
    given = {
        "kubernetes.io/cluster/prod": True,
        "private": False,
        CLASS_TAG: True,
        "nodegroups/hourly-price": True,
    }
    tag = {"ResourceId": "web", "ResourceType": "auto-scaling-group", "Value": "1"}
    aws.autoscaling.create_or_update_tags(
        Tags=[tag | {"Key": k, "PropagateAtLaunch": v} for k, v in given.items()]
    )
    pool = Pool(aws)

    pool.group("c6i.large", "spot").increase_size(1)

    (instance,) = (each.fields for each in aws.cloud.fleet_instances.values())
    keys = {tag["Key"] for tag in instance["Tags"]} - pool.offering().origin.tags().keys()
    assert (keys, instance["InstanceLifecycle"]) == ({"kubernetes.io/cluster/prod"}, "spot")


def test_only_what_reaches_a_machine_makes_it_drift(aws):
    template = aws.launch_template("m5.large") | {"Version": "$Latest"}
    aws.asg(LaunchTemplate=template, VPCZoneIdentifier=subnet(aws, "a"))
    pool = Pool(aws)
    group, origin = pool.group(), pool.offering().origin
    group.increase_size(1)
    versions = aws.cloud.account.ec2.get_launch_template_by_name(template["LaunchTemplateName"])

    versions.create_version({"ImageId": IMAGES["amd64"], "InstanceType": "m5.xlarge"}, "")
    aws.cloud.settings("web").vpc_zone_identifier += f",{subnet(aws, 'b')}"
    aws.cloud.listings.clear()
    pool.later(300)
    pool.later(1)
    assert (pool.offering().origin, group.instances()[0].drift) == (origin, None)

    aws.cloud.settings("web").vpc_zone_identifier = subnet(aws, "b")
    aws.cloud.listings.clear()
    pool.later(300)
    pool.later(1)
    assert "which web no longer uses" in group.instances()[0].drift

    versions.create_version({"ImageId": aws.image(), "InstanceType": "m5.xlarge"}, "")
    with pytest.raises(Conflict, match="web has changed"):
        pool.group("c6i.large", "spot", "us-east-1b")


def test_a_partial_delivery_is_reported_until_it_is_withdrawn(aws):
    aws.asg()
    pool, aws.cloud.stock = Pool(aws), {"c6i.large": 2}
    group = pool.group()

    group.increase_size(5)
    pool.later(1)
    assert (group.target_size(), len(group.instances()), group.status().launch_error.kind) == (
        5,
        2,
        "out-of-capacity",
    )

    group.decrease_target_size(3)
    pool.later(1)
    assert (group.target_size(), group.status().launch_error) == (2, None)


def test_a_like_order_launches_again_after_a_stock_out_and_after_a_deletion(aws):
    aws.asg()
    pool, aws.cloud.stock = Pool(aws), {"c6i.large": 0}
    group = pool.group()
    with pytest.raises(OutOfCapacity):
        group.increase_size(1)
    aws.cloud.stock.clear()

    group.increase_size(1)
    group.delete_nodes(aws.machines(group.id))
    Pool(aws).group().increase_size(1)
    assert len(aws.machines(group.id)) == 1


@pytest.mark.parametrize("restarts", [False, True])
def test_an_order_whose_reply_was_lost_launches_once_though_ec2_does_not_list_it_yet(aws, restarts):
    aws.asg()
    aws.clock.sleep(-aws.clock.now() % 300 + (0 if restarts else 290))
    pool, aws.cloud.listing_lag = Pool(aws), 100
    aws.cloud.inject(Fault.LOST_REPLY)
    with pytest.raises(OutcomeUnknown):
        pool.group().increase_size(2, expected=0)
    pool.later(70)

    pool = Pool(aws) if restarts else pool
    group = pool.group()
    group.increase_size(2, expected=0)

    pool.later(1)
    assert [each.id for each in group.instances()] == aws.machines(group.id)
    assert (group.target_size(), aws.cloud.requests["ec2:CreateFleet"]) == (2, 2)


def test_an_order_that_is_repeated_goes_to_the_same_subnet_though_another_has_more_room_now(aws):
    ec2, first = aws.cloud.account.ec2, subnet(aws, "a")
    second = ec2.create_subnet(ec2.get_subnet(first).vpc_id, "172.31.128.0/24", "us-east-1a")
    aws.asg(VPCZoneIdentifier=f"{first},{second.id}")
    pool, aws.cloud.listing_lag = Pool(aws), 100
    aws.cloud.inject(Fault.LOST_REPLY)
    with pytest.raises(OutcomeUnknown):
        pool.group().increase_size(1, expected=0)
    roomy = ec2.create_subnet(second.vpc_id, "172.31.192.0/18", "us-east-1a")
    aws.cloud.settings("web").vpc_zone_identifier += f",{roomy.id}"
    aws.cloud.listings.clear()
    pool.later(70)

    pool.group().increase_size(1, expected=0)

    assert len(aws.cloud.fleet_instances) == 1


def test_a_machine_that_ec2_gives_up_is_a_launch_error_and_one_that_is_taken_back_is_not(aws):
    aws.asg()
    pool = Pool(aws)
    group = pool.group("c6i.large", "spot")
    group.increase_size(3)
    codes = ("Client.InvalidKMSKey.InvalidState", "Server.SpotInstanceTermination")

    for machine, code in zip(aws.machines(group.id), codes, strict=False):
        aws.cloud.fleet_instances[machine].fields["StateReason"] = {"Code": code}
        aws.cloud.preempt(machine)
    pool.later(61)

    assert (group.target_size(), group.status().launch_error.code) == (2, "InvalidKMSKey.InvalidState")


def test_a_protected_machine_holds_up_no_other_deletion(aws):
    aws.asg()
    group = Pool(aws).group()
    group.increase_size(3)
    first, protected, last = aws.machines(group.id)
    aws.cloud.fleet_instances[protected].is_protected = True

    outcomes = group.delete_nodes([first, protected, last])

    assert isinstance(outcomes.pop(protected), Refused)
    assert (set(outcomes.values()), aws.machines(group.id)) == ({Deletion.ACCEPTED}, [protected])


def test_an_open_reservation_is_an_offering_that_buys_no_more_than_it_holds(aws):
    aws.asg()
    aws.cloud.reservations = [
        reservation("cr-open", 2),
        reservation("cr-targeted", 5, InstanceMatchCriteria="targeted"),
        reservation("cr-windows", 5, InstancePlatform="Windows", InstanceType="m6i.large"),
        reservation("cr-block", 5, ReservationType="capacity-block", InstanceType="r6i.large"),
    ]
    pool = Pool(aws)
    group = pool.group("c6i.large", "reserved")

    group.increase_size(3)
    pool.later(300)

    assert [(e.origin.reservation, e.limit) for e in pool.offerings if e.origin.reservation] == [
        ("cr-open", 2)
    ]
    assert (len(aws.machines(group.id)), group.status().launch_error.code) == (
        2,
        "ReservationCapacityExceeded",
    )


def test_the_reads_for_pools_fail_alone_and_are_not_made_without_one(aws):
    aws.asg(size=1)
    aws.open()
    assert not aws.cloud.requests.keys() & {RESERVATIONS, "ec2:DescribeInstances", "ec2:DescribeSubnets"}
    aws.cloud.errors[RESERVATIONS] = "UnauthorizedOperation"
    pool = Pool(aws)
    group = pool.group()
    group.increase_size(1)
    pool.later(1)

    aws.cloud.errors["ec2:DescribeInstances"] = "UnauthorizedOperation"
    pool.later(100)

    assert (find(pool.provider).target_size(), len(group.instances()), len(pool.provider.warnings())) == (
        1,
        1,
        2,
    )
    with pytest.raises(Exception, match="Allow ec2:DescribeInstances"):
        group.target_size()


def launch_by_hand(aws, tags, kind="on-demand"):
    template = aws.launch_template() | {"Version": "1"}
    override = {"InstanceType": "m6i.large", "SubnetId": subnet(aws, "b")}
    reply = aws.ec2.create_fleet(
        Type="instant",
        LaunchTemplateConfigs=[{"LaunchTemplateSpecification": template, "Overrides": [override]}],
        TargetCapacitySpecification={"TotalTargetCapacity": 1, "DefaultTargetCapacityType": kind},
        TagSpecifications=[
            {"ResourceType": "instance", "Tags": [{"Key": k, "Value": v} for k, v in tags.items()]}
        ],
    )
    return reply["Instances"][0]["InstanceIds"][0]


def test_instances_of_another_cluster_or_with_a_changed_mark_are_left_alone(aws):
    aws.asg()
    ours = Origin(cluster="prod", pool="any", pattern="deleted", machine_type="m6i.large", zone="us-east-1b")
    for tags in (ours.tags(), replace(ours, cluster="test").tags(), ours.tags() | {Origin.NAME_TAG: "copy"}):
        launch_by_hand(aws, tags)

    assert names(Pool(aws, cluster_name="prod").provider) == [ours.name, "web"]


def test_adopted_instances_are_grouped_and_deleted_and_their_groups_never_grow(aws):
    (in_group,) = aws.asg(size=1)
    spot, on_demand, _ = (launch_by_hand(aws, {CLASS_TAG: "x"}, k) for k in ("spot", "on-demand", "spot"))
    adopted = {f"aws:///us-east-1b/{each}" for each in (spot, on_demand, in_group, "i-0123456789abcdef0")}
    pool = Pool(aws, adopted)
    groups = {
        origin.capacity_type: find(pool.provider, i) for i, origin in pool.provider.created_groups().items()
    }

    assert {kind: [i.id for i in each.instances()] for kind, each in groups.items()} == {
        "spot": [spot],
        "on-demand": [on_demand],
    }
    assert pool.provider.node_is_spot(NodeIdentity(name="n", provider_id=f"aws:///us-east-1b/{spot}"))
    with pytest.raises(Refused, match="another autoscaler"):
        groups["spot"].increase_size(1)
    assert groups["spot"].delete_nodes([spot]) == {spot: Deletion.ACCEPTED}
    assert groups["spot"].instances()[0].state is InstanceState.DELETING
    pool.later(100)
    pool.provider.delete_group(groups["spot"].id)
    pool.later(1)
    assert list(pool.provider.created_groups()) == [groups["on-demand"].id]


def test_an_adopted_machine_counts_as_reserved_only_while_it_is_in_its_reservation(aws):
    aws.asg()
    machine = launch_by_hand(aws, {CLASS_TAG: "x"})
    fields = aws.cloud.fleet_instances[machine].fields
    target = {"CapacityReservationId": "cr-1"}
    fields["CapacityReservationSpecification"] = {"CapacityReservationTarget": target}

    for held, expected in (("cr-1", "reserved"), (None, "on-demand")):
        fields["CapacityReservationId"] = held
        (origin,) = Pool(aws, {f"aws:///z/{machine}"}).provider.created_groups().values()
        assert origin.capacity_type == expected


def test_a_pool_adopts_without_a_cluster_name_though_its_node_class_is_unknown(aws):
    aws.asg()
    machine, provider = launch_by_hand(aws, {CLASS_TAG: "x"}), aws.create()
    node_class = {"kind": "AKSNodeClass", "metadata": {"name": "default"}}
    provider.use_patterns([Pattern(pool="any", node_class=node_class, adopted={f"aws:///z/{machine}"})])

    provider.refresh()

    assert [origin.pattern for origin in provider.created_groups().values()] == ["AKSNodeClass/default"]
    assert "AWS cannot launch from" in provider.catalogue("any").problems[0]
