"""`autoscaler run`: the loop on a real cluster."""

import os
from collections.abc import Sequence
from functools import lru_cache

from autoscaler.cli.command_line import read_command_line
from autoscaler.cli.grpc_expander import open_grpc_expander
from autoscaler.cli.process_flags import options_from
from autoscaler.planning.settings import Settings
from nodegroups import Provider, SettingsSource


def main(argv: Sequence[str]) -> int:
    line = read_command_line(argv, os.environ, summary="Scale a cluster's nodes up and down.")
    line.require_supported()
    options = options_from(line.flags)
    context = line.context(read_only=options.dry_run)
    overridden = lru_cache(maxsize=1)(line.overridden)

    def settings(provider: Provider) -> Settings:
        """The command line's, under what the provider finds in the cluster."""
        words = tuple(provider.flag_overrides()) if isinstance(provider, SettingsSource) else ()
        return overridden(words) if words else line.settings

    from autoscaler.cli.answers import answer
    from autoscaler.live.logs import Log
    from autoscaler.live.runner import Runner

    log = Log(line.flags["logging_format"], line.flags["v"])
    for name, why in line.ignored.items():
        log.info("flag", f"--{name} is ignored: {why}")
    for warning in line.warnings:
        log.warning("flag", warning)
    with open_grpc_expander(line, context.clock) as expander:
        runner = Runner(options, context, log, answer, expander)
        return runner.run(lambda: line.cloud.plugin.create(context), settings)
