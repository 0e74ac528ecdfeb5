"""The flags of `autoscaler run` that set up the process around the loop."""

import re
from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any

from autoscaler.cli import values
from autoscaler.cli.cloud import path
from autoscaler.cli.output_flags import LOGGING_FORMAT
from autoscaler.cli.parsing import Option, Unsupported
from autoscaler.cli.values import switch
from autoscaler.live.options import Election, Options
from autoscaler.planning.reasons import span
from nodegroups import BadConfiguration

_DEFAULTS = vars(Options()) | {f"leader_elect_{name}": value for name, value in vars(Election()).items()}
_JITTER = 1.2


def _flag(name: str, parse: Callable[[str], Any], help: str) -> Option:
    default = _DEFAULTS[name.replace("-", "_")]
    timed = parse in (values.duration, values.interval)
    return Option(name, parse, help, default, shown_default=span(default) if timed else None)


def _object_name(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?", text):
        raise ValueError(f"{text!r} is not a Kubernetes name; use lower-case letters, digits, - and dots")
    return text


def _rate(text: str) -> float:
    """As in client-go, a negative rate means no limit, and 0 the default."""
    rate = values.number(text.removeprefix("-"))
    return 0 if rate and text.startswith("-") else rate or Options.kube_client_qps


def _lock(text: str) -> str:
    if text != "leases":
        raise Unsupported(
            "only a Lease can be the lock, and any other would let two autoscalers act together"
        )
    return text


PROCESS_FLAGS = {
    "process": [
        _flag(
            "dry-run", switch, "write nothing, tell what would be done, and compare with a live autoscaler"
        ),
        _flag("namespace", _object_name, "where its Lease and ConfigMaps are"),
        Option(
            "address",
            values.address,
            "HOST:PORT of /metrics and /health-check",
            Options.address,
            shown_default=":8085",
        ),
        _flag(
            "explain-port", values.port, "the loopback port that `autoscaler explain --from` asks; 0 for none"
        ),
        _flag(
            "kube-client-qps",
            _rate,
            "the most API requests a second for each of removals, nominations, state and reports",
        ),
        _flag("kube-client-burst", values.count, "the most API requests in a burst"),
        _flag("shutdown-timeout", values.duration, "how long SIGTERM waits for what is in flight"),
        _flag("max-inactivity", values.duration, "/health-check fails if the loop does not run for so long"),
        _flag("max-failing-time", values.duration, "likewise, if cluster or cloud is unreadable for so long"),
        _flag("max-startup-time", values.duration, "likewise, before they have first been read"),
    ],
    # These are not settings, which a dump may give.
    "remote expander": [
        Option("grpc-expander-url", str, "HOST:PORT of the server that --expander=grpc asks"),
        Option("grpc-expander-cert", path, "the PEM certificate of that server, or of its authority"),
    ],
    "reports": [
        LOGGING_FORMAT,
        Option(
            "v", values.integer, "4 names every pod and node of a line; 5 adds each plan and cloud call", 0
        ),
        _flag("write-status-configmap", switch, "keep the status ConfigMap"),
        _flag("status-config-map-name", _object_name, "its name"),
        _flag("record-duplicated-events", switch, "repeat an event after 10s, not after 5m"),
        _flag("emit-per-nodegroup-metrics", switch, "export metrics for each group"),
    ],
    "leader election": [
        Option("leader-elect", switch, "act only while holding the Lease", True),
        Option("leader-elect-resource-name", _object_name, "the Lease's name", Election.name),
        Option("leader-elect-resource-lock", _lock, "must be leases", "leases"),
        _flag("leader-elect-lease-duration", values.interval, "how long a standby waits for a silent leader"),
        _flag("leader-elect-renew-deadline", values.interval, "how long a leader acts without renewing"),
        _flag("leader-elect-retry-period", values.interval, "time between attempts"),
        Option(
            "karpenter-lease-name",
            _object_name,
            "Karpenter's Lease, which must be free under --karpenter-node-pools",
            "karpenter-leader-election",
        ),
    ],
}


def options_from(flags: Mapping[str, Any]) -> Options:
    flags = {
        **flags,
        "karpenter_lease": flags["karpenter_lease_name"] if flags["karpenter_node_pools"] else "",
    }
    given = {field.name: flags[field.name] for field in fields(Options) if field.name != "election"}
    return Options(**given, election=_election(flags) if flags["leader_elect"] else None)


def _election(flags: Mapping[str, Any]) -> Election:
    times = {
        name: flags[f"leader_elect_{name}"] for name in ("lease_duration", "renew_deadline", "retry_period")
    }
    election = Election(name=flags["leader_elect_resource_name"], **times)
    if not election.lease_duration > election.renew_deadline > _JITTER * election.retry_period:
        raise BadConfiguration(
            "--leader-elect-lease-duration must be longer than --leader-elect-renew-deadline, and that "
            f"longer than {_JITTER} times --leader-elect-retry-period. The defaults are 15s, 10s and 2s."
        )
    return election
