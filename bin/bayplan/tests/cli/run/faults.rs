//! Failover and outages.

use serde_json::json;
use xtask::ControlPlane;

use super::stage::{Daemon, Stage};

/// A leader that has bound `first`, and a ready standby, with a lease of `seconds`.
fn pair(stage: &Stage, seconds: u32) -> (Daemon, Daemon) {
    let config = json!({
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "profiles": [{"schedulerName": stage.name}],
        "leaderElection": {
            "leaseDuration": format!("{seconds}s"),
            "renewDeadline": format!("{}s", seconds - 1),
            "retryPeriod": "500ms",
        },
    });
    let path = stage.dir.join(format!("{}.yaml", stage.name));
    std::fs::write(&path, config.to_string()).unwrap();
    let flags = ["--config", path.to_str().unwrap(), "--lease-name", stage.name];

    let leader = stage.start(&flags);
    stage.submit("first", "1", json!({}));
    stage.binds("first");
    let standby = stage.start(&flags);
    standby.logs("standing by");
    assert_eq!(standby.metric("bayplan_deciding"), Some(0.0));
    (leader, standby)
}

/// Of two more pods, only one fits beside `first`.
fn carries_on_without_overfilling(stage: &Stage) {
    stage.submit("second", "1", json!({}));
    stage.submit("third", "1", json!({}));
    stage.binds("second");
    stage.waits("third", "Insufficient cpu");
}

pub(super) fn hands_over_at_once_when_stopped(stage: &Stage) {
    // The lease would outlast the test, had it to expire.
    let (mut leader, _standby) = pair(stage, 600);
    leader.signal("TERM");
    assert_eq!(leader.exit_code(), Some(0));
    assert_eq!(stage.events().len(), 1);
    carries_on_without_overfilling(stage);
}

pub(super) fn takes_over_from_a_dead_leader(stage: &Stage) {
    let (leader, _standby) = pair(stage, 8);
    drop(leader);
    carries_on_without_overfilling(stage);
    assert_eq!(stage.api.get(&stage.lease_path()).unwrap()["spec"]["leaseTransitions"], 1);
}

pub(super) fn exits_when_its_lease_is_taken(stage: &Stage) {
    let (mut leader, _standby) = pair(stage, 600);
    stage.api.patch(&stage.lease_path(), &json!({"spec": {"holderIdentity": "another"}})).unwrap();
    assert_eq!(leader.exit_code(), Some(1));
    leader.logs("lost the lease deposed/deposed: another holds it now");
}

pub(super) fn keeps_what_it_has_to_say_until_it_leads(stage: &Stage) {
    let lease = json!({
        "apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
        "metadata": {"name": stage.name, "namespace": stage.name},
        "spec": {"holderIdentity": "another", "leaseDurationSeconds": 600},
    });
    stage.api.create(&lease).unwrap();
    stage.submit_with("p", "1", json!({"annotations": {"bayplan.io/min-members": "many"}}), json!({}));
    let standby = stage.start(&[]);
    standby.shows(r#"scheduler_cache_size{type="nodes"}"#, 1.0);
    assert_eq!(stage.condition("p", "PodScheduled"), None);

    stage.api.patch(&stage.lease_path(), &json!({"spec": {"holderIdentity": null}})).unwrap();
    assert_eq!(stage.waits("p", "bayplan.io/min-members"), "Unsupported");
    assert!(!standby.log().contains("cannot update the status"));
}

pub(super) fn catches_up_after_an_api_server_restart(stage: &Stage, plane: &mut ControlPlane) {
    stage.submit("same", "2", json!({"nodeName": stage.name}));
    let daemon = stage.start(&["--leader-elect=false"]);
    plane.kill_api_server();
    daemon.logs("cannot read pods from the API server");

    // Frozen, the daemon cannot see the deletion as it happens. The second restart takes it out of the
    // server's history too, so that only a list can reveal it.
    daemon.signal("STOP");
    plane.restart_api_server().unwrap();
    stage.api.delete_now(&stage.path("same")).unwrap();
    stage.submit("same", "1", json!({}));
    stage.submit("other", "1", json!({}));
    plane.restart_api_server().unwrap();
    daemon.signal("CONT");
    stage.binds("same");
    stage.binds("other");
}
