"""Any cloud behind one `NodeGroup` protocol.

The kit deletes machines but does not drain them; the `autoscaler` command does both.
"""

from nodegroups._access import check_access
from nodegroups._atomic import AtomicGroup
from nodegroups._cache import TtlCache
from nodegroups._checks import Check, CheckSource, Verdict
from nodegroups._clock import Clock
from nodegroups._context import Context, Flag, NodesSpec
from nodegroups._creating import CreatingDriver
from nodegroups._declared import Declared
from nodegroups._devices import Device, DevicePool
from nodegroups._driver import Driver, GroupState
from nodegroups._dumps import DumpSource, RecordedDriver
from nodegroups._errors import (
    BadConfiguration,
    CloudError,
    Conflict,
    Denied,
    NodeGroupsError,
    OutcomeUnknown,
    OutOfCapacity,
    OverQuota,
    ProviderUnavailable,
    Refused,
    Throttled,
)
from nodegroups._lifecycle import ForcingGroup, Notice, NoticeSource, ReplacingGroup
from nodegroups._offerings import Catalogue, Offering, OfferingSource, Pattern
from nodegroups._origin import CapacityType, Origin
from nodegroups._paths import redact_path
from nodegroups._price_fetcher import PriceFetcher
from nodegroups._prices import PriceSource
from nodegroups._protocols import NodeGroup, Plugin, Provider
from nodegroups._provider import DriverProvider
from nodegroups._registry import InstalledProvider, installed_providers, load_plugin, open_provider
from nodegroups._scalars import parse_bool
from nodegroups._settings import SettingsSource
from nodegroups._units import format_quantity, parse_duration, parse_quantity
from nodegroups._values import (
    Deletion,
    GroupOptions,
    GroupStatus,
    Instance,
    InstanceState,
    LaunchError,
    LaunchFailure,
    Membership,
    NodeIdentity,
    NodeTemplate,
    Taint,
)
from nodegroups._versioned import parse_versioned

__all__ = [
    "AtomicGroup",
    "BadConfiguration",
    "CapacityType",
    "Catalogue",
    "Check",
    "CheckSource",
    "Clock",
    "CloudError",
    "Conflict",
    "Context",
    "CreatingDriver",
    "Declared",
    "Deletion",
    "Denied",
    "Device",
    "DevicePool",
    "Driver",
    "DriverProvider",
    "DumpSource",
    "Flag",
    "ForcingGroup",
    "GroupOptions",
    "GroupState",
    "GroupStatus",
    "InstalledProvider",
    "Instance",
    "InstanceState",
    "LaunchError",
    "LaunchFailure",
    "Membership",
    "NodeGroup",
    "NodeGroupsError",
    "NodeIdentity",
    "NodeTemplate",
    "NodesSpec",
    "Notice",
    "NoticeSource",
    "Offering",
    "OfferingSource",
    "Origin",
    "OutOfCapacity",
    "OutcomeUnknown",
    "OverQuota",
    "Pattern",
    "Plugin",
    "PriceFetcher",
    "PriceSource",
    "Provider",
    "ProviderUnavailable",
    "RecordedDriver",
    "Refused",
    "ReplacingGroup",
    "SettingsSource",
    "Taint",
    "Throttled",
    "TtlCache",
    "Verdict",
    "check_access",
    "format_quantity",
    "installed_providers",
    "load_plugin",
    "open_provider",
    "parse_bool",
    "parse_duration",
    "parse_quantity",
    "parse_versioned",
    "redact_path",
]
