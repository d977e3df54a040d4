//! Topology spread.

use bayplan_kubernetes::wire;
use serde_json::json;

use super::Workload;
use crate::Options;
use crate::harness::Harness;
use crate::objects::{HOST, Object, ZONE, node, pod, spread, spread_pod};

pub(super) const ALL: &[Workload] = &[
    ("TopologySpreading", |options| {
        one_on_each(options).backlog(options.count(5000), |i| spread_pod(i, spread(ZONE, 5, "DoNotSchedule")))
    }),
    ("PreferredTopologySpreading", |options| {
        one_on_each(options)
            .backlog(options.count(5000), |i| spread_pod(i, spread(ZONE, 5, "ScheduleAnyway")))
    }),
    ("DefaultTopologySpreading", |options| {
        let (mut harness, meta) = (one_on_each(options), json!({"namespace": "default", "name": "web"}));
        harness.add::<wire::Service>(json!({"metadata": meta, "spec": {"selector": {"app": "web"}}}));
        harness.backlog(options.count(50_000), |i| pod(i).app("web"))
    }),
    ("SchedulingWithNodeInclusionPolicy", |options| {
        let (open, taints) = (options.count(4000), json!([{"key": "closed", "effect": "NoSchedule"}]));
        let mut harness = Harness::with_nodes(open);
        harness.nodes((0..options.count(1000)).map(|i| node(open + i).with("spec.taints", taints.clone())));
        let even = spread(HOST, 1, "DoNotSchedule")
            .with("nodeAffinityPolicy", "Honor")
            .with("nodeTaintsPolicy", "Honor");
        harness.backlog(open, |i| spread_pod(i, even.clone()))
    }),
];

fn one_on_each(options: &Options) -> Harness {
    let mut harness = Harness::with_nodes(options.count(5000));
    harness.pods(options.count(5000), pod);
    harness
}
