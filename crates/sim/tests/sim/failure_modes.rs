//! Faults that other schedulers have had, from the objects and files to the placements.

use std::time::Duration;

use bayplan_kubernetes::wire;
use bayplan_resources::ResourceName;
use bayplan_scheduler::WaitReason;
use serde_json::{Value, json};

use crate::live::Live;

fn cluster(config: &str, cpu: u32) -> Live {
    let mut live = Live::new(config);
    live.put::<wire::Node>(&json!({
        "metadata": {"name": "n1"},
        "status": {
            "allocatable": {"cpu": cpu, "memory": "8Gi", "pods": 110},
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }));
    live
}

fn asking(resource: &str, quantity: &str) -> Value {
    json!({"name": "main", "resources": {"requests": {resource: quantity}}})
}

/// A pod of the queue `q`.
fn pod(name: &str, resource: &str, quantity: &str) -> Value {
    json!({
        "metadata": {"name": name, "namespace": "team", "labels": {"bayplan.io/queue": "q"}},
        "spec": {"containers": [asking(resource, quantity)]},
    })
}

/// The pods that are bound once all changes are heard. No time passes, so no periodic retry helps.
fn running(live: &mut Live) -> String {
    live.wait(Duration::ZERO);
    assert_eq!(live.scheduler.audit(), [""; 0]);
    let bound = live.pods.iter().filter(|(_, (pod, _))| pod.node().is_some());
    bound.map(|(uid, _)| uid.as_str()).collect::<Vec<_>>().join(" ")
}

fn reason(live: &Live, pod: &str) -> WaitReason {
    live.pods[pod].1.as_ref().unwrap().reason
}

fn requested(live: &Live, resource: &ResourceName) -> u128 {
    live.scheduler.snapshot().node_named("n1").unwrap().requested().get(resource)
}

#[test]
fn a_giant_pod_fits_nowhere_and_a_giant_quota_admits_a_small_one() {
    let mut live = cluster("queues.q.max.cpu = '1E'", 4);
    live.put_pod(pod("giant", "memory", "50E"));
    live.put_pod(pod("small", "cpu", "1"));
    assert_eq!(running(&mut live), "small");
    assert_eq!(reason(&live, "giant"), WaitReason::Unschedulable);
}

#[test]
fn bound_pods_near_64_bits_fill_a_node_and_leave_it_exactly_empty() {
    for near_the_limit in [i64::MAX.unsigned_abs(), u64::MAX] {
        let mut live = cluster("", 4);
        for name in ["a", "b"] {
            let mut giant = pod(name, "memory", &near_the_limit.to_string());
            giant["spec"]["nodeName"] = "n1".into();
            live.put_pod(giant);
        }
        live.put_pod(pod("whole", "memory", "8Gi"));
        assert_eq!(running(&mut live), "a b");
        assert_eq!(requested(&live, &ResourceName::MEMORY), 2 * u128::from(near_the_limit));
        live.delete_pod("a");
        assert_eq!(running(&mut live), "b");
        live.delete_pod("b");
        live.put_pod(pod("with-one-byte-more", "memory", "1"));
        assert_eq!(running(&mut live), "whole");
        assert_eq!(requested(&live, &ResourceName::MEMORY), 8 << 30);
    }
}

#[test]
fn a_sidecar_counts_beside_the_init_container_that_follows_it() {
    for (cpu, expected, millicores) in [(5, "p", 5000), (4, "", 0)] {
        let (mut live, mut p, mut sidecar) = (cluster("", cpu), pod("p", "cpu", "1"), asking("cpu", "1"));
        sidecar["restartPolicy"] = "Always".into();
        p["spec"]["initContainers"] = json!([sidecar, asking("cpu", "4")]);
        live.put_pod(p);
        assert_eq!(running(&mut live), expected);
        assert_eq!(requested(&live, &ResourceName::CPU), millicores);
    }
}

#[test]
fn the_room_of_a_shrinking_pod_is_free_once_its_status_says_so() {
    let resized = |wanted: &str, given: &str| {
        let mut a = pod("a", "cpu", wanted);
        a["spec"]["nodeName"] = "n1".into();
        a["status"] = json!({"containerStatuses": [asking("cpu", given)]});
        a
    };
    let mut live = cluster("", 4);
    live.put_pod(resized("4", "4"));
    assert_eq!(running(&mut live), "a");
    live.put_pod(resized("1", "4"));
    live.put_pod(pod("b", "cpu", "3"));
    assert_eq!(running(&mut live), "a");
    live.put_pod(resized("1", "1"));
    assert_eq!(running(&mut live), "a b");
}

#[test]
fn bad_files_are_refused_whole_and_a_good_one_acts_like_a_fresh_start() {
    const ROOMY: &str = "[queues.q]\nmax = { cpu = 3 }\n";
    const CYCLE: &str = "partitions:\n- queues: &children\n  - name: root\n    queues: *children";
    let submit = |mut live: Live| {
        for name in ["a", "b", "c", "d"] {
            live.put_pod(pod(name, "cpu", "1"));
        }
        live
    };
    // The raised maximum lets a third pod in only if the limit on pods goes too.
    let mut live =
        submit(cluster("[queues.q]\nmax = { cpu = 1 }\nlimits = [{ users = ['*'], max.pods = 2 }]", 8));
    assert_eq!(running(&mut live), "a");

    for (bad, expected) in [
        (
            format!("{ROOMY}[profiles.bayplan.arguments.InterPodAffinity]\nhardPodAffinityWeight = 'high'"),
            "config:4: profiles.bayplan.arguments.InterPodAffinity.hardPodAffinityWeight: invalid type",
        ),
        (
            format!("{ROOMY}[profiles.bayplan]\nenable = ['Binpack']"),
            "config:4: profiles.bayplan.enable[0]: Binpack",
        ),
        (CYCLE.to_owned(), "config:4: not valid YAML or JSON: an alias contains itself"),
    ] {
        let error = live.reload(&bad).unwrap_err().to_string();
        assert!(error.starts_with(expected), "{error}");
        assert_eq!(running(&mut live), "a");
        assert_eq!(reason(&live, "b"), WaitReason::QuotaExceeded);
    }

    // Volcano's queues name their parents, so they can form a cycle that no file can.
    for (name, parent) in [("x", "y"), ("y", "x")] {
        live.put::<wire::Queue>(&json!({"metadata": {"name": name}, "spec": {"parent": parent}}));
    }
    assert_eq!((running(&mut live).as_str(), live.scheduler.stats().warnings), ("a", 2));

    live.reload(ROOMY).unwrap();
    let mut fresh = submit(cluster(ROOMY, 8));
    assert_eq!([running(&mut live), running(&mut fresh)], ["a b c"; 2]);
    let [said, said_afresh] = [&live, &fresh].map(|cluster| &cluster.pods["d"].1.as_ref().unwrap().message);
    assert_eq!(said, said_afresh);
}
