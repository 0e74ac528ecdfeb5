"""A bound on the work and the memory of a selector, on any device, found before it runs.

The library cannot be stopped within a call, and limits only the number of iterations. So a function that
is not named here is refused, and so is a selector whose bound is past the limit.
"""

import math
import re
from collections.abc import Callable, Mapping
from itertools import accumulate, zip_longest
from operator import mul

from autoscaler.cluster.cel.library import ATTRIBUTES, CAPACITY, DRIVER, IN_PYTHON
from autoscaler.cluster.cel.messages import Expr, children, kind_of
from autoscaler.cluster.cel.values import NAMES, TEXT_BYTES, SelectorError, unsupported

LIMIT = 20_000_000
"""In units of about the work of reading one byte."""

_NODE, _PYTHON_CALL, _ITEM_MADE, _INSTRUCTION = 20, 2000, 8, 100

Size = tuple[int, ...]
"""The most items at each depth of a value: () for a number, (5,) for `hello`, (2, 5) for two such words."""

_Scope = Mapping[str, Size]
_Sizers = dict[str, Callable[..., Size]]
_DOMAINS = (NAMES, TEXT_BYTES, TEXT_BYTES)  # a map's keys count among its items
_VARIABLES: _Scope = {DRIVER: (TEXT_BYTES,), ATTRIBUTES: _DOMAINS, CAPACITY: _DOMAINS}


def _widest(*sizes: Size) -> Size:
    return tuple(map(max, zip_longest(*sizes, fillvalue=0)))


def _count(size: Size) -> int:
    return size[0] if size else 0


def _weight(size: Size) -> int:
    return 1 + sum(accumulate(size, mul))


def _each(names: str, size: Callable[..., Size]) -> _Sizers:
    return dict.fromkeys(names.split(), size)


# The size of each function's result, from those of its arguments. These take constant time.
_PICKS: _Sizers = {
    **_each("_&&_ _||_ !_ -_ _-_ _*_ _/_ _%_ @not_strictly_false type hasValue optional.none", lambda *_: ()),
    **_each("_[_] _[?_] _?._ first last", lambda whole, *_: whole[1:]),
    **_each("dyn value or orValue optional.of optional.ofNonZeroValue", _widest),
    "_?_:_": lambda _, yes, no: _widest(yes, no),
}
# These read their arguments and write their result once.
_SCANS: _Sizers = {
    **_each("_==_ _!=_ _<_ _<=_ _>_ _>=_ size int uint double bool startsWith endsWith", lambda *_: ()),
    **_each("lowerAscii upperAscii trim substring slice reverse bytes optional.unwrap unwrapOpt", _widest),
    **_each(" ".join(IN_PYTHON), lambda *_: ()),
    "_+_": lambda a, b: (_count(a) + _count(b), *_widest(a, b)[1:]) if a or b else (),
    "string": lambda value: (_count(value) + 32,),
    "charAt": lambda *_: (4,),
    "strings.quote": lambda text: (2 * _count(text) + 2,),
    "join": lambda items, glue=(): (_count(items) * (_count(items[1:]) + _count(glue)),),
    "flatten": lambda items: (_count(items) * max(_count(items[1:]), 1), *_widest(items[1:], items[2:])),
}
# These may compare each part of one argument with the whole of another.
_SEARCHES: _Sizers = {
    **_each("@in contains indexOf lastIndexOf sets.contains sets.intersects sets.equivalent", lambda *_: ()),
    **_each("sort distinct @sortByAssociatedKeys", lambda items, *_: items),
    "split": lambda text, *_: (_count(text) + 1, _count(text)),
    "replace": lambda text, _, new, limit=(): (_count(text) + (_count(text) + 1) * _count(new),),
}
_REGEXES: _Sizers = {
    "matches": lambda text, _: (),
    "regex.extract": lambda text, _: text,
    "regex.extractAll": lambda text, _: (_count(text), _count(text)),
}


def estimate(root: Expr) -> int:
    """The most that a rewritten selector can cost.

    Raises:
        SelectorError: That is past the limit, or it calls a function whose cost is not known.
    """
    return _measure(root, _VARIABLES)[0]


