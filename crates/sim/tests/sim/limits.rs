//! Each stated limit on manifests and on a cluster's objects, at its value and just past it.

use std::time::Duration;

use bayplan_kubernetes::wire;
use bayplan_scheduler::{QueueOutline, WaitReason};
use serde_json::{Value, json};

use crate::live::Live;
use crate::{finish, simulation};

fn refusal(text: &str) -> String {
    finish(simulation(), text).unwrap_err().to_string()
}

/// Why a pod waits, where there are no nodes.
fn cause(live: &mut Live, pod: &str) -> (WaitReason, String) {
    live.wait(Duration::ZERO);
    let report = live.pods[pod].1.as_ref().unwrap();
    (report.reason, report.message.to_string())
}

#[test]
fn a_file_past_4_gib_is_refused_unread() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len((4 << 30) + 1).unwrap();
    let error = simulation().read_path(file.path()).unwrap_err().to_string();
    assert!(error.ends_with(": it is larger than 4 GiB; split it, as by namespace"), "{error}");
}

#[test]
fn lists_and_maps_nest_127_deep() {
    let syntaxes: [fn(usize) -> String; 3] = [
        |depth| format!(r#"{{"kind": "Secret", "a": {}{}}}"#, "[".repeat(depth), "]".repeat(depth)),
        |depth| format!("kind: Secret\na: {}{}", "{a: ".repeat(depth), "}".repeat(depth)),
        |depth| format!("kind: Secret\na:\n  {}x", "- ".repeat(depth)),
    ];
    // As much as the main thread has, where `simulate` reads.
    let check = move || {
        for nested in syntaxes {
            assert_eq!(finish(simulation(), nested(126)).unwrap().skipped["Secret"], 1);
            for error in [127, 100_000].map(|depth| refusal(&nested(depth))) {
                assert!(error.contains("lists and maps are nested more than 127 deep"), "{error}");
            }
        }
    };
    std::thread::Builder::new().stack_size(8 << 20).spawn(check).unwrap().join().unwrap();
}

#[test]
fn aliases_add_up_to_half_a_million_values_or_64_mib_to_what_the_file_could_hold() {
    let aliased =
        |anchored: &str, times: usize| format!("kind: Secret\na: [&a {anchored}, {}]", "*a,".repeat(times));
    let (values, text) = (format!("[{}]", "0,".repeat(10_000)), "x".repeat(1 << 20));
    for (anchored, times) in [(values, 50), (text, 67)] {
        assert_eq!(finish(simulation(), aliased(&anchored, times)).unwrap().skipped["Secret"], 1);
        let error = refusal(&aliased(&anchored, times + 2));
        assert!(
            error.starts_with("in.yaml:2: its aliases stand for far more than the file holds"),
            "{error}"
        );
    }
}

#[test]
fn workloads_expand_to_up_to_500000_pods() {
    // The count is checked first, and the template of the second is bad, so that its pods are never made.
    let with = |kind: &str, count: &str| {
        refusal(&format!(
            "{{kind: Job, metadata: {{name: one}}, spec: {{template: {{spec: {{containers: [{{}}]}}}}}}}}\n---\n\
             {{kind: {kind}, metadata: {{name: many}}, spec: {{{count}, template: {{}}}}}}"
        ))
    };
    for (kind, key) in [("Deployment", "replicas"), ("StatefulSet", "replicas"), ("Job", "parallelism")] {
        assert!(with(kind, &format!("{key}: 499999")).contains("spec.template.spec.containers: is missing"));
        let error = with(kind, &format!("{key}: 500000"));
        assert!(error.contains(&format!("spec.{key}: 500000 more pods would pass the 500000")), "{error}");
    }
}

#[test]
fn a_gang_has_a_minimum_of_up_to_100000_and_task_groups_up_to_10000() {
    let roles = |count: u32| json!({"bayplan.io/min-role-members": format!("a=1,b={}", count - 1)});
    let task_groups = |count: u32| {
        let groups = json!([{"name": "a", "minMember": count, "minResource": {"cpu": 1}}]);
        json!({"yunikorn.apache.org/task-groups": groups.to_string(), "yunikorn.apache.org/task-group-name": "a"})
    };
    let check = |most: u32, labels: Value, annotations: &dyn Fn(u32) -> Value| {
        for count in [most, most + 1] {
            let mut live = Live::new("");
            live.put::<wire::CoschedulingPodGroup>(
                &json!({"metadata": {"name": "g", "namespace": "n"}, "spec": {"minMember": count}}),
            );
            let meta =
                json!({"name": "p", "namespace": "n", "labels": labels, "annotations": annotations(count)});
            live.put_pod(json!({"metadata": meta}));
            let (reason, message) = cause(&mut live, "p");
            assert_eq!(reason == WaitReason::Unsupported, count > most, "{message}");
            assert!(count == most || message.contains(&most.to_string()), "{message}");
        }
    };
    check(
        100_000,
        json!({"bayplan.io/gang": "g"}),
        &|count| json!({"bayplan.io/min-members": count.to_string()}),
    );
    check(100_000, json!({"bayplan.io/gang": "g"}), &roles);
    check(100_000, json!({"scheduling.x-k8s.io/pod-group": "g"}), &|_| json!({}));
    check(10_000, json!({"applicationId": "g"}), &task_groups);
}

#[test]
fn declared_queues_nest_16_deep() {
    let mut live = Live::new("");
    for level in 1..=17 {
        let parent = if level == 1 { "root".to_owned() } else { format!("q{}", level - 1) };
        live.put::<wire::Queue>(
            &json!({"metadata": {"name": format!("q{level}")}, "spec": {"parent": parent}}),
        );
        let labels = json!({"bayplan.io/queue": format!("q{level}")});
        live.put_pod(json!({"metadata": {"name": format!("p{level}"), "namespace": "n", "labels": labels}}));
    }
    assert_eq!(cause(&mut live, "p16").0, WaitReason::Unschedulable);
    assert_eq!(cause(&mut live, "p17").0, WaitReason::QueueUnavailable);
    assert_eq!(live.scheduler.stats().warnings, 1);
}

#[test]
fn a_partition_has_up_to_50000_queues_however_they_come() {
    let chains = (1..QueueOutline::MAX_QUEUES / 4).map(|number| format!("[queues.\"q{number}.a.b.c\"]\n"));
    let mut live = Live::new(&(chains.collect::<String>() + "[queues.'last.a']"));
    let submit = |live: &mut Live, namespace: &str| {
        live.put_pod(json!({"metadata": {"name": namespace, "namespace": namespace}}));
        cause(live, namespace)
    };
    assert_eq!(submit(&mut live, "first").0, WaitReason::Unschedulable);
    assert_eq!(submit(&mut live, "second").0, WaitReason::Unschedulable);
    let (reason, message) = submit(&mut live, "third");
    assert_eq!(reason, WaitReason::QueueUnavailable);
    assert!(message.contains("queue root.third would be past the 50000 queues"), "{message}");
    live.delete_pod("first");
    assert_eq!(cause(&mut live, "third").0, WaitReason::Unschedulable);

    for name in ["x", "y", "z"] {
        live.put::<wire::Queue>(&json!({"metadata": {"name": name}}));
    }
    live.wait(Duration::ZERO);
    let queues = live.scheduler.cluster().partitions()[0].queue_tree();
    let exists = |name| queues.iter().any(|queue| queue.path.name() == name);
    assert_eq!(["x", "y", "z"].map(exists), [true, true, false]);
    assert_eq!(live.scheduler.stats().warnings, 1);
}
