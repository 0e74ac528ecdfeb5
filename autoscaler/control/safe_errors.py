"""A provider's errors, in a form that may be shown."""

from pathlib import Path
from traceback import extract_tb

import nodegroups as kit


class UnexpectedError(kit.NodeGroupsError):
    """An error that is not the kit's, without its text, which may quote a password."""


def safe_error(error: BaseException) -> kit.NodeGroupsError:
    if isinstance(error, kit.NodeGroupsError):
        return error
    place = "".join(f" at {Path(f.filename).name}:{f.lineno}" for f in extract_tb(error.__traceback__)[-1:])
    return UnexpectedError(type(error).__name__ + place)
