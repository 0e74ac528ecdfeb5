"""The real loop, provider and SDK, between a simulated cluster and a mock cloud."""

from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import ParamSpec, TypeVar

from autoscaler.control.loop import Loop
from autoscaler.control.notes import Tell
from autoscaler.planning.model import OutOfTime, RemoteExpander, WorkLimit
from autoscaler.planning.settings import Settings
from autoscaler.sandbox.api import SimulatedApi
from autoscaler.sandbox.controllers import Controllers
from autoscaler.sandbox.kubelets import Kubelets
from autoscaler.sandbox.scheduler import Scheduler
from nodegroups import Clock, Provider
from nodegroups.testing import GroupSpec, MachineCloud, MockCloud, SimulatedCloud

P = ParamSpec("P")
T = TypeVar("T")


def steps(per_second: int = 1000) -> WorkLimit:
    """A work limit that counts steps, so that a run on a virtual clock repeats exactly."""

    def start(seconds: float) -> OutOfTime:
        left = iter(range(int(seconds * per_second)))
        return lambda: next(left, None) is None

    return start


class Inline(Executor):
    """An executor that runs each call at once, on the caller's thread."""

    def submit(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        future: Future[T] = Future()
        try:
            future.set_result(function(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future


class Sandbox:
    """The real loop and provider, between a simulated cluster and a mock cloud."""

    def __init__(self, cloud: MockCloud, clock: Clock, settings: Settings, tell: Tell, seed: int = 0) -> None:
        self.cloud, self.clock, self.settings, self._tell = cloud, clock, settings, tell
        self.api = SimulatedApi(clock)
        self.group_names: dict[str, str] = {}
        """By group id."""
        self.kubelets = Kubelets(self.api, cloud, self.group_names)
        self.controllers = Controllers(self.api)
        self._scheduler, self._seed = Scheduler(self.api, seed), seed
        self.remote_expander: RemoteExpander | None = None
        self._provider: Provider | None = None
        self._loop: Loop | None = None
        self._created: set[str] = set()

    @property
    def loop(self) -> Loop:
        """Started on first use, so that it finds the groups added until then."""
        if self._loop is None:
            self.api.reconnect()
            self._provider = self.cloud.open()
            self._loop = Loop(
                cluster=self.api,
                provider=self._provider,
                settings=lambda: self.settings,
                clock=self.clock,
                executor=Inline(),
                cloud_executor=Inline(),
                work_limit=steps(),
                tell=self._tell,
                seed=self._seed,
                remote_expander=self.remote_expander,
            )
        return self._loop

    def add_group(self, spec: GroupSpec) -> str:
        self.group_names[group_id := self.cloud.add_group(spec)] = spec.name
        return group_id

    def follow_created_groups(self) -> None:
        """Add to `group_names` those that the loop has created, and take out those that it has deleted."""
        if isinstance(cloud := self.cloud, SimulatedCloud):
            with cloud.lock:
                created = {group.id: group.origin.name for group in cloud.groups.values() if group.origin}
        elif isinstance(cloud, MachineCloud) and cloud.creates_groups:
            created = {name: name for name in cloud.created_parts()}
        else:
            return
        for group_id in self._created - created.keys():
            del self.group_names[group_id]
        self.group_names |= created
        self._created = set(created)

    def crash(self) -> None:
        """End the loop as `kill -9` would. The next step starts another."""
        if self._provider:
            self._provider.close()
        self._loop = self._provider = None

    def settle_cluster(self) -> None:
        """Let the kubelets, controllers and scheduler do what is due."""
        self.follow_created_groups()
        self.kubelets.sync_nodes()
        self.settle_pods()

    def settle_pods(self) -> None:
        """Likewise, while no machine has come or gone."""
        now = self.clock.now()
        self.kubelets.pass_time(now)
        self.controllers.reconcile()
        self.kubelets.sync_pods(now)
        self.controllers.follow_pods()
        self._scheduler.schedule(now)
        self.kubelets.sync_pods(now)
        self.controllers.follow_pods()
        self.controllers.count_budgets()

    def run(self, seconds: float) -> None:
        """Time passes in jumps, from one thing that the loop has to do to the next."""
        end = self.clock.now() + seconds
        while True:
            self.settle_cluster()
            due = self.loop.step()
            if (now := self.clock.now()) >= end:
                return
            self.clock.sleep(min(max(due, now + 0.25), end) - now)
