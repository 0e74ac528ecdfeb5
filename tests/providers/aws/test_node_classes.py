"""Pools whose pattern is an EC2NodeClass: their offerings, machines and launch templates."""

import base64
import email
import json
import tomllib
from dataclasses import replace
from datetime import UTC, datetime
from fractions import Fraction

import pytest

from nodegroups import Pattern, Refused, Taint, Verdict
from tests.providers.aws.builders import find, names
from tests.providers.aws.test_pools import CLASS_TAG, reservation

pytestmark = pytest.mark.slow

MIB, GIB = 2**20, 2**30
DISK = "ephemeral-storage"
BOTTLEROCKET = {"amiSelectorTerms": [{"alias": "bottlerocket@latest"}]}
TAINT, STARTUP = Taint("team", "shop"), Taint("cni", effect="NoExecute")
STANDARD = "/aws/service/eks/optimized-ami/1.34/amazon-linux-2023/x86_64/standard/recommended/image_id"
TYPES = {"m5.large", "m5d.large", "m6g.large", "g4dn.xlarge", "g4ad.xlarge", "inf2.xlarge", "a1.large"}


class Pool:
    """A provider with no group, and one pool whose class is the mock's as `use` changes it."""

    def __init__(self, aws):
        self.aws, self.manifest = aws, aws.cloud.add_node_class("prod")
        aws.cloud.account.types_on_sale = set(TYPES)
        self.restart()

    def restart(self, cluster="prod"):
        self.provider = self.aws.create(discovery=[], cluster_name=cluster, node_classes=True)

    def use(self, taints=(), **spec):
        pattern = Pattern(
            pool="general",
            node_class=self.manifest | {"spec": self.manifest["spec"] | spec},
            labels={"team": "shop", "node-role.kubernetes.io/worker": "", CLASS_TAG: "default"},
            taints=taints[:1],
            startup_taints=taints[1:],
        )
        self.provider.use_patterns([pattern])
        self.provider.refresh()
        return self

    @property
    def catalogue(self):
        return self.provider.catalogue("general")

    def offering(self, machine_type="m5.large", kind="on-demand"):
        wanted = machine_type, kind, "us-east-1a"
        by_machine = {
            (o.origin.machine_type, o.origin.capacity_type, o.origin.zone): o
            for o in self.catalogue.offerings
        }
        return by_machine[wanted]

    def launch(self, *machine, labels=()):
        origin = replace(self.offering(*machine).origin, labels=labels)
        self.provider.create_group(origin)
        self.group = find(self.provider, origin.name)
        self.group.increase_size(1)
        versions = self.aws.ec2.describe_launch_template_versions(LaunchTemplateName=origin.name)
        return versions["LaunchTemplateVersions"][0]["LaunchTemplateData"]

    def user_data(self):
        return base64.b64decode(self.launch()["UserData"]).decode()

    def image_name(self, machine_type):
        return self.aws.cloud.account.ec2.amis[self.launch(machine_type)["ImageId"]].name


@pytest.fixture
def pool(aws):
    return Pool(aws)


def tags(described):
    return {tag["Key"]: tag["Value"] for tag in described["Tags"]}


@pytest.mark.parametrize("family", [{}, BOTTLEROCKET], ids=["AL2023", "Bottlerocket"])
def test_a_machine_joins_as_promised_and_karpenters_policy_allows_it_but_karpenter_leaves_it(
    aws, pool, family
):
    data = pool.use([TAINT, STARTUP], tags={"cost": "shop"}, **family).launch(
        "m5.large", "spot", labels=(("x", "y"),)
    )

    (machine,), promised = aws.cloud.machines(pool.group.id), pool.offering("m5.large", "spot").template
    assert set(machine.node.taints) == set(promised.taints) == {TAINT, STARTUP}
    assert (
        machine.node.labels.items()
        >= (promised.labels | {"x": "y", "karpenter.sh/capacity-type": "spot"}).items()
    )
    assert not machine.node.labels.keys() & {CLASS_TAG, "node-role.kubernetes.io/worker"}
    assert [machine.node.capacity[key] for key in ("pods", DISK)] == [29, 20 * GIB]
    (instance,) = aws.ec2.describe_instances()["Reservations"][0]["Instances"]
    (template,) = aws.ec2.describe_launch_templates()["LaunchTemplates"]
    demanded = {
        "karpenter.sh/nodepool": "general",
        "eks:eks-cluster-name": "prod",
        "kubernetes.io/cluster/prod": "owned",
    }
    for each in (instance, template, *data["TagSpecifications"]):
        assert tags(each).items() >= (demanded | {"cost": "shop"}).items()
        assert CLASS_TAG not in tags(each)
    assert {each["ResourceType"] for each in data["TagSpecifications"]} >= {
        "network-interface",
        "spot-instances-request",
    }
    assert data["IamInstanceProfile"] == {"Name": "nodes-profile"}
    assert [data["MetadataOptions"][key] for key in ("HttpTokens", "HttpPutResponseHopLimit")] == [
        "required",
        1,
    ]
    assert not [action for action in aws.cloud.requests if action.startswith("autoscaling:")]


