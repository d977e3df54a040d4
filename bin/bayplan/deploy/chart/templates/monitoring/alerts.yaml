{{- $alerts := .Values.monitoring.alerts }}
{{- if and $alerts.enabled (not .Values.shadow) -}}
{{- $name := include "bayplan.name" . }}
{{- $group := .Files.Get "files/alerts.yaml" | replace `job="bayplan"` (printf "job=%q" $name) | fromYaml | pluck "groups" | first | first }}
{{- $disabled := $alerts.disabled }}
{{- if lt (include "bayplan.replicas" . | int) 2 }}
{{- $disabled = append $disabled "BayplanNoStandby" }}
{{- end }}
{{- $rules := list }}
{{- $unknown := $disabled }}
{{- range $rule := $group.rules }}
  {{- $unknown = without $unknown $rule.alert }}
  {{- with $alerts.manualUrl }}
    {{- $_ := set $rule.annotations "runbook_url" (print . "#" (lower $rule.alert)) }}
  {{- end }}
  {{- if not (has $rule.alert $disabled) }}
    {{- $rules = append $rules $rule }}
  {{- end }}
{{- end }}
{{- with $unknown }}
{{- fail (printf "monitoring.alerts.disabled has %s, which is no alert: see files/alerts.yaml" (first .)) }}
{{- end -}}

apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- merge (include "bayplan.labels" . | fromYaml) $alerts.labels | toYaml | nindent 4 }}
spec:
  groups:
    - name: {{ $name }}
      rules: {{- toYaml $rules | nindent 8 }}
{{- end }}
