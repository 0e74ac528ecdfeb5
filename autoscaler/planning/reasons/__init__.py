"""The reasons for decisions. Logs, events and tests share these, so each is worded once."""

# ruff: noqa: F403

from autoscaler.planning.reasons.base import Reason as Reason
from autoscaler.planning.reasons.base import count as count
from autoscaler.planning.reasons.base import span as span
from autoscaler.planning.reasons.consolidation import *
from autoscaler.planning.reasons.created_groups import *
from autoscaler.planning.reasons.devices import *
from autoscaler.planning.reasons.drains import *
from autoscaler.planning.reasons.fall_back import *
from autoscaler.planning.reasons.gangs import *
from autoscaler.planning.reasons.groups import *
from autoscaler.planning.reasons.headroom import *
from autoscaler.planning.reasons.lifecycle import *
from autoscaler.planning.reasons.limits import *
from autoscaler.planning.reasons.nodes import *
from autoscaler.planning.reasons.pods import *
from autoscaler.planning.reasons.removals import *
from autoscaler.planning.reasons.replicas import *
from autoscaler.planning.reasons.requests import *
