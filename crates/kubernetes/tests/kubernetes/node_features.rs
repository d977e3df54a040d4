//! What newer nodes declare and newer pods ask of them: features, and taints that are compared as numbers.

use bayplan_framework::engine::Path;
use bayplan_resources::ResourceName;
use serde_json::{Value, json};

use crate::harness::Harness;
use crate::objects::*;

const RESTART_ALL: &str = "RestartAllContainersOnContainerExits";

fn declaring(name: &str, features: &[&str]) -> Value {
    with(node(name), "status.declaredFeatures", features)
}

fn restarting(action: &str) -> Value {
    json!([{"restartPolicyRules": [{"action": action}]}])
}

#[test]
fn a_pod_waits_for_a_node_that_declares_its_feature_and_evicts_nobody() {
    let mounting = json!([{"volumeMounts": [{"name": "a"}, {"name": "b", "bindMountOptions": ["noexec"]}]}]);
    let on_host = with(pod("p", "1"), "spec.hostNetwork", true);
    for (needy, feature) in [
        (with(pod("p", "1"), "spec.containers", restarting("RestartAllContainers")), RESTART_ALL),
        (with(pod("p", "1"), "spec.initContainers", restarting("RestartAllContainers")), RESTART_ALL),
        (with(on_host, "spec.hostUsers", false), "UserNamespacesHostNetworkSupport"),
        (with(pod("p", "1"), "spec.initContainers", mounting), "VolumeBindMountOptions"),
    ] {
        for path in [Path::Fast, Path::Plain] {
            let low = with(pod("low", "4"), "spec.nodeName", "full");
            let mut harness = Harness::configured("", path, [node("full"), declaring("n", &["Other"]), low]);
            harness.add([with(needy.clone(), "spec.priority", 9)]);
            assert!(harness.why("p").contains("node(s) didn't match Pod's required features"), "{needy}");
            assert_eq!(harness.add([declaring("n", &["Other", feature])]).places(), "low@full p@n");
        }
    }
}

#[test]
fn a_pod_needs_every_feature_that_it_uses_and_no_other() {
    let restarts = |name, action| with(pod(name, "1"), "spec.initContainers", restarting(action));
    let both = with(
        with(restarts("both", "RestartAllContainers"), "spec.hostNetwork", true),
        "spec.hostUsers",
        false,
    );
    let mut harness =
        Harness::new([node("n"), restarts("a", "Restart"), with(pod("b", "1"), "spec.hostUsers", false)]);
    assert_eq!(harness.add([with(pod("c", "1"), "spec.hostNetwork", true)]).places(), "a@n b@n c@n");
    assert_eq!(harness.add([declaring("n", &[RESTART_ALL]), both]).places(), "a@n b@n both@- c@n");
}

#[test]
fn nodes_that_lack_a_feature_raise_no_share_of_the_work_that_needs_it() {
    let in_queue = |queue: &str, index| {
        with(pod(&format!("{queue}{index}"), "1"), "metadata.labels", json!({"bayplan.io/queue": queue}))
    };
    let needy = |index| with(in_queue("a", index), "spec.initContainers", restarting("RestartAllContainers"));
    let nodes = [declaring("n1", &[RESTART_ALL]), node("n2"), node("n3"), node("n4")];
    let mut harness = Harness::configured("queues.a.weight = 1\nqueues.b.weight = 1", Path::Fast, nodes);
    let entitled = |harness: &Harness| {
        let tree = harness.scheduler.cluster().partition("default").unwrap().queue_tree();
        ["root.a", "root.b"].map(|path| {
            let queue = tree.iter().find(|queue| queue.path.as_str() == path).unwrap();
            ResourceName::CPU.display(queue.entitled.get(&ResourceName::CPU).unwrap()).to_string()
        })
    };
    harness.add((0..16).flat_map(|index| [needy(index), in_queue("b", index)])).wait(10);
    assert_eq!(entitled(&harness), ["4", "12"]);
    harness.add([declaring("n2", &[RESTART_ALL])]).wait(10);
    assert_eq!(entitled(&harness), ["8", "8"]);
}

#[test]
fn a_file_for_a_newer_kube_scheduler_can_turn_the_filter_off_or_on() {
    for (plugins, place) in [
        (json!({"multiPoint": {"disabled": [{"name": "NodeDeclaredFeatures"}]}}), "p@n"),
        (json!({"filter": {"enabled": [{"name": "NodeDeclaredFeatures"}]}, "placementScore": {}}), "p@-"),
    ] {
        let file = json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
            "profiles": [{"schedulerName": "bayplan", "plugins": plugins}],
        });
        let needy = with(pod("p", "1"), "spec.containers", restarting("RestartAllContainers"));
        assert_eq!(
            Harness::configured(&file.to_string(), Path::Fast, [node("n"), needy]).settle().places(),
            place
        );
    }
}

fn comparing(operator: &str, value: &str) -> Value {
    with(pod("p", "1"), "spec.tolerations", json!([{"key": "uptime", "operator": operator, "value": value}]))
}

#[test]
fn gt_and_lt_compare_the_taints_value_with_the_tolerations() {
    for (taint, operator, threshold, is_tolerated) in [
        ("951", "Gt", "950", true),
        ("1000", "Gt", "950", true),
        ("950", "Gt", "950", false),
        ("0", "Gt", "-1", true),
        ("-2", "Lt", "0", true),
        ("950", "Lt", "950", false),
        ("0951", "Gt", "950", false),
        ("+951", "Gt", "950", false),
        ("-0", "Lt", "950", false),
        ("95.1", "Lt", "950", false),
        ("", "Lt", "950", false),
        ("9223372036854775808", "Gt", "950", false),
    ] {
        let tainted = with(
            node("n"),
            "spec.taints",
            json!([{"key": "uptime", "value": taint, "effect": "NoSchedule"}]),
        );
        let places = Harness::new([tainted, comparing(operator, threshold)]).settle().places();
        assert_eq!(places == "p@n", is_tolerated, "{taint:?} {operator} {threshold}");
    }
}

#[test]
fn a_threshold_that_is_no_number_keeps_its_pod_waiting() {
    let mut harness = Harness::new([node("n"), comparing("Gt", "high")]);
    let why = harness.settle().why("p");
    assert!(
        why.starts_with("Unsupported: spec.tolerations[0].value is not valid: must be a whole number"),
        "{why}"
    );
}
