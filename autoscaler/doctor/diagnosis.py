"""Runs every check that writes nothing."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec

from autoscaler.cluster.snapshot import Snapshot
from autoscaler.control.gate import Gate
from autoscaler.doctor.calls import collect, failure, within
from autoscaler.doctor.controllers import check_controllers
from autoscaler.doctor.groups import check_groups, lacks_price
from autoscaler.doctor.nodes import check_nodes
from autoscaler.doctor.permissions import check_cluster
from autoscaler.doctor.pools import check_pools
from autoscaler.doctor.report import Area, Report
from autoscaler.doctor.survey import Survey, Surveyor
from autoscaler.doctor.templates import check_templates
from autoscaler.explain.evidence import from_cluster
from autoscaler.live.options import Options
from autoscaler.planning.settings import Settings, node_pools, with_node_pools
from nodegroups import BadConfiguration, Check, Context, NodeGroupsError, Provider, SettingsSource, Verdict
from nodegroups.kube import Client

_CLOSE_TIME = 5
# A cloud's prices may arrive some refreshes after its groups.
_PRICE_REFRESHES, _PRICE_WAIT = 3, 3


@dataclass(frozen=True)
class Setup:
    """What `run` would be started with."""

    create: Callable[[Context], Provider]
    context: Context
    """A read-only one."""
    options: Options
    settings: Callable[[Sequence[str]], Settings]
    """Given the flags that the provider finds in the cluster."""
    timeout: float
    """For each step, in seconds."""


class _Version(msgspec.Struct, rename="camel"):
    git_version: str = "of an unknown version"


class Diagnosis:
    """One pass over all areas. A step that fails leaves out only the checks that depend on it."""

    def __init__(self, setup: Setup, report: Report) -> None:
        self._setup, self._report = setup, report
        self._clock = setup.context.clock
        self.settings = setup.settings(())
        self.survey: Survey | None = None
        self.server = ""
        """The API server that was signed in to."""

    def run(self) -> None:
        with ExitStack() as stack:
            gate, has_listed = self._open_cloud(stack)
            client = self._sign_in_to_cluster(stack)
            snapshot = self._check_cluster(client) if client else None
            if gate:
                self._check_cloud(gate, snapshot, has_listed)
            if not (gate and has_listed):
                self._skip(Area.GROUPS, "bounds, status and prices", "the cloud")
            self._check_survey()
            if client and snapshot is not None:
                check = partial(check_controllers, client, snapshot, self._setup.options, self._clock.now())
                self._collect(Area.CONTROLLERS, "other autoscalers", check)
            else:
                self._skip(Area.CONTROLLERS, "other autoscalers", "the cluster")

    def _open_cloud(self, stack: ExitStack) -> tuple[Gate | None, bool]:
        """The gate, and whether the groups could be listed."""
        setup = self._setup
        try:
            provider = within(setup.timeout, partial(setup.create, setup.context))
        except NodeGroupsError as error:
            self._report.add(Area.CLOUD, [failure("the provider's settings", error)])
            return None, False
        stack.callback(close_provider, provider)
        gate = Gate(provider)
        return gate, self._collect(Area.CLOUD, "sign-in", partial(self._sign_in_to_cloud, gate, provider))

    def _check_cloud(self, gate: Gate, snapshot: Snapshot | None, has_listed: bool) -> None:
        """It follows the cluster, whose NodePools are patterns too: those need further permissions."""
        surveyor = Surveyor(gate, snapshot, self.settings, self._clock.now())
        if surveyor.use_patterns() and has_listed:
            self._collect(Area.CLOUD, "created groups", partial(_list_created_groups, gate))
        subject = "the provider's own checks"
        nothing = Check(
            "endpoints and permissions", Verdict.NOT_CHECKED, "this provider has no checks of its own"
        )
        self._report.add(Area.CLOUD, collect(self._setup.timeout, subject, gate.run_checks) or [nothing])
        if has_listed:
            self._collect(Area.GROUPS, "reading the groups", partial(self._check_groups, gate, surveyor))

    def _sign_in_to_cloud(self, gate: Gate, provider: Provider) -> Iterator[Check]:
        gate.refresh()
        if isinstance(provider, SettingsSource):
            self.settings = self._setup.settings(tuple(provider.flag_overrides()))
        yield Check("sign-in", Verdict.PASSED, "the groups can be listed")

    def _sign_in_to_cluster(self, stack: ExitStack) -> Client | None:
        context = self._setup.context
        try:
            client = stack.enter_context(closing(context.kube_client()))
            server = within(self._setup.timeout, lambda: client.get("/version", _Version))
        except NodeGroupsError as error:
            if isinstance(error, BadConfiguration) and not _names_a_cluster(context):
                remedy = "Pass --kubeconfig, or run this in the autoscaler's pod."
                self._report.add(
                    Area.CLUSTER, [Check("sign-in", Verdict.NOT_CHECKED, "no cluster is named", remedy)]
                )
            else:
                self._report.add(Area.CLUSTER, [failure("sign-in", error)])
            return None
        self.server = client.server
        found = f"Kubernetes {server.git_version} at {client.server}"
        self._report.add(Area.CLUSTER, [Check("sign-in", Verdict.PASSED, found)])
        return client

    def _check_cluster(self, client: Client) -> Snapshot | None:
        options = self._setup.options
        self._collect(
            Area.CLUSTER, "endpoints and permissions", partial(check_cluster, client, options, self.settings)
        )
        karpenter = self.settings.karpenter.karpenter_node_pools
        read = partial(
            from_cluster, client, options.namespace, self._clock.now(), ranked=False, karpenter=karpenter
        )
        try:
            evidence = within(self._setup.timeout, read)
        except NodeGroupsError as error:
            self._report.add(Area.CLUSTER, [failure("reading the cluster", error)])
            return None
        remedy = "Send us this report. Until then, the autoscaler removes less than it could."
        self._report.add(
            Area.CLUSTER, (Check("decoding", Verdict.WARNING, text, remedy) for text in evidence.warnings)
        )
        self.settings = with_node_pools(self.settings, evidence.snapshot.karpenter, evidence.snapshot.unread)
        self._report.add(Area.CLUSTER, _check_node_pools(self.settings))
        return evidence.snapshot

    def _check_groups(self, gate: Gate, surveyor: Surveyor) -> Iterator[Check]:
        # Read again after the nodes, or a node that has just joined would match no machine.
        for attempt in range(_PRICE_REFRESHES):
            self._clock.sleep(_PRICE_WAIT if attempt else 0)
            gate.refresh()
            self.survey = surveyor.take(self._clock.now())
            if not any(lacks_price(group, self.settings) for group in self.survey.fleet.groups.values()):
                break
        if self.survey:
            yield from check_groups(self.survey, gate.warnings())
            yield from check_pools(self.survey)

    def _check_survey(self) -> None:
        survey = self.survey
        if survey:
            self._collect(Area.TEMPLATES, "templates", partial(check_templates, survey))
        else:
            self._skip(Area.TEMPLATES, "templates", "the cloud")
        if survey and survey.has_cluster:
            self._collect(Area.NODES, "nodes and machines", partial(check_nodes, survey))
        else:
            self._skip(Area.NODES, "nodes and machines", "the cluster" if survey else "the cloud")

    def _collect(self, area: Area, subject: str, checks: Callable[[], Iterable[Check]]) -> bool:
        """Returns whether none failed."""
        results = collect(self._setup.timeout, subject, checks)
        self._report.add(area, results)
        return all(check.verdict is not Verdict.FAILED for check in results)

    def _skip(self, area: Area, subject: str, unread: str) -> None:
        self._report.add(area, [Check(subject, Verdict.NOT_CHECKED, f"{unread} was not read")])


def _list_created_groups(gate: Gate) -> tuple[Check, ...]:
    """Only its failure is a finding."""
    gate.refresh()
    return ()


def _check_node_pools(settings: Settings) -> Iterator[Check]:
    yield from (Check(f"NodePool {name}", Verdict.PASSED, "it is read") for name in node_pools(settings))
    for name, why in settings.karpenter.refused.items():
        yield Check(
            f"NodePool {name}",
            Verdict.FAILED,
            why,
            "Until it is changed, it buys nothing and its nodes stay.",
        )
    for name, why in settings.karpenter.unapplied.items():
        yield Check(f"NodeOverlay {name}", Verdict.WARNING, why, "Until it is changed, it is not applied.")


def close_provider(provider: Provider) -> None:
    with suppress(NodeGroupsError):  # the report matters more
        within(_CLOSE_TIME, lambda: provider.close())


def _names_a_cluster(context: Context) -> bool:
    env = context.env
    if context.kubeconfig or env.get("KUBECONFIG") or env.get("KUBERNETES_SERVICE_HOST"):
        return True
    return bool(env.get("HOME")) and os.path.exists(Path(env["HOME"], ".kube", "config"))  # noqa: PTH110
