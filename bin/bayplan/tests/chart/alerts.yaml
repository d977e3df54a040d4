# For `promtool test rules`. A sample stands for a minute, and `1x4` is five of them.
rule_files: [../../deploy/chart/files/alerts.yaml]
tests:
  - name: Both replicas go, while another release stays up
    interval: 1m
    input_series:
      - {series: 'bayplan_build_info{job="bayplan", instance="a"}', values: 1x4 stale}
      - {series: 'bayplan_build_info{job="bayplan", instance="b"}', values: 1x9 stale}
      - {series: 'bayplan_build_info{job="other", instance="c"}', values: 1x20}
    promql_expr_test:
      - expr: &Down 'sum without (alertname, alertstate) (ALERTS{alertname="BayplanDown", alertstate="firing"})'
        eval_time: 12m
        exp_samples: []
      - expr: *Down
        eval_time: 13m
        exp_samples: [{labels: '{job="bayplan", severity="critical"}', value: 1}]

  - name: A handover is quiet; a standby that never takes over is not
    interval: 1m
    input_series:
      - {series: 'bayplan_deciding{job="bayplan", instance="a"}', values: 1 1 0x20}
      - {series: 'bayplan_deciding{job="bayplan", instance="b"}', values: 0 0 0 0 1x5 0x12}
    promql_expr_test:
      - expr: &NotDeciding 'sum without (alertname, alertstate) (ALERTS{alertname="BayplanNotDeciding", alertstate="firing"})'
        eval_time: 3m
        exp_samples: []
      - expr: *NotDeciding
        eval_time: 9m
        exp_samples: []
      - expr: *NotDeciding
        eval_time: 13m
        exp_samples: [{labels: '{job="bayplan", severity="critical"}', value: 1}]

  - name: One replica's recount fails
    interval: 1m
    input_series:
      - {series: 'bayplan_health_check_successful{job="bayplan", instance="a"}', values: 1x4 0x5}
      - {series: 'bayplan_health_check_successful{job="bayplan", instance="b"}', values: 1x10}
    promql_expr_test:
      - expr: &AccountingMismatch 'sum without (alertname, alertstate) (ALERTS{alertname="BayplanAccountingMismatch", alertstate="firing"})'
        eval_time: 4m
        exp_samples: []
      - expr: *AccountingMismatch
        eval_time: 7m
        exp_samples: [{labels: '{job="bayplan", severity="critical"}', value: 1}]

  - name: The leader stands by for a minute
    interval: 1m
    input_series:
      - {series: 'bayplan_scheduler_conflict{job="bayplan", instance="a"}', values: 0x4 1 0x20}
      - {series: 'bayplan_scheduler_conflict{job="bayplan", instance="b"}', values: 0x26}
    promql_expr_test:
      - expr: &SchedulerConflict 'sum without (alertname, alertstate) (ALERTS{alertname="BayplanSchedulerConflict", alertstate="firing"})'
        eval_time: 4m
        exp_samples: []
      - expr: *SchedulerConflict
        eval_time: 10m
        exp_samples: [{labels: '{job="bayplan", severity="warning"}', value: 1}]
      - expr: *SchedulerConflict
        eval_time: 20m
        exp_samples: []

  - name: A node is overfilled between two scrapes, and later for long
    interval: 1m
    input_series:
      - {series: 'bayplan_node_overfills_total{job="bayplan", instance="a"}', values: 0x4 1x24 2x40}
      - {series: 'bayplan_nodes_overfilled{job="bayplan", instance="a"}', values: 0x29 1x40}
    promql_expr_test:
      - expr: &NodeOverfilled 'sum without (alertname, alertstate) (ALERTS{alertname="BayplanNodeOverfilled", alertstate="firing"})'
        eval_time: 6m
        exp_samples: [{labels: '{job="bayplan", severity="warning"}', value: 1}]
      - expr: *NodeOverfilled
        eval_time: 25m
        exp_samples: []
      - expr: *NodeOverfilled
        eval_time: 60m
        exp_samples: [{labels: '{job="bayplan", severity="warning"}', value: 1}]

  - name: One of two replicas stays away
    interval: 1m
    input_series:
      - {series: 'bayplan_build_info{job="bayplan", instance="a"}', values: 1x40}
      - {series: 'bayplan_build_info{job="bayplan", instance="b"}', values: 1x19 stale}
    promql_expr_test:
      - expr: &NoStandby 'sum without (alertname, alertstate) (ALERTS{alertname="BayplanNoStandby", alertstate="firing"})'
        eval_time: 34m
        exp_samples: []
      - expr: *NoStandby
        eval_time: 35m
        exp_samples: [{labels: '{job="bayplan", severity="warning"}', value: 1}]

  - name: One handover is quiet; one a minute is not
    interval: 1m
    input_series:
      - {series: 'leader_election_master_status{job="bayplan", instance="a"}', values: 1x4 0x5 1 0 1 0}
      - {series: 'leader_election_master_status{job="bayplan", instance="b"}', values: 0x4 1x5 0 1 0 1}
    promql_expr_test:
      - expr: &LeaderFlapping 'sum without (alertname, alertstate) (ALERTS{alertname="BayplanLeaderFlapping", alertstate="firing"})'
        eval_time: 10m
        exp_samples: []
      - expr: *LeaderFlapping
        eval_time: 14m
        exp_samples: [{labels: '{job="bayplan", severity="warning"}', value: 1}]

  - name: A blip is quiet; five minutes are not
    interval: 1m
    input_series:
      - {series: 'bayplan_watch_stale{job="bayplan", instance="a", resource="nodes"}', values: 0 1 1 0x10}
      - {series: 'bayplan_watch_stale{job="bayplan", instance="a", resource="pods"}', values: 0x4 1x10}
    promql_expr_test:
      - expr: &WatchStale 'sum without (alertname, alertstate) (ALERTS{alertname="BayplanWatchStale", alertstate="firing"})'
        eval_time: 9m
        exp_samples: []
      - expr: *WatchStale
        eval_time: 10m
        exp_samples: [{labels: '{job="bayplan", resource="pods", severity="warning"}', value: 1}]

  - name: Conflicts and a few errors are quiet; many with no answer are not
    interval: 1m
    input_series:
      - {series: 'rest_client_requests_total{job="bayplan", instance="a", code="200"}', values: 0+100x50}
      - {series: 'rest_client_requests_total{job="bayplan", instance="a", code="409"}', values: 0+100x50}
      - {series: 'rest_client_requests_total{job="bayplan", instance="a", code="503"}', values: 0+5x50}
      - {series: 'rest_client_requests_total{job="bayplan", instance="a", code="<error>"}', values: 0x19 0+50x30}
    promql_expr_test:
      - expr: &RequestsFailing 'sum without (alertname, alertstate) (ALERTS{alertname="BayplanRequestsFailing", alertstate="firing"})'
        eval_time: 20m
        exp_samples: []
      - expr: *RequestsFailing
        eval_time: 40m
        exp_samples: [{labels: '{job="bayplan", severity="warning"}', value: 1}]

  - name: One denial is quiet; a missing right is not
    interval: 1m
    input_series:
      - {series: 'rest_client_requests_total{job="bayplan", instance="a", code="401"}', values: 0 1x50}
      - {series: 'rest_client_requests_total{job="bayplan", instance="a", code="404"}', values: 0+9x50}
      - {series: 'rest_client_requests_total{job="bayplan", instance="a", code="403"}', values: 0x19 0+6x30}
    promql_expr_test:
      - expr: &RequestsDenied 'sum without (alertname, alertstate) (ALERTS{alertname="BayplanRequestsDenied", alertstate="firing"})'
        eval_time: 20m
        exp_samples: []
      - expr: *RequestsDenied
        eval_time: 40m
        exp_samples: [{labels: '{job="bayplan", severity="warning"}', value: 1}]

  - name: Pods that do not fit are quiet; lasting errors are not
    interval: 1m
    input_series:
      - {series: 'scheduler_schedule_attempts_total{job="bayplan", instance="a", result="unschedulable"}', values: 0+99x50}
      - {series: 'scheduler_schedule_attempts_total{job="bayplan", instance="a", result="error"}', values: 0 3x18 3+6x30}
    promql_expr_test:
      - expr: &AttemptsFailing 'sum without (alertname, alertstate) (ALERTS{alertname="BayplanAttemptsFailing", alertstate="firing"})'
        eval_time: 20m
        exp_samples: []
      - expr: *AttemptsFailing
        eval_time: 40m
        exp_samples: [{labels: '{job="bayplan", severity="warning"}', value: 1}]

  - name: A refused edit, its repair, and a start on the stored configuration
    interval: 1m
    input_series:
      - {series: 'bayplan_config_last_reload_successful{job="bayplan", instance="a"}', values: 1 0x4 1x10}
      - {series: 'bayplan_config_from_cluster{job="bayplan", instance="a"}', values: 0x9 1x5}
    promql_expr_test:
      - expr: &ConfigRefused 'sum without (alertname, alertstate) (ALERTS{alertname="BayplanConfigRefused", alertstate="firing"})'
        eval_time: 3m
        exp_samples: [{labels: '{job="bayplan", severity="warning"}', value: 1}]
      - expr: *ConfigRefused
        eval_time: 9m
        exp_samples: []
      - expr: *ConfigRefused
        eval_time: 12m
        exp_samples: [{labels: '{job="bayplan", severity="warning"}', value: 1}]

  - name: The rate limit engages once, and then over and over
    interval: 1m
    input_series:
      - {series: 'bayplan_brake_engaged{job="bayplan", instance="a", brake="eviction_rate"}', values: 0 1 0x21 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0}
      - {series: 'bayplan_brake_engaged{job="bayplan", instance="a", brake="holds_off"}', values: 1x50}
    promql_expr_test:
      - expr: &EvictionsThrottled 'sum without (alertname, alertstate) (ALERTS{alertname="BayplanEvictionsThrottled", alertstate="firing"})'
        eval_time: 24m
        exp_samples: []
      - expr: *EvictionsThrottled
        eval_time: 40m
        exp_samples: [{labels: '{job="bayplan", severity="warning"}', value: 1}]

  - name: A node is avoided for half an hour
    interval: 1m
    input_series:
      - {series: 'bayplan_nodes_avoided{job="bayplan", instance="a"}', values: 0x4 2x40}
    promql_expr_test:
      - expr: &NodesAvoided 'sum without (alertname, alertstate) (ALERTS{alertname="BayplanNodesAvoided", alertstate="firing"})'
        eval_time: 34m
        exp_samples: []
      - expr: *NodesAvoided
        eval_time: 35m
        exp_samples: [{labels: '{job="bayplan", severity="warning"}', value: 1}]

  - name: A brake is forgotten
    interval: 1m
    input_series:
      - {series: 'bayplan_brake_engaged{job="bayplan", instance="a", brake="queues_paused"}', values: 1x250}
      - {series: 'bayplan_brake_engaged{job="bayplan", instance="a", brake="holds_off"}', values: 0x250}
    promql_expr_test:
      - expr: &BrakeEngaged 'sum without (alertname, alertstate) (ALERTS{alertname="BayplanBrakeEngaged", alertstate="firing"})'
        eval_time: 239m
        exp_samples: []
      - expr: *BrakeEngaged
        eval_time: 240m
        exp_samples: [{labels: '{job="bayplan", brake="queues_paused", severity="info"}', value: 1}]

  - name: Only a queue that waits, and whose whole demand is within its entitlement
    interval: 1m
    input_series:
      - {series: 'bayplan_queue_allocated{job="bayplan", instance="a", partition="default", queue="root.starved", resource="gpu"}', values: 2x70}
      - {series: 'bayplan_queue_pending{job="bayplan", instance="a", partition="default", queue="root.starved", resource="gpu"}', values: 6x70}
      - {series: 'bayplan_queue_entitled{job="bayplan", instance="a", partition="default", queue="root.starved", resource="gpu"}', values: 8x70}
      - {series: 'bayplan_queue_allocated{job="bayplan", instance="a", partition="default", queue="root.starved", resource="cpu"}', values: 50x70}
      - {series: 'bayplan_queue_pending{job="bayplan", instance="a", partition="default", queue="root.starved", resource="cpu"}', values: 50x70}
      - {series: 'bayplan_queue_allocated{job="bayplan", instance="a", partition="default", queue="root.greedy", resource="gpu"}', values: 2x70}
      - {series: 'bayplan_queue_pending{job="bayplan", instance="a", partition="default", queue="root.greedy", resource="gpu"}', values: 6x70}
      - {series: 'bayplan_queue_entitled{job="bayplan", instance="a", partition="default", queue="root.greedy", resource="gpu"}', values: 8x70}
      - {series: 'bayplan_queue_allocated{job="bayplan", instance="a", partition="default", queue="root.greedy", resource="cpu"}', values: 2x70}
      - {series: 'bayplan_queue_pending{job="bayplan", instance="a", partition="default", queue="root.greedy", resource="cpu"}', values: 7x70}
      - {series: 'bayplan_queue_entitled{job="bayplan", instance="a", partition="default", queue="root.greedy", resource="cpu"}', values: 8x70}
      - {series: 'bayplan_queue_allocated{job="bayplan", instance="a", partition="default", queue="root.content", resource="gpu"}', values: 2x70}
      - {series: 'bayplan_queue_pending{job="bayplan", instance="a", partition="default", queue="root.content", resource="gpu"}', values: 0x70}
      - {series: 'bayplan_queue_entitled{job="bayplan", instance="a", partition="default", queue="root.content", resource="gpu"}', values: 8x70}
      - {series: 'bayplan_queue_allocated{job="bayplan", instance="a", partition="default", queue="root.plain", resource="gpu"}', values: 0x70}
      - {series: 'bayplan_queue_pending{job="bayplan", instance="a", partition="default", queue="root.plain", resource="gpu"}', values: 1x70}
      - {series: 'bayplan_queue_allocated{job="bayplan", instance="a", partition="default", queue="root", resource="gpu"}', values: 6x70}
      - {series: 'bayplan_queue_pending{job="bayplan", instance="a", partition="default", queue="root", resource="gpu"}', values: 13x70}
      - {series: 'bayplan_queue_entitled{job="bayplan", instance="a", partition="default", queue="root", resource="gpu"}', values: 64x70}
      - {series: 'bayplan_queue_wait_seconds_count{job="bayplan", instance="a", partition="default", queue="root.starved"}', values: 0x70}
      - {series: 'bayplan_queue_wait_seconds_count{job="bayplan", instance="a", partition="default", queue="root.greedy"}', values: 0x70}
      - {series: 'bayplan_queue_wait_seconds_count{job="bayplan", instance="a", partition="default", queue="root.content"}', values: 0x70}
      - {series: 'bayplan_queue_wait_seconds_count{job="bayplan", instance="a", partition="default", queue="root.plain"}', values: 0x70}
    promql_expr_test:
      - expr: &QueueStarved 'sum without (alertname, alertstate) (ALERTS{alertname="BayplanQueueStarved", alertstate="firing"})'
        eval_time: 59m
        exp_samples: []
      - expr: *QueueStarved
        eval_time: 60m
        exp_samples: [{labels: '{job="bayplan", partition="default", queue="root.starved", severity="info"}', value: 1}]
