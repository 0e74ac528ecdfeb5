"""Runs the loop on the wall clock: stands by, leads, and winds down."""

import logging
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing

from autoscaler.control.fence import Fence
from autoscaler.control.loop import Loop
from autoscaler.live.cluster import LiveCluster
from autoscaler.live.fence import Channel
from autoscaler.live.karpenter_lease import KarpenterLease
from autoscaler.live.last_plan import Answer, LastPlan
from autoscaler.live.lease import Lease
from autoscaler.live.liveness import Liveness
from autoscaler.live.logs import LibraryWarnings, Log
from autoscaler.live.options import Options
from autoscaler.live.reporter import Reporter
from autoscaler.live.serving import Server
from autoscaler.live.threads import Threads
from autoscaler.live.watches import Watches, kinds_to_watch
from autoscaler.planning.model import RemoteExpander
from autoscaler.planning.settings import Settings
from nodegroups import Context, Provider
from nodegroups.kube import Client

# A watch turns fresh or stale without an event, so the loop looks at least this often.
_LONGEST_SLEEP, _LONGEST_SLEEP_WHILE_STALE = 1.0, 0.1
_SHORTEST_SLEEP = 0.02
_STANDBY_SLEEP = 0.1
_FAREWELL_TIME = 4


class Runner:
    """The process around the loop: it stands by, leads, and winds down."""

    def __init__(
        self,
        options: Options,
        context: Context,
        log: Log,
        answer: Answer,
        expander: RemoteExpander | None = None,
    ) -> None:
        self._expander = expander
        self._options, self._context, self._log, self._clock = options, context, log, context.clock
        self.reporter = Reporter(options, log, context.clock)
        self._liveness = Liveness(options)
        self._woken = threading.Event()
        self._last_plan = LastPlan(answer, self._woken.set)
        self._stop_by: float | None = None
        self._lease: Lease | None = None
        self._karpenter: KarpenterLease | None = None
        self._loop: Loop | None = None

    def run(self, create: Callable[[], Provider], settings: Callable[[Provider], Settings]) -> int:
        """Returns the exit status, after a signal."""
        options = self._options
        with ExitStack() as stack:
            client = stack.enter_context(closing(self._context.kube_client()))
            provider = stack.enter_context(closing(create()))
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, self._on_signal)
            logging.getLogger().addHandler(LibraryWarnings(self._log))
            pages = {"/metrics": self.reporter.metrics.page, "/health-check": self._liveness.page}
            server = stack.enter_context(Server(options.address, pages, flag="address"))
            stack.enter_context(self._last_plan.served(options.explain_port, self._log))
            self._log.info("start", f"serving /metrics and /health-check on {server.address}")
            if options.dry_run:
                self._log.info("start", "this is a dry run: nothing is written to the cluster or the cloud")
            elif options.karpenter_lease:
                self._await_karpenter(stack, options.karpenter_lease)
            if options.election and not (options.dry_run or self._stopping()):
                own_client = stack.enter_context(closing(self._context.kube_client()))
                self._lease = Lease(own_client, options.namespace, options.election, self._log)
                self._lease.keep(self._abdicate)
            while not (self._may_read() or self._stopping()):
                time.sleep(_STANDBY_SLEEP)
            finished = self._stopping() or self._lead(client, provider, lambda: settings(provider))
            farewell = threading.Thread(target=self._take_leave, args=(provider, finished), daemon=True)
            farewell.start()
            farewell.join(_FAREWELL_TIME)
        return 0 if finished else 1

    def _await_karpenter(self, stack: ExitStack, lease: str) -> None:
        """Until it has stopped, not even our own Lease is written."""
        client, ended = stack.enter_context(closing(self._context.kube_client())), threading.Event()
        stack.callback(ended.set)
        self._karpenter = KarpenterLease(client, lease, self._log)
        self._karpenter.keep_looking(ended, lambda: self._abdicate("Karpenter may have started again"))
        while not (self._karpenter.is_free() or self._stopping()):
            time.sleep(_STANDBY_SLEEP)

    def _lead(self, client: Client, provider: Provider, settings: Callable[[], Settings]) -> bool:
        """Returns whether all that was in flight has ended."""
        options, reporter, wake = self._options, self.reporter, self._woken.set

        def channel() -> Channel:
            return Channel(client, options.kube_client_qps, options.kube_client_burst, self._may_write)

        watches = Watches(client, options.namespace, wake, kinds_to_watch(settings()))
        cluster = LiveCluster(channel, watches, options.namespace, lambda pod: loop.may_evict(pod))
        loop: Loop = Loop(
            cluster=cluster,
            provider=provider,
            fence=Fence(self._may_read, self._may_write, reporter.called),
            settings=settings,
            clock=self._clock,
            executor=Threads(wake, 32),
            cloud_executor=Threads(wake, 1024),
            work_limit=self._work_limit,
            tell=reporter.tell,
            timed=reporter.metrics.timed,
            seed=time.time_ns(),
            dry_run=options.dry_run,
            wake=wake,
            remote_expander=self._expander,
        )
        self._loop = loop
        reporter.begin(loop, channel())
        self._liveness.begin()
        watches.start()
        try:
            return self._drive(loop)
        finally:
            watches.stop()

    def _drive(self, loop: Loop) -> bool:
        while True:
            self._woken.clear()
            due = loop.step()
            self._liveness.beat(working=loop.working)
            self.reporter.stepped(loop)
            self._last_plan.attend(self.reporter.view, loop.snapshot, lambda: self.reporter.recent)
            if self._stop_by is not None and (loop.idle or time.monotonic() > self._stop_by):
                break
            time.sleep(_SHORTEST_SLEEP)  # lets events gather
            longest = _LONGEST_SLEEP if loop.working else _LONGEST_SLEEP_WHILE_STALE
            self._woken.wait(min(due - self._clock.now(), longest))
        if loop.dry_run:
            loop.dry_run.report(self._clock.now())
        return loop.idle

    def _take_leave(self, provider: Provider, finished: bool) -> None:
        if not finished:
            self._log.warning("stop", "some calls are still under way; the next leader will settle them")
        provider.close()  # its own threads must not outlast the lease
        self.reporter.end()
        if self._lease:
            self._lease.end(release=finished)  # a write that may yet land must have time to do so
        self._log.info("stop", "stopped")

    def _on_signal(self, *_: object) -> None:
        """It takes no lock, since it may interrupt their holder. A second signal ends the wait."""
        self._stop_by = 0 if self._stopping() else time.monotonic() + self._options.shutdown_timeout
        if self._loop:
            self._loop.stop()

    def _abdicate(self, why: str = "the lease is lost, so another autoscaler may be acting") -> None:
        self._log.error("lease", f"{why}; exiting")
        os._exit(1)  # a provider's own threads must stop too, and the main one may be deep in a plan

    def _stopping(self) -> bool:
        return self._stop_by is not None

    def _may_read(self) -> bool:
        return self._lease is None or self._lease.held()

    def _may_write(self) -> bool:
        is_alone = self._karpenter is None or self._karpenter.is_free()
        return is_alone and self._may_read() and not self._options.dry_run

    def _work_limit(self, seconds: float) -> Callable[[], bool]:
        deadline = time.monotonic() + seconds
        return lambda: self._stopping() or time.monotonic() > deadline
