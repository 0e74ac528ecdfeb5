"""The groups that `--cloud-config` declares."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

import msgspec

from nodegroups import BadConfiguration, Declared, NodeTemplate
from nodegroups._yaml_file import NAME, NAME_RULE, check_group, convert, entry_name, parse_file
from nodegroups.machines._stamp import make_stamp

_DEFAULT_LABELS = {"kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
_Size = Annotated[int, msgspec.Meta(ge=0, le=100_000)]


class _File(msgspec.Struct, rename="camel"):
    version: Literal[1]
    cluster: str
    groups: list[Any]
    delete_nodes: bool = False


class _Group(msgspec.Struct, rename="camel"):
    name: str
    max_size: _Size
    capacity: dict[str, str | int | float]
    min_size: _Size = 0
    allocatable: dict[str, str | int | float] = {}
    labels: dict[str, Any] = {}
    taints: list[str] = []
    devices: str = ""
    options: dict[str, str | int | float | bool] = {}
    price: str | int | float | None = None
    machine: dict[str, Any] = {}
    drift_ignores: list[str] = []


@dataclass(frozen=True)
class GroupConfig:
    min_size: int
    max_size: int
    template: NodeTemplate
    options: Mapping[str, float | bool]
    settings: Mapping[str, Any]
    price: float | None
    stamp: str
    drift_ignores: Sequence[str]


@dataclass(frozen=True)
class Config:
    cluster: str
    delete_nodes: bool
    groups: Mapping[str, GroupConfig | BadConfiguration]


def parse_config(text: str, path: str) -> Config:
    """A group with bad settings is kept as its error. A mistake outside the groups raises it."""
    try:
        file = parse_file(text, _File, too_large="Keep large user data in files of its own.")
        if not NAME.fullmatch(file.cluster):
            raise ValueError(f"cluster {file.cluster!r} cannot be part of a host name. {NAME_RULE}")
    except ValueError as error:
        raise BadConfiguration(f"{path}: {error}") from None
    names = [entry_name(entry, number) for number, entry in enumerate(file.groups, 1)]
    counts = Counter(names)
    groups: dict[str, GroupConfig | BadConfiguration] = {}
    for name, entry in zip(names, file.groups, strict=True):
        try:
            if counts[name] > 1:
                raise ValueError("two groups have this name. Rename one of them.")
            groups[name] = _group(convert(entry, _Group))
        except ValueError as error:
            groups[name] = BadConfiguration(f"{path}: {error}")
    return Config(file.cluster, file.delete_nodes, groups)


def _add_settings(group: _Group, declared: Declared) -> None:
    for name, setting in group.options.items():
        declared.add_option(name, str(setting), source=f"options.{name}")
    if group.price is not None:
        declared.add_price(str(group.price), source="price")


def _group(group: _Group) -> GroupConfig:
    check_group(group.name, group.min_size, group.max_size, group.labels)
    if not {"cpu", "memory"} <= group.capacity.keys():
        raise ValueError("capacity needs cpu and memory. Write it like {cpu: 4, memory: 16Gi}.")
    declared = Declared(labels=_DEFAULT_LABELS | group.labels)
    allocatable = Declared(warnings=declared.warnings)
    for name, amount in group.capacity.items():
        declared.add_resource(name, str(amount), source=f"capacity.{name}")
    for name, amount in group.allocatable.items():
        allocatable.add_resource(name, str(amount), source=f"allocatable.{name}")
    declared.add_taints(",".join(group.taints), source="taints")
    declared.add_devices(group.devices, source="devices")
    _add_settings(group, declared)
    if declared.warnings:
        raise ValueError(declared.warnings[0].removeprefix("ignoring ") + ".")
    template = declared.apply(NodeTemplate(capacity={}))
    for name, free in allocatable.resources.items():
        if free > template.capacity.get(name, 0):
            raise ValueError(f"allocatable.{name} is more than capacity.{name}. Lower it, or raise that.")
    template = replace(template, allocatable=allocatable.resources)
    if strays := [key for key in group.drift_ignores if key not in group.machine]:
        raise ValueError(f"driftIgnores names {strays[0]!r}, which is no key of machine. Correct or drop it.")
    stamp = make_stamp(template, group.machine, group.drift_ignores)
    return GroupConfig(
        min_size=group.min_size,
        max_size=group.max_size,
        template=template,
        options=declared.options,
        settings=group.machine,
        price=declared.price,
        stamp=stamp,
        drift_ignores=group.drift_ignores,
    )
