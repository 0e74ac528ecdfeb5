"""The calls to Azure: each sent once, with a time-out, within the rate limits, raising the kit's errors."""

import logging
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar
from urllib.parse import quote, urlsplit

import msgspec
from azure.core import MatchConditions, PipelineClient
from azure.core.exceptions import (
    AzureError,
    ClientAuthenticationError,
    HttpResponseError,
    ServiceRequestTimeoutError,
    ServiceResponseTimeoutError,
)
from azure.core.pipeline import policies
from azure.core.rest import HttpRequest
from azure.mgmt.compute import ComputeManagementClient
from azure.mgmt.core.policies import ARMChallengeAuthenticationPolicy

from nodegroups import Clock, CloudError, Denied, Throttled
from providers.azure._bucket import Bucket
from providers.azure._config import Config
from providers.azure._credentials import build_credential
from providers.azure._failures import Rejected, problem_in, unanswered
from providers.azure._pattern_wire import CapacityReservation, ReservationGroup, ReservationUse
from providers.azure._wire import (
    Json,
    Machine,
    Outcome,
    Permission,
    PermissionPage,
    ResourceSku,
    ScaleSet,
    Upgrade,
    Wire,
)

W = TypeVar("W", bound=Wire)

# Unless logging is set up, the SDK prints tracebacks for failures that we report ourselves.
logging.getLogger("azure").addHandler(logging.NullHandler())

_CONNECT_TIME, _READ_TIME = 5, 20
_BRIEF = {"read_timeout": 5}
_OPTIONAL = ("upgrade", "poll", "size list", "reservation list")
_SILENCE_PAUSE = 120
"""After an optional read times out, none of its kind is sent for this long, or each set would wait."""
_LONGEST_PAUSE = 300
_MOST_PAGES = 20
_PERMISSIONS, _PERMISSIONS_VERSION = "Microsoft.Authorization/permissions", "api-version=2022-04-01"
_RESERVE = 50
"""Calls kept back for what cannot wait, such as the read before a write."""
_SET_RESERVE = 8
"""Likewise, of one set's reads."""

# Calls a minute, and the burst. Of the subscription's limits we take half: its other controllers need some.
_LIMITS = {
    "set list": (180, 540),
    "machine list": (150, 450),
    "size list": (10, 30),
    "reservation list": (10, 30),
    "get": (12, 36),
    "upgrade": (12, 36),
    "permission list": (60, 300),
    "update": (4, 12),
    "poll": (15, 45),
}


