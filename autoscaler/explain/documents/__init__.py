"""What `-o json` writes and `run` serves. A version only ever gains keys. Money is by the hour."""

# ruff: noqa: F403

from autoscaler.explain.documents.answers import *
from autoscaler.explain.documents.common import *
from autoscaler.explain.documents.plan import *
from autoscaler.explain.documents.savings import *
