"""Kubernetes' CEL library of semantic versions, as semver.org defines them."""

import re
from functools import lru_cache
from typing import Any

from autoscaler.cluster.cel.messages import Semver
from autoscaler.cluster.cel.values import TEXT_BYTES, SelectorError, unsupported

_NUMBER = "(?:0|[1-9][0-9]*)"
_WORDS = r"[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*"
_VERSION = re.compile(rf"(({_NUMBER}\.{_NUMBER}\.{_NUMBER})(?:-({_WORDS}))?)(?:\+{_WORDS})?")


def _canonical(text: str, normalize: bool) -> str | None:
    """The version without its build, which no comparison reads; None if it is not one."""
    if len(text) > 2 * TEXT_BYTES:
        raise unsupported(f"a version of over {2 * TEXT_BYTES} characters")
    if not (found := _VERSION.fullmatch(_normalized(text) if normalize else text)):
        return None
    numbers = [part for part in f"{found[2]}.{found[3] or ''}".split(".") if part.isdigit()]
    return found[1] if all(str(int(part)) == part and int(part) < 2**64 for part in numbers) else None


def _normalized(text: str) -> str:
    """Without a leading `v` or leading zeros, and with a missing minor or patch as 0."""
    parts = [_without_zeros(part) for part in text.removeprefix("v").split(".", 2)]
    return ".".join(parts + ["0"] * (3 - len(parts)))


def _without_zeros(part: str) -> str:
    if len(part) < 2:
        return part
    rest = part.lstrip("0")
    return rest if rest[:1].isdigit() else f"0{rest}"


def is_semver(text: str, normalize: bool = False) -> bool:
    return _canonical(text, normalize) is not None


@lru_cache(maxsize=4096)
def semver(text: str, normalize: bool = False) -> Any:
    if (canonical := _canonical(text, normalize)) is None:
        raise SelectorError(f"{text!r} is not a semantic version; write it like 1.2.3")
    return Semver(opaque_=canonical)


def order(version: Any) -> tuple[list[int], bool, list[tuple[bool, int, str]]]:
    """A sort key. A pre-release comes before its release, and within one a number before a word."""
    if not isinstance(version, Semver):
        raise SelectorError("a quantity is used as a version")
    release, _, pre = version.opaque_.partition("-")
    words = [(False, int(word), "") if word.isdigit() else (True, 0, word) for word in pre.split(".")]
    return [int(number) for number in release.split(".")], not pre, words


def number(position: int, version: Any) -> int:
    if (value := order(version)[0][position]) >= 2**63:
        raise unsupported("a version number beyond 64 bits")
    return value
