"""Rewrites a selector so that the CEL library gives it the meaning that it has in Kubernetes.

`device.attributes['x'].y` fails in plain CEL if there is no domain `x`, so it becomes
`_attributes[?'x'].orValue({}).y`. Where the two could differ and we cannot mend it, the selector fails.
"""

from collections.abc import Mapping
from functools import lru_cache

from autoscaler.cluster.cel.library import ATTRIBUTES, CAPACITY, ENVIRONMENT, VARIABLES
from autoscaler.cluster.cel.messages import Expr, Node, Packed, children, kind_of, nodes
from autoscaler.cluster.cel.values import SelectorError, unsupported

_MOST_CALLS = 600
_DEVICE = "_device"
_DOMAINS = (ATTRIBUTES, CAPACITY)
_TYPES = ("bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint")
_NAMESPACES = ("optional", "sets", "lists", "strings", "regex")

_OPAQUE = "(type(A) == type(kubernetes.Semver{}) || type(A) == type(kubernetes.Quantity{}))"
_MIXED = "_fail('a version or a quantity is compared with another type: use semver() or quantity()')"
_NOT_A_NUMBER = "type(A) == string && !A.matches('^[+-]?[0-9.]+$') ? _refuse('such text as a number')"
_POSITIONS = "A.transformList(i, item, item == B, i)"

Templates = Mapping[tuple[str, int], str]
"""What a call becomes, by its function and number of arguments. `A` and `B` stand for those."""

_CALLS: Templates = {
    ("_==_", 2): (
        f"A == B || (type(A) != type(B) && {_OPAQUE} && B != null && {_MIXED})"
        " || (type(B) == type(optional.none()) && B.hasValue() && _refuse('== on unequal optionals'))"
    ),
    ("@in", 2): f"A in B || ({_OPAQUE} && B.exists(item, type(item) != type(A)) && {_MIXED})",
    ("string", 1): "type(A) == double ? _refuse('a double as text') : string(A)",
    ("int", 1): f"type(A) == bool ? _fail('a bool is not a number') : {_NOT_A_NUMBER} : int(A)",
    ("uint", 1): "type(A) == string && !A.matches('^[0-9]+$') ? _refuse('such text as a number') : uint(A)",
    ("double", 1): f"{_NOT_A_NUMBER} : double(A)",
    ("min", 1): "A.sort()[0]",
    ("max", 1): "A.sort()[size(A) - 1]",
    ("isSorted", 1): "A == A.sort()",
    ("indexOf", 2): f"type(A) == list ? {_POSITIONS}.first().orValue(-1) : A.indexOf(B)",
    ("lastIndexOf", 2): f"type(A) == list ? {_POSITIONS}.last().orValue(-1) : A.lastIndexOf(B)",
    ("find", 2): "A.matches(B) ? regex.extract(A, '(' + B + ')').orValue('') : ''",
    ("findAll", 2): (
        r"''.matches(B) || B.matches(r'(^|[^[])\^|\\[AbB]') ? _refuse('findAll with an anchor or no text')"
        " : regex.extractAll(A, '(' + B + ')')"
    ),
}
_WITH_INTEGERS: Templates = {
    **_CALLS,
    ("quantity", 1): "_quantity(A)",
    ("add", 2): "_term(A).add(_term(B))",
    ("sub", 2): "_term(A).sub(_term(B))",
}
_ON_DOMAINS: Templates = {
    ("_[_]", 2): "A[?B].orValue({})",
    ("_[?_]", 2): "optional.of(A[?B].orValue({}))",
    ("_?._", 2): "optional.of(A[?B].orValue({}))",
    ("size", 1): "size(A)",
}

_Scope = Mapping[str, str]
"""The name that each variable has after the rewriting."""


def parse(expression: str) -> Expr:
    """The syntax tree, in the envelope that the library reads back. The API server has checked the types."""
    packed = Packed.FromString(ENVIRONMENT.compile(expression, disable_check=True).serialize())
    for node in nodes(packed.parsed.root):
        if (namespace := node.call.target.ident.name) in _NAMESPACES:
            node.call.function = f"{namespace}.{node.call.function}"
            node.call.ClearField("target")
    return packed


def rewrite(root: Expr) -> None:
    """Rewrite a selector's tree in place."""
    functions = [node.call.function for node in nodes(root) if node.HasField("call")]
    if len(functions) > _MOST_CALLS:
        raise SelectorError(f"it has over {_MOST_CALLS} operators and calls: use `in` with a list of values")
    templates = _WITH_INTEGERS if {"isInteger", "asInteger"} & {*functions} else _CALLS
    _rewrite(root, {"device": _DEVICE} | {name: name for name in _TYPES}, templates)
    _check_plain([root])
    for number, node in enumerate(nodes(root), 1):
        node.id = number


