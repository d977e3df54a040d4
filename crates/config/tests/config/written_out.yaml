# Every setting at its default, with the empty values that Go writes.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
parallelism: 16
percentageOfNodesToScore: 0
podInitialBackoffSeconds: 1
podMaxBackoffSeconds: 10
enableProfiling: true
enableContentionProfiling: true
clientConnection:
  kubeconfig: ""
  qps: 50
  burst: 100
  contentType: application/vnd.kubernetes.protobuf
  acceptContentTypes: ""
leaderElection:
  leaderElect: true
  resourceLock: leases
  resourceNamespace: kube-system
  resourceName: kube-scheduler
  leaseDuration: 15s
  renewDeadline: 10s
  retryPeriod: 2s
profiles:
  - schedulerName: default-scheduler
    plugins:
      filter: {}
      score: {}
      bind: null
      multiPoint:
        enabled:
          - { name: SchedulingGates, weight: 0 }
          - { name: PrioritySort, weight: 0 }
          - { name: NodeUnschedulable, weight: 0 }
          - { name: NodeName, weight: 0 }
          - { name: TaintToleration, weight: 3 }
          - { name: NodeAffinity, weight: 2 }
          - { name: NodePorts, weight: 0 }
          - { name: NodeResourcesFit, weight: 1 }
          - { name: VolumeRestrictions, weight: 0 }
          - { name: NodeVolumeLimits, weight: 0 }
          - { name: VolumeBinding, weight: 0 }
          - { name: VolumeZone, weight: 0 }
          - { name: PodTopologySpread, weight: 2 }
          - { name: InterPodAffinity, weight: 2 }
          - { name: DynamicResources, weight: 0 }
          - { name: DefaultPreemption, weight: 0 }
          - { name: NodeResourcesBalancedAllocation, weight: 1 }
          - { name: ImageLocality, weight: 1 }
          - { name: DefaultBinder, weight: 0 }
    pluginConfig:
      - name: NodeResourcesFit
        args:
          apiVersion: kubescheduler.config.k8s.io/v1
          kind: NodeResourcesFitArgs
          scoringStrategy:
            type: LeastAllocated
            resources: [{ name: cpu, weight: 1 }, { name: memory, weight: 1 }]
      - name: NodeResourcesBalancedAllocation
        args: { resources: [{ name: cpu, weight: 1 }, { name: memory, weight: 1 }] }
      - name: NodeAffinity
        args: { kind: NodeAffinityArgs, addedAffinity: null }
      - name: InterPodAffinity
        args: { hardPodAffinityWeight: 1, ignorePreferredTermsOfExistingPods: false }
      - name: PodTopologySpread
        args: { defaultingType: System }
      - name: DefaultPreemption
        args: { minCandidateNodesPercentage: 10, minCandidateNodesAbsolute: 100 }
      - name: VolumeBinding
        args: { bindTimeoutSeconds: 600 }
      - name: DynamicResources
        args: { filterTimeout: 10s }
