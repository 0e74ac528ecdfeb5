"""Keeps moto away from the user's own AWS set-up."""

import os
from contextlib import AbstractContextManager
from unittest.mock import patch

from botocore.configprovider import BOTOCORE_DEFAUT_SESSION_VARIABLES


def without_user_config() -> AbstractContextManager[object]:
    """Moto opens boto3 sessions to list regions. Each would read `~/.aws`, and fail on a stale profile."""
    nothing = (None, None, os.devnull, None)
    return patch.dict(
        BOTOCORE_DEFAUT_SESSION_VARIABLES,
        profile=(None, None, None, None),
        config_file=nothing,
        credentials_file=nothing,
    )
