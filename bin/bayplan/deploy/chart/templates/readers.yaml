{{- $account := print (include "bayplan.name" .) "-reader" }}
{{- $name := print (include "bayplan.name" .) ":reader" -}}

# The right to the routes that need a token. RBAC knows only their paths, so it holds for every release.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "bayplan.labels" . | nindent 4 }}
rules:
  # The API server has none of these paths. The daemon takes the right to /ws/v1/metrics for its /metrics too.
  - {nonResourceURLs: [/ws/v1/*, /debug/fullstatedump], verbs: [get]}
---
# The page and the kubectl plugin use its tokens, so that nobody's own credentials reach the daemon.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $account }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "bayplan.labels" . | nindent 4 }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- include "bayplan.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $account }}, namespace: {{ quote .Release.Namespace }}}
  {{- range .Values.http.readers }}
  - {{ toJson . }}
  {{- end }}
