"""The CEL library, set up with the functions that Kubernetes adds to the language."""

from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from cel_expr_python import cel

from autoscaler.cluster.cel import quantities, versions
from autoscaler.cluster.cel.messages import POOL, Semver
from autoscaler.cluster.cel.values import SelectorError, unsupported

DRIVER, ATTRIBUTES, CAPACITY, SHARED = VARIABLES = (
    *("_driver", "_attributes", "_capacity", "_allowMultipleAllocations"),
)
"""The fields of `device`, each a variable of its own."""

_EXTENSIONS = ("optional", "bindings", "strings", "lists", "sets", "regex", "two-var-comprehensions")
_BOOL, _INT, _STRING = cel.Type.BOOL, cel.Type.INT, cel.Type.STRING
_QUANTITY, _SEMVER = cel.Type("kubernetes.Quantity"), cel.Type("kubernetes.Semver")

_Overload = tuple[str, list[cel.Type], cel.Type, Callable[..., Any]]
"""A name, with a dot before it for a method; the types of the parameters and the result; and the code."""


def _fail(text: str) -> NoReturn:
    raise SelectorError(text)


def _refuse(what: str) -> NoReturn:
    raise unsupported(what)


def _sum(items: list[Any]) -> int:
    if any(type(item) is not int for item in items) or sum(map(abs, items)) >= 2**63:
        raise unsupported("a sum of anything but small integers")
    return int(sum(items))


def _compare(left: Any, right: Any) -> int:
    order: Callable[[Any], Any] = versions.order if isinstance(left, Semver) else quantities.nanos
    first, second = order(left), order(right)
    return int(first > second) - int(first < second)


_OVERLOADS: list[_Overload] = [
    ("quantity", [_STRING], _QUANTITY, quantities.quantity),
    ("isQuantity", [_STRING], _BOOL, quantities.is_quantity),
    ("sign", [_QUANTITY], _INT, quantities.sign),
    (".add", [_QUANTITY, _QUANTITY], _QUANTITY, quantities.add),
    (".add", [_QUANTITY, _INT], _QUANTITY, quantities.add),
    (".sub", [_QUANTITY, _QUANTITY], _QUANTITY, quantities.sub),
    (".sub", [_QUANTITY, _INT], _QUANTITY, quantities.sub),
    (".isInteger", [_QUANTITY], _BOOL, quantities.is_integer),
    (".asInteger", [_QUANTITY], _INT, quantities.as_integer),
    (".asApproximateFloat", [_QUANTITY], cel.Type.DOUBLE, quantities.as_float),
    ("semver", [_STRING], _SEMVER, versions.semver),
    ("semver", [_STRING, _BOOL], _SEMVER, versions.semver),
    ("isSemver", [_STRING], _BOOL, versions.is_semver),
    ("isSemver", [_STRING, _BOOL], _BOOL, versions.is_semver),
    (".major", [_SEMVER], _INT, partial(versions.number, 0)),
    (".minor", [_SEMVER], _INT, partial(versions.number, 1)),
    (".patch", [_SEMVER], _INT, partial(versions.number, 2)),
    # The library tells no message type from another, so one overload serves versions and quantities.
    (".compareTo", [_QUANTITY, _QUANTITY], _INT, _compare),
    (".isLessThan", [_QUANTITY, _QUANTITY], _BOOL, lambda left, right: _compare(left, right) < 0),
    (".isGreaterThan", [_QUANTITY, _QUANTITY], _BOOL, lambda left, right: _compare(left, right) > 0),
    (".sum", [cel.Type.LIST], _INT, _sum),
    # Only the rewriting calls these.
    ("_quantity", [_STRING], _QUANTITY, quantities.plain_quantity),
    ("_term", [_QUANTITY], _QUANTITY, quantities.plain_term),
    ("_term", [_INT], _INT, int),
    ("_fail", [_STRING], _BOOL, _fail),
    ("_refuse", [_STRING], _BOOL, _refuse),
]

IN_PYTHON = frozenset(name.lstrip(".") for name, *_ in _OVERLOADS)


def _declared(function: str) -> cel.FunctionDecl:
    overloads = [
        cel.Overload(f"kubernetes_{index}", result, parameters, is_member=name != function, impl=code)
        for index, (name, parameters, result, code) in enumerate(_OVERLOADS)
        if name.lstrip(".") == function
    ]
    return cel.FunctionDecl(function, overloads)


ENVIRONMENT = cel.NewEnv(
    POOL,
    config=cel.NewEnvConfigFromYaml(
        "extensions:\n" + "".join(f"- {{name: {name}, version: latest}}\n" for name in _EXTENSIONS)
    ),
    variables=dict.fromkeys(VARIABLES, cel.Type.DYN),
    functions=[_declared(name) for name in sorted(IN_PYTHON)],
)
