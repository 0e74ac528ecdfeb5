"""Works out the node that a group's next VM will become."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction

from nodegroups import Clock, CloudError, Declared, NodeTemplate, TtlCache
from providers._common.shapes import Shape, node_template
from providers.gcp._api import Compute, Message
from providers.gcp._errors import Missing, TimedOut
from providers.gcp._kube_env import KubeEnv
from providers.gcp._machine_types import MachineType, Purchase, attached_gpus, is_spot
from providers.gcp._members import Source
from providers.gcp._names import Scope, last_part, zones_of
from providers.gcp._policy import unfit_template
from providers.gcp._reserved import GIB, MIB, boot_disk_capacity, local_ssd_capacity, memory_capacity

GPU_LABEL = "cloud.google.com/gke-accelerator"
ZONE_LABEL = "topology.gke.io/zone"
_DRA_LABEL = "cloud.google.com/gke-gpu-dra-driver"
_SPOT_LABELS = ("cloud.google.com/gke-spot", "cloud.google.com/gke-preemptible")
_CUSTOM_TYPE = re.compile(r"(?:[a-z0-9]+-)?custom-([0-9]+|micro|small|medium)-([0-9]+)(?:-ext)?")
_BUILT_IN_GPUS = "g2-"
"""The family whose custom types have the GPUs of the standard type with as many vCPUs."""
_ONE_THREAD_PER_CORE = ("t2d-", "h3-", "h4d-")
"""Besides the Arm families. The API does not tell."""
# The pause is the shorter, so that the other groups have their turn before the one that timed out.
_PAUSE_TIME, _RETRY_TIME = 10, 30
_KUBE_PROXY = {"cpu": "100m"}


@dataclass(frozen=True, slots=True)
class GroupTemplate:
    """What a group's instance template tells: its node, options and declared price."""

    node: NodeTemplate | None = None
    options: Mapping[str, float | bool] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    source: object = None
    """What it was built from; None if it is worth trying again."""
    price: float | None = None
    unfit: str | None = "its instance template is not known"
    """Why it rules out a resize request."""
    purchases: Mapping[Source, Purchase] = field(default_factory=dict)


