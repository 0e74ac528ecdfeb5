"""Reads the cells of one column of a history. A mistake raises ValueError, with the remedy."""

import re
from datetime import UTC, datetime
from fractions import Fraction

from autoscaler.sandbox.history.columns import UNITS, USUAL_UNITS
from nodegroups import parse_quantity
from nodegroups._scalars import is_number

EPOCH = 10**9
"""From this many seconds on, a time is a date: September 2001 or later."""
_NOTHING = frozenset(("", "-", "nan", "nat", "na", "n/a", "#n/a", "null", "none", "<none>", "<nil>", "\\n"))
_WITH_UNIT = re.compile(r"([0-9.]{1,30})\s*([A-Za-z]{1,10})")
_DATE = re.compile(
    r"([0-9]{4})[-/]([0-9]{2})[-/]([0-9]{2})(?:[ Tt]+([0-9:.,]+) ?([-+][0-9:]+|[Zz])?)?(?: UTC)?"
)
_MOST = {"cpu": 1024, "memory": 32_768 * 2**30, "gpus": 16}
_LAST_DATE = 2**32


class TooLarge(ValueError):
    """A request that no group of a scenario could hold."""


def is_empty(text: str) -> bool:
    return text.lower() in _NOTHING


class Amounts:
    """A column of requests. It gives cores, bytes or GPUs."""

    def __init__(self, field: str, unit: str) -> None:
        self._field, self._units = field, UNITS.get(field, {})
        self._scale = self._units[unit.lower()] if unit else None
        self._read: dict[str, Fraction] = {}
        self.bare: dict[Fraction, int] = {}
        """The numbers above 0 that nothing gives a unit, each with its first line."""

    def read(self, text: str, line: int) -> Fraction:
        if text not in self._read:
            self._read[text] = Fraction(0) if is_empty(text) else self._parse(text, line)
        return self._read[text]

    def doubt(self) -> Fraction | None:
        """A bare number, if these are unlikely to be cores or bytes, as Kubernetes would have them."""
        if not self.bare or self._field == "gpus":
            return None
        least, most = min(self.bare), max(self.bare)
        if self._field == "cpu":
            are_round = 2 * sum(not n % 5 for n in self.bare) > len(self.bare)
            return most if most > 448 or (most >= 100 and are_round) else None
        if least < 10**6:
            return least
        return most if most < 10**8 else None  # as many KiB are a usual request too

    def _parse(self, text: str, line: int) -> Fraction:
        match = _WITH_UNIT.fullmatch(text)
        try:
            if is_number(text):
                if (amount := parse_quantity(text)) and self._scale is None:
                    self.bare.setdefault(amount, line)
                    return amount if self._field != "gpus" else self._checked(text, amount)
                amount *= self._scale or 1
            elif match and match[2].lower() in self._units and (self._field, match[2]) != ("memory", "m"):
                amount = parse_quantity(match[1]) * self._units[match[2].lower()]
            else:
                amount = parse_quantity(text)
        except ValueError:
            example = {"cpu": "2, 0.5 or 500m", "memory": "512Mi or 1.5Gi", "gpus": "0 or 1"}[self._field]
            raise ValueError(f"{text[:40]!r} is not an amount. Write it like {example}.") from None
        return self._checked(text, amount)

    def _checked(self, text: str, amount: Fraction) -> Fraction:
        if amount < 0:
            raise ValueError(f"{text[:40]} is negative. Write 0 or more, or leave it empty.")
        if amount > _MOST[self._field]:
            raise TooLarge(f"{text[:40]} is more than any machine has. Correct it, or its unit.")
        if self._field == "memory" and text.endswith("m"):
            raise ValueError(f"{text[:40]} is in thousandths of a byte. Write megabytes like 512Mi.")
        return amount


def unit_remedy(field: str) -> str:
    return f"Say which with --unit {field}=UNIT: {USUAL_UNITS[field]}."


def read_time(text: str, unit: str) -> float | None:
    """In seconds, from 1970 or from the history's own zero. A date without a zone is in UTC."""
    if is_empty(text) or text.startswith(("0001-01-01", "9999-12-31")):  # no time in Go, and no end in SQL
        return None
    if is_number(text):
        if unit:
            return float(text) * float(UNITS["start"][unit.lower()])
        # No two of these units give a date of this century for the same number.
        dates = (float(text) / 1000**power for power in range(4))
        return next((each for each in dates if EPOCH <= each < _LAST_DATE), float(text))
    try:
        if not (match := _DATE.fullmatch(text)):
            raise ValueError
        year, month, day, time, zone = match.groups()
        time = re.sub(r"^(?=[0-9]:)", "0", time or "00")
        date = datetime.fromisoformat(f"{year}-{month}-{day}T{time}{(zone or '').upper()}")
    except ValueError:
        raise ValueError(
            f"{text[:40]!r} is not a time. Write seconds or a date like 2026-01-31T09:30:00Z, "
            "or leave it empty."
        ) from None
    return date.replace(tzinfo=date.tzinfo or UTC).timestamp()
