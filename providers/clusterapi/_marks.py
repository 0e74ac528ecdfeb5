"""Delete marks. Beside each of ours goes our intent, so that any later process can judge the mark."""

import re
from dataclasses import dataclass
from typing import Self

from nodegroups.kube import Client, NotFound
from providers.clusterapi._api import Api
from providers.clusterapi._objects import Json, Machine, timestamp
from providers.clusterapi._update import update

INTENT = "nodegroups/delete-intent"
_FORMAT = re.compile(r"replicas=([0-9]{1,10}),time=([0-9]{1,11})")


@dataclass(frozen=True, slots=True)
class Intent:
    """At `time`, we were about to lower the group to `replicas` in order to delete this Machine."""

    replicas: int
    time: int

    def __str__(self) -> str:
        return f"replicas={self.replicas},time={self.time}"

    @classmethod
    def parse(cls, annotations: dict[str, str]) -> Self | None:
        found = _FORMAT.fullmatch(annotations.get(INTENT, ""))
        return cls(int(found[1]), int(found[2])) if found else None


def intent_of(machine: Machine) -> Intent | None:
    annotations = machine.metadata.annotations
    return Intent.parse(annotations) if INTENT in annotations else None


def foreign_mark(api: Api, machine: Machine) -> str | None:
    """The key of a delete mark that another hand has set."""
    annotations = machine.metadata.annotations
    for key in api.delete_keys:
        # The Machine API ignores an empty value.
        present = bool(annotations.get(key)) if api.is_machine_api else key in annotations
        if present and key not in _our_keys(api, annotations):
            return key
    return None


def mark(client: Client, api: Api, machine: Machine, intent: Intent) -> str:
    """Returns the Machine's new resourceVersion."""

    def change(body: Json) -> None:
        annotations = _without_ours(api, body)
        for key in api.delete_keys:
            if key not in annotations or (api.is_machine_api and not annotations[key]):
                annotations[key] = timestamp(intent.time)
        annotations[INTENT] = str(intent)

    return update(client, _path(api, machine), change)


def unmark(client: Client, api: Api, machine: Machine, intent: Intent) -> None:
    """Remove the mark made for `intent`. A newer one, and another hand's, stay."""

    def change(body: Json) -> None:
        if Intent.parse(body["metadata"].get("annotations", {})) == intent:
            _without_ours(api, body)

    try:
        update(client, _path(api, machine), change)
    except NotFound:
        return


def _our_keys(api: Api, annotations: dict[str, str]) -> list[str]:
    intent = Intent.parse(annotations)
    return [key for key in api.delete_keys if intent and annotations.get(key) == timestamp(intent.time)]


def _without_ours(api: Api, body: Json) -> dict[str, str]:
    annotations: dict[str, str] = body["metadata"].setdefault("annotations", {})
    for key in (*_our_keys(api, annotations), INTENT):
        annotations.pop(key, None)
    return annotations


def _path(api: Api, machine: Machine) -> str:
    return api.path("Machine", machine.metadata.namespace, machine.name)
