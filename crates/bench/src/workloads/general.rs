//! Resources, preemption and churn.

use bayplan_kubernetes::wire;
use bayplan_scheduler::Event;
use serde_json::{Value, json};

use super::Workload;
use crate::Options;
use crate::harness::Harness;
use crate::objects::{HOST, Object, node, node_terms, one_of_100, pod, required, sized, term, unique};
use crate::waiting::{of_team, weighted_teams};

pub(super) const ALL: &[Workload] = &[
    ("SchedulingBasic", |options| {
        let mut harness = Harness::with_nodes(options.count(5000));
        harness.pods(options.count(1000), pod);
        harness.backlog(options.count(10_000), pod)
    }),
    ("100 shapes", |options| {
        Harness::with_nodes(options.count(5000)).backlog(options.count(5000), one_of_100)
    }),
    ("No two alike", |options| {
        let count = options.count(5000);
        Harness::with_nodes(count).backlog(count, |i| unique(i, i, count))
    }),
    ("SchedulingDaemonset", |options| {
        let mut harness = Harness::with_nodes(options.count(15_000));
        harness.nodes([big_node()]);
        let pinned = node_terms("matchFields", "metadata.name", &["big"]);
        let path = "spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution";
        harness.backlog(options.count(30_000), |i| light(i).with(path, pinned.clone()))
    }),
    ("PreemptionBasic, for each preemption", |options| preempt(options.count(1000), options.count(1000))),
    ("PreemptionAsync, for each preemption", |options| preempt(options.count(5000), options.count(200))),
    ("PreemptionAsync with 10 weighted queues, for each preemption", |options| {
        let (mut harness, nodes, count) =
            (Harness::new(&weighted_teams()), options.count(5000), options.count(200));
        harness.nodes((0..nodes).map(node));
        harness.pods(4 * nodes, |i| of_team(sized(i, 900, 500 << 10), i % nodes).on(i % nodes));
        let cost = harness.backlog(count, |i| of_team(preemptor(i), i));
        assert_eq!(harness.evictions, 3 * count);
        cost
    }),
    ("PreemptionAsync", |options| {
        let (mut harness, count) = (crowded(options.count(5000)), options.count(5000).next_multiple_of(100));
        harness.measure(count + count / 100, |harness| {
            for _ in 0..count / 100 {
                harness.pods(100, |i| sized(i, 50, 500 << 10));
                harness.pod(preemptor);
                harness.settle();
            }
        })
    }),
    ("Unschedulable", |options| {
        let mut harness = Harness::with_nodes(options.count(5000));
        harness.pods(options.count(100), pod);
        harness.disturbed(options.count(10_000), |harness| _ = harness.pod(too_large))
    }),
    ("SchedulingWithMixedChurn", churn),
    ("SchedulingWhileGated", |options| {
        let mut harness = gated(options, light);
        let mut leaving: Vec<_> = (0..options.count(20_000)).map(|_| harness.pod(light)).collect();
        harness.disturbed(options.count(20_000), |harness| {
            leaving
                .drain(leaving.len().saturating_sub(100)..)
                .for_each(|uid| harness.send(Event::PodGone(uid)));
        })
    }),
    ("SchedulingGatedPodsWithPodAffinity", |options| {
        let affinity = required("podAffinity", &term("web", HOST));
        let mut harness = gated(options, |i| light(i).with("spec.affinity", affinity.clone()));
        harness.backlog(options.count(20_000), |i| light(i).app("web"))
    }),
];

fn big_node() -> Value {
    let size = json!({"cpu": "4000", "memory": "32Ti", "pods": "90000"});
    node(0).with("metadata.name", "big").label(HOST, "big").with("status.allocatable", size)
}

fn light(number: usize) -> Value {
    sized(number, 0, 0)
}

fn too_large(number: usize) -> Value {
    sized(number, 9000, 500 << 10).with("spec.priority", 10)
}

fn preemptor(number: usize) -> Value {
    sized(number, 3000, 500 << 10).with("spec.priority", 10)
}

/// Four pods of 900m on each node.
fn crowded(nodes: usize) -> Harness {
    let mut harness = Harness::with_nodes(nodes);
    harness.pods(4 * nodes, |i| sized(i, 900, 500 << 10).on(i % nodes));
    harness
}

fn preempt(nodes: usize, count: usize) -> f64 {
    let mut harness = crowded(nodes);
    let cost = harness.backlog(count, preemptor);
    assert_eq!(harness.evictions, 3 * count);
    cost
}

fn gated(options: &Options, make: impl Fn(usize) -> Value) -> Harness {
    let mut harness = Harness::new("");
    harness.nodes([big_node()]);
    harness.pods(options.count(10_000), |i| {
        make(i).with("spec.schedulingGates", json!([{"name": "example.com/gate"}]))
    });
    harness
}

/// A node, a pod that fits nowhere and a Service come, and go again.
fn churn(options: &Options) -> f64 {
    let (nodes, mut present) = (options.count(5000), None);
    let meta = json!({"namespace": "default", "name": "churn"});
    let service = json!({"metadata": meta, "spec": {"selector": {"app": "churn"}}});
    Harness::with_nodes(nodes).disturbed(options.count(10_000), |harness| {
        if let Some(uid) = present.take() {
            harness.send(Event::PodGone(uid));
            harness.send(Event::NodeGone(format!("n{nodes}").into()));
            let meta = serde_json::from_value(meta.clone()).expect("it is well-formed");
            harness.send(bayplan_kubernetes::Converter::removal::<wire::Service>(&meta));
        } else {
            present = Some(harness.pod(too_large));
            harness.nodes([node(nodes).with("spec.unschedulable", true)]);
            harness.add::<wire::Service>(service.clone());
        }
    })
}