def test_nodes_have_karpenters_shapes(pool):
    disk = {"deviceName": "/dev/xvda", "ebs": {"volumeSize": "100Gi"}}
    reserved = {"kubeReserved": {"cpu": "200m"}, "systemReserved": {"cpu": "100m", "memory": "100Mi"}}
    rows = [
        ({}, "m5.large", (1930, 6903, 29, 17 * GIB)),
        ({}, "m6g.large", (1930, 6844, 29, 17 * GIB)),
        ({"kubelet": {"maxPods": 110}}, "m5.large", (1930, 6903, 110, 17 * GIB)),
        ({"kubelet": {"maxPods": 110}, **BOTTLEROCKET}, "m5.large", (1930, 6012, 110, 17 * GIB)),
        ({"kubelet": {"podsPerCore": 4}}, "m5.large", (1930, 6903, 8, 17 * GIB)),
        ({"kubelet": {"podsPerCore": 4}, **BOTTLEROCKET}, "m5.large", (1930, 6903, 29, 17 * GIB)),
        ({"kubelet": reserved}, "m5.large", (1700, 6803, 29, 17 * GIB)),
        (
            {"kubelet": {"evictionHard": {"memory.available": "1Gi", "nodefs.available": "100%"}}},
            "m5.large",
            (1930, 5979, 29, 19 * GIB),
        ),
        ({"blockDeviceMappings": [disk]}, "m5.large", (1930, 6903, 29, 89 * GIB)),
        ({"blockDeviceMappings": [disk], **BOTTLEROCKET}, "m5.large", (1930, 6903, 29, 17 * GIB)),
        ({"instanceStorePolicy": "RAID0"}, "m5d.large", (1930, 6903, 29, 67_500_000_000 - GIB)),
    ]
    for spec, machine_type, (cpu, memory, pods, free_disk) in rows:
        expected = {"cpu": Fraction(cpu, 1000), "memory": memory * MIB, "pods": pods, DISK: free_disk}
        assert pool.use(**spec).offering(machine_type).template.allocatable == expected, spec


def test_an_alias_gives_each_type_the_image_of_its_architecture_and_accelerator(pool):
    offered = {each.origin.machine_type for each in pool.use().catalogue.offerings}

    assert TYPES - offered == {"g4ad.xlarge", "a1.large"}
    assert "arm64-standard" in pool.image_name("m6g.large")
    assert "x86_64-nvidia" in pool.image_name("g4dn.xlarge")
    assert "x86_64-neuron" in pool.image_name("inf2.xlarge")


def test_terms_give_the_newest_image_and_a_name_never_gives_a_strangers(aws, pool):
    def image(name, year, **attributes):
        return aws.image(name=name, creation_date=datetime(year, 1, 1, tzinfo=UTC), **attributes)

    old, _ = image("ours-old", 2020, tags={"tested": "yes"}), image("ours-new", 2021)
    image("ours-forged", 2022, owner_id="999999999999")
    aws.cloud.account.parameters["/images/tested"] = old
    rows = [
        ([{"name": "ours-*"}], "ours-new"),
        ([{"name": "ours-*", "owner": "999999999999"}], "ours-forged"),
        ([{"tags": {"tested": "*"}}], "ours-old"),
        ([{"ssmParameter": "/images/tested"}, {"ssmParameter": "/images/none"}], "ours-old"),
        ([{"id": old}, {"id": "ami-0123"}, {"name": "ours-new"}], "ours-new"),
    ]
    for terms, expected in rows:
        assert pool.use(amiFamily="AL2023", amiSelectorTerms=terms).image_name("m5.large") == expected


