"""The messages of the `externalgrpc` and expander protocols, and the few of Kubernetes that they embed.

Only field numbers and types reach the wire, so the names are ours. Fields that we never use are left
out, and a parser skips them.
"""

from types import SimpleNamespace
from typing import Any

from google.protobuf import descriptor_pb2, message_factory

SERVICE = "clusterautoscaler.cloudprovider.v1.externalgrpc.CloudProvider"

# A type is a scalar or a message, `[T]` for a list, or `{T}` for a map with string keys.
_MESSAGES: dict[str, dict[str, tuple[int, str]]] = {
    "Empty": {},
    "GroupId": {"id": (1, "string")},
    "Group": {
        "id": (1, "string"),
        "min_size": (2, "int32"),
        "max_size": (3, "int32"),
        "debug": (4, "string"),
    },
    "Groups": {"groups": (1, "[Group]")},
    "NodeRef": {
        "provider_id": (1, "string"),
        "name": (2, "string"),
        "labels": (3, "{string}"),
        "annotations": (4, "{string}"),
    },
    "NodeQuery": {"node": (1, "NodeRef")},
    "NodeOwner": {"group": (1, "Group")},
    "GpuLabel": {"label": (1, "string")},
    "GpuTypes": {"types": (1, "{Empty}")},
    "TargetSize": {"size": (1, "int32")},
    "Resize": {"delta": (1, "int32"), "id": (2, "string")},
    "DeleteNodes": {"nodes": (1, "[NodeRef]"), "id": (2, "string")},
    "Instances": {"instances": (1, "[Instance]")},
    "Instance": {"id": (1, "string"), "status": (2, "InstanceStatus")},
    "InstanceStatus": {"state": (1, "int32"), "error": (2, "InstanceError")},
    "InstanceError": {"code": (1, "string"), "message": (2, "string"), "error_class": (3, "int32")},
    "Template": {"old_node": (1, "Node"), "node": (2, "Node")},
    "OptionsQuery": {"id": (1, "string"), "defaults": (2, "Options")},
    "OptionsReply": {"options": (1, "Options")},
    "Options": {
        "scale_down_utilization_threshold": (1, "double"),
        "scale_down_gpu_utilization_threshold": (2, "double"),
        "old_scale_down_unneeded_time": (3, "OldDuration"),
        "old_scale_down_unready_time": (4, "OldDuration"),
        "old_max_node_provision_time": (5, "OldDuration"),
        "zero_or_max_node_scaling": (6, "bool"),
        "ignore_daemonsets_utilization": (7, "bool"),
        "scale_down_unneeded_time": (8, "Duration"),
        "scale_down_unready_time": (9, "Duration"),
        "max_node_provision_time": (10, "Duration"),
    },
    "Duration": {"seconds": (1, "int64"), "nanos": (2, "int32")},
    "OldDuration": {"nanos": (1, "int64")},
    "Node": {"metadata": (1, "Metadata"), "spec": (2, "NodeSpec"), "status": (3, "NodeStatus")},
    "Metadata": {
        "name": (1, "string"),
        "namespace": (3, "string"),
        "uid": (5, "string"),
        "labels": (11, "{string}"),
        "annotations": (12, "{string}"),
        "owners": (13, "[Owner]"),
    },
    "Owner": {"kind": (1, "string"), "name": (3, "string"), "controller": (6, "bool")},
    "NodeSpec": {"taints": (5, "[Taint]")},
    "Taint": {"key": (1, "string"), "value": (2, "string"), "effect": (3, "string")},
    "NodeStatus": {
        "capacity": (1, "{Quantity}"),
        "allocatable": (2, "{Quantity}"),
        "conditions": (4, "[Condition]"),
    },
    "Condition": {"type": (1, "string"), "status": (2, "string")},
    "Quantity": {"text": (1, "string")},
    "NodePriceQuery": {
        "node": (1, "NodeRef"),
        "old_start": (2, "Time"),
        "old_end": (3, "Time"),
        "start": (4, "Time"),
        "end": (5, "Time"),
    },
    "PodPriceQuery": {
        "old_pod": (1, "Pod"),
        "old_start": (2, "Time"),
        "old_end": (3, "Time"),
        "pod": (4, "Pod"),
        "start": (5, "Time"),
        "end": (6, "Time"),
    },
    "Price": {"price": (1, "double")},
    "Time": {"seconds": (1, "int64"), "nanos": (2, "int32")},
    "Pod": {"metadata": (1, "Metadata"), "spec": (2, "PodSpec")},
    "PodSpec": {
        "containers": (2, "[Container]"),
        "node_selector": (7, "{string}"),
        "affinity": (18, "Affinity"),
        "scheduler_name": (19, "string"),
        "tolerations": (22, "[Toleration]"),
        "priority": (25, "int32"),
    },
    "Affinity": {"nodes": (1, "NodeAffinity")},
    "NodeAffinity": {"required": (1, "NodeSelector")},
    "NodeSelector": {"terms": (1, "[Term]")},
    "Term": {"labels": (1, "[Requirement]"), "fields": (2, "[Requirement]")},
    "Requirement": {"key": (1, "string"), "operator": (2, "string"), "values": (3, "[string]")},
    "Toleration": {
        "key": (1, "string"),
        "operator": (2, "string"),
        "value": (3, "string"),
        "effect": (4, "string"),
    },
    "Container": {"name": (1, "string"), "resources": (8, "Resources")},
    "Resources": {"requests": (2, "{Quantity}")},
    # The bytes are encoded nodes and pods. The old fields held messages, which look the same on the wire.
    "ExpanderQuery": {
        "options": (1, "[ExpanderOption]"),
        "old_nodes": (2, "{bytes}"),
        "nodes": (3, "{bytes}"),
    },
    "ExpanderOption": {
        "id": (1, "string"),
        "nodes": (2, "int32"),
        "debug": (3, "string"),
        "old_pods": (4, "[bytes]"),
        "pods": (5, "[bytes]"),
    },
    "ExpanderReply": {"options": (1, "[GroupId]")},
}

