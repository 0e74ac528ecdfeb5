"""Flags and keys of `--config` that do nothing without another."""

from collections.abc import Iterator, Mapping
from typing import Any

from autoscaler.planning.settings import Settings, all_lifecycles, lifecycle_of

# The last is a provider's.
_FOR_INTERRUPTIONS = ("interruption-condition", "interruption-taint", "interruption-queue")


def idle_settings(settings: Settings, flags: Mapping[str, Any] | None = None) -> Iterator[str]:
    """A warning for each. `flags` has the provider's too."""
    given = {**vars(settings.lifecycle), **(flags or {})}
    pools = [(pool, lifecycle_of(settings, pool)) for pool in settings.config.pools]
    anywhere = all_lifecycles(settings)
    if not any(each.handle_interruptions for each in anywhere):
        for name in _FOR_INTERRUPTIONS:
            if given.get(name.replace("-", "_")):
                yield f"--{name} has no effect without --handle-interruptions or handleInterruptions"
    if given.get("grpc_expander_url") and "grpc" not in settings.scale_up.expander:
        yield "--grpc-expander-url has no effect without grpc in --expander"
    if settings.lifecycle.repair_condition and not any(each.repair_after for each in anywhere):
        yield "--repair-condition repairs no node without --repair-after or repairAfter"
    named = (rule for each in anywhere for rule in each.repair_condition)
    if any(rule.matches("Ready", "True") for rule in named):
        yield "the repair condition Ready=True matches no node without another status: False or Unknown"
    if not settings.scale_down.scale_down_enabled and any(each.causes for each in anywhere):
        yield "--scale-down-enabled=false keeps every node, even those that other settings would replace"
    for pool, own in pools:
        if pool.repair_conditions and not own.repair_after:
            needed = "repairAfter or --repair-after"
            yield f"repairConditions of pool {pool.name} repairs no node without {needed}"
        if pool.sole_replicas and not own.start_successors_first:
            needed = "startSuccessorsFirst or --start-successors-first"
            yield f"soleReplicas of pool {pool.name} has no effect without {needed}"
