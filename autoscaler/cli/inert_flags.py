"""The Cluster Autoscaler's flags that do nothing here: ignored if that is harmless, and otherwise refused."""

from collections.abc import Iterator

from autoscaler.cli.parsing import Option, Unsupported
from autoscaler.cli.values import switch

SCHEDULER_CONFIG = "scheduler-config-file"
_NO_NEW_GROUPS = "groups are created only for a pool with a pattern; see createdGroups in --config"
_ONLY_STDERR = "logs go to stderr only, unbuffered; see --logging-format and -v"
_ONE_PLAN = "one plan covers all pending pods and may grow many groups; --max-binpacking-time bounds it"
_OTHER_PROVIDER = "it belongs to another provider"

# By why. A name that ends in = takes a value, and any other is a switch.
_IGNORED = {
    _ONLY_STDERR: """
        logtostderr alsologtostderr stderrthreshold= add-dir-header one-output skip-headers skip-log-headers
        log-backtrace-at= log-dir= log-file= log-file-max-size= log-flush-frequency= vmodule=
        log-json-info-buffer-size= log-text-info-buffer-size= log-json-split-stream log-text-split-stream
        scheduler-verbosity=""",
    _ONE_PLAN: """
        parallel-scale-up salvo-scale-up salvo-scale-up-budget=
        max-nodegroup-binpacking-duration= fastpath-binpacking-enabled enable-graceful-degradation""",
    "it tunes the Cluster Autoscaler's own simulator": """
        cluster-snapshot-parallelism= predicate-parallelism= enable-inter-pod-affinity-hostname-fast-path""",
    "a new unschedulable pod always wakes the loop, after a pause of at most 2s": """
        frequent-loops-enabled pending-pods-batching-timeout=""",
    "every group that a pod cannot use has a reason anyway": """
        scaleup-simulation-for-skipped-node-groups-enabled""",
    "volume limits are always simulated": "enable-csi-node-aware-scheduling",
    "every DaemonSet that suits a new node is always counted": "force-ds",
    "a template is never cordoned": "scale-from-unschedulable",
    "resource claims are always simulated": "enable-dynamic-resource-allocation",
    "no gate changes what is simulated": "feature-gates=",
    "--node-delete-delay-after-taint applies, and a node's pods are read again before it is deleted": """
        dynamic-node-delete-delay-after-taint-enabled""",
    "deletions that are ready together are sent together": "node-deletion-batcher-interval=",
    "a learned template lasts until its group changes": "node-info-cache-expire-time=",
    "--max-drain-parallelism alone decides": "parallel-drain",
    "there is no such endpoint or metric": """
        profiling debugging-snapshot-enabled node-removal-latency-tracking-enabled
        max-node-skip-eval-time-tracker-enabled""",
    "requests are always JSON, from the user agent nodegroups": "kube-api-content-type= user-agent=",
    "the Lease is in --namespace, as with the Cluster Autoscaler": "leader-elect-resource-namespace=",
    _NO_NEW_GROUPS: "async-node-groups max-autoprovisioned-node-group-count=",
    "one plan answers all ProvisioningRequests, and remembers each one's back-off": """
        check-capacity-batch-processing check-capacity-provisioning-request-batch-timebox=
        check-capacity-provisioning-request-max-batch-size= provisioning-request-max-backoff-cache-size=""",
    "no firewall rule is ever written": "cloud-provider-gce-l7lb-src-cidrs= cloud-provider-gce-lb-src-cidrs=",
    _OTHER_PROVIDER: """
        aws-use-static-instance-list regional gce-concurrent-refreshes= bulk-mig-instances-listing-enabled
        gce-mig-instances-min-refresh-wait-time= clusterapi-cloud-config-authoritative""",
}

# Each with the values that ask for nothing, and with why any other is refused.
REFUSED: dict[str, tuple[tuple[bool | str, ...], str]] = {
    "node-autoprovisioning-enabled": ((False,), _NO_NEW_GROUPS),
    "estimator": (("binpacking",), "there is no other estimator"),
    SCHEDULER_CONFIG: (
        ("",),
        "only the default filters are simulated; a file that changes only scores is accepted",
    ),
    "kubernetes": (("",), "the API server is named by --kubeconfig or by the pod's service account"),
}


def ignored_flags() -> Iterator[Option]:
    """The help of each says why it is ignored."""
    for why, names in _IGNORED.items():
        for name in names.split():
            yield Option(name.rstrip("="), str if name.endswith("=") else switch, why, hidden=True)


def refused_flags() -> Iterator[Option]:
    for name, (harmless, why) in REFUSED.items():

        def check(value: object, harmless: tuple[object, ...] = harmless, why: str = why) -> None:
            if value not in harmless:
                raise Unsupported(why)

        parse = switch if isinstance(harmless[0], bool) else str
        yield Option(name, parse, why, hidden=True, check=_check_file if name == SCHEDULER_CONFIG else check)


def _check_file(path: str) -> None:
    if path:
        from autoscaler.cli.scheduler_config import require_usual_filters

        require_usual_filters(path)
