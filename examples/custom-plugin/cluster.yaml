apiVersion: v1
kind: Node
metadata: {name: l4, labels: {nvidia.com/gpu.memory: "23034"}}
status: {capacity: {cpu: 64, memory: 256Gi, nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: h100, labels: {nvidia.com/gpu.memory: "81559"}}
status: {capacity: {cpu: 16, memory: 64Gi, nvidia.com/gpu: 2}}
---
# Without the plugin it would go to l4, which has more to spare.
apiVersion: v1
kind: Pod
metadata: {name: chat, annotations: {example.com/gpu-memory-mib: "40000"}}
spec:
  containers:
    - {name: main, image: chat, resources: {limits: {cpu: 4, memory: 16Gi, nvidia.com/gpu: 1}}}
---
# It would fit on h100 but for the reserved 512 MiB.
apiVersion: v1
kind: Pod
metadata: {name: giant, annotations: {example.com/gpu-memory-mib: "81500"}}
spec:
  containers:
    - {name: main, image: giant, resources: {limits: {cpu: 4, memory: 16Gi, nvidia.com/gpu: 1}}}
