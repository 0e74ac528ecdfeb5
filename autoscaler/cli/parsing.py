"""Flags in Go's syntax, on argparse, and the variables that can stand for them."""

import argparse
import difflib
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from nodegroups import BadConfiguration
from nodegroups._scalars import parse_bool

_PREFIX = "NODEGROUPS_"
# Kubernetes gives each pod such variables for every Service whose name begins with "nodegroups".
_SERVICE_LINK = re.compile(r"_SERVICE_(HOST|PORT)|_PORT(_|$)")


class Unsupported(ValueError):
    """A value that the Cluster Autoscaler takes, and that asks for something we lack. It says why not."""


@dataclass(frozen=True)
class Option:
    """One flag: its name, how its value is parsed, and its help."""

    name: str
    parse: Callable[[str], Any]
    """Raises ValueError, with a message that says how to write the value."""
    help: str
    default: Any = None
    repeats: bool = False
    """Whether values accumulate in a tuple. Otherwise the last one wins."""
    aliases: tuple[str, ...] = ()
    shown_default: str | None = None
    hidden: bool = False
    """Whether only `--help-all` shows it."""
    check: Callable[[Any], None] | None = None
    """Is given the value that wins, and may raise `Unsupported`."""
    implies: tuple[tuple[str, Any], ...] = ()
    """If it is given: by `field`, the values of other flags that are not."""

    @property
    def variable(self) -> str:
        return _PREFIX + self.field.upper()

    @property
    def default_text(self) -> str:
        return self.shown_default or (str(self.default).lower() if self.default not in (None, "", ()) else "")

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
    """An `ArgumentParser` that raises `BadConfiguration` instead of exiting."""

    def error(self, message: str) -> NoReturn:
        raise BadConfiguration(f"{message.removeprefix('argument ')}. See `{self.prog} --help`.")


def parse(
    command: str,
    summary: str,
    sections: Mapping[str, Iterable[Option]],
    argv: Sequence[str],
    *,
    operand: str = "",
    env: Mapping[str, str] | None = None,
    refused: dict[str, str] | None = None,
) -> dict[str, Any]:
    """Every option's value, by its `field`. An `operand` is one word that is no flag.

    A flag that is not given is looked for in `env`. An unsupported value is an error, unless there is
    `refused` to note it in.
    """
    usage = f"autoscaler {command} {operand.upper()} [FLAG...]".replace("  ", " ")
    parser = _Parser(f"autoscaler {command}", usage, summary, allow_abbrev=False)
    if operand:
        parser.add_argument(operand, metavar=operand.upper(), help=argparse.SUPPRESS)
    options: dict[str, Option] = {}
    everything = "--help-all" in argv
    for title, members in sections.items():
        section = parser.add_argument_group(title)
        for option in members:
            flags = [f"--{name}" for name in (option.name, *option.aliases)]
            flags += [flag[1:] for flag in flags if len(flag) == 3]
            options |= dict.fromkeys(flags, option)
            text = argparse.SUPPRESS if option.hidden and not everything else _help(option)
            takes = "" if option.parse is parse_bool else "X"
            section.add_argument(*flags, dest=option.field, action="append", metavar=takes, help=text)
    if any(option.hidden for option in options.values()):
        parser.add_argument("--help-all", action="help", help="show the rare, ignored and refused flags too")
    if env is not None:
        parser.epilog = f"Each flag can also be a variable, as in {_PREFIX}DRY_RUN=true. The flag wins."
        _check_variables(env, {option.variable for option in options.values()})
    given, extra = parser.parse_known_args([_normalised(word, options) for word in argv])
    if extra:
        parser.error(_unknown(extra[0], options))
    values = {o.field: _value(o, getattr(given, o.field), env or {}, refused) for o in options.values()}
    is_given = {o.field for o in options.values() if getattr(given, o.field) or _variable(o, env or {})}
    for option in options.values():
        if option.field in is_given:
            values |= {name: value for name, value in option.implies if name not in is_given}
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


def _value(
    option: Option, texts: list[str] | None, env: Mapping[str, str], refused: dict[str, str] | None
) -> Any:
    source, default = f"--{option.name}", () if option.repeats else option.default
    if texts is None:
        if not (text := _variable(option, env)):
            return default
        source, texts = option.variable, text.split() if option.repeats else [text]
    try:
        values = tuple(map(option.parse, texts))
        if option.check:
            option.check(values[-1])
    except Unsupported as error:
        if refused is None:
            raise BadConfiguration(f"{source} is refused: {error}.") from None
        refused[option.name] = str(error)
        return default
    except ValueError as error:
        raise BadConfiguration(f"{source}: {error}.") from None
    return values if option.repeats else values[-1]


def _variable(option: Option, env: Mapping[str, str]) -> str:
    return env.get(option.variable, "").strip()


def _check_variables(env: Iterable[str], known: set[str]) -> None:
    """A slip in the name of a variable must not turn a dry run into a real one. Others may be a plugin's."""
    stems = {name.removeprefix(_PREFIX): name for name in known}
    for name in env:
        spelled = name.upper().replace("-", "_")
        if name in known or not spelled.startswith(_PREFIX) or _SERVICE_LINK.search(spelled):
            continue
        for stem in difflib.get_close_matches(spelled.removeprefix(_PREFIX), stems, n=1, cutoff=0.8):
            raise BadConfiguration(f"There is no variable {name}; did you mean {stems[stem]}?")


def _unknown(word: str, options: Iterable[str]) -> str:
    if not word.startswith("-"):
        hint = f"; join it to its flag, as in --flag={word}" if word.lower() in ("true", "false") else ""
        return f"{word!r} is not a flag{hint}"
    name = word.partition("=")[0]  # its value may be a secret
    close = difflib.get_close_matches(name.lower(), list(options), n=1)
    return f"There is no flag {name}" + "".join(f"; did you mean {flag}" for flag in close)


def _help(option: Option) -> str:
    default = option.default_text
    suffix = " (repeatable)" if option.repeats else f" (default {default})" if default else ""
    return (option.help + suffix).replace("%", "%%")
