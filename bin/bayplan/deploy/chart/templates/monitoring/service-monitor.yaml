{{- $monitor := .Values.monitoring.serviceMonitor }}
{{- if $monitor.enabled -}}
{{- $name := include "bayplan.name" . }}
{{- $needsToken := and (eq .Values.http.auth "token") (not .Values.http.openMetrics) -}}

apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- merge (include "bayplan.labels" . | fromYaml) $monitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "bayplan.selector" . | nindent 6 }}
  endpoints:
    - port: http
      interval: {{ $monitor.interval }}
      # The `namespace` of a chargeback series is the tenant's, not Bayplan's.
      honorLabels: true
      {{- if eq (include "bayplan.scheme" .) "https" }}
      scheme: https
      {{- if $monitor.tlsConfig }}
      tlsConfig: {{- toYaml $monitor.tlsConfig | nindent 8 }}
      {{- else if not .Values.http.tlsSecret }}
      # Each replica signs its own certificate, so there is nothing to check it against.
      tlsConfig: {insecureSkipVerify: true}
      {{- end }}
      {{- end }}
      {{- if $needsToken }}
      authorization:
        credentials: {name: {{ $name }}-scraper, key: token}
---
# Prometheus's own token can do far more, so it scrapes with one that opens Bayplan's metrics alone.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}-scraper
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "bayplan.labels" . | nindent 4 }}
automountServiceAccountToken: false
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: {{ $name }}-scraper
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "bayplan.labels" . | nindent 4 }}
  annotations:
    kubernetes.io/service-account.name: {{ $name }}-scraper
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}:scraper
  labels: {{- include "bayplan.labels" . | nindent 4 }}
rules:
  # The daemon takes this right for its /metrics too. The right to that path would open the API server's.
  - {nonResourceURLs: [/ws/v1/metrics], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}:scraper
  labels: {{- include "bayplan.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "{{ $name }}:scraper"}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}-scraper, namespace: {{ quote .Release.Namespace }}}
      {{- end }}
{{- end }}
