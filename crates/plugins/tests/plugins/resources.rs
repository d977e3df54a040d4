use bayplan_framework::model::Requests;
use bayplan_framework::testing::{node, pod};
use serde_json::json;

use crate::{alone, with_arguments};

const FIT: &str = "NodeResourcesFit";
const BALANCED: &str = "NodeResourcesBalancedAllocation";
const USAGE: &str = "NodeUsage";

#[test]
fn a_node_counts_under_every_resource_that_it_lacks() {
    let mut bench = alone(FIT);
    bench
        .node(node("a", "cpu=1, memory=1Gi, pods=1"))
        .node(node("b", "cpu=1, memory=8Gi"))
        .place(pod("x", "cpu=0"), "a");
    assert_eq!(
        bench.outcome(pod("p", "cpu=2, memory=2Gi, nvidia.com/gpu=1")),
        "0/2 nodes are available: 1 Insufficient memory, 1 Too many pods, 2 Insufficient cpu, 2 Insufficient nvidia.com/gpu."
    );
}

#[test]
fn counts_sort_as_text() {
    let mut bench = alone(FIT);
    for i in 0..19 {
        bench.node(node(&format!("n{i}"), if i < 2 { "cpu=8, memory=1" } else { "cpu=1, memory=8" }));
    }
    let message = "0/19 nodes are available: 17 Insufficient cpu, 2 Insufficient memory.";
    assert_eq!(bench.outcome(pod("p", "cpu=2, memory=2")), message);
}

#[test]
fn an_exact_fit_passes_and_so_does_asking_nothing_of_an_overcommitted_node() {
    let mut bench = alone(FIT);
    bench.node(node("a", "cpu=2, memory=1Gi")).place(pod("x", "cpu=1, memory=2Gi"), "a");
    assert_eq!(bench.outcome(pod("p", "cpu=1")), "a=0");
    assert_eq!(bench.outcome(pod("p", "cpu=1001m")), "0/1 nodes are available: 1 Insufficient cpu.");
}

#[test]
fn huge_quantities_neither_wrap_nor_round() {
    let mut bench = alone(FIT);
    bench.node(node("plain", "cpu=4, memory=8Gi")).node(node("vast", "cpu=4, memory=20E"));
    assert_eq!(
        bench.outcome(pod("p", "cpu=1, memory=50E")),
        "0/2 nodes are available: 2 Insufficient memory."
    );
    bench.place(pod("x", "cpu=1, memory=19999999999999999999"), "vast");
    assert_eq!(bench.outcome(pod("p", "cpu=1, memory=1")), "plain=87 vast=25");
    assert_eq!(bench.outcome(pod("p", "cpu=1, memory=2")), "plain=87");
}

#[test]
fn only_extended_resources_can_be_ignored() {
    let mut bench = with_arguments(
        FIT,
        json!({"ignoredResources": ["a.io/x", "cpu"], "ignoredResourceGroups": ["b.io"]}),
    );
    bench.node(node("n", "cpu=1, memory=1Gi"));
    assert!(bench.choose(&pod("p", "a.io/x=1, b.io/y=1").build()).is_ok());
    assert_eq!(
        bench.outcome(pod("p", "cpu=2, a.io/y=1")),
        "0/1 nodes are available: 1 Insufficient a.io/y, 1 Insufficient cpu."
    );
}

#[test]
fn a_pod_that_asks_for_nothing_is_scored_as_a_small_one() {
    let mut bench = alone(FIT);
    bench
        .node(node("a", "cpu=1, memory=1000Mi"))
        .node(node("b", "cpu=1, memory=1000Mi"))
        .place(pod("x", "cpu=0"), "b");
    assert_eq!(bench.outcome(pod("p", "cpu=0")), "a=85 b=70");
}

#[test]
fn pod_level_requests_filter_but_do_not_score() {
    let [actual, scored] =
        ["cpu=2", "cpu=100m, memory=200Mi"].map(|text| text.parse::<bayplan_resources::Amount>().unwrap());
    let mut bench = alone(FIT);
    bench.node(node("small", "cpu=1, memory=1000Mi")).node(node("large", "cpu=2, memory=1000Mi"));
    let requests = Requests::new(actual.clone(), actual, scored);
    assert_eq!(bench.outcome(pod("p", "cpu=0").spec(|spec| spec.requests = requests)), "large=87");
}

