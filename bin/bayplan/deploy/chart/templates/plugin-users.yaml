{{- /* A shadow holds no Lease, so `kubectl bayplan` could not find it. */}}
{{- if and (or .Values.http.pluginUsers .Values.http.namespaceUsers) (not .Values.shadow) -}}
{{- $account := print (include "bayplan.name" .) "-reader" }}
{{- $lease := include "bayplan.lease" . }}
{{- $scheme := include "bayplan.scheme" . }}
{{- $service := regexReplaceAll "-+$" (print "routes-" $lease | replace "." "-" | trunc 63) "" -}}

# `kubectl bayplan` derives this name from the Lease's, and asks through the API server's proxy until the leader answers.
# Unlike the other Service it lists only ready replicas, so that no request waits on a lost node.
apiVersion: v1
kind: Service
metadata:
  name: {{ $service }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "bayplan.labels" . | nindent 4 }}
  annotations:
    bayplan.io/reader: {{ $account }}
spec:
  clusterIP: None
  selector: {{- include "bayplan.selector" . | nindent 4 }}
  ports:
    - {name: routes, port: {{ .Values.http.port }}, targetPort: http, appProtocol: {{ $scheme }}}
{{- range $role, $subjects := dict "reader" .Values.http.pluginUsers "namespace-user" .Values.http.namespaceUsers }}
{{- if $subjects }}
{{- $name := print (include "bayplan.name" $) ":" $role }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "bayplan.labels" $ | nindent 4 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ quote $lease }}], verbs: [get]}
  - {apiGroups: [""], resources: [services], resourceNames: [{{ $service }}], verbs: [get]}
  - {apiGroups: [""], resources: [services/proxy], resourceNames: ["{{ $scheme }}:{{ $service }}:routes"], verbs: [get]}
  {{- if and (eq $role "reader") (eq $.Values.http.auth "token") }}
  - {apiGroups: [""], resources: [serviceaccounts/token], resourceNames: [{{ $account }}], verbs: [create]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "bayplan.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ quote $name }}}
subjects: {{- toYaml $subjects | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}
