"""The kit's values to and from the wire. Old and new fields are both written; the new are read first."""

import json
from collections.abc import Mapping
from fractions import Fraction

from nodegroups import (
    Declared,
    Instance,
    InstanceState,
    LaunchError,
    LaunchFailure,
    NodeIdentity,
    NodeTemplate,
    Taint,
    format_quantity,
)
from nodegroups._device_json import pools_from_json, pools_to_json
from nodegroups._json import DECODE_ERRORS, decode
from nodegroups.grpc._wire import Message, pb

STAND_IN = "k8s.io/cluster-autoscaler/fake-node-reason"
"""The annotation of a node that the caller made up, to name an instance that has none."""
TEMPLATE_OF = "nodegroups/template-of"
"""The annotation that names a template's group, since the caller asks for its price by the node alone."""
DEVICE_POOLS = "nodegroups/device-pools"
"""The annotation that holds a template's DRA devices as JSON, since the protocol has no field for them."""
MACHINE_PREFIX = "nodegroups-machine://"
"""Starts the id of a machine that has no provider id yet."""
REQUEST_PREFIX = "nodegroups-request://"
"""Starts the id of a placeholder: a failing request that has no machine."""

_HOSTNAME = "kubernetes.io/hostname"
_ZONE = "topology.kubernetes.io/zone"
_STATES = {InstanceState.RUNNING: 1, InstanceState.CREATING: 2, InstanceState.DELETING: 3}
_OUT_OF_RESOURCES, _OTHER_ERROR = 1, 99
_PLAIN_OPTIONS = (
    "scale_down_utilization_threshold",
    "scale_down_gpu_utilization_threshold",
    "ignore_daemonsets_utilization",
)
_DURATION_OPTIONS = ("scale_down_unneeded_time", "scale_down_unready_time", "max_node_provision_time")
_NANO = 10**9
_LONGEST_DURATION = 2**63 - 1


def node_to_wire(node: NodeIdentity) -> Message:
    return pb.NodeRef(
        provider_id=node.provider_id, name=node.name, labels=node.labels, annotations=node.annotations
    )


def node_from_wire(node: Message) -> NodeIdentity:
    return NodeIdentity(
        name=node.name,
        provider_id=node.provider_id,
        labels=dict(node.labels),
        annotations=dict(node.annotations),
    )


def instance_to_wire(wire_id: str, state: InstanceState, error: LaunchError | None) -> Message:
    if error is None or state is InstanceState.DELETING:
        return pb.Instance(id=wire_id, status={"state": _STATES[state]})
    # The caller sees a failed launch only in an instance that is being created, and only if it has a code.
    failure = pb.InstanceError(
        code=error.code or error.kind.value,
        message=error.message,
        error_class=_OTHER_ERROR if error.kind is LaunchFailure.OTHER else _OUT_OF_RESOURCES,
    )
    return pb.Instance(id=wire_id, status={"state": _STATES[InstanceState.CREATING], "error": failure})


def instance_from_wire(instance: Message) -> Instance:
    status = instance.status
    state = next((state for state, code in _STATES.items() if code == status.state), InstanceState.RUNNING)
    failed = state is InstanceState.CREATING and status.error.code
    return Instance(
        id=instance.id,
        state=state,
        provider_id=None if instance.id.startswith(MACHINE_PREFIX) else instance.id,
        error=_launch_error(status.error) if failed else None,
    )


def _launch_error(error: Message) -> LaunchError:
    kind = LaunchFailure.OTHER
    if error.error_class == _OUT_OF_RESOURCES:  # one class on the wire, for both
        kind = LaunchFailure.OVER_QUOTA if "quota" in error.code.lower() else LaunchFailure.OUT_OF_CAPACITY
    return LaunchError(kind, error.code, error.message)


