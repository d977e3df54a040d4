//! How long a pod runs, and what it says about being evicted.

use std::time::{Duration, UNIX_EPOCH};

use bayplan_kubernetes::wire;
use bayplan_scheduler::{Consent, Event, HoldKind};
use serde_json::json;

use crate::convert::{convert, pod};

#[test]
fn the_annotation_gives_the_run_time_and_else_the_deadline_does() {
    let with = |text: &str| {
        let annotations = json!({"bayplan.io/max-runtime": text});
        pod(&json!({"metadata": {"annotations": annotations}, "spec": {"activeDeadlineSeconds": 7}}))
    };
    for (text, seconds) in [("1h30m", 5400), ("1.5h", 5400), ("90s", 90), ("720h", 2_592_000), ("", 7)] {
        assert_eq!((with(text).max_runtime, with(text).obstacle), (Some(Duration::from_secs(seconds)), None));
    }
    for text in ["600", "0s", "-5m", "soon"] {
        assert!(with(text).obstacle.unwrap().contains("max-runtime is not valid"), "{text}");
    }
    assert!(with("99999999999h").max_runtime.unwrap() <= Duration::from_hours(24 * 365 * 100));
}

#[test]
fn the_most_guarded_answer_holds_unless_bayplans_own_overrules_it() {
    let (bayplan, eager) = ("bayplan.io/preemptable", "bayplan.io/evictable-backfill");
    let (volcano, yunikorn) = ("volcano.sh/preemptable", "yunikorn.apache.org/allow-preemption");
    let with = |annotations| pod(&json!({"metadata": {"annotations": annotations}}));
    for (annotations, expected) in [
        (json!({volcano: "True", yunikorn: "no"}), Consent::Silent),
        (json!({eager: "true"}), Consent::Eager),
        (json!({bayplan: "false", eager: "true"}), Consent::Refused),
        (json!({volcano: "maybe", yunikorn: "false"}), Consent::Refused),
        (json!({yunikorn: "false"}), Consent::Reluctant),
        (json!({bayplan: "true", volcano: "false"}), Consent::Silent),
    ] {
        let pod = with(annotations);
        assert_eq!((pod.consent, pod.obstacle), (expected, None));
    }
    for (key, refuses, agrees) in [
        ("kai.scheduler/preemptibility", "non-preemptible", "preemptible"),
        ("quota.scheduling.koordinator.sh/preemptible", "false", "true"),
    ] {
        let consent = |value| pod(&json!({"metadata": {"labels": {key: value}}})).consent;
        assert_eq!([refuses, agrees].map(consent), [Consent::Refused, Consent::Silent]);
    }
    let unclear = with(json!({bayplan: "no"}));
    assert_eq!(unclear.consent, Consent::Refused);
    assert!(unclear.obstacle.unwrap().contains(r#"write "true" or "false""#));
}

#[test]
fn the_owner_makes_a_node_agent_and_the_deletion_dates_the_grace() {
    for (kind, is_agent) in [("DaemonSet", true), ("Node", true), ("Job", false)] {
        let owners = json!([{"kind": kind, "controller": true}]);
        let pod = pod(
            &json!({"metadata": {"ownerReferences": owners, "deletionTimestamp": "1970-01-01T00:01:00Z"}}),
        );
        assert_eq!(
            (pod.is_node_agent, pod.grace_ends),
            (is_agent, Some(UNIX_EPOCH + Duration::from_mins(1)))
        );
    }
}

#[test]
fn a_kubelets_refusal_counts_against_the_node_unless_the_pod_is_at_fault() {
    for (phase, reason, message, is_rejection) in [
        ("Failed", "UnexpectedAdmissionError", "", true),
        ("Failed", "OutOfnvidia.com/gpu", "", true),
        ("Failed", "Evicted", "Pod was rejected: The node had condition: [DiskPressure]. ", true),
        ("Failed", "Evicted", "The node was low on resource: memory.", false),
        ("Failed", "SysctlForbidden", "Pod was rejected: forbidden sysctl", false),
        ("Failed", "PodFeatureUnsupported", "Pod was rejected: it needs a feature", false),
        ("Failed", "PodLevelResourcesNotSupported", "Pod was rejected: not here", false),
        ("Failed", "SupplementalGroupsPolicyNotSupported", "Pod was rejected: not here", false),
        ("Failed", "", "", false),
        ("Running", "OutOfcpu", "", false),
    ] {
        let status = json!({"phase": phase, "reason": reason, "message": message});
        let event = convert::<wire::Pod>(&json!({"spec": {"nodeName": "n"}, "status": status})).event;
        assert_eq!(matches!(event, Event::PodRejected(_)), is_rejection, "{status}");
    }
}

#[test]
fn a_placeholder_is_no_member_and_is_never_placed() {
    for mark in ["internal.yunikorn.apache.org/placeholder", "yunikorn.apache.org/placeholder"] {
        let with = |value| {
            let annotations = json!({mark: value, "yunikorn.apache.org/task-group-name": "all"});
            pod(&json!({"metadata": {"labels": {"applicationId": "app"}, "annotations": annotations}}))
        };
        let (placeholder, member) = (with("true"), with("false"));
        assert!(placeholder.is_placeholder && placeholder.gang.is_none() && placeholder.obstacle.is_some());
        assert!(!member.is_placeholder && member.gang.is_some() && member.obstacle.is_none());
        assert_eq!(placeholder.application, member.application);
    }
}

#[test]
fn the_pods_of_deployments_and_stateful_sets_are_services() {
    for (kind, name, workload, is_service) in [
        ("ReplicaSet", "web-abc", "web", true),
        ("StatefulSet", "db", "db", true),
        ("Job", "train", "train", false),
    ] {
        let owner = json!({"apiVersion": "apps/v1", "kind": kind, "name": name, "controller": true});
        let pod =
            pod(&json!({"metadata": {"labels": {"pod-template-hash": "abc"}, "ownerReferences": [owner]}}));
        assert_eq!((pod.workload.as_deref(), pod.is_service), (Some(workload), is_service));
    }
}

#[test]
fn a_pods_condition_and_annotations_say_what_an_earlier_scheduler_did_for_it() {
    for (end, hold) in [
        (
            "Room is held for it as it frees up. It is expected to start by 2026-01-02T03:04:05Z.",
            Some(HoldKind::Reservation),
        ),
        ("Other pods are leaving to make room for it.", Some(HoldKind::Preemption)),
        ("It would fit, but the room on n is held for pod a/b.", None),
    ] {
        let condition = json!({"type": "PodScheduled", "status": "False", "message": format!("0/1 nodes are available. {end}")});
        assert_eq!(pod(&json!({"status": {"conditions": [condition]}})).earlier_hold, hold);
    }
    let marked = pod(&json!({"metadata": {"annotations": {"bayplan.io/bookings": "rack@1"}}}));
    assert_eq!(marked.bookings.as_deref(), Some("rack@1"));
}
