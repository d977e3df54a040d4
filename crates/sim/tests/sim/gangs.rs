//! Gangs in manifests and dumps.

use bayplan_scheduler::{EvictionCause, WaitReason};
use bayplan_sim::PodPhase;

use crate::{configured, finish, node, places, pod, run, simulation};

/// A Job of pods with two CPUs. `meta` is its template's metadata, and `pod_spec` is added to their spec.
pub(crate) fn job(name: &str, spec: &str, meta: &str, pod_spec: &str) -> String {
    format!(
        "{{kind: Job, metadata: {{name: {name}}}, spec: {{{spec}, template: {{metadata: {{{meta}}}, \
         spec: {{containers: [{{resources: {{limits: {{cpu: 2}}}}}}], {pod_spec}}}}}}}}}"
    )
}

pub(crate) fn group(version: &str, fields: &str) -> String {
    format!("{{apiVersion: {version}, kind: PodGroup, metadata: {{name: g}}, {fields}}}")
}

pub(crate) const VOLCANO: &str = "scheduling.volcano.sh/v1beta1";
const COSCHEDULING: &str = "scheduling.x-k8s.io/v1alpha1";
const NATIVE: &str = "scheduling.k8s.io/v1alpha2";

#[test]
fn each_kind_of_pod_group_starts_its_pods_whole_or_not_at_all() {
    // All three share a name, and are still three objects.
    let groups = [
        group(VOLCANO, "spec: {minMember: 3}"),
        group(COSCHEDULING, "spec: {minMember: 3}"),
        group(NATIVE, "spec: {schedulingPolicy: {gang: {minCount: 3}}}"),
    ]
    .join("\n---\n");
    for (meta, spec) in [
        ("annotations: {scheduling.k8s.io/group-name: g}", ""),
        ("labels: {scheduling.x-k8s.io/pod-group: g}", ""),
        ("", "schedulingGroup: {podGroupName: g}"),
    ] {
        let job = job("j", "parallelism: 3", meta, spec);
        let short = run(&[&node("a", ""), &groups, &job]);
        assert!(short.pods.iter().all(|pod| pod.reason == Some(WaitReason::Unschedulable)), "{short}");
        let roomy = run(&[&node("a", ""), &node("b", ""), &groups, &job]);
        assert!(roomy.pods.iter().all(|pod| pod.node.is_some()) && roomy.skipped.is_empty(), "{roomy}");
    }
}

