"""Whose pending pods count."""

from dataclasses import dataclass

import msgspec

from autoscaler.cluster.pods import Pod


@dataclass(frozen=True, kw_only=True)
class SchedulerSettings:
    """The schedulers whose pods buy nodes, and those whose verdict is not waited for."""

    allowed_scheduler_names: tuple[str, ...] = ()
    """Empty for all."""
    bypassed_scheduler_names: tuple[str, ...] = ()

    def allows(self, pod: Pod) -> bool:
        return not self.allowed_scheduler_names or pod.traits.scheduler in self.allowed_scheduler_names

    def bypasses(self, pod: Pod) -> bool:
        """Whether a pod that has no node counts as unschedulable before it has been tried."""
        return pod.traits.scheduler in self.bypassed_scheduler_names and not pod.shape.gated

    def applied_to(self, pod: Pod) -> Pod:
        """Such a pod, marked as unschedulable; any other as it is."""
        is_bypassed = not pod.unschedulable and self.bypasses(pod)
        return msgspec.structs.replace(pod, unschedulable=True) if is_bypassed else pod
