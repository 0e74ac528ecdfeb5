"""What the names and selectors of node classes stand for in the account."""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

from nodegroups import BadConfiguration, Clock, CloudError, Refused, TtlCache
from providers.aws._api import Api, Json
from providers.aws._node_class.joining import Cluster
from providers.aws._node_class.spec import GroupTerm, ImageTerm, NodeClass, Term
from providers.aws._source import Subnet, find_subnets

T = TypeVar("T")

DESCRIBE_CLUSTER = "eks:DescribeCluster"
DESCRIBE_SECURITY_GROUPS = "ec2:DescribeSecurityGroups"
GET_PARAMETER = "ssm:GetParameter"
GET_PROFILE = "iam:GetInstanceProfile"
_LIFETIME = 240
"""Offerings are read every 300 s: each reading is fresh, and the cache keeps an answer until the next."""
_WARNING_TIME = 330
"""A little longer than from one reading of offerings to the next."""


class Lookups:
    """Reads that pools share. One that fails gives its last answer, so that an outage stops no launch."""

    def __init__(self, api: Api, clock: Clock) -> None:
        self._api, self._clock = api, clock
        self._answers: TtlCache[str, tuple[Any]] = TtlCache(clock, _LIFETIME)
        self._failure: tuple[str, float] | None = None

    def warnings(self) -> list[str]:
        failure = self._failure
        is_recent = failure and self._clock.now() - failure[1] < _WARNING_TIME
        return [f"node classes may be out of date: {failure[0]}"] if failure and is_recent else []

    def cluster(self, name: str) -> Cluster | None:
        """None if EKS has no such cluster."""
        reply = self._read(DESCRIBE_CLUSTER, "ResourceNotFoundException", name=name)
        if reply is None:
            return None
        found = reply.get("cluster", {})
        network = found.get("kubernetesNetworkConfig", {})
        cluster = Cluster(
            name=name,
            version=found.get("version", ""),
            endpoint=found.get("endpoint", ""),
            certificate=found.get("certificateAuthority", {}).get("data", ""),
            service_range=network.get("serviceIpv4Cidr") or network.get("serviceIpv6Cidr", ""),
        )
        if lacking := next((key for key, value in cluster._asdict().items() if not value), None):
            raise CloudError(f"EKS does not tell the {lacking.replace('_', ' ')} of cluster {name}")
        return cluster

    def subnets(self, terms: Sequence[Term]) -> list[Subnet]:
        found = {
            subnet
            for filters in _queries(terms, "subnet-id")
            for subnet in self._cached(["subnets", filters], partial(find_subnets, self._api, filters))
        }
        if not found:
            raise selects_nothing("subnet")
        return sorted(found)

    def security_groups(self, terms: Sequence[GroupTerm]) -> list[str]:
        found = {
            group["GroupId"]
            for filters in _queries(terms, "group-id")
            for group in self._list(DESCRIBE_SECURITY_GROUPS, "SecurityGroups", Filters=filters)
        }
        if not found:
            raise selects_nothing("securityGroup")
        return sorted(found)

    def images(self, terms: Sequence[ImageTerm]) -> list[Json]:
        """A name is looked for only among our own and Amazon's: anyone can publish an image of any name."""
        ids = {self.parameter(term.ssm_parameter) if term.ssm_parameter else term.id for term in terms}
        known = sorted(each for each in ids if each.startswith("ami-"))
        queries: list[Json] = [{"Filters": [_filter("image-id", *known)]}] if known else []
        for term in (term for term in terms if not (term.id or term.ssm_parameter)):
            owners = [term.owner] if term.owner else ["self", "amazon"] if term.name else []
            filters = [*_tag_filters(term), *([_filter("name", term.name)] if term.name else ())]
            queries.append({"Filters": filters} | ({"Owners": owners} if owners else {}))
        return [
            image
            for query in queries
            for image in self._list("ec2:DescribeImages", "Images", **query, IncludeDeprecated=True)
            if image.get("State") == "available"
        ]

    def parameter(self, name: str) -> str:
        """Empty if there is none."""
        reply = self._read(GET_PARAMETER, "ParameterNotFound", Name=name) or {}
        return str(reply.get("Parameter", {}).get("Value", ""))

    def require_role(self, node_class: NodeClass) -> None:
        """The status stays as Karpenter left it, so its profile may be gone, or be an earlier role's."""
        role, profile = node_class.spec.role, node_class.profile
        reply = self._read(GET_PROFILE, "NoSuchEntity", InstanceProfileName=profile) or {}
        roles = {each["RoleName"] for each in reply.get("InstanceProfile", {}).get("Roles", ())}
        if role.rpartition("/")[2] not in roles:
            raise BadConfiguration(
                f"the instance profile in its status, {profile!r}, is gone or lacks the role {role!r}. "
                "Create one for that role, and name it in spec.instanceProfile instead."
            )

    def _read(self, action: str, not_found: str, **parameters: Any) -> Json | None:
        def load() -> Json | None:
            try:
                return self._api.read_if_routed(action, **parameters)
            except Refused as error:
                if f": {not_found}" not in str(error):
                    raise
                return None

        return self._cached([action, parameters], load)

    def _list(self, action: str, key: str, **parameters: Any) -> list[Json]:
        pages = partial(self._api.items, action, key, **parameters, MaxResults=1000)
        return self._cached([action, parameters], lambda: list(pages()))

    def _cached(self, question: object, load: Callable[[], T]) -> T:
        key = json.dumps(question, sort_keys=True)

        def watched() -> tuple[T]:
            try:
                return (load(),)
            except CloudError as error:
                if isinstance(self._answers.peek(key), tuple):
                    self._failure = str(error), self._clock.now()
                raise

        answer: T = self._answers.get(key, watched)[0]
        return answer


def _queries(terms: Sequence[Term], id_filter: str) -> Iterator[list[Json]]:
    """The filters of each call. With ids in place of a filter, one that is gone would fail the call."""
    if ids := sorted(term.id for term in terms if term.id):
        yield [_filter(id_filter, *ids)]
    for term in (term for term in terms if not term.id):
        named = [_filter("group-name", term.name)] if isinstance(term, GroupTerm) and term.name else []
        yield [*_tag_filters(term), *named]


def _tag_filters(term: Term) -> list[Json]:
    return [
        _filter("tag-key", key) if value == "*" else _filter(f"tag:{key}", value)
        for key, value in sorted(term.tags.items())
    ]


def _filter(name: str, *values: str) -> Json:
    return {"Name": name, "Values": list(values)}


def selects_nothing(kind: str) -> BadConfiguration:
    return BadConfiguration(f"spec.{kind}SelectorTerms select nothing. Check them, and AWS_REGION.")
