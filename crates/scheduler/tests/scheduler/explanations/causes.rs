//! One case of each cause, with the advice that goes with it.

use std::time::{Duration, SystemTime};

use bayplan_framework::model::{Taint, TaintEffect};
use bayplan_framework::testing::node;
use bayplan_scheduler::{Subject, WaitCause};

use super::advice;
use crate::harness::{TestCluster, queues};

fn new_cluster(nodes: usize, queue: &str) -> TestCluster {
    TestCluster::new(queues(&[&format!("a: {queue}")])).with_nodes(nodes, "cpu=4")
}

/// Expects the cause, some words of the message and the first advice, which is then followed.
#[track_caller]
fn expect(cluster: &mut TestCluster, name: &str, cause: WaitCause, words: &str, first: &str) {
    cluster.run(0);
    let answer = cluster.explain(name);
    assert!(answer.cause == cause && answer.message.contains(words), "{:?} {}", answer.cause, answer.message);
    assert_eq!(advice(&answer)[0], first, "{:?}", advice(&answer));
    cluster.follow(name, &answer.remedies[0]).run(15);
    assert!(cluster.server.starts.contains_key(name), "{}", cluster.why(name));
}

#[test]
fn a_gate() {
    let mut cluster = new_cluster(1, "");
    cluster.create("p", "cpu=1; queue a; gated budget");
    expect(&mut cluster, "p", WaitCause::Gate, "budget", "remove the scheduling gate(s) budget");
}

#[test]
fn reserved_room() {
    let mut cluster = TestCluster::new(queues(&["a: guaranteed cpu=2; reserved cpu=1", "b: reserved cpu=3"]));
    cluster.add_nodes(1, "cpu=4").create("p", "cpu=3; queue a").run(0);
    let share = &cluster.explain("p").shares[0];
    assert_eq!([&share.guaranteed, &share.reserved].map(ToString::to_string), ["cpu=2", "cpu=1"]);
    expect(
        &mut cluster,
        "p",
        WaitCause::Nodes,
        "reserved and unused",
        "lower what queue root.b has reserved to cpu=1",
    );
}

#[test]
fn missing_members() {
    let mut cluster = new_cluster(2, "");
    cluster.create_many(2, "m", "cpu=1; queue a; gang g 3").run(0);
    let answer = cluster.explain("g");
    assert_eq!(
        (answer.pod.name.as_str(), answer.siblings.map(|siblings| (siblings.waiting, siblings.running))),
        ("m0", Some((2, 0)))
    );
    expect(&mut cluster, "m0", WaitCause::Gang, "2", "lower its gang's minimum to 2");
}

#[test]
fn a_limit_comes_with_its_numbers() {
    let mut cluster = new_cluster(2, "max cpu=3");
    cluster.create("first", "cpu=2; queue a").create("p", "cpu=2; queue a").run(0);
    let limit = cluster.explain("p").limit.unwrap();
    assert_eq!((limit.limit, limit.used, limit.requested, limit.needed()), (3000, 2000, 2000, 4000));
    expect(&mut cluster, "p", WaitCause::Limit, "root.a", "raise the limit of queue root.a from cpu=3 to 4");
}

#[test]
fn a_limit_is_raised_only_together_with_what_the_nodes_need() {
    let mut cluster = new_cluster(1, "max cpu=1");
    cluster.cordon("n0").create("p", "cpu=2; queue a");
    let both = "uncordon node n0 + raise the limit of queue root.a from cpu=1 to 2";
    expect(&mut cluster, "p", WaitCause::Limit, "root.a", both);
}

#[test]
fn an_earlier_application_in_a_strict_queue() {
    let mut cluster = new_cluster(1, "strict");
    cluster.create("first", "cpu=3; queue a").run(1);
    cluster.create("large", "cpu=2; queue a").run(1);
    cluster.create("p", "cpu=1; queue a");
    expect(
        &mut cluster,
        "p",
        WaitCause::PlaceInLine,
        "default/large still waits",
        "set the order of queue root.a to fifo",
    );
}

#[test]
fn a_paused_queue() {
    let mut cluster = new_cluster(1, "");
    cluster
        .edit_settings(|settings| settings.brakes.paused_queues.push("a".parse().unwrap()))
        .create("p", "cpu=1; queue a");
    expect(&mut cluster, "p", WaitCause::Queue, "paused", "take queue root.a out of brakes.paused-queues");
}

#[test]
fn held_room_and_the_start_of_its_holder() {
    let mut cluster = new_cluster(1, "");
    cluster.create("first", "cpu=3; queue a; lasts 1000").run(0);
    cluster.create("large", "cpu=4; queue a").run(300);
    cluster.create("p", "cpu=1; queue a").run(0);
    let (holder, answer) = (cluster.explain("large"), cluster.explain("p"));
    assert_eq!(holder.estimated_start, Some(SystemTime::UNIX_EPOCH + Duration::from_secs(1000)));
    assert_eq!(answer.cause, WaitCause::HeldRoom);
    assert_eq!(answer.message, "It would fit, but the room on n0 is held for pod default/large.");
}

