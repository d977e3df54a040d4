//! Manifests that were written for other schedulers, from the file to the report.

use bayplan_framework::plugin::Needs;
use bayplan_scheduler::WaitReason;
use bayplan_sim::{Report, Trimmer};
use serde_json::{Value, json};

use crate::devices::{given, host, run_under, wanting};
use crate::{configured, finish, node, places, why};

const YUNIKORN: &str =
    "partitions: [{queues: [{name: root, submitacl: '*', queues: [{name: default}, {name: b}]}]}]";

fn pod(name: &str, cpu: u32, labels: &Value, annotations: &Value) -> Value {
    let metadata = json!({"name": name, "labels": labels, "annotations": annotations});
    json!({"kind": "Pod", "metadata": metadata, "spec": {"containers": [{"resources": {"requests": {"cpu": cpu}}}]}})
}

fn volcano(kind: &str, name: &str, spec: &Value) -> Value {
    json!({"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn in_group(name: &str) -> Value {
    json!({"scheduling.k8s.io/group-name": name})
}

/// On one node of four CPUs.
fn under(config: &str, objects: &[Value]) -> Report {
    let list = json!({"kind": "List", "items": objects});
    finish(configured(config), format!("{}\n---\n{list}", node("a", ""))).unwrap()
}

#[test]
fn the_label_queue_counts_under_yunikorns_file_or_the_setting_that_it_implies() {
    let labelled = [pod("p", 1, &json!({"queue": "b"}), &json!({}))];
    for (config, expected) in
        [("[queues.b]", "root.default"), ("bare-labels = true\n[queues.b]", "root.b"), (YUNIKORN, "root.b")]
    {
        assert_eq!(under(config, &labelled).pods[0].queue.as_deref(), Some(expected), "{config}");
    }
}

#[test]
fn yunikorns_keys_take_no_member_out_of_its_groups_queue() {
    let labels = json!({"queue": "roomy", "yunikorn.apache.org/queue": "roomy", "applicationId": "shared"});
    let report = under(
        "bare-labels = true",
        &[
            volcano("Queue", "default", &json!({"capability": {"cpu": 1}})),
            volcano("Queue", "roomy", &json!({})),
            volcano("PodGroup", "first", &json!({"minMember": 1, "queue": "roomy"})),
            volcano("PodGroup", "second", &json!({"minMember": 1, "queue": "default"})),
            pod("first", 2, &labels, &in_group("first")),
            pod("second", 2, &labels, &in_group("second")),
        ],
    );
    assert_eq!(places(&report), "first@a second@-");
    assert_eq!(report.pods[1].reason, Some(WaitReason::QuotaExceeded));
}

#[test]
fn a_kueue_group_starts_whole_or_not_at_all() {
    let labels = json!({"kueue.x-k8s.io/pod-group-name": "g"});
    let size = json!({"kueue.x-k8s.io/pod-group-total-count": "2"});
    for (cpu, expected) in [(2, "p@a q@a"), (3, "p@- q@-")] {
        assert_eq!(places(&under("", &["p", "q"].map(|name| pod(name, cpu, &labels, &size)))), expected);
    }
    let [mut done, replacement] = ["p", "q"].map(|name| pod(name, 3, &labels, &size));
    (done["spec"]["nodeName"], done["status"]) = ("a".into(), json!({"phase": "Succeeded"}));
    assert!(places(&under("", &[done, replacement])).ends_with("q@a"));
}

#[test]
fn a_task_group_of_zero_holds_up_neither_the_others_nor_its_own_pods() {
    for heads in [0, 1] {
        let group = |name, count| json!({"name": name, "minMember": count, "minResource": {"cpu": "1"}});
        let groups = json!([group("head", heads), group("worker", 0)]).to_string();
        let member = |name| {
            let annotations = json!({"yunikorn.apache.org/task-groups": groups, "yunikorn.apache.org/task-group-name": name});
            pod(name, 1, &json!({"applicationId": "ray"}), &annotations)
        };
        assert_eq!(places(&under(YUNIKORN, &[member("head")])), "head@a");
        assert_eq!(places(&under(YUNIKORN, &[member("head"), member("worker")])), "head@a worker@a");
    }
}

#[test]
fn a_queues_node_groups_keep_its_pods_waiting_in_a_snapshot_too() {
    let affinity = json!({"nodeGroupAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": ["g"]}});
    let queue = volcano("Queue", "team", &json!({"affinity": affinity}));
    let trimmer = Trimmer::new(&Needs::default());
    let kind = trimmer.kinds().iter().find(|kind| kind.kind == "Queue").unwrap();
    let report = under(
        "",
        &[
            kind.trim("scheduling.volcano.sh/v1beta1", &queue).unwrap(),
            volcano("PodGroup", "g", &json!({"minMember": 1, "queue": "team"})),
            pod("member", 1, &json!({}), &in_group("g")),
            pod("other", 1, &json!({}), &json!({})),
        ],
    );
    assert_eq!(places(&report), "member@- other@a");
    assert_eq!(report.pods[0].reason, Some(WaitReason::Unsupported));
    assert!(
        why(&report, "member").starts_with("in the Queue team, spec.affinity.nodeGroupAffinity"),
        "{report}"
    );
}

#[test]
fn a_volcano_limit_on_a_device_class_holds() {
    let capability = json!({"deviceclass/gpu": 1, "cores.deviceclass/gpu": 8});
    let queue = volcano("Queue", "default", &json!({"capability": capability})).to_string();
    let report = run_under(
        "",
        &[host("a", "devices: [{name: x}, {name: z}]"), queue, wanting("p", ""), wanting("q", "")],
    );
    assert_eq!(given(&report), "p:x q:-");
    assert!(report.warnings.iter().any(|warning| warning.contains("cores.deviceclass/gpu")), "{report}");
}
