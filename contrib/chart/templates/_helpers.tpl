{{- define "nodegroups.name" -}}
{{ ternary .Release.Name (printf "%s-nodegroups" .Release.Name) (contains "nodegroups" .Release.Name) | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "nodegroups.selector" -}}
app.kubernetes.io/name: nodegroups
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "nodegroups.labels" -}}
{{ include "nodegroups.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "nodegroups.metadata" -}}
name: {{ include "nodegroups.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "nodegroups.labels" . | nindent 2 }}
{{- end }}

{{- define "nodegroups.account" -}}
{{ .Values.serviceAccount.name | default (include "nodegroups.name" .) }}
{{- end }}

{{/* Empty if the pods and nodes are those of the cluster that it runs in.
Here and elsewhere, parentheses allow for a value that `helm upgrade --reuse-values` leaves without its default. */}}
{{- define "nodegroups.workloadSecret" -}}
{{ if eq .Values.cloudProvider "clusterapi" }}{{ (.Values.clusterapi.workloadKubeconfig).secretName | default "" }}{{ end }}
{{- end }}

{{/* A value as text. Printed plainly, a million would be 1e+06. */}}
{{- define "nodegroups.text" -}}
{{ if kindIs "string" . }}{{ . }}{{ else }}{{ toJson . }}{{ end }}
{{- end }}

{{/* Takes root, a flag and a key of a pool. Not empty if extraArgs or some pool of config turns that on. */}}
{{- define "nodegroups.isOn" -}}
{{- $values := (first .).Values }}
{{- $flag := get $values.extraArgs (index . 1) }}
{{- if kindIs "slice" $flag }}{{ $flag = ternary (last $flag) "" (not (empty $flag)) }}{{ end }}
{{- /* A flag without a value is passed bare, which turns it on. */}}
{{- $given := list (or (kindIs "invalid" $flag) $flag) }}
{{- range ($values.config).pools }}{{ $given = append $given (get . (last $)) }}{{ end }}
{{- range $given }}
  {{- if and . (not (regexMatch "^(?i)(false|f|never|0|(0+[hms])+)$" (toString .))) }}on{{ end }}
{{- end }}
{{- end }}

{{/* Not empty if the role is to create and delete groups. */}}
{{- define "nodegroups.createsGroups" -}}
{{ if .Values.rbac.createGroups }}on{{ end }}{{ range (.Values.config).pools }}{{ if .pattern }}on{{ end }}{{ end }}
{{- end }}

{{/* Takes root, name, rules, and a namespace unless the role is for the whole cluster. A dry run gets only the reads. */}}
{{- define "nodegroups.role" }}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
{{- $rules := list }}
{{- range .rules }}
  {{- $verbs := list }}
  {{- range .verbs }}
    {{- if or (not $.root.Values.dryRun) (has . (list "get" "list" "watch")) }}
      {{- $verbs = append $verbs . }}
    {{- end }}
  {{- end }}
  {{- if $verbs }}
    {{- $rules = append $rules (set (deepCopy .) "verbs" $verbs) }}
  {{- end }}
{{- end }}
{{- $metadata := dict "name" .name "labels" (include "nodegroups.labels" .root | fromYaml) }}
{{- with .namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- toYaml $rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ .name }}}
subjects:
  - kind: ServiceAccount
    name: {{ include "nodegroups.account" .root }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end }}