#[test]
fn the_filters_are_counted_and_the_nearest_miss_is_named() {
    let mut cluster = new_cluster(0, "");
    cluster.node(node("tainted", "cpu=4").label("model", "x").taint(Taint::new(
        "k",
        "v",
        TaintEffect::NoSchedule,
    )));
    cluster
        .node(node("other0", "cpu=1"))
        .node(node("other1", "cpu=1"))
        .node(node("small", "cpu=3900m").label("model", "x"));
    cluster.create("p", "cpu=4; queue a; selects x").run(0);
    let answer = cluster.explain("p");
    let mut counts: Vec<_> =
        answer.filters.iter().map(|filter| (filter.plugin.unwrap(), filter.nodes)).collect();
    counts.sort_unstable();
    assert_eq!(counts, [("NodeAffinity", 2), ("NodeResourcesFit", 1), ("TaintToleration", 1)]);
    let miss = answer.nearest_miss.clone().unwrap();
    assert!(["small", "tainted"].contains(&miss.node.as_str()), "{miss:?}");
    assert!(
        advice(&answer).contains(&"tolerate the taint k=v:NoSchedule".to_owned()),
        "{:?}",
        advice(&answer)
    );
    expect(&mut cluster, "p", WaitCause::Nodes, "0/4 nodes are available", "request at most cpu=3900m");
}

#[test]
fn why_preemption_does_not_help() {
    let mut cluster = new_cluster(1, "");
    cluster.create("first", "cpu=4; queue a; priority 5").run(0);
    cluster.create("p", "cpu=4; queue a").create("giant", "cpu=40; queue a").run(0);
    assert_eq!(cluster.explain("giant").preemption, ["No node would take it even if it were empty."]);
    let answer = cluster.explain("p");
    assert!(answer.preemption.iter().any(|reason| reason.contains("priority")), "{:?}", answer.preemption);
    assert_eq!(advice(&answer), ["end or wait for default/first", "add a node like n0"]);
}

#[test]
fn victims_that_are_leaving() {
    let mut cluster = new_cluster(1, "");
    cluster.create("first", "cpu=4; queue a").run(0);
    cluster.create("p", "cpu=4; queue a; priority 5").run(1);
    let answer = cluster.explain("p");
    assert_eq!((answer.cause, answer.remedies.len()), (WaitCause::Evictions, 0));
}

#[test]
fn a_placeable_pod_has_the_best_nodes_with_the_points_of_each_plugin() {
    let mut cluster = new_cluster(2, "");
    cluster.create("first", "cpu=2; queue a; on n0").run(0);
    cluster.create("p", "cpu=1; queue a").step_without_deciding();
    let answer = cluster.explain("p");
    assert_eq!((answer.cause, answer.message.as_str()), (WaitCause::Placeable, "It would go to node n1."));
    let fit = |rank: usize| {
        answer.ranking[rank].points.iter().find(|points| points.0 == "NodeResourcesFit").unwrap().1
    };
    assert_eq!((answer.ranking[1].node.as_str(), fit(0), fit(1)), ("n0", 75, 25));
    cluster.run(0);
    let running = cluster.explain("p");
    assert_eq!((running.cause, running.ranking), (WaitCause::Running, answer.ranking));
}

#[test]
fn an_unknown_name_is_an_error() {
    let mut cluster = new_cluster(1, "");
    cluster.create("p", "cpu=1; queue a").run(0);
    let error = cluster.scheduler.explain(&Subject::new("other", "p")).unwrap_err();
    assert!(error.to_string().contains("other/p"), "{error}");
}

#[test]
fn nobody_is_sent_to_a_node_that_is_unwell() {
    let mut cluster = new_cluster(1, "");
    let unreachable = Taint::new("node.kubernetes.io/unreachable", "", TaintEffect::NoSchedule);
    cluster.node(node("dead", "cpu=4").taint(unreachable)).create_many(2, "p", "cpu=4; queue a").run(0);
    let answer = cluster.explain("p1");
    assert!(!advice(&answer).concat().contains("unreachable") && !advice(&answer).concat().contains("dead"));
    assert_eq!(answer.nearest_miss.unwrap().node, "n0");
}

#[test]
fn only_the_minimum_of_a_gang_has_to_fit_under_a_limit() {
    let mut cluster = new_cluster(2, "max cpu=3");
    cluster.create_many(10, "m", "cpu=2; queue a; gang g 2").run(0);
    let all = advice(&cluster.explain("g"));
    assert!(all.contains(&"request at most cpu=1500m".to_owned()), "{all:?}");
}
