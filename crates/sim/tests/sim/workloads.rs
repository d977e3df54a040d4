//! Workloads expand to the pods that they lack.

use bayplan_scheduler::Settings;
use bayplan_sim::Simulation;

use crate::{finish, node, places, registry, run};

const SELECTOR: &str = "selector: {matchLabels: {app: web}}";

/// `spec` is added to the workload's spec, and `rest` to the workload.
fn workload(kind: &str, spec: &str, rest: &str) -> String {
    format!(
        "{{kind: {kind}, metadata: {{name: web}}, \
         spec: {{template: {{metadata: {{labels: {{app: web}}}}, spec: {{containers: [{{}}]}}}}, {spec}}}, {rest}}}"
    )
}

fn owner(kind: &str, name: &str) -> String {
    format!("ownerReferences: [{{apiVersion: apps/v1, kind: {kind}, name: {name}, controller: true}}]")
}

fn member(name: &str, meta: &str, phase: &str) -> String {
    format!(
        "{{kind: Pod, metadata: {{name: {name}, labels: {{app: web, pod-template-hash: h}}, {meta}}}, \
         spec: {{nodeName: a, containers: [{{}}]}}, status: {{phase: {phase}}}}}"
    )
}

#[test]
fn each_kind_makes_as_many_pods_as_its_controller_would() {
    for (kind, spec, rest, expected) in [
        ("Deployment", SELECTOR, "", "web-00001@a"),
        ("Deployment", "replicas: 0", "", ""),
        ("ReplicaSet", "replicas: 2", "", "web-00001@a web-00002@a"),
        ("ReplicationController", "selector: {app: web}", "", "web-00001@a"),
        ("StatefulSet", "replicas: 2, ordinals: {start: 3}", "", "web-3@a web-4@a"),
        ("StatefulSet", "volumeClaimTemplates: [{metadata: {name: data}}]", "", "web-0@a"),
        ("Job", "parallelism: 2", "", "web-00001@a web-00002@a"),
        ("Job", "parallelism: 5, completions: 3", "status: {succeeded: 2}", "web-00001@a"),
        ("Job", "suspend: true", "", ""),
        ("Job", "", "status: {conditions: [{type: Failed, status: 'True'}]}", ""),
    ] {
        assert_eq!(
            places(&run(&[&node("a", ""), &workload(kind, spec, rest)])),
            expected,
            "{kind} {spec} {rest}"
        );
    }
}

#[test]
fn replicas_are_spread_by_default() {
    // Without spreading, both would take the roomier node.
    let roomy = node("a", "").replace("cpu: 4", "cpu: 400");
    for (kind, spec) in [("Deployment", SELECTOR), ("StatefulSet", SELECTOR), ("ReplicationController", "")] {
        let report = run(&[&roomy, &node("b", ""), &workload(kind, &format!("replicas: 2, {spec}"), "")]);
        assert_ne!(report.pods[0].node, report.pods[1].node, "{kind}");
    }
}

#[test]
fn what_a_dump_holds_is_not_doubled() {
    let deployment = |replicas: u8| workload("Deployment", &format!("replicas: {replicas}"), "");
    let set = workload("ReplicaSet", "replicas: 2", "")
        .replace("name: web", &format!("name: web-h, {}", owner("Deployment", "web")));
    let [x, y] = ["web-h-x", "web-h-y"].map(|name| member(name, &owner("ReplicaSet", "web-h"), "Running"));
    let failed = y.replace("Running", "Failed");
    let stateful = workload("StatefulSet", "replicas: 2", "");
    let daemons = workload("DaemonSet", "", "");
    for (dump, expected) in [
        (vec![&deployment(2), &set, &x, &y], "web-h-x@a web-h-y@a"),
        (vec![&deployment(2), &x, &y], "web-h-x@a web-h-y@a"),
        (vec![&deployment(2), &set], "web-h-00001@a web-h-00002@a"),
        (vec![&deployment(2), &set, &x, &failed], "web-h-00001@a web-h-x@a"),
        (vec![&deployment(3), &set, &x, &y], "web-00001@a web-h-x@a web-h-y@a"),
        (vec![&deployment(1), &member("web-h-x", "", "Running")], "web-h-x@a"),
        (vec![&stateful, &member("web-1", &owner("StatefulSet", "web"), "Running")], "web-0@a web-1@a"),
        (vec![&daemons, &member("web-x", &owner("DaemonSet", "web"), "Running")], "web-x@a"),
    ] {
        let text = dump.iter().map(|document| document.as_str()).collect::<Vec<_>>().join("\n---\n");
        assert_eq!(places(&run(&[&node("a", ""), &text])), expected, "{text}");
    }
}

#[test]
fn a_daemon_set_has_a_pod_on_each_node_that_it_may_use() {
    let documents = [
        node("cordoned", "unschedulable: true"),
        node("plain", ""),
        node("tainted", "taints: [{key: k, effect: NoSchedule}]"),
        workload("DaemonSet", SELECTOR, ""),
    ]
    .join("\n---\n");
    assert_eq!(places(&run(&[&documents])), "web-cordoned@cordoned web-plain@plain");

    let mut settings = Settings::default();
    settings.node_selector.push("kubernetes.io/hostname:plain".parse().unwrap());
    let selective = Simulation::new(&registry(), settings).unwrap();
    assert_eq!(places(&finish(selective, documents).unwrap()), "web-plain@plain");
}

#[test]
fn a_workload_that_brings_no_pod_is_named_unless_it_is_part_of_a_dump() {
    let workload = |kind: &str, meta: &str, spec: &str| {
        format!(
            "{{{kind}, metadata: {{{meta}}}, spec: {{template: {{spec: {{containers: [{{}}]}}}}, {spec}}}}}"
        )
    };
    let report = run(&[
        &node("a", "unschedulable: true, taints: [{key: k, effect: NoSchedule}]"),
        &workload("kind: TrainingRun, apiVersion: example.com/v1", "name: new", ""),
        &workload("kind: TrainingRun, apiVersion: example.com/v1", "name: old, resourceVersion: '1'", ""),
        &workload("kind: Job", "name: held", "suspend: true"),
        &workload("kind: Job", "name: dumped, resourceVersion: '1'", "suspend: true"),
        &workload("kind: Job", "name: waits", ""),
        &workload("kind: Deployment", "name: idle", "replicas: 0"),
        &workload("kind: DaemonSet", "name: agent", ""),
        "{kind: Ingress, metadata: {name: door}, spec: {rules: []}}",
    ]);
    let expected = [
        ("TrainingRun.example.com new", "this kind is not expanded"),
        ("Job default/held", "it is suspended"),
        ("Deployment default/idle", "its replicas are 0"),
        ("DaemonSet default/agent", "no node suits"),
    ];
    assert_eq!(report.passed_over.len(), expected.len(), "{report}");
    for (object, reason) in expected {
        assert!(
            report.to_string().lines().any(|line| line.contains(object) && line.contains(reason)),
            "{report}"
        );
    }
}
