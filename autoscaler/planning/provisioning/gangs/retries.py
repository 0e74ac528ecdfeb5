"""A gang that spans groups tries the one that has failed it before it pays for the others.

Say that it needs three nodes of `a` and one of `b`, which is sold out. Were both ordered after each back-off,
the three would idle each time. So `b` is asked alone, and `a` once that node is ready. Nothing is remembered:
each plan finds room for the whole gang again, and keeps from later buyers what it does not order yet.
"""

from collections import Counter
from dataclasses import replace

from autoscaler.planning.model import Gang, Offering, OutOfTime, Purchases, Situation
from autoscaler.planning.provisioning.gangs.search import GangSearch, Shared
from autoscaler.planning.provisioning.gangs.trials import Trial
from autoscaler.planning.provisioning.requests.demand import is_request


def group_to_retry(situation: Situation, gang: Gang, trial: Trial) -> str:
    """The group that must deliver before the trial's others are ordered from, if any.

    Of those that it needs a new node from, it is the last to have failed while the gang waited. One that is
    still backed off is not being tried again, and the others are making up for it.
    """
    if is_request(gang):  # a request gives back at once what it cannot use
        return ""
    coming = situation.upcoming.groups | {row: each.group for row, each in trial.unzoned.items()}
    awaited = {coming[row] for _, row in trial.placed if row in coming and row not in trial.bought}
    since = min(pod.created for pod in gang.pods)
    failures = [
        (group.failed_at, group.id)
        for group in (situation.fleet.groups[name] for name in {*trial.buys, *awaited})
        if group.failed_at is not None and group.failed_at >= since and not group.cannot_grow
    ]
    return max(failures)[1] if failures else ""


def sparing_others(shared: Shared, gang: Gang, trial: Trial, group: str, out_of_time: OutOfTime) -> Trial:
    """A trial that takes no new node from other pods and orders no more of `group`, or else the given one.

    Those pods would buy again, and lose that node too, until they had bought all that the gang has put off.
    """
    if not shared.room.takes_from_others(trial.placed):
        return trial
    search = GangSearch(shared, gang, without=shared.room.planned_for_others(gang.pods))
    other = search.without_buying() or search.by_buying(out_of_time)
    if other is None or group_to_retry(shared.situation, gang, other) != group:
        return trial
    return other if other.buys[group] <= trial.buys[group] else trial


def set_aside(purchases: Purchases, offering: Offering) -> None:
    """Count a node toward its group's maximum and every limit, without ordering it."""
    purchases.add(offering)
    purchases.added -= Counter([offering.group])
    group = purchases.groups[offering.group]
    purchases.groups = {**purchases.groups, group.id: replace(group, target=group.target + 1)}