#[test]
fn mistakes_in_a_pod_group_are_refused() {
    for (text, expected) in [
        (
            group(VOLCANO, "spec: {minMembers: 3}"),
            "spec.minMembers: is not a field; did you mean \"minMember\"?",
        ),
        (group(COSCHEDULING, "minMember: 3"), "minMember: is not a field here; move it to spec"),
        (group(NATIVE, "spec: {schedulingPolicy: {minCount: 3}}"), "move it to spec.schedulingPolicy.gang"),
        (group("v1", "spec: {}"), "write scheduling.volcano.sh/v1beta1 or scheduling.x-k8s.io/v1alpha1 or"),
    ] {
        let error = finish(simulation(), text).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
    assert_eq!(run(&[&group("example.com/v1", "spec: {}")]).skipped["PodGroup.example.com"], 1);
}

#[test]
fn a_finished_member_in_a_dump_lets_the_last_wave_start() {
    let gang = "annotations: {bayplan.io/min-members: '2'}";
    let last = job("j", "parallelism: 2, completions: 2", gang, "")
        .replace("{name: j}", "{name: j, uid: u}, status: {succeeded: 1}");
    let done = format!(
        "{{kind: Pod, metadata: {{name: done, {gang}, ownerReferences: [{{kind: Job, name: j, uid: u, controller: true}}]}}, \
         spec: {{nodeName: a, containers: [{{}}]}}, status: {{phase: Succeeded}}}}"
    );
    assert_eq!(places(&run(&[&node("a", ""), &last])), "j-00001@-");
    assert_eq!(places(&run(&[&node("a", ""), &last, &done])), "j-00001@a");
}

#[test]
fn the_labels_that_controllers_add_split_a_gang() {
    for key in ["batch.kubernetes.io/controller-uid", "controller-uid", "job-name"] {
        let meta = format!(
            "labels: {{bayplan.io/gang: g}}, annotations: {{bayplan.io/min-members: '2', bayplan.io/gang-by: {key}}}"
        );
        let [whole, half] =
            [("p", 2), ("q", 1)].map(|(name, pods)| job(name, &format!("parallelism: {pods}"), &meta, ""));
        let report = run(&[&node("a", ""), &node("b", ""), &whole, &half]);
        let reasons: Vec<_> = report.pods.iter().map(|pod| pod.reason).collect();
        assert_eq!(reasons, [None, None, Some(WaitReason::WaitingForGang)], "{report}");
    }
}

#[test]
fn held_room_is_not_used_room() {
    let running = pod("running", "2", "nodeName: a, activeDeadlineSeconds: 600");
    let documents = [node("a", ""), running, pod("large", "4", ""), pod("small", "1", "")];
    let report = finish(configured("reservations.after = '0s'"), documents.join("\n---\n")).unwrap();
    assert_eq!(places(&report), "running@a large@- small@-");
    assert_eq!(report.resources[0].requested, 2000);
    assert!(report.pods[1].message.as_ref().unwrap().contains("expected to start by"), "{report}");
}

/// Three members that need six CPUs together, and fail after a minute without them.
pub(crate) fn hard_gang() -> String {
    let meta = r#"labels: {applicationId: app}, annotations: {
        yunikorn.apache.org/task-group-name: w,
        yunikorn.apache.org/task-groups: '[{"name": "w", "minMember": 3, "minResource": {"cpu": "2"}}]',
        yunikorn.apache.org/schedulingPolicyParameters: placeholderTimeoutInSeconds=60 gangSchedulingStyle=Hard}"#;
    job("hard", "parallelism: 3", meta, "")
}

#[test]
fn no_time_out_is_awaited() {
    let report = run(&[&node("a", ""), &hard_gang()]);
    assert_eq!(report.pods.iter().map(|pod| pod.phase).collect::<Vec<_>>(), [PodPhase::Pending; 3]);
}

#[test]
fn an_eviction_has_its_cause_and_message() {
    let report = run(&[&node("a", ""), &pod("low", "4", "nodeName: a"), &pod("high", "4", "priority: 9")]);
    assert_eq!(report.evicted[0].cause, EvictionCause::Priority);
    assert!(report.evicted[0].message.contains("default/high"), "{report}");
    assert!(report.to_string().contains("default/low  from a, lost  priority  "), "{report}");
}

#[test]
fn a_native_group_takes_its_priority_and_policy_from_its_class() {
    for (policy, expected) in [("PreemptLowerPriority", "member@a"), ("Never", "low@a member@-")] {
        let report = run(&[
            &node("a", ""),
            &format!(
                "{{kind: PriorityClass, metadata: {{name: high}}, value: 9, preemptionPolicy: {policy}}}"
            ),
            &group(NATIVE, "spec: {schedulingPolicy: {gang: {minCount: 1}}, priorityClassName: high}"),
            &pod("low", "4", "nodeName: a"),
            &pod("member", "4", "schedulingGroup: {podGroupName: g}"),
        ]);
        assert_eq!(places(&report), expected);
    }
}

#[test]
fn a_native_group_gets_the_default_disruption_mode_unless_it_comes_from_a_cluster() {
    let manifest = group(NATIVE, "spec: {schedulingPolicy: {gang: {minCount: 2}}}");
    let stored = manifest.replace("name: g", "name: g, resourceVersion: '1'");
    let member = |name| pod(name, "2", "nodeName: a, schedulingGroup: {podGroupName: g}");
    for (group, lost) in [(manifest, 1), (stored, 2)] {
        let report =
            run(&[&node("a", ""), &group, &member("m"), &member("o"), &pod("high", "2", "priority: 9")]);
        assert_eq!(report.evicted.len(), lost, "{report}");
    }
}