def test_what_cannot_be_launched_refuses_the_pool_by_name_and_quotes_no_user_data(aws, pool):
    custom = {"amiFamily": "Custom"}
    rows = [
        ({"placementGroupSelector": {"name": "a"}}, "spec.placementGroupSelector is not implemented"),
        ({"kubelet": {"reservedSystemCPUs": "0"}}, "spec.kubelet.reservedSystemCPUs is not implemented"),
        ({"kubelet": {"maxPods": "vcpus * 2"}}, "spec.kubelet.maxPods: Expected `int"),
        ({"kubelet": {"kubeReserved": {"cpu": "vcpus * 2"}}}, "spec.kubelet.kubeReserved.cpu"),
        ({"amiSelectorTerms": [{"alias": "windows2022@latest"}]}, "'windows2022' is not implemented"),
        ({"amiSelectorTerms": [{"id": "ami-1"}], "amiFamily": "AL2"}, "'AL2' is not implemented"),
        ({"amiSelectorTerms": [{"id": "ami-1"}]}, "spec.amiFamily is needed"),
        ({"amiSelectorTerms": [{"owner": "amazon"}]}, "spec.amiSelectorTerms[0] is empty"),
        ({"amiSelectorTerms": [{"alias": "al2023@v1"}]}, "spec.amiSelectorTerms select nothing"),
        ({"subnetSelectorTerms": [{"tags": {}}]}, "spec.subnetSelectorTerms[0] is empty"),
        ({"subnetSelectorTerms": [{"id": "subnet-1"}]}, "spec.subnetSelectorTerms select nothing"),
        ({"securityGroupSelectorTerms": [{"name": "x"}]}, "spec.securityGroupSelectorTerms select nothing"),
        ({"role": "edited-since"}, "is gone or lacks the role 'edited-since'"),
        ({"instanceProfile": "too"}, "either spec.role or spec.instanceProfile"),
        ({"tags": {CLASS_TAG: "default"}}, "spec.tags may not have"),
        ({"userData": "SECRET" * 3000}, "Shorten spec.userData"),
        ({"userData": ["SECRET"]}, "spec.userData: Expected `str`"),
        ({"userData": "Content-Type: multipart/mixed; boundary=a\n\nSECRET"}, "boundary is not found"),
        ({"userData": "[SECRET]\n[SECRET]\n", **BOTTLEROCKET}, "is not TOML (at line 2"),
        ({"userData": "settings = 'SECRET'", **BOTTLEROCKET}, "settings is not a table"),
        ({"userData": "SECRET", "taints": [TAINT], **custom}, "does not name the NodePool's taint team"),
    ]
    for spec, expected in rows:
        (problem,) = pool.use(**spec).catalogue.problems
        assert problem.startswith("EC2NodeClass/default: ")
        assert expected in problem
        assert "SECRET" not in problem
        assert not pool.catalogue.offerings
    for cluster, expected in (("", "Pass --cluster-name"), ("test", "EKS has no cluster 'test'")):
        pool.restart(cluster)
        assert expected in pool.use().catalogue.problems[0]
    assert not aws.cloud.created_parts()


def test_on_al2023_the_users_parts_come_first_as_they_were_written(pool):
    script, config = "#!/bin/bash\necho 'kind: NodeConfig é'\nFrom here\n", "kind: NodeConfig\nspec: {}\n"
    shell, node = "text/x-shellscript", "application/node.eks.aws"
    unclosed = (
        'MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary="//"\n\n'
        f"--//\nContent-Type: {node}\n\n{config}\n--//\nContent-Type: {shell}\n\n{script}\n--//\n"
    )
    rows = [
        (script, [(shell, script)]),
        (config, [(node, config)]),
        (unclosed, [(node, config), (shell, script)]),
        ("\ufeff" + unclosed.replace("\n", "\r\n"), [(node, config), (shell, script)]),
    ]
    for given, expected in rows:
        text = pool.use(
            userData=given, kubelet={"cpuCFSQuota": False}, instanceStorePolicy="RAID0"
        ).user_data()

        parts = email.message_from_bytes(text.encode()).get_payload()
        *theirs, own = ((part.get_content_type(), part.get_payload(decode=True).decode()) for part in parts)
        assert (theirs, own[0]) == (expected, node)
    spec = json.loads(own[1])["spec"]
    assert spec["cluster"].keys() == {"name", "apiServerEndpoint", "certificateAuthority", "cidr"}
    assert spec["kubelet"]["config"] == {"cpuCFSQuota": False, "maxPods": 29, "registerWithTaints": []}
    assert spec["instance"] == {"localStorage": {"strategy": "RAID0"}}


