"""Our launch templates: one for each created group of a node class, with that group's name and mark."""

import math
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from nodegroups import Clock, CloudError, Conflict, Origin, OutcomeUnknown, Pattern, Refused
from providers.aws._api import Api, Json, NotAllowed
from providers.aws._fleet_orders import tag_specifications
from providers.aws._node_class.spec import KIND

CREATE_TEMPLATE, DELETE_TEMPLATE = "ec2:CreateLaunchTemplate", "ec2:DeleteLaunchTemplate"
DESCRIBE_TEMPLATES = "ec2:DescribeLaunchTemplates"
_LIFETIME, _RETRY_TIME = 300, 60


class LaunchTemplates:
    """The `Parts` of node classes' groups. A template is never changed: another version is another group."""

    def __init__(self, api: Api, clock: Clock, cluster: str) -> None:
        self._api, self._clock, self._cluster = api, clock, cluster
        self._is_needed = False
        self._listed: frozenset[Origin] = frozenset()
        self._failure: CloudError | None = None
        self._due = -math.inf
        self._lock = threading.Lock()

    def use_patterns(self, patterns: Sequence[Pattern]) -> None:
        if not self._is_needed and any(pattern.node_class for pattern in patterns):
            self._is_needed, self._due = True, -math.inf

    def origins(self) -> Collection[Origin]:
        """With no node class in use, it looks once for what an earlier run left, if it is allowed to."""
        if self._cluster and self._clock.now() >= self._due:
            self._list()
        if self._failure and self._is_needed:
            raise CloudError(str(self._failure))
        return self._listed

    def ensure(self, origin: Origin, tags: Mapping[str, str], data: Callable[[], Json]) -> str:
        """Its id, looked up for each order: a Karpenter that starts deletes the cluster's templates."""
        if template_id := self._find(origin):
            return template_id
        try:
            reply = self._api.write(
                CREATE_TEMPLATE,
                LaunchTemplateName=origin.name,
                LaunchTemplateData=data(),
                TagSpecifications=tag_specifications(["launch-template"], tags),
            )
        except (OutcomeUnknown, Refused) as error:
            if isinstance(error, Refused) and "AlreadyExists" not in str(error):
                raise
            if template_id := self._find(origin):
                return template_id
            if any(self._describe("launch-template-name", origin.name)):
                raise Refused(f"the launch template {origin.name} is not ours. Delete it.") from None
            raise Conflict(f"its launch template is not there yet ({error})") from None  # nothing was ordered
        return str(reply["LaunchTemplate"]["LaunchTemplateId"])

    def destroy(self, origin: Origin) -> None:
        if origin.version == Origin.ADOPTED or not origin.pattern.startswith(f"{KIND}/"):
            return
        try:
            if template_id := self._find(origin):
                self._api.write(DELETE_TEMPLATE, LaunchTemplateId=template_id)
        except Refused as error:
            if "NotFound" not in str(error):
                raise
        with self._lock:
            self._listed -= {origin}

    def _list(self) -> None:
        with self._lock:  # so that a listing does not bring back what was deleted meanwhile
            try:
                found = (origin for _, origin in self._describe("tag-key", Origin.NAME_TAG))
                self._listed = frozenset(each for each in found if each and each.cluster == self._cluster)
            except CloudError as error:
                is_final = isinstance(error, NotAllowed) and not self._is_needed
                self._failure, self._due = error, math.inf if is_final else self._clock.now() + _RETRY_TIME
            else:
                is_watched = self._is_needed or self._listed
                self._failure, self._due = None, self._clock.now() + _LIFETIME if is_watched else math.inf

    def _find(self, origin: Origin) -> str | None:
        found = self._describe("launch-template-name", origin.name)
        return next((template_id for template_id, marked in found if marked == origin), None)

    def _describe(self, name: str, value: str) -> Iterator[tuple[str, Origin | None]]:
        filters = [{"Name": name, "Values": [value]}]
        for each in self._api.items(DESCRIBE_TEMPLATES, "LaunchTemplates", Filters=filters, MaxResults=200):
            tags = {tag["Key"]: tag.get("Value", "") for tag in each.get("Tags", ())}
            yield each["LaunchTemplateId"], Origin.from_tags(each["LaunchTemplateName"], tags)
