# What Bayplan needs beyond Kubernetes' own roles for system:kube-scheduler, when it runs as static-pod.yaml. With those,
# it has the rights that the chart gives. The chart's templates/rbac.yaml says what each is for.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: bayplan-as-kube-scheduler
rules:
  # The built-in role has some of these only in newer releases, or while a feature gate is on.
  - {apiGroups: [storage.k8s.io], resources: [volumeattachments], verbs: [list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses, resourceslices, devicetaintrules], verbs: [list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get, list, watch, create, delete]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims, resourceclaims/status, resourceclaims/binding], verbs: [patch]}
  # Gangs, queues and topology, where their kinds are served.
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses, compositepodgroups], verbs: [list, watch]}
  - apiGroups: [scheduling.k8s.io, scheduling.x-k8s.io, scheduling.run.ai, scheduling.volcano.sh]
    resources: [podgroups]
    verbs: [list, watch]
  - {apiGroups: [scheduling.k8s.io, scheduling.volcano.sh], resources: [podgroups/status], verbs: [patch]}
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups], verbs: [patch]}
  - {apiGroups: [scheduling.volcano.sh], resources: [queues], verbs: [list, watch]}
  - {apiGroups: [topology.volcano.sh], resources: [hypernodes], verbs: [list, watch]}
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [list, watch]}
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [list, watch]}
  - {apiGroups: [ray.io], resources: [rayclusters], verbs: [list, watch]}
  - {apiGroups: [kubeflow.org], resources: [pytorchjobs, mpijobs], verbs: [list, watch]}
  # Where a release of the chart has installed its admission policy, that refuses a bind without this.
  - {apiGroups: [bayplan.io], resources: [charges], verbs: [record]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: bayplan-as-kube-scheduler
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: bayplan-as-kube-scheduler}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: "system:kube-scheduler"}
---
# For the last good configuration and the fairness history.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: bayplan-as-kube-scheduler
  namespace: kube-system
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kube-scheduler-config, kube-scheduler-fairness]
    verbs: [get, patch]
  # RBAC cannot limit a ConfigMap's `create` to a name.
  - {apiGroups: [""], resources: [configmaps], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: bayplan-as-kube-scheduler
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: bayplan-as-kube-scheduler}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: "system:kube-scheduler"}
