{{- $name := print (include "bayplan.name" .) ":reader" -}}

# The right to the routes that need a token. RBAC knows only their paths, so it holds for every release.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "bayplan.labels" . | nindent 4 }}
rules:
  - {nonResourceURLs: [/metrics, /ws/v1/*], verbs: [get]}
{{- with .Values.http.readers }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- include "bayplan.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $name }}}
subjects: {{- toYaml . | nindent 2 }}
{{- end }}
