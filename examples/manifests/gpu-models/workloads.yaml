apiVersion: v1
kind: Namespace
metadata:
  name: services
---
apiVersion: v1
kind: Namespace
metadata:
  name: notebooks
---
apiVersion: v1
kind: Namespace
metadata:
  name: vision
---
apiVersion: v1
kind: Namespace
metadata:
  name: speech
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: urgent}
value: 1000
---
# These two run already, one on each CPU node.
apiVersion: v1
kind: Pod
metadata: {name: database-1, namespace: services}
spec:
  schedulerName: bayplan
  nodeName: cpu-1
  containers:
    - {name: main, image: example.com/database, resources: {limits: {cpu: 8}}}
---
apiVersion: v1
kind: Pod
metadata: {name: database-2, namespace: services}
spec:
  schedulerName: bayplan
  nodeName: cpu-2
  containers:
    - {name: main, image: example.com/database, resources: {limits: {cpu: 8}}}
---
# All four start: with the databases they come to the guarantee of 32 CPUs.
apiVersion: apps/v1
kind: Deployment
metadata: {name: api, namespace: services}
spec:
  replicas: 4
  selector: {matchLabels: {app: api}}
  template:
    metadata: {labels: {app: api}}
    spec:
      schedulerName: bayplan
      containers:
        - {name: main, image: example.com/api, resources: {limits: {cpu: 4}}}
---
# It needs a whole CPU node. Its priority would evict a database, but services are not preemptable, so it waits.
apiVersion: batch/v1
kind: Job
metadata: {name: migrate, namespace: services}
spec:
  parallelism: 1
  completions: 1
  template:
    spec:
      schedulerName: bayplan
      restartPolicy: Never
      priorityClassName: urgent
      containers:
        - {name: main, image: example.com/migrate, resources: {limits: {cpu: 32}}}
---
# Both get an A100, though they name no model. Two more GPUs stay idle for the next notebooks, while training waits.
apiVersion: apps/v1
kind: Deployment
metadata: {name: notebook, namespace: notebooks}
spec:
  replicas: 2
  selector: {matchLabels: {app: notebook}}
  template:
    metadata: {labels: {app: notebook}}
    spec:
      schedulerName: bayplan
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      containers:
        - {name: main, image: example.com/notebook, resources: {limits: {cpu: 2, nvidia.com/gpu: 1}}}
---
# A gang on two whole nodes, which are the 16 H100 that vision is guaranteed.
apiVersion: batch/v1
kind: Job
metadata: {name: pretrain, namespace: vision}
spec:
  parallelism: 2
  completions: 2
  template:
    metadata:
      annotations:
        bayplan.io/min-members: "2"
    spec:
      schedulerName: bayplan
      restartPolicy: Never
      nodeSelector: {nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3}
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      containers:
        - {name: main, image: example.com/pretrain, resources: {limits: {cpu: 16, nvidia.com/gpu: 8}}}
---
# Any model would do, but vision is at its limit of H100. Eight run on A100, which brings it to its share of 24.
apiVersion: batch/v1
kind: Job
metadata: {name: sweep, namespace: vision}
spec:
  parallelism: 16
  completions: 16
  template:
    spec:
      schedulerName: bayplan
      restartPolicy: Never
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      containers:
        - {name: main, image: example.com/sweep, resources: {limits: {cpu: 2, nvidia.com/gpu: 1}}}
---
# Twelve run, which is the share of speech: on the other eight H100, and on four A100.
apiVersion: batch/v1
kind: Job
metadata: {name: finetune, namespace: speech}
spec:
  parallelism: 24
  completions: 24
  template:
    spec:
      schedulerName: bayplan
      restartPolicy: Never
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      containers:
        - {name: main, image: example.com/finetune, resources: {limits: {cpu: 2, nvidia.com/gpu: 1}}}
---
# It would fill both CPU nodes. Eight run, in what the services leave.
apiVersion: batch/v1
kind: Job
metadata: {name: preprocess, namespace: speech}
spec:
  parallelism: 16
  completions: 16
  template:
    spec:
      schedulerName: bayplan
      restartPolicy: Never
      containers:
        - {name: main, image: example.com/preprocess, resources: {limits: {cpu: 4}}}
