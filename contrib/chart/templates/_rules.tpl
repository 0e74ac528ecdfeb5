{{- define "nodegroups.rules.cluster" }}
- apiGroups: [""]
  resources: [namespaces, limitranges, replicationcontrollers, persistentvolumeclaims, persistentvolumes]
  verbs: [list, watch]
- apiGroups: [scheduling.x-k8s.io]
  resources: [podgroups]
  verbs: [list, watch]
- apiGroups: [scheduling.volcano.sh]
  resources: [podgroups, queues]
  verbs: [list, watch]
- apiGroups: [batch.volcano.sh]
  resources: [jobs]
  verbs: [list, watch]
- apiGroups: [scheduling.k8s.io]
  resources: [podgroups, workloads]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [nodes]
  verbs: [get, list, watch, update]
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [pods/eviction]
  verbs: [create]
- apiGroups: [""]
  resources: [pods/status]  # for nominations
  verbs: [update, patch]
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
- apiGroups: [apps]
  resources: [daemonsets, replicasets, statefulsets]
  verbs: [list, watch]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [list, watch]
- apiGroups: [node.k8s.io]
  resources: [runtimeclasses]
  verbs: [list, watch]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [list, watch]
- apiGroups: [resource.k8s.io]
  resources: [deviceclasses, resourceslices, resourceclaims, resourceclaimtemplates]
  verbs: [list, watch]
- apiGroups: [storage.k8s.io]
  resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments]
  verbs: [list, watch]
{{- if include "nodegroups.isOn" (list . "start-successors-first" "startSuccessorsFirst") }}
- apiGroups: [apps]  # for a rollout restart
  resources: [deployments]
  verbs: [list, watch, patch]
{{- end }}
{{- if include "nodegroups.isOn" (list . "optimize" "") }}
- apiGroups: [""]  # for deletion costs
  resources: [pods]
  verbs: [patch]
{{- end }}
{{- if include "nodegroups.isOn" (list . "capacity-quotas-enabled" "") }}
- apiGroups: [autoscaling.x-k8s.io]
  resources: [capacityquotas]
  verbs: [get, list, watch]
- apiGroups: [autoscaling.x-k8s.io]
  resources: [capacityquotas/status]
  verbs: [update]
{{- end }}
{{- if include "nodegroups.isOn" (list . "enable-provisioning-requests" "") }}
- apiGroups: [autoscaling.x-k8s.io]
  resources: [provisioningrequests]
  verbs: [get, list, watch, delete]
- apiGroups: [autoscaling.x-k8s.io]
  resources: [provisioningrequests/status]
  verbs: [update]
- apiGroups: [""]
  resources: [podtemplates]
  verbs: [list, watch]
{{- end }}
{{- $sizesBuffers := include "nodegroups.isOn" (list . "capacity-buffer-controller-enabled" "") }}
{{- if or $sizesBuffers (include "nodegroups.isOn" (list . "capacity-buffer-pod-injection-enabled" "")) }}
- apiGroups: [autoscaling.x-k8s.io]
  resources: [capacitybuffers]
  verbs: [get, list, watch]
- apiGroups: [autoscaling.x-k8s.io]
  resources: [capacitybuffers/status]
  verbs: [update]
- apiGroups: [""]
  resources: [podtemplates]
  verbs: [list, watch]
{{- end }}
{{- if $sizesBuffers }}
- apiGroups: [""]
  resources: [podtemplates]
  verbs: [get, create, update]
- apiGroups: [apps]  # the workloads that CapacityBuffers name
  resources: [deployments, replicasets, statefulsets]
  verbs: [get]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [get]
- apiGroups: [""]
  resources: [replicationcontrollers]
  verbs: [get]
- apiGroups: ["*"]
  resources: ["*/scale"]
  verbs: [get]
{{- end }}
{{- if or $sizesBuffers (include "nodegroups.isOn" (list . "enable-proactive-scaleup" "")) }}
- apiGroups: [""]
  resources: [resourcequotas]
  verbs: [list, watch]
{{- end }}
{{- $karpenter := include "nodegroups.isOn" (list . "karpenter-node-pools" "") }}
{{- if $karpenter }}
- apiGroups: [karpenter.sh]
  resources: [nodepools, nodeoverlays]
  verbs: [list, watch]
- apiGroups: [karpenter.k8s.aws]
  resources: [ec2nodeclasses]
  verbs: [list, watch]
- apiGroups: [karpenter.sh]
  resources: [nodeclaims]
  verbs: [get, list, watch, update, delete]
