kind: Node
metadata: {name: a, labels: {pool: edge}}
status: {capacity: {cpu: 4, memory: 8Gi}}
---
kind: Node
metadata: {name: b}
status: {capacity: {cpu: 4, memory: 8Gi, nvidia.com/gpu: 1}}
---
kind: Deployment
metadata: {name: web, namespace: vision}
spec:
  replicas: 3
  template:
    metadata: {labels: {app: web, bayplan.io/queue: research.vision}}
    spec:
      containers: [{resources: {limits: {cpu: 1500m}}}]
---
kind: Pod
metadata: {name: lone}
spec: {priority: 5, containers: [{resources: {limits: {cpu: 2, nvidia.com/gpu: 1}}}]}
