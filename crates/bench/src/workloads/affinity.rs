//! Affinity to pods and to nodes.

use bayplan_kubernetes::wire;
use serde_json::{Value, json};

use super::Workload;
use crate::Options;
use crate::harness::Harness;
use crate::objects::{HOST, Object, ZONE, node, node_terms, pod, preferred, required, term};

/// What a pod wants of the others with its label.
#[derive(Clone, Copy, Debug)]
enum AffinityKind {
    SameZone,
    OtherHost,
    RatherSameHost,
    RatherOtherHost,
}

/// Where it looks for them.
#[derive(Clone, Copy)]
enum Scope {
    TwoNamed,
    HundredSelected,
}

use AffinityKind::{OtherHost, RatherOtherHost, RatherSameHost, SameZone};
use Scope::{HundredSelected, TwoNamed};

pub(super) const ALL: &[Workload] = &[
    ("SchedulingPodAntiAffinity", |options| alike(options, OtherHost, TwoNamed, [5000, 1000, 2000])),
    ("SchedulingPodMatchingAntiAffinity", |options| {
        let mut harness = harness(options.count(5000));
        harness.pods(options.count(1000), |i| with_affinity(i, OtherHost, TwoNamed));
        harness.backlog(options.count(5000), |i| {
            with_affinity(i, OtherHost, TwoNamed).with("spec.affinity", Value::Null)
        })
    }),
    ("SchedulingPodAffinity", |options| alike(options, SameZone, TwoNamed, [5000; 3])),
    ("SchedulingPreferredPodAffinity", |options| alike(options, RatherSameHost, TwoNamed, [5000; 3])),
    ("SchedulingPreferredPodAntiAffinity", |options| alike(options, RatherOtherHost, TwoNamed, [5000; 3])),
    ("SchedulingNodeAffinity", |options| {
        let path = "spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution";
        let make = |i| pod(i).with(path, node_terms("matchExpressions", ZONE, &["z0", "z1"]));
        let mut harness = harness(options.count(5000));
        harness.pods(options.count(5000), make);
        harness.backlog(options.count(10_000), make)
    }),
    ("MixedSchedulingBasePod", |options| {
        let mut harness = harness(options.count(5000));
        harness.pods(options.count(2000), pod);
        for affinity_kind in [SameZone, OtherHost, RatherSameHost, RatherOtherHost] {
            harness.pods(options.count(2000), |i| with_affinity(i, affinity_kind, TwoNamed));
        }
        harness.backlog(options.count(5000), pod)
    }),
    ("RequiredPodAntiAffinityWithNSSelector", |options| {
        alike(options, OtherHost, HundredSelected, [6000, 4000, 2000])
    }),
    ("PreferredAntiAffinityWithNSSelector", |options| {
        alike(options, RatherOtherHost, HundredSelected, [5000, 4000, 2000])
    }),
    ("RequiredPodAffinityWithNSSelector", |options| {
        alike(options, SameZone, HundredSelected, [5000, 5000, 2000])
    }),
    ("PreferredAffinityWithNSSelector", |options| alike(options, RatherSameHost, HundredSelected, [5000; 3])),
];

/// All nodes are in one zone.
fn harness(nodes: usize) -> Harness {
    let mut harness = Harness::new("");
    for number in 0..100 {
        harness
            .add::<wire::Namespace>(json!({"metadata": {"name": format!("s{number}")}}).label("team", "one"));
    }
    harness.nodes((0..nodes).map(|i| node(i).label(ZONE, "z0")));
    harness
}

fn with_affinity(number: usize, affinity_kind: AffinityKind, scope: Scope) -> Value {
    let app = format!("{affinity_kind:?}");
    let (namespaces, field, value) = match scope {
        TwoNamed => (2, "namespaces", json!(["s0", "s1"])),
        HundredSelected => (100, "namespaceSelector", json!({"matchLabels": {"team": "one"}})),
    };
    let term = |key| term(&app, key).with(field, value.clone());
    let affinity = match affinity_kind {
        SameZone => required("podAffinity", &term(ZONE)),
        OtherHost => required("podAntiAffinity", &term(HOST)),
        RatherSameHost => preferred("podAffinity", &term(HOST)),
        RatherOtherHost => preferred("podAntiAffinity", &term(HOST)),
    };
    pod(number)
        .app(&app)
        .with("metadata.namespace", format!("s{}", number % namespaces))
        .with("spec.affinity", affinity)
}

fn alike(options: &Options, affinity_kind: AffinityKind, scope: Scope, counts: [usize; 3]) -> f64 {
    let [nodes, earlier, measured] = counts.map(|count| options.count(count));
    let mut harness = harness(nodes);
    harness.pods(earlier, |i| with_affinity(i, affinity_kind, scope));
    harness.backlog(measured, |i| with_affinity(i, affinity_kind, scope))
}
