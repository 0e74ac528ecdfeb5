"""Paths in messages. People paste a key or a whole file where its path belongs."""

import os

_LONGEST = 255


def shown(path: str | os.PathLike[str]) -> str:
    """`path`, unless it looks like a file's contents: several lines, JSON, PEM, or a long token."""
    text = os.fspath(path)
    pasted = len(text) > _LONGEST or any(sign in text for sign in ("\n", '{"', "-----BEGIN"))
    return "(not shown, as it looks like a file's contents instead of its path)" if pasted else text
