//! Beside another scheduler of the same name, which the test plays.

use serde_json::{Value, json};

use super::fixture::{Fixture, eventually};

const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces";

fn holder(fixture: &Fixture, lease: &str) -> Value {
    fixture.api.get(lease).unwrap()["spec"]["holderIdentity"].take()
}

pub(super) fn leads_only_with_kube_schedulers_lease(fixture: &Fixture) {
    let spec =
        json!({"holderIdentity": "control-plane", "leaseDurationSeconds": 2 * xtask::WAIT_TIMEOUT.as_secs()});
    let leases = format!("{LEASES}/kube-system/leases");
    fixture.api.post(&leases, &json!({"metadata": {"name": "kube-scheduler"}, "spec": spec})).unwrap();
    let lease = format!("{leases}/kube-scheduler");
    fixture.submit("p", "1", json!({}));
    let daemon = fixture.start(&["--scheduler-name=default-scheduler"]);
    daemon.logs("standing by: control-plane holds the lease kube-system/kube-scheduler");
    assert!(fixture.pod("p")["spec"]["nodeName"].is_null());

    fixture.api.patch(&lease, &json!({"spec": {"holderIdentity": null}})).unwrap();
    fixture.binds("p");
    assert_eq!(holder(fixture, &lease), holder(fixture, &fixture.lease_path()));
    daemon.stop();
    assert_eq!([holder(fixture, &lease), holder(fixture, &fixture.lease_path())], [Value::Null, Value::Null]);

    let mut daemon = fixture.start(&["--scheduler-name=default-scheduler"]);
    daemon.logs("this process holds the lease kube-system/kube-scheduler");
    fixture.api.patch(&lease, &json!({"spec": spec})).unwrap();
    assert_eq!(daemon.exit_code(), Some(1));
    daemon.logs("lost the lease kube-system/kube-scheduler: control-plane holds it now");
}

pub(super) fn takes_volcanos_lease_wherever_it_can_be(fixture: &Fixture) {
    let daemon = fixture.start(&["--scheduler-name=volcano"]);
    daemon.logs("nobody can hold the lease volcano-system/volcano");
    fixture.submit("p", "1", json!({}));
    fixture.binds("p");
    fixture
        .api
        .create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "volcano-system"}}))
        .unwrap();
    eventually("the lease", || fixture.api.get(&format!("{LEASES}/volcano-system/leases/volcano")).ok());
    daemon.stop();

    let flags = [
        "--scheduler-name=volcano",
        "--leader-elect-resource-namespace=default",
        "--leader-elect-lease-duration=1m1s",
    ];
    let daemon = fixture.start(&flags);
    daemon.logs("this process holds the lease default/volcano");
    assert_eq!(fixture.api.get(&fixture.lease_path()).unwrap()["spec"]["leaseDurationSeconds"], 61);
    daemon.stop();

    let daemon = fixture.start(&[&fixture.configure("[queues.a]")]);
    fixture.configure("[queues.a]\n[profiles.volcano]");
    daemon.logs("whose Lease is volcano-system/volcano; restart Bayplan");
    daemon.stop();
}

pub(super) fn reports_foreign_binds_and_an_overfilled_node(fixture: &Fixture) {
    let (daemon, shadow) = (fixture.start(&["--leader-elect=false"]), fixture.start(&["--shadow"]));
    for pod in ["a", "b", "c"] {
        fixture.submit(pod, "3", json!({}));
        fixture.waits(pod, "Insufficient cpu");
        fixture.bind_by_hand(pod);
    }
    daemon.logs("the node foreign is overfilled after another scheduler's bind: with foreign/a, its pods request cpu=3");
    daemon.logs("standing by: another scheduler keeps binding the pods that wait for foreign");
    for (metric, value) in [
        ("bayplan_scheduler_conflict", 1.0),
        ("bayplan_deciding", 0.0),
        ("bayplan_foreign_binds_total", 3.0),
        ("bayplan_nodes_overfilled", 1.0),
        ("bayplan_node_overfills_total", 1.0),
    ] {
        daemon.shows(metric, value);
    }
    shadow.shows(r#"bayplan_shadow_comparisons_total{outcome="would_wait"}"#, 3.0);
    assert_eq!(shadow.metric("bayplan_foreign_binds_total"), Some(0.0));
}
