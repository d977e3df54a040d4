//! A DaemonSet's pod belongs to the partition of its node, as nodes come and change.

use bayplan_framework::engine::Path;
use bayplan_scheduler::Subject;
use serde_json::{Value, json};

use crate::objects::{HOST, node, object, pod, with};
use crate::site::Site;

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

fn site(objects: impl IntoIterator<Item = Value>) -> Site {
    let mut site = Site::configured(POOLS, Path::Fast, objects.into_iter().chain([fast("spare")]));
    site.settle();
    site
}

/// Its partition and queue.
fn charge(site: &mut Site) -> String {
    let charge = site.scheduler.explain(&Subject::new("default", "agent")).unwrap().charge.unwrap();
    format!("{} {}", charge.partition, charge.queue)
}

#[test]
fn it_starts_on_a_node_that_arrives_after_it() {
    let mut site = site([node("plain"), agent("n", "1")]);
    assert_eq!(site.places(), "agent@-");
    assert_eq!(site.add([fast("n")]).wait(10).places(), "agent@n");
    assert_eq!(charge(&mut site), "fast root.default");
}

#[test]
fn it_follows_a_node_that_changes_partition_while_it_waits() {
    for (before, after, expected) in [(node("n"), fast("n"), "fast"), (fast("n"), node("n"), "default")] {
        let mut site = site([before, with(pod("full", "4"), "spec.nodeName", "n"), agent("n", "1")]);
        assert_eq!(site.add([after]).wait(10).places(), "agent@- full@n");
        site.server.delete("Pod", "full");
        assert_eq!(site.wait(10).wait(10).places(), "agent@n");
        assert_eq!(charge(&mut site), format!("{expected} root.default"));
    }
}

#[test]
fn one_that_runs_already_is_charged_where_its_node_is() {
    let running = || with(agent("n", "1"), "spec.nodeName", "n");
    assert_eq!(charge(&mut site([fast("n"), running()])), "fast root.default");
    let mut site = site([running()]);
    assert_eq!(charge(site.add([fast("n")])), "fast root.default");
    assert_eq!(charge(site.add([node("n")])), "default root.default");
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
        let mut site = site([namespace(), node, agent("n", "1")]);
        assert_eq!(site.places(), "agent@n", "{}", site.why("agent"));
        assert_eq!(charge(&mut site), expected);
    }
}

#[test]
fn another_pod_is_told_of_the_partition_whose_nodes_would_suit_it() {
    let selecting = |name, pool| with(pod(name, "1"), "spec.nodeSelector", json!({"pool": pool}));
    let full = with(pod("full", "4"), "spec.nodeName", "plain");
    let pods = [full, selecting("lost", "fast"), selecting("nowhere", "slow"), pod("short", "1")];
    let mut site = site([node("plain")].into_iter().chain(pods));
    for (pod, is_told) in [("lost", true), ("nowhere", false), ("short", false)] {
        let explained = site.scheduler.explain(&Subject::new("default", pod)).unwrap().message;
        for message in [site.why(pod), &explained] {
            assert!(message.contains("0/1 nodes are available"), "{message}");
            assert_eq!(message.contains("give it the label bayplan.io/partition=fast"), is_told, "{message}");
        }
    }
    let labelled =
        with(selecting("lost", "fast"), "metadata.labels", json!({"bayplan.io/partition": "fast"}));
    assert!(site.add([labelled]).wait(10).places().contains("lost@spare"));
}
