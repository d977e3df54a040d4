apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
parallelism: 1
podMaxBackoffSeconds: 10
clientConnection: {qps: 2.5, burst: 100}
leaderElection: {leaderElect: true, leaseDuration: 15s}
profiles:
  - schedulerName: packing
    percentageOfNodesToScore: 50
    plugins:
      multiPoint: &a {disabled: [{name: ImageLocality}]}
      score: {<<: *a, enabled: [{name: NodeAffinity, weight: 5}]}
    pluginConfig:
      - name: NodeResourcesFit
        args:
          scoringStrategy:
            type: RequestedToCapacityRatio
            requestedToCapacityRatio: {shape: [{utilization: 0, score: 0}, {utilization: 100, score: 10}]}
      - name: NodeAffinity
        args:
          addedAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: NotIn, values: [spot]}]}]
      - name: PodTopologySpread
        args:
          defaultingType: List
          defaultConstraints: [{maxSkew: 1, topologyKey: pool, whenUnsatisfiable: ScheduleAnyway}]
extenders:
  - urlPrefix: "https://127.0.0.1:1/scheduler"
    prioritizeVerb: prioritize
    weight: 1
    httpTimeout: 5s
    tlsConfig: {caData: "UEVN", serverName: extender}
    managedResources: [{name: example.com/fpga, ignoredByScheduler: true}]
