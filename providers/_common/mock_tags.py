"""The tags by which a mock's group declares its devices."""

import textwrap

from nodegroups.testing import GroupSpec

_LONGEST_VALUE = 255


def device_tags(spec: GroupSpec, key: str) -> dict[str, str]:
    """What is too long for one tag goes on in the next."""
    parts = textwrap.wrap(spec.devices, _LONGEST_VALUE, break_on_hyphens=False)
    return {key if number == 1 else f"{key}-{number}": part for number, part in enumerate(parts, 1)}
