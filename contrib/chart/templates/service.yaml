apiVersion: v1
kind: Service
metadata: {{- include "nodegroups.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  selector: {{- include "nodegroups.selector" . | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.port }}, targetPort: http}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "nodegroups.metadata" . | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {{- include "nodegroups.selector" . | nindent 6 }}
  endpoints:
    - port: http
{{- end }}
