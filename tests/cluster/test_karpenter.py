"""Taking over from Karpenter and handing back, on a real API server and AWS's mock, with the chart's role.

The test plays Karpenter: it launches the machines, writes their objects, and renews the Lease.
"""

import time
from contextlib import closing, suppress

import pytest

from nodegroups import CloudError
from nodegroups._clock import SystemClock
from nodegroups.testing import GroupSpec
from nodegroups.testing._kubelets import Kubelets
from providers.aws import plugin
from tests.builders import taint
from tests.cluster.operated import LEASE, LEASES
from tests.cluster.running import Autoscaler
from tests.cluster.test_chart import FAST, apply, as_its_account, pod_of, render
from tests.cluster.workloads import NODES, define, exists, node_names, pods, running, stays, until, workload
from tests.karpenter.objects import FINALIZER, POOL, TYPE, node_claim, node_pool
from tests.offerings.scene import CAPACITY_TYPE, ZONE, requirement

POOLS, CLAIMS = "/apis/karpenter.sh/v1/nodepools", "/apis/karpenter.sh/v1/nodeclaims"
THEIR_LEASE = "karpenter-leader-election"
CLASS_TAG = "karpenter.k8s.aws/ec2nodeclass"


@pytest.fixture
def cloud():
    with closing(plugin.mock(SystemClock())) as mock:
        mock.add_group(GroupSpec("web", max_size=0, boot_time=0))
        mock.account.types_on_sale.add("m5.xlarge")
        yield mock


def launch_as_karpenter(cloud, count):
    ec2 = cloud.client("ec2")
    (template,) = ec2.describe_launch_templates()["LaunchTemplates"]
    subnet = next(s for s in ec2.describe_subnets()["Subnets"] if s["AvailabilityZone"].endswith("a"))
    tags = {POOL: "general", CLASS_TAG: "default", "eks:eks-cluster-name": "prod"}
    ec2.create_fleet(
        Type="instant",
        LaunchTemplateConfigs=[
            {
                "LaunchTemplateSpecification": {
                    "LaunchTemplateId": template["LaunchTemplateId"],
                    "Version": "1",
                },
                "Overrides": [{"InstanceType": "m5.xlarge", "SubnetId": subnet["SubnetId"]}],
            }
        ],
        TargetCapacitySpecification={"TotalTargetCapacity": count, "DefaultTargetCapacityType": "on-demand"},
        TagSpecifications=[
            {"ResourceType": "instance", "Tags": [{"Key": k, "Value": v} for k, v in tags.items()]}
        ],
    )


def claim(api, node):
    meta = node["metadata"]
    made = api.post(
        CLAIMS, node_claim(meta["name"], node["spec"]["providerID"], labels={ZONE: meta["labels"][ZONE]})
    )
    owner = {key: made[key] for key in ("apiVersion", "kind")} | {
        k: made["metadata"][k] for k in ("name", "uid")
    }
    changes = {"finalizers": [FINALIZER], "ownerReferences": [owner], "labels": {POOL: "general"}}
    api.patch(f"{NODES}/{meta['name']}", {"metadata": changes})


def instances(cloud):
    """By id, the keys of the tags of those that run."""
    found = (i for r in cloud.client("ec2").describe_instances()["Reservations"] for i in r["Instances"])
    return {i["InstanceId"]: {t["Key"] for t in i["Tags"]} for i in found if i["State"]["Name"] == "running"}


def test_it_waits_for_karpenter_adopts_its_nodes_and_yields_again(api, control_plane, cloud, tmp_path):
    def renew():
        api.patch(f"{LEASES}/{THEIR_LEASE}", {"spec": {"holderIdentity": f"karpenter_{time.time()}"}})

    def play():
        """The kubelets, and the node controller, which notices that one has fallen silent."""
        with suppress(CloudError):
            kubelets.sync()
            for name in set(node_names(api)) - {
                m.node_name for g in list(cloud.groups) for m in cloud.machines(g)
            }:
                api.patch(
                    f"{NODES}/{name}/status",
                    {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}},
                )
        time.sleep(0.4)

    for kind in ("NodePool", "NodeClaim"):
        define(api, "karpenter.sh", "v1", kind, scope="Cluster")
    # With spot allowed, consolidation would replace the adopted node.
    only = [requirement(TYPE, "In", "m5.xlarge"), requirement(CAPACITY_TYPE, "In", "on-demand")]
    given = node_pool(template={"requirements": only})
    api.post(POOLS, given)
    api.post(LEASES, {"metadata": {"name": THEIR_LEASE}, "spec": {"leaseDurationSeconds": 15}})
    kubelets = Kubelets(api, cloud, cloud.groups)
    launch_as_karpenter(cloud, 2)
    for group in cloud.groups.values():
        for member in group.members:
            member.boots_at = 0
    until(lambda: len(node_names(api)), 2, step=play)
    for node in api.items(NODES):
        claim(api, node)
    workload(api, "web", 1, cpu=3)
    until(lambda: running(api), 1, step=play)
    (before,) = pods(api)
    busy = before["spec"]["nodeName"]
    api.patch(f"{NODES}/{busy}", {"spec": {"taints": [taint("karpenter.sh/disrupted")]}})

    flags = FAST | {
        "karpenter-node-pools": True,
        "cluster-name": "prod",
        "consolidation-validation-time": "1s",
    }
    flags |= {"node-group-auto-discovery": cloud.context().discovery[0], "scan-interval": "2s"}
    objects = render(replicas=0, cloudProvider="aws", extraArgs=flags)
    apply(api, objects)
    env = cloud.context().env | {"KUBECONFIG": str(as_its_account(api, control_plane, objects, tmp_path))}
    with Autoscaler(*pod_of(objects)["containers"][0]["args"], env=env) as loop:
        until(lambda: "standing by until Karpenter" in loop.log)
        stays(lambda: exists(api, LEASE), False, seconds=2, step=renew)

        until(lambda: node_names(api), [busy], seconds=120, step=play)
        until(lambda: [each["metadata"]["name"] for each in api.items(CLAIMS)], [busy])
        assert not api.get(f"{NODES}/{busy}")["spec"].get("taints")
        assert [each["metadata"]["uid"] for each in pods(api)] == [before["metadata"]["uid"]]

        theirs = instances(cloud)
        workload(api, "more", 1, cpu=3, nodeSelector={POOL: "general"})
        until(lambda: running(api), 2, step=play)
        (ours,) = (tags for name, tags in instances(cloud).items() if name not in theirs)
        assert CLASS_TAG not in ours, "Karpenter would terminate it"

        renew()
        assert loop.process.wait(30) == 1
        assert "Karpenter may have started again" in loop.log
        assert "forbidden" not in loop.log.lower()
    assert not kubelets.casualties
