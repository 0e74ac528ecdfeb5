"""Prices a node from the tables: by its type's name, or else by what it shows of itself."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from autoscaler.cluster import keys
from autoscaler.cluster.nodes import Node
from autoscaler.cluster.resources import CPU, GIB, MEMORY
from autoscaler.control.list_prices.aws import AWS
from autoscaler.control.list_prices.azure import AZURE
from autoscaler.control.list_prices.gcp import GCP
from autoscaler.control.list_prices.price_list import Family, PriceList, Size
from autoscaler.planning.model import Price, PriceOrigin

_LISTS = (AWS, GCP, AZURE)
# For a type that no table has.
_CORE, _GIB, _GPU, _ARM, _SPOT = 0.033, 0.0045, 0.7, 0.8, 0.35
# A GPU's rate without its machine: where Google Cloud sells the model, what it charges.
_GPU_MODELS = {
    "p4": 0.6,
    "p100": 1.46,
    "v100": 2.48,
    "t4": 0.35,
    "t4g": 0.28,
    "a10": 0.8,
    "a10g": 0.8,
    "l4": 0.56,
    "l40s": 1.48,
    "a100-80gb": 3.93,
    "a100": 2.93,
    "h100": 9.25,
    "h200": 9.25,
    "b200": 12.3,
}
_MODEL_LABELS = (
    "cloud.google.com/gke-accelerator",
    "nvidia.com/gpu.product",
    "karpenter.k8s.aws/instance-gpu-name",
    "karpenter.azure.com/sku-gpu-name",
    "k8s.amazonaws.com/accelerator",
)
# How many of the GPUs that a node advertises are one card.
_SHARING_LABELS = ("cloud.google.com/gke-max-shared-clients-per-gpu", "nvidia.com/gpu.replicas")
# The firmware and the kernel keep the rest. Karpenter assumes the same of a type that it has not seen.
_REPORTED_MEMORY = 0.925


@dataclass(frozen=True)
class MachineType:
    """A machine type that a cloud sells, with its estimated price."""

    name: str
    cores: int
    memory_gib: float
    gpus: int
    gpu_model: str
    architecture: str
    max_pods: int | None
    """None where that is a setting of the group."""
    price: Price

    @property
    def reported_memory(self) -> int:
        """The least that its node is expected to report as its capacity, in bytes."""
        return int(self.memory_gib * GIB * _REPORTED_MEMORY)


class _Terms(NamedTuple):
    """What a price depends on besides the machine."""

    place: str  # its region, or else its zone
    windows: bool
    spot: bool


class _Shown(NamedTuple):
    """What a node shows of its machine."""

    cores: float
    gib: float = 0
    is_arm: bool = False
    gpus: float = 0
    gpu_model: str = ""


def estimate(node: Node, *, spot: bool = False, published: int = 0) -> Price:
    """`published` counts the GPUs of its DRA drivers. A label that says that it is spot counts as `spot`."""
    gpus: float = node.allocatable.get(node.gpu_resource or "", published)
    if gpus:
        shares = (node.labels.get(key, "") for key in _SHARING_LABELS)
        gpus /= next((int(each) for each in shares if re.fullmatch("[1-9][0-9]{0,3}", each)), 1)
    shown = _Shown(
        node.capacity.get(CPU, 0) / 1000,
        node.capacity.get(MEMORY, 0) / GIB,
        node.labels.get(keys.ARCH) == "arm64",
        gpus,
        gpu_model_of(node) if gpus else "",
    )
    return _price(_type_of(node), shown, _terms(node, spot))


def machine_types(node: Node, *, spot: bool = False) -> list[MachineType]:
    """The common types of this node's cloud, priced for its region and system, cheapest first."""
    terms, scheme = _terms(node, spot), node.provider_id.partition(":")[0]
    cloud = _named(_type_of(node))[0] or _located(terms.place)[0]
    cloud = cloud or next((each for each in _LISTS if each.scheme == scheme), None)
    types = []
    for name, is_arm, max_pods in cloud.current() if cloud else ():
        if (size := _named(name)[1]) and not (is_arm and terms.windows):
            cores, family, arch = int(size.cores), size.family, "arm64" if is_arm else "amd64"
            gib, price = round(cores * family.gib, 2), _price(name, _Shown(cores), terms)
            types.append(MachineType(name, cores, gib, size.gpus, family.gpu_model, arch, max_pods, price))
    return sorted(types, key=lambda each: (each.price.hourly, each.name))


def gpu_model_of(node: Node) -> str:
    """Such as `t4` or `a100-80gb`. Empty if it has no GPU, or nothing tells."""
    if (size := _named(_type_of(node))[1]) and size.family.gpu_model:
        return size.family.gpu_model
    words = set(re.split("[^a-z0-9]", " ".join(node.labels.get(key, "") for key in _MODEL_LABELS).lower()))
    return next((model for model in _GPU_MODELS if words.issuperset(model.split("-"))), "")


def _type_of(node: Node) -> str:
    return node.labels.get(keys.INSTANCE_TYPE) or node.labels.get(keys.BETA_INSTANCE_TYPE, "")


def _terms(node: Node, spot: bool) -> _Terms:
    label = node.labels.get
    place = label(keys.REGION) or label(keys.ZONE) or label(keys.BETA_REGION, "")
    return _Terms(place, label(keys.OS) == "windows", spot or node.is_spot)


@lru_cache(maxsize=1024)
def _named(machine_type: str) -> tuple[PriceList | None, Size | None]:
    sizes = ((cloud, cloud.size_of(machine_type.lower())) for cloud in _LISTS)
    return next(((cloud, size) for cloud, size in sizes if size and size.hourly), (None, None))


def _located(place: str) -> tuple[PriceList | None, str]:
    """The cloud and the region of this region or zone."""
    names = place.lower(), place[:-1], place.rpartition("-")[0]
    return next(((c, name) for c in _LISTS for name in names if name in c.regions), (None, ""))


@lru_cache(maxsize=1024)
def _price(machine_type: str, shown: _Shown, terms: _Terms) -> Price:
    (cloud, size), (located_in, region) = _named(machine_type), _located(terms.place)
    if cloud and size:
        hourly, family, basis = size.hourly, size.family, f"{cloud.title}, in US dollars"
    else:
        hourly = (shown.cores * _CORE + shown.gib * _GIB) * (_ARM if shown.is_arm else 1)
        cloud, family, basis = located_in, Family(_CORE), ""
    if cloud is GCP or not size:  # elsewhere, a type's GPUs are always in its price
        attached = 0 if family.gpu_model else shown.gpus
        hourly += attached * _GPU_MODELS.get(shown.gpu_model, _GPU)
    if located_in:
        has_gpus = shown.gpus or family.gpu_model
        usual = (has_gpus and located_in.gpu_regions.get(region)) or located_in.regions[region]
        hourly *= family.regions.get(region, usual)
    if terms.spot:
        hourly *= cloud.spot if cloud else _SPOT
    hourly += terms.windows * shown.cores * family.windows  # a licence has no discount
    return Price(round(hourly, 6), PriceOrigin.ESTIMATE, basis, discounted=terms.spot)
