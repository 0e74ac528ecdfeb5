"""A Cluster Autoscaler's command line: what it sets, and which of its flags are ignored or refused."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from autoscaler.cli import values
from autoscaler.cli.cloud import Cloud
from autoscaler.cli.flags import SETTINGS_FLAGS, settings_from
from autoscaler.cli.idle_settings import idle_settings
from autoscaler.cli.inert_flags import REFUSED, ignored_flags, refused_flags
from autoscaler.cli.parsing import Option, parse
from autoscaler.cli.process_flags import PROCESS_FLAGS
from autoscaler.planning.settings import Settings, all_lifecycles
from nodegroups import BadConfiguration, Context, ProviderUnavailable

IGNORED_SECTION, REFUSED_SECTION = "ignored", "refused"
_OLDER = Option(
    "max-empty-bulk-delete", values.positive, "an older limit; it can lower --max-scale-down-parallelism"
)
# Left to --help-all.
_RARE = """
    max-binpacking-time max-allocatable-difference-ratio max-free-difference-ratio memory-difference-ratio
    startup-taint-prefix max-node-startup-time initial-node-group-backoff-duration
    max-node-group-backoff-duration node-group-backoff-reset-timeout ignore-mirror-pods-utilization
    scale-down-unmeasurable-nodes scale-down-simulation-timeout scale-down-non-empty-candidates-count
    scale-down-candidates-pool-ratio scale-down-candidates-pool-min-count max-bulk-soft-taint-time
    max-empty-bulk-delete blocking-system-pod-distruption-timeout node-delete-delay-after-taint
    force-delete-unregistered-nodes force-delete-failed-nodes
    daemonset-eviction-for-empty-nodes daemonset-eviction-for-occupied-nodes node-deletion-delay-timeout
    kube-client-burst max-inactivity max-failing-time max-startup-time status-config-map-name
    leader-elect-resource-name leader-elect-resource-lock leader-elect-lease-duration
    leader-elect-renew-deadline leader-elect-retry-period scale-up-from-zero node-deletion-candidate-ttl
    allowed-scheduler-names bypassed-scheduler-names grpc-expander-url grpc-expander-cert
    karpenter-lease-name"""


@dataclass(frozen=True)
class CommandLine:
    """A command line, parsed into the provider to open and the settings to plan with."""

    cloud: Cloud
    flags: Mapping[str, Any]
    """Every flag's value, by its name with `_` for `-`. A refused flag has its default."""
    settings: Settings
    ignored: Mapping[str, str]
    """The flags that were given and do nothing, each with why."""
    refused: Mapping[str, str]
    """Those that `autoscaler run` would not start with, each with why."""

    @property
    def warnings(self) -> list[str]:
        """Of what is set, and does nothing for lack of another setting."""
        return list(idle_settings(self.settings, self.flags))

    @property
    def unused(self) -> tuple[str, ...]:
        """The optional fields of an instance that these settings will not ask a provider for."""
        anywhere = all_lifecycles(self.settings)
        unused = ["drift"] * (not any(each.replace_drifted_nodes for each in anywhere))
        return *unused, *["repaired_by"] * (not any(each.repair_after for each in anywhere))

    def context(self, *, read_only: bool) -> Context:
        """For opening the provider."""
        return replace(self.cloud.context(self.flags, read_only=read_only), unused=self.unused)

    def require_supported(self) -> None:
        if self.refused:
            causes = (f"--{name} is refused: {why}." for name, why in self.refused.items())
            raise BadConfiguration(
                f"{' '.join(causes)} Leave such flags out, or stay with the Cluster Autoscaler."
            )

    def overridden(self, words: Sequence[str]) -> Settings:
        """The settings, with these flags added at the end. `--config` is not read again."""
        options = [replace(o, default=self.flags[o.field]) for o in _flat(sections(self.cloud))]
        flags = parse("run", "", {"": options}, words, refused={})
        flags |= {o.field: self.flags[o.field] + flags[o.field] for o in options if o.repeats}
        return replace(_settings(flags | {"config": ""}), config=self.settings.config)


def sections(cloud: Cloud) -> dict[str, list[Option]]:
    """Every flag of `autoscaler run`, by topic."""
    working = {**cloud.flags, **SETTINGS_FLAGS, **PROCESS_FLAGS}
    working["scale-down"] = [*working["scale-down"], _OLDER]
    rare, taken = _RARE.split(), {option.name for option in _flat(working)}
    return {
        **{title: [replace(o, hidden=o.name in rare) for o in options] for title, options in working.items()},
        IGNORED_SECTION: [option for option in ignored_flags() if option.name not in taken],
        REFUSED_SECTION: [option for option in refused_flags() if option.name not in taken],
    }


def read_command_line(
    argv: Sequence[str],
    env: Mapping[str, str],
    *,
    command: str = "run",
    summary: str = "",
    more: Mapping[str, Iterable[Option]] | None = None,
    any_provider: bool = False,
    operand: str = "",
) -> CommandLine:
    """It opens neither cluster nor cloud. `more` has the flags of a command other than `run`.

    With `any_provider`, a provider that cannot be loaded is among the refused, not an error.

    Raises:
        BadConfiguration: A flag is unknown, or its value is malformed.
    """
    refused: dict[str, str] = {}
    try:
        cloud = Cloud(argv, env)
    except ProviderUnavailable as error:
        if not any_provider:
            raise
        cloud, refused["cloud-provider"] = Cloud([]), str(error).removesuffix(".")
    known = sections(cloud)
    flags = parse(
        command, summary, {**(more or {}), **known}, argv, operand=operand, env=env, refused=refused
    )
    ignored = {o.name: o.help for o in known[IGNORED_SECTION] if flags[o.field] is not None}
    for option in known[REFUSED_SECTION]:
        if flags[option.field] not in (None, REFUSED[option.name][0][0]):
            ignored[option.name] = option.help
    return CommandLine(cloud, flags, _settings(flags), ignored, refused)


def _settings(flags: Mapping[str, Any]) -> Settings:
    most = flags["max_scale_down_parallelism"]
    return settings_from({**flags, "max_scale_down_parallelism": min(most, flags[_OLDER.field] or most)})


def _flat(by_title: Mapping[str, Iterable[Option]]) -> list[Option]:
    return [option for options in by_title.values() for option in options]
