image:
  # Required. No image is published: build contrib/image/Dockerfile, and push it to your registry.
  repository: ""
  tag: ""  # by default the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []

# Required: aws, azure, gce, magnum, clusterapi, openshift, externalgrpc, or a plugin's name.
cloudProvider: ""
clusterName: ""
# Each is a --nodes, such as "0:10:web".
nodes: []
# Each is a --node-group-auto-discovery, such as "asg:tag=k8s.io/cluster-autoscaler/enabled".
autoDiscovery: []
# The Secret and key that hold the file for --cloud-config. All of its keys are mounted in /etc/nodegroups/cloud.
cloudConfig:
  secretName: ""
  key: cloud-config

# Shadow another autoscaler: one replica, with a role that can only read.
dryRun: false
# The contents of the file for --config: pools, prices and options for single groups.
config: {}
# Other flags, without their dashes. A list repeats its flag. For example:
#   expander: price
#   balancing-ignore-label: [team, pool]
extraArgs: {}
env: {}
# For credentials, as in [{secretRef: {name: cloud-credentials}}].
envFrom: []

clusterapi:
  # Whether the Machines are in this cluster. With false, the role gets no permission on them.
  local: true
  # The namespaces of the Machines, if each autoDiscovery entry names one. By default the role covers all.
  namespaces: []
  # To run outside the workload cluster, as in its management cluster: the Secret and key with its kubeconfig.
  # Cluster API calls that Secret CLUSTER-kubeconfig. The role then gets no permission on this cluster's nodes.
  workloadKubeconfig:
    secretName: ""
    key: value
  # With that, the workload cluster's namespace for the Lease, the status, our state and the stop button.
  workloadNamespace: kube-system
azure:
  workloadIdentity:
    # The managed identity's client id. It turns workload identity on, and has the webhook give the pod a token.
    # With a ServiceAccount of your own, give that the annotation azure.workload.identity/client-id too.
    clientId: ""
    tenantId: ""  # by default the webhook's
openshift:
  # --openshift-resources: obey ClusterAutoscaler and MachineAutoscaler resources. Only where OpenShift's own
  # operator does not run, since that would start a second autoscaler.
  resources: false
  # Whether Cluster API groups in openshift-cluster-api are scaled too.
  clusterapi: false

rbac:
  # The role follows extraArgs and config. It may patch Deployments only with start-successors-first, patch pods
  # only with optimize, and delete pods only if a pool has a terminationGracePeriod.
  create: true
  # With Cluster API or OpenShift, lets it replace a node of a group whose minimum equals its maximum.
  deleteMachines: false
  # With those, lets it create and delete groups though no pool of config has a pattern, as after the last is removed.
  createGroups: false
  # Added to the ClusterRole, as for a plugin that deletes Nodes.
  extraRules: []
serviceAccount:
  create: true
  name: ""
  # For a cloud identity, such as eks.amazonaws.com/role-arn.
  annotations: {}

replicas: 2
port: 8085
# Needs the Prometheus Operator.
serviceMonitor:
  enabled: false
  labels: {}
resources:
  requests: {cpu: 100m, memory: 512Mi}
priorityClassName: system-cluster-critical
# On OpenShift the user and group are left out, since the platform assigns them.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
# By default the replicas prefer different nodes.
affinity: {}
extraVolumes: []
extraVolumeMounts: []
