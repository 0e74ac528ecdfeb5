"""The flags of the Cluster Autoscaler 1.36, of its newer core, and of old manifests."""

DEFAULTS = """
    cloud-config= cluster-name= kubeconfig= namespace=kube-system address=:8085 scan-interval=10s
    write-status-configmap=true status-config-map-name=cluster-autoscaler-status
    record-duplicated-events=false emit-per-nodegroup-metrics=false v=0 enforce-node-group-min-size=false
    max-nodes-total=0 cores-total=0:320000 memory-total=0:6400000 expander=least-waste
    balance-similar-node-groups=false new-pod-scale-up-delay=0s max-node-provision-time=15m
    expendable-pods-priority-cutoff=-10 ok-total-unready-count=3 max-total-unready-percentage=45.0
    scale-down-enabled=true scale-down-unneeded-time=10m scale-down-unready-time=20m
    scale-down-utilization-threshold=0.5 scale-down-gpu-utilization-threshold=0.5
    scale-down-delay-after-add=10m scale-down-delay-after-delete=0s scale-down-delay-after-failure=3m
    skip-nodes-with-local-storage=true skip-nodes-with-system-pods=true
    skip-nodes-with-custom-controller-pods=true min-replica-count=0 ignore-daemonsets-utilization=false
    max-graceful-termination-sec=600 max-scale-down-parallelism=10 max-drain-parallelism=1
    cordon-node-before-terminating=true unremovable-node-recheck-timeout=5m max-bulk-soft-taint-count=10
    node-deletion-delay-timeout=2m leader-elect=true leader-elect-lease-duration=15s
    leader-elect-renew-deadline=10s leader-elect-retry-period=2s leader-elect-resource-lock=leases
    leader-elect-resource-name=cluster-autoscaler blocking-system-pod-distruption-timeout=1h
    daemonset-eviction-for-empty-nodes=false daemonset-eviction-for-occupied-nodes=true drain-priority-config=
    ignore-mirror-pods-utilization=false initial-node-group-backoff-duration=5m kube-client-burst=10
    kube-client-qps=5 max-allocatable-difference-ratio=0.05 max-binpacking-time=5m max-bulk-soft-taint-time=3s
    max-failing-time=15m max-free-difference-ratio=0.05 max-inactivity=10m max-node-group-backoff-duration=30m
    max-node-startup-time=15m max-pod-eviction-time=2m max-startup-time=20m memory-difference-ratio=0.015
    node-delete-delay-after-taint=5s node-group-backoff-reset-timeout=3h scale-down-candidates-pool-ratio=0.1
    scale-down-candidates-pool-min-count=50 scale-down-delay-type-local=false logging-format=text
    scale-down-simulation-timeout=30s scale-down-unready-enabled=true scale-up-from-zero=true
    estimator=binpacking kubernetes= scheduler-config-file= allowed-scheduler-names= bypassed-scheduler-names=
    capacity-buffer-controller-enabled=false capacity-buffer-pod-injection-enabled=false
    capacity-buffer-pod-dry-run-enabled=true enable-proactive-scaleup=false pod-injection-limit=5000
    capacity-quotas-enabled=false enable-provisioning-requests=false force-delete-failed-nodes=false
    node-deletion-candidate-ttl=0s force-delete-unregistered-nodes=false node-autoprovisioning-enabled=false
    provisioning-request-initial-backoff-time=1m provisioning-request-max-backoff-time=10m
    check-capacity-processor-instance=
"""
OTHER_VALUES = """
    nodes=0:10:web node-group-auto-discovery=asg:tag=k gpu-total=t4:0:8 balancing-ignore-label=pool
    startup-taint=a ignore-taint=b status-taint=c startup-taint-prefix=d
    grpc-expander-cert=a.pem grpc-expander-url=a:1
    scale-down-non-empty-candidates-count=30 max-empty-bulk-delete=10 max-nodes-per-scaleup=1000
"""
WITHOUT_EFFECT = """
    logtostderr alsologtostderr add-dir-header async-node-groups aws-use-static-instance-list
    bulk-mig-instances-listing-enabled check-capacity-batch-processing
    clusterapi-cloud-config-authoritative debugging-snapshot-enabled
    dynamic-node-delete-delay-after-taint-enabled enable-csi-node-aware-scheduling
    enable-dynamic-resource-allocation enable-graceful-degradation
    enable-inter-pod-affinity-hostname-fast-path fastpath-binpacking-enabled force-ds
    frequent-loops-enabled log-json-split-stream log-text-split-stream max-node-skip-eval-time-tracker-enabled
    node-removal-latency-tracking-enabled one-output parallel-scale-up profiling regional salvo-scale-up
    scale-from-unschedulable scaleup-simulation-for-skipped-node-groups-enabled skip-headers skip-log-headers
    parallel-drain stderrthreshold=info node-deletion-batcher-interval=0s
    check-capacity-provisioning-request-batch-timebox=10s
    check-capacity-provisioning-request-max-batch-size=10 cloud-provider-gce-l7lb-src-cidrs=10.0.0.0/8
    cloud-provider-gce-lb-src-cidrs=10.0.0.0/8 cluster-snapshot-parallelism=16 feature-gates=A=true
    gce-concurrent-refreshes=1 gce-mig-instances-min-refresh-wait-time=5s
    kube-api-content-type=application/json leader-elect-resource-namespace=a
    log-backtrace-at=a.go:1 log-dir=a log-file=a log-file-max-size=1800 log-flush-frequency=5s
    log-json-info-buffer-size=0 log-text-info-buffer-size=0 max-nodegroup-binpacking-duration=10s
    node-info-cache-expire-time=87600h
    pending-pods-batching-timeout=1s predicate-parallelism=4
    provisioning-request-max-backoff-cache-size=1000
    salvo-scale-up-budget=1m scheduler-verbosity=0 user-agent=a
    vmodule=a=1 max-autoprovisioned-node-group-count=15
"""


def words(flags):
    return [f"--{flag}" for flag in flags.split()]
