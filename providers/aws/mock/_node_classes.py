"""What a node class needs of the account: a cluster, a network, an identity and Amazon's public images."""

import json

from moto.ec2.models.amis import Ami
from werkzeug import Request, Response

from providers.aws._api import Json
from providers.aws.mock._state import AwsState

_KUBERNETES = "1.34"
_DISCOVERY = "karpenter.sh/discovery"
_ROLE, _PROFILE = "nodes", "nodes-profile"


def add_node_class(cloud: AwsState, cluster: str) -> Json:
    account = cloud.account
    ec2, tags = account.ec2, {_DISCOVERY: cluster}
    account.eks.create_cluster(cluster, f"arn:aws:iam::{account.id}:role/eks", {}, version=_KUBERNETES)
    subnets = [subnet for zone in "abc" for subnet in ec2.subnets[ec2.region_name + zone].values()]
    for each in (*subnets, ec2.create_security_group(f"{cluster}-nodes", "nodes", subnets[0].vpc_id)):
        each.add_tags(tags)
    account.instance_profiles[_PROFILE] = _ROLE
    account.parameters["/aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-x86_64"] = "ami-0"
    for arch in ("x86_64", "arm64"):
        for variant in ("standard", "nvidia", *(["neuron"] if arch == "x86_64" else ())):
            path = f"eks/optimized-ami/{_KUBERNETES}/amazon-linux-2023/{arch}/{variant}/recommended"
            _publish(cloud, path, f"amazon-eks-node-al2023-{arch}-{variant}-{_KUBERNETES}-v20260101", arch)
        for flavor in (f"aws-k8s-{_KUBERNETES}", f"aws-k8s-{_KUBERNETES}-nvidia"):
            _publish(
                cloud, f"bottlerocket/{flavor}/{arch}/latest", f"bottlerocket-{flavor}-{arch}-v1.50.0-0", arch
            )
    return {
        "apiVersion": "karpenter.k8s.aws/v1",
        "kind": "EC2NodeClass",
        "metadata": {"name": "default"},
        "spec": {
            "role": _ROLE,
            "amiSelectorTerms": [{"alias": "al2023@latest"}],
            "subnetSelectorTerms": [{"tags": tags}],
            "securityGroupSelectorTerms": [{"tags": tags}],
        },
        "status": {"instanceProfile": _PROFILE},
    }


def ssm(cloud: AwsState, request: Request) -> Response:
    """Systems Manager's GetParameter. Moto's takes seconds to load, and lacks the parameters of EKS."""
    action = f"ssm:{request.headers.get('X-Amz-Target', '').rpartition('.')[2]}"
    cloud.requests[action] += 1
    name = json.loads(request.data).get("Name")
    code = cloud.errors.get(action) or (action != "ssm:GetParameter" and "UnknownOperationException")
    if code or name not in cloud.account.parameters:
        return Response(json.dumps({"__type": code or "ParameterNotFound"}), 400)
    return Response(json.dumps({"Parameter": {"Name": name, "Value": cloud.account.parameters[name]}}))


def _publish(cloud: AwsState, path: str, name: str, architecture: str) -> None:
    ec2 = cloud.account.ec2
    image_id = cloud.account.parameters[f"/aws/service/{path}/image_id"] = f"ami-{len(ec2.amis):017x}"
    ec2.amis[image_id] = Ami(
        ec2,
        image_id,
        name=name,
        architecture=architecture,
        virtualization_type="hvm",
        owner_id="602401143452",
        owner_alias="amazon",
        boot_mode="uefi-preferred",
    )
