"""What a selector is given, and how it fails."""

from dataclasses import dataclass

# The API server's limits on an expression and on a device. A selector's cost is estimated by them.
EXPRESSION_BYTES = 10 * 1024
NAMES = 32
TEXT_BYTES = 64

_LONGEST_MESSAGE = 200


class SelectorError(Exception):
    """A selector has no verdict. The text is one short, printable line that says why."""

    def __init__(self, text: str) -> None:
        line = text.partition("\n")[0][:_LONGEST_MESSAGE]
        super().__init__("".join(char if char.isprintable() else "?" for char in line))


def unsupported(what: str) -> SelectorError:
    """The error for what Kubernetes may accept, but we could get wrong."""
    return SelectorError(f"the autoscaler cannot evaluate {what}: write the selector without it")


@dataclass(frozen=True, slots=True)
class Version:
    """The value of a `version` attribute, as written. A selector fails on a device if it is no semver."""

    text: str


Attribute = str | int | bool | Version
