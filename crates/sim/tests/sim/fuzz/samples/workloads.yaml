kind: Node
metadata: {name: a, labels: {zone: east, cores: "8"}, creationTimestamp: "2026-01-01T00:00:00Z"}
spec: {taints: [{key: spot, value: "yes", effect: PreferNoSchedule}]}
status: {capacity: {cpu: 8}, images: [{names: ["app:1"], sizeBytes: 500000000}]}
---
kind: PriorityClass
metadata: {name: high}
value: 1000
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: research}
spec: {weight: 2, priority: 1, capability: {cpu: 6}, guarantee: {resource: {cpu: 1}}}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata: {name: train, creationTimestamp: "2026-01-01T00:01:00Z"}
spec: {minMember: 2, queue: research, minResources: {cpu: 4}}
---
kind: Job
metadata: {name: train, creationTimestamp: "2026-01-01T00:02:00Z"}
spec:
  parallelism: 2
  completions: 4
  template:
    metadata: {annotations: {scheduling.k8s.io/group-name: train, bayplan.io/runtime: "10m"}}
    spec:
      priorityClassName: high
      activeDeadlineSeconds: 900
      containers: [{image: "app:1", resources: {limits: {cpu: 2}}}]
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms: [{matchExpressions: [{key: cores, operator: Gt, values: ["4"]}]}]
---
kind: StatefulSet
metadata: {name: db, creationTimestamp: "2026-01-01T00:00:30Z"}
spec:
  replicas: 2
  ordinals: {start: 1}
  selector: &own {matchExpressions: [{key: app, operator: In, values: [db]}]}
  template:
    metadata: {labels: {app: db}, annotations: {bayplan.io/max-runtime: "1h"}}
    spec:
      containers: [{resources: {limits: {cpu: 3}}}]
      topologySpreadConstraints:
        - {maxSkew: 2, minDomains: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, labelSelector: *own}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - {weight: 10, podAffinityTerm: {topologyKey: zone, labelSelector: *own, matchLabelKeys: [tier]}}
---
kind: DaemonSet
metadata: {name: agent}
spec:
  template:
    spec: {hostNetwork: true, tolerations: [{operator: Exists}], containers: [{ports: [{containerPort: 80}]}]}
---
kind: PodDisruptionBudget
metadata: {name: db}
spec: {minAvailable: "50%", selector: {matchLabels: {app: db}}}