class Compute:
    """The scale sets of one resource group."""

    def __init__(self, config: Config, clock: Clock) -> None:
        self._config, self._clock = config, clock
        self._credential = build_credential(config.identity, config.cloud)
        self._version = {"api_version": config.api_version} if config.api_version else {}
        self._buckets: dict[tuple[str, str], Bucket] = {}
        self._silent_until: dict[str, float] = {}
        self._subscription = ""
        self._resources = ExitStack()
        self._resources.callback(self._credential.close)
        self._connecting = threading.Lock()
        self._client: Any = None

    def close(self) -> None:
        self._resources.close()

    def allows(self, limit: str) -> bool:
        """Whether this limit of the subscription has room for a call that could be left out."""
        return not self._bucket(limit, "").wait(_RESERVE)

    def scale_sets(self) -> list[ScaleSet]:
        group = self._config.resource_group
        with self._calling(f"list the scale sets of resource group {group}", "set list") as client:
            pages = client.virtual_machine_scale_sets.list(group, **self._version)
            return self._paged(pages, ScaleSet, "set list")

    def scale_set(self, name: str) -> ScaleSet | None:
        with self._calling(f"read scale set {name}", "get", name) as client:
            return self._get(client.virtual_machine_scale_sets.get, name, ScaleSet)

    def model(self, name: str) -> Json:
        """All of a set that Azure shows and would take in a write."""
        group = self._config.resource_group
        with self._calling(f"read scale set {name}", "get", name) as client:
            found = client.virtual_machine_scale_sets.get(group, name, expand="userData", **self._version)
            return dict(found.as_dict(exclude_readonly=True))

    def reservations(self, group_id: str) -> tuple[list[CapacityReservation], Sequence[ReservationUse]]:
        """Those of a capacity reservation group, and the machines that use each."""
        _, _, subscription, _, group, *_, name = group_id.split("/")
        with self._calling(f"read capacity reservation group {name}", "reservation list") as client:
            if subscription.lower() != self._subscription.lower():
                raise CloudError(f"capacity reservation group {name} is in another subscription")
            options = {**self._version, **_BRIEF}
            pages = client.capacity_reservations.list_by_capacity_reservation_group(group, name, **options)
            found = self._paged(pages, CapacityReservation, "reservation list")
            view = client.capacity_reservation_groups.get(group, name, expand="instanceView", **options)
            return found, _narrow(view, ReservationGroup).properties.instance_view.capacity_reservations

    def upgrade(self, name: str) -> Upgrade | None:
        """The latest rolling upgrade, if there ever was one."""
        doing, reads = f"read the rolling upgrades of {name}", self._bucket("get", name)
        if reads.wait(_SET_RESERVE):  # Azure may count it among the set's reads, which writes need
            raise Throttled(f"cannot {doing}: the set's last reads are kept for its writes")
        with self._calling(doing, "upgrade", name) as client:
            reads.spend()
            return self._get(
                client.virtual_machine_scale_set_rolling_upgrades.get_latest, name, Upgrade, **_BRIEF
            )

    def permissions(self, name: str) -> list[Permission]:
        """The caller's, on a set by name or any resource by id. With neither, on the resource group."""
        group, found = self._config.resource_group, list[Permission]()
        with self._calling(f"list our permissions on {name or group}", "permission list") as client:
            scope = f"/subscriptions/{self._subscription}/resourceGroups/{group}"
            scope += f"/providers/Microsoft.Compute/virtualMachineScaleSets/{name}" if name else ""
            scope = name if name.startswith("/") else scope
            path, query = f"{quote(scope)}/providers/{_PERMISSIONS}", _PERMISSIONS_VERSION
            for _ in range(_MOST_PAGES):
                page = _send(client, f"{path}?{query}", PermissionPage)
                found += page.value
                if not page.next_link:
                    return found
                query = urlsplit(page.next_link).query  # its host would lead past a proxy
        raise CloudError(f"the list of our permissions on {name or group} does not end")

    def machines(self, scale_set: ScaleSet) -> list[Machine]:
        group, options = self._config.resource_group, {"expand": "instanceView", **self._version}
        with self._calling(
            f"list the machines of {scale_set.name}", "machine list", scale_set.name
        ) as client:
            if scale_set.flexible:
                members = f"'virtualMachineScaleSet/id' eq '{scale_set.id}'"
                pages = client.virtual_machines.list(group, filter=members, **options)
            else:
                pages = client.virtual_machine_scale_set_vms.list(group, scale_set.name, **options)
            return [machine for machine in self._paged(pages, Machine, "machine list") if not machine.standby]

    def sizes(self, location: str) -> list[ResourceSku]:
        with self._calling(f"list the machine sizes of {location}", "size list") as client:
            pages = client.resource_skus.list(filter=f"location eq '{location}'")
            return self._paged(pages, ResourceSku, "size list")

    def set_capacity(self, scale_set: ScaleSet, capacity: int) -> str | None:
        """Write the capacity unless the set has changed since it was read. Returns the URL to poll."""
        # The SDK sends no If-Match for an etag alone.
        guard = {"etag": scale_set.etag, "match_condition": MatchConditions.IfNotModified}
        return self._begin(
            f"resize {scale_set.name} to {capacity}",
            "begin_update",
            scale_set.name,
            {"sku": {"capacity": capacity}},
            **(guard if scale_set.etag else {}),
        )

    def delete(self, name: str, machines: Sequence[str], *, force: bool) -> str | None:
        """Delete members by the last part of their ids. Returns the URL to poll."""
        return self._begin(
            f"delete {', '.join(machines)} from {name}",
            "begin_delete_instances",
            name,
            {"instanceIds": list(machines)},
            force_deletion=force or None,
        )

    def create_set(self, name: str, body: Json) -> str | None:
        """Unless one of this name exists. Returns the URL to poll."""
        return self._begin(
            f"create {name}", "begin_create_or_update", name, body, match_condition=MatchConditions.IfMissing
        )

    def delete_set(self, name: str) -> None:
        self._begin(f"delete scale set {name}", "begin_delete", name)

    def poll(self, name: str, url: str) -> Outcome:
        with self._calling(f"poll an operation of {name}", "poll", name) as client:
            return _send(client, url, Outcome)

    def _get(self, operation: Callable[..., Any], name: str, kind: type[W], **options: int) -> W | None:
        try:
            return _narrow(operation(self._config.resource_group, name, **self._version, **options), kind)
        except HttpResponseError as error:
            if error.status_code != 404:
                raise
        return None

    def _begin(self, doing: str, method: str, name: str, *body: object, **options: Any) -> str | None:
        with self._calling(doing, "update", name) as client:
            begin = getattr(client.virtual_machine_scale_sets, method)
            options |= {"polling": False, "cls": lambda reply, *_: reply.http_response, **self._version}
            try:  # with polling on, the SDK would start a thread for each operation
                response = begin(self._config.resource_group, name, *body, **options).result()
            except HttpResponseError as error:
                if error.status_code not in (201, 202, 204):  # successes that the SDK does not expect
                    raise
                response = error.response
            return str(response.headers.get("Azure-AsyncOperation", "")) or None

    def _paged(self, pages: Any, kind: type[W], limit: str) -> list[W]:
        found: list[W] = []
        for number, page in enumerate(pages.by_page()):
            if number:  # a list once begun is finished, and paid for afterwards
                self._bucket(limit, "").spend()
            found += [_narrow(model, kind) for model in page]
        return found

    @contextmanager
    def _calling(self, doing: str, limit: str, name: str = "") -> Iterator[Any]:
        write, own = limit == "update", self._bucket(limit, name)
        counted = self._bucket(limit, "") if limit.endswith("list") else own
        if wait := max(own.wait(), counted.wait()):
            raise Throttled(f"cannot {doing}: Azure's rate limit allows it in {math.ceil(wait)} s")
        if self._clock.now() < self._silent_until.get(limit, -math.inf):
            raise CloudError(f"cannot {doing}: the last such call timed out")
        client = self._connect()
        counted.spend()
        try:
            yield client
        except (AzureError, OSError, ValueError) as error:
            if limit in _OPTIONAL and isinstance(
                error, ServiceRequestTimeoutError | ServiceResponseTimeoutError
            ):
                self._silent_until[limit] = self._clock.now() + _SILENCE_PAUSE
            if (response := getattr(error, "response", None)) is None or response.status_code < 300:
                raise unanswered(error, doing, write=write) from None
            if isinstance(error, ClientAuthenticationError) and response.status_code != 401:
                raise Denied(f"cannot sign in to {doing}: {error.message}") from None
            pause = response.headers.get("Retry-After", "")
            if response.status_code == 429 and pause.isdecimal():
                own.close_for(min(int(pause), _LONGEST_PAUSE))
            rejected = Rejected(response.status_code, problem_in(response))
            raise rejected.translated(doing, write=write) from rejected

    def _bucket(self, limit: str, name: str) -> Bucket:
        return self._buckets.setdefault((limit, name.casefold()), Bucket(self._clock, *_LIMITS[limit]))

    def _connect(self) -> Any:
        with self._connecting:
            if self._client is None:
                cloud = self._config.cloud
                secure = cloud.endpoint.lower().startswith("https:")
                # Our own list, as the SDK's replays writes, sleeps on Retry-After and registers providers.
                pipeline = [
                    policies.RequestIdPolicy(),
                    policies.UserAgentPolicy(base_user_agent="nodegroups"),
                ]
                if secure:  # plain HTTP is for a mock on loopback, which gets no token
                    scope = f"{cloud.audience}/.default"
                    pipeline.append(ARMChallengeAuthenticationPolicy(self._credential, scope))
                self._subscription = self._config.subscription_id or _own_subscription(
                    self._config.metadata_service
                )
                self._client = ComputeManagementClient(
                    self._credential,
                    self._subscription,
                    cloud.endpoint,
                    policies=pipeline,
                    connection_timeout=_CONNECT_TIME,
                    read_timeout=_READ_TIME,
                    use_env_settings=secure,
                )
                self._resources.callback(self._client.close)
            return self._client


def _send(client: Any, url: str, kind: type[W]) -> W:
    """An optional read for which the SDK has no method."""
    response = client.send_request(HttpRequest("GET", url), **_BRIEF)
    response.raise_for_status()
    return msgspec.json.decode(response.content, type=kind)


def _narrow(model: Any, kind: type[W]) -> W:
    return msgspec.convert(_without_nulls(model.as_dict()), kind)


def _without_nulls(value: object) -> object:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_without_nulls(item) for item in value if item is not None]
    return value


def _own_subscription(service: str) -> str:
    """The subscription of the machine that we run on."""
    request = HttpRequest(
        "GET",
        f"{service}/metadata/instance/compute/subscriptionId",
        params={"api-version": "2021-02-01", "format": "text"},
        headers={"Metadata": "true"},
    )
    try:
        with PipelineClient(service, policies=[], use_env_settings=False) as client:
            response = client.send_request(request, connection_timeout=_CONNECT_TIME, read_timeout=_READ_TIME)
            response.raise_for_status()
            return str(response.text()).strip()
    except AzureError:
        raise CloudError(
            "no subscription is set, and the instance metadata service does not tell it. "
            "Set subscriptionId in --cloud-config, or ARM_SUBSCRIPTION_ID."
        ) from None