class TemplateReader:
    """The reader of instance templates and machine types, which it caches."""

    def __init__(self, compute: Compute, clock: Clock) -> None:
        self._compute = compute
        self._templates: TtlCache[str, Message] = TtlCache(clock, 60, retry=_RETRY_TIME, pause=_pause)
        self._machine_types: TtlCache[tuple[Scope, str], Message] = TtlCache(
            clock, 3600, retry=_RETRY_TIME, pause=_pause
        )

    def update(self, known: GroupTemplate, scope: Scope, mig: Message, *, fetch: bool) -> GroupTemplate:
        """The group's template now. Without `fetch`, a group that has changed has none.

        `known` holds until the group changes, as a template can be neither edited nor, while in use, deleted.
        """
        urls = [version.instance_template for version in mig.versions] or [mig.instance_template]
        zones = zones_of(scope, mig)
        override = mig.all_instances_config.properties.metadata.get("kube-env")
        flexibility = mig.instance_flexibility_policy.SerializeToString(deterministic=True)
        price_label = mig.all_instances_config.properties.labels.get(Declared.PLAIN_PRICE_KEY)
        devices = mig.all_instances_config.properties.metadata.get(Declared.PLAIN_DEVICES_KEY)
        source = mig.id, urls, zones, override, flexibility, price_label, devices
        if source == known.source:
            return known
        if not fetch:
            return replace(known, node=None, source=None, unfit=GroupTemplate().unfit, purchases={})
        options, price, warnings, nodes = dict(known.options), known.price, [], []
        purchases: dict[Source, Purchase] = {}
        try:
            templates = [self.template(url) for url in urls]
            envs = [
                KubeEnv(metadata_of(template).get("kube-env", "") if override is None else override)
                for template in templates
            ]
            options = envs[0].declared.options
            for template, env in zip(templates, envs, strict=True):
                _add_price_label(env.declared, price_label or template.labels.get(Declared.PLAIN_PRICE_KEY))
                env.declared.find_devices(
                    metadata_of(template) | ({Declared.PLAIN_DEVICES_KEY: devices} if devices else {})
                )
            prices = [env.declared.price for env in envs if env.declared.price is not None]
            price = max(prices) if len(prices) == len(envs) else None
            for url, template, env in zip(urls, templates, envs, strict=True):
                if env.declared.lacks_a_taint:
                    raise ValueError(f"one of its taints cannot be read ({'; '.join(env.declared.warnings)})")
                for chosen, disks in _variants(mig, template):
                    machine = self.machine(scope.project, zones, template, env.arch, chosen)
                    nodes.append(predicted_node(machine, template, disks, env, scope.region, zones))
                    purchases[Source(url, chosen)] = Purchase.of(machine, template, disks)
                warnings += env.declared.warnings
        except (CloudError, ValueError) as error:
            warning = f"its next node cannot be predicted: {error}"
            retry = isinstance(error, CloudError)
            return GroupTemplate(None, options, (warning,), None if retry else source, price)
        unfit, unique = unfit_template(templates[0]), tuple(dict.fromkeys(warnings))
        return GroupTemplate(_least(nodes), options, unique, source, price, unfit, purchases)

    def purchase(self, project: str, zones: Sequence[str], source: Source) -> Purchase:
        template = self.template(source.template)
        machine = self.machine(project, zones, template, "", source.machine_type)
        return Purchase.of(machine, template, template.disks)

    def template(self, url: str) -> Message:
        """Its properties."""
        return self._templates.get(url, lambda: self._compute.template(url).properties)

    def machine(
        self, project: str, zones: Sequence[str], template: Message, arch: str, chosen: str = ""
    ) -> MachineType:
        """The template's machine type, unless another is `chosen`. `arch` counts if that does not tell."""
        name = chosen or last_part(template.machine_type)
        if not (custom := _CUSTOM_TYPE.fullmatch(name)):
            return MachineType.of(self._machine_type(project, zones, name), name, arch)
        cpu = int(custom[1]) if custom[1].isdecimal() else 2
        machine = MachineType(name=name, cpu=cpu, memory=int(custom[2]) * MIB, arch=arch)
        if name.startswith(_BUILT_IN_GPUS) and not attached_gpus(template)[0]:
            standard = self.machine(project, zones, template, arch, f"{_BUILT_IN_GPUS}standard-{cpu}")
            return replace(machine, gpus=standard.gpus, gpu_type=standard.gpu_type)
        return machine

    def _machine_type(self, project: str, zones: Sequence[str], name: str) -> Message:
        """From the first zone that offers it."""
        zone = Scope(project, zones[0])
        try:
            return self._machine_types.get((zone, name), lambda: self._compute.machine_type(zone, name))
        except Missing:
            if len(zones) == 1:
                raise
            return self._machine_type(project, zones[1:], name)


def _pause(error: CloudError) -> float:
    """After a time-out no other group asks for a while, or each would wait in turn."""
    return _PAUSE_TIME if isinstance(error, TimedOut) else 0


def metadata_of(template: Message) -> dict[str, str]:
    return {item.key: item.value for item in template.metadata.items}


def _add_price_label(declared: Declared, text: str | None) -> None:
    """A label's value cannot hold a dot, so 0.25 is written 0_25."""
    if text is None:
        return
    if re.fullmatch(r"[0-9]+(_[0-9]+)?", text):
        declared.add_price(text.replace("_", "."), source=Declared.PLAIN_PRICE_KEY)
    else:
        declared.warnings.append(
            f"ignoring {Declared.PLAIN_PRICE_KEY}: {text!r} is not a price; write 0.25 as 0_25"
        )


