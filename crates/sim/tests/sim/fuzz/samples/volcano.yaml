kind: ConfigMap
metadata: {name: volcano-scheduler-configmap}
data:
  volcano-scheduler.conf: |
    actions: "enqueue, allocate, preempt, reclaim, backfill"
    tiers:
    - plugins:
      - name: priority
      - name: gang
        enablePreemptable: false
      - name: sla
        arguments: {sla-waiting-time: 1h2m3s}
    - plugins:
      - name: proportion
      - name: nodeorder
        arguments: {mostrequested.weight: 4, podaffinity.weight: "0"}
      - name: binpack
        arguments:
          binpack.weight: 10
          binpack.cpu: 5
          binpack.resources: nvidia.com/gpu, example.com/fpga
          binpack.resources.nvidia.com/gpu: 200
