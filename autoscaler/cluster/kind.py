"""What we know of a kind of object: where it is served, how it is decoded, and where it is kept."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import msgspec

from autoscaler.cluster import keys, wire
from autoscaler.cluster.nodes import Node
from autoscaler.cluster.snapshot import Snapshot
from nodegroups._json import DECODE_ERRORS, Json, decode, problem_of


class _StubMeta(wire.Wire):
    """The metadata of a `Stub`."""

    name: str = ""
    namespace: str = ""
    labels: dict[str, str] = msgspec.field(default_factory=dict)


class _StubSpec(wire.Wire):
    """The spec of a `Stub`: for a pod, its node."""

    node_name: str = ""


class Stub(wire.Wire):
    """The little that can be read of an object that we do not understand."""

    metadata: _StubMeta = msgspec.field(default_factory=_StubMeta)
    spec: _StubSpec = msgspec.field(default_factory=_StubSpec)

    @classmethod
    def salvage(cls, raw: Json) -> Self:
        """Each field is read alone, so that a bad one costs no other."""
        parts = _fields(raw)
        meta, spec = _fields(parts.get("metadata")), _fields(parts.get("spec"))
        labels = {key: _text(value) for key, value in _fields(meta.get("labels")).items()}
        return cls(
            _StubMeta(_text(meta.get("name")), _text(meta.get("namespace")), labels),
            _StubSpec(_text(spec.get("nodeName"))),
        )


def _fields(raw: Json | None) -> dict[str, msgspec.Raw]:
    try:
        return decode(raw or b"{}", dict[str, msgspec.Raw])
    except DECODE_ERRORS:
        return {}


def _text(raw: Json | None) -> str:
    try:
        return decode(raw or b'""', str)
    except DECODE_ERRORS:
        return ""


_Source = wire.Object | Json


class Reading(NamedTuple):
    """What to keep of one object, and what to tell if some of it cannot be read."""

    key: str
    value: Any
    warning: str | None = None


def key_of(item: wire.Object | Stub) -> str:
    meta = item.metadata
    return f"{meta.namespace}/{meta.name}" if meta.namespace else meta.name


@dataclass(frozen=True)
class Kind:
    """One kind of object that we watch: its path, its decoder, and its table in the snapshot."""

    name: str
    """With its API group where two kinds share a name: `PodGroup.scheduling.volcano.sh`."""
    path: str
    wire: type[wire.Object]
    table: Callable[[Snapshot], dict[str, Any]]
    decode: Callable[[Any], Any] = lambda item: item
    setter: Callable[[Snapshot, str, Any], None] | None = None
    stand_in: Callable[[Stub], Any] = lambda _: None
    """What to keep in place of an unreadable one: whatever makes us remove less.

    For most kinds that is nothing. A pod whose controller, claim, volume or class is missing stays put.
    """
    params: Mapping[str, str] | None = None
    optional: bool = False
    """Whether we scale without it, if it is not served or may not be listed. See `Snapshot.unread`."""
    on_demand: bool = False
    """Whether it is watched only when a flag asks for it."""
    often_absent: bool = False
    """Whether a cluster that has the flag for it may well lack it."""
    wakes: bool = False
    """Whether a change to one brings a plan."""

    @property
    def api_version(self) -> str:
        _, root, *rest = self.path.split("/")
        return rest[0] if root == "api" else "/".join(rest[:2])

    @property
    def api_group(self) -> str:
        return self.api_version.rpartition("/")[0]

    def path_of(self, key: str) -> str:
        namespace, _, name = key.rpartition("/")
        root = "/apis" if self.api_group else "/api"
        within = f"/namespaces/{namespace}" if namespace else ""
        return f"{root}/{self.api_version}{within}/{self.path.rpartition('/')[2]}/{name}"

    def read(self, source: _Source) -> Reading:
        """One object, as JSON or as its `wire` type. It never raises: any failure gives the stand-in."""
        try:
            item = source if isinstance(source, wire.Object) else decode(source, self.wire)
            key, value = key_of(item), self.decode(item)
        except Exception as error:  # whatever one object does to a decoder must not stop its watch
            stub = Stub.salvage(msgspec.json.encode(source) if isinstance(source, wire.Object) else source)
            key, value = key_of(stub), self.stand_in(stub) if stub.metadata.name else None
            name = key or "without a name"
            return Reading(key, value, f"{self.name} {name} cannot be read: {problem_of(error)}")
        if isinstance(value, Node) and value.removal_is_unreadable:
            problem = f"its annotation {keys.REMOVAL} cannot be read, so a cordon will not be lifted"
            return Reading(key, value, f"Node {key}: {problem}")
        return Reading(key, value)

    def store(self, snapshot: Snapshot, key: str, value: Any | None) -> None:
        """Keep a decoded value, or with None forget it."""
        if self.setter:
            self.setter(snapshot, key, value)
        elif value is None:
            self.table(snapshot).pop(key, None)
        else:
            self.table(snapshot)[key] = value
