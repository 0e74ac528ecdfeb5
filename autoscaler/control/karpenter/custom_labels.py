"""Labels that a NodePool's requirements define, and whose value a pod may choose.

With the requirement `team Exists`, a pod that selects `team: shop` gets a node with that label. Each choice
of values multiplies the pool's offerings, so only a few are on offer at a time.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import islice, product

from autoscaler.cluster.karpenter import POOL_LABEL, is_well_known
from autoscaler.cluster.selectors import Requirement, int64
from autoscaler.cluster.shapes import Shape
from autoscaler.cluster.snapshot import Snapshot
from autoscaler.planning.settings import NodePool

Choice = tuple[tuple[str, str], ...]
"""Values for a pool's custom keys, as `Origin.labels` holds them."""

_MOST_CHOICES = 8
_VALUE = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")
_ANY_VALUE = "default"


class CustomLabels:
    """The custom keys of one pool. `provided` has the keys of the labels that its offerings have anyway."""

    def __init__(self, pool: NodePool, provided: Collection[str]) -> None:
        self._pool = pool.name
        required = {each.key for each in pool.selector if not is_well_known(each.key)}
        custom = sorted(required - {*provided, *pool.labels})
        self._rules = {key: [each for each in pool.selector if each.key == key] for key in custom}

    def admits(self, choice: Choice) -> bool:
        values = dict(choice)
        return all(rule.admits(values.get(key)) for key, rules in self._rules.items() for rule in rules)

    def on_offer(self, snapshot: Snapshot, bought: Collection[Choice]) -> frozenset[Choice]:
        """The default, those that waiting pods ask for, and those of its nodes, to replace them.

        A choice that has a group already yields to one that has none, so that each has its turn.
        """
        if not self._rules:
            return frozenset({()})
        shapes = {pod.shape for pod in (*snapshot.unbound.values(), *snapshot.virtual.values())}
        asked = {choice for shape in shapes for choice in self._asked_by(shape)}
        nodes = (node for node in snapshot.nodes.values() if node.labels.get(POOL_LABEL) == self._pool)
        present = filter(self.admits, {self._of(node.labels) for node in nodes})
        in_turn = [
            *self._choices((), ()),
            *sorted(asked, key=lambda choice: (choice in bought, choice)),
            *sorted(present, key=lambda choice: (choice in bought, choice)),
        ]
        return frozenset(islice(dict.fromkeys(in_turn), _MOST_CHOICES))

    def _of(self, labels: Mapping[str, str]) -> Choice:
        return tuple((key, labels[key]) for key in self._rules if key in labels)

    def _asked_by(self, shape: Shape) -> Iterator[Choice]:
        spread = {rule.key for rule in shape.spread} | {term.key for term in shape.anti_affinity}
        for term in shape.nodes:
            yield from self._choices(term, spread)

    def _choices(self, term: Collection[Requirement], spread: Collection[str]) -> Iterator[Choice]:
        """One, but for the keys that pods spread over, which need all their values."""
        options = []
        for key, rules in self._rules.items():
            allowed = _allowed([*rules, *(each for each in term if each.key == key)])
            options.append([(key, value) for value in (allowed if key in spread else allowed[:1])])
        for pairs in islice(product(*options), _MOST_CHOICES):
            yield tuple((key, value) for key, value in pairs if value is not None)


def _allowed(rules: Collection[Requirement]) -> list[str | None]:
    """Values that meet all of these. None stands for no label, and comes first."""
    tried: Iterable[str | None] = (None, *sorted({v for rule in rules for v in _suggested(rule)}))
    return [v for v in tried if all(rule.admits(v) for rule in rules) and (v is None or _VALUE.fullmatch(v))]


def _suggested(rule: Requirement) -> Iterable[str]:
    if rule.operator in ("Gt", "Lt"):
        bounds = (bound for value in rule.values if (bound := int64(value)) is not None)
        return [str(bound + (1 if rule.operator == "Gt" else -1)) for bound in bounds]
    return {"In": rule.values, "Exists": [_ANY_VALUE]}.get(rule.operator, ())
