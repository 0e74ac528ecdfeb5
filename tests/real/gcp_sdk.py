"""The operations and messages of google-cloud-compute, which is generated from Compute Engine's own."""

import re
import typing
from functools import cache
from operator import attrgetter

from google.cloud import compute_v1
from google.protobuf.descriptor import FieldDescriptor as Type

from tests.real.schemas import Field, ListOf, MapOf, Object, Operation, matching, of_type, one_of, route

OUTSIDE = re.compile(r"^/token$|^/computeMetadata/|:testIamPermissions$|/skus$")

_SERVICES = (
    "InstanceGroupManagers",
    "RegionInstanceGroupManagers",
    "InstanceGroupManagerResizeRequests",
    "RegionInstanceGroupManagerResizeRequests",
    "ZoneOperations",
    "RegionOperations",
    "InstanceTemplates",
    "RegionInstanceTemplates",
    "Instances",
    "MachineTypes",
    "Regions",
    "Reservations",
    "GlobalOperations",
)
_DIGITS = matching("a number in a string", r"-?\d+")
_SCALARS = {
    Type.CPPTYPE_STRING: of_type(str),
    Type.CPPTYPE_BOOL: of_type(bool),
    **dict.fromkeys((Type.CPPTYPE_INT32, Type.CPPTYPE_UINT32), of_type(int)),
    **dict.fromkeys((Type.CPPTYPE_INT64, Type.CPPTYPE_UINT64), _DIGITS),
    **dict.fromkeys((Type.CPPTYPE_FLOAT, Type.CPPTYPE_DOUBLE), of_type(float, int)),
}
_IN_QUERY = {Type.CPPTYPE_STRING: of_type(str), Type.CPPTYPE_BOOL: one_of("boolean", ("true", "false"))}


def _object(name, **fields):
    return Object(name, lambda: {key: Field(kind, required=True) for key, kind in fields.items()})


# The SDK has no message for an error. These are the fields that it, and we, read from one.
_CAUSE = _object("a cause", domain=of_type(str), reason=of_type(str), message=of_type(str))
ERROR = _object(
    "an error", error=_object("its status", code=of_type(int), message=of_type(str), errors=ListOf(_CAUSE))
)


def _name(field):
    """On the wire. The SDK adds an underscore to a name that Python uses."""
    return field.json_name.removesuffix("_")


def _message(descriptor):
    return Object(descriptor.name, lambda: _fields(descriptor))


@cache
def _fields(descriptor):
    """Only a message's docstring tells which fields are required, read-only or enumerations."""
    parts = re.split(r"\n {8}(\w+) \(.+\):\n", getattr(compute_v1, descriptor.name).__doc__)
    texts = {name: " ".join(text.split()) for name, text in zip(parts[1::2], parts[2::2], strict=True)}
    return {
        _name(field): Field(
            _kind(field, text := texts[field.name]),
            required=text.startswith("Required."),
            read_only=text.lower().startswith(("output only", "[output only")),
        )
        for field in descriptor.fields
    }


def _kind(field, text):
    if field.message_type and field.message_type.GetOptions().map_entry:
        return MapOf(_kind(field.message_type.fields_by_name["value"], ""))
    named = re.search(r"Check the (\w+) enum", text)
    if values := field.enum_type or (named and field.containing_type.enum_types_by_name.get(named[1])):
        kind = _enumeration(values)
    else:
        kind = _message(field.message_type) if field.message_type else _SCALARS[field.cpp_type]
    return ListOf(kind) if field.is_repeated else kind


def _enumeration(descriptor):
    """Some values are only in its docstring, as protobuf lets no two enumerations of a message share one."""
    text = attrgetter(descriptor.full_name.removeprefix(f"{descriptor.file.package}."))(compute_v1).__doc__
    unlisted = re.findall(r"[A-Z][A-Z0-9_]+", text.partition("technical reasons:")[2].partition("Values:")[0])
    values = {*descriptor.values_by_name, *unlisted}
    return one_of(descriptor.name, {value for value in values if not value.startswith("UNDEFINED")})


@cache
def _routes():
    found = []
    for service in _SERVICES:
        transport = getattr(compute_v1, f"{service}Client").get_transport_class("rest")
        for name, stub in vars(transport).items():
            if hasattr(stub, "_get_http_options"):
                (http,) = stub._get_http_options()
                found.append((http["method"].upper(), route(http["uri"]), f"{service}.{name[1:]}", stub))
    return found


@cache
def find(method, path):
    return next((_operation(n, s) for m, url, n, s in _routes() if m == method and url.fullmatch(path)), None)


@cache
def _operation(name, stub):
    hints, (http,) = typing.get_type_hints(stub.__call__), stub._get_http_options()
    fields = dict(hints["request"].pb().DESCRIPTOR.fields_by_name)
    body = _message(fields.pop(http["body"]).message_type) if "body" in http else None
    required = next((getattr(stub, a) for a in dir(stub) if a.endswith("REQUIRED_FIELDS_DEFAULT_VALUES")), {})
    query = {
        _name(field): Field(_IN_QUERY.get(field.cpp_type, _DIGITS), required=_name(field) in required)
        for field in fields.values()
        if f"{{{field.name}}}" not in http["uri"]
    }
    return Operation(name, query, body, _message(hints["return"].pb().DESCRIPTOR))
