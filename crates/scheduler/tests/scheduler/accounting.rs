use bayplan_framework::model::Lifecycle;
use bayplan_framework::testing::{PodBuilder, node, pod};
use bayplan_scheduler::{Channel, Event, NodeLabel, Submission};

use crate::stage::{Stage, profile, settings};

fn queues(stage: &Stage) -> String {
    let tree = stage.scheduler.cluster().default_partition().queue_tree();
    let line = |queue: &bayplan_objects::QueueReport| {
        format!("{} {}/{}", queue.path, queue.totals.allocated.pods, queue.totals.pending.pods)
    };
    tree.iter().map(line).collect::<Vec<_>>().join(", ")
}

fn submitted(pod: PodBuilder, edit: impl FnOnce(&mut Submission)) -> Event {
    let mut submission = Submission::new(pod.build());
    edit(&mut submission);
    Event::Pod(submission)
}

#[test]
fn nothing_is_decided_until_every_channel_is_synced() {
    let mut stage = Stage::new();
    stage.inbox = vec![Event::Synced(Channel::Nodes), Event::Synced(Channel::Objects)];
    assert_eq!(stage.node(node("n", "cpu=4")).pod(pod("b", "cpu=4")).pod(pod("c", "cpu=0")).settle(), "");
    assert_eq!(stage.pod(pod("a", "cpu=4").on("n")).send(Event::Synced(Channel::Pods)).settle(), "c -> n");
    assert_eq!(stage.send(Event::Unsynced(Channel::Nodes)).delete("a").settle(), "");
    assert_eq!(stage.send(Event::Synced(Channel::Nodes)).settle(), "b -> n");
}

#[test]
fn priority_goes_first_then_age_then_name() {
    let mut stage = Stage::new();
    stage
        .pod(pod("young", "cpu=1").created(2))
        .pod(pod("z", "cpu=2").created(1))
        .pod(pod("a", "cpu=1").created(1));
    stage.pod(pod("urgent", "cpu=1").created(3).priority(1)).node(node("n", "cpu=8"));
    assert_eq!(stage.settle(), "urgent -> n, a -> n, z -> n, young -> n");
}

#[test]
fn another_schedulers_pods_are_counted_and_never_placed() {
    let theirs = |name, size| pod(name, size).spec(|spec| spec.scheduler_name = "other".into());
    let mut stage = Stage::new();
    stage.node(node("n", "cpu=4")).pod(theirs("running", "cpu=3").on("n")).pod(theirs("waiting", "cpu=1"));
    assert_eq!(stage.pod(pod("mine", "cpu=2")).settle(), "");
    assert_eq!(queues(&stage), "root 0/1, root.default 0/1");
    assert_eq!(stage.delete("running").settle(), "mine -> n");
}

#[test]
fn a_pod_is_charged_to_its_queue_until_it_ends_and_an_idle_queue_goes() {
    let mut stage = Stage::new();
    stage
        .node(node("n", "cpu=2"))
        .pod(pod("a", "cpu=1").namespace("blue"))
        .pod(pod("big", "cpu=9").namespace("blue"));
    stage.send(submitted(pod("b", "cpu=1"), |own| own.queue = Some("team.ml".into()))).settle();
    assert_eq!(queues(&stage), "root 2/1, root.blue 1/1, root.team 1/0, root.team.ml 1/0");
    stage.delete("a").delete("b").delete("big").settle();
    stage.wait(31).settle();
    assert_eq!(queues(&stage), "root 0/0");
    // Once the finished applications are forgotten, nothing is left to wake for.
    stage.wait(72 * 3600).settle();
    assert_eq!(stage.deadline, None);
}

