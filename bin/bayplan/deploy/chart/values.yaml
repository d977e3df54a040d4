# docs/operations.md is the manual. A change to `config` or `brakes` is reloaded, and restarts nothing.

image:
  # Required. No image is published: build bin/bayplan/deploy/Dockerfile and push it to a registry of yours.
  repository: ""
  # Default: the chart's appVersion.
  tag: ""
  # "sha256:…". It wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

scheduler:
  # The pods with one of these as spec.schedulerName are Bayplan's.
  names: [bayplan]
  # Use only nodes that have one of these labels, each as "key=value". Default: all nodes.
  nodeSelector: []
  # Names the Lease, and the ConfigMaps LEASE-config and LEASE-fairness. Default: the first of the names.
  lease: ""
  # text or json.
  logFormat: json
  # More flags for `bayplan run`.
  extraArgs: []

# Decide and report, but change nothing: one replica of ordinary priority, with read-only rights, no admission policy
# and no alerts. Set scheduler.names to those of the scheduler to compare with.
shadow: false

# One leads, and the others stand by.
replicas: 2

# Configuration files by name: native TOML, or a file of YuniKorn, Volcano or kube-scheduler. For example,
# `--set-file config.main=queues.yaml`. To add or remove a name changes the flags, and so replaces the pods.
config:
  main: ""

# These become a file of their own, so leave [brakes] out of `config`.
brakes:
  # on, dry-run or off.
  evictions: "on"
  # 0 is no limit.
  evictionsPerMinute: 600
  # Whether room is held for waiting work.
  holds: true
  # Nothing starts in or below these queues.
  pausedQueues: []

http:
  # On a cluster whose pods have IPv6 addresses, "::".
  address: 0.0.0.0
  port: 9080
  # token: all routes but the probes need a Kubernetes token. none: whoever reaches the port sees every team's work.
  auth: token
  # Serve /metrics with no token.
  openMetrics: false
  # A Secret of type kubernetes.io/tls. Without one, a replica that asks for tokens signs a certificate itself.
  tlsSecret: ""
  # RBAC subjects who may read the guarded routes, such as {kind: Group, name: sre}.
  readers: []
  # RBAC subjects who may use `kubectl bayplan`.
  pluginUsers: []
  # RBAC subjects who may use it with a token of their own, and so see only the jobs of their own namespaces.
  namespaceUsers: []

rbac:
  # More rules for the daemon's ClusterRole, for what plugins of your own watch. A shadow keeps only their reading verbs.
  extraRules: []

# Has the API server serve the Lease's renewals apart from all other requests, as it does kube-scheduler's.
flowSchema:
  enabled: true

admission:
  # Keeps the user annotation and the recorded queue honest. It covers the whole cluster, so one release needs it.
  identity:
    enabled: true
    # [Warn, Audit] shows what it would refuse.
    actions: [Deny]
    # Writes the creator's name and groups on new pods and pod templates that have none, outside kube-system. The cluster
    # must serve MutatingAdmissionPolicy.
    write: false
    # More kinds that hold pod templates. In a path, one "[]" stands for a list's items or one "*" for a map's values.
    #   - {group: batch.volcano.sh, resource: jobs, templates: ["spec.tasks[].template"]}
    #   - {group: kubeflow.org, resource: pytorchjobs, templates: ["spec.pytorchReplicaSpecs.*.template"]}
    extraWorkloads: []
    # More users who may copy anyone's identity. List every kind that they copy it from above.
    #   - system:serviceaccount:volcano-system:volcano-controllers
    extraControllers: []
  # Gives the new pods of namespaces labelled bayplan.io/scheduler=NAME that scheduler name, unless they chose another
  # than default-scheduler. The cluster must serve MutatingAdmissionPolicy.
  schedulerName:
    enabled: false

monitoring:
  # These two need the Prometheus Operator. `labels` are those by which your Prometheus selects them.
  serviceMonitor:
    enabled: false
    labels: {}
    interval: 30s
    # How Prometheus verifies the certificate of http.tlsSecret, as the operator's tlsConfig. A self-signed one is not verified.
    tlsConfig: {}
  alerts:
    enabled: false
    labels: {}
    # Names of alerts to leave out.
    disabled: []
    # Where your copy of docs/operations.md is. Each alert then links to its section.
    manualUrl: ""
  # A ConfigMap for Grafana's sidecar. The dashboard shows any release, so one needs it.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"

# Bayplan's own pods.
pod:
  # They must start while Bayplan is down, so this may not be one of scheduler.names.
  schedulerName: default-scheduler
  # Some providers admit this class outside kube-system only where a ResourceQuota allows it.
  priorityClassName: system-cluster-critical
  # No limits: one on CPU delays the Lease's renewal, and one on memory would kill the standby along with the leader.
  resources:
    requests:
      cpu: 500m
      memory: 512Mi
  # Where the platform assigns ids, set these three to null.
  securityContext:
    runAsUser: 65532
    runAsGroup: 65532
    fsGroup: 65532
  nodeSelector:
    kubernetes.io/os: linux
  tolerations: []
  affinity: {}
  labels: {}
  annotations: {}
  env: []
  volumes: []
  volumeMounts: []
