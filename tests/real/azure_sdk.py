"""The operations and models of azure-mgmt-compute, which is generated from Azure's REST specification."""

import enum
import re
import typing
from datetime import datetime
from functools import cache
from pathlib import Path

from azure.mgmt.compute import models
from azure.mgmt.compute.operations import _operations

from tests.real.schemas import (
    Field,
    ListOf,
    MapOf,
    Object,
    Operation,
    Scalar,
    matching,
    of_type,
    one_of,
    route,
)

OUTSIDE = re.compile(
    r"^/api/retail/prices$|/Microsoft\.Authorization/permissions$|/locations/\w+/operations/"
)

_SCALARS = {
    str: of_type(str),
    bool: of_type(bool),
    int: of_type(int),
    float: of_type(float, int),
    datetime: matching("a time", r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[-+]\d\d:\d\d)"),
}
_IN_QUERY = {
    "bool": one_of("boolean", ("true", "false")),
    "int": matching("a number", r"\d+"),
    "str": of_type(str),
}


def kind_of(hint):
    origin, arguments = typing.get_origin(hint), [a for a in typing.get_args(hint) if a is not type(None)]
    if origin is typing.Union:  # an open enumeration is a union of str and its known values
        return kind_of(arguments[-1])
    if origin in (list, dict):
        return (ListOf if origin is list else MapOf)(kind_of(arguments[-1]))
    if hint is models.VirtualMachineSizeTypes:  # deprecated, and no longer added to
        return of_type(str)
    if isinstance(hint, enum.EnumMeta):
        return one_of(hint.__name__, {member.value for member in hint})
    if hint is typing.Any:  # an extension's settings
        return Scalar("anything", lambda _: True)
    if hint in _SCALARS:
        return _SCALARS[hint]
    if hint.__module__.startswith("azure."):
        return Object(hint.__name__, lambda: _fields(hint))
    return Scalar(f"a {hint}, which cannot be checked", lambda _: False)


@cache
def _fields(model):
    model({})  # the SDK builds a model's table when it first makes one
    hints = typing.get_type_hints(model, localns={"_models": models})
    return {
        field._rest_name: Field(
            kind_of(hints[name]),
            required=type(None) not in typing.get_args(hints[name]),
            read_only=field._visibility == ["read"],
        )
        for name, field in model._attr_to_rest_field.items()
    }


ERROR = kind_of(models.CloudError)


@cache
def _source():
    return Path(_operations.__file__).read_text(encoding="utf-8")


@cache
def _builders():
    """The SDK keeps no table of its routes, so they are read from the functions that build its requests."""
    texts = _source().partition("\nclass ")[0].split("\ndef build_")[1:]
    return [
        (re.search(r'method="(\w+)"', text)[1], route(re.search(r'_url = \(?\s*"(.+)"', text)[1], re.I), text)
        for text in texts
    ]


@cache
def find(method, path):
    return next((_operation(t) for m, url, t in _builders() if m == method and url.fullmatch(path)), None)


@cache
def _operation(builder):
    name, source = builder.partition("_request(")[0], _source()
    call = source.index(f"= build_{name}_request(")
    start, end = source.rindex("\n    def ", 0, call), source.index("\n    def ", call)
    method = source[start:end]
    body = re.search(r": (?:Optional\[\s*)?Union\[\s*_models\.(\w+),\s*_types", method)
    # The first call of a long-running operation returns bytes; the method after it has the type.
    typed = source[end : end + 3000] if "_initial(" in method else method
    returns = re.search(r"\)\s*-> (.+):", typed)[1]
    model = re.search(r"_models\.(\w+)", returns)
    reply = model and kind_of(getattr(models, model[1]))
    if returns.startswith("ItemPaged"):
        page = {"value": Field(ListOf(reply), required=True), "nextLink": Field(of_type(str))}
        reply = Object("a page", lambda: page)
    statuses = re.search(r"status_code not in \[(.+)\]", method)[1]
    body = body and kind_of(getattr(models, body[1]))
    return Operation(name, _query(builder), body, reply, tuple(map(int, statuses.split(","))))


def _query(builder):
    query = {}
    for indent, name, variable, kind in re.findall(
        r'( +)_params\["(.+?)"\] = _SERIALIZER.query\(\s*"(\w+)",\s*\w+,\s*"(\w+)"', builder
    ):
        values = re.search(rf"\b{variable}: (?:Optional\[)?Union\[str, _models\.(\w+)", builder)
        query[name] = Field(
            kind_of(getattr(models, values[1])) if values else _IN_QUERY[kind], len(indent) == 4
        )
    version = re.search(r'"api-version", "(.+?)"', builder)[1]
    return query | {"api-version": Field(one_of(f"version {version}", [version]), required=True)}
