"""The autoscalers that the benchmarks compare. A peer's binary is named by a variable."""

import argparse
import os
import sys
from pathlib import Path
from typing import NamedTuple

from tests.cluster.running import COMMAND
from tests.real import karpenter

CLUSTER_AUTOSCALER = "CLUSTER_AUTOSCALER_BIN", "the binary of the Cluster Autoscaler, with Cluster API"
QUICK_CLIENT = "--kube-client-qps=200 --kube-client-burst=400"
_VALIDATION = "--consolidation-validation-time=2s"
_UNLIMITED = f"{QUICK_CLIENT} {_VALIDATION} --disruption-budget=100%"
_LEAST_WASTE = f"{QUICK_CLIENT} --expander=least-waste --max-drain-parallelism=10"


class Contestant(NamedTuple):
    """An autoscaler with its settings."""

    name: str
    title: str
    """Its row in a table."""
    flags: str = ""
    needs: tuple = ()
    """Of a peer: each variable, with what it names. The binary comes first."""

    def paths(self):
        return [Path(os.environ[variable]).absolute() for variable, _ in self.needs]

    def command(self):
        program = self.paths()[:1] or [COMMAND, "--explain-port=0"]
        return [*map(str, program), *self.flags.split()]


CONTESTANTS = {
    each.name: each
    for each in (
        Contestant("plain", "nodegroups", QUICK_CLIENT),
        Contestant(
            "price",
            "nodegroups, price and consolidation",
            f"--expander=price --consolidation-enabled {_UNLIMITED}",
        ),
        Contestant("cost", "nodegroups, `--optimize=cost`", f"--optimize=cost {_UNLIMITED}"),
        Contestant("calm", "nodegroups, `--optimize=calm`", f"--optimize=calm {_UNLIMITED}"),
        Contestant(
            "cost-limited",
            "nodegroups, `--optimize=cost`, default client rate and budget",
            f"--optimize=cost {_VALIDATION}",
        ),
        Contestant("karpenter", "Karpenter", needs=(karpenter.BINARY, karpenter.DEFINITIONS)),
        Contestant("ca", "Cluster Autoscaler", _LEAST_WASTE, (CLUSTER_AUTOSCALER,)),
        Contestant(
            "ca-fastest",
            "Cluster Autoscaler, fastest",
            f"{_LEAST_WASTE} --fastpath-binpacking-enabled --salvo-scale-up",
            (CLUSTER_AUTOSCALER,),
        ),
    )
}


def add_who(parser, default, among=CONTESTANTS):
    """Adds `--who`, whose value is the contestants that can run. Each of the others is named as skipped."""

    def named(text):
        names = dict.fromkeys(text.split(","))
        if unknown := [name for name in names if name not in among]:
            raise argparse.ArgumentTypeError(f"{unknown[0]!r} is none of {', '.join(among)}")
        return [CONTESTANTS[name] for name in names if _is_supplied(CONTESTANTS[name])]

    text = f"any of {', '.join(among)}\n(default: {default})"
    parser.add_argument("--who", type=named, default=default, metavar="NAME,...", help=text)


def _is_supplied(contestant):
    for variable, what in contestant.needs:
        if not (named := os.environ.get(variable)):
            print(f"Skipped {contestant.name}: set {variable} to {what}.", file=sys.stderr)
            return False
        if not Path(named).exists():
            raise argparse.ArgumentTypeError(f"{variable} ({named}) does not exist. Set it to {what}.")
    return True
