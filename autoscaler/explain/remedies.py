"""What to change, for each reason that keeps a node or a pod where it is. `{name}` is the reason's field."""

from autoscaler.cluster.keys import CA, SAFE_TO_EVICT
from autoscaler.cluster.managers import KARPENTER
from autoscaler.explain.documents import Advice, GroupVerdict
from autoscaler.planning import reasons
from autoscaler.planning.reasons import Reason
from autoscaler.scheduling.filters import DEVICES

_IN_POOL = "in its pool in --config"
_RESUME = "pause and resume the group with ConfigMap nodegroups-pause"
_FOR_DEVICES = (
    "If its nodes have such devices, declare nodegroups/devices; else change the claim or the group."
)
_FOR_AN_ALLOCATED_CLAIM = "No new node helps. Make room where the claim is, or use a claim template."
_FOR_KUEUE = "Kueue has not admitted it. See its Workload, and the quota of its ClusterQueue."
_FOR_KARPENTER = "Leave it to Karpenter, or take its NodePool over with --karpenter-node-pools."

REMEDIES: dict[type[Reason], str] = {
    # A group, or the cluster
    reasons.AtMaxSize: "Raise the group's maximum above {max_size}.",
    reasons.AtMinSize: "Lower the group's minimum below {min_size}.",
    reasons.LimitReached: "Raise --max-nodes-total, --cores-total, --memory-total or --gpu-total.",
    reasons.PoolLimitReached: "Raise the limit on {resource} of pool {pool}.",
    reasons.PoolIsStatic: "Raise the replicas of NodePool {pool}.",
    reasons.KeptForReplicas: "Give NodePool {pool} as many replicas as its pods need, or use one without.",
    reasons.SurplusHasPods: "Make room for its pods, or raise the replicas of its NodePool.",
    reasons.TooManyGroups: "Raise createdGroups.max in --config, or wait until a created group is empty.",
    reasons.TooLittleChoice: f"Let the pod run on more values of {{label}}, or lower minValues {_IN_POOL}.",
    reasons.QuotaReached: "Raise the limit on {resource} in CapacityQuota {quota}.",
    reasons.QuotasUnreadable: "Install the CRD, let the autoscaler list and watch them, and mend any named.",
    reasons.ScaleUpLimited: "Wait, or raise --max-nodes-per-scaleup; a gang needs it to cover all its nodes.",
    reasons.NoReadyNode: "Start one node by hand, or leave out --scale-up-from-zero=false.",
    reasons.BelowClusterMinimum: "Lower the minimum in --cores-total, --memory-total or --gpu-total.",
    reasons.BackedOff: "Mend what made the launch fail, or add a like group in another zone.",
    reasons.GroupUnreadable: "Check the provider's credentials and permissions with autoscaler groups.",
    reasons.GroupUnhealthy: "Repair or delete the group's nodes that are not ready.",
    reasons.GroupBlocked: "End what is named; the group then scales again by itself.",
    reasons.NoTemplate: "Declare the group's capacity in its tags or annotations, or start one node in it.",
    reasons.TemplateUnreadable: "Mend the read that the provider warns of; autoscaler doctor shows it too.",
    reasons.DeletionFailed: f"Mend that. Drains resume once an empty node has gone, or if you {_RESUME}.",
    reasons.BystanderRemoved: f"Make the cloud delete the machine that is named, and then {_RESUME}.",
    reasons.ResizeUndone: f"Stop {{by}} from setting the group's size, and then wait or {_RESUME}.",
    reasons.NodeTooLarge: f"Raise maxNodeSize {_IN_POOL}.",
    reasons.ClusterUnhealthy: "Repair the nodes that are not ready, or raise --max-total-unready-percentage.",
    reasons.StaleView: "Check that the autoscaler may list and watch, and can reach the API server.",
    # A pod
    reasons.DoesNotFit: "Change that in the pod, or add a group whose nodes suit it.",
    reasons.TakenByDaemons: "Change {taker} or the pod, or add a group whose nodes hold both.",
    reasons.Expendable: "Give it a priority of {cutoff} or more, or lower --expendable-pods-priority-cutoff.",
    reasons.TooYoung: f"Lower --new-pod-scale-up-delay, or its annotation {CA}pod-scale-up-delay.",
    reasons.SchedulerNotAllowed: "Add {scheduler} to --allowed-scheduler-names.",
    reasons.ExpanderDeclined: "See why the server at --grpc-expander-url answers with no option.",
    reasons.Gated: "See why the controller that set the gate has not lifted it. Until then no node helps.",
    reasons.RunsWithNode: "Give the DaemonSet a higher priority, or lower its requests.",
    reasons.NotSimulated: "Mend what is named, or add or drain a node for {pod} by hand.",
    # A gang
    reasons.GangShort: "Make room for the whole gang in the groups and limits named, or lower its minimum.",
    reasons.OutsideDomain: "Use groups of one zone each, whose nodes all have the same {key}.",
    reasons.TooFewMembers: "See why its other pods are not created or are gated, or lower its minimum.",
    reasons.QueueIsFull: "Wait for the queue's other jobs, or raise the capability of queue {queue}.",
    reasons.QueueIsClosed: "Open queue {queue}, or move the job to another.",
    reasons.GangRunning: f"Let the gang finish, or set allow.evictGangPods {_IN_POOL}.",
    reasons.AwaitsGang: "Wait for the pods of that gang or request to start, or delete it.",
    # A ProvisioningRequest
    reasons.RequestLacksRoom: "Make room or raise the limit that is named, or ask for fewer pods.",
    reasons.RequestTimedOut: "Ask again, with a later ValidUntilSeconds or --provisioning-request-timeout.",
    reasons.RequestSizeRefused: "Make several requests, each of 1 to {most:,} pods.",
    reasons.PodTemplateMissing: "Create {template} before the request, and allow us to list PodTemplates.",
    reasons.RequestFailed: "Mend that, and make a new request.",
    reasons.BookingOver: "Make a new request, if its pods have not started.",
    reasons.RequestNotServed: "Set --enable-provisioning-requests; check its class and processorInstance.",
    reasons.ConsumesRequest: "See how it stands with autoscaler explain provisioningrequest/{request}.",
    reasons.OutlivesRequest: "Submit its workload again, or remove the annotation that names the request.",
    reasons.ConsumerRunning: f"Let {{pod}} finish, or annotate it {SAFE_TO_EVICT}=true.",
    # A node
    reasons.Unmanaged: "Name its group in --nodes or --node-group-auto-discovery, or mend its providerID.",
    reasons.NotReady: "Repair it. Unless its pods keep it, it goes after --scale-down-unready-time.",
    reasons.Cordoned: "Uncordon it to use it again, or drain it so that it can go.",
    reasons.ScaleDownDisabled: "Leave out --scale-down-enabled=false.",
    reasons.OptedOut: "Remove the annotation {annotation} from the node.",
    reasons.ControlPlaneNode: "Take control planes out of the groups that are autoscaled.",
    reasons.Suspended: "Resume its machine, or delete it by hand.",
    reasons.UnreadyKept: "Repair the node, or leave out --scale-down-unready-enabled=false.",
    reasons.Unmeasurable: "Repair its kubelet, or set --scale-down-unmeasurable-nodes.",
    reasons.InUse: "Lower its pods' requests, raise that threshold, or set --consolidation-enabled.",
    reasons.NotLookedAt: "Raise --scale-down-non-empty-candidates-count, or set it to 0.",
    reasons.NoRoomElsewhere: "Lower its requests, loosen its constraints, or set --consolidation-enabled.",
    reasons.KeptApart: "Make that rule a preference, or run fewer replicas.",
    reasons.SelectsNodes: "Make that rule a preference, or let it admit more nodes.",
    reasons.KeptOffByTaint: "If the nodes may be shared, tolerate {taint} or make it PreferNoSchedule.",
    reasons.ServesClaim: "End what uses claim {claim}, or delete the claim.",
    reasons.SharesClaim: "Let budget {budget} allow all of them at once, or give each pod a claim template.",
    reasons.NotSafeToEvict: f"Remove the annotation {SAFE_TO_EVICT} from {{pod}}.",
    reasons.DoNotDisrupt: "Remove that annotation from {pod}.",
    reasons.ComesBack: "Make the tolerations of {pod} name their taints, or move it by hand.",
    reasons.NoController: f"Run it under a Deployment or the like, or annotate it {SAFE_TO_EVICT}=true.",
    reasons.TooFewReplicas: "Run at least {least} replicas, or lower --min-replica-count.",
    reasons.SystemPod: "Cover {pod} with a disruption budget, or set --skip-nodes-with-system-pods=false.",
    reasons.LocalStorage: f"If it may be lost, annotate the pod {CA}safe-to-evict-local-volumes={{volume}}.",
    reasons.BudgetExhausted: "Loosen budget {budget}, or run more healthy replicas under it.",
    reasons.BudgetNotSimulated: "Shorten the selector of budget {budget}.",
    reasons.SeveralBudgets: "Change the budgets' selectors so that only one covers {pod}.",
    reasons.CannotStartFirst: f"Mend that, run two replicas, or set soleReplicas: Evict {_IN_POOL}.",
    reasons.AwaitsRollout: "Wait, or see why the new pod of {deployment} does not become Ready.",
    reasons.RestartedLately: "Wait, or see what undoes the restart of {deployment} or brings its pod back.",
    reasons.NotUnneededLongEnough: "Wait, or lower --scale-down-unneeded-time.",
    reasons.CoolingDown: "Wait, or lower --scale-down-delay-after-add, -delete or -failure.",
    reasons.RemovalsBusy: "Wait, or raise --max-drain-parallelism and --max-scale-down-parallelism.",
    # Drift and repair
    reasons.AwaitsFirstNewNode: "Wait until a node of the new template is Ready.",
    reasons.RollStopped: "Mend the template of {group}; the roll goes on once a new node is healthy.",
    reasons.NotUnhealthyLongEnough: "Repair the node, wait, or lower --repair-after.",
    reasons.TooManyUnhealthy: "Find the common cause, or replace nodes one by one with autoscaler retire.",
    reasons.CannotRenew: "Raise the maximum of {group} by one, or allow us to delete its machines.",
    reasons.NewNodeUnhealthy: "Mend the template of {group}, or wait for its next try.",
    reasons.LeftToRepair: "Repair the node, set --repair-after, or run autoscaler retire on it.",
    reasons.RepairedByAnother: "Wait for {by}, or see why it does not act.",
    # The return to preferred groups
    reasons.AwaitsPreferredGroup: "Wait until {group} delivers a node.",
    reasons.ReturnCostsMore: "Check the prices of {group}, or rank it higher for the priority expander.",
    # Headroom
    reasons.BuffersOff: (
        "Set --capacity-buffer-controller-enabled and --capacity-buffer-pod-injection-enabled."
    ),
    reasons.BufferNotServed: "Leave provisioningStrategy out, or run a controller that serves it.",
    reasons.BufferNotReady: "Create what it names, or correct its spec.",
    reasons.BadSchedule: "Annotate it like nodegroups/schedule='45 7 * * 1-5' nodegroups/duration=10h.",
    reasons.AwaitsBufferController: "Set --capacity-buffer-controller-enabled, or see to its controller.",
    reasons.BufferNotInjected: "Set --capacity-buffer-pod-injection-enabled.",
    reasons.OutsideSchedule: "Wait, or change its annotation nodegroups/schedule.",
    reasons.LimitedByQuotas: "Raise ResourceQuota {quotas}.",
    reasons.BufferTooLarge: "Ask for fewer and larger pods.",
    reasons.YieldsToPod: "Raise the limit that autoscaler explain names for {pod}.",
    reasons.KeptForBuffer: "Shrink or delete CapacityBuffer {buffer}, or give it a schedule.",
    reasons.RoomHeldByBuffer: "Shrink or delete CapacityBuffer {buffer}, or give it a schedule.",
    # Consolidation
    reasons.NotEmpty: "Give pool {pool} the policy WhenEmptyOrUnderutilized.",
    reasons.RecentlyChanged: f"Wait, or lower consolidateAfter {_IN_POOL}.",
    reasons.JobRunning: f"Let {{pod}} finish, or set allow.evictJobPods {_IN_POOL}.",
    reasons.PoolBudgetSpent: "Wait, or raise --disruption-budget or the budgets of pool {pool}.",
    reasons.ConsolidationPaused: "Find out why {pod} is pending, with autoscaler explain.",
    reasons.NeverConsolidated: "Give pool {pool} a time as its consolidateAfter.",
    reasons.NoReplacementFits: "Add a group whose nodes suit {pod}, or loosen its constraints.",
    reasons.NoCheaperGroup: "Add a cheaper group that its pods fit, or lower their requests.",
    reasons.NotAllowed: f"Allow {{switch}} {_IN_POOL}.",
    reasons.PriceUnknown: "Tag the groups nodegroups/hourly-price, or give prices in --config.",
    reasons.SpotToSpotOff: f"Set allow.spotToSpot {_IN_POOL}.",
    reasons.TooFewSpotGroups: f"Add spot groups, or lower spotToSpotMinGroups {_IN_POOL}.",
    reasons.CrowdsSpotType: f"Lower spotSpreadCost {_IN_POOL}, or set allow.spotToSpot there.",
    reasons.Committed: "Nothing would be saved. If a savings plan has ended, take it out of --config.",
    reasons.TooFewValues: f"Add groups with other values of {{label}}, or lower minValues {_IN_POOL}.",
    reasons.LoadNotSteady: f"Wait until the load is steady, or set savingThreshold {_IN_POOL}.",
    reasons.SavesTooLittle: f"Lower savingThreshold {_IN_POOL}, or use another policy than Balanced.",
}


