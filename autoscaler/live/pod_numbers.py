"""Where each field of `wire.Pod` stands in Kubernetes' protobuf. These numbers never change."""

from nodegroups.kube._protobuf import INLINE, Numbers

_REQUIRED = "required_during_scheduling_ignored_during_execution"

_META: Numbers = {
    "name": 1,
    "namespace": 3,
    "uid": 5,
    "resource_version": 6,
    "creation_timestamp": 8,
    "deletion_timestamp": 9,
    "labels": 11,
    "annotations": 12,
    "owner_references": (13, {"kind": 1, "name": 3, "uid": 4, "controller": 6}),
}
_EXPRESSION: Numbers = {"key": 1, "operator": 2, "values": 3}
_SELECTOR: Numbers = {"match_labels": 1, "match_expressions": (2, _EXPRESSION)}
_NODE_TERM: Numbers = {"match_expressions": (1, _EXPRESSION), "match_fields": (2, _EXPRESSION)}
_POD_TERM: Numbers = {
    "label_selector": (1, _SELECTOR),
    "namespaces": 2,
    "topology_key": 3,
    "namespace_selector": (4, _SELECTOR),
    "match_label_keys": 5,
    "mismatch_label_keys": 6,
}
_AFFINITY: Numbers = {
    "node_affinity": (1, {_REQUIRED: (1, {"node_selector_terms": (1, _NODE_TERM)})}),
    "pod_affinity": (2, {_REQUIRED: (1, _POD_TERM)}),
    "pod_anti_affinity": (3, {_REQUIRED: (1, _POD_TERM)}),
}
_SPREAD: Numbers = {
    "max_skew": 1,
    "topology_key": 2,
    "when_unsatisfiable": 3,
    "label_selector": (4, _SELECTOR),
    "min_domains": 5,
    "node_affinity_policy": 6,
    "node_taints_policy": 7,
    "match_label_keys": 8,
}
_RESOURCES: Numbers = {"limits": 1, "requests": 2}
_CONTAINER: Numbers = {
    "name": 1,
    "ports": (6, {"host_port": 2, "container_port": 3, "protocol": 4, "host_ip": 5}),
    "resources": (8, _RESOURCES),
    "restart_policy": 24,
    "restart_policy_rules": (25, {"action": 1}),
}
_VOLUME_SOURCE: Numbers = {
    "host_path": 1,
    "empty_dir": (2, {"medium": 1}),
    "gce_persistent_disk": (3, {"pd_name": 1, "read_only": 4}),
    "aws_elastic_block_store": (4, {"volume_id": 1, "read_only": 4}),
    "iscsi": (8, {"iqn": 2, "read_only": 6}),
    "persistent_volume_claim": (10, {"claim_name": 1, "read_only": 2}),
    "rbd": (11, {"monitors": 1, "image": 2, "pool": 4, "read_only": 8}),
    "cinder": (13, {"volume_id": 1, "read_only": 3}),
    "azure_disk": (22, {"disk_uri": 2, "read_only": 5}),
    "ephemeral": 29,
}
_SPEC: Numbers = {
    "volumes": (1, {"name": 1, INLINE: (2, _VOLUME_SOURCE)}),
    "containers": (2, _CONTAINER),
    "termination_grace_period_seconds": 4,
    "node_selector": 7,
    "node_name": 10,
    "host_network": 11,
    "affinity": (18, _AFFINITY),
    "init_containers": (20, _CONTAINER),
    "tolerations": (22, {"key": 1, "operator": 2, "value": 3, "effect": 4}),
    "priority": 25,
    "preemption_policy": 31,
    "overhead": 32,
    "topology_spread_constraints": (33, _SPREAD),
    "host_users": 37,
    "scheduling_gates": 38,
    "resource_claims": 39,
    "resources": (40, _RESOURCES),
}
_CONTAINER_STATUS: Numbers = {"name": 1, "allocated_resources": 10, "resources": (11, _RESOURCES)}
_STATUS: Numbers = {
    "phase": 1,
    "conditions": (2, {"type": 1, "status": 2, "reason": 5}),
    "start_time": 7,
    "container_statuses": (8, _CONTAINER_STATUS),
    "init_container_statuses": (10, _CONTAINER_STATUS),
    "nominated_node_name": 11,
    "allocated_resources": 19,
    "resources": (20, _RESOURCES),
}
POD: Numbers = {"metadata": (1, _META), "spec": (2, _SPEC), "status": (3, _STATUS)}
