//! A DaemonSet's pod belongs to the partition of its node, as nodes come and change.

use bayplan_framework::engine::Path;
use bayplan_scheduler::Subject;
use serde_json::{Value, json};

use crate::harness::Harness;
use crate::objects::{HOST, node, object, pod, with};

const POOLS: &str =
    "[queues.infra]\n[partitions.fast]\nnode-selector = ['pool=fast']\n[partitions.fast.queues.train]";

fn fast(name: &str) -> Value {
    with(node(name), "metadata.labels", json!({HOST: name, "pool": "fast"}))
}

fn agent(node: &str, cpu: &str) -> Value {
    let owner =
        json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "d", "uid": "d", "controller": true});
    let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
    let pod = with(pod("agent", cpu), "metadata.ownerReferences", json!([owner]));
    with(
        pod,
        "spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms",
        json!([term]),
    )
}

fn harness(objects: impl IntoIterator<Item = Value>) -> Harness {
    let mut harness = Harness::configured(POOLS, Path::Fast, objects.into_iter().chain([fast("spare")]));
    harness.settle();
    harness
}

/// Its partition and queue.
fn charge(harness: &mut Harness) -> String {
    let charge = harness.scheduler.explain(&Subject::new("default", "agent")).unwrap().charge.unwrap();
    format!("{} {}", charge.partition, charge.queue)
}

#[test]
fn it_starts_on_a_node_that_arrives_after_it() {
    let mut harness = harness([node("plain"), agent("n", "1")]);
    assert_eq!(harness.places(), "agent@-");
    assert_eq!(harness.add([fast("n")]).wait(10).places(), "agent@n");
    assert_eq!(charge(&mut harness), "fast root.default");
}

#[test]
fn it_follows_a_node_that_changes_partition_while_it_waits() {
    for (before, after, expected) in [(node("n"), fast("n"), "fast"), (fast("n"), node("n"), "default")] {
        let mut harness = harness([before, with(pod("full", "4"), "spec.nodeName", "n"), agent("n", "1")]);
        assert_eq!(harness.add([after]).wait(10).places(), "agent@- full@n");
        harness.server.delete("Pod", "full");
        assert_eq!(harness.wait(10).wait(10).places(), "agent@n");
        assert_eq!(charge(&mut harness), format!("{expected} root.default"));
    }
}

#[test]
fn one_that_runs_already_is_charged_where_its_node_is() {
    let running = || with(agent("n", "1"), "spec.nodeName", "n");
    assert_eq!(charge(&mut harness([fast("n"), running()])), "fast root.default");
    let mut harness = harness([running()]);
    assert_eq!(charge(harness.add([fast("n")])), "fast root.default");
    assert_eq!(charge(harness.add([node("n")])), "default root.default");
}

#[test]
fn its_namespace_may_name_a_queue_that_only_another_partition_has() {
    let namespace = || {
        with(
            object("Namespace", "default", json!({})),
            "metadata.labels",
            json!({"bayplan.io/queue": "infra"}),
        )
    };
    for (node, expected) in [(node("n"), "default root.infra"), (fast("n"), "fast root.infra")] {
        let mut harness = harness([namespace(), node, agent("n", "1")]);
        assert_eq!(harness.places(), "agent@n", "{}", harness.why("agent"));
        assert_eq!(charge(&mut harness), expected);
    }
}

#[test]
fn another_pod_is_told_of_the_partition_whose_nodes_would_suit_it() {
    let selecting = |name, pool| with(pod(name, "1"), "spec.nodeSelector", json!({"pool": pool}));
    let full = with(pod("full", "4"), "spec.nodeName", "plain");
    let pods = [full, selecting("lost", "fast"), selecting("nowhere", "slow"), pod("short", "1")];
    let mut harness = harness([node("plain")].into_iter().chain(pods));
    for (pod, is_told) in [("lost", true), ("nowhere", false), ("short", false)] {
        let explained = harness.scheduler.explain(&Subject::new("default", pod)).unwrap().message;
        for message in [harness.why(pod), &explained] {
            assert!(message.contains("0/1 nodes are available"), "{message}");
            assert_eq!(message.contains("give it the label bayplan.io/partition=fast"), is_told, "{message}");
        }
    }
    let labelled =
        with(selecting("lost", "fast"), "metadata.labels", json!({"bayplan.io/partition": "fast"}));
    assert!(harness.add([labelled]).wait(10).places().contains("lost@spare"));
}
