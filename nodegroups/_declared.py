"""Scale-from-zero keys: what a group's tags or annotations declare about its nodes and options."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import ClassVar, Self

from nodegroups._device_words import gpu_words, parse_devices, plugin_resources
from nodegroups._devices import DevicePool
from nodegroups._scalars import is_number, parse_bool, parse_ratio, parse_wait
from nodegroups._units import parse_quantity
from nodegroups._values import NodeTemplate, Taint

_TAG = "k8s.io/cluster-autoscaler/node-template/"
_AZURE_TAG = _TAG.replace("/", "_")
_CAPACITY = "capacity.cluster-autoscaler.kubernetes.io/"
_CAPACITY_RESOURCES = {
    "cpu": "cpu",
    "memory": "memory",
    "ephemeral-disk": "ephemeral-storage",
    "maxPods": "pods",
}
_DEVICES_KEY = re.compile(r"nodegroups[/_]devices(?:-([0-9]{1,2}))?", re.IGNORECASE)
# magnum-cluster-api writes a disk's gigabytes with no unit, and no disk has under a million bytes.
_GIGABYTES = re.compile(r"[0-9]{1,6}")


def _price(text: str) -> float:
    if is_number(text):
        return float(text)
    if is_number(text.replace(",", ".")):
        raise ValueError(f"{text!r} has a comma; write a price with a decimal point only, like 0.25")
    raise ValueError(f"{text!r} is not a price; write a number from 0 up, with no currency, like 0.25")


_OPTIONS: dict[str, tuple[str, Callable[[str], float | bool]]] = {
    name.replace("_", ""): (name, parse)
    for name, parse in (
        ("scale_down_utilization_threshold", parse_ratio),
        ("scale_down_gpu_utilization_threshold", parse_ratio),
        ("scale_down_unneeded_time", parse_wait),
        ("scale_down_unready_time", parse_wait),
        ("max_node_provision_time", parse_wait),
        ("max_node_startup_time", parse_wait),
        ("ignore_daemonsets_utilization", parse_bool),
    )
}


@dataclass
class Declared:
    """What a group declares, collected from the Cluster Autoscaler's keys.

    A bad value is left out and described in `warnings`; nothing here raises. A later value replaces an
    earlier one. The `source` of each `add_` method names the tag or annotation in a warning.
    """

    PRICE_KEY: ClassVar[str] = "nodegroups/hourly-price"
    """The tag, label or annotation that declares a price."""
    PLAIN_PRICE_KEY: ClassVar[str] = "nodegroups_hourly-price"
    """The same, where a key cannot hold `/`."""
    DEVICES_KEY: ClassVar[str] = "nodegroups/devices"
    """The tag or annotation that declares DRA devices. Its value goes on in the same key with -2, -3, ..."""
    PLAIN_DEVICES_KEY: ClassVar[str] = "nodegroups_devices"
    """The same, where a key cannot hold `/`."""

    labels: dict[str, str] = field(default_factory=dict)
    taints: list[Taint] = field(default_factory=list)
    resources: dict[str, Fraction] = field(default_factory=dict)
    attach_limits: dict[str, int] = field(default_factory=dict)
    options: dict[str, float | bool] = field(default_factory=dict)
    """By the field names of `GroupOptions`."""
    warnings: list[str] = field(default_factory=list)
    price: float | None = None
    """Of one machine for an hour, from `nodegroups/hourly-price` or `nodegroups_hourly-price`."""
    lacks_a_taint: bool = field(default=False, compare=False)
    """Whether a taint could not be read. Then publish no template, or pods buy nodes that repel them."""
    devices: list[DevicePool] = field(default_factory=list)

    @classmethod
    def from_tags(cls, tags: Mapping[str, str]) -> Self:
        """Read `k8s.io/cluster-autoscaler/node-template/...` tags, also as Azure spells them with `_`."""
        declared = cls()
        declared._find_price(tags)
        declared.find_devices(tags)
        for tag, value in tags.items():
            if tag.startswith(_TAG):
                kind, _, key = tag.removeprefix(_TAG).partition("/")
            elif tag.startswith(_AZURE_TAG):
                kind, _, key = tag.removeprefix(_AZURE_TAG).partition("_")
                key = key.replace("_", "/").replace("~2", "/" if kind == "resources" else "_")
            else:
                continue
            if kind == "label" and key:
                declared.labels[key] = value
            elif kind == "taint":
                declared.add_taints(f"{key}={value}", source=tag)
            elif kind == "resources" and key:
                declared.add_resource(key, value, source=tag)
            elif kind == "autoscaling-options":
                declared.add_option(key, value, source=tag)
            else:
                declared.warnings.append(
                    f"ignoring {tag}: expected label, taint, resources or autoscaling-options, then a key"
                )
        return declared

    def add_annotations(self, annotations: Mapping[str, str], *, api_group: str) -> None:
        """Read `capacity.cluster-autoscaler.kubernetes.io/...` and `<api_group>/autoscaling-options-...`."""
        self._find_price(annotations)
        gpu = annotations.get(_CAPACITY + "gpu-type") or "nvidia.com/gpu"
        resources = {**_CAPACITY_RESOURCES, "gpu-count": gpu}
        if driver := annotations.get(_CAPACITY + "dra-driver"):
            del resources["gpu-count"]  # the driver takes the device plugin's place
            self.resources.pop(gpu, None)
            if not any(map(_DEVICES_KEY.fullmatch, annotations)):
                self._add_gpus(driver, annotations.get(_CAPACITY + "gpu-count", ""))
        self.find_devices(annotations)
        lists = {"labels": self.add_labels, "taints": self.add_taints, "csi-driver": self.add_attach_limits}
        options = f"{api_group}/autoscaling-options-"
        for key, value in annotations.items():
            name = key.removeprefix(_CAPACITY) if key.startswith(_CAPACITY) else None
            if name == "ephemeral-disk" and _GIGABYTES.fullmatch(value.strip()):
                self.add_resource(resources[name], f"{value.strip()}G", source=key)
            elif name in resources:
                self.add_resource(resources[name], value, source=key)
            elif name in lists:
                lists[name](value, source=key)
            elif key.startswith(options):
                self.add_option(key.removeprefix(options), value, source=key)

    def add_labels(self, text: str, *, source: str) -> None:
        """Read `key=value,key=value`."""
        self.labels.update(self._pairs(text, source))

    def add_taints(self, text: str, *, source: str) -> None:
        """Read `key=value:Effect,key:Effect`."""
        taints, warned = list(self.taints), len(self.warnings)
        for item in _items(text):
            with self._reading(source):
                pair, colon, effect = item.rpartition(":")
                if not colon:
                    raise ValueError(f"{item!r} has no effect; end it with one, such as :NoSchedule")
                key, _, value = pair.partition("=")
                taints.append(Taint(key, value, effect))
        self.taints = _merged(taints)
        self.lacks_a_taint |= len(self.warnings) > warned

    def add_resource(self, name: str, quantity: str, *, source: str) -> None:
        """Read the capacity of one resource."""
        with self._reading(source):
            if (amount := parse_quantity(quantity.strip())) < 0:
                raise ValueError(f"{quantity!r} is negative")
            self.resources[name] = amount

    def add_attach_limits(self, text: str, *, source: str) -> None:
        """Read `driver=volumes,driver=volumes`."""
        for driver, count in self._pairs(text, source):
            with self._reading(source):
                if not re.fullmatch(r"[0-9]{1,9}", count):
                    raise ValueError(f"{count!r} is not a number of volumes")
                self.attach_limits[driver] = int(count)

    def add_option(self, key: str, text: str, *, source: str) -> None:
        """Read one option, such as `scaledownunneededtime`."""
        with self._reading(source):
            if key.lower() not in _OPTIONS:
                raise ValueError(f"{key!r} is not an option; use one of {', '.join(_OPTIONS)}")
            name, parse = _OPTIONS[key.lower()]
            self.options[name] = parse(text.strip())

    def add_price(self, text: str, *, source: str) -> None:
        """Read an hourly price, such as `0.25`."""
        with self._reading(source):
            self.price = _price(text.strip())

    def add_devices(self, text: str, *, source: str) -> None:
        """Read all of a node's DRA devices, such as `driver=gpu.nvidia.com count=8 type=gpu`."""
        with self._reading(source):
            self.devices = parse_devices(text)

    def find_devices(self, keys: Mapping[str, str]) -> None:
        """Read `nodegroups/devices` and the keys that continue it, if they are among `keys`."""
        parts = sorted((int(found[1] or 0), key) for key in keys if (found := _DEVICES_KEY.fullmatch(key)))
        if parts:
            self.add_devices(" ".join(keys[key] for _, key in parts), source=parts[0][1])

    def apply(self, template: NodeTemplate) -> NodeTemplate:
        """`template`, overridden by what is declared. A declared resource is wholly allocatable.

        GPUs that are declared as devices are not a resource too.
        """
        replaced = plugin_resources([pool.driver for pool in self.devices])
        zone = self.labels.get("topology.kubernetes.io/zone")
        return replace(
            template,
            capacity={n: a for n, a in {**template.capacity, **self.resources}.items() if n not in replaced},
            allocatable={
                n: a for n, a in {**template.allocatable, **self.resources}.items() if n not in replaced
            },
            labels={**template.labels, **self.labels},
            taints=tuple(_merged([*template.taints, *self.taints])),
            zones=(zone,) if zone else template.zones,
            attach_limits={**template.attach_limits, **self.attach_limits},
            devices=tuple(self.devices) or template.devices,
        )

    def _add_gpus(self, driver: str, count: str) -> None:
        with self._reading(_CAPACITY + "dra-driver"):
            self.devices = parse_devices(gpu_words(driver.strip(), count.strip()))

    def _find_price(self, keys: Mapping[str, str]) -> None:
        for key, value in keys.items():
            if key.lower() in (self.PRICE_KEY, self.PLAIN_PRICE_KEY):
                self.add_price(value, source=key)

    def _pairs(self, text: str, source: str) -> Iterator[tuple[str, str]]:
        for item in _items(text):
            key, equals, value = item.partition("=")
            if key and equals:
                yield key.strip(), value.strip()
            else:
                self.warnings.append(f"ignoring {source}: {item!r} is not key=value")

    @contextmanager
    def _reading(self, source: str) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            self.warnings.append(f"ignoring {source}: {error}")


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _merged(taints: list[Taint]) -> list[Taint]:
    return list({(taint.key, taint.effect): taint for taint in taints}.values())
