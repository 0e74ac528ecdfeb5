"""The provider over a management cluster: its connection, and how nodes are matched to Machines."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from nodegroups import BadConfiguration, Context, DriverProvider, GroupState, Membership, NodeIdentity
from nodegroups.kube import Client, connect
from providers.clusterapi import AUTHORITATIVE
from providers.clusterapi._api import CLUSTER_API, GPU_LABEL, Api
from providers.clusterapi._discovery import read_scopes
from providers.clusterapi._driver import MachineDriver
from providers.clusterapi._group import Group
from providers.clusterapi._removal import SETTLE_TIME
from providers.clusterapi._source import Source
from providers.clusterapi._watching import Watches, WatchesFactory


def management_client(context: Context) -> Client:
    if context.cloud_config:
        return connect(context.cloud_config, env=context.env)
    if context.flags.get(AUTHORITATIVE.name):
        if "KUBERNETES_SERVICE_HOST" not in context.env:
            raise BadConfiguration(
                f"--{AUTHORITATIVE.name} without --cloud-config means the cluster that we run in, but this "
                "is not a pod. Give the management cluster's kubeconfig as --cloud-config."
            )
        return connect(None, env={k: v for k, v in context.env.items() if k not in ("KUBECONFIG", "HOME")})
    return context.kube_client()


def cluster_api(context: Context) -> Api:
    return Api(context.env.get("CAPI_GROUP") or CLUSTER_API, context.env.get("CAPI_VERSION", ""))


def cluster_api_provider(context: Context, new_watches: WatchesFactory = Watches) -> "MachineProvider":
    scopes, client = read_scopes(context), management_client(context)
    source = Source(client, context, cluster_api(context), scopes, new_watches)
    return MachineProvider(MachineDriver(client, context, [source]), context)


class MachineProvider(DriverProvider[Group]):
    """The provider of a management cluster's groups, which also matches nodes by their annotations."""

    def __init__(self, driver: MachineDriver, context: Context, ignored_labels: Collection[str] = ()) -> None:
        super().__init__(
            driver,
            context.clock,
            gpu_label=GPU_LABEL,
            balancing_ignored_labels=ignored_labels,
            settle_time=SETTLE_TIME,
            cluster_name=context.cluster_name,
        )
        self._driver = driver
        self._unused_flags = ["--nodes is ignored: bounds come from annotations"] if context.nodes else []
        self._fallback = Fallback([])

    def on_groups_read(self) -> None:
        super().on_groups_read()
        # A group that was read alone has newer instances than the driver's last listing.
        instances = {group.id: group.instances() for group in self.node_groups()}
        states = [replace(s, instances=instances[s.id]) for s in self._driver.states() if s.id in instances]
        if states != self._fallback.states:
            self._fallback = Fallback(states)

    def instance_for_node(self, node: NodeIdentity) -> Membership | None:
        return super().instance_for_node(node) or self._fallback.match(node)

    def warnings(self) -> Sequence[str]:
        return [*self._unused_flags, *self._driver.warnings, *super().warnings()]

    def close(self) -> None:
        self._driver.close()


class Fallback:
    """Matches a node whose provider id its Machine spells differently, or does not have."""

    def __init__(self, states: list[GroupState[Group]]) -> None:
        self.states = states
        self._by_tail: dict[str, Membership | None] = {}
        self._by_machine: dict[tuple[Api, str], tuple[Membership, str]] = {}
        self._apis = {state.native.api for state in states}
        for state in states:
            api, namespace = state.native.api, state.native.resource.metadata.namespace
            for instance in state.instances:
                member, tail = Membership(state.id, instance.id), _tail(instance.provider_id or "")
                self._by_machine[api, f"{namespace}/{instance.id}"] = member, tail
                if tail:  # one that two Machines share names neither
                    self._by_tail[tail] = None if tail in self._by_tail else member

    def match(self, node: NodeIdentity) -> Membership | None:
        tail = _tail(node.provider_id)
        for api in self._apis:
            name = node.annotations.get(f"{api.group}/machine", "")
            if not api.is_machine_api:
                name = f"{node.annotations.get(f'{api.group}/cluster-namespace')}/{name}"
            if found := self._by_machine.get((api, name)):
                member, machine_tail = found
                if not (tail and machine_tail) or tail == machine_tail:
                    return member
        return self._by_tail.get(tail)


def _tail(provider_id: str) -> str:
    """The part that controllers agree on. In a scale set the last one is only a small number."""
    if provider_id.startswith("azure://") and "virtualmachinescalesets" in provider_id.lower():
        return provider_id.lower()
    return provider_id.rpartition("/")[2]
