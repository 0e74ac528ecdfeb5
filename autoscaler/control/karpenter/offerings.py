"""A provider's offerings, as a NodePool and the NodeOverlays change them."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from fractions import Fraction

import nodegroups as kit
from autoscaler.cluster import keys
from autoscaler.cluster.resources import MEMORY
from autoscaler.cluster.snapshot import Snapshot
from autoscaler.control.karpenter.custom_labels import Choice, CustomLabels
from autoscaler.planning.settings import NodePool, overlaid_capacity


class NodePoolOfferings:
    """Those of one NodePool, made anew only when something that they depend on changes."""

    def __init__(self, pool: NodePool, source: kit.Catalogue) -> None:
        self.pool, self.source = pool, source
        provided = {key for each in source.offerings for key in (*each.labels, *each.template.labels)}
        self._custom = CustomLabels(pool, provided)
        self._made_for: tuple[frozenset[Choice], frozenset[kit.Origin]] | None = None
        self._catalogue = source

    def catalogue(self, snapshot: Snapshot, created: Collection[kit.Origin]) -> kit.Catalogue:
        """`created` are the origins of the pool's groups. Each stays on offer, whatever its labels."""
        choices = self._custom.on_offer(snapshot, {origin.labels for origin in created})
        others = frozenset(o for o in created if o.labels not in choices and self._custom.admits(o.labels))
        if (choices, others) != self._made_for:
            self._made_for = choices, others
            self._catalogue = self._made(sorted(choices), others)
        return self._catalogue

    def _made(self, choices: Collection[Choice], others: Collection[kit.Origin]) -> kit.Catalogue:
        pool, problems = self.pool, dict.fromkeys(self.source.problems)
        by_origin: dict[kit.Origin, list[Choice]] = {}
        for origin in others:
            by_origin.setdefault(replace(origin, labels=()), []).append(origin.labels)
        offerings: list[kit.Offering] = []
        for each in self.source.offerings:
            if lacking := next((taint for taint in pool.taints if taint not in each.template.taints), None):
                # To add it once the node has registered would let other pods in first.
                remedy = "have its machines register with that, and declare it"
                problems[f"{each.origin.pattern} lacks the NodePool's taint {lacking}; {remedy}"] = None
            else:
                offerings += self._variants(each, [*choices, *by_origin.get(each.origin, ())])
        complete = self.source.complete and bool(offerings)
        return kit.Catalogue(offerings=offerings, problems=list(problems), complete=complete)

    def _variants(self, offering: kit.Offering, choices: Collection[Choice]) -> Iterator[kit.Offering]:
        offering = replace(offering, template=self._template(offering))
        for choice in choices:
            origin = replace(offering.origin, labels=choice) if choice else offering.origin
            yield replace(offering, origin=origin, labels={**offering.labels, **dict(choice)})

    def _template(self, offering: kit.Offering) -> kit.NodeTemplate:
        """With the overlays' resources, and without the taints that pods need not tolerate."""
        pool, template, added = self.pool, offering.template, dict[str, Fraction]()
        if pool.overlays:
            own = {keys.CAPACITY_TYPE: offering.origin.capacity_type.value, keys.ZONE: offering.origin.zone}
            added = overlaid_capacity(
                pool.overlays, {**own, **offering.labels, **pool.node_labels, **template.labels}
            )
        taints = tuple(taint for taint in template.taints if taint not in pool.startup_taints)
        if not added and len(taints) == len(template.taints):
            return template
        huge = sum(amount for name, amount in added.items() if name.startswith("hugepages-"))
        memory = max(Fraction(0), template.allocatable.get(MEMORY, Fraction(0)) - huge)
        return replace(
            template,
            capacity={**template.capacity, **added},
            allocatable={**template.allocatable, **added, MEMORY: memory},
            taints=taints,
        )
