"""Kubernetes objects from files: what `kubectl get` writes, and manifests that people write.

A mistake raises `BadConfiguration` with its file, place and remedy. No message quotes the file's text,
which may hold a pod's environment.
"""

import json
import re
import sys
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import IO, Any, TypeVar

import msgspec

from autoscaler.cluster import wire
from autoscaler.cluster.kind import Kind, key_of
from autoscaler.cluster.kinds import DEPLOYMENT, KINDS, is_built_in, kind_of
from autoscaler.cluster.snapshot import Snapshot
from autoscaler.cluster.yaml_documents import yaml_documents
from nodegroups import BadConfiguration
from nodegroups._json import decode

T = TypeVar("T")

MAX_BYTES = 4 * 2**30
_TOO_LARGE = "it is over 4 GiB. Dump fewer kinds, or each kind to a file of its own."
_TOO_DEEP = "it is nested too deeply to be Kubernetes objects. Write it again with kubectl."
_SUFFIXES = (".json", ".yaml", ".yml")
_STARTS_AS_JSON = re.compile(r'\s*(\{\s*["}]|\[\s*[{\]])')
# Outputs that were appended to one file. It cannot occur within one JSON value.
_NEXT_JSON = re.compile(r"\n(?:(?<=\}\n)|(?<=\}\r\n))(?=\s*\{)")


class _Name(wire.Wire):
    """The name and namespace in an object's metadata."""

    name: str | None = None
    namespace: str | None = None


class _Head(wire.Wire):
    """The fields that tell which object a document is."""

    kind: str | None = None
    api_version: str | None = None
    metadata: _Name | None = None


class _JsonHead(_Head):
    """The head of a JSON document, with a list's items left undecoded."""

    items: list[msgspec.Raw] | None = None


class _YamlHead(_Head):
    """The head of a YAML document, with a list's items."""

    items: list[Any] | None = None


@dataclass(frozen=True, slots=True)
class Manifest:
    """One object, decoded no further than its kind and name. A document that has no kind gets ""."""

    file: str
    place: str
    kind: str
    api_version: str
    namespace: str
    name: str
    body: Any = field(repr=False)

    @property
    def api_group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def built_in(self) -> bool:
        """False for a custom resource, whose kind may be called like one of Kubernetes' own."""
        return is_built_in(self.api_group)

    @property
    def watched_as(self) -> Kind | None:
        """Its entry in `KINDS`, if it has one."""
        return kind_of(self.api_version, self.kind)

    @property
    def was_stored(self) -> bool:
        """Whether it comes from an API server, so that its reader cannot be asked to mend it."""
        return all(key in self.as_dict().get("metadata", ()) for key in ("uid", "resourceVersion"))

    def is_among(self, kinds: Collection[str]) -> bool:
        """One of them that is spelled another way is a mistake, not a kind to pass over."""
        if (self.built_in or self.api_group.startswith("karpenter.")) and self.kind not in kinds:
            letters = re.sub("[^a-z]", "", unicodedata.normalize("NFKC", self.kind).lower())
            if meant := next((kind for kind in kinds if kind.lower() == letters), None):
                raise self.mistake(f"there is no such kind. Write {meant}.")
        return self.built_in and self.kind in kinds

    def decode(self, kind: type[T]) -> T:
        """As a msgspec type. A key with no value counts as left out, as it does for the API server."""
        try:
            try:
                return _decode(self.body, kind)
            except msgspec.ValidationError:
                return msgspec.convert(self.as_dict(), kind)
        except msgspec.ValidationError as error:
            raise self.mistake(_mismatch(error)) from None

    def as_dict(self) -> dict[str, Any]:
        try:
            whole: dict[str, Any] = wire.without_nulls(_decode(self.body, dict))
        except msgspec.ValidationError as error:
            raise self.mistake(_mismatch(error)) from None
        return whole

    def mistake(self, problem: str) -> BadConfiguration:
        """`problem` ends with the remedy."""
        what = " ".join(filter(None, [self.kind, "/".join(filter(None, [self.namespace, self.name]))]))
        return BadConfiguration(f"{self.file}: {self.place}{f' ({what})' if what else ''}: {problem}")


def read_manifests(sources: Iterable[str | Path]) -> list[Manifest]:
    """Each source is a file, a folder with its subfolders, or `-` for standard input."""
    manifests = []
    for source in sources:
        try:
            if source == "-":
                name = "standard input"
                manifests += parse_manifests(_text(_read_pipe(sys.stdin.buffer, name), name), name)
            else:
                for path in _files(Path(source).expanduser()):
                    manifests += parse_manifests(_text(_read_file(path), str(path)), str(path))
        except OSError as error:
            raise BadConfiguration(
                f"{error.filename or source}: it cannot be read ({error.strerror}). "
                "Check the path and its permissions."
            ) from None
    return manifests


def parse_manifests(text: str, file: str) -> list[Manifest]:
    """The objects in JSON or YAML text, with every List opened. `file` names it in messages."""
    try:
        documents: Callable[[str], list[Any]] = partial(yaml_documents, deep=True)
        if _STARTS_AS_JSON.match(text):
            with suppress(msgspec.DecodeError):  # most often it is one value
                return list(_objects(msgspec.Raw(text.lstrip()), file, "document 1", _Head()))
            if "\n---" not in text:
                documents = _json_documents
        return [
            manifest
            for number, document in enumerate(documents(text), 1)
            if document is not None
            for manifest in _objects(document, file, f"document {number}", _Head())
        ]
    except RecursionError:
        raise BadConfiguration(f"{file}: {_TOO_DEEP}") from None
    except ValueError as error:
        raise BadConfiguration(f"{file}: {error}") from None


