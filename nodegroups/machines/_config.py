"""The groups that `--cloud-config` declares."""

import difflib
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, TypeVar

import msgspec
import yaml

from nodegroups import BadConfiguration, Declared, NodeTemplate

MAX_CHARACTERS = 256 * 1024
# Two of these and a suffix make a host name, which has at most 63 characters.
_NAME = re.compile(r"[a-z]([-a-z0-9]{0,23}[a-z0-9])?")
_NAME_RULE = "Use at most 25 lower-case letters, digits and inner dashes, starting with a letter."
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
    options: dict[str, str | int | float | bool] = {}
    price: str | int | float | None = None
    machine: dict[str, Any] = {}


S = TypeVar("S", _File, _Group)


@dataclass(frozen=True)
class GroupConfig:
    min_size: int
    max_size: int
    template: NodeTemplate
    options: Mapping[str, float | bool]
    settings: Mapping[str, Any]
    price: float | None


@dataclass(frozen=True)
class Config:
    cluster: str
    delete_nodes: bool
    groups: Mapping[str, GroupConfig | BadConfiguration]


class _Loader(yaml.SafeLoader):  # type: ignore[misc]
    """Refuses a repeated key. Left alone, one forgotten dash would silently merge two groups."""

    def compose_mapping_node(self, anchor: str | None) -> Any:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(None, None, f"{key.value!r} is given twice", key.start_mark)
                seen.add(key.value)
        return node


def parse_config(text: str, path: str) -> Config:
    """A group with bad settings is kept as its error. A mistake outside the groups raises it."""
    try:
        file = _convert(_document(text), _File)
        if not _NAME.fullmatch(file.cluster):
            raise ValueError(f"cluster {file.cluster!r} cannot be part of a host name. {_NAME_RULE}")
    except ValueError as error:
        raise BadConfiguration(f"{path}: {error}") from None
    names = [_name(entry, number) for number, entry in enumerate(file.groups, 1)]
    counts = Counter(names)
    groups: dict[str, GroupConfig | BadConfiguration] = {}
    for name, entry in zip(names, file.groups, strict=True):
        try:
            if counts[name] > 1:
                raise ValueError("two groups have this name. Rename one of them.")
            groups[name] = _group(_convert(entry, _Group))
        except ValueError as error:
            groups[name] = BadConfiguration(f"{path}: {error}")
    return Config(file.cluster, file.delete_nodes, groups)


def _document(text: str) -> object:
    if len(text) > MAX_CHARACTERS:
        raise ValueError(
            f"it is over {MAX_CHARACTERS // 1024} KiB. Keep large user data in files of its own."
        )
    try:
        documents = [document for document in yaml.load_all(text, _Loader) if document is not None]
    except yaml.MarkedYAMLError as error:  # its own text would quote the line, which may hold a secret
        mark = error.problem_mark
        place = f"line {mark.line + 1}, column {mark.column + 1}"
        raise ValueError(f"{place}: {error.problem}. Mend the YAML there.") from None
    except (yaml.YAMLError, ValueError, RecursionError):
        raise ValueError("it is not plain YAML. Look for control characters and impossible dates.") from None
    if len(documents) != 1:
        raise ValueError(
            f"it has {len(documents)} YAML documents. Write one, with version, cluster and groups."
        )
    return documents[0]


def _name(entry: object, number: int) -> str:
    name = entry.get("name") if isinstance(entry, dict) else None
    return name if isinstance(name, str) else f"number {number}"


def _convert(value: object, kind: type[S]) -> S:
    fields = msgspec.structs.fields(kind)
    keys = {field.encode_name.lower(): field.encode_name for field in fields}
    required = ", ".join(field.encode_name for field in fields if field.required)
    if not isinstance(value, dict):
        raise ValueError(f"expected a mapping. Write one with the keys {required}.")
    if kind is _File and value.get("version") != 1:
        raise ValueError("version is missing or unknown. This release reads `version: 1`, with no quotes.")
    for key in value:
        if key not in keys.values():
            close = difflib.get_close_matches(str(key).lower(), keys, n=1)
            hint = f"Did you mean {keys[close[0]]!r}?" if close else f"Use {', '.join(keys.values())}."
            raise ValueError(f"there is no key {key!r}. {hint}")
    try:
        return msgspec.convert({key: item for key, item in value.items() if item is not None}, kind)
    except msgspec.ValidationError as error:
        missing = "missing required" in str(error)
        remedy = f"Give all of {required}." if missing else "Correct that value."
        raise ValueError(f"{str(error).replace('$.', '')}. {remedy}") from None


def _group(group: _Group) -> GroupConfig:
    if not _NAME.fullmatch(group.name):
        raise ValueError(f"its name cannot be part of a host name. {_NAME_RULE}")
    if group.min_size > group.max_size:
        raise ValueError(
            f"it has minSize {group.min_size} but maxSize {group.max_size}. "
            f"Lower minSize, or raise maxSize to at least {group.min_size}."
        )
    if not {"cpu", "memory"} <= group.capacity.keys():
        raise ValueError("capacity needs cpu and memory. Write it like {cpu: 4, memory: 16Gi}.")
    for key, value in group.labels.items():
        if not isinstance(value, str):
            raise ValueError(f"YAML does not read the value of label {key!r} as text. Put it in quotes.")
    declared = Declared(labels=_DEFAULT_LABELS | group.labels)
    allocatable = Declared(warnings=declared.warnings)
    for name, amount in group.capacity.items():
        declared.add_resource(name, str(amount), source=f"capacity.{name}")
    for name, amount in group.allocatable.items():
        allocatable.add_resource(name, str(amount), source=f"allocatable.{name}")
    declared.add_taints(",".join(group.taints), source="taints")
    for name, setting in group.options.items():
        declared.add_option(name, str(setting), source=f"options.{name}")
    if group.price is not None:
        declared.add_price(str(group.price), source="price")
    if declared.warnings:
        raise ValueError(declared.warnings[0].removeprefix("ignoring ") + ".")
    template = declared.apply(NodeTemplate(capacity={}))
    for name, free in allocatable.resources.items():
        if free > template.capacity.get(name, 0):
            raise ValueError(f"allocatable.{name} is more than capacity.{name}. Lower it, or raise that.")
    template = replace(template, allocatable=allocatable.resources)
    return GroupConfig(
        group.min_size, group.max_size, template, declared.options, group.machine, declared.price
    )
