//! A bad file gives the place, the object and the field.

use crate::{finish, node, pod, simulation};

#[test]
fn each_mistake_is_located() {
    let workload = |spec: &str| format!("{{kind: Deployment, metadata: {{name: d}}, spec: {{{spec}}}}}");
    let plain = pod("p", "1", "");
    for (text, expected) in [
        ("kind: Pod\nmetadata: [\n".to_owned(), "not valid YAML"),
        ("{\"kind\": \"Pod\",\n\"metadata\": {\"name\": \"p}".to_owned(), "in.yaml:2: not valid JSON"),
        ("kind: Secret\n---\nhello".to_owned(), "in.yaml:3: expected a Kubernetes object"),
        ("kind: 'Node '".to_owned(), "\"Node \" is not a kind"),
        ("{kind: PODLIST, items: []}".to_owned(), "like List or PodList"),
        ("{kind: Pod, metadata: {name: p, namespace: A.b}}".to_owned(), "metadata.namespace: \"A.b\""),
        ("metadata: {name: p}".to_owned(), "in.yaml:1: p: kind: is missing"),
        (
            "kind: List\nitems:\n- kind: Secret\n- kind: Pod".to_owned(),
            "in.yaml:4: Pod: metadata.name: is missing",
        ),
        ("{\"items\": [\n\n{\"kind\": \"Node\"}]}".to_owned(), "in.yaml:3: Node: metadata.name"),
        ("kind: pod".to_owned(), "kind: write it as Pod"),
        ("{kind: Deployment, apiVersion: v1}".to_owned(), "write apps/v1"),
        ("{kind: Pod, metadata: {name: p}}".to_owned(), "Pod default/p: spec.containers: is missing"),
        (
            "{kind: Pod, metadata: {name: p, labels: {v: 1}}}".to_owned(),
            "metadata.labels.v: invalid type: integer `1`",
        ),
        (
            format!("{plain}\n---\n{plain}"),
            "in.yaml:3: Pod default/p: metadata.name: is already given at in.yaml:1",
        ),
        (pod("p", "2GB", ""), "spec.containers[0].resources.limits.cpu: \"2GB\" is not a quantity"),
        (pod("p", "-1", ""), "limits.cpu: is -1, but must be zero or more"),
        (pod("p", "1, gpu: 1", ""), "limits.gpu: is not a resource"),
        (pod("p", "1}, requests: {cpu: 2", ""), "requests.cpu: is 2, but must be at most the limit"),
        (pod("p", "1", "priority: high"), "spec.priority: invalid type"),
        (
            pod("p", "1", "priorityClassName: gold"),
            "spec.priorityClassName: there is no PriorityClass \"gold\"",
        ),
        (
            pod("p", "1", "tolerations: [{key: k, operator: equal}]"),
            "spec.tolerations[0].operator: \"equal\"",
        ),
        (node("a", "taints: [{key: k, effect: Nope}]"), "Node a: spec.taints[0].effect: \"Nope\""),
        (workload("replicas: -1, template: {}"), "Deployment default/d: spec.replicas: invalid value"),
        (workload("replicas: 2000000000, template: {}"), "spec.replicas: 2000000000 more pods"),
        (workload("selector: {matchLabels: {a: b}}, template: {}"), "spec.selector: does not match"),
        (
            workload("template: {spec: {containers: [{}], overhead: {cpu: x}}}"),
            "spec.template.spec.overhead.cpu",
        ),
        ("{kind: Pod, metadata: {name: \"\\e[2J\"}}".to_owned(), "Pod default/\\u{1b}[2J: "),
    ] {
        let error = finish(simulation(), &text).unwrap_err().to_string();
        assert!(error.starts_with("in.yaml") && error.contains(expected), "{text}\n{error}");
    }
}

#[test]
fn bytes_that_are_not_text_are_refused_with_their_line() {
    let error = finish(simulation(), b"kind: Pod\n# caf\xe9").unwrap_err();
    assert_eq!(error.to_string(), "in.yaml:2: this is not UTF-8 text; save the file as UTF-8");
}
