"""Which column of a history holds what, and in which unit. A mistake raises ValueError."""

import re
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from nodegroups import parse_quantity


def _times(*verbs: str) -> tuple[str, ...]:
    return tuple(verb + noun for verb in verbs for noun in ("", "time", "timestamp", "at", "date", "ts"))


def _requests(*nouns: str) -> tuple[str, ...]:
    forms = ("{}request", "{}requests", "{}requested", "{}req", "request{}", "requests{}", "requested{}")
    return tuple(form.format(noun) for form in (*forms, "req{}", "plan{}", "num{}", "{}") for noun in nouns)


# Without case, spaces and punctuation. Of several that a file has, the first here is taken.
_NAMES = {
    "name": ("podname", "pod", "name", "metadataname", "instancesn", "podid", "instanceid", "id", "uid"),
    "namespace": ("namespace", "podnamespace", "metadatanamespace", "ns"),
    "workload": (
        *("workload", "workloadname", "owner", "ownername", "controller", "controllername", "createdbyname"),
        *("deployment", "app", "appname", "application", "service", "jobname"),
    ),
    "kind": ("ownerkind", "controllerkind", "createdbykind", "workloadkind", "workloadtype", "kind"),
    "cpu": (*_requests("cpu", "cpus", "vcpu", "vcpus", "cores"), "millicores", "millicpu"),
    "memory": _requests("memory", "mem", "ram"),
    "gpus": (*_requests("gpu", "gpus", "nvidiacomgpu"), "gpucount"),
    # A pod asks for room from its creation, however long it waited in the cluster that was recorded.
    "start": _times(
        "creation", "created", "create", "metadatacreation", "submit", "start", "started", "begin"
    ),
    "end": _times(
        "end", "ended", "finish", "finished", "completion", "deletion", "deleted", "delete", "stop"
    ),
}
FIELDS = tuple(_NAMES)
_REQUIRED = ("cpu", "memory", "start", "end")
_OF_RECORDINGS = ("recording_start", "recording_end", "history_version")
_SECONDS = {"s": Fraction(1), "ms": Fraction(1, 10**3), "us": Fraction(1, 10**6), "ns": Fraction(1, 10**9)}
_SECONDS |= {"sec": Fraction(1), "seconds": Fraction(1), "minutes": Fraction(60), "hours": Fraction(3600)}
UNITS: Mapping[str, Mapping[str, Fraction]] = {
    "cpu": {
        **dict.fromkeys(("cores", "core", "vcpu", "vcpus"), Fraction(1)),
        **dict.fromkeys(("millicores", "milli", "millis", "mcpu", "m"), Fraction(1, 1000)),
    },
    "memory": {
        **dict.fromkeys(("bytes", "b"), Fraction(1)),
        **{
            f"{each.lower()}{b}": parse_quantity(f"1{each}")
            for each in ("Ki", "Mi", "Gi", "Ti")
            for b in ("", "b")
        },
        **{f"{each.lower()}{b}": parse_quantity(f"1{each}") for each in "kMGT" for b in ("", "b")},
    },
    "start": _SECONDS,
    "end": _SECONDS,
}
"""By field and in lower case, what one of each is in cores, bytes or seconds."""
USUAL_UNITS = {
    "cpu": "cores or millicores",
    "memory": "bytes, Ki, Mi, Gi, MB or GB",
    "time": "s, ms, us, ns, minutes or hours",
}
# Formats that give a unit only in their documentation, by the columns that tell them apart.
_TRACES = {
    frozenset({"historyversion"}): {"cpu": "cores", "memory": "bytes"},
    frozenset({"instancesn", "rdmarequest", "maxinstancepernode"}): {"cpu": "cores", "memory": "Gi"},
}


class Column(NamedTuple):
    """One column of a history."""

    position: int
    title: str
    unit: str
    """Of its bare numbers, as a key of `UNITS` in any case. Empty if nothing says it."""


def is_header(row: Sequence[str], named: Mapping[str, str]) -> bool:
    """Whether it has two titles that are known or `named`, unlike a line of text above a table."""
    titles = {_bare(title) for title in named.values() if title}
    known = sum(next(_known(field, row), None) is not None for field in FIELDS)
    return known + sum(_bare(cell) in titles for cell in row) >= 2


def find_columns(
    header: Sequence[str], named: Mapping[str, str], units: Mapping[str, str]
) -> dict[str, Column]:
    """By field. `named` gives titles, or an empty one for a column that the file lacks."""
    _check(named, units)
    titles = [_bare(title) for title in header]
    columns = {
        field: Column(titles.index(_bare(field)), field, "")
        for field in _OF_RECORDINGS
        if _bare(field) in titles
    }
    documented = next((its for marks, its in _TRACES.items() if marks <= set(titles)), {})
    taken = {_bare(title) for title in named.values()}
    for field in FIELDS:
        if field in named:
            column = _named(field, named[field], header) if named[field] else None
        else:
            column = next(
                (each for each in _known(field, header) if titles[each.position] not in taken), None
            )
            if column is None and field in _REQUIRED:
                raise ValueError(
                    f"no column is known to hold the {field}, among {_listed(header)}. "
                    f"Name it with --column {field}=TITLE, or say that there is none with --column {field}="
                )
        if column:
            if titles.count(titles[column.position]) > 1:
                raise ValueError(f"two columns are titled {column.title!r}. Rename or delete one of them.")
            given = units.get("time" if field in ("start", "end") else field)
            columns[field] = column._replace(unit=given or column.unit or documented.get(field, ""))
    return columns


def _check(named: Mapping[str, str], units: Mapping[str, str]) -> None:
    for field in named.keys() - FIELDS:
        raise ValueError(f"no column can hold {field!r}. Name one for {', '.join(FIELDS)}.")
    for field, unit in units.items():
        if field not in USUAL_UNITS:
            raise ValueError(f"{field!r} takes no unit. Give one for {', '.join(USUAL_UNITS)}.")
        if unit.lower() not in UNITS.get(field, _SECONDS):
            raise ValueError(f"{unit!r} is no unit of {field}. Use {USUAL_UNITS[field]}.")


def _known(field: str, header: Sequence[str]) -> Iterator[Column]:
    titles = [_bare(title) for title in header]
    suffixes = ("", *UNITS.get(field, ()), *(("utc", "epoch", "unix") if field in ("start", "end") else ()))
    for name in _NAMES[field]:
        for position in (titles.index(name + each) for each in suffixes if name + each in titles):
            suffix = titles[position].removeprefix(name)
            unit = (
                "millicores" if name.startswith("milli") else suffix if suffix in UNITS.get(field, ()) else ""
            )
            yield Column(position, header[position], unit)


def _named(field: str, title: str, header: Sequence[str]) -> Column:
    found = [number for number, each in enumerate(header) if _bare(each) == _bare(title)]
    if not found:
        raise ValueError(f"there is no column {title!r} for the {field}. Name one of {_listed(header)}.")
    last_word = re.findall(r"[^\W_]+", f"none {title.casefold()}")[-1]
    return Column(found[0], header[found[0]], last_word if last_word in UNITS.get(field, ()) else "")


def _bare(title: str) -> str:
    return re.sub(r"[\W_]", "", title.casefold())


def _listed(header: Sequence[str]) -> str:
    return ", ".join(title[:40] for title in header[:30] if title) + ", ..." * (len(header) > 30)
