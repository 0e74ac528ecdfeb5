"""`autoscaler doctor --canary`: asks the user, and runs the canary on the real cluster."""

import sys
import time
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial

from autoscaler.cli.terminal import plain
from autoscaler.cluster.capacity_quotas import CAPACITY_QUOTA
from autoscaler.cluster.kinds import KINDS
from autoscaler.control.gate import Gate
from autoscaler.control.journal import Journal
from autoscaler.doctor.calls import failure, within
from autoscaler.doctor.canary import Canary, Tracker, failed_check, find_group, refusal
from autoscaler.doctor.diagnosis import Diagnosis, Setup, close_provider
from autoscaler.doctor.report import Report
from autoscaler.live.cluster import LiveCluster
from autoscaler.live.fence import Channel
from autoscaler.live.watches import ALWAYS, Watches
from autoscaler.planning.settings import Settings
from nodegroups import Check, NodeGroupsError, Verdict


def choose_group(name: str, diagnosis: Diagnosis, report: Report, *, is_confirmed: bool) -> str | Check:
    """The group's id once the user has agreed, or else why there will be no canary."""
    not_started = partial(Check, "starting", Verdict.FAILED)
    if (survey := diagnosis.survey) is None:
        return not_started("nothing was changed, as the cloud was not read", "Mend that first.")
    try:
        group = survey.fleet.groups[find_group(name, survey.fleet.groups)]
    except NodeGroupsError as error:
        return failure("starting", error)
    if group.origin:
        found = f"nothing was changed, as the autoscaler keeps this group for pool {group.origin.pool}"
        return not_started(found, "Name a group that you made, such as the pool's pattern.", group.id)
    if refused := refusal(survey, group.id) or failed_check(report, group.id):
        return refused
    if not is_confirmed:
        price = f", at about {offering.price.hourly:.3g} an hour," if (offering := group.offering()) else ""
        question = (
            f"The nodes of {group.id} must join the cluster at {diagnosis.server}. "
            f"Add one machine{price} and then delete it? [y/N] "
        )
        print(plain(report.redacted(question)), end="", file=sys.stderr, flush=True)
        if not sys.stdin or sys.stdin.readline().strip().lower() not in ("y", "yes"):
            return not_started(
                "nothing was changed, as it was not confirmed", "Answer y, or pass --yes.", group.id
            )
    return group.id


def run_canary(
    setup: Setup, settings: Settings, group_id: str, report: Report, signals: list[int]
) -> list[Check]:
    options, clock = setup.options, setup.context.clock

    def say(text: str) -> None:
        with suppress(OSError):  # the terminal may have hung up
            print(time.strftime("%H:%M:%S"), plain(report.redacted(text)), file=sys.stderr, flush=True)

    with ExitStack() as stack:
        try:
            client = stack.enter_context(closing(setup.context.kube_client()))
            provider = within(setup.timeout, partial(setup.create, replace(setup.context, read_only=False)))
        except NodeGroupsError as error:
            return [failure("starting", error)]
        stack.callback(close_provider, provider)
        quotas = [KINDS[CAPACITY_QUOTA]] if settings.limits.capacity_quotas_enabled else []
        watches = Watches(client, options.namespace, lambda: None, [*ALWAYS, *quotas])
        stack.callback(watches.stop)
        watches.start()
        channel = partial(Channel, client, options.kube_client_qps, options.kube_client_burst, lambda: True)
        cluster = LiveCluster(channel, watches, options.namespace, lambda _: True)
        # The journal is not stored: its ConfigMap is the leader's.
        gate = Gate(provider, journal=Journal(lambda: None, clock))
        tracker = Tracker(gate, cluster, group_id, settings, clock, setup.timeout)
        return Canary(tracker, signals.__len__, say).run()
