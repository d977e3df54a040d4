use std::time::{Duration, SystemTime};

use bayplan_framework::model::{Lifecycle, PodAffinityTerm, PreemptionPolicy, Requirement};
use bayplan_framework::testing::{HOSTNAME, PodBuilder, node, pod};
use bayplan_scheduler::Event;

use crate::harness::TestCluster;

fn running(name: &str, cpu: u32, node: &str, started: u64) -> PodBuilder {
    let started = SystemTime::UNIX_EPOCH + Duration::from_secs(started);
    pod(name, &format!("cpu={cpu}")).on(node).edit(|pod| pod.started = Some(started))
}

fn high(cpu: u32) -> PodBuilder {
    pod("high", &format!("cpu={cpu}")).priority(100)
}

fn nomination(cluster: &TestCluster, pod: &str) -> Option<String> {
    cluster.last_report(pod).pod.nominated_node.as_ref().map(ToString::to_string)
}

#[test]
fn the_fewest_and_youngest_go_and_their_room_is_kept_for_the_preemptor() {
    let mut cluster = TestCluster::default().holding_evictions();
    (0..4).for_each(|i| _ = cluster.pod(running(&format!("low{i}"), 1, "n", i)));
    assert_eq!(
        cluster.node(node("n", "cpu=4")).pod(pod("filler", "cpu=1")).pod(high(2)).settle().actions(),
        "evict low2, evict low3"
    );
    assert_eq!(cluster.why("high"), "Unschedulable: 0/1 nodes are available: 1 Insufficient cpu.");
    assert_eq!(nomination(&cluster, "high").as_deref(), Some("n"));
    // The watch shows the other victim unchanged, as it does until its deletion is through.
    assert_eq!(cluster.pod(running("low3", 1, "n", 3)).delete("low2").settle().actions(), "");
    assert_eq!(cluster.delete("low3").settle().actions(), "high -> n");
}

#[test]
fn nothing_is_evicted_when_that_would_not_help_or_is_not_allowed() {
    let mut cluster = TestCluster::default().holding_evictions();
    cluster
        .node(node("n", "cpu=8"))
        .pod(running("peer", 6, "n", 0).priority(100))
        .pod(running("low", 2, "n", 0));
    cluster
        .node(node("full", "cpu=8"))
        .pod(running("other", 8, "full", 0).priority(100))
        .node(node("small", "cpu=1"));
    assert_eq!(cluster.pod(high(8)).settle().actions(), "");
    assert_eq!(
        cluster.why("high"),
        "Unschedulable: 0/3 nodes are available: 3 Insufficient cpu. preemption: 0/3 nodes are available: \
         1 Insufficient cpu, 1 No preemption victims found for incoming pod, 1 Preemption is not helpful for scheduling."
    );
    assert_eq!(
        cluster.pod(high(2).spec(|spec| spec.preemption_policy = PreemptionPolicy::Never)).settle().actions(),
        ""
    );
    assert!(cluster.why("high").ends_with("preemption: not eligible due to preemptionPolicy=Never."));
}

#[test]
fn a_pod_preempts_once_the_peer_that_stood_in_its_way_has_ended() {
    let mut cluster = TestCluster::default().holding_evictions();
    cluster
        .node(node("n", "cpu=8"))
        .pod(running("peer", 6, "n", 0).priority(100))
        .pod(running("low", 2, "n", 0));
    assert_eq!(cluster.pod(high(8)).settle().actions(), "");
    assert_eq!(cluster.delete("peer").settle().actions(), "evict low");
}