def _measure(expr: Expr, scope: _Scope) -> tuple[int, Size]:
    """The cost of evaluating a node once, and the size of its value."""
    if (kind := kind_of(expr)) == "loop":
        cost, size = _loop(expr.loop, scope)
    else:
        below = [_measure(child, scope) for child in children(expr)]
        sizes = [size for _, size in below]
        cost, size = _call(expr, sizes) if kind == "call" else (0, _size(expr, kind, sizes, scope))
        cost += sum(cost for cost, _ in below)
    if cost > LIMIT or len(size) > 8:
        raise SelectorError("it may cost too much: use fewer nested loops, or shorter lists and patterns")
    return cost + _NODE, size


def _size(expr: Expr, kind: str, below: list[Size], scope: _Scope) -> Size:
    if kind == "constant":
        length = len(expr.constant.text.encode() or expr.constant.data)
        return (length,) if length else ()
    if kind == "ident":
        return scope.get(expr.ident.name, ())
    return below[0][1:] if kind == "select" else (len(below), *_widest(*below))


def _loop(loop: Expr, scope: _Scope) -> tuple[int, Size]:
    """Only macros make loops, and each turn of theirs adds at most the same number of items to the result."""
    (range_cost, items), (initial_cost, initial) = _measure(loop.range, scope), _measure(loop.initial, scope)
    within = {**scope, loop.accumulator: initial, loop.variable: items[1:], loop.second_variable: items[1:]}
    turns = _count(items)
    step_cost, stepped = _measure(loop.step, within)
    total = (turns * _count(stepped), *stepped[1:]) if turns and stepped else initial
    turn_cost = _measure(loop.condition, within)[0] + step_cost + _ITEM_MADE * _count(total)
    result_cost, result = _measure(loop.result, {**scope, loop.accumulator: total})
    return range_cost + initial_cost + turns * turn_cost + result_cost, result


def _call(expr: Expr, sizes: list[Size]) -> tuple[int, Size]:
    name, args = expr.call.function, children(expr)
    if name == "lists.range" and len(args) == 1 and args[0].constant.HasField("integer"):
        return _ITEM_MADE * abs(args[0].constant.integer), (abs(args[0].constant.integer),)
    table = next((table for table in (_PICKS, _SCANS, _SEARCHES, _REGEXES) if name in table), None)
    try:
        size = table[name](*sizes) if table else None
    except TypeError:
        size = None
    if size is None:
        raise unsupported(f"this call of {name.removeprefix('cel.@')}()")
    if table is _PICKS:
        return 0, size
    if name == "size":
        return sum(map(_count, sizes)), size
    weights = [_weight(each) for each in sizes]
    if name == "@in" and len(sizes) == 2:
        return weights[0] * _count(sizes[1]), size
    cost = sum(weights)
    if table is _SEARCHES:
        cost *= 1 + max(map(_count, sizes))
    elif table is _REGEXES:
        cost = _instructions(_pattern(args[1])) * (_INSTRUCTION + weights[0] * (1 + _count(size[1:])))
    elif name in IN_PYTHON:
        cost = _PYTHON_CALL + cost * (_NODE if name == "sum" else 1)
    return cost + _ITEM_MADE * _weight(size), size


def _pattern(expr: Expr) -> str:
    if expr.call.function == "_+_":
        return "".join(map(_pattern, expr.call.args))
    if not expr.constant.HasField("text"):
        raise unsupported("a regular expression that is not a literal")
    return str(expr.constant.text)


def _instructions(pattern: str) -> int:
    """About how long RE2's program is, at most. It writes out each repetition, and allows 1,000."""
    counts = [1 + int(count) for count in re.findall(r"([0-9]{1,4}),?\}", pattern)]
    repeats = math.prod(counts) if "){" in pattern or r"\E" in pattern else max(counts, default=1)
    unicode_classes = len(re.findall(r"\\[pPx]|[^\x00-\x7f]-", pattern))
    length = len(pattern) * (5 if re.search(r"\(\?[a-zU]*i", pattern) else 1)  # folding case is slow
    return (10 + length + 1000 * unicode_classes) * min(repeats, 1000)
