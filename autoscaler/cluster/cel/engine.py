"""The one user of the CEL library. A quantity or a version is a list of integers there."""

import re
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_bindings, ext_lists, ext_optional, ext_strings

from autoscaler.cluster.cel.values import Attribute, SelectorError, Version
from nodegroups import parse_quantity

_T = cel.Type


def _quantity(value: Fraction) -> list[int]:
    return list(divmod(int(value * 10**9), 10**18))


def _version(text: str) -> list[int]:
    if not re.fullmatch(r"\d{1,18}\.\d{1,18}\.\d{1,18}", text):
        raise SelectorError("only versions of three numbers can be evaluated")
    return [int(part) for part in text.split(".")]


def _function(name: str, result: Any, parameters: list[Any], impl: Any) -> cel.FunctionDecl:
    overload = cel.Overload(name + "_", result, parameters, is_member=len(parameters) == 2, impl=impl)
    return cel.FunctionDecl(name, [overload])


_ENV = cel.NewEnv(
    variables={"device": _T.DYN},
    extensions=[
        ext_bindings.ExtBindings(),
        ext_strings.ExtStrings(),
        ext_optional.ExtOptional(),
        ext_lists.ExtLists(),
    ],
    functions=[
        _function("quantity", _T.LIST, [_T.STRING], lambda text: _quantity(parse_quantity(text))),
        _function("semver", _T.LIST, [_T.STRING], _version),
        _function("compareTo", _T.INT, [_T.LIST, _T.LIST], lambda a, b: (a > b) - (a < b)),
        _function("isGreaterThan", _T.BOOL, [_T.LIST, _T.LIST], lambda a, b: a > b),
        _function("isLessThan", _T.BOOL, [_T.LIST, _T.LIST], lambda a, b: a < b),
    ],
)


class Program:
    """An expression that is ready to run."""

    def __init__(self, expression: str) -> None:
        try:
            self._compiled = _ENV.compile(expression)
        except RuntimeError as error:
            raise SelectorError(str(error).splitlines()[0]) from None
        self._domains = re.findall(r"""\[\s*["']([^"']*)["']\s*\]""", expression)

    def run(
        self, driver: str, attributes: Mapping[str, Attribute], capacity: Mapping[str, Fraction], shared: bool
    ) -> bool:
        values = {k: _version(v.text) if isinstance(v, Version) else v for k, v in attributes.items()}
        device = {
            "driver": driver,
            "attributes": self._by_domain(driver, values),
            "capacity": self._by_domain(driver, {k: _quantity(v) for k, v in capacity.items()}),
            "allowMultipleAllocations": shared,
        }
        try:
            result = self._compiled.eval(data={"device": device}).value()
        except RuntimeError as error:
            raise SelectorError(str(error)) from None
        if not isinstance(result, bool):
            raise SelectorError(str(result))
        return result

    def _by_domain(self, driver: str, values: Mapping[str, object]) -> dict[str, dict[str, object]]:
        domains: dict[str, dict[str, object]] = {domain: {} for domain in self._domains}
        for key, value in values.items():
            domain, name = key.split("/", 1) if "/" in key else (driver, key)
            domains.setdefault(domain, {})[name] = value
        return domains
