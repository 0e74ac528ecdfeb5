"""The `autoscaler` command. Each subcommand is a module with `main(argv)`, imported only when it runs."""

import difflib
import importlib
import io
import os
import sys
from collections.abc import Sequence

from nodegroups import BadConfiguration, NodeGroupsError

_HELP = ("-h", "--help", "help")
_COMMANDS = {
    "run": "scale a real cluster; takes the Cluster Autoscaler's flags",
    "doctor": "check that `run` would work with these flags",
    "plan": "show what it would do now, from a cluster or a dump; changes nothing",
    "explain": "say why one pod waits, or why one node stays",
    "retire": "have `run` replace one node, by the safe path",
    "simulate": "play a scenario file, or a history of pods, on a virtual clock",
    "record": "write a cluster's pods to a history that `simulate` replays; changes nothing",
    "demo": "watch a short day on a mocked cloud",
    "groups": "show the groups that a provider finds",
    "providers": "show the providers that are installed",
    "mock": "serve a mocked cloud on loopback",
    "serve-grpc": "offer a provider to an unmodified Cluster Autoscaler",
}


def main(argv: Sequence[str] | None = None) -> int:
    argv = list(sys.argv[1:] if argv is None else argv)
    if argv and argv[0].startswith("-") and argv[0] not in (*_HELP, "--version"):
        argv.insert(0, "run")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # its encoding may lack a character of a name
    try:
        status = _dispatch(argv)
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return int(argv[:1] in (["run"], ["doctor"]))  # a lost log or report is a failure
    except NodeGroupsError as error:
        from autoscaler.cli.terminal import plain

        print(f"autoscaler: {plain(str(error))}", file=sys.stderr)
        return 2 if isinstance(error, BadConfiguration) else 1
    except KeyboardInterrupt:
        return 130


def _dispatch(argv: list[str]) -> int:
    if not argv or argv[0] in _HELP:
        print("usage: autoscaler COMMAND [FLAG...]\n\nA Kubernetes node autoscaler for any cloud.\n")
        print(*(f"  {name:<12}{summary}" for name, summary in _COMMANDS.items()), sep="\n")
        print("\nFlags with no command mean `run`. `autoscaler COMMAND --help` lists a command's flags.")
        return 0
    if argv[0] == "--version":
        from importlib.metadata import version

        print(f"nodegroups {version('nodegroups')}")
        return 0
    command, *words = argv
    if command not in _COMMANDS:
        hint = "".join(
            f" Did you mean {name!r}?" for name in difflib.get_close_matches(command, _COMMANDS, n=1)
        )
        raise BadConfiguration(f"There is no command {command!r}.{hint} Use one of {', '.join(_COMMANDS)}.")
    status: int = importlib.import_module(f"{__name__}.{command.replace('-', '_')}").main(words)
    return status
