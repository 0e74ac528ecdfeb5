"""What `plan`, `explain` and `retire` share: flags, reading the cluster, finding its groups, printing."""

import gc
import json
import os
import re
from collections.abc import Collection, Sequence
from contextlib import ExitStack, closing
from functools import cached_property, partial
from typing import Any

import msgspec

from autoscaler.cli import values
from autoscaler.cli.command_line import CommandLine, read_command_line
from autoscaler.cli.groups import NO_GROUP
from autoscaler.cli.output_flags import OUTPUT
from autoscaler.cli.parsing import Option
from autoscaler.cli.terminal import plain
from autoscaler.cli.their_flags import find_cluster_autoscaler
from autoscaler.cli.values import switch
from autoscaler.cluster.dumps import Manifest, load_deployments, read_manifests
from autoscaler.cluster.snapshot import Snapshot
from autoscaler.explain import documents as d
from autoscaler.explain import evidence, groups, karpenter
from autoscaler.explain.additions import Additions
from autoscaler.explain.buffers import load_scalables
from autoscaler.explain.forecast import Forecast, look_ahead
from autoscaler.explain.summary import stamp
from autoscaler.explain.text.layout import Layout
from autoscaler.explain.text.lines import lines_of
from autoscaler.planning.settings import all_lifecycles
from nodegroups import BadConfiguration, Context, SettingsSource, installed_providers
from nodegroups.kube import Client

_AFRESH = "Planned afresh, with timers counted as elapsed and no limit on removals at once."
_NO_DRIFT = "drift cannot be inferred from nodes; to see it, add --cloud-provider or --groups"
_NO_OFFERINGS = "a pattern's offerings are known only to its cloud; give --cloud-provider, without --groups"


def _address(text: str) -> tuple[str, int]:
    bare = re.sub(r"^http://|/$", "", text)
    return values.address(f":{bare}" if bare.isdecimal() else bare)


_FLAGS = [
    Option("filename", str, "a dump by kubectl get, a folder of them, or -", repeats=True, aliases=("f",)),
    Option("groups", str, "what `autoscaler groups -o json` wrote", repeats=True),
    Option("add", str, "Deployments, StatefulSets, Jobs or Pods to ask the cost of", repeats=True),
    Option("ca-flags", switch, "take the flags of the cluster's Cluster Autoscaler; ours win", False),
    Option(
        "from", _address, "HOST:PORT of a running autoscaler's --explain-port, to ask in place of planning"
    ),
    Option("all", switch, "do not cut long lists short", False),
    OUTPUT,
]
_NEED_OWN_PLAN = ("filename", "groups", "add", "ca_flags", "report", "savings")