def template_to_wire(template: NodeTemplate, group_id: str) -> Message:
    allocatable = dict(template.allocatable)
    for requests in template.static_pods:  # the wire has no pods, so their room is taken off the node
        for name, amount in {**requests, "pods": Fraction(1)}.items():
            allocatable[name] = max(Fraction(0), allocatable.get(name, 0) - amount)
    zone = {_ZONE: template.zones[0]} if template.zones else {}
    devices = {DEVICE_POOLS: json.dumps(pools_to_json(template.devices))} if template.devices else {}
    node = pb.Node(
        metadata={
            "name": "template",
            "labels": {**zone, **template.labels, _HOSTNAME: "template"},
            "annotations": {TEMPLATE_OF: group_id, **devices},
        },
        spec={"taints": [pb.Taint(key=t.key, value=t.value, effect=t.effect) for t in template.taints]},
        status={
            "capacity": _quantities(template.capacity),
            "allocatable": _quantities(allocatable),
            "conditions": [pb.Condition(type="Ready", status="True")],
        },
    )
    return pb.Template(node=node, old_node=node)


def _quantities(amounts: Mapping[str, Fraction]) -> dict[str, Message]:
    return {name: pb.Quantity(text=format_quantity(amount)) for name, amount in amounts.items()}


def template_identity(reply: Message) -> NodeIdentity:
    """The template as the node whose price is asked for."""
    meta = _template_node(reply).metadata
    annotations = {key: value for key, value in meta.annotations.items() if key != DEVICE_POOLS}
    return NodeIdentity(name=meta.name, labels=dict(meta.labels), annotations=annotations)


def _template_node(reply: Message) -> Message:
    return reply.node if reply.node.ByteSize() else reply.old_node


def template_from_wire(reply: Message) -> NodeTemplate | None:
    """Raises `ValueError` for a bad quantity, taint or device."""
    node = _template_node(reply)
    allocatable = {name: amount.text for name, amount in node.status.allocatable.items()}
    capacity = allocatable | {name: amount.text for name, amount in node.status.capacity.items()}
    if not capacity:
        return None
    labels = {key: value for key, value in sorted(node.metadata.labels.items()) if key != _HOSTNAME}
    template = NodeTemplate(
        capacity=dict(sorted(capacity.items())),
        allocatable=allocatable,
        labels=labels,
        taints=[Taint(taint.key, taint.value, taint.effect) for taint in node.spec.taints],
        zones=[labels[_ZONE]] if _ZONE in labels else [],
    )
    return _declared_devices(dict(node.metadata.annotations)).apply(template)


def _declared_devices(annotations: Mapping[str, str]) -> Declared:
    """Ours sends them whole. Any other server can set `nodegroups/devices`."""
    if DEVICE_POOLS in annotations:
        try:
            return Declared(devices=pools_from_json(decode(annotations[DEVICE_POOLS].encode(), list)))
        except DECODE_ERRORS:
            raise ValueError(f"its annotation {DEVICE_POOLS} is not a JSON list") from None
    declared = Declared()
    declared.find_devices(annotations)
    if declared.warnings:
        raise ValueError(declared.warnings[0].removeprefix("ignoring "))
    return declared


def options_to_wire(values: Mapping[str, float | bool]) -> Message:
    """`values` are keyed by the field names of `GroupOptions`."""
    options = pb.Options(**{name: values[name] for name in _PLAIN_OPTIONS})
    for name in _DURATION_OPTIONS:
        nanos = min(round(values[name] * _NANO), _LONGEST_DURATION)
        getattr(options, name).CopyFrom(pb.Duration(seconds=nanos // _NANO, nanos=nanos % _NANO))
        getattr(options, f"old_{name}").CopyFrom(pb.OldDuration(nanos=nanos))
    return options


def options_from_wire(options: Message) -> dict[str, float | bool]:
    """By the field names of `GroupOptions`. A duration that was not sent is left out."""
    values = {name: getattr(options, name) for name in _PLAIN_OPTIONS}
    for name in _DURATION_OPTIONS:
        if options.HasField(name):
            values[name] = getattr(options, name).seconds + getattr(options, name).nanos / _NANO
        elif options.HasField(f"old_{name}"):
            values[name] = getattr(options, f"old_{name}").nanos / _NANO
    return values
