"""Checks that a `--scheduler-config-file` leaves the scheduler's filters as we simulate them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from autoscaler.cli.parsing import Unsupported
from nodegroups import BadConfiguration
from nodegroups._yaml import check_limits, load_documents
from nodegroups._yaml_file import reading

_LARGEST = 2**16
# These only rank the pods, or the nodes that have passed the filters.
_RANKING_POINTS = {"queueSort", "preScore", "score"}
_RANKING_ARGS = {
    "NodeResourcesFit": {"scoringStrategy"},
    "NodeResourcesBalancedAllocation": {"resources"},
    "InterPodAffinity": {"hardPodAffinityWeight", "ignorePreferredTermsOfExistingPods"},
}


class _PluginConfig(msgspec.Struct):
    name: str
    args: dict[str, Any] | None = None


class _Profile(msgspec.Struct, rename="camel"):
    plugins: dict[str, dict[str, Any] | None] | None = None
    plugin_config: list[_PluginConfig] | None = None


class _Configuration(msgspec.Struct, rename="camel", tag_field="kind", tag="KubeSchedulerConfiguration"):
    api_version: str
    profiles: list[_Profile] | None = None
    extenders: list[Any] | None = None


def require_usual_filters(path: str) -> None:
    """Raises `Unsupported` if the file may change which nodes a pod fits, or cannot be read."""
    try:
        with reading(Path(path).expanduser(), "the file", limit=_LARGEST) as text:
            configuration = _parse(text)
    except BadConfiguration as error:
        raise Unsupported(str(error).removesuffix(".")) from None
    if change := next(_changes(configuration), None):
        raise Unsupported(f"the file sets {change[:80]!r}, and only the default filters are simulated")


def _parse(text: str) -> _Configuration:
    if len(text) > _LARGEST:
        raise ValueError(f"it is over {_LARGEST // 1024} KiB")
    try:
        check_limits(text)
        (document,) = load_documents(text)
        return msgspec.convert(document, _Configuration)
    except (ValueError, RecursionError):  # their text may quote a key of an extender
        raise ValueError("it is not one KubeSchedulerConfiguration") from None


def _changes(configuration: _Configuration) -> Iterator[str]:
    if configuration.extenders:
        yield "extenders"
    for profile in configuration.profiles or ():
        for point, plugins in (profile.plugins or {}).items():
            if point not in _RANKING_POINTS and any((plugins or {}).values()):
                yield f"plugins.{point}"
        for plugin in profile.plugin_config or ():
            harmless = {"apiVersion", "kind", *_RANKING_ARGS.get(plugin.name, ())}
            yield from (f"{plugin.name}.{key}" for key in plugin.args or () if key not in harmless)