class Question:
    """One run of such a command: its flags, the cluster that it reads, and its output.

    Use it in a `with`. Nothing is read until `gather`.
    """

    def __init__(
        self,
        argv: Sequence[str],
        command: str,
        summary: str,
        *,
        operand: str = "",
        more: Sequence[Option] = (),
        less: Collection[str] = (),
    ) -> None:
        """`more` are the command's own flags, and `less` names the shared ones that it lacks."""
        self._argv, self._stack = argv, ExitStack()
        only_asks = command != "retire"
        self._afresh = _AFRESH + " Nothing was changed." * only_asks
        self._without_cluster = " Or give a dump with -f." * only_asks
        self._read = partial(
            read_command_line,
            env=os.environ,
            command=command,
            summary=summary,
            operand=operand,
            more={command: [*(each for each in _FLAGS if each.name not in less), *more]},
        )
        self._line: CommandLine = self._read(argv)
        self.flags: dict[str, Any] = {**dict.fromkeys(less, ()), **self._line.flags}
        self.theirs: d.TheirFlags | None = None
        self.additions: Additions | None = None
        if self.flags["from"] and (own := [name for name in _NEED_OWN_PLAN if self.flags.get(name)]):
            raise BadConfiguration(
                f"--from asks a running autoscaler, but --{own[0].replace('_', '-')} plans afresh. "
                "Leave one of them out."
            )
        if [*self.flags["filename"], *self.flags["groups"], *self.flags["add"]].count("-") > 1:
            raise BadConfiguration("Standard input can be read only once. Give the others as files.")

    def __enter__(self) -> "Question":
        gc.disable()  # a dump makes many objects and no garbage; searching them takes a quarter of the time
        self._stack.callback(gc.enable)
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @cached_property
    def client(self) -> Client:
        try:
            return self._stack.enter_context(closing(self._context().kube_client()))
        except BadConfiguration as error:
            raise BadConfiguration(f"{error}{self._without_cluster}") from None

    @property
    def snapshot(self) -> Snapshot:
        return self._evidence.snapshot

    def gather(self) -> None:
        dump, added = read_manifests(self.flags["filename"]), read_manifests(self.flags["add"])
        listings = self._listings(dump)
        client = None
        if not self.flags["filename"]:
            client = self.client
            dump = evidence.also_listed(client)
        self._meet_cluster_autoscaler(dump)
        if self.flags["add"]:
            self.additions = Additions(added, dump)
        line, context = self._line, self._context()
        namespace, now = line.flags["namespace"], context.clock.now()
        ranked = "priority" in line.settings.scale_up.expander
        node_pools = line.settings.karpenter.karpenter_node_pools
        if client:
            self._evidence = evidence.from_cluster(
                client, namespace, now, ranked=ranked, karpenter=node_pools
            )
        else:
            self._evidence = evidence.from_dump(dump, namespace, now, ranked=ranked)
        load_deployments(self._evidence.snapshot, dump)
        load_scalables(self._evidence.snapshot, client, dump)
        self._provider, said = self._find_groups(dump, listings, context)
        snapshot = self._evidence.snapshot
        if snapshot.karpenter.pools and not node_pools:
            self._evidence.warnings.append(karpenter.NOT_READ)
        elif node_pools and not snapshot.karpenter.pools:
            self._evidence.warnings.append(karpenter.NONE_FOUND)
        has_pools = node_pools and snapshot.karpenter.pools
        if not (client or snapshot.nodes or snapshot.pods or has_pools or self._provider.node_groups()):
            raise BadConfiguration(
                f"{', '.join(self.flags['filename'])}: there is no Node or Pod in it. Write a dump with "
                "kubectl get nodes,pods -A -o json, and ask about manifests with --add."
            )
        self._evidence.assumptions[:0] = said
        if not snapshot.deployments and any(
            each.start_successors_first for each in all_lifecycles(line.settings)
        ):
            self._evidence.assumptions.append("No Deployment was read, so no successor starts first.")
        overrides = self._provider.flag_overrides() if isinstance(self._provider, SettingsSource) else ()
        self._settings = line.overridden(overrides) if overrides else line.settings
        gc.enable()

    def look(self, *, with_additions: bool = True, follow: bool = True) -> Forecast:
        """Once it has been called with the additions, they stay."""
        if self.additions and with_additions:
            self.additions.add_to(self._evidence.snapshot, self._evidence.now)
        snapshot, now = self._evidence.snapshot, self._evidence.now
        return look_ahead(snapshot, self._provider, self._settings, now, follow=follow)

    def complete(self, document: d.Document, forecast: Forecast) -> None:
        added = self.additions.assumptions if self.additions else []
        document.assumptions = [self._afresh, *self._evidence.assumptions, *added]
        document.warnings += [*self._evidence.warnings, *self._line.warnings]
        document.warnings += (
            f"autoscaler run would refuse --{n}: {why}" for n, why in self._line.refused.items()
        )
        stamp(document, forecast)

    def show(self, document: d.Document | d.Retirement) -> None:
        if self.flags["output"] == "json":
            # In ASCII, so that no name can hold an escape that a terminal obeys.
            text = json.dumps(msgspec.to_builtins(document), indent=2)
        else:
            text = "\n".join(map(plain, lines_of(Layout(everything=self.flags["all"]), document)))
        print(text)

    def _context(self) -> Context:
        line = self._line
        if line.cloud.name:
            return line.context(read_only=True)
        return Context(
            nodes=line.flags["nodes"],
            discovery=line.flags["node_group_auto_discovery"],
            kubeconfig=line.flags["kubeconfig"],
            env=dict(os.environ),
            read_only=True,
            unused=line.unused,
        )

    def _listings(self, dump: Sequence[Manifest]) -> list[Manifest]:
        listings = [manifest for manifest in dump if groups.is_listing(manifest)]
        if stray := next((each for each in dump if not each.kind and each not in listings), None):
            raise stray.mistake("it has no kind. Write the file with kubectl get -o json, or -o yaml.")
        for source in self.flags["groups"]:
            found = read_manifests([source])
            if not (found and all(map(groups.is_listing, found))):
                raise BadConfiguration(
                    f"--groups {source}: it lists no groups. Write it with autoscaler groups -o json."
                )
            listings += found
        return listings

    def _meet_cluster_autoscaler(self, manifests: Sequence[Manifest]) -> None:
        deployed, wanted = find_cluster_autoscaler(manifests), self.flags["ca_flags"]
        if deployed:
            refused = [d.Flag(f"--{name}", why) for name, why in deployed.refused.items()]
            self.theirs = d.TheirFlags(deployed.name, wanted, refused)
            if wanted:
                self._line = self._read([*deployed.words, *self._argv])
        elif wanted:
            raise BadConfiguration(
                "--ca-flags: no Deployment of the Cluster Autoscaler was found. Dump deployments too, "
                "or give its flags by hand."
            )

    def _find_groups(
        self, dump: Sequence[Manifest], listings: Sequence[Manifest], context: Context
    ) -> groups.Found:
        cloud, snapshot = self._line.cloud, self._evidence.snapshot
        has_patterns = any(pool.source for pool in self._line.settings.config.pools)
        if listings:
            self._evidence.warnings += [_NO_OFFERINGS] * has_patterns
            return groups.listed_groups(listings, context)
        dumped = None
        if not all(manifest.built_in for manifest in dump):
            plugins = [cloud.plugin] if cloud.name else [p.plugin for p in installed_providers() if p.plugin]
            dumped = groups.dumped_groups(plugins, dump, snapshot, context)
        if dumped and (cloud.name or dumped.node_groups()):
            return groups.Found(dumped)
        if cloud.name:
            provider = self._stack.enter_context(closing(cloud.plugin.create(context)))
            provider.refresh()
            has_some = provider.node_groups() or self._line.settings.karpenter.karpenter_node_pools
            return groups.Found(provider, [] if has_some else [NO_GROUP])
        self._evidence.warnings += dumped.warnings() if dumped else ()
        self._evidence.warnings += [_NO_OFFERINGS] * has_patterns
        if any(each.replace_drifted_nodes for each in all_lifecycles(self._line.settings)):
            self._evidence.warnings.append(_NO_DRIFT)
        snapshot.karpenter.needs_classes = False
        return groups.inferred_groups(
            snapshot, context, node_pools=self._line.settings.karpenter.karpenter_node_pools
        )
