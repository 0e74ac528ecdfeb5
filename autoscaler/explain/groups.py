"""Groups without a cloud: from `autoscaler groups -o json`, from objects in a dump, or from labels."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NamedTuple

import msgspec

from autoscaler.cluster.dumps import Manifest
from autoscaler.cluster.nodes import Node
from autoscaler.cluster.pools import InferredGroup, pools_of_no_other_manager
from autoscaler.cluster.snapshot import Snapshot
from autoscaler.cluster.wire import Wire
from autoscaler.explain import karpenter
from autoscaler.planning.reasons import count
from nodegroups import (
    Context,
    DriverProvider,
    DumpSource,
    GroupState,
    GroupStatus,
    Instance,
    InstanceState,
    NodeTemplate,
    Plugin,
    Provider,
    Taint,
)
from nodegroups._device_json import pools_from_json
from nodegroups._dumps import RecordedDriver

_ASSUMED_MAXIMUM = 1000
_Size = Annotated[int, msgspec.Meta(ge=0, le=1_000_000)]
_Amounts = dict[str, str | int]


class Found(NamedTuple):
    """The provider of the groups that were found, and what had to be assumed of them."""

    provider: Provider
    """It has been refreshed."""
    assumptions: Sequence[str] = ()


class _Instance(Wire):
    """One machine in a `_Listing`."""

    id: str
    state: InstanceState = InstanceState.RUNNING
    provider_id: str | None = msgspec.field(default=None, name="providerID")
    node_name: str | None = None
    drift: str | None = None
    repaired_by: str | None = None


class _Template(Wire):
    """One group's template node in a `_Listing`."""

    capacity: _Amounts
    allocatable: _Amounts = msgspec.field(default_factory=dict)
    labels: dict[str, str] = msgspec.field(default_factory=dict)
    taints: tuple[Taint, ...] = ()
    zones: tuple[str, ...] = ()
    spot: bool = False
    attach_limits: dict[str, _Size] = msgspec.field(default_factory=dict)
    static_pods: tuple[_Amounts, ...] = ()
    devices: tuple[Any, ...] = ()

    def read(self) -> NodeTemplate:
        fields = msgspec.structs.asdict(self)
        fields["devices"] = pools_from_json(self.devices)
        return NodeTemplate(**fields)


class _Group(Wire):
    """One group in a `_Listing`."""

    id: str
    min_size: _Size
    max_size: _Size
    target_size: _Size | None = None
    instances: tuple[_Instance, ...] = ()
    template: _Template | None = None
    hourly_price: Annotated[float, msgspec.Meta(ge=0, le=1e12)] | None = None
    price_source: str | None = None
    cannot_grow: str | None = None
    cannot_shrink: str | None = None
    can_replace: bool = False
    warnings: tuple[str, ...] = ()


class _Versioned(Wire):
    """The outline of a `_Listing`, which is checked before the rest is decoded."""

    version: Any = None
    groups: Any = None


class _Listing(Wire):
    """What `autoscaler groups -o json` wrote."""

    groups: tuple[_Group, ...]
    gpu_label: str = ""


class _ListedDriver(RecordedDriver[None]):
    """It has `replace`, so that each group's `cannot_replace` decides."""

    def replace(self, group: GroupState[None], instance: Instance) -> None:
        self.delete(group, [instance])


class _ListedProvider(DriverProvider[None]):
    """The provider of the groups in a `_Listing`."""

    def match_key(self, provider_id: str) -> str:
        """Clouds and kubelets disagree on letter case, and on the slashes after the scheme."""
        return "/".join(filter(None, provider_id.casefold().split("/")))


def is_listing(manifest: Manifest) -> bool:
    """Whether it is what `autoscaler groups -o json` writes."""
    return not manifest.kind and manifest.decode(_Versioned).groups is not None


def listed_groups(listings: Sequence[Manifest], context: Context) -> Found:
    states: dict[str, GroupState[None]] = {}
    gpu_label = ""
    for manifest in listings:
        if manifest.decode(_Versioned).version != 1:
            raise manifest.mistake("its version is not 1. Write it again with autoscaler groups -o json.")
        listing = manifest.decode(_Listing)
        gpu_label = gpu_label or listing.gpu_label
        for group in listing.groups:
            try:
                if group.id in states:
                    raise ValueError("it is given twice")
                states[group.id] = _listed_state(group)
            except ValueError as error:
                raise manifest.mistake(f"group {group.id}: {error}. Correct that.") from None
    provider = _ListedProvider(_ListedDriver(states), context.clock, gpu_label=gpu_label)
    provider.refresh()
    files = ", ".join(dict.fromkeys(manifest.file for manifest in listings))
    return Found(provider, [f"Groups are as {files} lists them, without the options in their tags."])


