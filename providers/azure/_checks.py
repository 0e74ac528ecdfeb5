"""The provider's checks for `autoscaler doctor`. They only read."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from nodegroups import Check, CloudError, Denied, GroupState, Verdict
from providers._common.merge_patch import merged
from providers.azure._api import Compute
from providers.azure._permissions import DELETE, SETS, allows, is_credible
from providers.azure._prices import Prices
from providers.azure._wire import Json, Permission, ScaleSet


class _Need(NamedTuple):
    action: str
    without: str
    verdict: Verdict = Verdict.FAILED
    flexible: bool | None = None
    """The kind of set that needs it, if only one does."""
    on_set: bool = True
    """Whether a role that is assigned on the set can give it."""


_READ = _Need(f"{SETS}/read", "no group can be read")
_NEEDS = (
    _READ,
    _Need(f"{SETS}/virtualMachines/read", "its machines cannot be listed", flexible=False),
    _Need(
        "Microsoft.Compute/virtualMachines/read", "its machines cannot be listed", flexible=True, on_set=False
    ),
    _Need(f"{SETS}/write", "it cannot grow"),
    _Need(DELETE, "it cannot shrink"),
    _Need(f"{SETS}/rollingUpgrades/read", "nodes may be removed during an upgrade", Verdict.WARNING),
    _Need(
        "Microsoft.Compute/locations/operations/read",
        "a failed write goes unexplained",
        Verdict.WARNING,
        on_set=False,
    ),
)
# What a new set needs on each kind of resource that it names, by the end of that resource's type.
_LINKED_VERBS = {
    "subnets": "join/action",
    "networksecuritygroups": "join/action",
    "applicationsecuritygroups": "joinIpConfiguration/action",
    "backendaddresspools": "join/action",
    "probes": "join/action",
    "publicipprefixes": "join/action",
    "userassignedidentities": "assign/action",
    "capacityreservationgroups": "deploy/action",
    "vaults": "deploy/action",
    "proximityplacementgroups": "write",
    "diskencryptionsets": "read",
    "images": "read",
    "versions": "read",
}
_RESOURCE_ID = re.compile(r'"(/subscriptions/[^"]+?/providers/([^"/]+)/([^"]+))"', re.IGNORECASE)
_UNKNOWABLE = (
    Check(
        "linked permissions",
        Verdict.NOT_CHECKED,
        "only an increase shows whether join/action is needed on a set's subnet or backend pool",
    ),
    Check("locks and deny assignments", Verdict.NOT_CHECKED, "the list of permissions does not show them"),
    Check(
        "other autoscalers",
        Verdict.NOT_CHECKED,
        "Azure Monitor autoscale and AKS's own autoscaler do not show on a scale set",
        "Make sure that both are off for these sets.",
    ),
)


def run_checks(compute: Compute, prices: Prices, groups: Sequence[GroupState[ScaleSet]]) -> Iterator[Check]:
    scale_sets = {group.id: group.native for group in groups}
    try:
        yield from _check_permissions(compute, scale_sets)
    except CloudError as error:
        yield Check("permissions", Verdict.NOT_CHECKED, str(error))
    for location in sorted({scale_set.location for scale_set in scale_sets.values()}):
        yield _check_catalogue(compute, location)
    yield _check_prices(prices, groups)
    yield from _UNKNOWABLE


def _check_permissions(compute: Compute, scale_sets: Mapping[str, ScaleSet]) -> Iterator[Check]:
    common, own = compute.permissions(""), dict[str, list[Permission]]()

    def has_own(name: str, need: _Need) -> bool:
        if need.on_set and name not in own:
            own[name] = compute.permissions(name)
        return need.on_set and allows(own[name], need.action)

    if not is_credible(common) and not all(has_own(name, _READ) for name in scale_sets):
        raise CloudError(f"Azure's list does not show even {_READ.action}, which works")
    for need in _NEEDS:
        names = [name for name, found in scale_sets.items() if need.flexible in (None, found.flexible)]
        if scale_sets and not names:
            continue
        subject, lacking = f"permission {need.action}", []
        if not allows(common, need.action):
            lacking = [name for name in names if not has_own(name, need)] if names else [""]
        if not lacking:
            yield Check(subject, Verdict.PASSED)
            continue
        where = ", ".join(lacking) or "the resource group"
        remedy = f"Add {need.action} to a role that the autoscaler's identity has on the resource group."
        yield Check(subject, need.verdict, f"no role gives it on {where}, so {need.without}", remedy)


def check_creation(compute: Compute, patterns: Sequence[ScaleSet]) -> Iterator[Check]:
    """What created groups need: on the resource group, and on all that a pattern names."""
    needs = [("", f"{SETS}/delete"), *([("", f"{SETS}/write")] if patterns else [])]
    try:
        for pattern in patterns:
            model = json.dumps(_without_settings(compute.model(pattern.name)))
            for resource, provider, path in _RESOURCE_ID.findall(model):
                kinds = path.split("/")[::2]
                if verb := _LINKED_VERBS.get(kinds[-1].lower()):
                    needs.append((resource, "/".join([provider, *kinds, verb])))
    except CloudError as error:
        yield Check("permissions on what the patterns name", Verdict.NOT_CHECKED, str(error))
    for resource, action in dict.fromkeys(needs):
        yield _check_for_creation(compute, resource, action)


def _without_settings(model: Json) -> Json:
    """An extension's settings are its own affair, whatever ids they hold."""
    return merged(model, {"properties": {"virtualMachineProfile": {"extensionProfile": None}}})


def _check_for_creation(compute: Compute, resource: str, action: str) -> Check:
    where = resource.rpartition("/")[2] or "the resource group"
    subject = f"for created groups, {action} on {where}"
    try:
        if allows(compute.permissions(resource), action):
            return Check(subject, Verdict.PASSED)
    except Denied:  # the list is given only to those who have a role there
        pass
    except CloudError as error:
        return Check(subject, Verdict.NOT_CHECKED, str(error))
    remedy = f"Add {action} to a role that the autoscaler's identity has on {resource or where}."
    return Check(subject, Verdict.FAILED, "no role gives it", remedy)


def _check_catalogue(compute: Compute, location: str) -> Check:
    subject = f"the catalogue of sizes in {location}"
    try:
        sizes = compute.sizes(location)
    except Denied as error:
        remedy = "Allow Microsoft.Compute/skus/read on the subscription, or declare cpu and memory in tags."
        return Check(subject, Verdict.WARNING, str(error), remedy)
    except CloudError as error:
        return Check(subject, Verdict.NOT_CHECKED, str(error))
    return Check(subject, Verdict.PASSED, f"it has {len(sizes)} entries")


def _check_prices(prices: Prices, groups: Sequence[GroupState[ScaleSet]]) -> Check:
    subject = "the Retail Prices API"
    try:
        asked = prices.probe(groups)
    except CloudError as error:
        return Check(subject, Verdict.WARNING, str(error), "Mend that, or declare each set's price in a tag.")
    return Check(subject, Verdict.PASSED, "it answers" if asked else "no group needs it")
