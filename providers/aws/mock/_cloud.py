"""The mock as its users see it: the account's state, served by the mocked services."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from werkzeug import Request, Response

from nodegroups import Clock, Context, Provider
from nodegroups.testing import MockMachine
from providers.aws._provider import AwsProvider
from providers.aws._queue import GET_URL, RECEIVE
from providers.aws._session import ClientFactory
from providers.aws.mock._account import REGION
from providers.aws.mock._events import lifecycle_action, retirement_event, retirement_warning, spot_warning
from providers.aws.mock._node_classes import add_node_class
from providers.aws.mock._queue import QUEUE
from providers.aws.mock._services import dispatch
from providers.aws.mock._state import ENABLED_TAG, AwsState


class AwsCloud(AwsState):
    """A `ServedCloud` that is one AWS account. Groups come from `add_group`, or from calls to `client`."""

    shows_notices = True

    def __init__(self, clock: Clock) -> None:
        self._hooked: list[tuple[str, MockMachine, float]] = []  # each with its group, and until when
        super().__init__(clock)

    def context(self) -> Context:
        env = {
            "AWS_ACCESS_KEY_ID": "mock",
            "AWS_SECRET_ACCESS_KEY": "mock",
            "AWS_REGION": REGION,
            "AWS_ENDPOINT_URL": self.url,
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        return Context(discovery=[f"asg:tag={ENABLED_TAG}"], env=env, clock=self.clock)

    def client(self, service: str) -> Any:
        """A boto3 client for this account's `autoscaling`, `ec2`, `eks`, `pricing` or `sqs`."""
        client = self._client_factory.client(service)
        self.resources.callback(client.close)
        return client

    @cached_property
    def _client_factory(self) -> ClientFactory:
        return ClientFactory(self.context())

    def create_provider(self) -> Provider:
        return _InStep(self)

    def add_node_class(self, cluster: str) -> dict[str, Any]:
        """An EC2NodeClass that works here, with a new EKS cluster of this name and all that it selects."""
        with self.lock:
            return add_node_class(self, cluster)

    def give_notice(self, machine_id: str, seconds: float) -> None:
        """A spot interruption, or else a scheduled retirement, which EC2 also shows without the queue."""
        with self.lock:
            now = self.clock.now()
            if self.is_spot(*self.find_instance(machine_id)):
                self.queue.send(spot_warning(machine_id, now + seconds))
            else:
                self.queue.send(retirement_warning(machine_id, now + seconds, now))
                self.scheduled_events.setdefault(machine_id, []).append(retirement_event(now + seconds))
        super().give_notice(machine_id, seconds)

    def terminate_with_hook(self, machine_id: str, seconds: float, *, lower_target: bool = False) -> None:
        """Its group terminates a machine, which a lifecycle hook keeps running for so long."""
        with self.lock:
            (group, member), now = self.find_instance(machine_id), self.clock.now()
            running = next(each for each in self.machines(group.id) if each.id == machine_id)
            self.remove(group.id, machine_id, lower_target=lower_target)
            member.gone_at, self.lifecycle_states[machine_id] = now + seconds, "Terminating:Wait"
            self._hooked.append((group.id, running, now + seconds))
            self.queue.send(lifecycle_action(machine_id, group.id, now))

    def machines(self, group_id: str) -> Sequence[MockMachine]:
        now = self.clock.now()
        hooked = [machine for group, machine, until in self._hooked if group == group_id and now < until]
        return [*hooked, *super().machines(group_id)]

    def handle(self, request: Request) -> Response:
        return dispatch(self, request)


class _InStep(AwsProvider):
    """The provider on the mock's queue, with its listener's thread kept in step, so that a run repeats."""

    def __init__(self, cloud: AwsCloud) -> None:
        context = cloud.context()
        super().__init__(replace(context, flags={**context.flags, "interruption-queue": QUEUE}))
        self._cloud = cloud
        self._is_watched = self._is_listed = False

    def watch_notices(self, wake: Callable[[], None]) -> None:
        super().watch_notices(wake)
        if not self._is_watched:
            self._is_watched = True
            self._cloud.notice_listeners.append(self._settle)
            self._settle()

    def refresh(self) -> None:
        super().refresh()
        self._is_listed = True
        self._settle()

    def on_groups_read(self) -> None:
        """A class that overrides `refresh` must have this too, or no group is read alone."""
        super().on_groups_read()

    def close(self) -> None:
        super().close()
        if self._is_watched:
            self._is_watched = False
            self._cloud.notice_listeners.remove(self._settle)
            self._cloud.queue.end_polls()

    def _settle(self) -> None:
        can_poll = not self._cloud.errors.keys() & {GET_URL, RECEIVE}
        if self._is_watched and self._is_listed and can_poll and self._cloud.queue.bodies():
            self._cloud.queue.settle()