#[test]
fn the_node_is_chosen_by_each_rule_in_turn() {
    // The victims on node a and on node b, as (priority, start); b is always the lesser harm.
    for (a, b) in [
        (vec![(5, 9)], vec![(4, 0), (4, 0)]),
        (vec![(5, 9), (5, 9)], vec![(5, 0), (1, 0)]),
        (vec![(5, 9), (-7, 9)], vec![(5, 0)]),
        (vec![(5, 1), (2, 9)], vec![(5, 2), (2, 0)]),
    ] {
        let mut cluster = TestCluster::default().holding_evictions();
        for (name, victims) in [("a", &a), ("b", &b)] {
            cluster.node(node(name, "cpu=2"));
            for (i, (priority, start)) in victims.iter().enumerate() {
                cluster.pod(running(&format!("{name}{i}"), 1, name, *start).priority(*priority));
            }
        }
        cluster.pod(high(2)).settle();
        assert_eq!(nomination(&cluster, "high").as_deref(), Some("b"), "{a:?} against {b:?}");
    }
}

#[test]
fn a_budget_is_spared_where_it_can_be_and_broken_where_it_must() {
    let mut cluster = TestCluster::default().holding_evictions();
    cluster.node(node("a", "cpu=2")).pod(running("guarded", 2, "a", 0).label("app", "db")).budget("db", 0);
    cluster.node(node("b", "cpu=2")).pod(running("plain", 2, "b", 0).priority(50));
    assert_eq!(cluster.pod(high(2)).settle().actions(), "evict plain");
    assert_eq!(cluster.pod(pod("second", "cpu=2").priority(100)).settle().actions(), "evict guarded");
}

#[test]
fn a_victim_leaves_the_affinity_counts_and_a_nominee_joins_them() {
    let mut cluster = TestCluster::default().holding_evictions();
    cluster
        .node(node("n", "cpu=4"))
        .pod(running("low", 1, "n", 0).label("app", "x"))
        .pod(running("other", 1, "n", 0));
    assert_eq!(cluster.pod(avoiding(high(1), "x", HOSTNAME)).settle().actions(), "evict low");
    assert_eq!(
        cluster.pod(pod("again", "cpu=1").label("app", "x")).pod(pod("harmless", "cpu=1")).settle().actions(),
        "harmless -> n"
    );
    assert_eq!(cluster.delete("low").settle().actions(), "high -> n");
}

#[test]
fn a_higher_preemptor_displaces_a_nominee_without_a_second_eviction() {
    let mut cluster = TestCluster::default().holding_evictions();
    assert_eq!(
        cluster.node(node("n", "cpu=2")).pod(running("low", 2, "n", 0)).pod(high(2)).settle().actions(),
        "evict low"
    );
    assert_eq!(cluster.pod(pod("top", "cpu=2").priority(200)).settle().actions(), "");
    assert_eq!((nomination(&cluster, "top").as_deref(), nomination(&cluster, "high")), (Some("n"), None));
    assert_eq!(cluster.delete("low").settle().actions(), "top -> n");
}

#[test]
fn a_nominee_that_goes_or_runs_elsewhere_frees_the_room() {
    for leave in [Event::PodGone("high".into()), node("m", "cpu=2").label("pool", "new").build().into()] {
        let mut cluster = TestCluster::default().holding_evictions();
        cluster.node(node("n", "cpu=2").label("pool", "old")).pod(running("low", 1, "n", 0));
        assert_eq!(
            cluster.pod(high(2)).pod(pod("filler", "cpu=1").selects("pool", "old")).settle().actions(),
            "evict low"
        );
        assert!(cluster.send(leave).settle().actions().ends_with("filler -> n"));
    }
}

#[test]
fn a_nomination_survives_a_restart() {
    let mut cluster = TestCluster::default().holding_evictions();
    cluster
        .node(node("n", "cpu=2"))
        .pod(running("low", 1, "n", 0).edit(|pod| pod.lifecycle = Lifecycle::Preempted));
    cluster.node(node("m", "cpu=2")).pod(running("bystander", 2, "m", 9));
    assert_eq!(
        cluster
            .pod(high(2).edit(|pod| pod.nominated_node = Some("n".into())))
            .pod(pod("filler", "cpu=1"))
            .settle()
            .actions(),
        ""
    );
    assert!(cluster.why("high").ends_with("not eligible due to a terminating pod on the nominated node."));
    assert_eq!(cluster.delete("low").settle().actions(), "high -> n");
}

