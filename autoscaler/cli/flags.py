"""The flags that make up `Settings`. Each has its field's name, and takes its default from there."""

from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from autoscaler.cli import values
from autoscaler.cli.parsing import Option, one_of
from autoscaler.cli.values import count, duration, positive, ratio, switch
from autoscaler.planning.reasons import span
from autoscaler.planning.settings import GOALS, Budget, Range, Settings, parse_condition
from nodegroups import BadConfiguration

_SECTIONS = {name: section for name, section in vars(Settings()).items() if name != "config"}
_DEFAULTS = {
    field.name: getattr(section, field.name) for section in _SECTIONS.values() for field in fields(section)
}


def _flag(name: str, parse: Callable[[str], Any], help: str, *aliases: str) -> Option:
    default = _DEFAULTS[name.replace("-", "_")]
    shown = None
    if parse in (duration, values.interval):
        shown = span(default)
    elif isinstance(default, tuple):
        shown = (":" if isinstance(default, Range) else ",").join(map(str, default))
    repeats = parse in (str, values.names, values.gpu_bounds, parse_condition)
    return Option(name, parse, help, default, repeats, aliases, shown)


SETTINGS_FLAGS = {
    "limits": [
        _flag("max-nodes-total", count, "the most nodes in the cluster; 0 for no limit"),
        _flag("cores-total", values.bounds, "MIN:MAX cores in the cluster"),
        _flag("memory-total", values.bounds, "MIN:MAX GiB in the cluster"),
        _flag("gpu-total", values.gpu_bounds, "TYPE:MIN:MAX GPUs in the cluster"),
        _flag(
            "max-nodes-per-scaleup", count, "the most nodes ordered in any --scan-interval; 0 for no limit"
        ),
        _flag("capacity-quotas-enabled", switch, "enforce CapacityQuotas, and keep their status"),
    ],
    "scale-up": [
        _flag("scan-interval", values.interval, "time between plans when nothing happens"),
        _flag("expander", values.expanders, "how to choose among groups; commas chain several"),
        _flag("new-pod-scale-up-delay", duration, "pods no older than this buy nothing"),
        _flag(
            "expendable-pods-priority-cutoff",
            values.integer,
            "pods of lower priority buy nothing and keep no node",
        ),
        _flag("allowed-scheduler-names", values.names, "if any are named, only their pending pods count"),
        _flag("bypassed-scheduler-names", values.names, "their pods may buy before they have been tried"),
        _flag("scale-up-from-zero", switch, "act while the cluster has no ready node"),
        _flag("enforce-node-group-min-size", switch, "grow groups that are below their minimum"),
        _flag(
            "predict-preemption",
            switch,
            "buy for the victims of a preemption, not for the pod that will preempt",
        ),
        _flag("nominate-pods", switch, "tell the scheduler which new node each pending pod was meant for"),
        _flag("max-binpacking-time", duration, "the longest search for nodes to buy"),
        _flag("balance-similar-node-groups", switch, "keep like groups at like sizes"),
        _flag("balancing-ignore-label", str, "a label that may differ between like groups"),
        _flag("balancing-label", str, "groups are alike if these labels are, whatever else differs"),
        _flag("max-allocatable-difference-ratio", ratio, "how far like groups' allocatable may differ"),
        _flag("max-free-difference-ratio", ratio, "how far like groups' free resources may differ"),
        _flag("memory-difference-ratio", ratio, "how far like groups' memory may differ"),
    ],
    "provisioning requests": [
        _flag("enable-provisioning-requests", switch, "answer ProvisioningRequests, as Kueue makes them"),
        _flag(
            "provisioning-request-wait-for-nodes", switch, "if false, Provisioned is set once a cloud accepts"
        ),
        _flag(
            "provisioning-request-timeout", duration, "one fails this long after its first order; 0 for never"
        ),
        _flag(
            "provisioning-request-initial-backoff-time",
            values.interval,
            "the first wait of one that has no room",
        ),
        _flag("provisioning-request-max-backoff-time", values.interval, "the longest"),
        _flag(
            "check-capacity-processor-instance", str.strip, "answer only the checks that name this instance"
        ),
    ],
    "headroom": [
        _flag("capacity-buffer-controller-enabled", switch, "size each CapacityBuffer, and write its status"),
        _flag("capacity-buffer-pod-injection-enabled", switch, "keep room for each CapacityBuffer's pods"),
        _flag(
            "capacity-buffer-pod-dry-run-enabled", switch, "size those pods by LimitRanges and RuntimeClasses"
        ),
        _flag("enable-proactive-scaleup", switch, "buy for the pods that controllers have yet to create"),
        _flag("pod-injection-limit", count, "it adds such pods until this many wait, with the real ones"),
    ],
    "health": [
        _flag("max-node-provision-time", duration, "how long a machine may take to become a node"),
        _flag("max-node-startup-time", duration, "how long a node may take to become ready"),
        _flag("startup-taint", str, "a node with this taint is still starting", "ignore-taint"),
        _flag("startup-taint-prefix", str, "likewise, for taints that begin so"),
        _flag("status-taint", str, "a taint that comes and goes, and is left out of templates"),
        _flag("ok-total-unready-count", count, "this many unready nodes never stop scaling"),
        _flag("max-total-unready-percentage", values.number, "a larger share of unready nodes stops scaling"),
        _flag(
            "initial-node-group-backoff-duration", duration, "how long a group rests after its first failure"
        ),
        _flag("max-node-group-backoff-duration", duration, "the longest rest"),
        _flag("node-group-backoff-reset-timeout", duration, "when a group's failures are forgotten"),
        _flag(
            "force-delete-unregistered-nodes",
            switch,
            "delete a machine that never registered, even below the minimum",
        ),
        _flag("force-delete-failed-nodes", switch, "likewise, one whose launch failed"),
    ],
    "scale-down": [
        _flag("scale-down-enabled", switch, "remove unneeded nodes"),
        _flag("scale-down-unready-enabled", switch, "remove unready ones too"),
        _flag("scale-down-unneeded-time", duration, "how long a node must be unneeded"),
        _flag("scale-down-unready-time", duration, "likewise, for an unready node"),
        _flag("scale-down-utilization-threshold", ratio, "a node with more than this requested stays"),
        _flag("scale-down-gpu-utilization-threshold", ratio, "likewise, for the GPUs of a GPU node"),
        _flag("ignore-daemonsets-utilization", switch, "leave DaemonSet pods out of utilisation"),
        _flag("ignore-mirror-pods-utilization", switch, "leave static pods out of utilisation"),
        _flag("scale-down-unmeasurable-nodes", switch, "count a node that offers no cpu or memory as idle"),
        _flag("scale-down-delay-after-add", duration, "pause after a scale-up"),
        _flag("scale-down-delay-after-delete", duration, "pause after a removal"),
        _flag("scale-down-delay-after-failure", duration, "pause after a failed removal"),
        _flag("scale-down-delay-type-local", switch, "those pauses hold for their own group only"),
        _flag(
            "node-deletion-candidate-ttl",
            duration,
            "at a start, a younger soft taint counts as unneeded time",
        ),
        _flag("unremovable-node-recheck-timeout", duration, "how long a node rests once found unremovable"),
        _flag("scale-down-simulation-timeout", duration, "the longest search for unneeded nodes"),
        _flag(
            "scale-down-non-empty-candidates-count", count, "stop at this many nodes to drain; 0 for no limit"
        ),
        _flag(
            "scale-down-candidates-pool-ratio", ratio, "with that limit, the share of nodes tried in one plan"
        ),
        _flag("scale-down-candidates-pool-min-count", count, "with that limit, the fewest tried"),
        _flag("max-scale-down-parallelism", positive, "the most removals at once"),
        _flag("max-drain-parallelism", positive, "the most of those that evict pods"),
        _flag("max-bulk-soft-taint-count", count, "the most soft taints changed in one plan; 0 for none"),
        _flag("max-bulk-soft-taint-time", duration, "the longest spent on them"),
    ],
    "consolidation": [
        Option(
            "optimize",
            one_of(*GOALS),
            "cost or calm: buy by price, consolidate and steer scale-in, for a low price or few evictions",
            "",
            implies=(
                ("expander", ("price",)),
                ("consolidation_enabled", True),
                ("scale_down_delay_after_add", 0),  # the trend of the load takes its place
            ),
        ),
        _flag(
            "consolidation-enabled", switch, "replace nodes by cheaper ones, in all groups that no pool names"
        ),
        _flag("consolidation-validation-time", duration, "how long a move must stay good before it is made"),
        _flag("consolidation-search-time", duration, "the longest that each of its searches holds up a plan"),
        _flag(
            "disruption-budget",
            Budget,
            "how many of a pool's nodes may go at once, as 3 or 20%; it limits plain scale-down too",
        ),
        _flag(
            "karpenter-node-pools", switch, "read Karpenter's NodePools, and take over from it once it stops"
        ),
        Option("config", str, "a YAML file of pools, prices and options for single groups", ""),
    ],
    "lifecycle": [
        _flag("replace-drifted-nodes", switch, "replace machines made from an older template"),
        _flag("max-node-age", duration, "replace nodes before they are this old; 0 for never"),
        _flag("repair-after", duration, "replace a node that has been unhealthy for this long; 0 for never"),
        _flag(
            "repair-condition",
            parse_condition,
            "TYPE[=STATUS][:TIME] of a condition that is unhealthy, in place of the usual ones",
        ),
        _flag("handle-interruptions", switch, "on a cloud's notice, buy at once and drain in time"),
        _flag(
            "interruption-condition",
            parse_condition,
            "TYPE[=STATUS][:TIME] of another condition that gives so much notice",
        ),
        _flag("interruption-taint", str, "another taint that gives notice"),
        _flag("start-successors-first", switch, "a sole replica's successor is Ready before it goes"),
        _flag(
            "return-to-preferred-groups", switch, "after a fall-back, move pods back once the group delivers"
        ),
    ],
    "draining": [
        _flag(
            "skip-nodes-with-local-storage", switch, "pods with hostPath or emptyDir volumes keep their node"
        ),
        _flag("skip-nodes-with-system-pods", switch, "young kube-system pods with no budget keep their node"),
        _flag("blocking-system-pod-distruption-timeout", duration, "how long such a pod is young"),
        _flag(
            "skip-nodes-with-custom-controller-pods", switch, "pods of unknown controllers keep their node"
        ),
        _flag("min-replica-count", count, "pods of smaller ReplicaSets keep their node"),
        _flag("cordon-node-before-terminating", switch, "cordon a node as well as tainting it"),
        _flag("node-delete-delay-after-taint", duration, "pause between the taint and the last validation"),
        _flag("max-graceful-termination-sec", count, "the longest grace period given to a pod, in seconds"),
        _flag("drain-priority-config", values.drain_bands, "PRIORITY:SECONDS,... evicts in rising bands"),
        _flag("max-pod-eviction-time", duration, "how long a refused eviction is retried"),
        _flag("daemonset-eviction-for-empty-nodes", switch, "evict DaemonSet pods from empty nodes"),
        _flag("daemonset-eviction-for-occupied-nodes", switch, "evict DaemonSet pods from drained nodes"),
        _flag(
            "node-deletion-delay-timeout",
            duration,
            "the longest that a delay-deletion annotation holds a node",
        ),
    ],
}