#[test]
fn what_cannot_be_honoured_waits_and_says_so() {
    let mut stage = Stage::new();
    stage
        .node(node("n", "cpu=4"))
        .send(submitted(pod("a", "cpu=1"), |own| own.obstacle = Some("no volumes".into())));
    stage.send(submitted(pod("b", "cpu=1"), |own| own.partition = Some("edge".into())));
    assert_eq!(stage.send(submitted(pod("c", "cpu=1"), |own| own.queue = Some("a b".into()))).settle(), "");
    assert_eq!(stage.why("a"), "Unsupported: no volumes");
    assert_eq!(stage.why("b"), "QueueUnavailable: partition \"edge\" does not exist; name another, or none");
    assert!(stage.why("c").contains("a b"), "{}", stage.why("c"));
    assert_eq!(
        stage.pod(pod("a", "cpu=1")).pod(pod("b", "cpu=1")).pod(pod("c", "cpu=1")).settle(),
        "a -> n, b -> n, c -> n"
    );
}

#[test]
fn a_bound_pod_takes_its_room_whatever_is_wrong_with_it() {
    let mut stage = Stage::new();
    stage.node(node("n", "cpu=4")).send(submitted(pod("odd", "cpu=4").on("n"), |own| {
        (own.queue, own.obstacle) = (Some("a b".into()), Some("no volumes".into()));
    }));
    assert_eq!(stage.pod(pod("p", "cpu=1")).settle(), "");
    assert_eq!(queues(&stage), "root 1/1, root.@recovery@ 1/0, root.default 0/1");
}

#[test]
fn a_node_that_leaves_and_returns_finds_its_pods() {
    let mut stage = Stage::new();
    stage.pod(pod("a", "cpu=2").on("n")).node(node("n", "cpu=4")).send(Event::NodeGone("n".into()));
    assert_eq!(stage.pod(pod("big", "cpu=3")).pod(pod("fits", "cpu=2")).settle(), "");
    assert_eq!(stage.why("fits"), "Unschedulable: no nodes available to schedule pods");
    assert_eq!(stage.node(node("n", "cpu=4")).settle(), "fits -> n");
}

#[test]
fn a_node_is_used_only_while_it_matches_the_selector() {
    let mut settings = settings(profile());
    settings.node_selector = vec!["pool:x".parse().unwrap(), "pool=y".parse().unwrap()];
    let mut stage = Stage::with(&bayplan_plugins::registry(), settings);
    stage.node(node("n", "cpu=4").label("pool", "x")).pod(pod("a", "cpu=3").on("n")).node(node("n", "cpu=4"));
    assert_eq!(stage.pod(pod("b", "cpu=1")).pod(pod("c", "cpu=2")).settle(), "");
    assert_eq!(stage.node(node("n", "cpu=4").label("pool", "y")).settle(), "b -> n");
    assert!(["pool", ":x", "a:b:c", "a b:c"].iter().all(|text| text.parse::<NodeLabel>().is_err()));
}

#[test]
fn room_is_freed_by_a_shrink_and_by_the_end_of_a_termination() {
    let mut stage = Stage::new();
    stage
        .node(node("n", "cpu=4"))
        .pod(pod("a", "cpu=4").on("n"))
        .pod(pod("b", "cpu=3"))
        .pod(pod("c", "cpu=1").created(1));
    assert_eq!(stage.settle(), "");
    assert_eq!(stage.pod(pod("a", "cpu=1").on("n")).settle(), "b -> n");
    assert_eq!(
        stage.pod(pod("a", "cpu=1").on("n").edit(|pod| pod.lifecycle = Lifecycle::Terminating)).settle(),
        ""
    );
    assert_eq!(stage.delete("a").settle(), "c -> n");
}

#[test]
fn huge_pods_fill_a_node_and_leave_it_exactly_empty() {
    let mut stage = Stage::new();
    stage
        .node(node("n", "cpu=1, memory=8Gi"))
        .pod(pod("a", "memory=9E").on("n"))
        .pod(pod("b", "memory=9E").on("n"));
    assert_eq!(stage.pod(pod("all", "memory=8Gi")).pod(pod("more", "memory=1").created(1)).settle(), "");
    assert_eq!(stage.delete("a").delete("b").settle(), "all -> n");
}
