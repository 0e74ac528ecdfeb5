"""Reads a pod history from a CSV file."""

import csv
import itertools
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import NamedTuple, TextIO, TypeVar

from autoscaler.cluster.pod_history import MAX_BYTES, MAX_ROWS, VERSION
from autoscaler.planning.reasons import count
from autoscaler.sandbox.history.cells import EPOCH, Amounts, TooLarge, is_empty, read_time, unit_remedy
from autoscaler.sandbox.history.columns import FIELDS, Column, find_columns, is_header
from nodegroups import BadConfiguration

T = TypeVar("T")
_Rows = Iterator[tuple[int, list[str]]]

_TITLE_ROWS = 20
_SEPARATORS = re.compile("[,;\t|]|  ")  # kubectl aligns its columns with spaces
_TOTALS = ("total", "totals", "grand total", "subtotal", "sum")
_NO_NAME = ("NaN", "NULL", "None", "N/A", "<none>", "<nil>")  # no pod or namespace can have these
_SHORTEN = "Export a shorter time, or fewer namespaces."
# Spreadsheets count days from 1900. These are the years 2000 to 2050.
_SPREADSHEET_DAYS = 36_526, 54_789


class RecordedPod(NamedTuple):
    """One row of a history. A time is None if it lies outside the history."""

    line: int
    namespace: str
    name: str
    workload: str
    is_job: bool
    millicores: int
    memory: int
    gpus: int
    start: float | None
    end: float | None


@dataclass(frozen=True)
class PodHistory:
    """The pods of a file, with its times."""

    pods: Sequence[RecordedPod]
    recorded: tuple[float, float] | None
    """When its recording began and ended, if it says."""
    notes: Sequence[str]
    """How it was read, and what of it was ignored."""


