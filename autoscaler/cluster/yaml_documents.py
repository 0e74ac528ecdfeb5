"""YAML of any size: quick on a dump, and refusing early what the quick parser would choke on."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import ryaml
import yaml

MAX_DEPTH = 200
MAX_ALIASED = 1_000_000
"""How many values all of a file's aliases may stand for."""
TOO_DEEP = f"it is nested too deeply: over {MAX_DEPTH} levels. Leave that object out."

# Files that people write are checked value by value. That would take minutes on a large dump.
_HAND_WRITTEN = 256 * 1024
# The quick parser's time grows with the square of the depth of brackets.
_SLOW_DEPTH = 2000
_ANCHOR, _ALIAS = re.compile(r"&([\w-]+)"), re.compile(r"\*([\w-]+)")
_TOP_KIND = re.compile(r"\nkind:")
_PLACED = re.compile(r"line (\d+) column (\d+): ([^(]*)")
_SEPARATE = "Put a line with --- between two objects."


@dataclass
class _Open:
    """A mapping or a sequence that has not ended yet."""

    anchor: str | None
    values_before: int
    keys: set[str] | None
    members: int = 0


def yaml_documents(text: str) -> list[Any]:
    """An empty document is None. A mistake raises ValueError, which quotes none of the text."""
    try:
        if len(text) <= _HAND_WRITTEN or _has_aliases(text) or _bracket_depth(text) > _SLOW_DEPTH:
            _check(text)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        raise ValueError(_mend(mark.line + 1, mark.column + 1, error.problem)) from None
    except yaml.YAMLError:
        raise ValueError(
            "it holds control characters. Write it again with kubectl, without colours."
        ) from None
    try:
        documents = ryaml.loads_all(text)
    except (ValueError, AttributeError, KeyError, TypeError) as error:  # the last three come of tags
        placed = isinstance(error, ryaml.ScannerError | ryaml.ParserError) and _PLACED.search(str(error))
        unplaced = "it is not plain YAML. Look for tags, control characters, a bare = and impossible dates."
        raise ValueError(_mend(*placed.groups()) if placed else unplaced) from None
    if len(_TOP_KIND.findall(text)) + text.startswith("kind:") > len(documents):
        raise ValueError(f"one document gives `kind` twice. {_SEPARATE}")
    return documents


def _mend(line: object, column: object, problem: str) -> str:
    return f"line {line}, column {column}: {problem.strip()}. Mend the YAML there."


def _has_aliases(text: str) -> bool:
    return not set(_ANCHOR.findall(text)).isdisjoint(_ALIAS.findall(text))


def _bracket_depth(text: str) -> int:
    """A rough measure, as it counts those in strings too."""
    data = text.encode().translate(bytes.maketrans(b"{}", b"[]"), bytes(set(range(256)) - set(b"[]{}")))
    depths = np.cumsum(np.where(np.frombuffer(data, np.uint8) == ord("["), 1, -1))
    return int((depths - np.minimum.accumulate(depths)).max(initial=0))


def _check(text: str) -> None:
    """Walks the parser's events, so it stops at the first excess without building anything."""
    stack: list[_Open] = []
    sizes: dict[str | None, int] = {}
    values = aliased = 0
    for event in yaml.parse(text, yaml.CSafeLoader):
        line = event.start_mark.line + 1
        if isinstance(event, yaml.NodeEvent) and stack:
            _add_member(stack[-1], event, line)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in sizes:
                raise ValueError(f"line {line}: an alias has no anchor before it. Put the value in quotes.")
            values, aliased = values + sizes[event.anchor], aliased + sizes[event.anchor]
            if aliased > MAX_ALIASED:
                raise ValueError(
                    f"line {line}: its aliases stand for over {MAX_ALIASED:,} values. Use fewer of them."
                )
        elif isinstance(event, yaml.ScalarEvent):
            values, sizes[event.anchor] = values + 1, 1
        elif isinstance(event, yaml.CollectionStartEvent):
            stack.append(
                _Open(event.anchor, values, set() if isinstance(event, yaml.MappingStartEvent) else None)
            )
            sizes.pop(event.anchor, None)
            values += 1
            if len(stack) > MAX_DEPTH:
                raise ValueError(f"line {line}: {TOO_DEEP}")
        elif isinstance(event, yaml.CollectionEndEvent):
            ended = stack.pop()
            sizes[ended.anchor] = values - ended.values_before


def _add_member(parent: _Open, event: Any, line: int) -> None:
    """Left alone, a repeated key would silently drop what came before it."""
    parent.members += 1
    if parent.keys is not None and parent.members % 2 and isinstance(event, yaml.ScalarEvent):
        if event.value in parent.keys and event.value != "<<":
            remedy = "Remove one of them." if event.start_mark.column else _SEPARATE
            raise ValueError(f"line {line}: this key is given twice. {remedy}")
        parent.keys.add(event.value)
