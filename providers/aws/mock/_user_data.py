"""What a machine registers with, as nodeadm or Bottlerocket would read it from its user data."""

import base64
import email
import json
import tomllib
from typing import NamedTuple

from nodegroups import Taint
from providers.aws._api import Json


class Registration(NamedTuple):
    labels: dict[str, str]
    taints: list[Taint]
    max_pods: int


def registration(data: Json) -> Registration | None:
    """From a launch template's data. Only the last part of an archive is read, and only as JSON."""
    text = base64.b64decode(str(data.get("UserData") or "")).decode(errors="replace")
    try:
        return _of_nodeadm(text) if text.startswith("MIME-Version:") else _of_bottlerocket(text)
    except (ValueError, KeyError):
        return None


def _of_nodeadm(text: str) -> Registration:
    *_, last = email.message_from_string(text).walk()
    kubelet = json.loads(str(last.get_payload()))["spec"]["kubelet"]
    pairs = (pair for flag in kubelet["flags"] for pair in flag.removeprefix("--node-labels=").split(","))
    taints = [Taint(**each) for each in kubelet["config"]["registerWithTaints"]]
    return Registration(dict(pair.split("=") for pair in pairs), taints, kubelet["config"]["maxPods"])


def _of_bottlerocket(text: str) -> Registration:
    settings = tomllib.loads(text)["settings"]["kubernetes"]
    by_key = settings.get("node-taints", {})
    taints = [Taint(key, *each.split(":")) for key, values in by_key.items() for each in values]
    return Registration(settings["node-labels"], taints, settings["max-pods"])
