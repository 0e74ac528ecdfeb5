"""Reads Kubernetes' protobuf into the structs that its JSON is read into.

The API server writes a list several times faster in protobuf, which tells on the largest ones.
"""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, TypeVar

import msgspec
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from msgspec import inspect

T = TypeVar("T")

Numbers = Mapping[str, "int | tuple[int, Numbers]"]
"""For each field of a struct, its number; for a struct in it, also that one's `Numbers`."""
INLINE = ""
"""The key in `Numbers` of a message whose fields JSON shows among those of its parent."""

_Convert = Callable[[Any], Any]
_Field = descriptor_pb2.FieldDescriptorProto
_SCALARS = {inspect.IntType: _Field.TYPE_INT64, inspect.BoolType: _Field.TYPE_BOOL}
# Replicas repeat one another's parts byte for byte, and stand together in a list.
_REMEMBERED = 1024


def decoder(struct: type[T], numbers: Numbers) -> Callable[[bytes], T]:
    """Fields without a number are skipped. What it returns may share parts, so do not write to it."""
    kind = inspect.type_info(struct)
    assert isinstance(kind, inspect.StructType)
    read = _reader(kind, numbers)
    return lambda data: struct(**read(data))


def _reader(struct: inspect.StructType, numbers: Numbers) -> Callable[[bytes], dict[str, Any]]:
    fields = {field.name: field for field in struct.fields}
    layout: dict[int, tuple[int, bool]] = {}
    targets: dict[int, tuple[str, _Convert | None]] = {}
    for name, entry in numbers.items():
        number, inner = (entry, {}) if isinstance(entry, int) else entry
        if name == INLINE:
            layout[number] = _Field.TYPE_BYTES, False
            targets[number] = name, lru_cache(_REMEMBERED)(_reader(struct, inner))
        else:
            kind = _without_none(fields[name].type)
            repeated = isinstance(kind, inspect.CollectionType | inspect.DictType)
            layout[number] = _SCALARS.get(type(kind), _Field.TYPE_BYTES), repeated
            targets[number] = name, _converter(kind, inner, fields[name].default)
    parse = _parser(layout)

    def read(data: bytes) -> dict[str, Any]:
        values = {}
        for field, value in parse(data).ListFields():
            name, convert = targets[field.number]
            values[name] = convert(value) if convert else value
        if INLINE in values:
            values |= values.pop(INLINE)
        return values

    return read


def _converter(kind: inspect.Type, numbers: Numbers, default: object = None) -> _Convert | None:
    """None where protobuf gives the value as we want it."""
    match kind:
        case inspect.StrType():
            # Go writes an empty string where its JSON leaves the field out.
            otherwise = default if isinstance(default, str) else ""
            return lambda data: data.decode(errors="replace") or otherwise
        case inspect.DateTimeType():
            return lru_cache(_REMEMBERED)(_time)
        case inspect.StructType(cls=struct):
            read = _reader(kind, numbers)
            return lru_cache(_REMEMBERED)(lambda data: struct(**read(data)))
        case inspect.CollectionType(item_type=item_type):
            convert = _converter(item_type, numbers) or bytes
            return lambda items: tuple(map(convert, items))
        case inspect.DictType(value_type=value_type):
            is_text = isinstance(value_type, inspect.StrType)
            entry = lru_cache(_REMEMBERED)(_text_entry if is_text else _quantity_entry)
            return lambda entries: dict(map(entry, entries))
    return None


def _without_none(kind: inspect.Type) -> inspect.Type:
    return kind.types[0] if isinstance(kind, inspect.UnionType) else kind


def _parser(layout: Mapping[int, tuple[int, bool]]) -> Callable[[bytes], Any]:
    """For a message with these fields, each given as its type and whether it repeats."""
    file = descriptor_pb2.FileDescriptorProto(name="kubernetes")
    message = file.message_type.add(name="Message")
    for number, (wire_type, repeated) in layout.items():
        label = _Field.LABEL_REPEATED if repeated else _Field.LABEL_OPTIONAL
        message.field.add(name=f"field{number}", number=number, type=wire_type, label=label)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    parse: Callable[[bytes], Any] = message_factory.GetMessageClass(
        pool.FindMessageTypeByName("Message")
    ).FromString
    return parse


_parse_pair = _parser(dict.fromkeys((1, 2), (_Field.TYPE_BYTES, False)))
_parse_time = _parser({1: (_Field.TYPE_INT64, False)})


def _time(data: bytes) -> datetime | None:
    return datetime.fromtimestamp(_parse_time(data).field1, UTC) if data else None


def _text_entry(data: bytes) -> tuple[str, str]:
    pair = _parse_pair(data)
    return pair.field1.decode(errors="replace"), pair.field2.decode(errors="replace")


def _quantity_entry(data: bytes) -> tuple[str, str]:
    pair = _parse_pair(data)
    return pair.field1.decode(), _parse_pair(pair.field2).field1.decode()


class _ListMeta(msgspec.Struct):
    version: str = ""
    next: str = ""


class _List(msgspec.Struct):
    metadata: _ListMeta
    items: tuple[bytes, ...] = ()


_decode_list = decoder(_List, {"metadata": (1, {"version": 2, "next": 3}), "items": 2})


def read_list(envelope: bytes) -> tuple[tuple[bytes, ...], str, str]:
    """A page's items, its resourceVersion, and its token to continue with."""
    page = _decode_list(_parse_pair(envelope).field2)
    return page.items, page.metadata.version, page.metadata.next
