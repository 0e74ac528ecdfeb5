"""The flags for ProvisioningRequests."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class RequestSettings:
    """Which ProvisioningRequests are answered, and when."""

    enable_provisioning_requests: bool = False
    check_capacity_processor_instance: str = ""
    provisioning_request_initial_backoff_time: float = 60
    provisioning_request_max_backoff_time: float = 600
    provisioning_request_timeout: float = 45 * 60
    provisioning_request_wait_for_nodes: bool = True
