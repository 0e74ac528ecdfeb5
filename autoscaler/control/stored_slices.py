"""The slices of learned templates, as the ConfigMap holds them: compressed, and once for all like groups."""

import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import msgspec
from msgspec.structs import replace

from autoscaler.cluster.devices.slices import decode_slice
from autoscaler.control.device_pools import Slices
from autoscaler.control.templates import LearnedTemplate
from nodegroups._json import DECODE_ERRORS, decode

Groups = Mapping[str, LearnedTemplate]
_User = tuple[str, str]
"""A group, and the driver that its nodes showed, or `_DECLARED`."""

_DECLARED = ""
# As base64 this is a third of a ConfigMap's megabyte. The unconfirmed writes must always find room.
_MOST_PACKED = 256 * 1024
_MOST_UNPACKED = 32 * 2**20


class StoredSlices(msgspec.Struct, frozen=True):
    """A list of slice specs."""

    users: tuple[_User, ...]
    packed: bytes
    """Its JSON, compressed by zlib."""


def pack(groups: Groups) -> tuple[StoredSlices, ...]:
    """The largest are left out if they do not all fit."""
    users = defaultdict[bytes, list[_User]](list)
    for user, slices in _slices_of(groups):
        if slices:
            users[msgspec.json.encode(slices, order="sorted")].append(user)
    stored, room, unpacked_room = [], _MOST_PACKED, _MOST_UNPACKED
    for text in sorted(users, key=len):
        packed = zlib.compress(text)
        room, unpacked_room = room - len(packed), unpacked_room - len(text)
        if min(room, unpacked_room) < 0:
            break
        stored.append(StoredSlices(tuple(users[text]), packed))
    return tuple(stored)


def without_slices(groups: Groups) -> Groups:
    return _with_slices(groups, {})


def unpack(groups: Groups, stored: Sequence[StoredSlices]) -> Groups:
    """Slices that cannot be read are left out, and so are learned again."""
    found: dict[_User, Slices] = {}
    room = _MOST_UNPACKED
    for each in stored:
        try:
            text = zlib.decompressobj().decompress(each.packed, max(room, 1))
            room -= len(text)
            slices = decode(text, Slices)
            for spec in slices:
                decode_slice(spec)
        except (zlib.error, ValueError, *DECODE_ERRORS):
            continue
        found |= dict.fromkeys(each.users, slices)
    return _with_slices(groups, found)


def _slices_of(groups: Groups) -> Iterator[tuple[_User, Slices]]:
    for group_id, learned in groups.items():
        if learned.declared:
            yield (group_id, _DECLARED), learned.declared.slices
        yield from (((group_id, name), driver.slices) for name, driver in learned.drivers.items())


def _with_slices(groups: Groups, slices: Mapping[_User, Slices]) -> Groups:
    def filled(group_id: str, learned: LearnedTemplate) -> LearnedTemplate:
        declared = learned.declared and replace(
            learned.declared, slices=slices.get((group_id, _DECLARED), ())
        )
        drivers = {n: replace(d, slices=slices.get((group_id, n), ())) for n, d in learned.drivers.items()}
        return replace(learned, declared=declared, drivers=drivers)

    return {group_id: filled(group_id, learned) for group_id, learned in groups.items()}
