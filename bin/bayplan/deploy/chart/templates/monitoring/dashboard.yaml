{{- if .Values.monitoring.dashboard.enabled -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "bayplan.name" . }}-dashboard
  namespace: {{ quote .Release.Namespace }}
  labels: {{- merge (include "bayplan.labels" . | fromYaml) .Values.monitoring.dashboard.labels | toYaml | nindent 4 }}
data:
  bayplan.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
