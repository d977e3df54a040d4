# Between them, the pods and nodes set every field that is read. Neighbouring fields differ, so that a wrong number shows.
- {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: low}, value: -7, preemptionPolicy: Never}
- {apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: sandbox}, handler: sandbox, overhead: {podFixed: {cpu: 250m}}}

- {apiVersion: v1, kind: Node, metadata: {name: bare}}
- apiVersion: v1
  kind: Node
  metadata: {name: full, labels: {zone: east, empty: ""}, annotations: {note: "Zürich <&> \u2028 🚢"}}
  spec:
    unschedulable: true
    podCIDR: 10.0.0.0/24
    taints: [{key: gpu, value: h100, effect: NoSchedule}, {key: spot, effect: PreferNoSchedule}]
  status:
    capacity: {cpu: "64", memory: 1Ti, example.com/gpu: "8"}
    allocatable: {cpu: 63500m, memory: 1e12, example.com/gpu: "0"}
    conditions: [{type: Ready, status: "False", reason: NotReady, message: no network, lastHeartbeatTime: "2026-01-01T00:00:00Z"}]
    images: [{names: ["app:1", "app@sha256:00"], sizeBytes: 9000000000}, {names: ["other:2"]}]

- {apiVersion: v1, kind: Pod, metadata: {name: bare}, spec: {containers: [{name: main, image: pause}]}}

# Empty is not the same as missing in these.
- apiVersion: v1
  kind: Pod
  metadata: {name: empty}
  spec:
    containers: [{name: main, image: pause, resources: {}}]
    hostUsers: false
    affinity:
      nodeAffinity: {}
      podAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          - {topologyKey: zone, labelSelector: {}, namespaceSelector: {}}
          - {topologyKey: rack}
    tolerations: [{operator: Exists}]
    volumes:
      - name: scratch
        ephemeral:
          volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], storageClassName: "", resources: {requests: {storage: 1}}}}
  status:
    startTime: "1970-01-01T00:00:00Z"
    containerStatuses: [{name: main, resources: {}}]

- apiVersion: v1
  kind: Pod
  metadata: {name: gated}
  spec:
    containers: [{name: main, image: pause, ports: [{containerPort: 53, protocol: SCTP}]}]
    schedulingGates: [{name: example.com/first}, {name: example.com/second}]
    hostNetwork: true
  status: {nominatedNodeName: full}

