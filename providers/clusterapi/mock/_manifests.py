"""The objects that the mock writes, shaped as the real controllers and the AWS providers shape them."""

from collections.abc import Mapping

from nodegroups import LaunchFailure
from nodegroups.testing import GroupSpec
from providers.clusterapi._api import CAPACITY, MACHINE_API, Api
from providers.clusterapi._objects import MACHINE_DEPLOYMENT, MACHINE_POOL, Json

GROUP_LABEL = "nodegroups/mock-group"
CLUSTER_NAME = "mock"
INFRASTRUCTURE = Api("infrastructure.cluster.x-k8s.io", "v1beta2")
INFRASTRUCTURE_MACHINE = "MockMachine"

_NO_CAPACITY = "InsufficientInstanceCapacity: We currently do not have sufficient capacity in this zone."
_NO_QUOTA = "You have requested more vCPU capacity than your current vCPU limit of 32 allows."


def scalable(api: Api, kind: str, spec: GroupSpec, node_labels: Mapping[str, str]) -> Json:
    """The MachineSet, MachineDeployment or MachinePool of a group."""
    labels, own = dict(node_labels), {GROUP_LABEL: spec.name}
    annotations = {api.min_key: str(spec.min_size), api.max_key: str(spec.max_size)}
    if spec.price is not None:
        annotations["nodegroups/hourly-price"] = str(spec.price)
    if spec.devices:
        annotations["nodegroups/devices"] = spec.devices
    machine: Json = {}
    if api.is_machine_api:
        capacity = {"vCPU": spec.cpu, "memoryMb": spec.memory_gib * 1024, "GPU": spec.gpus}
        annotations |= {f"{MACHINE_API}/{key}": str(amount) for key, amount in capacity.items()}
        annotations[CAPACITY + "labels"] = f"kubernetes.io/arch={labels.pop('kubernetes.io/arch')}"
        taints = [{"key": t.key, "value": t.value, "effect": t.effect} for t in spec.taints]
        machine = {"metadata": {"labels": labels}, "taints": taints}
    else:
        declared = {
            "cpu": spec.cpu,
            "memory": f"{spec.memory_gib}Gi",
            "gpu-count": spec.gpus,
            "gpu-type": spec.gpus and "nvidia.com/gpu",
            "labels": ",".join(f"{key}={value}" for key, value in labels.items()),
            "taints": ",".join(map(str, spec.taints)),
        }
        annotations |= {CAPACITY + key: str(value) for key, value in declared.items() if value}
    strategy = {"strategy": {"type": "OnDelete"}}
    rollout = {"rollout": strategy} if api.version == "v1beta2" else strategy
    return {
        "apiVersion": str(api),
        "kind": kind,
        "metadata": {"name": spec.name, "labels": own, "annotations": annotations},
        "spec": {
            "replicas": spec.size,
            "template": {"metadata": {"labels": own}, "spec": machine | launch_spec(api, 1)},
            **(rollout if kind == MACHINE_DEPLOYMENT else {}),
            **({} if api.is_machine_api else {"clusterName": CLUSTER_NAME}),
            **({} if kind == MACHINE_POOL else {"selector": {"matchLabels": own}}),
        },
    }


def launch_spec(api: Api, template_version: int) -> Json:
    """The part of a Machine's spec that differs from one version of its template to the next."""
    if not api.is_machine_api:
        return {"version": f"v1.34.{template_version}"}
    return {"providerSpec": {"value": {"iamInstanceProfile": {"id": f"worker-v{template_version}"}}}}


def infrastructure_ref(api: Api, kind: str, name: str) -> Json:
    where = (
        {"apiGroup": INFRASTRUCTURE.group}
        if api.version == "v1beta2"
        else {"apiVersion": str(INFRASTRUCTURE)}
    )
    return {**where, "kind": kind, "name": name}


def owned_by(owner: Json) -> list[Json]:
    identity = {key: owner["metadata"][key] for key in ("name", "uid")}
    return [{"apiVersion": owner["apiVersion"], "kind": owner["kind"], **identity, "controller": True}]


def failed_status(api: Api, failure: LaunchFailure) -> Json:
    """The status of a Machine whose launch failed. Most such launches are tried again without end."""
    if not api.is_machine_api:
        ready = infrastructure_status(failure)["conditions"][0]
        return {"phase": "Provisioning", "conditions": [ready | {"type": "InfrastructureReady"}]}
    if failure is LaunchFailure.OVER_QUOTA:  # a 4xx is terminal, and loses its code
        message = f"error launching instance: {_NO_QUOTA}"
        return {"phase": "Failed", "errorReason": "InvalidConfiguration", "errorMessage": message}
    message = f"error creating EC2 instance: {_NO_CAPACITY}"
    condition = _false("MachineCreation", "MachineCreationFailed", message)
    return {"phase": "Provisioning", "providerStatus": {"conditions": [condition]}}


def infrastructure_status(failure: LaunchFailure) -> Json:
    """The status of the infrastructure machine of a failed launch. Its summary drops the cloud's words."""
    cause = f"VcpuLimitExceeded: {_NO_QUOTA}" if failure is LaunchFailure.OVER_QUOTA else _NO_CAPACITY
    return {
        "conditions": [
            _false("Ready", "InstanceProvisionFailed", "0 of 2 completed"),
            _false("InstanceReady", "InstanceProvisionFailed", f"failed to run instance: {cause}"),
        ]
    }


def _false(kind: str, reason: str, message: str) -> Json:
    return {"type": kind, "status": "False", "reason": reason, "message": message}
