"""What a selector is given, and how it fails."""

from dataclasses import dataclass


class SelectorError(Exception):
    """A selector has no verdict. The text is one short line that says why."""


@dataclass(frozen=True, slots=True)
class Version:
    """The value of a `version` attribute, as written. A selector fails on a device if it is no semver."""

    text: str


Attribute = str | int | bool | Version
