{{- $name := include "bayplan.name" . }}
{{- $lease := include "bayplan.lease" . }}
{{- $names := include "bayplan.answersTo" . | splitList " " }}
{{- $writes := not .Values.shadow -}}

apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "bayplan.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "bayplan.labels" . | nindent 4 }}
rules:
  # Extenders are sent whole objects, which are read one at a time. So is a Job's pod that changes while it is evicted.
  - {apiGroups: [""], resources: [pods, nodes], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [namespaces, services, replicationcontrollers], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [replicasets, statefulsets], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [""], resources: [persistentvolumes, persistentvolumeclaims], verbs: [get, list, watch]}
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments]
    verbs: [list, watch]
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses, resourceslices, devicetaintrules], verbs: [list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get, list, watch]}
  - {apiGroups: [scheduling.volcano.sh], resources: [queues, podgroups], verbs: [list, watch]}
  # Volcano's and KAI's groups name these. They are read only where those are served.
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io, scheduling.x-k8s.io, scheduling.run.ai], resources: [podgroups], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [compositepodgroups], verbs: [list, watch]}
  - {apiGroups: [topology.volcano.sh], resources: [hypernodes], verbs: [list, watch]}
  # Operators' objects say which of their pods are a gang.
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [list, watch]}
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [list, watch]}
  - {apiGroups: [ray.io], resources: [rayclusters], verbs: [list, watch]}
  - {apiGroups: [kubeflow.org], resources: [pytorchjobs, mpijobs], verbs: [list, watch]}
  {{- if eq .Values.http.auth "token" }}
  # Questions about a caller's token. Nothing is stored.
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  {{- end }}
  {{- if $writes }}
  - {apiGroups: [""], resources: [pods/binding], verbs: [create]}
  # This also removes a Job's finalizer from a victim, so that the Job counts no failure.
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
  - {apiGroups: [""], resources: [persistentvolumes, persistentvolumeclaims], verbs: [patch]}
  # From Kubernetes 1.36, writing an allocation takes the right to `binding` as well.
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims, resourceclaims/status, resourceclaims/binding], verbs: [patch]}
  # The scheduler makes the claim for a pod's extended resources, and deletes one that a failed bind has left.
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [create, delete]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups, podgroups/status], verbs: [patch]}
  - {apiGroups: [scheduling.k8s.io], resources: [podgroups/status], verbs: [patch]}
  {{- if has "volcano" $names }}
  - {apiGroups: [scheduling.volcano.sh], resources: [queues/status], verbs: [patch]}
  # To create the Queues root and default, and to remove Volcano's scheduling gate.
  - {apiGroups: [scheduling.volcano.sh], resources: [queues], verbs: [create]}
  - {apiGroups: [""], resources: [pods], verbs: [patch]}
  {{- end }}
  {{- range $scheduler, $replaced := dict "default-scheduler" "kube-scheduler" "volcano" "volcano" }}
  {{- if has $scheduler $names }}
  # That scheduler's own Lease. Its namespace may not exist, so a Role there cannot grant this.
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ $replaced }}], verbs: [get, create, update]}
  {{- end }}
  {{- end }}
  # No such resource is served. The admission policy of any release asks for this right before a pod's queue is recorded.
  - {apiGroups: [bayplan.io], resources: [charges], verbs: [record]}
  {{- end }}
  {{- range $rule := .Values.rbac.extraRules }}
  {{- $verbs := list }}
  {{- range $rule.verbs }}
  {{- if or $writes (has . (list "get" "list" "watch")) }}{{ $verbs = append $verbs . }}{{ end }}
  {{- end }}
  {{- with $verbs }}
  - {{ merge (dict "verbs" .) $rule | toJson }}
  {{- end }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- include "bayplan.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "bayplan.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ $lease }}-fairness{{ if $writes }}, {{ $lease }}-config{{ end }}]
    verbs: [get{{ if $writes }}, patch{{ end }}]
  {{- if $writes }}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ quote $lease }}], verbs: [get, create, update]}
  # RBAC cannot limit a ConfigMap's `create` to a name.
  - {apiGroups: [""], resources: [configmaps], verbs: [create]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "bayplan.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}
