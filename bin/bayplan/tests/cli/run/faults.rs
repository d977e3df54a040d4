//! Failover and outages.

use serde_json::json;
use xtask::ControlPlane;

use super::fixture::{Daemon, Fixture};

/// Outlasts any wait, so that no test passes because a lease ran out.
const LONG_LEASE_SECONDS: u64 = 2 * xtask::WAIT_TIMEOUT.as_secs();

/// A leader that has bound `first`, and a ready standby, with a lease of `seconds`.
fn pair(fixture: &Fixture, seconds: u64) -> (Daemon, Daemon) {
    let config = json!({
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "profiles": [{"schedulerName": fixture.name}],
        "leaderElection": {
            "leaseDuration": format!("{seconds}s"),
            "renewDeadline": format!("{}s", seconds - 1),
            "retryPeriod": "500ms",
        },
    });
    let path = fixture.dir.join(format!("{}.yaml", fixture.name));
    std::fs::write(&path, config.to_string()).unwrap();
    let flags = ["--config", path.to_str().unwrap(), "--lease-name", fixture.name];

    let leader = fixture.start(&flags);
    fixture.submit("first", "1", json!({}));
    fixture.binds("first");
    let standby = fixture.start(&flags);
    standby.logs("standing by");
    assert_eq!(standby.metric("bayplan_deciding"), Some(0.0));
    (leader, standby)
}

/// Of two more pods, only one fits beside `first`.
fn carries_on_without_overfilling(fixture: &Fixture) {
    fixture.submit("second", "1", json!({}));
    fixture.submit("third", "1", json!({}));
    fixture.binds("second");
    fixture.waits("third", "Insufficient cpu");
}

pub(super) fn hands_over_at_once_when_stopped(fixture: &Fixture) {
    // The lease would outlast the test, had it to expire.
    let (mut leader, _standby) = pair(fixture, LONG_LEASE_SECONDS);
    leader.signal("TERM");
    assert_eq!(leader.exit_code(), Some(0));
    assert_eq!(fixture.events().len(), 1);
    carries_on_without_overfilling(fixture);
}

pub(super) fn takes_over_from_a_dead_leader(fixture: &Fixture) {
    let (leader, _standby) = pair(fixture, 8);
    drop(leader);
    carries_on_without_overfilling(fixture);
    assert_eq!(fixture.api.get(&fixture.lease_path()).unwrap()["spec"]["leaseTransitions"], 1);
}

pub(super) fn exits_when_its_lease_is_taken(fixture: &Fixture) {
    let (mut leader, _standby) = pair(fixture, LONG_LEASE_SECONDS);
    fixture.api.patch(&fixture.lease_path(), &json!({"spec": {"holderIdentity": "another"}})).unwrap();
    assert_eq!(leader.exit_code(), Some(1));
    leader.logs("lost the lease deposed/deposed: another holds it now");
}

pub(super) fn keeps_what_it_has_to_say_until_it_leads(fixture: &Fixture) {
    let lease = json!({
        "apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
        "metadata": {"name": fixture.name, "namespace": fixture.name},
        "spec": {"holderIdentity": "another", "leaseDurationSeconds": LONG_LEASE_SECONDS},
    });
    fixture.api.create(&lease).unwrap();
    fixture.submit_with("p", "1", json!({"annotations": {"bayplan.io/min-members": "many"}}), json!({}));
    let standby = fixture.start(&[]);
    standby.shows(r#"scheduler_cache_size{type="nodes"}"#, 1.0);
    assert_eq!(fixture.condition("p", "PodScheduled"), None);

    fixture.api.patch(&fixture.lease_path(), &json!({"spec": {"holderIdentity": null}})).unwrap();
    assert_eq!(fixture.waits("p", "bayplan.io/min-members"), "Unsupported");
    assert!(!standby.log().contains("cannot update the status"));
}

pub(super) fn catches_up_after_an_api_server_restart(fixture: &Fixture, plane: &mut ControlPlane) {
    fixture.submit("same", "2", json!({"nodeName": fixture.name}));
    let daemon = fixture.start(&["--leader-elect=false"]);
    plane.kill_api_server();
    daemon.logs("cannot read pods from the API server");

    // Frozen, the daemon cannot see the deletion as it happens. The second restart takes it out of the
    // server's history too, so that only a list can reveal it.
    daemon.signal("STOP");
    plane.restart_api_server().unwrap();
    fixture.api.delete_now(&fixture.path("same")).unwrap();
    fixture.submit("same", "1", json!({}));
    fixture.submit("other", "1", json!({}));
    plane.restart_api_server().unwrap();
    daemon.signal("CONT");
    fixture.binds("same");
    fixture.binds("other");
}
