# No workload tolerates these, so they raise nobody's share.
apiVersion: v1
kind: Node
metadata: {name: control-1, labels: {node-role.kubernetes.io/control-plane: ""}}
spec: {taints: [{key: node-role.kubernetes.io/control-plane, effect: NoSchedule}]}
status: {capacity: {cpu: 16, memory: 64Gi}}
---
apiVersion: v1
kind: Node
metadata: {name: control-2, labels: {node-role.kubernetes.io/control-plane: ""}}
spec: {taints: [{key: node-role.kubernetes.io/control-plane, effect: NoSchedule}]}
status: {capacity: {cpu: 16, memory: 64Gi}}
---
apiVersion: v1
kind: Node
metadata: {name: control-3, labels: {node-role.kubernetes.io/control-plane: ""}}
spec: {taints: [{key: node-role.kubernetes.io/control-plane, effect: NoSchedule}]}
status: {capacity: {cpu: 16, memory: 64Gi}}
---
# The only 64 CPUs that pods without a GPU can use.
apiVersion: v1
kind: Node
metadata: {name: cpu-1}
status: {capacity: {cpu: 32, memory: 128Gi}}
---
apiVersion: v1
kind: Node
metadata: {name: cpu-2}
status: {capacity: {cpu: 32, memory: 128Gi}}
---
# 24 H100.
apiVersion: v1
kind: Node
metadata: {name: h100-1, labels: {nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3}}
spec: {taints: [{key: nvidia.com/gpu, effect: NoSchedule}]}
status: {capacity: {cpu: 96, memory: 1Ti, nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: h100-2, labels: {nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3}}
spec: {taints: [{key: nvidia.com/gpu, effect: NoSchedule}]}
status: {capacity: {cpu: 96, memory: 1Ti, nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: h100-3, labels: {nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3}}
spec: {taints: [{key: nvidia.com/gpu, effect: NoSchedule}]}
status: {capacity: {cpu: 96, memory: 1Ti, nvidia.com/gpu: 8}}
---
# 16 A100.
apiVersion: v1
kind: Node
metadata: {name: a100-1, labels: {nvidia.com/gpu.product: NVIDIA-A100-SXM4-80GB}}
spec: {taints: [{key: nvidia.com/gpu, effect: NoSchedule}]}
status: {capacity: {cpu: 96, memory: 1Ti, nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: a100-2, labels: {nvidia.com/gpu.product: NVIDIA-A100-SXM4-80GB}}
spec: {taints: [{key: nvidia.com/gpu, effect: NoSchedule}]}
status: {capacity: {cpu: 96, memory: 1Ti, nvidia.com/gpu: 8}}
