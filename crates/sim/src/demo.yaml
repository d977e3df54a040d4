# Two CPU nodes and two GPU nodes, in two zones. A taint keeps the GPU nodes for GPU work.
apiVersion: v1
kind: NodeList
items:
  - metadata: {name: cpu-a, labels: {topology.kubernetes.io/zone: a}}
    status: &cpu {capacity: {cpu: 16, memory: 64Gi}}
  - metadata: {name: cpu-b, labels: {topology.kubernetes.io/zone: b}}
    status: *cpu
  - metadata: {name: gpu-a, labels: {topology.kubernetes.io/zone: a}}
    spec: &tainted {taints: [{key: nvidia.com/gpu, effect: NoSchedule}]}
    status: &gpu {capacity: {cpu: 32, memory: 256Gi, nvidia.com/gpu: 4}}
  - metadata: {name: gpu-b, labels: {topology.kubernetes.io/zone: b}}
    spec: *tainted
    status: *gpu
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: production}
value: 1000
---
# Two experiments already hold six of the eight GPUs.
apiVersion: v1
kind: PodList
items:
  - metadata: {name: notebook, namespace: research}
    spec:
      nodeName: gpu-a
      containers:
        - {name: main, image: notebook, resources: {limits: {cpu: 4, memory: 32Gi, nvidia.com/gpu: 2}}}
  - metadata: {name: sweep, namespace: research}
    spec:
      nodeName: gpu-b
      priority: 10
      containers:
        - {name: main, image: trainer, resources: {limits: {cpu: 16, memory: 128Gi, nvidia.com/gpu: 4}}}
---
# Needs a whole GPU node, so it evicts the pod that matters least.
apiVersion: apps/v1
kind: Deployment
metadata: {name: inference, namespace: shop}
spec:
  selector: {matchLabels: {app: inference}}
  template:
    metadata: {labels: {app: inference}}
    spec:
      priorityClassName: production
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      containers:
        - {name: main, image: model-server, resources: {limits: {cpu: 16, memory: 96Gi, nvidia.com/gpu: 4}}}
---
# Spread evenly over the zones, and kept off the GPU nodes by their taint.
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  replicas: 6
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {app: web}}
      containers:
        - {name: main, image: web, resources: {requests: {cpu: 2, memory: 4Gi}}}
---
# Never two on one node.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: cache, namespace: shop}
spec:
  replicas: 2
  selector: {matchLabels: {app: cache}}
  template:
    metadata: {labels: {app: cache}}
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: cache}}}
      containers:
        - {name: main, image: cache, resources: {requests: {cpu: 4, memory: 24Gi}}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: logs, namespace: kube-system}
spec:
  selector: {matchLabels: {app: logs}}
  template:
    metadata: {labels: {app: logs}}
    spec:
      priorityClassName: system-node-critical
      tolerations: [{operator: Exists}]
      containers:
        - {name: main, image: log-agent, resources: {requests: {cpu: 250m, memory: 256Mi}}}
---
# A gang starts whole or not at all. Two of its three pods would fit, so none takes room.
apiVersion: batch/v1
kind: Job
metadata: {name: prepare, namespace: research}
spec:
  parallelism: 3
  template:
    metadata: {annotations: {bayplan.io/min-members: "3"}}
    spec:
      restartPolicy: Never
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      containers:
        - {name: main, image: loader, resources: {requests: {cpu: 14, memory: 16Gi}}}
---
# No GPU is left, its team has its share, and it outranks nobody, so it waits.
apiVersion: batch/v1
kind: Job
metadata: {name: finetune, namespace: research}
spec:
  template:
    spec:
      restartPolicy: Never
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      containers:
        - {name: main, image: trainer, resources: {limits: {cpu: 8, memory: 64Gi, nvidia.com/gpu: 2}}}
---
# The nodes have room for all three, but the team's quota has room for two.
apiVersion: batch/v1
kind: Job
metadata: {name: tests, namespace: sandbox}
spec:
  parallelism: 3
  template:
    spec:
      restartPolicy: Never
      containers:
        - {name: main, image: tests, resources: {requests: {cpu: 2, memory: 2Gi}}}
