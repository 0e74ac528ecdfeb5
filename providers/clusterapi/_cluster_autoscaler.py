"""The spec of a ClusterAutoscaler, as the flags that the operator would pass."""

import re
from collections.abc import Iterator
from typing import Annotated, Literal

import msgspec

from nodegroups import parse_duration
from providers.clusterapi._objects import Json, Wire

_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
_Name = Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z0-9][A-Za-z0-9._/-]*\Z")]
_Mode = Literal["Enabled", "Disabled"]
_EXPANDERS = {"LeastWaste": "least-waste", "Priority": "priority", "Random": "random"}


class _Range(Wire, frozen=True):
    min: _Count
    max: _Count

    def __post_init__(self) -> None:
        if self.min > self.max:
            raise ValueError(f"min {self.min} is above max {self.max}")

    def __str__(self) -> str:
        return f"{self.min}:{self.max}"


class _GpuRange(_Range, frozen=True):
    type: _Name


class _Limits(Wire, frozen=True):
    max_nodes_total: _Count | None = None
    cores: _Range | None = None
    memory: _Range | None = None
    gpus: tuple[_GpuRange, ...] = ()


class _ScaleDown(Wire, frozen=True):
    enabled: bool
    delay_after_add: str | None = None
    delay_after_delete: str | None = None
    delay_after_failure: str | None = None
    unneeded_time: str | None = None
    utilization_threshold: str | None = None
    cordon_node_before_terminating: _Mode | None = None


class _ScaleUp(Wire, frozen=True):
    new_pod_scale_up_delay: str | None = None


class _Spec(Wire, frozen=True):
    resource_limits: _Limits = _Limits()
    scale_down: _ScaleDown | None = None
    scale_up: _ScaleUp = _ScaleUp()
    max_pod_grace_period: _Count | None = None
    pod_priority_threshold: Annotated[int, msgspec.Meta(ge=-(2**31), lt=2**31)] | None = None
    max_node_provision_time: str = ""
    ignore_daemonsets_utilization: bool | None = None
    skip_nodes_with_local_storage: bool | None = None
    enforce_node_group_min_size: _Mode | None = None
    balance_similar_node_groups: bool | None = None
    balancing_ignored_labels: tuple[_Name, ...] = ()
    startup_taints: tuple[_Name, ...] = ()
    expanders: tuple[Literal["LeastWaste", "Priority", "Random"], ...] = ()
    log_verbosity: _Count | None = None


def flags_of(spec: Json) -> tuple[str, ...]:
    """Raises `ValueError`, naming the field, if `spec` is invalid."""
    try:
        settings = _settings(msgspec.convert(spec, _Spec))
    except msgspec.ValidationError as error:
        raise ValueError(str(error).replace("`$", "`spec")) from None
    return tuple(f"--{name}={_spell(value)}" for name, value in settings if value is not None)


def _settings(spec: _Spec) -> Iterator[tuple[str, object]]:
    limits = spec.resource_limits
    yield "max-bulk-soft-taint-count", 0
    yield "max-nodes-total", limits.max_nodes_total
    yield "cores-total", limits.cores
    yield "memory-total", limits.memory
    yield from (("gpu-total", f"{gpu.type}:{gpu}") for gpu in limits.gpus)
    if spec.scale_down:
        yield "scale-down-enabled", spec.scale_down.enabled
        if spec.scale_down.enabled:
            yield from _scale_down(spec.scale_down)
    yield (
        "new-pod-scale-up-delay",
        _duration("scaleUp.newPodScaleUpDelay", spec.scale_up.new_pod_scale_up_delay),
    )
    yield "max-graceful-termination-sec", spec.max_pod_grace_period
    yield "expendable-pods-priority-cutoff", spec.pod_priority_threshold
    yield "max-node-provision-time", _duration("maxNodeProvisionTime", spec.max_node_provision_time or None)
    yield "ignore-daemonsets-utilization", spec.ignore_daemonsets_utilization
    yield "skip-nodes-with-local-storage", spec.skip_nodes_with_local_storage
    yield "enforce-node-group-min-size", _enabled(spec.enforce_node_group_min_size)
    yield "balance-similar-node-groups", spec.balance_similar_node_groups
    yield from (("balancing-ignore-label", label) for label in spec.balancing_ignored_labels)
    yield from (("startup-taint", taint) for taint in spec.startup_taints)
    yield "expander", ",".join(_EXPANDERS[name] for name in dict.fromkeys(spec.expanders)) or None
    yield "v", spec.log_verbosity


def _scale_down(spec: _ScaleDown) -> Iterator[tuple[str, object]]:
    yield "scale-down-delay-after-add", _duration("scaleDown.delayAfterAdd", spec.delay_after_add)
    yield "scale-down-delay-after-delete", _duration("scaleDown.delayAfterDelete", spec.delay_after_delete)
    yield "scale-down-delay-after-failure", _duration("scaleDown.delayAfterFailure", spec.delay_after_failure)
    yield "scale-down-unneeded-time", _duration("scaleDown.unneededTime", spec.unneeded_time)
    threshold = spec.utilization_threshold
    if threshold is not None and not (re.fullmatch(r"0?\.[0-9]+", threshold) and float(threshold) > 0):
        raise ValueError(
            f'spec.scaleDown.utilizationThreshold: {threshold!r} is not between 0 and 1, like "0.4"'
        )
    yield "scale-down-utilization-threshold", threshold
    yield "cordon-node-before-terminating", _enabled(spec.cordon_node_before_terminating)


def _duration(field: str, text: str | None) -> str | None:
    try:
        if text is not None and parse_duration(text) < 0:
            raise ValueError(f"{text!r} is negative")
    except ValueError as error:
        raise ValueError(f"spec.{field}: {error}") from None
    return text


def _enabled(mode: _Mode | None) -> bool | None:
    return None if mode is None else mode == "Enabled"


def _spell(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
