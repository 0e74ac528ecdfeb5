"""The flags of a Cluster Autoscaler that is deployed in the cluster."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from autoscaler.cli.command_line import read_command_line
from autoscaler.cli.flags import SETTINGS_FLAGS
from autoscaler.cli.inert_flags import REFUSED, SCHEDULER_CONFIG
from autoscaler.cluster.dumps import Manifest
from autoscaler.explain.deployments import Deployment
from nodegroups import BadConfiguration

# Only these are taken. A dump must not choose which files are read, or which cloud is called.
_TAKEN = {
    *(name for options in SETTINGS_FLAGS.values() for o in options for name in (o.name, *o.aliases)),
    *("nodes", "node-group-auto-discovery", "cluster-name", "namespace", "max-empty-bulk-delete"),
} - {"config"}
_NEVER_PARSED = ("config", "h", "help", "help-all")


@dataclass(frozen=True)
class Deployed:
    """A Cluster Autoscaler's Deployment, with the flags that it runs with."""

    name: str
    words: Sequence[str]
    """The flags that bear on a plan."""
    refused: dict[str, str]


def find_cluster_autoscaler(manifests: Sequence[Manifest]) -> Deployed | None:
    for manifest in (each for each in manifests if each.kind == "Deployment" and each.built_in):
        for container in manifest.decode(Deployment).containers:
            if (words := container.cluster_autoscaler_words()) is not None:
                return _classify(f"{manifest.namespace}/{manifest.name}", _flags(words))
    return None


def _flags(words: Sequence[str]) -> list[tuple[str, list[str]]]:
    """Each flag's name, with its one or two words."""
    flags: list[tuple[str, list[str]]] = []
    for word in words:
        if re.match(r"--?[A-Za-z]", word):
            flags.append((word.lstrip("-").partition("=")[0].replace("_", "-"), [word]))
        elif flags:
            flags[-1][1].append(word)
    return [(name, given) for name, given in flags if name not in _NEVER_PARSED]


def _classify(name: str, flags: list[tuple[str, list[str]]]) -> Deployed:
    refused: dict[str, str] = {}
    if any(flag == SCHEDULER_CONFIG and not words[-1].endswith("=") for flag, words in flags):
        refused[SCHEDULER_CONFIG] = f"{REFUSED[SCHEDULER_CONFIG][1]}, and theirs was not read"
    flags = [(flag, words) for flag, words in flags if flag != SCHEDULER_CONFIG]
    # A variable's value is the pod's own, so it is neither read nor shown.
    flags = [(flag, words) for flag, words in flags if not any("$" in word for word in words)]
    provider = [word for flag, words in flags if flag == "cloud-provider" for word in words]
    try:
        refused |= read_command_line([w for _, words in flags for w in words], {}, any_provider=True).refused
    except BadConfiguration:  # it stops at the first, so ask about each alone
        for flag, words in flags:
            try:
                refused |= read_command_line([*provider, *words], {}, any_provider=True).refused
            except BadConfiguration as error:
                refused[flag] = (
                    str(error).partition(". See `")[0].removeprefix(f"--{flag}: ").removesuffix(".")
                )
    taken = [word for flag, words in flags if flag in _TAKEN and flag not in refused for word in words]
    return Deployed(name, taken, refused)
