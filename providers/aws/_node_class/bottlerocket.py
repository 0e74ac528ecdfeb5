"""User data for Bottlerocket: the user's TOML, with the settings for joining written over it."""

import ipaddress
import re
import tomllib

import tomli_w

from nodegroups import BadConfiguration
from providers.aws._api import Json
from providers.aws._node_class.joining import Joining, typed_text
from providers.aws._node_class.spec import Kubelet, Spec

_DNS_OFFSET = 10
"""EKS gives its DNS service this address of the service range."""
_KNOWS_ITS_FOLDERS = (1, 46)
_FOLDERS = ("/var/lib/containerd", "/var/lib/kubelet", "/var/log/pods")


def user_data(spec: Spec, joining: Joining, image_name: str) -> str:
    document, cluster = _parse(spec.user_data), joining.cluster
    kubernetes = _table(document, "settings", "kubernetes")
    services = ipaddress.ip_network(cluster.service_range, strict=False)
    kubernetes.setdefault("cluster-dns-ip", str(services[_DNS_OFFSET]))
    kubernetes |= _kubelet_settings(spec.kubelet) | {
        "cluster-name": cluster.name,
        "api-server": cluster.endpoint,
        "cluster-certificate": cluster.certificate,
        "max-pods": joining.max_pods,
        "node-taints": {},
    }
    _table(kubernetes, "node-labels").update(joining.labels)
    for taint in joining.taints:
        kubernetes["node-taints"].setdefault(taint.key, []).append(f"{taint.value}:{taint.effect}")
    if not joining.taints:
        del kubernetes["node-taints"]
    if spec.instance_store_policy:
        _table(document, "settings", "bootstrap-commands")["000-mount-instance-storage"] = _mount(image_name)
    return tomli_w.dumps(document)


def _parse(text: str) -> Json:
    try:
        return tomllib.loads(typed_text(text))
    except (ValueError, RecursionError) as error:
        place = re.search(r" \(at line \d+, column \d+\)$", str(error))  # the rest may quote a secret
        raise BadConfiguration(f"spec.userData is not TOML{place[0] if place else ''}. Correct it.") from None


def _table(table: Json, *path: str) -> Json:
    for key in path:
        table = table.setdefault(key, {})
        if not isinstance(table, dict):
            raise BadConfiguration(f"in spec.userData, {key} is not a table. Correct it.")
    return table


def _kubelet_settings(kubelet: Kubelet) -> Json:
    """Every version takes the percentages as text."""
    settings = {
        "cluster-dns-ip": next(iter(kubelet.cluster_dns), None),
        "system-reserved": kubelet.system_reserved,
        "kube-reserved": kubelet.kube_reserved,
        "eviction-hard": kubelet.eviction_hard,
        "eviction-soft": kubelet.eviction_soft,
        "eviction-soft-grace-period": kubelet.eviction_soft_grace_period,
        "eviction-max-pod-grace-period": kubelet.eviction_max_pod_grace_period,
        "cpu-cfs-quota-enforced": kubelet.cpu_cfs_quota,
    }
    for name, percent in (("high", kubelet.image_gc_high), ("low", kubelet.image_gc_low)):
        settings[f"image-gc-{name}-threshold-percent"] = None if percent is None else str(percent)
    return {key: value for key, value in settings.items() if value not in (None, {})}


def _mount(image_name: str) -> Json:
    version = re.search(r"-v(\d+)\.(\d+)\.", image_name)
    is_recent = version and (int(version[1]), int(version[2])) >= _KNOWS_ITS_FOLDERS
    storage, folders = ["apiclient", "ephemeral-storage"], [] if is_recent else ["--dirs", *_FOLDERS]
    return {
        "commands": [[*storage, "init"], [*storage, "bind", *folders]],
        "essential": True,
        "mode": "always",
    }
