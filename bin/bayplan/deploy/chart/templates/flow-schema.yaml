{{- if and .Values.flowSchema.enabled (not .Values.shadow) -}}
{{- $name := include "bayplan.name" . -}}

# Otherwise a renewal would queue in the API server with the daemon's own binds, and ten seconds without one end the leader.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: {{ $name }}-leader-election
  labels: {{- include "bayplan.labels" . | nindent 4 }}
spec:
  priorityLevelConfiguration: {name: leader-election}
  # As Kubernetes' own, for the Leases of the accounts in kube-system.
  matchingPrecedence: 200
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}
      resourceRules:
        # The Lease of a scheduler that it replaces is in another namespace.
        - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update], namespaces: ["*"]}
{{- end }}
