"""Adds nodes for pending pods."""

from autoscaler.planning.provisioning.catalogue.contenders import contenders
from autoscaler.planning.provisioning.catalogue.shortlist import Shortlist, shortlisted
from autoscaler.planning.provisioning.empty_groups import delete_empty_groups
from autoscaler.planning.provisioning.expanders import PRIORITY_CONFIG_MAP, expander_of
from autoscaler.planning.provisioning.misfits import misfit
from autoscaler.planning.provisioning.placer import ProvisioningMemory
from autoscaler.planning.provisioning.planned_nodes import PlannedNode, Reservations
from autoscaler.planning.provisioning.proactive import note_progress
from autoscaler.planning.provisioning.quotas import report_quotas
from autoscaler.planning.provisioning.repairs import repair
from autoscaler.planning.provisioning.replicas import keep_replicas
from autoscaler.planning.provisioning.requests.answers import answer_requests
from autoscaler.planning.provisioning.requests.demand import request_gang_key
from autoscaler.planning.provisioning.requests.progress import Attempt, RequestsMemory
from autoscaler.planning.provisioning.scale_up import provision
from autoscaler.planning.provisioning.solver.linear_program import Floats, LinearProgram
from autoscaler.planning.provisioning.solver.offering_table import OfferingTable
from autoscaler.planning.provisioning.solver.search import cheapest_fleet
