"""Removes nodes."""

from autoscaler.planning.disruption.budgets import nodes_above_minimum
from autoscaler.planning.disruption.candidates import node_blocker
from autoscaler.planning.disruption.drain_rules import NOT_SAFE, drain_blockers, grace_period, pod_blockers
from autoscaler.planning.disruption.methods.consolidation.memory import ConsolidationMemory, Search
from autoscaler.planning.disruption.methods.give_back import GiveBackMemory
from autoscaler.planning.disruption.methods.interruption import notice_blocker, notice_pod_blockers
from autoscaler.planning.disruption.methods.scale_down import ScaleDownMemory
from autoscaler.planning.disruption.pipeline import disrupt
from autoscaler.planning.disruption.reschedule import Rescheduler
from autoscaler.planning.disruption.sole_replicas import SoleReplicas
from autoscaler.planning.disruption.utilisation import UtilisationTable
