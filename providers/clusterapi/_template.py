"""The node that a group's next Machine becomes: from annotations, its spec and its infrastructure."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from msgspec import field

from nodegroups import CapacityType, Declared, NodeTemplate, parse_quantity
from providers.clusterapi._api import CAPACITY, MACHINE_API, Api
from providers.clusterapi._objects import Scalable, Wire

_NVIDIA = "nvidia.com/gpu"
_OLDER_KEYS = {"vCPU": "cpu", "memoryMb": "memory", "GPU": "gpu-count", "maxPods": "maxPods"}
_SYNCED_DOMAINS = (".node-restriction.kubernetes.io", ".node.cluster.x-k8s.io")


class _NodeInfo(Wire, frozen=True):
    architecture: str = ""
    operating_system: str = ""


class Infrastructure(Wire, frozen=True):
    """The status of an infrastructure template."""

    capacity: dict[str, str | int] = field(default_factory=dict)
    node_info: _NodeInfo = _NodeInfo()


@dataclass(frozen=True, slots=True)
class Unread:
    """An infrastructure template that could not be read."""

    why: str
    temporary: bool = False
    """Whether a later read may work. If not, the annotations are all that will be known."""


def translate_older_keys(annotations: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """The Machine API's own capacity annotations as the newer ones, and a warning for each bad one."""
    newer, warnings = {}, []
    for old, new in _OLDER_KEYS.items():
        text = annotations.get(f"{MACHINE_API}/{old}", "").strip()
        if text.isascii() and text.isdecimal() and len(text) < 10:
            newer[CAPACITY + new] = str(int(text) * (2**20 if new == "memory" else 1))
        elif text:
            warnings.append(f"ignoring {MACHINE_API}/{old}: {text!r} is not a whole number")
    if CAPACITY + "gpu-count" in newer:
        newer[CAPACITY + "gpu-type"] = _NVIDIA
    return newer, warnings


def declare(
    api: Api,
    resource: Scalable,
    infrastructure: Infrastructure | Unread | None,
    arch: str,
    *,
    from_zero: bool,
) -> tuple[Declared, NodeTemplate | None]:
    """All that is known of the group's nodes and options, and its template if that is known in full."""
    unread = infrastructure if isinstance(infrastructure, Unread) else None
    declared = declared_node(
        api, resource, infrastructure if isinstance(infrastructure, Infrastructure) else None, arch
    )
    if unread and unread.temporary:
        lack = f"its template is not known yet ({unread.why})"
    elif not has_readable_taints_and_labels(resource):
        lack = "its template is not used while a taint or label of it cannot be read"
    elif not {"cpu", "memory"} <= declared.resources.keys():
        cause = f" ({unread.why})" if unread else ""
        lack = (
            f"its capacity is unknown{cause}; to grow it from zero, annotate it with {CAPACITY}cpu and memory"
        )
    else:
        template = declared.apply(NodeTemplate(capacity={}))
        spot = any(key.endswith("/interruptible-instance") for key in template.labels)
        if origin := resource.metadata.origin:
            spot = origin.capacity_type is CapacityType.SPOT
        return declared, replace(template, spot=spot)
    if from_zero:
        declared.warnings.append(lack)
    return declared, None


def has_readable_taints_and_labels(resource: Scalable) -> bool:
    """Without one of them, a node could be bought for pods that cannot use it."""
    trial, annotations = Declared(), resource.metadata.annotations
    _add_spec_taints(resource, trial)
    trial.add_taints(annotations.get(CAPACITY + "taints", ""), source="")
    trial.add_labels(annotations.get(CAPACITY + "labels", ""), source="")
    return not trial.warnings


def _add_spec_taints(resource: Scalable, declared: Declared) -> None:
    for taint in resource.spec.template.spec.taints:
        declared.add_taints(f"{taint.key}={taint.value}:{taint.effect}", source="spec.template.spec.taints")


def declared_node(api: Api, resource: Scalable, infrastructure: Infrastructure | None, arch: str) -> Declared:
    """What is declared, however little. Each source overrides those before it."""
    declared = Declared(labels={"kubernetes.io/os": "linux", "kubernetes.io/arch": arch})
    template = resource.spec.template
    annotations = {key: value for key, value in resource.metadata.annotations.items() if value}
    _add_spec_taints(resource, declared)
    if api.is_machine_api:
        declared.labels |= template.spec.metadata.labels
        annotations = _with_older_keys(annotations, declared)
    else:
        if infrastructure:
            _add_infrastructure(infrastructure, declared)
        declared.labels |= {k: v for k, v in template.metadata.labels.items() if reaches_node(k)}
        is_named = annotations.keys() & {CAPACITY + "gpu-type", CAPACITY + "dra-driver"}
        if not is_named and annotations.pop(CAPACITY + "gpu-count", "0") != "0":
            declared.warnings.append(f"ignoring {CAPACITY}gpu-count: add gpu-type, such as {_NVIDIA}")
    declared.add_annotations(annotations, api_group=api.group)
    declared.resources = {name: amount for name, amount in declared.resources.items() if amount}
    return declared


def _with_older_keys(annotations: dict[str, str], declared: Declared) -> dict[str, str]:
    translated, warnings = translate_older_keys(annotations)
    declared.warnings += warnings
    for old, new in _OLDER_KEYS.items():
        fallback, winner = translated.get(CAPACITY + new), annotations.get(CAPACITY + new)
        if not (fallback and winner):
            continue
        try:
            if parse_quantity(winner.strip()) != int(fallback):
                declared.warnings.append(
                    f"{CAPACITY}{new} is {winner} and wins, but {MACHINE_API}/{old} is "
                    f"{annotations[f'{MACHINE_API}/{old}']}; if the instance type changed, remove the former"
                )
        except ValueError as error:
            declared.warnings.append(f"ignoring {CAPACITY}{new}: {error}")
            del annotations[CAPACITY + new]
    return translated | annotations | {CAPACITY + "gpu-type": _NVIDIA}


def _add_infrastructure(infrastructure: Infrastructure, declared: Declared) -> None:
    for name, amount in infrastructure.capacity.items():
        if name != "pods":  # the kubelet's setting decides that, not the machine type
            declared.add_resource(name, str(amount), source=f"the infrastructure template's {name}")
    info = infrastructure.node_info
    labels = {"kubernetes.io/arch": info.architecture, "kubernetes.io/os": info.operating_system}
    declared.labels |= {key: value for key, value in labels.items() if value}


def reaches_node(label: str) -> bool:
    domain = label.partition("/")[0]
    return domain == "node-role.kubernetes.io" or f".{domain}".endswith(_SYNCED_DOMAINS)