def _variants(mig: Message, template: Message) -> list[tuple[str, Sequence[Message]]]:
    """Each machine type that the group may pick, with its disks. The template's own has no name."""
    selections = mig.instance_flexibility_policy.instance_selections.values()
    boot = [disk for disk in template.disks if disk.boot]  # last, so that a selection's own comes first
    chosen = [
        (name, [*s.disks, *boot] if s.disks else template.disks)
        for s in selections
        for name in s.machine_types
    ]
    return chosen or [("", template.disks)]


def predicted_node(
    machine: Shape,
    template: Message,
    disks: Sequence[Message],
    env: KubeEnv,
    region: str,
    zones: Sequence[str],
) -> NodeTemplate:
    labels = env.declared.labels
    gpus = attached_gpus(template)[0] or machine.gpus  # a template may repeat those that are built in
    claimed = Declared(devices=env.declared.devices, warnings=env.declared.warnings)
    if labels.get(_DRA_LABEL) == "true" and not claimed.devices:
        claimed.add_devices(f"driver=gpu.nvidia.com count={gpus} type=gpu", source=_DRA_LABEL)
    shape = replace(
        machine,
        cpu=_visible_cpus(machine, template.advanced_machine_features),
        memory=memory_capacity(machine.memory, env.image, machine.arch),
        gpus=0 if labels.get(_DRA_LABEL) == "true" else gpus,
        extra=_storage(disks, env, machine.arch),
    )
    bare = node_template(shape, region=region, zones=zones, os=env.os, zone_labels=[ZONE_LABEL])
    capacity = {**bare.capacity, **env.pod_limit, **env.declared.resources}
    node = NodeTemplate(
        capacity=capacity,
        allocatable=env.allocatable(capacity),
        labels={**labels, **bare.labels},
        taints=env.declared.taints,
        zones=zones,
        spot=is_spot(template) or any(labels.get(label) == "true" for label in _SPOT_LABELS),
        static_pods=[_KUBE_PROXY] if env.static_kube_proxy else [],
    )
    return claimed.apply(node)


def _visible_cpus(machine: Shape, features: Message) -> int:
    width = 1 if machine.arch == "arm64" or machine.name.startswith(_ONE_THREAD_PER_CORE) else 2
    cores = features.visible_core_count or -(-machine.cpu // width)
    return int(min(machine.cpu, cores * (features.threads_per_core or width)))


def _storage(disks: Sequence[Message], env: KubeEnv, arch: str) -> dict[str, int]:
    if env.local_ssds:
        attached = sum(disk.type_ == "SCRATCH" for disk in disks)
        if attached < env.local_ssds:
            raise ValueError(
                f"ephemeral_storage_local_ssd_count is {env.local_ssds}, but it has {attached} local SSDs"
            )
        return {"ephemeral-storage": local_ssd_capacity(env.local_ssds, env.image)}
    size = next((disk.initialize_params.disk_size_gb or disk.disk_size_gb for disk in disks if disk.boot), 0)
    if size and env.uses_boot_disk:
        return {"ephemeral-storage": boot_disk_capacity(size * GIB, env.image, arch)}
    return {}


def _least(nodes: Sequence[NodeTemplate]) -> NodeTemplate:
    """What is sure of a node that may be any of these. Unlike machine types, they may differ in anything."""

    def lowest(amounts: list[Mapping[str, Fraction]]) -> dict[str, Fraction]:
        return {name: min(a[name] for a in amounts) for name in amounts[0] if all(name in a for a in amounts)}

    return NodeTemplate(
        capacity=lowest([node.capacity for node in nodes]),
        allocatable=lowest([node.allocatable for node in nodes]),
        labels={k: v for k, v in nodes[0].labels.items() if all(node.labels.get(k) == v for node in nodes)},
        taints=list(dict.fromkeys(taint for node in nodes for taint in node.taints)),
        zones=nodes[0].zones,
        spot=any(node.spot for node in nodes),
        static_pods=max((node.static_pods for node in nodes), key=len),
        devices=min((node.devices for node in nodes), key=lambda pools: sum(len(p.devices) for p in pools)),
    )