#[test]
fn a_failed_eviction_is_reported_and_tried_again() {
    let mut cluster = TestCluster::default().holding_evictions();
    assert_eq!(
        cluster.node(node("n", "cpu=2")).pod(running("low", 2, "n", 0)).pod(high(2)).settle().actions(),
        "evict low"
    );
    assert_eq!(cluster.send(Event::eviction_failed("low".into(), "forbidden")).settle().actions(), "");
    assert_eq!(cluster.why("high"), "SchedulerError: evicting a pod to make room failed: forbidden");
    assert_eq!(cluster.skip(1).settle().actions(), "evict low");
}

#[test]
fn nominees_that_share_a_terminating_victim_settle_down() {
    let mut cluster = TestCluster::default().holding_evictions();
    cluster
        .node(node("n", "cpu=8"))
        .pod(running("old", 8, "n", 0).edit(|pod| pod.lifecycle = Lifecycle::Terminating));
    cluster
        .pod(pod("h1", "cpu=1").priority(100))
        .pod(pod("h2", "cpu=1").priority(100))
        .pod(pod("mid", "cpu=1").priority(50));
    for round in 0..10 {
        assert_eq!(
            cluster.node(node("n", "cpu=8").label("round", &round.to_string())).settle().actions(),
            ""
        );
    }
    assert!(cluster.attempts() <= 30, "{} attempts", cluster.attempts());
    assert_eq!(cluster.delete("old").settle().actions(), "h1 -> n, h2 -> n, mid -> n");
}

fn avoiding(pod: PodBuilder, app: &str, key: &str) -> PodBuilder {
    let selector = [Requirement::equals("app", app)].into_iter().collect();
    pod.spec(|spec| {
        spec.pod_anti_affinity.required.push(PodAffinityTerm::new(selector, vec!["default".into()], key));
    })
}

#[test]
fn an_equivalent_pod_preempts_though_a_term_that_singles_out_the_first_stops_that_one() {
    let mut cluster = TestCluster::default().holding_evictions();
    cluster.node(node("n", "cpu=4")).pod(running("low", 3, "n", 0));
    cluster.pod(avoiding(running("guard", 1, "n", 0).priority(1000), "a", HOSTNAME));
    let equivalent = |name| pod(name, "cpu=2").priority(100).label("app", name);
    assert_eq!(cluster.pod(equivalent("a")).pod(equivalent("b")).settle().actions(), "evict low");
    assert_eq!(nomination(&cluster, "b").as_deref(), Some("n"));
}

#[test]
fn a_preemptor_wakes_when_what_stopped_it_leaves_another_node() {
    let mut cluster = TestCluster::default().holding_evictions();
    cluster.node(node("n", "cpu=4").label("zone", "z")).pod(running("low", 4, "n", 0));
    cluster
        .node(node("m", "cpu=1").label("zone", "z"))
        .pod(running("guard", 1, "m", 0).label("app", "guard"));
    assert_eq!(cluster.pod(avoiding(high(2), "guard", "zone")).settle().actions(), "");
    assert_eq!(cluster.delete("guard").settle().actions(), "evict low");
}

#[test]
fn a_nominee_evicts_the_victim_itself_when_anothers_eviction_of_it_fails() {
    let mut cluster = TestCluster::default().holding_evictions();
    assert_eq!(
        cluster.node(node("n", "cpu=2")).pod(running("low", 2, "n", 0)).pod(high(2)).settle().actions(),
        "evict low"
    );
    assert_eq!(cluster.pod(pod("top", "cpu=2").priority(200)).settle().actions(), "");
    assert_eq!(
        cluster.send(Event::eviction_failed("low".into(), "forbidden")).settle().actions(),
        "evict low"
    );
}
