"""`autoscaler run`: the loop on a real cluster."""

from collections.abc import Callable, Sequence
from contextlib import closing
from functools import lru_cache
from typing import Any

from autoscaler.cli import values
from autoscaler.cli.cloud import Cloud
from autoscaler.cli.flags import SETTINGS_FLAGS, settings_from
from autoscaler.cli.parsing import Option, one_of, parse
from autoscaler.planning.settings import Settings
from nodegroups import Provider, SettingsSource
from nodegroups._declared import parse_bool

_PROCESS_FLAGS = [
    Option("namespace", str, "where its ConfigMaps are", "kube-system"),
    Option("kube-client-qps", values.number, "the most API requests a second", 5),
    Option("kube-client-burst", values.positive, "the most API requests in a burst", 10),
    Option("logging-format", one_of("text", "json"), "text or json", "text"),
    Option("address", str, "where to serve", ":8085"),
    Option("leader-elect", parse_bool, "act only while holding the lease", True),
]


def main(argv: Sequence[str]) -> int:
    cloud = Cloud(argv)

    def read(words: Sequence[str]) -> dict[str, Any]:
        sections = {**cloud.flags, "process": _PROCESS_FLAGS, **SETTINGS_FLAGS}
        return parse("run", "Scale a cluster's nodes up and down.", sections, words)

    flags = read(argv)
    settings_from(flags)
    context = cloud.context(flags)

    from autoscaler.live import logs, runner

    with closing(context.kube_client()) as client, closing(cloud.plugin.create(context)) as provider:
        client.throttle(flags["kube_client_qps"], flags["kube_client_burst"])
        runner.run(
            client=client,
            provider=provider,
            settings=_live_settings(provider, lambda overrides: settings_from(read([*argv, *overrides]))),
            namespace=flags["namespace"],
            clock=context.clock,
            tell=logs.log_to_stderr(flags["logging_format"]),
        )
    return 0


def _live_settings(provider: Provider, read: Callable[[tuple[str, ...]], Settings]) -> Callable[[], Settings]:
    """The command line's, under what the provider finds in the cluster."""
    cached = lru_cache(maxsize=1)(read)
    return lambda: cached(tuple(provider.flag_overrides()) if isinstance(provider, SettingsSource) else ())
