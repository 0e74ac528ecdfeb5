"""The one implementation of label matching."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Generic, NamedTuple, TypeVar

from autoscaler.cluster import wire

# Stands for a node's name among its labels. No real label key holds a space.
NAME_FIELD = "field metadata.name"

_LABEL_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")
_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")

T = TypeVar("T")


class Requirement(NamedTuple):
    """One condition of a selector on one label."""

    key: str
    operator: str
    values: frozenset[str] = frozenset()

    def admits(self, value: str | None) -> bool:
        """Whether a label with this value, or with None for an absent one, passes."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            case "Gt" | "Lt" if len(self.values) == 1:
                have, bound = int64(value), int64(next(iter(self.values)))
                if have is not None and bound is not None:
                    return have > bound if self.operator == "Gt" else have < bound
        return False


Selector = frozenset[Requirement]
"""All must hold, so the empty one matches everything."""

NodeSelector = frozenset[Selector]
"""One must hold, so the empty one matches nothing."""

EVERYTHING: Selector = frozenset()
NOTHING: Selector = frozenset({Requirement("", "In")})
ANY_NODE: NodeSelector = frozenset({EVERYTHING})


def matches(selector: Iterable[Requirement], labels: Mapping[str, str]) -> bool:
    for requirement in selector:  # noqa: SIM110 - twice as quick as `all`, and every plan's inner loop
        if not requirement.admits(labels.get(requirement.key)):
            return False
    return True


def equal_to(labels: Mapping[str, str], operator: str = "In") -> Selector:
    return frozenset(Requirement(key, operator, frozenset({value})) for key, value in labels.items())


def label_selector(selector: wire.LabelSelector | None) -> Selector:
    if selector is None:
        return NOTHING
    for expression in selector.match_expressions:
        if expression.operator not in _LABEL_OPERATORS:  # to match nothing would waive a budget
            raise ValueError(f"its selector has the unknown operator {expression.operator!r}")
    return equal_to(selector.match_labels) | _requirements(selector.match_expressions)


def node_selector(selector: wire.NodeSelector | None) -> NodeSelector:
    if selector is None:
        return ANY_NODE
    terms = (
        _requirements(term.match_expressions)
        | {r._replace(key=NAME_FIELD) for r in _requirements(term.match_fields)}
        for term in selector.node_selector_terms or ()
    )
    return frozenset(term for term in terms if term)


def anchor(selector: Selector) -> Requirement | None:
    """The `In` with the fewest values, of which any match must have one. None if there is no `In`."""
    choices = (requirement for requirement in selector if requirement.operator == "In")
    return min(choices, key=lambda r: (len(r.values), r.key, min(r.values, default="")), default=None)


class SelectorIndex(Generic[T]):
    """Finds the items whose selector matches some labels, without trying each."""

    def __init__(self, items: Iterable[tuple[Selector, T]]) -> None:
        self._unanchored: list[tuple[Iterable[Requirement], T]] = []
        self._by_label: dict[str, dict[str, list[tuple[Iterable[Requirement], T]]]] = defaultdict(dict)
        for selector, item in items:
            if (required := anchor(selector)) is None:
                # All labels are tried on these. Most fail an `Exists` and pass the rest, so it goes first.
                self._unanchored.append((sorted(selector, key=lambda r: r.operator != "Exists"), item))
                continue
            for value in required.values:
                self._by_label[required.key].setdefault(value, []).append((selector, item))

    def matching(self, labels: Mapping[str, str]) -> list[T]:
        entries, by_label = self._unanchored, self._by_label
        for key in labels if len(labels) < len(by_label) else by_label:
            if key in labels and key in by_label and labels[key] in by_label[key]:
                entries = entries + by_label[key][labels[key]]
        return [item for selector, item in entries if matches(selector, labels)] if entries else []


def tolerates(tolerations: Iterable[wire.Toleration], taint: wire.Taint) -> bool:
    """Whether the taint lets such a pod be scheduled."""
    return taint.effect == "PreferNoSchedule" or any(
        t.effect in ("", taint.effect)
        and t.key in ("", taint.key)
        and (t.operator == "Exists" or (t.operator in ("", "Equal") and t.value == taint.value))
        for t in tolerations
    )


def _requirements(expressions: Iterable[wire.Expression]) -> Selector:
    return frozenset(Requirement(e.key, e.operator, frozenset(e.values or ())) for e in expressions)


def int64(text: str | None) -> int | None:
    return int(text) if text and _INTEGER.fullmatch(text) and -(2**63) <= int(text) < 2**63 else None