def dumped_groups(
    plugins: Sequence[Plugin], manifests: Sequence[Manifest], snapshot: Snapshot, context: Context
) -> Provider | None:
    """Of several plugins that can read the dump, the one that finds the most groups that may grow."""
    objects = [manifest.as_dict() for manifest in manifests if _is_for_plugins(manifest)]
    nodes = [node.identity for node in snapshot.nodes.values()]
    readers = (plugin for plugin in plugins if objects and isinstance(plugin, DumpSource))
    providers = [found for reader in readers if (found := reader.read_dump(objects, nodes, context))]
    for provider in providers:
        provider.refresh()
    return max(providers, key=_usable_groups, default=None)


def _is_for_plugins(manifest: Manifest) -> bool:
    return not manifest.built_in or (manifest.kind == "ConfigMap" and manifest.name.startswith("nodegroups-"))


def inferred_groups(snapshot: Snapshot, context: Context, *, node_pools: bool = False) -> Found:
    """With `node_pools`, Karpenter's nodes are in adopted groups, and tell what a NodePool can buy.

    Without it they are in no group, as for `run`.
    """
    theirs, groups = karpenter.karpenter_nodes(snapshot), pools_of_no_other_manager(snapshot.nodes.values())
    bounds = {spec.name: (spec.min_size, spec.max_size) for spec in context.nodes}
    states = {group.id: _inferred_state(group, bounds) for group in groups}
    driver = karpenter.DumpedKarpenter(states, theirs) if node_pools else RecordedDriver(states)
    provider = DriverProvider(driver, context.clock, cluster_name=karpenter.CLUSTER)
    provider.refresh()
    said = [karpenter.FROM_NODES] if node_pools else [karpenter.NOT_OURS] * bool(theirs)
    if not groups:
        return Found(provider, said or ["No group is known. Give --cloud-provider, or --groups."])
    labels = sorted({group.label for group in groups})
    basis = f"label {' and '.join(labels)}" if any(labels) else "types of machine, as no pool label is known"
    said += [
        f"{count(len(groups), 'group')} inferred from the nodes' {basis}; an empty group cannot be seen."
    ]
    if unbounded := [group for group in groups if group.id not in bounds and group.pool not in bounds]:
        sizes = f"0 to {_ASSUMED_MAXIMUM:,} nodes"
        sizes += "".join(
            f", and system pool {each.id} at least {each.least}" for each in unbounded if each.least
        )
        said.append(f"Each may have {sizes}, unless --nodes=MIN:MAX:NAME says otherwise.")
    if strange := sorted(bounds.keys() - states.keys() - {group.pool for group in groups}):
        said.append(f"--nodes is ignored for {', '.join(strange)}: no inferred group has such a name.")
    return Found(provider, said)


def _usable_groups(provider: Provider) -> tuple[int, int]:
    groups = provider.node_groups()
    return sum(not group.status().cannot_grow for group in groups), len(groups)


def _listed_state(group: _Group) -> GroupState[None]:
    if group.min_size > group.max_size:
        raise ValueError(f"it has minSize {group.min_size} but maxSize {group.max_size}")
    staying = sum(instance.state is not InstanceState.DELETING for instance in group.instances)
    return GroupState(
        id=group.id,
        min_size=group.min_size,
        max_size=group.max_size,
        target=staying if group.target_size is None else group.target_size,
        instances=[Instance(**msgspec.structs.asdict(instance)) for instance in group.instances],
        native=None,
        template=group.template.read() if group.template else None,
        status=GroupStatus(
            cannot_grow=group.cannot_grow, cannot_shrink=group.cannot_shrink, warnings=group.warnings
        ),
        price=group.hourly_price,
        declared_price=group.hourly_price if group.price_source == "declared" else None,
        cannot_replace=None if group.can_replace else "its listing does not say that it can",
    )


def _inferred_state(group: InferredGroup, bounds: Mapping[str, tuple[int, int]]) -> GroupState[None]:
    size = len(group.nodes)
    least, most = bounds.get(group.id) or bounds.get(group.pool) or (group.least, max(_ASSUMED_MAXIMUM, size))
    return GroupState(
        id=group.id,
        min_size=least,
        max_size=most,
        target=size,
        instances=list(map(_machine_of, group.nodes)),
        native=None,
        template=group.template(),
    )


def _machine_of(node: Node) -> Instance:
    return Instance(
        id=node.name, state=InstanceState.RUNNING, provider_id=node.provider_id or None, node_name=node.name
    )
