"""What a machine is told so that it joins the cluster, whatever the format of its user data."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from nodegroups import Taint
from providers.aws._source import CLASS_TAG

_NAME = r"[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?"
_LABEL = re.compile(rf"((?P<domain>[a-z0-9]([a-z0-9.-]{{0,251}}[a-z0-9])?)/)?{_NAME}=({_NAME})?", re.ASCII)
_RESTRICTED = (".kubernetes.io", ".k8s.io")
_OPEN_TO_KUBELETS = (".kubelet.kubernetes.io", ".node.kubernetes.io")


class Cluster(NamedTuple):
    """An EKS cluster."""

    name: str
    version: str
    endpoint: str
    certificate: str
    """That of its authority, in base64."""
    service_range: str


class Joining(NamedTuple):
    cluster: Cluster
    labels: Mapping[str, str]
    taints: Sequence[Taint]
    max_pods: int


def kubelet_labels(labels: Mapping[str, str]) -> dict[str, str]:
    """Those that a kubelet may register with. Given any other, it does not start."""

    def is_allowed(key: str, value: str) -> bool:
        if key == CLASS_TAG or not (label := _LABEL.fullmatch(f"{key}={value}")):
            return False
        domain = f".{label['domain']}"
        return not domain.endswith(_RESTRICTED) or domain.endswith(_OPEN_TO_KUBELETS)

    return {key: value for key, value in sorted(labels.items()) if is_allowed(key, value)}


def typed_text(user_data: str) -> str:
    """Without what an editor on Windows adds, on which a script fails."""
    return user_data.removeprefix("\ufeff").replace("\r\n", "\n")