_CALLS = {
    "Refresh": ("Empty", "Empty"),
    "Cleanup": ("Empty", "Empty"),
    "GPULabel": ("Empty", "GpuLabel"),
    "GetAvailableGPUTypes": ("Empty", "GpuTypes"),
    "PricingNodePrice": ("NodePriceQuery", "Price"),
    "PricingPodPrice": ("PodPriceQuery", "Price"),
    "NodeGroups": ("Empty", "Groups"),
    "NodeGroupForNode": ("NodeQuery", "NodeOwner"),
    "NodeGroupTargetSize": ("GroupId", "TargetSize"),
    "NodeGroupNodes": ("GroupId", "Instances"),
    "NodeGroupTemplateNodeInfo": ("GroupId", "Template"),
    "NodeGroupGetOptions": ("OptionsQuery", "OptionsReply"),
    "NodeGroupIncreaseSize": ("Resize", "Empty"),
    "NodeGroupDecreaseTargetSize": ("Resize", "Empty"),
    "NodeGroupDeleteNodes": ("DeleteNodes", "Empty"),
}
WRITES = frozenset({"NodeGroupIncreaseSize", "NodeGroupDecreaseTargetSize", "NodeGroupDeleteNodes"})

Message = Any
"""An instance of a class that protobuf builds at run time."""

_Field = descriptor_pb2.FieldDescriptorProto


def _add_field(message: Message, name: str, number: int, kind: str) -> None:
    field = message.field.add(name=name, number=number, label=_Field.LABEL_OPTIONAL)
    if kind[0] in "[{":
        field.label = _Field.LABEL_REPEATED
    if kind[0] == "{":
        entry = message.nested_type.add(name=f"{name.title()}Entry", options={"map_entry": True})
        _add_field(entry, "key", 1, "string")
        _add_field(entry, "value", 2, kind[1:-1])
        field.type, field.type_name = _Field.TYPE_MESSAGE, f".{message.name}.{entry.name}"
    elif (kind := kind.strip("[]")) in _MESSAGES:
        field.type, field.type_name = _Field.TYPE_MESSAGE, f".{kind}"
    else:
        field.type = _Field.Type.Value(f"TYPE_{kind.upper()}")


def _build() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="externalgrpc", syntax="proto3")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for field, (number, kind) in fields.items():
            _add_field(message, field, number, kind)
    return dict(message_factory.GetMessages([file]))  # in a pool of its own, so no name can clash


_classes = _build()
pb = SimpleNamespace(**_classes)
CALLS = {call: (_classes[request], _classes[reply]) for call, (request, reply) in _CALLS.items()}
"""The request and reply class of each call."""
