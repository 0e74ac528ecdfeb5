"""A small item type, and the wire forms of its objects."""

import json

import msgspec

from nodegroups.kube._events import Changed, ListBegan, ListEnded, Removed, Undecodable


class Meta(msgspec.Struct):
    name: str


class Thing(msgspec.Struct):
    metadata: Meta
    size: int = 0


def name_of(item):
    return item.metadata.name


def thing(name, version=1, **fields):
    return {"metadata": {"name": name, "resourceVersion": str(version)}, **fields}


def page(*things, version=10, more=""):
    items = [thing(item) if isinstance(item, str) else item for item in things]
    return {"metadata": {"resourceVersion": str(version), "continue": more}, "items": items}


def status(code, reason="", message="no", **details):
    return {"kind": "Status", "code": code, "reason": reason, "message": message, "details": details}


def line(kind, body):
    return json.dumps({"type": kind, "object": body}).encode() + b"\n"


def bookmark(version):
    return line("BOOKMARK", {"metadata": {"resourceVersion": str(version)}})


def story(events):
    """Such as `( a ) b -a ?`: a list of a, a change of b, a removal of a, and something undecodable."""
    words = {
        ListBegan: lambda _: "(",
        ListEnded: lambda _: ")",
        Changed: lambda event: name_of(event.item),
        Removed: lambda event: f"-{name_of(event.item)}",
        Undecodable: lambda event: "-?" if event.removed else "?",
    }
    return " ".join(words[type(event)](event) for event in list(events))
