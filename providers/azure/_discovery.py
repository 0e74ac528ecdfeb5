"""Which scale sets are ours, and their bounds."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from nodegroups import BadConfiguration, Context, NodesSpec
from providers.azure._wire import ScaleSet

_EXAMPLE = "label:cluster-autoscaler-enabled=true,cluster-autoscaler-name=prod"


@dataclass(frozen=True, slots=True)
class Bounds:
    min_size: int
    max_size: int


class Discovery:
    def __init__(self, context: Context) -> None:
        self._named: dict[str, NodesSpec] = {}
        for spec in context.nodes:
            if "/" in spec.name:
                raise BadConfiguration(
                    f"--nodes={spec} does not name a scale set. Give a set's bare name; "
                    "AKS pools of the type VirtualMachines cannot be driven."
                )
            if self._named.setdefault(spec.name.casefold(), spec) != spec:
                raise BadConfiguration(f"--nodes names {spec.name} twice, differently. Keep one of them.")
        self._tags: list[tuple[str, str]] = []
        self._bounds: dict[str, int] = {}
        for text, terms in zip(context.discovery, context.discovery_terms("label", _EXAMPLE), strict=True):
            self._add(f"--node-group-auto-discovery={text!r}", terms)
        if not (self._named or self._tags):
            raise BadConfiguration(
                "No scale set is selected. Pass --nodes=0:10:NAME, "
                f"or --node-group-auto-discovery={_EXAMPLE}."
            )

    @property
    def tag_keys(self) -> set[str]:
        return {key for key, _ in self._tags}

    def select(self, scale_sets: Iterable[ScaleSet]) -> Iterator[tuple[str, ScaleSet | None]]:
        """Each group's id and its set; None for a set that is named but does not exist."""
        unseen = dict(self._named)
        for scale_set in scale_sets:
            if spec := unseen.pop(scale_set.name.casefold(), None):
                yield spec.name, scale_set
            elif self._matches(scale_set):
                yield scale_set.name, scale_set
        for spec in unseen.values():
            yield spec.name, None

    def bounds(self, scale_set: ScaleSet) -> Bounds:
        """From `--nodes`, else the set's tags, else the discovery specs. Raises `BadConfiguration`."""
        if spec := self._named.get(scale_set.name.casefold()):
            return Bounds(spec.min_size, spec.max_size)
        if not self._matches(scale_set):
            raise BadConfiguration("its tags no longer match --node-group-auto-discovery")
        found = self._bounds | {
            key: _size(scale_set.tags[key], f"its tag {key}")
            for key in ("min", "max")
            if key in scale_set.tags
        }
        if missing := [key for key in ("min", "max") if key not in found]:
            raise BadConfiguration(
                f"it has no {missing[0]}. Tag it {missing[0]}=N, or add that to --node-group-auto-discovery."
            )
        if found["min"] > found["max"]:
            raise BadConfiguration(
                f"it has min {found['min']} but max {found['max']}. Lower min, or raise max."
            )
        return Bounds(found["min"], found["max"])

    def _matches(self, scale_set: ScaleSet) -> bool:
        """Repeated specs narrow the choice: a set must match them all."""
        return bool(self._tags) and all(scale_set.tags.get(key) == value for key, value in self._tags)

    def _add(self, source: str, terms: list[tuple[str, str]]) -> None:
        tags = [(key, value) for key, value in terms if key not in ("min", "max")]
        if not tags or not all(key and value for key, value in terms):
            raise BadConfiguration(f"{source} needs tags, each as key=value. Write it like {_EXAMPLE}.")
        self._tags += tags
        for key, value in terms:
            if tighter := {"min": max, "max": min}.get(key):
                size = _size(value, f"{key} in {source}")
                self._bounds[key] = tighter(size, self._bounds.get(key, size))
        if self._bounds.get("min", 0) > self._bounds.get("max", float("inf")):
            raise BadConfiguration(f"{source} leaves min above max. Lower min, or raise max.")


def _size(text: str, source: str) -> int:
    if not (text.strip().isdecimal() and len(text) < 10):
        raise BadConfiguration(f"{source} is {text!r}. Set it to a whole number, 0 or more.")
    return int(text)