- apiGroups: [""]  # once an adopted machine has gone
  resources: [nodes]
  verbs: [delete]
- apiGroups: [coordination.k8s.io]  # to see that Karpenter has stopped
  resources: [leases]
  resourceNames: [{{ get .Values.extraArgs "karpenter-lease-name" | default "karpenter-leader-election" | quote }}]
  verbs: [list]
{{- end }}
{{- if or $karpenter (include "nodegroups.isOn" (list . "" "terminationGracePeriod")) }}
- apiGroups: [""]  # past a disruption budget
  resources: [pods]
  verbs: [delete]
{{- end }}
{{- end }}

{{- define "nodegroups.rules.namespace" }}
- apiGroups: [""]
  resources: [configmaps]
  verbs: [list, watch, create]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [{{ get .Values.extraArgs "status-config-map-name" | default "cluster-autoscaler-status" | quote }}]
  verbs: [get, update, delete]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [nodegroups-state]
  verbs: [get, update]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ get .Values.extraArgs "leader-elect-resource-name" | default "cluster-autoscaler" | quote }}]
  verbs: [get, update]
{{- end }}

{{- define "nodegroups.rules.clusterapi" }}
{{- $group := get .Values.env "CAPI_GROUP" | default "cluster.x-k8s.io" | quote }}
- apiGroups: [{{ $group }}]
  resources: [machinedeployments, machinesets, machinepools, machines]
  verbs: [get, list, watch]
- apiGroups: [{{ $group }}]
  resources: [machines, machinedeployments/scale, machinesets/scale, machinepools/scale]
  verbs: [update]
- apiGroups: [{{ $group }}]  # for pauses, under controllers that set no Paused condition
  resources: [clusters]
  verbs: [get]
- apiGroups: [infrastructure.cluster.x-k8s.io]  # for capacity that is not annotated, and why a launch failed
  resources: ["*"]
  verbs: [get{{ if include "nodegroups.isOn" (list . "replace-drifted-nodes" "replaceDriftedNodes") }}, list{{ end }}]
{{- include "nodegroups.rules.replacing" (list . $group) }}
{{- include "nodegroups.rules.copying" (list . $group (list "machinedeployments" "machinesets")) }}
{{- if include "nodegroups.createsGroups" . }}
- apiGroups: [infrastructure.cluster.x-k8s.io]  # not "*", which would allow deleting a cluster's network
  resources: [awsmachinetemplates, azuremachinetemplates, gcpmachinetemplates, hcloudmachinetemplates, openstackmachinetemplates, vspheremachinetemplates]
  verbs: [create, delete]
{{- end }}
{{- end }}

{{- define "nodegroups.rules.machineapi" }}
- apiGroups: [machine.openshift.io]
  resources: [machinesets, machines]
  verbs: [get, list, watch]
- apiGroups: [machine.openshift.io]
  resources: [machines, machinesets/scale{{ if .Values.openshift.resources }}, machinesets{{ end }}]
  verbs: [update]
{{- include "nodegroups.rules.replacing" (list . "machine.openshift.io") }}
{{- include "nodegroups.rules.copying" (list . "machine.openshift.io" (list "machinesets")) }}
{{- end }}

{{/* Takes root, the API group of the Machines, and the resources that a pattern may be. */}}
{{- define "nodegroups.rules.copying" }}
{{- if include "nodegroups.createsGroups" (first .) }}
- apiGroups: [{{ index . 1 }}]
  resources: {{ last . | toJson }}
  verbs: [create, delete]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [nodegroups-machine-types]
  verbs: [get]
{{- end }}
{{- end }}

{{/* Takes root, and the API group of the Machines. */}}
{{- define "nodegroups.rules.replacing" }}
{{- if include "nodegroups.isOn" (list (first .) "repair-after" "repairAfter") }}
- apiGroups: [{{ last . }}]  # to leave to them the nodes that they repair
  resources: [machinehealthchecks]
  verbs: [list]
{{- end }}
{{- if (first .).Values.rbac.deleteMachines }}
- apiGroups: [{{ last . }}]
  resources: [machines]
  verbs: [delete]
{{- end }}
{{- end }}

{{- define "nodegroups.rules.operator" }}
- apiGroups: [autoscaling.openshift.io]
  resources: [clusterautoscalers, machineautoscalers]
  verbs: [get, list, watch]
- apiGroups: [autoscaling.openshift.io]
  resources: [machineautoscalers, machineautoscalers/status]
  verbs: [get, update]
{{- end }}
