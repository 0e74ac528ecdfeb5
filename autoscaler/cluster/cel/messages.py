"""The protobuf messages that we exchange with the CEL library: its syntax tree, and Kubernetes' two types.

Only field numbers and types reach the wire, so the names are ours. Fields that we never read are left
out, and are kept as they came.
"""

from collections.abc import Iterator
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

Expr = Any
"""A node of the syntax tree. Exactly one of its fields beside `id` is set."""

# A type is a scalar or a message, or `[T]` for a list.
_MESSAGES = {
    "Packed": {"url": (1, "string"), "parsed": (2, "Parsed")},
    "Parsed": {"root": (2, "Expr")},
    "Expr": {
        "id": (2, "int64"),
        "constant": (3, "Constant"),
        "ident": (4, "Ident"),
        "select": (5, "Select"),
        "call": (6, "Call"),
        "list": (7, "List"),
        "map": (8, "Map"),
        "loop": (9, "Loop"),
    },
    "Constant": {"integer": (3, "int64"), "text": (6, "string"), "data": (7, "bytes")},
    "Ident": {"name": (1, "string")},
    "Select": {"operand": (1, "Expr"), "field": (2, "string"), "is_test": (3, "bool")},
    "Call": {"target": (1, "Expr"), "function": (2, "string"), "args": (3, "[Expr]")},
    "List": {"items": (1, "[Expr]")},
    "Map": {"message": (1, "string"), "entries": (2, "[Entry]")},
    "Entry": {"key": (3, "Expr"), "value": (4, "Expr")},
    "Loop": {
        "variable": (1, "string"),
        "range": (2, "Expr"),
        "accumulator": (3, "string"),
        "initial": (4, "Expr"),
        "condition": (5, "Expr"),
        "step": (6, "Expr"),
        "result": (7, "Expr"),
        "second_variable": (8, "string"),
    },
    # Each holds canonical text, so that equal values are equal messages.
    "Quantity": {"opaque_": (1, "string")},
    "Semver": {"opaque_": (1, "string")},
}


def _pool() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="nodegroups/cel.proto", package="kubernetes")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for field_name, (number, declared) in fields.items():
            field, kind = message.field.add(name=field_name, number=number), declared.strip("[]")
            field.label = field.LABEL_OPTIONAL if kind == declared else field.LABEL_REPEATED
            if kind in _MESSAGES:
                field.type, field.type_name = field.TYPE_MESSAGE, f".kubernetes.{kind}"
            else:
                field.type = field.Type.Value(f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool


POOL = _pool()
Packed, Node, Quantity, Semver = (
    message_factory.GetMessageClass(POOL.FindMessageTypeByName(f"kubernetes.{name}"))
    for name in ("Packed", "Expr", "Quantity", "Semver")
)


def kind_of(expr: Expr) -> str:
    return str(expr.ListFields()[-1][0].name)


def children(expr: Expr) -> list[Expr]:
    """The nodes just below. A method's receiver comes first, as its first argument."""
    match kind_of(expr):
        case "select":
            return [expr.select.operand]
        case "call":
            return [expr.call.target, *expr.call.args] if expr.call.HasField("target") else [*expr.call.args]
        case "list":
            return [*expr.list.items]
        case "map":
            return [part for entry in expr.map.entries for part in (entry.key, entry.value)]
        case "loop":
            return [expr.loop.range, expr.loop.initial, expr.loop.condition, expr.loop.step, expr.loop.result]
    return []


def nodes(expr: Expr) -> Iterator[Expr]:
    """All the nodes of a tree, each before its children."""
    left = [expr]
    while left:
        yield (node := left.pop())
        left += children(node)
