//! What the API server would add.

use crate::{node, places, pod, run};

#[test]
fn requests_come_from_limits_and_overhead_from_the_runtime_class() {
    let class = "{kind: RuntimeClass, metadata: {name: vm}, overhead: {podFixed: {cpu: 250m}}}";
    let bare = "{kind: Pod, metadata: {name: p}, spec: {containers: [{}], resources: {limits: {cpu: 3}}}}";
    for (pod, millicores) in [
        (pod("p", "1", ""), 1000),
        (pod("p", "1", "runtimeClassName: vm"), 1250),
        (pod("p", "1", "resources: {limits: {cpu: 3}}"), 1000),
        (bare.to_owned(), 3000),
    ] {
        assert_eq!(run(&[&node("a", ""), &pod, class]).resources[0].requested, millicores, "{pod}");
    }
}

#[test]
fn priority_and_policy_come_from_the_class() {
    let classes = "kind: PriorityClassList\nitems:
- {metadata: {name: usual}, value: 5, globalDefault: true}
- {metadata: {name: low}, value: 1}
- {metadata: {name: high}, value: 9}
- {metadata: {name: polite}, value: 9, preemptionPolicy: Never}";
    for (old, new, expected) in [
        ("", "high", "new@a"),
        ("", "system-node-critical", "new@a"),
        ("low", "", "new@a"),
        ("", "low", "old@a new@-"),
        ("", "polite", "old@a new@-"),
    ] {
        let old = pod("old", "4", &format!("nodeName: a, priorityClassName: '{old}'"));
        let new = pod("new", "4", &format!("priorityClassName: '{new}'"));
        assert_eq!(places(&run(&[&node("a", ""), &old, &new, classes])), expected, "{old}\n{new}");
    }
}

#[test]
fn a_pod_on_the_host_network_takes_its_container_ports() {
    let server = |name: &str| {
        format!(
            "{{kind: Pod, metadata: {{name: {name}}}, spec: {{hostNetwork: true, containers: [{{ports: [{{containerPort: 80}}]}}]}}}}"
        )
    };
    assert_eq!(places(&run(&[&node("a", ""), &server("z"), &server("b")])), "z@a b@-");
}

#[test]
fn a_pod_tolerates_the_evicting_taint_of_a_node_that_is_not_ready() {
    for (effect, expected) in [("NoExecute", "p@a"), ("NoSchedule", "p@-")] {
        let node = node("a", &format!("taints: [{{key: node.kubernetes.io/not-ready, effect: {effect}}}]"));
        assert_eq!(places(&run(&[&node, &pod("p", "1", "")])), expected);
    }
}

#[test]
fn label_keys_narrow_a_term_and_namespaces_have_their_name_as_a_label() {
    let default = "namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: default}}";
    for (narrowing, expected) in [
        ("matchLabelKeys: [app]", "old@a new@a"),
        ("mismatchLabelKeys: [app]", "old@a new@-"),
        (default, "old@a new@-"),
    ] {
        let term = format!("{{topologyKey: kubernetes.io/hostname, labelSelector: {{}}, {narrowing}}}");
        let spec = format!(
            "affinity: {{podAntiAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}"
        );
        let report = run(&[&node("a", ""), &pod("old", "1", "nodeName: a"), &pod("new", "1", &spec)]);
        assert_eq!(places(&report), expected, "{narrowing}");
    }
}

#[test]
fn a_budget_without_a_status_is_worked_out_from_its_pods() {
    for (rule, victim) in
        [("minAvailable: 1", "dear"), ("maxUnavailable: 0", "dear"), ("maxUnavailable: 10%", "cheap")]
    {
        let report = run(&[
            &node("a", ""),
            &node("b", ""),
            &pod("cheap", "4", "nodeName: a"),
            &pod("dear", "4", "nodeName: b, priority: 1"),
            &pod("new", "4", "priority: 9"),
            &format!(
                "{{kind: PodDisruptionBudget, metadata: {{name: b}}, spec: {{{rule}, selector: {{matchLabels: {{app: cheap}}}}}}}}"
            ),
        ]);
        assert_eq!(
            report.evicted.iter().map(|pod| pod.name.as_str()).collect::<Vec<_>>(),
            [victim],
            "{rule}"
        );
    }
}
