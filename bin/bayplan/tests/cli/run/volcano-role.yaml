# The verbs that Volcano's chart gives its scheduler, on the resources that Bayplan has a use for.
- {apiGroups: [""], resources: [events], verbs: [create, list, watch, update, patch]}
- {apiGroups: [""], resources: [pods], verbs: [get, list, watch, patch, delete]}
- {apiGroups: [""], resources: [pods/status], verbs: [update]}
- {apiGroups: [""], resources: [pods/binding], verbs: [create]}
- {apiGroups: [""], resources: [persistentvolumes, persistentvolumeclaims], verbs: [list, watch, update]}
- {apiGroups: [""], resources: [namespaces, services, replicationcontrollers], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, update, patch]}
- {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, delete, update]}
- {apiGroups: [apps], resources: [daemonsets, replicasets, statefulsets], verbs: [get, list, watch]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update, watch]}
- {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [get, list, watch]}
- {apiGroups: [scheduling.volcano.sh], resources: [queues], verbs: [get, list, watch, create, delete, update]}
- {apiGroups: [scheduling.volcano.sh], resources: [queues/status], verbs: [update]}
- {apiGroups: [scheduling.volcano.sh], resources: [podgroups], verbs: [list, watch, update]}
- apiGroups: [storage.k8s.io]
  resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments]
  verbs: [list, watch]
- {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get, list, watch, create, update, patch]}
- {apiGroups: [resource.k8s.io], resources: [resourceclaims/status], verbs: [update]}
- {apiGroups: [resource.k8s.io], resources: [resourceclaims/binding], verbs: [update, patch]}
- {apiGroups: [resource.k8s.io], resources: [deviceclasses, resourceslices], verbs: [get, list, watch, create]}
- {apiGroups: [resource.k8s.io], resources: [devicetaintrules], verbs: [get, list, watch]}
