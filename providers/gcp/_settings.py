"""Reads and checks the flags, the cloud config and the environment."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import urlsplit

from nodegroups import BadConfiguration, Context, Flag, parse_duration
from providers._common.gcfg import Section, read_gcfg
from providers.gcp._names import API_ROOT, NAME, GroupRef

_REGIONAL = Flag("regional", False, "Discover groups in the whole region, not only in the local zone.")
_WORKERS = Flag("gce-concurrent-refreshes", "8", "How many reads a refresh makes at once.")
_MEMBER_WAIT = Flag(
    "gce-mig-instances-min-refresh-wait-time",
    "5s",
    "How often to list the members of a busy group whose counts have not changed.",
)
_BULK = Flag("bulk-mig-instances-listing-enabled", False, "No effect: members are listed only on a change.")
_PERMISSIONS = Flag(
    "gce-check-permissions", True, "Ask IAM whether VMs may be deleted, before any is drained."
)
_RESIZE_REQUESTS = Flag(
    "gce-resize-requests", False, "Create a gang's VMs all at once, in the groups whose settings allow it."
)
_PRICES = Flag(
    "gce-prices",
    "auto",
    "Read Google's price list: true, false, or auto for only while a pool has a pattern.",
)
FLAGS = (_REGIONAL, _WORKERS, _MEMBER_WAIT, _BULK, _PERMISSIONS, _RESIZE_REQUESTS, _PRICES)

_DISCOVERY_EXAMPLE = "mig:namePrefix=k8s-,min=0,max=10"


class Bounds(NamedTuple):
    """A group's least and greatest size."""

    low: int
    high: int


@dataclass(frozen=True, slots=True)
class Discovery:
    """One `--node-group-auto-discovery`: a pattern of names, and the bounds that its groups get."""

    pattern: re.Pattern[str]
    bounds: Bounds


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The provider's settings, from its flags and the cloud config."""

    named: Mapping[GroupRef, Bounds]
    discovery: Sequence[Discovery]
    regional: bool
    workers: int
    member_wait: float
    check_permissions: bool
    resize_requests: bool
    prices: bool | None
    """None if that depends on whether a pool has a pattern."""
    cluster_name: str
    project: str
    zone: str
    endpoint: str
    token_url: str = field(repr=False)
    token_body: str = field(repr=False)
    key_file: str
    metadata_host: str


def read_settings(context: Context) -> Settings:
    """Raises `BadConfiguration` for the first mistake."""
    config = read_gcfg(context).section("global")
    flags = {flag: context.flags.get(flag.name, flag.default) for flag in FLAGS}
    if not (context.nodes or context.discovery):
        raise BadConfiguration(
            f"No groups are named. Pass --nodes, or --node-group-auto-discovery={_DISCOVERY_EXAMPLE}."
        )
    if (zone := config.get("local-zone")) and not (re.fullmatch(NAME, zone) and "-" in zone):
        raise config.error("local-zone", "is not a zone. Write it like us-central1-a.")
    if not re.fullmatch(r"[-a-z0-9.:]*", config.get("project-id")):
        raise config.error("project-id", "is not a project id. Write it in lower case, like my-project-123.")
    endpoint = urlsplit(_url(config, "api-endpoint"))
    return Settings(
        named=_named(context),
        discovery=[_discovery(terms) for terms in context.discovery_terms("mig", _DISCOVERY_EXAMPLE)],
        regional=bool(flags[_REGIONAL]),
        workers=_workers(str(flags[_WORKERS])),
        member_wait=_member_wait(str(flags[_MEMBER_WAIT])),
        check_permissions=bool(flags[_PERMISSIONS]),
        resize_requests=bool(flags[_RESIZE_REQUESTS]),
        prices=_prices(str(flags[_PRICES])),
        cluster_name=context.cluster_name,
        project=config.get("project-id"),
        zone=zone,
        endpoint=f"{endpoint.scheme}://{endpoint.netloc}" if endpoint.netloc else "",
        # The cloud controller, which shares this file, spells "none" as nil.
        token_url="" if config.get("token-url") == "nil" else _url(config, "token-url"),
        token_body=config.get("token-body"),
        key_file=context.env.get("GOOGLE_APPLICATION_CREDENTIALS", ""),
        metadata_host=context.env.get("GCE_METADATA_HOST", ""),
    )


def is_loopback(url: str) -> bool:
    return urlsplit(url).hostname in ("127.0.0.1", "::1", "localhost")


def _url(config: Section, key: str) -> str:
    url = config.get(key)
    try:
        parts = urlsplit(url)
        usable = parts.hostname and (parts.scheme == "https" or (parts.scheme == "http" and is_loopback(url)))
    except ValueError:
        usable = False
    if url and not usable:
        raise config.error(key, "is not an https:// URL. Tokens go over plain HTTP only on loopback.")
    return url


def _named(context: Context) -> dict[GroupRef, Bounds]:
    named: dict[GroupRef, Bounds] = {}
    for spec in context.nodes:
        if (ref := GroupRef.parse(spec.name)) is None:
            raise BadConfiguration(
                f"--nodes={spec} does not end in a group's URL. Write it like "
                f"--nodes=0:10:{API_ROOT}/projects/PROJECT/zones/ZONE/instanceGroups/NAME."
            )
        bounds = Bounds(spec.min_size, spec.max_size)
        if named.setdefault(ref, bounds) != bounds:
            raise BadConfiguration(f"--nodes names {ref.id} twice, with different bounds. Keep one.")
    return named


def _discovery(terms: list[tuple[str, str]]) -> Discovery:
    def mistake(problem: str) -> BadConfiguration:
        spec = ",".join(map("=".join, terms))
        return BadConfiguration(
            f"--node-group-auto-discovery=mig:{spec} {problem}. Write it like {_DISCOVERY_EXAMPLE}."
        )

    values = {"namePrefix": "", "min": "0", "max": "0"} | dict(terms)
    if len(values) > 3:
        raise mistake(f"has the unknown key {list(values)[3]!r}")
    if not values["namePrefix"]:
        raise mistake("has no namePrefix")
    if not all(re.fullmatch(r"[0-9]{1,9}", values[key]) for key in ("min", "max")):
        raise mistake("has a min or max that is not a whole number")
    bounds = Bounds(int(values["min"]), int(values["max"]))
    if bounds.high < max(bounds.low, 1):
        raise mistake("needs a max of at least 1, and no lower than its min")
    try:
        return Discovery(re.compile(f"^{values['namePrefix']}.+"), bounds)
    except re.error as error:
        raise mistake(f"has a namePrefix that is not a regular expression ({error.msg})") from None


def _workers(text: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,3}", text):
        raise BadConfiguration(f"--{_WORKERS.name}={text!r} is not a count. Write a number from 1 to 9999.")
    return int(text)


def _prices(text: str) -> bool | None:
    choices = {"true": True, "false": False, "auto": None}
    if text.lower() not in choices:
        raise BadConfiguration(f"--{_PRICES.name}={text!r} is not a choice. Write true, false or auto.")
    return choices[text.lower()]


def _member_wait(text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise BadConfiguration(f"--{_MEMBER_WAIT.name}: {error}.") from None
