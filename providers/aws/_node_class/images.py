"""Which image each instance type gets under a node class."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime

from providers.aws._api import Json
from providers.aws._compatibility import accelerator, runs_image
from providers.aws._instance_types import InstanceType
from providers.aws._node_class.lookups import Lookups, selects_nothing
from providers.aws._node_class.spec import AL2023, ImageTerm, NodeClass

_ANY = "*"
_ARCHITECTURES = ("x86_64", "arm64")
_VARIANTS = {"": "standard", "NVIDIA": "nvidia", "AWS": "neuron"}

ImageTable = Mapping[tuple[str, str], Json]
"""By architecture, and by the maker of the accelerators that it is for."""


def resolve_images(node_class: NodeClass, lookups: Lookups, kubernetes: str, now: float) -> ImageTable:
    """An alias has an image for each kind of accelerator. Other terms give one for each architecture."""
    if node_class.alias:
        ids = {key: lookups.parameter(name) for key, name in alias_parameters(*node_class.alias, kubernetes)}
        found = {
            each["ImageId"]: each for each in lookups.images([ImageTerm(id=i) for i in ids.values() if i])
        }
        table = {key: found[image_id] for key, image_id in ids.items() if image_id in found}
    else:
        today = datetime.fromtimestamp(now, UTC).isoformat()

        def rank(image: Json) -> tuple[bool, str, str, str]:
            is_current = image.get("DeprecationTime", "never") > today
            return is_current, image.get("CreationDate", ""), image.get("Name", ""), image["ImageId"]

        images = sorted(lookups.images(node_class.spec.ami_selector_terms), key=rank)
        table = {(each["Architecture"], _ANY): each for each in images}
    if not any(architecture in _ARCHITECTURES for architecture, _ in table):
        raise selects_nothing("ami")
    return table


def image_for(table: ImageTable, machine: InstanceType) -> Json | None:
    architecture = "arm64" if machine.shape.arch == "arm64" else "x86_64"
    image = table.get((architecture, accelerator(machine.described)[0])) or table.get((architecture, _ANY))
    return image if image and runs_image(machine.described, image) else None


def alias_parameters(family: str, version: str, kubernetes: str) -> Iterator[tuple[tuple[str, str], str]]:
    """The public parameter for each key of an `ImageTable`. Not every release has them all."""
    for architecture in _ARCHITECTURES:
        for maker, variant in _VARIANTS.items():
            if (architecture, variant) == ("arm64", "neuron"):
                continue
            if family == AL2023:
                pinned = f"amazon-eks-node-al2023-{architecture}-{variant}-{kubernetes}-{version}"
                release = "recommended" if version == "latest" else pinned
                path = f"eks/optimized-ami/{kubernetes}/amazon-linux-2023/{architecture}/{variant}/{release}"
            else:
                flavor = "-nvidia" if variant == "nvidia" else ""
                path = f"bottlerocket/aws-k8s-{kubernetes}{flavor}/{architecture}/{version.removeprefix('v')}"
            yield (architecture, maker), f"/aws/service/{path}/image_id"
