"""Checks of each group's bounds, status and price."""

from collections.abc import Iterator, Sequence
from functools import partial

from autoscaler.control.state import STATE_CONFIG_MAP, stored_templates
from autoscaler.doctor.report import some_of
from autoscaler.doctor.survey import Survey
from autoscaler.planning.model import Group
from autoscaler.planning.reasons import count
from autoscaler.planning.settings import Settings, decides_by_price
from nodegroups import Check, Declared, Instance, Origin, Verdict

_AS_IT_SAYS = "Mend the cause that the message names; the provider's documentation has the details."


def check_groups(survey: Survey, warnings: Sequence[str]) -> Iterator[Check]:
    """`warnings` are the provider's."""
    if groups := survey.fleet.groups:
        yield Check("discovery", Verdict.PASSED, f"{count(len(groups), 'group')}: {some_of(groups)}")
    elif not any(pool.offerings for pool in survey.pools):  # a node class needs no group
        remedy = "Check --nodes, --node-group-auto-discovery, the region, and the groups' tags."
        yield Check("discovery", Verdict.FAILED, "no group was found", remedy)
    yield from map(_check_warning, map(str, warnings))
    yield from _check_config_maps(survey)
    for group in groups.values():
        if group.unreadable:
            yield Check("reading it", Verdict.FAILED, str(group.unreadable), _AS_IT_SAYS, group.id)
            continue
        yield _check_bounds(group, survey.settings)
        can = "shrink, and as an adopted group never grows" if _is_adopted(group) else "grow and shrink"
        yield from list(_status_findings(group, survey.readings[group.id].instances)) or [
            Check("status", Verdict.PASSED, f"it can {can}", group_id=group.id)
        ]
        yield _check_price(group, survey.settings)


def lacks_price(group: Group, settings: Settings) -> bool:
    """Whether these settings decide by its price, and that is only an estimate."""
    return decides_by_price(settings, group.id) and any(
        offering.price.estimated for offering in group.offerings
    )


def _is_adopted(group: Group) -> bool:
    return group.origin is not None and group.origin.version == Origin.ADOPTED


def _check_warning(text: str) -> Check:
    """A group that the kit skips was asked for, and will not be scaled."""
    verdict = Verdict.FAILED if text.startswith("skipping group ") else Verdict.WARNING
    return Check("the provider's warning", verdict, text, _AS_IT_SAYS)


def _check_config_maps(survey: Survey) -> Iterator[Check]:
    if warning := survey.pause.warning:
        yield Check("the stop button", Verdict.WARNING, warning, "Delete it once removals may go on.")
    try:
        stored_templates(survey.snapshot)
    except ValueError as error:
        remedy = "Delete it; the autoscaler learns its templates again."
        yield Check(f"ConfigMap {STATE_CONFIG_MAP}", Verdict.WARNING, f"it {error}", remedy)


def _check_bounds(group: Group, settings: Settings) -> Check:
    result = partial(Check, "bounds", group_id=group.id)
    found = f"its size is {group.target}, and its bounds are {group.min_size}..{group.max_size}"
    if not 0 <= group.min_size <= group.max_size:
        return result(Verdict.FAILED, found, "Give it a minimum from 0 up to its maximum.")
    if group.target > group.max_size:
        return result(Verdict.WARNING, f"{found}, so it cannot grow", "Raise its maximum.")
    if group.target < group.min_size and not settings.scale_up.enforce_node_group_min_size:
        remedy = "Resize it, lower its minimum, or pass --enforce-node-group-min-size."
        return result(Verdict.WARNING, f"{found}, and only pending pods will raise it", remedy)
    return result(Verdict.PASSED, found)


def _status_findings(group: Group, instances: Sequence[Instance]) -> Iterator[Check]:
    warning, status = partial(Check, "status", Verdict.WARNING, group_id=group.id), group.status
    cannot_grow = None if _is_adopted(group) else status.cannot_grow
    for verb, why in (("grow", cannot_grow), ("shrink", status.cannot_shrink)):
        if why:
            yield warning(f"it cannot {verb}: {why}", "Wait if that will pass; otherwise mend that cause.")
    errors = filter(None, [status.launch_error, *(instance.error for instance in instances)])
    for message in dict.fromkeys(error.message or error.code for error in errors):
        remedy = "Check its launch settings, the account's quota, and the zone's capacity."
        yield warning(f"a launch failed: {message}", remedy)
    if group.unhealthy:
        yield warning(str(group.unhealthy), "Repair or delete its unready nodes.")
    for reason in dict.fromkeys(offering.unavailable for offering in group.offerings if offering.unavailable):
        yield warning(
            f"it will not be bought: {reason}", "Change its pool in --config, or leave the group out."
        )
    yield from (warning(str(text), _AS_IT_SAYS) for text in status.warnings)


def _check_price(group: Group, settings: Settings) -> Check:
    result = partial(Check, "price", group_id=group.id)
    if not (offering := group.offering()):
        return result(Verdict.NOT_CHECKED, "it has no template")
    found = f"{offering.price.hourly:.4g} an hour, {offering.price.basis}"
    if lacks_price(group, settings):
        remedy = (
            f"Declare {Declared.PRICE_KEY} on the group, price it in --config, or enable the cloud's prices."
        )
        return result(Verdict.WARNING, f"{found}, and these flags decide by price", remedy)
    return result(Verdict.PASSED, found)
