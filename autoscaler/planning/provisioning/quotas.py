"""Keeps the status of each CapacityQuota."""

from collections import Counter
from collections.abc import Mapping
from fractions import Fraction

from autoscaler.cluster.capacity_quotas import CAPACITY_QUOTA, CapacityQuota
from autoscaler.cluster.resources import CPU
from autoscaler.planning.model import Plan, Shares, Situation, StatusCondition, StatusUpdate, limit_name
from nodegroups import format_quantity


def report_quotas(situation: Situation) -> Plan:
    if not situation.settings.limits.capacity_quotas_enabled:
        return Plan()
    if unreadable := situation.unreadable_quotas:
        return Plan(warnings=[f"not buying: {unreadable}"])
    quotas, fleet = situation.snapshot.capacity_quotas.values(), situation.fleet
    if not quotas:
        return Plan(warnings=["no CapacityQuota was found, so none is applied"] * situation.is_forecast)
    shares, totals = Shares(fleet.gpu_label, quotas, situation.published_gpus), Counter[str]()
    for name, node in situation.machines.items():
        totals.update(shares.of(node, fleet.group_of(name)))
    return Plan(
        statuses=[update for quota in quotas if (update := _update(quota, totals))],
        warnings=[f"CapacityQuota {q.name} is not enforced: {q.invalid}" for q in quotas if q.invalid],
    )


def _update(quota: CapacityQuota, totals: Mapping[str, int]) -> StatusUpdate | None:
    """The types and reasons of the conditions are the Cluster Autoscaler's."""
    used, fields = None, dict[str, object](used=None)
    if quota.invalid:
        conditions = [
            StatusCondition("Valid", False, "ValidationFailed", quota.invalid),
            StatusCondition("Reconciled", False, "ReconciliationFailed", "it is not enforced"),
        ]
    else:
        conditions = [
            StatusCondition("Valid", True, "ValidationSucceeded", "it is enforced"),
            StatusCondition("Reconciled", True, "ReconciliationSucceeded", "its usage is up to date"),
        ]
        used = {resource: totals[limit_name(quota, resource)] for resource in quota.limits}
        texts = {name: format_quantity(Fraction(a, 1000 if name == CPU else 1)) for name, a in used.items()}
        fields["used"] = {"resources": texts}
    if used == quota.used and all(quota.conditions.get(c.type) == (c.status, c.message) for c in conditions):
        return None
    return StatusUpdate(
        kind=CAPACITY_QUOTA, key=quota.name, uid=quota.uid, fields=fields, conditions=conditions
    )
