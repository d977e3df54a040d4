{{- if gt (include "bayplan.replicas" . | int) 1 -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "bayplan.name" . }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "bayplan.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  # A replica that is not ready must not block a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "bayplan.selector" . | nindent 6 }}
{{- end }}
