"""Rewrites what a pattern's `kube-env` says of its own machine, for a copy that has another.

The text is edited in place, since boot scripts read it in their own ways.
"""

import re
from collections.abc import Mapping

from providers.gcp._machine_types import Purchase, family_of
from providers.gcp._template import GPU_LABEL

_GKE = "cloud.google.com/"
_SIZES = "cpu|memory|nvidia\\.com/gpu"
# Not a taint, which ends in its effect.
_PAIR = re.compile(r"(?<![\w./-])(?P<key>[\w./-]++)=(?P<value>[\w.-]*+)(?![\w./=:-])")
_OWN_PRICE = re.compile(r"(?<![\w./-])hourly_price *= *[\w.+-]*+;?")
_OWN_RESOURCES = re.compile(r"(?<![\w./-])(extended_resources *= *[\"']?)([^;\s\"']*)")
_SIZE = re.compile(rf"(?:{_SIZES})=")
_SIZE_LABEL = re.compile(rf"clusterautoscaler-nodetemplate-resources\.(?:{_SIZES})")
_GONE = "\0"


def machine_labels(bought: Purchase, capacity_type: str) -> Mapping[str, str | None]:
    """The value of each well-known label that describes the machine. None if it has no such label."""
    name, spot = bought.machine.name, "true" if bought.spot else None
    return {
        "node.kubernetes.io/instance-type": name,
        "beta.kubernetes.io/instance-type": name,
        "karpenter.sh/capacity-type": capacity_type,
        GPU_LABEL: bought.gpu_type or None,
        _GKE + "machine-family": family_of(name),
        _GKE + "gke-provisioning": "spot" if bought.spot else "standard",
        _GKE + "gke-spot": spot,
        _GKE + "gke-preemptible": spot,
        _GKE + "gke-cpu-scaling-level": str(bought.machine.cpu),
        _GKE + "gke-memory-gb-scaling-level": None,
        _GKE + "reservation-name": None,
        _GKE + "reservation-affinity": None,
    }


def relabelled(text: str, labels: Mapping[str, str | None], old_type: str, new_type: str) -> str:
    """With these values for the `labels` that it has, and without its declared price and sizes."""

    def pair(match: re.Match[str]) -> str:
        key, value = match["key"], match["value"]
        new = labels.get(key, new_type if value == old_type else value)
        return _GONE if new is None or _SIZE_LABEL.fullmatch(key) else f"{key}={new}"

    def resources(match: re.Match[str]) -> str:
        return match[1] + ",".join(item for item in match[2].split(",") if not _SIZE.match(item))

    text = _OWN_RESOURCES.sub(resources, _OWN_PRICE.sub("", text))
    text = _PAIR.sub(pair, text)
    return re.sub(rf"(?:,{_GONE})+|{_GONE}(?:,{_GONE})*,?", "", text)
