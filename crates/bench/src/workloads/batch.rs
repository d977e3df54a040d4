//! Queues and gangs.

use std::fmt::Write;

use serde_json::json;

use super::Workload;
use crate::Options;
use crate::harness::Harness;
use crate::objects::{Object, ZONE, node, pod};

pub(super) const ALL: &[Workload] = &[
    ("1,000 weighted queues with limits", |options| {
        let path = |i: usize| format!("q{}.q{}.q{}", i % 10, i / 10 % 10, i / 100 % 10);
        let config = (0..1000).fold(String::new(), |mut text, i| {
            _ = writeln!(text, "[queues.'{}']\nweight = {}\nmax = {{ cpu = 100 }}", path(i), 1 + i % 3);
            text
        });
        let mut harness = Harness::new(&config);
        harness.nodes((0..options.count(5000)).map(node));
        harness.backlog(options.count(10_000), |i| pod(i).label("bayplan.io/queue", &path(i)))
    }),
    ("Gangs of 10", |options| gangs(options, 10, None)),
    ("Gangs of 1,000", |options| gangs(options, options.count(1000), None)),
    ("Gangs of 10, each in one zone", |options| gangs(options, 10, Some(ZONE))),
];

fn gangs(options: &Options, size: usize, within: Option<&str>) -> f64 {
    let mut annotations = json!({"bayplan.io/min-members": size.to_string()});
    if let Some(key) = within {
        annotations["bayplan.io/topology-required"] = key.into();
    }
    Harness::with_nodes(options.count(5000)).backlog(options.count(10_000).next_multiple_of(size), |i| {
        pod(i)
            .label("bayplan.io/gang", &format!("g{}", i / size))
            .with("metadata.annotations", annotations.clone())
    })
}
