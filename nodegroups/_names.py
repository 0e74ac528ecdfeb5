"""How users name groups: by id, or with `*`, `?` and `[...]`."""

from collections.abc import Collection
from fnmatch import fnmatchcase


def is_among(group_id: str, names: Collection[str]) -> bool:
    """An id that has brackets of its own matches itself too."""
    return group_id in names or any(fnmatchcase(group_id, name) for name in names)