def settings_from(flags: Mapping[str, Any]) -> Settings:
    if flags["balancing_label"] and flags["balancing_ignore_label"]:
        raise BadConfiguration(
            "--balancing-label and --balancing-ignore-label exclude each other. Use one of them."
        )
    flags = {**flags, **_scheduler_names(flags)}
    if flags["karpenter_node_pools"] and flags["expander"] is _DEFAULTS["expander"]:
        flags["expander"] = ("price",)  # as Karpenter chooses
    sections = {
        name: replace(section, **{f.name: flags[f.name] for f in fields(section) if f.name in flags})
        for name, section in _SECTIONS.items()
    }
    if flags["config"]:
        from autoscaler.cli.config_file import read_config

        sections["config"] = read_config(Path(flags["config"]).expanduser())
    return Settings(**sections)


def _scheduler_names(flags: Mapping[str, Any]) -> dict[str, tuple[str, ...]]:
    """Each of the two flags may be repeated, and may list several."""
    allowed, bypassed = (sum(flags[f"{each}_scheduler_names"], ()) for each in ("allowed", "bypassed"))
    if allowed and (others := [name for name in bypassed if name not in allowed]):
        raise BadConfiguration(
            f"--bypassed-scheduler-names has {others[0]}, which --allowed-scheduler-names lacks. "
            "Add it there, or leave it out."
        )
    return {"allowed_scheduler_names": allowed, "bypassed_scheduler_names": bypassed}
