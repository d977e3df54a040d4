{{- define "bayplan.brakes" -}}
[brakes]
{{- /* YAML reads a bare on or off as a boolean. */}}
evictions = {{ kindIs "bool" .evictions | ternary (empty .evictions | ternary "off" "on") .evictions | quote }}
evictions-per-minute = {{ int64 .evictionsPerMinute }}
holds = {{ .holds }}
paused-queues = {{ toJson .pausedQueues }}
{{ end -}}

apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "bayplan.name" . }}-files
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "bayplan.labels" . | nindent 4 }}
data:
  brakes: {{ include "bayplan.brakes" .Values.brakes | quote }}
  {{- range $name, $text := .Values.config }}
  {{ quote $name }}: {{ quote $text }}
  {{- end }}
