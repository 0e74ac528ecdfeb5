{{- if .Values.config }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "nodegroups.metadata" . | nindent 2 }}
data:
  config.yaml: {{ toYaml .Values.config | quote }}
{{- end }}