- apiVersion: v1
  kind: Pod
  metadata:
    name: full
    labels: {app: web, tier: front, tenant: blue}
    annotations: {bayplan.io/min-members: "3"}
    finalizers: [example.com/keep, example.com/count]
    ownerReferences:
      - {apiVersion: apps/v1, kind: ReplicaSet, name: web-1, uid: first, controller: true}
      - {apiVersion: v1, kind: Pod, name: driver, uid: second, blockOwnerDeletion: true}
  spec:
    nodeName: full
    schedulerName: bayplan
    priorityClassName: low
    runtimeClassName: sandbox
    activeDeadlineSeconds: 3600
    terminationGracePeriodSeconds: 45
    hostUsers: true
    nodeSelector: {zone: east, disk: ssd}
    resources: {requests: {cpu: "3", memory: 2Gi}, limits: {cpu: "4", memory: 3Gi}}
    resourceClaims: [{name: shared, resourceClaimName: gpu-0}, {name: own, resourceClaimTemplateName: one-gpu}]
    initContainers:
      - {name: sidecar, image: "proxy:3", restartPolicy: Always, resources: {requests: {cpu: 0.1}}}
    containers:
      - name: main
        image: "app:1"
        env: [{name: UNREAD, value: text}]
        resources: {requests: {cpu: 500m, memory: 1Gi}, limits: {cpu: "2", example.com/gpu: "1"}}
        ports: [{name: dns, containerPort: 5353, hostPort: 53, hostIP: 10.0.0.1, protocol: UDP}, {containerPort: 80}]
        restartPolicy: Never
        restartPolicyRules: [{action: Restart, exitCodes: {operator: In, values: [42]}}]
        volumeMounts: [{name: claim, mountPath: /data}]
    tolerations:
      - {key: gpu, operator: Equal, value: h100, effect: NoSchedule}
      - {key: gone, operator: Exists, effect: NoExecute, tolerationSeconds: 5}
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
            - matchExpressions: [{key: zone, operator: In, values: [east, west]}, {key: cores, operator: Gt, values: ["8"]}]
              matchFields: [{key: metadata.name, operator: NotIn, values: [bare]}]
        preferredDuringSchedulingIgnoredDuringExecution:
          - {weight: 11, preference: {matchExpressions: [{key: spot, operator: DoesNotExist}]}}
      podAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          - labelSelector: {matchLabels: {role: cache}, matchExpressions: [{key: shard, operator: Exists}]}
            namespaces: [shop, shared]
            namespaceSelector: {matchLabels: {team: a}}
            topologyKey: zone
            matchLabelKeys: [tier]
            mismatchLabelKeys: [tenant]
      podAntiAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
          - {weight: 22, podAffinityTerm: {topologyKey: host, labelSelector: {matchLabels: {app: web}}}}
    topologySpreadConstraints:
      - maxSkew: 2
        topologyKey: zone
        whenUnsatisfiable: DoNotSchedule
        labelSelector: {matchLabels: {app: web}}
        minDomains: 3
        nodeAffinityPolicy: Ignore
        nodeTaintsPolicy: Honor
        matchLabelKeys: [tier]
    volumes:
      - {name: unread, emptyDir: {}}
      - {name: claim, persistentVolumeClaim: {claimName: data, readOnly: true}}
      - name: scratch
        ephemeral:
          volumeClaimTemplate:
            metadata: {labels: {kind: scratch}}
            spec:
              accessModes: [ReadWriteOnce, ReadOnlyMany]
              selector: {matchLabels: {speed: fast}}
              resources: {requests: {storage: 10Gi}, limits: {storage: 20Gi}}
              storageClassName: local
              volumeName: disk-1
              volumeMode: Block
              volumeAttributesClassName: gold
      - {name: aws, awsElasticBlockStore: {volumeID: vol-1, fsType: xfs, readOnly: true}}
      - {name: azure, azureDisk: {diskName: disk, diskURI: "https://example.com/disk.vhd", readOnly: true}}
      - {name: cinder, cinder: {volumeID: cinder-1, fsType: xfs, readOnly: true}}
      - {name: gce, gcePersistentDisk: {pdName: pd-1, fsType: xfs, readOnly: true}}
      - {name: iscsi, iscsi: {targetPortal: "10.0.0.2:3260", iqn: "iqn.2001-04.com.example:disk", lun: 0, readOnly: true}}
      - {name: portworx, portworxVolume: {volumeID: px-1, fsType: xfs, readOnly: true}}
      - {name: rbd, rbd: {monitors: ["10.0.0.3:6789", "10.0.0.4:6789"], image: rbd-1, pool: kube, readOnly: true}}
      - {name: vsphere, vsphereVolume: {volumePath: "[store] disk.vmdk", fsType: xfs}}
  status:
    phase: Running
    reason: Resizing
    message: a resize is under way
    startTime: "2026-01-02T03:04:05Z"
    conditions: [{type: PodResizePending, status: "True", reason: Infeasible, message: too large}]
    initContainerStatuses: [{name: sidecar, allocatedResources: {cpu: 50m}}]
    containerStatuses:
      - {name: main, allocatedResources: {cpu: 400m}, resources: {requests: {cpu: 300m}, limits: {cpu: "1"}}}
    resourceClaimStatuses: [{name: own, resourceClaimName: full-own-x}]
    extendedResourceClaimStatus:
      resourceClaimName: full-extended
      requestMappings: [{containerName: main, resourceName: example.com/gpu, requestName: first}]
