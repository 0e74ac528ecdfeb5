"""Compares each group's template with its real nodes, field by field."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cached_property
from itertools import starmap
from typing import NamedTuple

from autoscaler.cluster import keys, labels
from autoscaler.cluster.nodes import Node
from autoscaler.cluster.resources import CPU, GIB, MEMORY, PODS, is_device, rounded
from autoscaler.control.device_pools import SLICE_KIND, declared_slices, published
from autoscaler.control.readiness import Readiness
from autoscaler.doctor.devices import device_differences
from autoscaler.doctor.survey import Survey
from autoscaler.planning.model import NodeState
from nodegroups import Check, NodeTemplate, Taint, Verdict, format_quantity

_SAMPLES = 3
# The shares that a hypervisor keeps, and that it and a kubelet keep together, on most machines.
_CAPACITY_SLACK, _ALLOCATABLE_SLACK, _STATIC_POD_SLACK = 0.1, 0.2, 0.05
# Clouds and add-ons put many labels of their own on a node. One matters only if a pod selects by it.
_SYSTEM_LABEL = re.compile(
    r"(.+\.)?(kubernetes\.io|k8s\.io|x-k8s\.io|amazonaws\.com|aws\.com|k8s\.aws|eksctl\.io|google\.com|gke\.io"
    r"|azure\.com|openshift\.io|openstack\.org|nvidia\.com)/.*|storageprofile|storagetier"
)
_DECLARE = "in the way that the provider's page describes"


class Difference(NamedTuple):
    """One way in which nodes are not as their template says."""

    found: str
    buys_in_vain: bool
    """Whether a pod may buy a node that it cannot use. Otherwise it may fail to buy one that it could."""


def check_templates(survey: Survey) -> Iterator[Check]:
    for group_id, reading in survey.readings.items():
        group, states = survey.fleet.groups[group_id], survey.fleet.states
        nodes = (
            survey.snapshot.nodes[name] for name in group.nodes if states[name] is not NodeState.STARTING
        )
        newest = sorted((node for node in nodes if node.ready), key=lambda node: node.created)[-_SAMPLES:]
        if reading.template is None:
            yield _without_template(survey, group_id)
        elif newest:
            yield from Comparison(survey, group_id, reading.template, newest).checks(Verdict.WARNING)
        else:
            why = "it has no ready node" if survey.has_cluster else "the cluster was not read"
            yield Check(
                "template", Verdict.NOT_CHECKED, why, "--canary adds a node to compare it with.", group_id
            )


def _without_template(survey: Survey, group_id: str) -> Check:
    group, remedy = survey.fleet.groups[group_id], f"Declare its next node, {_DECLARE}."
    if not group.offerings and not group.target:
        return Check(
            "template",
            Verdict.FAILED,
            "it has neither template nor node, so it never grows",
            remedy,
            group_id,
        )
    if not group.min_size:
        found = "it has none, so once it is empty it grows only while its last nodes are remembered"
        return Check("template", Verdict.WARNING, found, remedy, group_id)
    return Check("template", Verdict.PASSED, "it has none, but always has a node to go by", group_id=group_id)


class Comparison:
    """A template beside some nodes of its group. What only some of them show is no difference."""

    def __init__(self, survey: Survey, group_id: str, template: NodeTemplate, nodes: Sequence[Node]) -> None:
        self._survey, self._group_id, self._template, self._nodes = survey, group_id, template, nodes

    def checks(self, if_buys_in_vain: Verdict) -> Iterator[Check]:
        """One for each field."""
        fields = {
            "resources": self._resources(),
            "labels": self._labels(),
            "taints": self._taints(),
            "zones": self._zones(),
            "volume limits": self._attach_limits(),
            "static pods": self._static_pods(),
            "capacity type": self._spot(),
        }
        names = ", ".join(node.name for node in self._nodes)
        snapshot = self._survey.snapshot
        real = [published(snapshot.devices.slices_on(node.name)) for node in self._nodes]
        if self._template.devices and SLICE_KIND in snapshot.unread:
            why, remedy = (
                "ResourceSlices cannot be read",
                "Allow list and watch on them, on Kubernetes 1.34 or later.",
            )
            yield Check("the template's devices", Verdict.NOT_CHECKED, why, remedy, self._group_id)
        elif self._template.devices or any(real):
            fields["devices"] = starmap(
                Difference, device_differences(declared_slices(self._template.devices), real)
            )
        for field, found in fields.items():
            subject, differences = f"the template's {field}", list(found)
            if not differences:
                yield Check(subject, Verdict.PASSED, f"as on {names}", group_id=self._group_id)
                continue
            buys_in_vain = any(each.buys_in_vain for each in differences)
            effect = "may buy a node that it cannot use" if buys_in_vain else "may not wake the group"
            yield Check(
                subject,
                if_buys_in_vain if buys_in_vain else Verdict.WARNING,
                f"{'; '.join(each.found for each in differences)} (seen on {names})",
                f"Declare what its new nodes have, {_DECLARE}, or change the nodes. "
                f"While no node is known, a pod {effect}.",
                self._group_id,
            )

    def _resources(self) -> Iterator[Difference]:
        capacity, allocatable = rounded(self._template.capacity), rounded(self._template.allocatable)
        # A group of several machine types is planned at its smallest.
        own_type = self._template.labels.get(keys.INSTANCE_TYPE)
        is_same_type = all(own_type in (None, node.labels.get(keys.INSTANCE_TYPE)) for node in self._nodes)
        for name in sorted({*allocatable, *(name for node in self._nodes for name in node.allocatable)}):
            is_counted = name == CPU or is_device(name)
            if not (is_counted or name in (MEMORY, PODS, *allocatable, *self._survey.snapshot.resources)):
                continue
            for field, said, slack in (
                ("capacity", capacity.get(name, 0), 0 if is_counted else _CAPACITY_SLACK),
                ("allocatable", allocatable.get(name, 0), _ALLOCATABLE_SLACK),
            ):
                real = [getattr(node, field).get(name, 0) for node in self._nodes]
                is_less = max(real) < said * (1 - slack)
                is_more = said < min(real) * (1 - slack) and (is_same_type or not said)
                if is_less or is_more:
                    has = max(real) if is_less else min(real)
                    yield Difference(_amounts(f"{name} {field}", name, said, has), is_less)
                    break

    def _labels(self) -> Iterator[Difference]:
        said = self._template.labels
        for key in sorted({*said, *self._nodes[0].labels} - self._not_compared()):
            real = {node.labels.get(key) for node in self._nodes}
            if key in said and said[key] not in real:
                has = " or ".join(sorted(repr(value) if value is not None else "missing" for value in real))
                yield Difference(f"{key} is {said[key]!r} in the template, but {has} on nodes", True)
            elif key not in said and len(real) == 1 and self._matters(key):
                yield Difference(f"nodes have {key}={real.pop()}, which the template lacks", False)

    def _not_compared(self) -> set[str]:
        """The label keys that are not the group's own, or that the loop derives from others."""
        template, nodes = self._template, self._nodes
        skipped = {keys.HOSTNAME, *keys.LABEL_ALIASES, *keys.ZONE_LABELS}
        skipped.update(*map(labels.of_node, nodes))
        if not template.zones:
            skipped.discard(keys.ZONE)
        elif len({*template.zones, *(node.labels.get(keys.ZONE) for node in nodes)}) > 1:
            skipped.update(labels.of_zone(template.labels), *(labels.of_zone(node.labels) for node in nodes))
        if keys.INSTANCE_TYPE not in self._selected:  # a group may mix types
            skipped.add(keys.INSTANCE_TYPE)
        return skipped

    def _matters(self, key: str) -> bool:
        is_systems = _SYSTEM_LABEL.fullmatch(key) or key in self._survey.fleet.balancing_ignored_labels
        return not is_systems or key in self._selected

    @cached_property
    def _selected(self) -> set[str]:
        """The node labels that pods select by."""
        shapes = {pod.shape for pod in self._survey.snapshot.pods.values() if not pod.is_daemon_or_mirror}
        needs = (need for shape in shapes for term in shape.nodes for need in term)
        return {need.key for need in needs if not need.admits(None)}

    def _taints(self) -> Iterator[Difference]:
        survey = self._survey
        readiness = Readiness(survey.snapshot, survey.settings, survey.fleet.gpu_label, survey.now)
        real = [{Taint(each.key, each.value, each.effect) for each in node.taints} for node in self._nodes]
        said = set(self._template.taints)
        for taint in sorted((set.intersection(*real) - said) | (said - set.union(*real))):
            if readiness.is_transient_taint(taint.key) or taint.effect == "PreferNoSchedule":
                continue
            if taint in said:
                yield Difference(f"the template has {taint}, which nodes lack", False)
            else:
                yield Difference(f"nodes have {taint}, which the template lacks", True)

    def _zones(self) -> Iterator[Difference]:
        said, real = self._template.zones, {node.labels.get(keys.ZONE) for node in self._nodes}
        if said and (others := real - set(said)):
            has = ", ".join(sorted(zone or "no zone" for zone in others))
            yield Difference(f"the template is in {', '.join(said)}, but nodes are in {has}", True)

    def _attach_limits(self) -> Iterator[Difference]:
        limits = [self._survey.snapshot.storage.attach_limits(node.name) for node in self._nodes]
        for driver, said in self._template.attach_limits.items():
            if (real := max((each[driver] for each in limits if driver in each), default=said)) < said:
                yield Difference(f"{driver} takes {said} volumes in the template, but {real} on nodes", True)

    def _static_pods(self) -> Iterator[Difference]:
        said = sum((Counter(rounded(pod)) for pod in self._template.static_pods), Counter[str]())
        mirrors = [[p for p in self._survey.snapshot.pods_on(n.name) if p.traits.mirror] for n in self._nodes]
        for name in (CPU, MEMORY):
            real = min(sum(pod.shape.amounts.get(name, 0) for pod in pods) for pods in mirrors)
            if real - said[name] > _STATIC_POD_SLACK * self._nodes[0].allocatable.get(name, 0):
                yield Difference(_amounts(f"their {name}", name, said[name], real), True)

    def _spot(self) -> Iterator[Difference]:
        """A group that mixes spot machines with others counts as on-demand."""
        ids = {self._survey.fleet.members[node.name].instance_id for node in self._nodes}
        machines = [each for each in self._survey.readings[self._group_id].instances if each.id in ids]
        if self._template.spot and machines and all(each.spot is False for each in machines):
            yield Difference("the template is spot, but the machines are on-demand", False)


def _amounts(subject: str, resource: str, said: int, real: int) -> str:
    return f"{subject} is {_amount(resource, said)} in the template, but {_amount(resource, real)} on nodes"


def _amount(resource: str, amount: int) -> str:
    if resource == CPU:
        return format_quantity(Fraction(amount, 1000))
    return f"{amount / GIB:.1f}Gi" if amount >= GIB else str(amount)