def test_on_bottlerocket_the_users_settings_stay_but_for_those_that_join_it(pool):
    given = r"""
        [settings]
        motd = "a \"b\"\n\u007f é 😀"
        kernel.sysctl."net.core.somaxconn" = "1"
        container-registry.mirrors = [{registry = "*", endpoint = ["https://mirror.example"]}]
        [settings.kubernetes]
        cluster-name = "other"
        memory-throttling-factor = 0.8
        node-labels = {team = "other", own = "kept"}
    """
    kubelet = {"imageGCLowThresholdPercent": 0, "cpuCFSQuota": False}

    text = pool.use(userData=given, kubelet=kubelet, instanceStorePolicy="RAID0", **BOTTLEROCKET).user_data()

    settings, theirs = (tomllib.loads(each)["settings"] for each in (text, given))
    kubernetes, commands = settings.pop("kubernetes"), settings.pop("bootstrap-commands")
    assert settings == {key: value for key, value in theirs.items() if key != "kubernetes"}
    assert kubernetes["node-labels"].items() >= {"team": "shop", "own": "kept"}.items()
    expected = {
        "cluster-name": "prod",
        "cluster-dns-ip": "172.20.0.10",
        "memory-throttling-factor": 0.8,
        "image-gc-low-threshold-percent": "0",
        "cpu-cfs-quota-enforced": False,
    }
    assert {key: kubernetes[key] for key in expected} == expected
    assert commands["000-mount-instance-storage"]["commands"][1] == ["apiclient", "ephemeral-storage", "bind"]


def test_in_an_ipv6_cluster_a_machine_has_such_an_address_and_its_dns_has_too(aws, pool):
    aws.cloud.account.eks.clusters["prod"].kubernetes_network_config = {"serviceIpv6Cidr": "fd30:1c53::/108"}

    data = pool.use(ipPrefixCount=1, **BOTTLEROCKET).launch()

    (interface,) = data["NetworkInterfaces"]
    assert interface.items() >= {"PrimaryIpv6": True, "Ipv6AddressCount": 1, "Ipv6PrefixCount": 1}.items()
    settings = tomllib.loads(base64.b64decode(data["UserData"]).decode())["settings"]
    assert settings["kubernetes"]["cluster-dns-ip"] == "fd30:1c53::a"


def test_custom_user_data_is_passed_on_as_it_is_and_needs_no_eks(aws, pool):
    given = "join --taint=team=shop:NoSchedule\r\n"
    pool.restart("self-managed")

    pool.use([TAINT], amiFamily="Custom", amiSelectorTerms=[{"id": aws.image()}], userData=given)

    assert pool.user_data() == given
    assert pool.offering().template.taints == (TAINT,)


def test_the_version_follows_what_reaches_a_machine_and_nothing_else(aws, pool):
    def versions(**spec):
        return [pool.use(**spec).offering(name).origin.version for name in ("m5.large", "m6g.large")]

    first = versions()
    same = [
        {"securityGroupSelectorTerms": [{"name": "prod-nodes"}]},
        {"subnetSelectorTerms": [{"tags": {"karpenter.sh/discovery": "*"}}]},
        {"role": None, "instanceProfile": "nodes-profile"},
        {"amiFamily": "AL2023", "metadataOptions": {"httpTokens": "required"}},
    ]
    other = [
        {"userData": "#!/bin/sh"},
        {"kubelet": {"maxPods": 20}},
        {"securityGroupSelectorTerms": [{"name": "default"}]},
        {"role": None, "instanceProfile": "other"},
        {"taints": [TAINT]},
    ]
    assert [spec for spec in same + other if versions(**spec) != first] == other
    aws.cloud.account.parameters[STANDARD] = aws.image()
    aws.clock.sleep(300)
    assert [new == old for new, old in zip(versions(), first, strict=True)] == [False, True]


