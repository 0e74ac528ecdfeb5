"""Reads an EC2NodeClass, and refuses one that machines cannot be launched from."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec

from nodegroups import BadConfiguration, parse_quantity
from providers.aws._node_class.spec import (
    AL2023,
    BOTTLEROCKET,
    CLUSTER_TAG,
    CUSTOM,
    OWNER_TAG,
    POOL_TAG,
    NodeClass,
    Spec,
    Term,
)
from providers.aws._source import CLASS_TAG

_ALIASES = {"al2023": AL2023, "bottlerocket": BOTTLEROCKET}
_RESERVED_TAGS = (POOL_TAG, CLUSTER_TAG, CLASS_TAG, "karpenter.sh/nodeclaim")
_RESERVED_PREFIXES = (OWNER_TAG, "aws:", "nodegroups-origin-")
_UNKNOWN_FIELD = re.compile(r"Object contains unknown field `(.*?)`(?: - at `\$(.*)`)?", re.DOTALL)
_PERCENTAGE = re.compile(r"(100|[0-9]{1,2}(\.[0-9]{1,9})?)%")
_OTHER_WAY = "name an Auto Scaling group in the NodePool's annotation nodegroups/pattern"


def parse(manifest: Mapping[str, Any]) -> NodeClass:
    """Raises `BadConfiguration`, which names the field and never quotes the user data."""
    spec = _decode(manifest.get("spec"))
    for problems in (_term_problems, _amount_problems, _other_problems):
        if problem := next(problems(spec), None):
            raise BadConfiguration(problem)
    alias = _alias(spec)
    family = spec.ami_family or (alias[0] if alias else "")
    if not family:
        raise BadConfiguration("spec.amiFamily is needed where there is no alias. Set it, as to AL2023.")
    if family not in (AL2023, BOTTLEROCKET, CUSTOM):
        raise BadConfiguration(
            f"spec.amiFamily {family!r} is not implemented. "
            f"Use AL2023, Bottlerocket or Custom, or {_OTHER_WAY}."
        )
    if alias and family not in (alias[0], CUSTOM):
        raise BadConfiguration(f"spec.amiFamily is {family}, but its alias is of {alias[0]}. Take it out.")
    profile = spec.instance_profile or (manifest.get("status") or {}).get("instanceProfile")
    if not isinstance(profile, str) or not profile:
        raise BadConfiguration(
            "Karpenter has made no instance profile for spec.role. "
            "Create one for that role, and name it in spec.instanceProfile instead."
        )
    return NodeClass(spec=spec, family=family, alias=alias, profile=profile)


def _decode(given: object) -> Spec:
    if isinstance(given, Mapping):
        given = {key: value for key, value in given.items() if value not in (None, [], {})}
    try:
        return msgspec.convert(given, Spec)
    except msgspec.ValidationError as error:
        if unknown := _UNKNOWN_FIELD.fullmatch(str(error)):
            path = f"spec{unknown[2] or ''}.{unknown[1]}"
            raise BadConfiguration(f"{path} is not implemented. Take it out, or {_OTHER_WAY}.") from None
        problem, _, path = str(error).partition(" - at `$")
        raise BadConfiguration(f"spec{path.rstrip('`')}: {problem}. Correct it.") from None


def _alias(spec: Spec) -> tuple[str, str] | None:
    if not (alias := next((term.alias for term in spec.ami_selector_terms if term.alias), None)):
        return None
    name, _, version = alias.partition("@")
    if len(spec.ami_selector_terms) > 1 or not re.fullmatch(r"[\w.-]+", version, re.ASCII):
        raise BadConfiguration("spec.amiSelectorTerms: an alias stands alone, and is like al2023@latest.")
    if name not in _ALIASES:
        raise BadConfiguration(
            f"spec.amiSelectorTerms: the alias {name!r} is not implemented. "
            f"Use al2023 or bottlerocket, or {_OTHER_WAY}."
        )
    return _ALIASES[name], version


def _term_problems(spec: Spec) -> Iterator[str]:
    """A term with no field would select everything in the account."""
    lists: dict[str, Sequence[Term]] = {
        "ami": spec.ami_selector_terms,
        "subnet": spec.subnet_selector_terms,
        "securityGroup": spec.security_group_selector_terms,
        "capacityReservation": spec.capacity_reservation_selector_terms,
    }
    for name, terms in lists.items():
        for position, term in enumerate(terms):
            given, path = msgspec.to_builtins(term).keys(), f"spec.{name}SelectorTerms[{position}]"
            if not given - {"owner", "ownerID"} or not all((*term.tags, *term.tags.values())):
                yield f"{path} is empty, or has an empty tag. Give it an id or tags."
            if len(given) > 1 and (alone := given & {"id", "alias"}):
                yield f"{path} has other fields beside {min(alone)}. Take them out."


def _amount_problems(spec: Spec) -> Iterator[str]:
    kubelet = spec.kubelet
    amounts = {
        **{f"kubelet.kubeReserved.{key}": text for key, text in kubelet.kube_reserved.items()},
        **{f"kubelet.systemReserved.{key}": text for key, text in kubelet.system_reserved.items()},
        **{
            f"kubelet.evictionHard.{key}": text
            for key, text in kubelet.eviction_hard.items()
            if not _PERCENTAGE.fullmatch(text)
        },
        **{
            f"blockDeviceMappings[{position}].ebs.volumeSize": disk.ebs.volume_size
            for position, disk in enumerate(spec.block_device_mappings)
            if disk.ebs.volume_size is not None
        },
    }
    for path, text in amounts.items():
        try:
            if parse_quantity(text) < 0:
                yield f"spec.{path} is negative. Correct it."
        except ValueError as error:
            yield f"spec.{path}: {error}. Expressions are not implemented."


def _other_problems(spec: Spec) -> Iterator[str]:
    if bool(spec.role) == bool(spec.instance_profile):
        yield "it needs either spec.role or spec.instanceProfile. Set one of them."
    for key in spec.tags:
        if not key or key in _RESERVED_TAGS or key.startswith(_RESERVED_PREFIXES):
            yield f"spec.tags may not have the key {key!r}. Take it out."
