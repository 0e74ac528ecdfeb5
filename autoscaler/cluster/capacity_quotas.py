"""CapacityQuotas: limits on the summed capacity of the nodes that a selector picks."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import msgspec

from autoscaler.cluster import wire
from autoscaler.cluster.resources import CPU, Amounts, exact
from autoscaler.cluster.selectors import EVERYTHING, Selector, label_selector

CAPACITY_QUOTA = "CapacityQuota"

_NAME = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_LABEL_VALUE = re.compile(f"({_NAME})?")
_LABEL_KEY = re.compile(rf"([a-z0-9]([-a-z0-9.]{{0,251}}[a-z0-9])?/)?{_NAME}")
_LARGEST = 2**63


class _Resources(wire.Wire):
    """A quota's limits, or what is used of them."""

    resources: wire.Amounts = msgspec.field(default_factory=dict)


class _Spec(wire.Wire):
    selector: wire.LabelSelector | None = None
    limits: _Resources = msgspec.field(default_factory=_Resources)


class _Condition(wire.Wire):
    type: str = ""
    status: str = ""
    message: str = ""
    observed_generation: int = 0


class _Status(wire.Wire):
    used: _Resources | None = None
    conditions: tuple[_Condition, ...] = ()


class QuotaObject(wire.Object):
    """A CapacityQuota as the API server has it."""

    metadata: wire.MetaWithGeneration = msgspec.field(default_factory=wire.MetaWithGeneration)
    spec: _Spec = msgspec.field(default_factory=_Spec)
    status: _Status = msgspec.field(default_factory=_Status)


@dataclass(frozen=True, kw_only=True)
class CapacityQuota:
    """A CapacityQuota, reduced to what planning reads."""

    name: str
    uid: str = ""
    selector: Selector = EVERYTHING
    limits: Amounts = field(default_factory=dict)
    invalid: str = ""
    """What is wrong with its selector. It then limits nothing."""
    is_unreadable: bool = False
    used: Amounts | None = None  # as its status says
    conditions: Mapping[str, tuple[bool, str]] = field(default_factory=dict)
    """By type, the status and message of those that were set for its current spec."""


def decode_quota(quota: QuotaObject) -> CapacityQuota:
    meta, status = quota.metadata, quota.status
    selector, invalid = EVERYTHING, ""
    try:
        selector = _checked(label_selector(quota.spec.selector or wire.LabelSelector()))
    except ValueError as error:
        invalid = str(error)
    current = (each for each in status.conditions if each.observed_generation == meta.generation)
    return CapacityQuota(
        name=meta.name,
        uid=meta.uid,
        selector=selector,
        limits=_amounts(quota.spec.limits),
        invalid=invalid,
        used=None if status.used is None else _amounts(status.used),
        conditions={each.type: (each.status == "True", each.message) for each in current},
    )


def _amounts(given: _Resources) -> Amounts:
    amounts = exact(given.resources).items()
    return {name: min(math.floor(a * 1000 if name == CPU else a), _LARGEST) for name, a in amounts}


def _checked(selector: Selector) -> Selector:
    """The API server does not validate the selectors of a custom resource."""
    for key, operator, values in sorted(selector):
        if not (_LABEL_KEY.fullmatch(key) and all(map(_LABEL_VALUE.fullmatch, values))):
            raise ValueError(f"its selector has a malformed key or value for {key[:320]!r}")
        if bool(values) != (operator in ("In", "NotIn")):
            raise ValueError(f"its selector's {operator} on {key} {'takes no' if values else 'needs'} values")
    return selector
