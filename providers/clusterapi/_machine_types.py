"""The catalogue of machine types, which a ConfigMap beside the pattern holds. Cluster API has none."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Annotated, Any

from msgspec import Meta, Struct, field

from nodegroups import BadConfiguration, Declared, parse_quantity, parse_versioned
from providers.clusterapi._api import ARCHITECTURES
from providers.clusterapi._objects import Json, Scalable

CONFIG_MAP = "nodegroups-machine-types"
KEY_ANNOTATION = "nodegroups/machine-types"
USUAL_KEY = "machine-types.yaml"

_WORD = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_LABEL_VALUE, _LABEL_KEY = re.compile(_WORD), re.compile(rf"([a-z0-9][-a-z0-9.]{{0,252}}/)?{_WORD}")
_TYPE_WORDS, _ZONE_WORDS = ("$type", "$cpu", "$memoryMiB"), ("$zone",)
_LEAST_MEMORY, _MOST_MEMORY = 2**28, 2**50
_MOST_OFFERINGS = 20_000
_DEEPEST_PATCH = 20

_Price = Annotated[float, Meta(ge=0, le=1e9)]
_Count = Annotated[int, Meta(ge=0, le=100_000)]


class _Section(Struct, rename="camel", frozen=True):
    pass


class MachineType(_Section, frozen=True):
    name: str
    cpu: Annotated[int, Meta(ge=1, le=100_000)]
    memory: str | float
    price: _Price
    spot_price: _Price | None = None
    arch: str = "amd64"
    gpus: _Count = 0
    gpu_resource: str = "nvidia.com/gpu"
    devices: str = ""
    max_pods: _Count = 0
    zones: tuple[str, ...] | None = None
    labels: dict[str, str] = field(default_factory=dict)
    patch: Json = field(default_factory=dict)

    def __post_init__(self) -> None:
        _check_label_value("name", self.name)
        if self.arch not in ARCHITECTURES:
            raise ValueError(f"arch is {self.arch!r}, and not one of {', '.join(ARCHITECTURES)}")
        if not _LEAST_MEMORY <= parse_quantity(str(self.memory)) <= _MOST_MEMORY:
            raise ValueError(f"memory is {self.memory}, which no node has; write it with a unit, like 16Gi")
        for key in (self.gpu_resource, *self.labels):
            if not _LABEL_KEY.fullmatch(key):
                raise ValueError(f"{key!r} is not the name of a label or a resource")
        for key, value in self.labels.items():
            _check_label_value(f"label {key}", value or "x")
        if self.devices:
            (trial := Declared()).add_devices(self.devices, source="devices")
            if trial.warnings:
                raise ValueError(trial.warnings[0].removeprefix("ignoring "))
        _check_patch(self.patch, _TYPE_WORDS)

    @property
    def memory_mib(self) -> int:
        return parse_quantity(str(self.memory)) // 2**20

    @property
    def words(self) -> Json:
        """What each placeholder of a patch stands for."""
        return dict(zip(_TYPE_WORDS, (self.name, self.cpu, self.memory_mib), strict=True))


class Zone(_Section, frozen=True):
    name: str
    """The value of its nodes' zone label."""
    failure_domain: str | int | None = None
    patch: Json = field(default_factory=dict)

    def __post_init__(self) -> None:
        _check_label_value("name", self.name)
        _check_patch(self.patch, _ZONE_WORDS)

    @property
    def domain(self) -> str:
        """What the machine API calls it."""
        return self.name if self.failure_domain is None else str(self.failure_domain)

    @property
    def words(self) -> Json:
        return dict.fromkeys(_ZONE_WORDS, self.domain)


class Patches(_Section, frozen=True):
    """JSON merge patches for the spec of an infrastructure machine, or for a providerSpec."""

    type: Json | None = None
    on_demand: Json | None = None
    spot: Json | None = None
    zone: Json | None = None

    def __post_init__(self) -> None:
        _check_patch(self.type, _TYPE_WORDS)
        _check_patch([self.on_demand, self.spot], ())
        _check_patch(self.zone, _ZONE_WORDS)


class MachineTypes(_Section, frozen=True):
    """The whole catalogue."""

    version: int
    types: tuple[MachineType, ...]
    zones: tuple[Zone, ...] = ()
    patches: Patches = field(default_factory=Patches)


def machine_types_for(pattern: Scalable, config_map: Json | None) -> MachineTypes:
    """The catalogue that a pattern names. Raises `BadConfiguration`."""
    meta = pattern.metadata
    key, where = meta.annotations.get(KEY_ANNOTATION, USUAL_KEY), f"ConfigMap {meta.namespace}/{CONFIG_MAP}"
    if config_map is None:
        raise BadConfiguration(f"there is no {where}. Create it, with the machine types under the key {key}.")
    data = config_map.get("data")
    if not (isinstance(data, dict) and isinstance(text := data.get(key), str)):
        raise BadConfiguration(
            f"{where} has no UTF-8 text under the key {key!r}. Add that, "
            f"or name another key in the pattern's annotation {KEY_ANNOTATION}."
        )
    if isinstance(parsed := _parse(text), str):
        raise BadConfiguration(f"{key} in {where}: {parsed}")
    return parsed


def filled(patch: Any, words: Mapping[str, object]) -> Any:
    """With each value that is a placeholder replaced."""
    if isinstance(patch, dict):
        return {key: filled(value, words) for key, value in patch.items()}
    if isinstance(patch, list):
        return [filled(value, words) for value in patch]
    return words.get(patch, patch) if isinstance(patch, str) else patch


@lru_cache(maxsize=16)
def _parse(text: str) -> MachineTypes | str:
    """Or its mistake, since a large one takes a second to read and is asked for again and again."""
    try:
        found = parse_versioned(text, MachineTypes, too_large="Write each type on one line, or list fewer.")
        _check_whole(found)
    except ValueError as error:
        return str(error)
    return found


def _check_whole(found: MachineTypes) -> None:
    _check_unique("type", (each.name for each in found.types))
    _check_unique("zone", zones := [each.name for each in found.zones])
    for each in found.types if zones else ():
        if unknown := sorted(set(each.zones or ()) - set(zones)):
            raise ValueError(f"type {each.name} names the zone {unknown[0]!r}. Add it to zones, or mend it.")
    if 2 * len(found.types) * len(zones) > _MOST_OFFERINGS:
        raise ValueError(f"its types times its zones are over {_MOST_OFFERINGS // 2:,}. List fewer.")


def _check_unique(what: str, names: Iterable[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"{what} {repeated[0]} is given twice. Remove one.")


def _check_label_value(what: str, value: str) -> None:
    if not _LABEL_VALUE.fullmatch(value):
        raise ValueError(f"{what} is {value!r}, but a label holds up to 63 letters, digits and inner - _ .")


def _check_patch(value: object, words: tuple[str, ...], depth: int = 0) -> None:
    if depth > _DEEPEST_PATCH:
        raise ValueError(f"a patch is over {_DEEPEST_PATCH} levels deep")
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            _check_patch(item, words, depth + 1)
    elif isinstance(value, str):
        if re.search(r"^\$|\$\{?(type|cpu|memory|zone)", value) and value not in words:
            usable = f"a whole value may be {', '.join(words)}" if words else "this one takes none"
            raise ValueError(f"a patch has the unknown placeholder {value!r}; {usable}")
    elif not (value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))):
        raise ValueError("a patch has a key or a value that JSON has not, such as a date; put it in quotes")