#[test]
fn most_allocated_weighs_resources_and_leaves_out_scalars_that_the_pod_does_not_use() {
    let resources = json!([{"name": "cpu", "weight": 1}, {"name": "nvidia.com/gpu", "weight": 3}]);
    let mut bench =
        with_arguments(FIT, json!({"scoringStrategy": {"type": "MostAllocated", "resources": resources}}));
    bench.node(node("n", "cpu=10, nvidia.com/gpu=4")).place(pod("x", "cpu=1, nvidia.com/gpu=2"), "n");
    assert_eq!(bench.outcome(pod("p", "cpu=1, nvidia.com/gpu=1")), "n=61");
    assert_eq!(bench.outcome(pod("p", "cpu=1")), "n=20");
}

#[test]
fn a_curve_is_interpolated_rounded_and_blind_to_resources_that_score_nothing() {
    let shape = json!([{"utilization": 20, "score": 0}, {"utilization": 80, "score": 10}]);
    let strategy = json!({"type": "RequestedToCapacityRatio", "requestedToCapacityRatio": {"shape": shape}});
    let mut bench = with_arguments(FIT, json!({"scoringStrategy": strategy}));
    bench.node(node("n", "cpu=100, memory=100"));
    assert_eq!(bench.outcome(pod("p", "cpu=50, memory=10")), "n=50");
    assert_eq!(bench.outcome(pod("p", "cpu=90, memory=40")), "n=67");
    assert_eq!(bench.outcome(pod("p", "cpu=5, memory=5")), "n=0");
}

#[test]
fn balance_is_half_the_gap_between_two_fractions() {
    let mut bench = alone(BALANCED);
    bench.node(node("n", "cpu=4, memory=8Gi")).node(node("no-memory", "cpu=4"));
    assert_eq!(bench.outcome(pod("p", "cpu=2, memory=1Gi")), "n=81 no-memory=100");
    assert_eq!(bench.outcome(pod("p", "cpu=0")), "n=0 no-memory=0");
}

#[test]
fn balance_is_the_standard_deviation_of_three() {
    let resources = json!([{"name": "cpu"}, {"name": "memory"}, {"name": "nvidia.com/gpu"}]);
    let mut bench = with_arguments(BALANCED, json!({"resources": resources}));
    bench.node(node("n", "cpu=10, memory=10, nvidia.com/gpu=10"));
    assert_eq!(bench.outcome(pod("p", "cpu=1, memory=5, nvidia.com/gpu=9")), "n=67");
}

#[test]
fn usage_is_a_weighted_mean_before_the_pod_over_what_a_node_offers() {
    let resources = json!([{"name": "cpu", "weight": 0.5}, {"name": "nvidia.com/gpu", "weight": 1.5}]);
    for (prefer, expected) in [("LeastUsed", "gpus=34 plain=80"), ("MostUsed", "gpus=65 plain=19")] {
        let mut bench = with_arguments(USAGE, json!({"prefer": prefer, "resources": resources}));
        bench
            .node(node("gpus", "cpu=10, nvidia.com/gpu=5"))
            .place(pod("x", "cpu=2, nvidia.com/gpu=4"), "gpus");
        bench.node(node("plain", "cpu=10")).place(pod("y", "cpu=2"), "plain");
        assert_eq!(bench.outcome(pod("p", "cpu=7")), expected);
    }
}

#[test]
fn the_least_used_node_wins_by_however_little() {
    let mut bench = alone(USAGE);
    for (name, used) in [("a", "cpu=3m"), ("b", "cpu=1m"), ("c", "cpu=2m")] {
        bench.node(node(name, "cpu=256, memory=1Ti")).place(pod(name, used), name);
    }
    assert_eq!(bench.outcome(pod("p", "cpu=1")), "a=98 b=99 c=98");
}

#[test]
fn usage_with_the_pod_counts_only_what_it_requests() {
    let mut bench = with_arguments(USAGE, json!({"prefer": "MostUsed", "withPod": true}));
    bench.node(node("large", "cpu=10, memory=20E")).place(pod("x", "memory=19E"), "large");
    bench.node(node("small", "cpu=4, memory=1Gi"));
    assert_eq!(bench.outcome(pod("p", "cpu=2")), "large=19 small=50");
    assert_eq!(bench.outcome(pod("p", "cpu=2, memory=1")), "large=57 small=24");
}
