"""Flags in Go's syntax, on argparse."""

import argparse
import difflib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from nodegroups import BadConfiguration
from nodegroups._declared import parse_bool


@dataclass(frozen=True)
class Option:
    name: str
    parse: Callable[[str], Any]
    """Raises ValueError, with a message that says how to write the value."""
    help: str
    default: Any = None
    repeats: bool = False
    """Whether values accumulate in a tuple. Otherwise the last one wins."""
    aliases: tuple[str, ...] = ()
    shown_default: str | None = None

    @property
    def field(self) -> str:
        return self.name.replace("-", "_")


def one_of(*choices: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text not in choices:
            raise ValueError(f"{text!r} is not one of {', '.join(choices)}")
        return text

    return parse


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise BadConfiguration(f"{message.removeprefix('argument ')}. See `{self.prog} --help`.")


def parse(
    command: str,
    summary: str,
    sections: Mapping[str, Iterable[Option]],
    argv: Sequence[str],
    *,
    operand: str = "",
) -> dict[str, Any]:
    """Every option's value, by its `field`. An `operand` is one word that is no flag."""
    usage = f"autoscaler {command} {operand.upper()} [FLAG...]".replace("  ", " ")
    parser = _Parser(f"autoscaler {command}", usage, summary, allow_abbrev=False)
    if operand:
        parser.add_argument(operand, metavar=operand.upper(), help=argparse.SUPPRESS)
    options: dict[str, Option] = {}
    for title, members in sections.items():
        section = parser.add_argument_group(title)
        for option in members:
            flags = [f"--{name}" for name in (option.name, *option.aliases)]
            flags += [flag[1:] for flag in flags if len(flag) == 3]
            options |= dict.fromkeys(flags, option)
            section.add_argument(*flags, dest=option.field, action="append", metavar="X", help=_help(option))
    given, extra = parser.parse_known_args([_normalised(word, options) for word in argv])
    if extra:
        parser.error(_unknown(extra[0], options))
    values = {option.field: _value(option, getattr(given, option.field)) for option in options.values()}
    return values | ({operand: getattr(given, operand)} if operand else {})


def peek(argv: Sequence[str], name: str) -> str | None:
    """One flag's value, before it is known which other flags exist."""
    parser = _Parser("autoscaler", add_help=False, allow_abbrev=False)
    parser.add_argument(f"--{name}", f"--{name.replace('-', '_')}", dest="value")
    value: str | None = parser.parse_known_args(argv)[0].value
    return value


def _normalised(word: str, options: Mapping[str, Option]) -> str:
    """In Go, `_` equals `-`, and a bare boolean is true and never takes the next word."""
    name, equals, value = word.partition("=")
    if (flag := name.replace("_", "-")) not in options:
        return word
    return f"{flag}=true" if options[flag].parse is parse_bool and not equals else flag + equals + value


def _value(option: Option, texts: list[str] | None) -> Any:
    if texts is None:
        return () if option.repeats else option.default
    try:
        values = tuple(map(option.parse, texts))
    except ValueError as error:
        raise BadConfiguration(f"--{option.name}: {error}.") from None
    return values if option.repeats else values[-1]


def _unknown(word: str, options: Iterable[str]) -> str:
    if not word.startswith("-"):
        hint = f"; join it to its flag, as in --flag={word}" if word.lower() in ("true", "false") else ""
        return f"{word!r} is not a flag{hint}"
    name = word.partition("=")[0]  # its value may be a secret
    close = difflib.get_close_matches(name.lower(), list(options), n=1)
    return f"There is no flag {name}" + "".join(f"; did you mean {flag}" for flag in close)


def _help(option: Option) -> str:
    default = option.shown_default or (
        str(option.default).lower() if option.default not in (None, "", ()) else ""
    )
    suffix = " (repeatable)" if option.repeats else f" (default {default})" if default else ""
    return (option.help + suffix).replace("%", "%%")
