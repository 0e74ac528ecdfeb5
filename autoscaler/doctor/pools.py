"""Checks of the pools that create groups."""

from collections.abc import Iterator
from functools import partial

from autoscaler.control.created_groups import PoolSummary
from autoscaler.doctor.survey import Survey
from autoscaler.planning.model import room_for_groups
from autoscaler.planning.reasons import count
from nodegroups import Check, Verdict


def check_pools(survey: Survey) -> Iterator[Check]:
    for pool in survey.pools:
        yield from _check_offerings(pool)
    for group_id in survey.fleet.unfinished:
        remedy = "If it lasts, check the permissions. The autoscaler finishes it, or deletes it."
        yield Check("creation", Verdict.WARNING, "only parts of it exist", remedy, group_id)
    if survey.pools and not room_for_groups(survey.fleet, survey.settings):
        most = survey.settings.config.created_groups.max
        created = sum(group.origin is not None for group in survey.fleet.groups.values())
        found = f"createdGroups.max is {most}, and we have created {count(created, 'group')}"
        yield Check("created groups", Verdict.WARNING, found, "Raise it, or no other type can be bought.")


def _check_offerings(pool: PoolSummary) -> Iterator[Check]:
    result = partial(Check, f"pool {pool.name}")
    if pool.offerings:
        yield result(Verdict.PASSED, f"it may buy {pool}")
    if pool.unpriced:
        found = (
            f"with only an estimated price for {count(pool.unpriced, 'offering')}, it may miss the cheapest"
        )
        yield result(Verdict.WARNING, found, "Let the provider read prices, or give them in --config.")
    verdict, effect = (
        (Verdict.WARNING, "may miss offerings") if pool.offerings else (Verdict.FAILED, "buys nothing")
    )
    for problem in pool.problems:
        yield result(
            verdict, problem, f"Mend the cause that the message names. Until then, the pool {effect}."
        )
