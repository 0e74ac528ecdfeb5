"""Why a canary must not begin: it could not be told from other machines, or not be removed again."""

from collections.abc import Collection, Iterator
from itertools import chain

from autoscaler.control.pause import PAUSE_CONFIG_MAP
from autoscaler.doctor.nodes import machines_without_node
from autoscaler.doctor.report import Area, Report, some_of
from autoscaler.doctor.survey import Survey
from autoscaler.planning.model import RemainingLimits
from nodegroups import BadConfiguration, Check, InstanceState, Verdict

_WAIT = "Try again once the group is at rest."


def find_group(name: str, ids: Collection[str]) -> str:
    """The id that is `name`, or that ends in it after a slash."""
    found = [name] if name in ids else [i for i in ids if f"/{i}".casefold().endswith(f"/{name}".casefold())]
    if len(found) != 1:
        problem = f"{name!r} fits several groups" if found else f"there is no group {name!r}"
        raise BadConfiguration(
            f"--canary: {problem}. Use one of: {some_of(found or ids) or 'none was found'}."
        )
    return found[0]


def refusal(survey: Survey, group_id: str) -> Check | None:
    for why, remedy in chain(_obstacles(survey, group_id), _signs_of_another_cluster(survey)):
        return Check("starting", Verdict.FAILED, f"nothing was changed, as {why}", remedy, group_id)
    return None


def failed_check(report: Report, group_id: str) -> Check | None:
    """A permission or an endpoint that has failed may be one that the clean-up needs."""
    for check in (*report.results[Area.CLOUD], *report.results[Area.CLUSTER]):
        if check.verdict is Verdict.FAILED and check.group_id in ("", group_id):
            found = f"nothing was changed, as this check failed: {check.subject}"
            return Check("starting", Verdict.FAILED, found, "Mend that first.", group_id)
    return None


def _obstacles(survey: Survey, group_id: str) -> Iterator[tuple[str, str]]:
    if not survey.has_cluster:
        yield "the cluster was not read", "Pass a --kubeconfig that works."
    if group_id not in survey.readings:
        yield "the group cannot be read", "Mend that first."
        return
    group, instances = survey.fleet.groups[group_id], survey.readings[group_id].instances
    for verb, why in (("shrink", group.status.cannot_shrink), ("grow", group.status.cannot_grow)):
        if why:
            yield f"the group cannot {verb}: {why}", "Mend that first, or wait until it passes."
    if not survey.settings.scale_down.scale_down_enabled:
        yield "these flags remove no node", "Leave --scale-down-enabled=false out."
    if survey.pause.covers(group_id):
        yield "removals are paused", f"Delete ConfigMap {PAUSE_CONFIG_MAP} first."
    if group.target >= group.max_size:
        yield f"the group is at its maximum of {group.max_size}", "Raise that, or choose another group."
    if group.target < group.min_size:
        yield f"the group is below its minimum of {group.min_size}, and could not shrink again", "Resize it."
    limits = RemainingLimits.to_grow(survey.situation())
    if limit := limits.blocker(limits.share_of_next(group.offering(), group)):
        yield str(limit), "Make room within that limit, or choose another group."
    if (machines := sum(each.state is not InstanceState.DELETING for each in instances)) != group.target:
        yield f"the group's size is {group.target} and it has {machines} machines, so it is changing", _WAIT
    if waiting := [each.id for each in machines_without_node(survey, group_id)]:
        yield f"machines are on their way, or match no node: {some_of(waiting)}", _WAIT


def _signs_of_another_cluster(survey: Survey) -> Iterator[tuple[str, str]]:
    machines = (each for reading in survey.readings.values() for each in reading.instances)
    if not survey.fleet.members and any(each.state is InstanceState.RUNNING for each in machines):
        yield (
            "no machine of any group matches a node, so this may not be their cluster",
            "Check that --kubeconfig names it. A node that joined another would be deleted undrained.",
        )
