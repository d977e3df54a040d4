use bayplan_framework::model::{Namespace, ObjectKey, Weighted};
use bayplan_framework::testing::{Bench, HOSTNAME, PodBuilder, node, pod};
use serde_json::{Value, json};

use crate::{ZONE, app, term, with_arguments};

/// Two nodes in zone a, one in zone b, and one in none.
fn cluster(arguments: Value) -> Bench {
    let mut bench = with_arguments("InterPodAffinity", arguments);
    for name in ["a1", "a2", "b1"] {
        bench.node(node(name, "cpu=4").label(ZONE, &name[..1]));
    }
    bench.node(node("bare", "cpu=4"));
    bench
}

fn member(app: &str) -> PodBuilder {
    pod(app, "cpu=1").label("app", app)
}

fn near(pod: PodBuilder, app: &str, key: &str) -> PodBuilder {
    pod.spec(|spec| spec.pod_affinity.required.push(term(app, key)))
}

fn far(pod: PodBuilder, app: &str, key: &str) -> PodBuilder {
    pod.spec(|spec| spec.pod_anti_affinity.required.push(term(app, key)))
}

#[test]
fn the_first_of_a_kind_may_go_wherever_the_key_is_and_the_rest_follow_it() {
    let mut bench = cluster(Value::Null);
    assert_eq!(bench.outcome(near(member("db"), "db", ZONE)), "a1=0 a2=0 b1=0");
    let none = "0/4 nodes are available: 4 node(s) didn't match pod affinity rules.";
    assert_eq!(bench.outcome(near(member("web"), "db", ZONE)), none);
    bench.place(member("db"), "a2");
    assert_eq!(bench.outcome(near(member("db"), "db", ZONE)), "a1=0 a2=0");
}

#[test]
fn only_a_pod_that_meets_all_required_terms_counts() {
    let mut bench = cluster(Value::Null);
    bench.place(member("db"), "a1").place(member("cache"), "a1");
    let outcome = bench.outcome(near(near(member("web"), "db", ZONE), "cache", ZONE));
    assert_eq!(outcome, "0/4 nodes are available: 4 node(s) didn't match pod affinity rules.");
}

#[test]
fn anti_affinity_works_both_ways_and_spares_nodes_without_the_key() {
    let mut bench = cluster(Value::Null);
    bench.place(far(member("db"), "web", ZONE), "a1").place(member("etl"), "b1");
    assert_eq!(bench.outcome(member("web")), "b1=0 bare=0");
    assert_eq!(bench.outcome(far(member("web"), "etl", ZONE)), "bare=0");
    assert_eq!(bench.outcome(member("web").namespace("other")), "a1=0 a2=0 b1=0 bare=0");
    bench.place(member("etl"), "bare");
    assert_eq!(
        bench.outcome(far(member("web"), "etl", HOSTNAME)),
        "0/4 nodes are available: 2 node(s) didn't match pod anti-affinity rules, \
         2 node(s) didn't satisfy existing pods anti-affinity rules."
    );
}

#[test]
fn a_namespace_selector_follows_the_namespaces_labels() {
    let mut bench = cluster(Value::Null);
    bench.place(member("db").namespace("blue"), "b1");
    let avoiding = || {
        far(member("web"), "db", ZONE)
            .spec(|spec| spec.pod_anti_affinity.required[0].namespace_selector = Some(app("shared")))
    };
    assert_eq!(bench.outcome(avoiding()), "a1=0 a2=0 b1=0 bare=0");
    let mut blue = Namespace::default();
    blue.labels = [("app", "shared")].into_iter().collect();
    bench.object(ObjectKey::global("blue"), blue);
    assert_eq!(bench.outcome(avoiding()), "a1=0 a2=0 bare=0");
}

#[test]
fn scores_run_from_the_most_repelling_node_to_the_most_attracting() {
    let mut bench = cluster(Value::Null);
    bench.place(near(member("db"), "web", ZONE), "a1").place(member("etl"), "b1");
    let shy = member("web")
        .spec(|spec| spec.pod_anti_affinity.preferred.push(Weighted { weight: 2, term: term("etl", ZONE) }));
    assert_eq!(bench.outcome(shy), "a1=100 a2=100 b1=0 bare=66");
}

#[test]
fn the_arguments_can_silence_placed_pods() {
    for (arguments, expected) in [
        (Value::Null, "a1=100 a2=100 b1=0 bare=0"),
        (json!({"hardPodAffinityWeight": 0}), "a1=0 a2=0 b1=0 bare=0"),
        (json!({"ignorePreferredTermsOfExistingPods": true}), "a1=0 a2=0 b1=0 bare=0"),
    ] {
        assert_eq!(
            cluster(arguments).place(near(member("db"), "web", ZONE), "a1").outcome(member("web")),
            expected
        );
    }
}

#[test]
fn counts_stay_right_after_thousands_of_selectors_have_come_and_gone() {
    let mut bench = cluster(Value::Null);
    bench.place(far(member("db"), "web", ZONE), "a1");
    assert_eq!(bench.outcome(far(member("etl"), "db", HOSTNAME)), "a2=0 b1=0 bare=0");
    for i in 0..5000 {
        bench.choose(&far(member("etl"), &format!("job{i}"), ZONE).build()).unwrap();
    }
    bench.place(member("db"), "b1");
    assert_eq!(bench.outcome(far(member("etl"), "db", HOSTNAME)), "a2=0 bare=0");
    assert_eq!(bench.outcome(member("web")), "b1=0 bare=0");
}