def test_an_outage_of_a_lookup_changes_no_offering_and_stops_no_launch(aws, pool):
    before = pool.use().catalogue
    aws.cloud.errors["ssm:GetParameter"] = "ThrottlingException"

    for _ in range(3):
        aws.later(pool.provider, 300)

    assert pool.catalogue is before
    assert "node classes may be out of date: ssm:GetParameter" in "\n".join(pool.provider.warnings())
    assert pool.launch()


def test_a_template_left_by_a_kill_is_found_with_no_pool_and_deleted_but_a_copy_is_not(aws, pool):
    aws.cloud.errors["ec2:CreateFleet"] = "InvalidParameterValue"
    with pytest.raises(Refused):
        pool.use().launch()
    (template,) = aws.ec2.describe_launch_templates()["LaunchTemplates"]
    aws.cloud.account.ec2.create_launch_template("copy", "", {}, {"launch-template": tags(template)})

    for cluster, expected in (("other", []), ("prod", [template["LaunchTemplateName"]])):
        pool.restart(cluster)
        pool.provider.use_patterns([])
        pool.provider.refresh()
        assert list(pool.provider.created_groups()) == expected
    pool.provider.delete_group(template["LaunchTemplateName"])
    pool.provider.refresh()

    assert aws.cloud.created_parts() == ["launch template copy"]
    assert not names(pool.provider)


def test_a_template_is_reused_made_again_when_it_has_gone_and_deleted_with_its_group(aws, pool):
    pool.use().launch()
    pool.group.increase_size(1)
    assert aws.cloud.requests["ec2:CreateLaunchTemplate"] == 1
    aws.ec2.delete_launch_template(LaunchTemplateName=pool.group.id)

    pool.group.increase_size(1)

    machines = aws.cloud.machines(pool.group.id)
    assert len(machines) == 3
    pool.group.delete_nodes([each.id for each in machines])
    aws.later(pool.provider, 60)
    pool.provider.delete_group(pool.group.id)
    assert not aws.cloud.created_parts()


def test_a_template_of_the_same_name_without_the_mark_is_neither_used_nor_deleted(aws, pool):
    name = pool.use().offering().origin.name
    aws.cloud.account.ec2.create_launch_template(name, "", {}, {})

    with pytest.raises(Refused, match="is not ours"):
        pool.launch()
    pool.provider.delete_group(name)

    assert name in aws.cloud.account.ec2.launch_template_name_to_ids


def test_only_selected_reservations_are_offered_and_a_targeted_one_is_filled(aws, pool):
    ours = {"InstanceMatchCriteria": "targeted", "Tags": [{"Key": "for", "Value": "shop"}]}
    aws.cloud.reservations += [
        reservation("cr-theirs", 5, InstanceType="m5.large"),
        reservation("cr-ours", 2, InstanceType="m5.large", **ours),
    ]

    pool.use(capacityReservationSelectorTerms=[{"tags": {"for": "shop"}}]).launch("m5.large", "reserved")

    assert {each.origin.reservation for each in pool.catalogue.offerings} == {"", "cr-ours"}
    assert [each.fields["CapacityReservationId"] for each in aws.cloud.fleet_instances.values()] == [
        "cr-ours"
    ]


def test_doctor_names_each_permission_that_a_node_class_lacks(aws, pool):
    def failed():
        return {
            c.subject.removeprefix("permission for ")
            for c in pool.provider.run_checks()
            if c.verdict is Verdict.FAILED
        }

    pool.use()
    aws.cloud.errors["autoscaling:DescribeAutoScalingGroups"] = "AccessDenied"
    assert not failed()
    denied = {"eks:DescribeCluster", "iam:GetInstanceProfile", "ssm:GetParameter"}
    denied |= {f"ec2:{each}" for each in ("DescribeSecurityGroups", "DescribeLaunchTemplates")}
    denied |= {"ec2:CreateLaunchTemplate", "ec2:DeleteLaunchTemplate"}
    aws.cloud.errors |= dict.fromkeys(denied, "AccessDenied")

    assert failed() == denied
    assert not aws.cloud.created_parts()