def group_verdicts(reason: reasons.NoGroupFits) -> list[GroupVerdict]:
    pools = dict(reason.pools)
    return [GroupVerdict(group, advise(why), pools.get(group)) for group, why in reason.groups]


def advise(reason: Reason) -> Advice:
    remedy = REMEDIES.get(type(reason))
    if isinstance(reason, reasons.NoRoomElsewhere) and reason.volume:
        remedy = "Give {pod} storage that other nodes can serve, or move it and its data by hand."
    elif isinstance(reason, reasons.NoRoomElsewhere) and reason.device:
        remedy = "Free such devices on another node, or give {pod} a claim template that more devices suit."
    elif isinstance(reason, reasons.DoesNotFit) and reason.filter == DEVICES.plugin:
        remedy = _FOR_AN_ALLOCATED_CLAIM if reason.complaint.startswith("claim ") else _FOR_DEVICES
    elif isinstance(reason, reasons.Gated) and any(gate.startswith("kueue.") for gate in reason.gates):
        remedy = _FOR_KUEUE
    elif isinstance(reason, reasons.Unmanaged) and reason.manager:
        remedy = _FOR_KARPENTER if reason.manager == KARPENTER else None
    elif isinstance(reason, reasons.BudgetExhausted) and reason.allowed > 0:
        remedy = "Wait for its turn, or loosen budget {budget}."
    return Advice(reason.code, str(reason), remedy and remedy.format_map(vars(reason)))