def _rewrite(expr: Expr, scope: _Scope, templates: Templates) -> None:
    kind = kind_of(expr)
    if kind == "ident":
        if expr.ident.name not in scope:
            raise SelectorError(f"undeclared reference to {expr.ident.name!r}")
        expr.ident.name = scope[expr.ident.name]
    elif kind == "loop":
        _rewrite_loop(expr, scope, templates)
    elif expr.map.message:
        raise unsupported("a message")
    else:
        if expr.call.function in ("_==_", "_!=_"):
            _check_comparable(*expr.call.args)
        below = children(expr)
        for child in below:
            _rewrite(child, scope, templates)
        if kind == "select":
            _rewrite_select(expr)
        elif kind == "call":
            _rewrite_call(expr, below, templates)
        else:
            _check_plain(below)


def _check_comparable(left: Expr, right: Expr) -> None:
    """To Kubernetes, no quantity equals a sum on its right, and a version in a list equals any other type."""
    if right.call.function in ("add", "sub"):
        raise unsupported("add or sub to the right of == or !=")
    if kind_of(left) in ("list", "map") and not all(item.HasField("constant") for item in children(left)):
        raise unsupported("a list or map of computed values to the left of == or !=")


def _rewrite_loop(expr: Expr, scope: _Scope, templates: Templates) -> None:
    """`cel.bind` is a loop too, over nothing, whose accumulator is the variable."""
    loop = expr.loop
    _rewrite(loop.range, scope, templates)
    _rewrite(loop.initial, scope, templates)
    if loop.initial.ident.name in (_DEVICE, *_DOMAINS):
        _rewrite(loop.result, {**scope, loop.accumulator: loop.initial.ident.name}, templates)
        _replace(expr, loop.result)
        return
    after = {**scope, loop.accumulator: _renamed(loop.accumulator)}
    within = after | {name: _renamed(name) for name in (loop.variable, loop.second_variable) if name}
    _rewrite(loop.condition, within, templates)
    _rewrite(loop.step, within, templates)
    _rewrite(loop.result, after, templates)
    _check_plain([loop.result] if loop.range.ident.name in _DOMAINS else [loop.range, loop.result])
    for field in ("accumulator", "variable", "second_variable"):
        setattr(loop, field, _renamed(getattr(loop, field)))


def _renamed(variable: str) -> str:
    """A user's variable gets a name that no template has. A macro's own begins with `@` or `#`."""
    return f"user_{variable}" if variable.isidentifier() else variable


def _rewrite_select(expr: Expr) -> None:
    operand, field = expr.select.operand.ident.name, expr.select.field
    if field == "opaque_":
        raise unsupported(f"the name {field}")
    if operand not in (_DEVICE, *_DOMAINS):
        return
    if operand == _DEVICE and f"_{field}" not in VARIABLES:
        raise SelectorError(f"a device has no field {field!r}")
    if expr.select.is_test:
        _replace(expr, _template("true"))
    elif operand == _DEVICE:
        _replace(expr, Node(ident={"name": f"_{field}"}))
    else:
        _expand(expr, _ON_DOMAINS["_[_]", 2], [expr.select.operand, Node(constant={"text": field})])


def _rewrite_call(expr: Expr, args: list[Expr], templates: Templates) -> None:
    key = expr.call.function, len(args)
    if key in _ON_DOMAINS and args[0].ident.name in _DOMAINS:
        _check_plain(args[1:])
        _expand(expr, _ON_DOMAINS[key], args)
    elif key == ("@in", 2) and args[1].ident.name in _DOMAINS:
        _check_plain(args[:1])
    else:
        _check_plain(args)
        if key in templates and not (key[0] in ("_==_", "@in") and _is_never_opaque(args[0])):
            _expand(expr, templates[key], args)


def _is_never_opaque(expr: Expr) -> bool:
    return expr.HasField("constant") or expr.ident.name in VARIABLES


def _check_plain(values: list[Expr]) -> None:
    """Refuse to let the device or its domains go where we would lose track of them."""
    if any(value.ident.name in (_DEVICE, *_DOMAINS) for value in values):
        raise unsupported("device, device.attributes or device.capacity as a whole value")


@lru_cache
def _template(text: str) -> Expr:
    return parse(text).parsed.root


def _expand(expr: Expr, template: str, args: list[Expr]) -> None:
    """Put a template in a call's place. Each argument is still evaluated at most once."""
    body = Node()
    body.CopyFrom(_template(template))
    named = dict(zip("AB", args, strict=False))
    simple = {name: arg for name, arg in named.items() if kind_of(arg) in ("constant", "ident")}
    for node in [node for node in nodes(body) if node.ident.name in simple]:
        node.CopyFrom(simple[node.ident.name])
    for name in sorted(named.keys() - simple.keys()):
        bound = Node()
        bound.CopyFrom(_template(f"cel.bind({name}, 0, 0)"))
        bound.loop.initial.CopyFrom(named[name])
        bound.loop.result.CopyFrom(body)
        body = bound
    expr.CopyFrom(body)


def _replace(expr: Expr, other: Expr) -> None:
    expr.ParseFromString(other.SerializeToString())  # `other` may lie within `expr`
