"""The groups of a mock cloud, as a scenario or the file of `autoscaler mock` lists them."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from nodegroups import Declared
from nodegroups._scalars import parse_wait
from nodegroups._yaml_file import check_group, convert, entry_name, parse_file, reading
from nodegroups.testing import GroupSpec

_CHOICES = {"arch": ("amd64", "arm64"), "zone": ("a", "b", "c")}
_WORD = r"[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?"
_PAIR = re.compile(rf"([a-z0-9]([-a-z0-9.]{{0,251}}[a-z0-9])?/)?{_WORD}=({_WORD})?", re.ASCII)
_Size = Annotated[int, msgspec.Meta(ge=0, le=1000)]


class _File(msgspec.Struct):
    """The file that `autoscaler mock --groups` reads."""

    version: Literal[1]
    groups: list[Any]


class GroupEntry(msgspec.Struct, rename="camel"):
    """One group, as a file spells it."""

    name: str
    min_size: _Size = 0
    max_size: _Size = 10
    size: _Size | None = None
    cpu: Annotated[int, msgspec.Meta(ge=1, le=1024)] = 4
    memory_gib: Annotated[int, msgspec.Meta(ge=1, le=32_768)] = msgspec.field(default=16, name="memoryGiB")
    gpus: Annotated[int, msgspec.Meta(ge=0, le=16)] = 0
    arch: str = "amd64"
    zone: str = "a"
    labels: dict[str, Any] = {}
    taints: list[str] = []
    boot_time: str | int | float = "0s"
    price: Annotated[float, msgspec.Meta(ge=0, le=1_000_000)] | None = None
    spot: bool = False
    devices: str = ""
    driver_time: str | int | float = "0s"


def read_groups(path: Path) -> list[GroupSpec]:
    """Raises `BadConfiguration` at the first mistake: a test must not run on half of its groups."""
    with reading(path, str(path)) as text:
        return _specs(parse_file(text, _File, too_large="List fewer groups.").groups)


def _specs(entries: list[Any]) -> list[GroupSpec]:
    if not entries:
        raise ValueError("it has no group. List one under groups, as in `- name: web`.")
    specs: dict[str, GroupSpec] = {}
    for number, entry in enumerate(entries, 1):
        name = entry_name(entry, number)
        try:
            if name in specs:
                raise ValueError("two groups have this name. Rename one of them.")
            specs[name] = group_spec(convert(entry, GroupEntry))
        except ValueError as error:
            raise ValueError(f"group {name}: {error}") from None
    return list(specs.values())


def group_spec(group: GroupEntry) -> GroupSpec:
    check_group(group.name, group.min_size, group.max_size, group.labels)
    size = group.min_size if group.size is None else group.size
    if not group.min_size <= size <= group.max_size:
        raise ValueError(
            f"its size {size} is outside minSize {group.min_size} to maxSize {group.max_size}. "
            "Change the size, or widen the bounds."
        )
    for key, choices in _CHOICES.items():
        if (value := getattr(group, key)) not in choices:
            raise ValueError(f"there is no {key} {value!r}. Use one of {', '.join(choices)}.")
    declared = Declared()
    declared.add_taints(",".join(group.taints), source="taints")
    declared.add_devices(group.devices, source="devices")
    if declared.warnings:
        raise ValueError(declared.warnings[0].removeprefix("ignoring ") + ".")
    for key, value in (*group.labels.items(), *((taint.key, taint.value) for taint in declared.taints)):
        if not _PAIR.fullmatch(pair := f"{key}={value}"):
            raise ValueError(
                f"no node can have the label or taint {pair!r}. On each side, use at most 63 letters, digits "
                "and inner -, _ or dots; a key may follow a domain and a slash."
            )
    read: dict[str, Any] = {
        "size": size,
        "taints": tuple(declared.taints),
        "boot_time": _seconds("bootTime", group.boot_time),
        "driver_time": _seconds("driverTime", group.driver_time),
    }
    return GroupSpec(**msgspec.structs.asdict(group) | read)


def _seconds(key: str, value: str | float) -> float:
    try:
        return parse_wait(str(value))
    except ValueError as error:
        raise ValueError(f"{key}: {error}.") from None
