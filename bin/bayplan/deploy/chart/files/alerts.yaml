# A Prometheus rule file, usable as it is for a job named bayplan. The chart puts in each release's own job.
# Each alert has a section of its name in docs/operations.md, and tests in bin/bayplan/tests/chart/alerts.yaml.
groups:
  - name: bayplan
    rules:
      - alert: BayplanDown
        expr: absent(bayplan_build_info{job="bayplan"})
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No replica of {{ $labels.job }} can be scraped, so its pods may not be scheduled.

      - alert: BayplanNotDeciding
        expr: max by (job) (bayplan_deciding{job="bayplan"}) == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} runs, but no replica schedules."

      - alert: BayplanAccountingMismatch
        expr: min by (job) (bayplan_health_check_successful{job="bayplan"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A recount in {{ $labels.job }} differs from its running totals, so nodes or queues may be overfilled.

      - alert: BayplanSchedulerConflict
        # It decides again after a quiet spell, until the other binds more pods.
        expr: max by (job) (max_over_time(bayplan_scheduler_conflict{job="bayplan"}[10m])) == 1
        labels: {severity: warning}
        annotations:
          summary: Something else binds the pods that wait for {{ $labels.job }}, which stands by meanwhile.

      - alert: BayplanNodeOverfilled
        # A kubelet rejects the last pod within seconds, which a gauge alone would miss.
        expr: >-
          max by (job) (bayplan_nodes_overfilled{job="bayplan"}) > 0
          or max by (job) (increase(bayplan_node_overfills_total{job="bayplan"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Another scheduler has overfilled a node of {{ $labels.job }}.

      - alert: BayplanNoStandby
        expr: count by (job) (bayplan_build_info{job="bayplan"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} is down to one replica."

      - alert: BayplanLeaderFlapping
        # A rolling upgrade makes up to three changes.
        expr: sum by (job) (changes(leader_election_master_status{job="bayplan"}[30m])) > 6
        labels: {severity: warning}
        annotations:
          summary: The replicas of {{ $labels.job }} keep losing the Lease.

      - alert: BayplanWatchStale
        expr: max by (job, resource) (bayplan_watch_stale{job="bayplan"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A replica of {{ $labels.job }} has no current view of {{ $labels.resource }}.

      - alert: BayplanRequestsFailing
        expr: >-
          sum by (job) (rate(rest_client_requests_total{job="bayplan", code=~"5..|429|<error>"}[5m]))
          / sum by (job) (rate(rest_client_requests_total{job="bayplan"}[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The API server fails or throttles over a tenth of the requests of {{ $labels.job }}.

      - alert: BayplanRequestsDenied
        expr: sum by (job) (rate(rest_client_requests_total{job="bayplan", code=~"401|403"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The API server keeps denying requests of {{ $labels.job }}.

      - alert: BayplanAttemptsFailing
        expr: sum by (job) (rate(scheduler_schedule_attempts_total{job="bayplan", result="error"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Attempts of {{ $labels.job }} to schedule keep ending in errors.

      - alert: BayplanConfigRefused
        expr: >-
          min by (job) (bayplan_config_last_reload_successful{job="bayplan"}) == 0
          or max by (job) (bayplan_config_from_cluster{job="bayplan"}) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} refuses its configuration, brakes included, and runs on the last good one."

      - alert: BayplanEvictionsThrottled
        # The limit engages and lifts again every few seconds.
        expr: max by (job) (max_over_time(bayplan_brake_engaged{job="bayplan", brake="eviction_rate"}[5m])) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} keeps wanting more evictions than its rate limit allows."

      - alert: BayplanNodesAvoided
        expr: max by (job) (bayplan_nodes_avoided{job="bayplan"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} avoids nodes that keep rejecting pods."

      - alert: BayplanBrakeEngaged
        expr: max by (job, brake) (bayplan_brake_engaged{job="bayplan"}) == 1
        for: 4h
        labels: {severity: info}
        annotations:
          summary: The brake {{ $labels.brake }} of {{ $labels.job }} is still engaged.

      - alert: BayplanQueueStarved
        # Within its entitlement in every resource that it has one of, even if all its waiting work ran.
        # Only leaves have waits, and a parent's work may be held by a child's maximum.
        expr: >-
          max by (job, partition, queue) (
            bayplan_queue_pending{job="bayplan"} > 0 and bayplan_queue_entitled{job="bayplan"}
          )
          and on (job, partition, queue) bayplan_queue_wait_seconds_count{job="bayplan"}
          unless on (job, partition, queue)
          bayplan_queue_allocated{job="bayplan"} + bayplan_queue_pending{job="bayplan"}
            > bayplan_queue_entitled{job="bayplan"}
        for: 1h
        labels: {severity: info}
        annotations:
          summary: Work in {{ $labels.queue }} of the partition {{ $labels.partition }} waits within its entitlement.
