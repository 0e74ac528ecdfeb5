"""A provider's offerings, as a NodePool and the NodeOverlays change them."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

import nodegroups as kit
from autoscaler.cluster.snapshot import Snapshot
from autoscaler.control.karpenter.custom_labels import Choice, CustomLabels
from autoscaler.planning.settings import NodePool, Pool


class NodePoolCatalogues:
    """The catalogues of those pools that are NodePools."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._by_pool: dict[str, _PoolOfferings] = {}

    def adapted(self, pool: Pool, source: kit.Catalogue, created: Iterable[kit.Origin]) -> kit.Catalogue:
        """`source` itself for any other pool. `created` are the origins of all created groups."""
        if not isinstance(pool, NodePool):
            return source
        last = self._by_pool.get(pool.name)
        if not (last and last.source is source and last.pool == pool):
            last = self._by_pool[pool.name] = _PoolOfferings(pool, source)
        return last.catalogue(self._snapshot, [each for each in created if each.pool == pool.name])

    def keep_only(self, pools: Collection[str]) -> None:
        self._by_pool = {name: each for name, each in self._by_pool.items() if name in pools}


class _PoolOfferings:
    """Those of one NodePool, made anew only when something that they depend on changes."""

    def __init__(self, pool: NodePool, source: kit.Catalogue) -> None:
        self.pool, self.source = pool, source
        provided = {key for each in source.offerings for key in (*each.labels, *each.template.labels)}
        self._custom = CustomLabels(pool, provided)
        self._origins = {each.origin for each in source.offerings}
        self._made_for: tuple[frozenset[Choice], frozenset[kit.Origin]] | None = None
        self._catalogue = source

    def catalogue(self, snapshot: Snapshot, created: Collection[kit.Origin]) -> kit.Catalogue:
        """`created` are the origins of the pool's groups. Each stays on offer, whatever its labels."""
        current = (each for each in created if each.labels and replace(each, labels=()) in self._origins)
        choices = self._custom.on_offer(snapshot, {origin.labels for origin in current})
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
        for choice in choices:
            origin = replace(offering.origin, labels=choice) if choice else offering.origin
            variant = replace(offering, origin=origin, labels={**offering.labels, **dict(choice)})
            template = self.pool.template_of(variant)
            yield variant if template is variant.template else replace(variant, template=template)
