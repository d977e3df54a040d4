# What Bayplan may need beyond the role of Volcano's scheduler, when it runs in that one's Deployment. The log names each
# right that is missing. If Volcano's release or namespace has another name, change the subject.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: bayplan-beside-volcano-scheduler
rules:
  # For Kubernetes' own, coscheduling's and KAI's groups, where those are installed.
  - {apiGroups: [scheduling.k8s.io, scheduling.x-k8s.io, scheduling.run.ai], resources: [podgroups], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [compositepodgroups], verbs: [list, watch]}
  # Volcano's groups need this only where their definition has a status subresource.
  - {apiGroups: [scheduling.k8s.io, scheduling.volcano.sh], resources: [podgroups/status], verbs: [patch]}
  # To delete the claim that a failed bind has left for a pod's extended resources.
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [delete]}
  # To check visitors' tokens, where the page and the metrics are served off loopback. Nothing is stored.
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: bayplan-beside-volcano-scheduler
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: bayplan-beside-volcano-scheduler}
subjects:
  - {kind: ServiceAccount, name: volcano-scheduler, namespace: volcano-system}
