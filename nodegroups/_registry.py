"""Finds providers through the entry-point group `nodegroups.providers`."""

import difflib
import importlib.util
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from nodegroups._clock import Clock, SystemClock
from nodegroups._context import Context, Flag, NodesSpec
from nodegroups._errors import BadConfiguration, ProviderUnavailable
from nodegroups._protocols import Plugin, Provider

_GROUP = "nodegroups.providers"


@dataclass(frozen=True, slots=True, kw_only=True)
class InstalledProvider:
    """One provider name, and whether it can be used."""

    name: str
    distribution: str
    plugin: Plugin | None
    """None if it could not be loaded."""
    problem: str | None
    """Why it cannot be used, with the remedy."""


def installed_providers() -> list[InstalledProvider]:
    """Every provider name, sorted. It imports no SDK, and a broken plugin harms no other."""
    return [_inspect(name, entries) for name, entries in sorted(_entry_points().items())]


def load_plugin(name: str) -> Plugin:
    """The plugin of this name. No other is imported.

    Raises:
        ProviderUnavailable: It is unknown, broken or claimed twice, or its SDK is missing.
    """
    known = _entry_points()
    if name not in known:
        close = difflib.get_close_matches(name.lower(), known, n=1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise ProviderUnavailable(
            f"There is no provider {name!r}.{hint} Use one of {', '.join(sorted(known))}, "
            "or install the package that offers it."
        )
    found = _inspect(name, known[name])
    if found.plugin is None or found.problem:
        raise ProviderUnavailable(found.problem)
    return found.plugin


def open_provider(
    name: str,
    *,
    nodes: Sequence[str] = (),
    discovery: Sequence[str] = (),
    cloud_config: str | os.PathLike[str] | None = None,
    cluster_name: str = "",
    kubeconfig: str | os.PathLike[str] | None = None,
    env: Mapping[str, str] | None = None,
    clock: Clock | None = None,
    **flags: bool | str,
) -> Provider:
    """The provider of this name, refreshed once.

    `nodes` and `discovery` are lists of what `--nodes` and `--node-group-auto-discovery` take. `env`
    defaults to this process's environment. Other keywords are the plugin's flags, with `_` for `-`.

    Raises:
        BadConfiguration: The name or a setting is wrong.
        CloudError: The cloud could not be read.
    """
    plugin = load_plugin(name)
    defaults = {flag.name: flag.default for flag in plugin.flags}
    given = {key.replace("_", "-"): value for key, value in flags.items()}
    if unknown := sorted(given.keys() - defaults.keys()):
        raise BadConfiguration(
            f"Provider {name!r} has no setting {unknown[0]!r}. Its own are: {', '.join(defaults) or 'none'}."
        )
    for flag, value in given.items():
        if isinstance(value, bool) != isinstance(defaults[flag], bool):
            raise BadConfiguration(f"Setting {flag!r} takes a {type(defaults[flag]).__name__}. Give it one.")
    if isinstance(nodes, str) or isinstance(discovery, str):
        raise BadConfiguration('nodes and discovery are lists. Write them like nodes=["0:10:web"].')
    provider = plugin.create(
        Context(
            nodes=[NodesSpec.parse(spec) for spec in nodes],
            discovery=discovery,
            cloud_config=Path(cloud_config) if cloud_config else None,
            cluster_name=cluster_name,
            kubeconfig=Path(kubeconfig) if kubeconfig else None,
            flags=defaults | given,
            env=dict(os.environ if env is None else env),
            clock=clock or SystemClock(),
        )
    )
    try:
        provider.refresh()
    except BaseException:
        provider.close()
        raise
    return provider


def _entry_points() -> dict[str, list[metadata.EntryPoint]]:
    by_name: dict[str, list[metadata.EntryPoint]] = {}
    for entry in metadata.entry_points(group=_GROUP):
        by_name.setdefault(entry.name, []).append(entry)
    return by_name


def _inspect(name: str, entries: list[metadata.EntryPoint]) -> InstalledProvider:
    owners = " and ".join(sorted(entry.dist.name if entry.dist else entry.module for entry in entries))

    def result(plugin: Plugin | None, problem: str | None) -> InstalledProvider:
        told = problem and f"Provider {name!r} {problem}"
        return InstalledProvider(name=name, distribution=owners, plugin=plugin, problem=told)

    if len(entries) > 1:
        return result(None, f"is offered by {owners}. Uninstall all but one of them.")
    if shadow := _shadow(entries[0]):
        return result(
            None,
            f"cannot be loaded: another package named 'providers', at {shadow}, shadows the one in "
            "nodegroups. Rename it, or take its folder off the Python path.",
        )
    try:
        plugin = entries[0].load()
        _require_plugin(plugin, entries[0].value)
        missing = [(module, extra) for module, extra in plugin.requires.items() if not _importable(module)]
    except (Exception, SystemExit) as error:  # a stranger's import can fail in any way
        return result(None, f"is broken ({type(error).__name__}: {error}). Upgrade or uninstall {owners}.")
    if missing:
        module, extra = missing[0]
        return result(
            plugin, f"needs {module}, which is not installed. Reinstall {owners} with its [{extra}] extra."
        )
    return result(plugin, None)


def _require_plugin(plugin: object, target: str) -> None:
    if isinstance(plugin, type):
        raise TypeError(f"{target} is a class; the entry point must name an instance")
    if not isinstance(plugin, Plugin):
        raise TypeError(f"{target} lacks one of description, requires, flags and create")
    if not all(isinstance(flag, Flag) for flag in plugin.flags):
        raise TypeError(f"one of the flags of {target} is not a Flag")


def _shadow(entry: metadata.EntryPoint) -> str | None:
    """Where a `providers` that is not ours would be imported from."""
    if not (
        entry.dist and entry.dist.name == "nodegroups" and (spec := importlib.util.find_spec("providers"))
    ):
        return None
    ours = Path(__file__).resolve().parents[1] / "providers" / "__init__.py"
    if spec.origin and Path(spec.origin).resolve() == ours:
        return None
    return spec.origin or ", ".join(spec.submodule_search_locations or ())


def _importable(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ModuleNotFoundError:  # its parent package is missing
        return False
