apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "nodegroups.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "nodegroups.selector" . | nindent 6 }}