def read_history(
    path: Path, named: Mapping[str, str], units: Mapping[str, str], delimiter: str
) -> PodHistory:
    """`named` and `units` are by field. Raises `BadConfiguration` at the first mistake."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is over {MAX_BYTES // 2**20} MiB. {_SHORTEN}")
        with path.open(encoding="utf-8-sig", newline="") as file:
            return _Table(_rows(file, delimiter), named, units).read()
    except OSError as error:
        problem = f"it cannot be read ({error.strerror}). Check the path and its permissions."
    except UnicodeDecodeError:
        problem = "it is not UTF-8 text. Save it as CSV in UTF-8."
    except ValueError as error:
        problem = str(error)
    raise BadConfiguration(f"{path}: {problem}")


def _rows(file: TextIO, delimiter: str) -> _Rows:
    """Those that are not blank, each with the line that it begins on."""
    reader, line = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True), 1
    try:
        for number, row in enumerate(reader):
            if number > MAX_ROWS:
                raise ValueError(f"it has over {MAX_ROWS:,} rows. {_SHORTEN}")
            if any(cells := [cell.strip() for cell in row]):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"line {line}: {error}. Mend its quotes, or give --delimiter if that is not {delimiter!r}."
        ) from None


class _Table:
    """One reading of a file's rows."""

    def __init__(self, rows: _Rows, named: Mapping[str, str], units: Mapping[str, str]) -> None:
        top = list(itertools.islice(rows, _TITLE_ROWS))
        if not top:
            raise ValueError("it is empty. Write a row of titles, such as name,cpu,memory,start,end.")
        above = next((number for number, (_, row) in enumerate(top) if is_header(row, named)), None)
        if above is None and any(len(row) == 1 and _SEPARATORS.search(row[0]) for _, row in top):
            raise ValueError(
                "its cells are separated by another character. Give it with --delimiter, "
                "as in --delimiter=';', --delimiter=tab or --delimiter=' '."
            )
        line, self._header = top[above := above or 0]
        try:
            self._columns = find_columns(self._header, named, units)
        except ValueError as error:
            raise ValueError(f"line {line}: {error}") from None
        self._rows = itertools.chain(top[above + 1 :], rows)
        self._ignored = Counter({"above the titles": above})
        self._amounts = {
            field: Amounts(field, self._columns[field].unit)
            for field in ("cpu", "memory", "gpus")
            if field in self._columns
        }
        self._width = max((column.position + 1 for column in self._columns.values()), default=0)
        self._measures = [
            each for field, each in self._columns.items() if field in (*self._amounts, "start", "end")
        ]
        self._recorded: set[tuple[str, str]] = set()
        self._span: list[float] = []
        self._shared_gpus = 0

    def read(self) -> PodHistory:
        pods = []
        for line, row in self._rows:
            if why := self._why_ignored(row):
                self._ignored[why] += 1
                continue
            try:
                pods.append(self._pod(line, row))
            except TooLarge:
                if "history_version" not in self._columns:  # then its unit is the likelier mistake
                    raise
                self._ignored["of pods that are too large for any machine"] += 1
        if not pods:
            raise ValueError("it has no pod to replay. Write a row for each, below the titles.")
        for field, amounts in self._amounts.items():
            if (number := amounts.doubt()) is not None:
                place = _place(amounts.bare[number], self._columns[field])
                raise ValueError(f"{place}: {float(number):.12g} has no unit. {unit_remedy(field)}")
        self._check_times(pods)
        recorded = (min(self._span), max(self._span)) if self._span else None
        return PodHistory(pods, recorded, list(self._notes(pods)))

    def _why_ignored(self, row: list[str]) -> str:
        if row == self._header:
            return "with the titles again"
        if row[0].startswith("#") and not any(row[self._width - 1 :]):
            return "of comment"
        if row[0].lower().rstrip(":") in _TOTALS and "history_version" not in self._columns:
            return "of totals"
        if len(row) >= self._width and all(is_empty(row[each.position]) for each in self._measures):
            return "with no request and no time"
        if self._text(row, "kind").lower() in ("daemonset", "node"):
            return "of DaemonSet or mirror pods, which come with their nodes"
        return ""

    def _pod(self, line: int, row: list[str]) -> RecordedPod:
        if len(row) < self._width or any(row[len(self._header) :]):
            raise ValueError(
                f"line {line}: it has {count(len(row), 'cell')}, under {count(len(self._header), 'title')}. "
                "Give it one for each, and put quotes around any that holds the delimiter."
            )
        if "history_version" in self._columns:
            self._read_recording(line, row)
        cpu, memory, gpus = (self._amount(line, row, field) for field in ("cpu", "memory", "gpus"))
        start, end = self._time(line, row, "start"), self._time(line, row, "end")
        if start is not None and end is not None and end < start:
            place = _place(line, self._columns["end"])
            raise ValueError(f"{place}: the pod ends before it starts. Correct that, or leave the end empty.")
        self._shared_gpus += gpus % 1 > 0
        return RecordedPod(
            line,
            self._text(row, "namespace") or "default",
            self._text(row, "name") or f"line-{line}",
            self._text(row, "workload"),
            self._text(row, "kind").lower() in ("job", "cronjob"),
            math.ceil(cpu * 1000),
            math.ceil(memory),
            math.ceil(gpus),
            start,
            end,
        )

    def _read_recording(self, line: int, row: list[str]) -> None:
        if self._text(row, "history_version") not in (f"{VERSION}", f"{VERSION}.0"):
            place = _place(line, self._columns["history_version"])
            raise ValueError(f"{place}: this release reads version {VERSION}. Use the one that recorded it.")
        if (
            texts := (self._text(row, "recording_start"), self._text(row, "recording_end"))
        ) not in self._recorded:
            self._recorded.add(texts)
            times = (self._time(line, row, field) for field in ("recording_start", "recording_end"))
            self._span += (each for each in times if each is not None)

    def _text(self, row: list[str], field: str) -> str:
        column = self._columns.get(field)
        text = row[column.position] if column and column.position < len(row) else ""
        return (
            "" if text in _NO_NAME else text.removeprefix("'")[:253]
        )  # that quote keeps it from being a formula

    def _amount(self, line: int, row: list[str], field: str) -> Fraction:
        if field not in self._amounts:
            return Fraction(0)
        return self._cell(line, row, field, partial(self._amounts[field].read, line=line))

    def _time(self, line: int, row: list[str], field: str) -> float | None:
        if field not in self._columns:
            return None
        return self._cell(line, row, field, partial(read_time, unit=self._columns[field].unit))

    def _cell(self, line: int, row: list[str], field: str, read: Callable[[str], T]) -> T:
        try:
            return read(row[self._columns[field].position])
        except ValueError as error:
            raise type(error)(f"{_place(line, self._columns[field])}: {error}") from None

    def _check_times(self, pods: Sequence[RecordedPod]) -> None:
        times = [
            (time, pod.line, field)
            for pod in pods
            for field, time in (("start", pod.start), ("end", pod.end))
            if time is not None
        ]
        if not times:
            return
        (first, line, field), (last, other, _) = min(times), max(times)
        place = _place(line, self._columns[field])
        if self._columns[field].unit:
            return
        if first < EPOCH <= last:
            raise ValueError(
                f"{place}: it counts from zero, but line {other} has a date. Write both alike, or leave "
                f"an unknown time empty. If neither is a date, their unit is unclear. {unit_remedy('time')}"
            )
        if _SPREADSHEET_DAYS[0] < first and last < min(_SPREADSHEET_DAYS[1], first + 400):
            raise ValueError(
                f"{place}: {first:.12g} may be a spreadsheet's count of days. Save the times like "
                "2026-01-31 09:30:00, or give --unit time=s if they are seconds."
            )

    def _notes(self, pods: Sequence[RecordedPod]) -> Iterator[str]:
        columns = self._columns
        if "history_version" not in columns:
            read = (
                f"{field} from {each.title}" + f" in {each.unit}" * bool(each.unit)
                for field, each in columns.items()
                if field in FIELDS and (each.unit or each.title.lower() != field)
            )
            if text := ", ".join(read):
                yield f"The history gives {text}."
        used = {column.position for column in columns.values()}
        if unused := [title or "one with no title" for n, title in enumerate(self._header) if n not in used]:
            shown = list(dict.fromkeys(title[:40] for title in unused))
            yield f"These columns are ignored: {', '.join(shown[:30])}{', ...' * (len(shown) > 30)}."
        for why, rows in self._ignored.items():
            if rows:
                yield f"Ignored: {count(rows, 'row')} {why}."
        if unsized := sum(not (pod.millicores and pod.memory) for pod in pods):
            yield f"The request for cpu or memory is empty or 0 for {count(unsized, 'pod')}."
        if self._shared_gpus:
            yield f"A share of a GPU counts as a whole one, for {count(self._shared_gpus, 'pod')}."
        if repeats := len(pods) - len({(pod.namespace, pod.name, pod.start) for pod in pods}):
            yield (
                f"The name and start of a pod are repeated in {count(repeats, 'row')}. "
                "Each counts as a pod, so add up a pod's containers first."
            )


def _place(line: int, column: Column) -> str:
    return f"line {line}, column {column.title}"
