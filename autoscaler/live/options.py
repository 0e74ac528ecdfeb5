"""The settings of the process around the loop. Each is named after its flag; times are in seconds."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Election:
    """The settings of leader election."""

    name: str = "cluster-autoscaler"
    lease_duration: float = 15
    renew_deadline: float = 10
    retry_period: float = 2


@dataclass(frozen=True, kw_only=True)
class Options:
    """The settings of the process around the loop."""

    namespace: str = "kube-system"
    address: tuple[str, int] = ("", 8085)
    explain_port: int = 8087
    dry_run: bool = False
    election: Election | None = Election()
    karpenter_lease: str = ""
    """The name of the Lease that must be free, if we stand in for Karpenter."""
    kube_client_qps: float = 5
    kube_client_burst: int = 10
    write_status_configmap: bool = True
    status_config_map_name: str = "cluster-autoscaler-status"
    record_duplicated_events: bool = False
    emit_per_nodegroup_metrics: bool = False
    max_inactivity: float = 600
    max_failing_time: float = 900
    max_startup_time: float = 1200
    shutdown_timeout: float = 25
