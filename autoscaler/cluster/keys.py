"""Well-known labels, annotations and taints."""

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"
BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"
BETA_REGION = "failure-domain.beta.kubernetes.io/region"
INSTANCE_TYPE = "node.kubernetes.io/instance-type"
BETA_INSTANCE_TYPE = "beta.kubernetes.io/instance-type"
ARCH = "kubernetes.io/arch"
OS = "kubernetes.io/os"
CAPACITY_TYPE = "karpenter.sh/capacity-type"
POOL = "nodegroups/pool"
INSTANCE_CPU = "nodegroups/instance-cpu"
INSTANCE_MEMORY = "nodegroups/instance-memory"
INSTANCE_GPUS = "nodegroups/instance-gpu-count"

CA = "cluster-autoscaler.kubernetes.io/"
SAFE_TO_EVICT = CA + "safe-to-evict"
SCALE_DOWN_DISABLED = CA + "scale-down-disabled"
CONSUMES = "autoscaling.x-k8s.io/consume-provisioning-request"
OLD_CONSUMES = CA + "consume-provisioning-request"
DELAY_DELETION = "delay-deletion." + CA
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
DO_NOT_CONSOLIDATE = "karpenter.sh/do-not-consolidate"
NODE_OPT_OUTS = (SCALE_DOWN_DISABLED, DO_NOT_DISRUPT, DO_NOT_CONSOLIDATE)
DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
OUR_DELETION_COST = "nodegroups/pod-deletion-cost"
NOMINATION = "nodegroups/nominated-node"
REMOVAL = "nodegroups/removal"
RETIRE = "nodegroups/retire"

HARD_TAINT = "ToBeDeletedByClusterAutoscaler"
SOFT_TAINT = "DeletionCandidateOfClusterAutoscaler"
UNSCHEDULABLE_TAINT = "node.kubernetes.io/unschedulable"

# Labels that well-known drivers copy from the zone, whichever of them a cluster runs.
ZONE_LABELS = (
    ZONE,
    BETA_ZONE,
    "topology.ebs.csi.aws.com/zone",
    "topology.gke.io/zone",
    "topology.disk.csi.azure.com/zone",
    "topology.cinder.csi.openstack.org/zone",
)
LABEL_ALIASES = {
    BETA_REGION: REGION,
    "beta.kubernetes.io/arch": ARCH,
    "beta.kubernetes.io/os": OS,
    BETA_INSTANCE_TYPE: INSTANCE_TYPE,
}


def is_true(value: str | None) -> bool:
    """For an annotation's value. Templating tools often write `True`."""
    return value is not None and value.strip().lower() == "true"
