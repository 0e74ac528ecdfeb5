"""The flags that keep room for pods which do not exist yet."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class HeadroomSettings:
    """CapacityBuffers, and proactive scale-up."""

    capacity_buffer_controller_enabled: bool = False
    capacity_buffer_pod_injection_enabled: bool = False
    capacity_buffer_pod_dry_run_enabled: bool = True
    enable_proactive_scaleup: bool = False
    pod_injection_limit: int = 5000

    @property
    def reads_buffers(self) -> bool:
        return self.capacity_buffer_controller_enabled or self.capacity_buffer_pod_injection_enabled

    @property
    def reads_quotas(self) -> bool:
        return self.capacity_buffer_controller_enabled or self.enable_proactive_scaleup
