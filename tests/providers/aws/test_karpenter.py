"""NodePools with an EC2NodeClass through the whole loop, on the mock."""

import json
from dataclasses import replace

import pytest

from autoscaler.sandbox import manifests
from autoscaler.sandbox.sandbox import Sandbox
from nodegroups.testing import Fault
from tests.builders import MINUTE, settings, taint
from tests.karpenter.objects import EC2_CLASS, ON_DEMAND, POOL, node_claim, node_pool
from tests.providers.aws.test_node_classes import STANDARD
from tests.providers.aws.test_pools import CLASS_TAG, subnet

pytestmark = pytest.mark.slow

UNREGISTERED = taint("karpenter.sh/unregistered", effect="NoExecute")


class Cluster(Sandbox):
    """With one NodePool, whose class is the mock's."""

    def __init__(self, aws, **template):
        self.aws, self.node_class = aws, aws.cloud.add_node_class("prod")
        flags = settings(karpenter_node_pools=True, expander=("price",), scan_interval=60)
        super().__init__(aws.cloud, aws.clock, flags, print)
        aws.cloud.account.types_on_sale = {"m5.large", "m5.xlarge"}
        given = {
            "discovery": [],
            "cluster_name": "prod",
            "node_classes": True,
            "flags": {"aws-prices": False},
        }
        context = replace(aws.cloud.context(), **given)
        aws.cloud.context = lambda: context
        template |= {"nodeClassRef": EC2_CLASS, "requirements": [ON_DEMAND]}
        self.api.put(node_pool(pattern=None, template=template, disruption={"consolidateAfter": "Never"}))
        self.edit_class()

    def edit_class(self, **spec):
        self.api.put(self.node_class | {"spec": self.node_class["spec"] | spec})

    def add_pod(self, **spec):
        self.api.put(manifests.replica_set("web", 1, manifests.pod_template("web", "1", "1Gi", **spec)))

    def launch_as_karpenter(self, cluster="prod"):
        aws = self.aws
        (group,) = aws.ec2.describe_security_groups(GroupNames=["prod-nodes"])["SecurityGroups"]
        image, interface = aws.cloud.account.parameters[STANDARD], {"Groups": [group["GroupId"]]}
        template = aws.launch_template(ImageId=image, NetworkInterfaces=[interface]) | {"Version": "1"}
        override = {"InstanceType": "m5.large", "SubnetId": subnet(aws, "a")}
        tags = {POOL: "general", CLASS_TAG: "default", "eks:eks-cluster-name": cluster}
        reply = aws.ec2.create_fleet(
            Type="instant",
            LaunchTemplateConfigs=[{"LaunchTemplateSpecification": template, "Overrides": [override]}],
            TargetCapacitySpecification={"TotalTargetCapacity": 1, "DefaultTargetCapacityType": "on-demand"},
            TagSpecifications=[
                {"ResourceType": "instance", "Tags": [{"Key": k, "Value": v} for k, v in tags.items()]}
            ],
        )
        (machine,) = reply["Instances"][0]["InstanceIds"]
        self.api.put(node_claim("theirs", f"aws:///us-east-1a/{machine}", nodeClassRef=EC2_CLASS))
        return machine

    def adopt(self):
        """A machine of Karpenter's, whose node has a pod."""
        machine = self.launch_as_karpenter()
        group_id = self.cloud.fleet_instances[machine].group_id
        self.group_names[group_id] = group_id
        self.clock.sleep(5 * MINUTE)
        self.add_pod()
        return machine

    @property
    def machines(self):
        return [each.id for group_id in list(self.cloud.groups) for each in self.cloud.machines(group_id)]

    @property
    def harm(self):
        return [*self.kubelets.casualties, *self.api.truth.unbound]


def new_image(cluster):
    cluster.cloud.account.parameters[STANDARD] = cluster.aws.image()


def editing(**spec):
    return lambda cluster: cluster.edit_class(**spec)


def other_subnet(cluster):
    cluster.edit_class(subnetSelectorTerms=[{"id": subnet(cluster.aws, "b")}])


@pytest.mark.parametrize(
    ("change", "stays"),
    [
        pytest.param(
            editing(securityGroupSelectorTerms=[{"name": "prod-nodes"}]), True, id="the same groups"
        ),
        pytest.param(editing(securityGroupSelectorTerms=[{"name": "default"}]), False, id="other groups"),
        pytest.param(editing(userData="#!/bin/sh"), False, id="user data"),
        pytest.param(editing(context="x", userData="#!/bin/sh"), True, id="a class that is refused"),
        pytest.param(new_image, False, id="a new image"),
        pytest.param(other_subnet, False, id="another subnet"),
    ],
)
def test_an_adopted_node_drifts_with_its_class_though_that_changed_during_a_restart(aws, change, stays):
    cluster = Cluster(aws)
    theirs = cluster.adopt()
    cluster.run(MINUTE)
    assert not any(group.drifted for group in cluster.loop.fleet.groups.values())

    cluster.crash()
    change(cluster)
    cluster.run(6 * MINUTE)

    (machine,) = cluster.machines
    assert (machine == theirs, cluster.harm) == (stays, [])


def test_a_claim_that_was_restored_from_another_cluster_costs_that_one_no_machine(aws):
    cluster = Cluster(aws)
    theirs = cluster.launch_as_karpenter(cluster="staging")

    cluster.run(20 * MINUTE)

    assert cluster.machines == [theirs]


def test_custom_user_data_may_leave_the_pools_taints_to_whoever_finishes_the_registration(aws):
    kubelet = {
        "flags": ["--node-labels=a=b"],
        "config": {"registerWithTaints": [UNREGISTERED], "maxPods": 29},
    }
    cluster = Cluster(aws, taints=[taint("shop")])
    user_data = "MIME-Version: 1.0\n\n" + json.dumps({"spec": {"kubelet": kubelet}})
    cluster.edit_class(amiFamily="Custom", userData=user_data)
    cluster.add_pod(tolerations=[{"key": "shop", "operator": "Exists"}], nodeSelector={POOL: "general"})

    cluster.run(4 * MINUTE)

    (node,) = cluster.api.truth.nodes.values()
    assert ({each.key for each in node.taints}, cluster.harm) == ({"shop"}, [])
    assert "karpenter.sh/registered" not in node.labels


def test_a_restart_in_the_next_five_minutes_buys_no_second_machine_for_an_order_that_is_not_listed(aws):
    aws.clock.sleep(-aws.clock.now() % 300 + 290)
    cluster, aws.cloud.listing_lag = Cluster(aws), 100
    aws.cloud.inject(Fault.LOST_REPLY)
    cluster.add_pod()
    cluster.run(15)
    assert len(aws.cloud.fleet_instances) == 1

    cluster.crash()
    cluster.run(5 * MINUTE)

    assert (len(aws.cloud.fleet_instances), cluster.harm) == (1, [])


def test_a_claim_that_is_being_deleted_outlasts_a_listing_that_fails(aws):
    cluster = Cluster(aws)
    cluster.launch_as_karpenter()
    deleted = {"deletionTimestamp": "2024-01-01T00:00:00Z"}
    cluster.api.edit("NodeClaim", "theirs", lambda claim: claim["metadata"].update(deleted))
    aws.cloud.errors["ec2:DescribeInstances"] = "RequestLimitExceeded"

    cluster.run(MINUTE)

    assert "theirs" in cluster.api.objects["NodeClaim"], "nothing else tells of its machine"
