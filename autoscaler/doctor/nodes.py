"""Checks that each machine has a node, and each node a machine."""

from collections.abc import Iterator, Sequence
from functools import partial

from autoscaler.cluster import keys
from autoscaler.cluster.nodes import Node
from autoscaler.control.questions import GroupReading
from autoscaler.doctor.report import some_of
from autoscaler.doctor.survey import Survey
from autoscaler.planning.reasons import count, span
from nodegroups import Check, Instance, InstanceState, Verdict

_CONTROL_PLANE = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")
_VIRTUAL = (("eks.amazonaws.com/compute-type", "fargate"), ("type", "virtual-kubelet"))
# A node may be this new before it has a provider id, or the cloud lists its machine.
_MATCHING_TIME = 120


def check_nodes(survey: Survey) -> Iterator[Check]:
    strays = [node for node in survey.snapshot.nodes.values() if _is_stray(node, survey)]
    yield _check_strays(strays, survey)
    for group_id, reading in survey.readings.items():
        yield _check_machines(group_id, reading, strays, survey)


def machines_without_node(survey: Survey, group_id: str) -> list[Instance]:
    """Those of a readable group that are not being deleted."""
    matched = {each.instance_id for each in survey.fleet.members.values() if each.group_id == group_id}
    instances = survey.readings[group_id].instances
    return [i for i in instances if i.id not in matched and i.state is not InstanceState.DELETING]


def _is_stray(node: Node, survey: Survey) -> bool:
    """Whether it matches no machine, and nothing shows that it is meant not to."""
    is_apart = (
        any(key in node.labels for key in _CONTROL_PLANE)
        or any(node.labels.get(key) == value for key, value in _VIRTUAL)
        or node.opted_out
    )
    is_passing = node.hard_tainted is not None or survey.now - node.created < _MATCHING_TIME
    return node.name not in survey.fleet.members and not (is_apart or is_passing)


def _check_strays(strays: Sequence[Node], survey: Survey) -> Check:
    subject = "nodes that match no machine"
    if not strays:
        found = f"{len(survey.fleet.members)} of {count(len(survey.snapshot.nodes), 'node')} are in a group"
        return Check(subject, Verdict.PASSED, found)
    names = [f"{node.name} ({node.provider_id or 'no provider id'})" for node in strays]
    remedy = "Add their groups to --nodes or to discovery, and delete any Node whose machine is gone."
    if not all(node.provider_id for node in strays):
        remedy += " For a provider id, run the cloud's controller manager, or give the kubelet --provider-id."
    remedy += f" Annotate a node that is meant to be in no group with {keys.SCALE_DOWN_DISABLED}=true."
    return Check(
        subject,
        Verdict.WARNING,
        f"{count(len(strays), 'node')} will never be removed: {some_of(names)}",
        remedy,
    )


def _check_machines(group_id: str, reading: GroupReading, strays: Sequence[Node], survey: Survey) -> Check:
    result, limit = (
        partial(Check, "machines that match no node", group_id=group_id),
        reading.options.max_node_provision_time,
    )
    without = [each for each in machines_without_node(survey, group_id) if not each.error]
    late = [
        each
        for each in without
        if (
            each.state is InstanceState.RUNNING if each.created is None else survey.now - each.created > limit
        )
    ]
    if not late:
        return result(Verdict.PASSED, f"{len(without)} on the way" if without else "there is none")
    names = some_of([f"{each.id} ({each.provider_id or 'no provider id'})" for each in late])
    found = f"the autoscaler deletes such a machine, undrained, after {span(limit)}: {names}"
    if strays:
        remedy = (
            "If the nodes that match no machine are these, correct their spec.providerID before you run it."
        )
    else:
        remedy = (
            "Check that --kubeconfig names this group's cluster, and read the kubelet's log on one of them."
        )
    is_surely_late = any(each.created is not None for each in late)
    return result(Verdict.FAILED if strays or is_surely_late else Verdict.WARNING, found, remedy)
