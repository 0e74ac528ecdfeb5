"""What a created group is made from, and the tags that mark it as ours."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property, lru_cache
from typing import ClassVar, Self

_PREFIX = "nodegroups-origin-"
_NAME = re.compile(r"\bng-[a-z0-9-]{1,10}-[0-9a-f]{4}-[a-z0-9-]{1,12}-[0-9a-f]{8}\b")
_TEXT_FIELDS = ("cluster", "pool", "pattern", "version", "machine_type", "zone", "reservation")


class CapacityType(StrEnum):
    """How a machine is paid for. The values are those of the label `karpenter.sh/capacity-type`."""

    ON_DEMAND = "on-demand"
    SPOT = "spot"
    RESERVED = "reserved"


@dataclass(frozen=True, kw_only=True)
class Origin:
    """All that tells one created group from another. Equal origins stand for the same group.

    It gives the group its name, so that a creation is safe to repeat, and its tags, so that it is found
    again after a restart. A created group never changes: when its pattern does, others are created.
    """

    NAME_TAG: ClassVar[str] = _PREFIX + "name"
    """Every created group has this tag, so a cloud can list them by it."""
    ADOPTED: ClassVar[str] = "adopted"
    """The `version` of a group of machines that another autoscaler made. It never grows."""

    cluster: str = ""
    pool: str
    pattern: str
    """The id of the group that it copies, or `Kind/name` of a node class."""
    version: str = ""
    """Changes whenever the pattern does in a way that reaches its machines, as with a new image."""
    machine_type: str
    zone: str = ""
    capacity_type: CapacityType = CapacityType.ON_DEMAND
    reservation: str = ""
    """The cloud's id of the reservation that it fills."""
    labels: tuple[tuple[str, str], ...] = ()
    """Node labels whose values the caller chose, sorted. The cloud only stores them."""

    @cached_property
    def name(self) -> str:
        """A DNS label of at most 40 characters that begins with a letter, for the group and its parts."""
        digest = _digest(json.dumps(self._values(), sort_keys=True), 8)
        return f"{name_prefix(self.pool)}{_slug(self.machine_type, 12)}-{digest}"

    def tags(self) -> dict[str, str]:
        """The mark to set in the call that creates the group. Keys hold only letters and hyphens."""
        return {self.NAME_TAG: self.name} | {_key(name): value for name, value in self._values().items()}

    @classmethod
    def from_tags(cls, name: str, tags: Mapping[str, str]) -> Self | None:
        """The origin of the object that has this name and these tags. None unless we created it.

        Somebody's copy of a created group has the tags too, but under another name.
        """
        pairs = (pair.partition("=")[::2] for pair in tags.get(_key("labels"), "").split(" ") if pair)
        try:
            origin = cls(
                **{field: tags.get(_key(field), "") for field in _TEXT_FIELDS},
                capacity_type=CapacityType(tags.get(_key("capacity_type"), "")),
                labels=tuple(pairs),
            )
        except ValueError:
            return None
        return origin if origin.name == name else None

    def _values(self) -> dict[str, str]:
        """Without the empty ones, so that a field which is added later renames no group."""
        values = {field: getattr(self, field) for field in _TEXT_FIELDS}
        values["capacity_type"] = self.capacity_type.value
        values["labels"] = " ".join(f"{key}={value}" for key, value in self.labels)
        return {field: value for field, value in values.items() if value}


@lru_cache(maxsize=1024)
def name_prefix(pool: str) -> str:
    """How the names of this pool's created groups begin, so that an id tells its pool."""
    return f"ng-{_slug(pool, 10)}-{_digest(pool, 4)}-"


def looks_created(group_id: str) -> bool:
    """Whether an id holds the name of an origin. That is a hint, and never a reason to delete."""
    return _NAME.search(group_id) is not None


def _digest(text: str, length: int) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:length]


def _key(field: str) -> str:
    return _PREFIX + field.replace("_", "-")


def _slug(text: str, length: int) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:length].strip("-") or "x"