def load_manifests(
    snapshot: Snapshot, manifests: Iterable[Manifest], namespace: str, warnings: list[str] | None = None
) -> set[str]:
    """Put in the snapshot those of the kinds that we use, and return which of these kinds there were.

    Only the ConfigMaps of `namespace` are taken, as only they are watched. Given `warnings`, an object
    that an API server stored and we cannot read is named there and gets its stand-in, as in the loop.
    """
    found = set()
    for manifest in manifests:
        if (kind := manifest.watched_as) is None:
            manifest.is_among(KINDS)  # it raises for one that is misspelled
            continue
        if manifest.kind == "ConfigMap" and manifest.namespace != namespace:
            continue
        if not manifest.name:
            raise manifest.mistake("it has no metadata.name. Give it one.")
        try:
            item = manifest.decode(kind.wire)
            kind.store(snapshot, key_of(item), kind.decode(item))
        except (BadConfiguration, ValueError) as error:
            if warnings is None or not manifest.was_stored:
                if isinstance(error, BadConfiguration):
                    raise
                raise manifest.mistake(f"{error}. Correct that value.") from None
            key, value, warning = kind.read(msgspec.json.encode(manifest.as_dict()))
            kind.store(snapshot, key, value)
            warnings += filter(None, [warning])
        found.add(kind.name)
    snapshot.settle()
    return found


def load_deployments(snapshot: Snapshot, manifests: Iterable[Manifest]) -> None:
    """One that cannot be read is left out, as in the loop."""
    for manifest in manifests:
        if manifest.kind == DEPLOYMENT.name and manifest.built_in:
            key, value, _ = DEPLOYMENT.read(msgspec.json.encode(manifest.as_dict()))
            DEPLOYMENT.store(snapshot, key, value)


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    found = sorted(
        file
        for file in path.rglob("*")
        if file.suffix.lower() in _SUFFIXES
        and file.is_file()
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
    )
    if not found:
        raise BadConfiguration(f"{path}: it holds no .json, .yaml or .yml file. Name the files themselves.")
    return found


def _read_file(path: Path) -> mmap | bytearray:
    """Mapped, to spare a copy of a large dump."""
    if (size := path.stat().st_size) > MAX_BYTES:
        raise BadConfiguration(f"{path}: {_TOO_LARGE}")
    with path.open("rb") as stream:
        mappable = size and path.is_file()
        return mmap(stream.fileno(), 0, access=ACCESS_READ) if mappable else _read_pipe(stream, str(path))


def _read_pipe(stream: IO[bytes], file: str) -> bytearray:
    data = bytearray()
    while chunk := stream.read(2**24):
        data += chunk
        if len(data) > MAX_BYTES:
            raise BadConfiguration(f"{file}: {_TOO_LARGE}")
    return data


def _text(data: mmap | bytearray | bytes, file: str) -> str:
    # Two thirds of kubectl's JSON is indents, which each later pass would have to skip.
    with suppress(msgspec.DecodeError, RecursionError):
        data = msgspec.json.format(data, indent=-1)
    try:
        return str(data, json.detect_encoding(data[:4]))
    except UnicodeDecodeError:
        raise BadConfiguration(
            f"{file}: it is not UTF-8 or UTF-16 text. Save it as UTF-8, uncompressed."
        ) from None


def _json_documents(text: str) -> list[msgspec.Raw]:
    documents, lines = [], 1
    for part in _NEXT_JSON.split(text):
        try:
            documents.append(decode(part.encode(), msgspec.Raw))
        except msgspec.DecodeError as error:
            if not (found := re.fullmatch(r"JSON is malformed: (.*) \(byte (\d+)\)", str(error))):
                raise ValueError("the JSON ends too soon. Write the file again, in full.") from None
            lines += part.encode().count(b"\n", 0, int(found[2]))
            raise ValueError(f"line {lines}: {found[1]}. Mend the JSON there.") from None
        lines += part.count("\n") + 1
    return documents


def _objects(body: Any, file: str, place: str, parent: _Head) -> Iterator[Manifest]:
    """The items of a list that came straight from the API server have their kind only from `parent`."""
    is_json = isinstance(body, msgspec.Raw)
    if isinstance(body, list) or (is_json and memoryview(body)[0] == ord("[")):
        body = {
            "kind": "List",
            "items": decode(body, list[msgspec.Raw]) if is_json else body,
        }
        is_json = False
    head: _JsonHead | _YamlHead
    try:
        head = _decode(body, _JsonHead) if is_json else _decode(body, _YamlHead)
    except msgspec.ValidationError as error:
        advice = "it is not a Kubernetes object. Write the file with kubectl get -o json, or -o yaml."
        raise ValueError(f"{place}: {_mismatch(error) if ' - at ' in str(error) else advice}") from None
    kind = head.kind or (parent.kind or "").removesuffix("List")
    if kind.endswith("List") and not (head.metadata and head.metadata.name):
        for number, item in enumerate(head.items or (), 1):
            yield from _objects(item, file, f"{place}, item {number}", head)
    else:
        meta = head.metadata or _Name()
        version = head.api_version or parent.api_version or ""
        yield Manifest(file, place, kind, version, meta.namespace or "", meta.name or "", body)


def _decode(body: Any, kind: type[T]) -> T:
    return decode(body, kind) if isinstance(body, msgspec.Raw) else msgspec.convert(body, kind)


def _mismatch(error: msgspec.ValidationError) -> str:
    text = str(error).replace("$.", "")
    if "missing required" in text:
        return f"{text}. Add it."
    unquoted = re.match(r"Expected `str[^`]*`, got `(int|float|bool|date)", text)
    return f"{text}. {'Put the value in quotes.' if unquoted else 'Correct that value.'}"
