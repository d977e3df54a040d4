use bayplan_framework::model::Lifecycle;
use bayplan_framework::testing::{PodBuilder, node, pod};
use bayplan_scheduler::{Channel, Event, NodeLabel, Submission};

use crate::harness::{TestCluster, profile, settings};

fn queues(cluster: &TestCluster) -> String {
    let tree = cluster.scheduler.cluster().default_partition().queue_tree();
    let line = |queue: &bayplan_objects::QueueReport| {
        format!("{} {}/{}", queue.path, queue.totals.allocated.pods, queue.totals.pending.pods)
    };
    tree.iter().map(line).collect::<Vec<_>>().join(", ")
}

fn submitted(pod: PodBuilder, edit: impl FnOnce(&mut Submission)) -> Submission {
    let mut submission = Submission::new(pod.build());
    edit(&mut submission);
    submission
}

#[test]
fn nothing_is_decided_until_every_channel_is_synced() {
    let mut cluster = TestCluster::default();
    cluster.inbox = vec![Event::Synced(Channel::Nodes), Event::Synced(Channel::Objects)];
    assert_eq!(
        cluster.node(node("n", "cpu=4")).pod(pod("b", "cpu=4")).pod(pod("c", "cpu=0")).settle().actions(),
        ""
    );
    assert_eq!(
        cluster.pod(pod("a", "cpu=4").on("n")).send(Event::Synced(Channel::Pods)).settle().actions(),
        "c -> n"
    );
    assert_eq!(cluster.send(Event::Unsynced(Channel::Nodes)).delete("a").settle().actions(), "");
    assert_eq!(cluster.send(Event::Synced(Channel::Nodes)).settle().actions(), "b -> n");
}

#[test]
fn priority_goes_first_then_age_then_name() {
    let mut cluster = TestCluster::default();
    cluster
        .pod(pod("young", "cpu=1").created(2))
        .pod(pod("z", "cpu=2").created(1))
        .pod(pod("a", "cpu=1").created(1));
    cluster.pod(pod("urgent", "cpu=1").created(3).priority(1)).node(node("n", "cpu=8"));
    assert_eq!(cluster.settle().actions(), "urgent -> n, a -> n, z -> n, young -> n");
}

#[test]
fn another_schedulers_pods_are_counted_and_never_placed() {
    let theirs = |name, size| pod(name, size).spec(|spec| spec.scheduler_name = "other".into());
    let mut cluster = TestCluster::default();
    cluster.node(node("n", "cpu=4")).pod(theirs("running", "cpu=3").on("n")).pod(theirs("waiting", "cpu=1"));
    assert_eq!(cluster.pod(pod("mine", "cpu=2")).settle().actions(), "");
    assert_eq!(queues(&cluster), "root 0/1, root.default 0/1");
    assert_eq!(cluster.delete("running").settle().actions(), "mine -> n");
}

#[test]
fn a_pod_is_charged_to_its_queue_until_it_ends_and_an_idle_queue_goes() {
    let mut cluster = TestCluster::default();
    cluster
        .node(node("n", "cpu=2"))
        .pod(pod("a", "cpu=1").namespace("blue"))
        .pod(pod("big", "cpu=9").namespace("blue"));
    cluster
        .pod(submitted(pod("b", "cpu=1"), |submission| submission.queue = Some("team.ml".into())))
        .settle();
    assert_eq!(queues(&cluster), "root 2/1, root.blue 1/1, root.team 1/0, root.team.ml 1/0");
    cluster.delete("a").delete("b").delete("big").settle();
    cluster.skip(31).settle();
    assert_eq!(queues(&cluster), "root 0/0");
    // Once the finished applications are forgotten, nothing is left to wake for.
    cluster.skip(72 * 3600).settle();
    assert_eq!(cluster.deadline, None);
}

#[test]
fn what_cannot_be_honoured_waits_and_says_so() {
    let mut cluster = TestCluster::default();
    cluster
        .node(node("n", "cpu=4"))
        .pod(submitted(pod("a", "cpu=1"), |submission| submission.obstacle = Some("no volumes".into())));
    cluster.pod(submitted(pod("b", "cpu=1"), |submission| submission.partition = Some("edge".into())));
    assert_eq!(
        cluster
            .pod(submitted(pod("c", "cpu=1"), |submission| submission.queue = Some("a b".into())))
            .settle()
            .actions(),
        ""
    );
    assert_eq!(cluster.why("a"), "Unsupported: no volumes");
    assert_eq!(
        cluster.why("b"),
        "QueueUnavailable: partition \"edge\" does not exist; name another, or none"
    );
    assert!(cluster.why("c").contains("a b"), "{}", cluster.why("c"));
    assert_eq!(
        cluster.pod(pod("a", "cpu=1")).pod(pod("b", "cpu=1")).pod(pod("c", "cpu=1")).settle().actions(),
        "a -> n, b -> n, c -> n"
    );
}

#[test]
fn a_bound_pod_takes_its_room_whatever_is_wrong_with_it() {
    let mut cluster = TestCluster::default();
    cluster.node(node("n", "cpu=4")).pod(submitted(pod("odd", "cpu=4").on("n"), |submission| {
        (submission.queue, submission.obstacle) = (Some("a b".into()), Some("no volumes".into()));
    }));
    assert_eq!(cluster.pod(pod("p", "cpu=1")).settle().actions(), "");
    assert_eq!(queues(&cluster), "root 1/1, root.@recovery@ 1/0, root.default 0/1");
}

#[test]
fn a_node_that_leaves_and_returns_finds_its_pods() {
    let mut cluster = TestCluster::default();
    cluster.pod(pod("a", "cpu=2").on("n")).node(node("n", "cpu=4")).send(Event::NodeGone("n".into()));
    assert_eq!(cluster.pod(pod("big", "cpu=3")).pod(pod("fits", "cpu=2")).settle().actions(), "");
    assert_eq!(cluster.why("fits"), "Unschedulable: no nodes available to schedule pods");
    assert_eq!(cluster.node(node("n", "cpu=4")).settle().actions(), "fits -> n");
}

#[test]
fn a_node_is_used_only_while_it_matches_the_selector() {
    let mut settings = settings(profile());
    settings.node_selector = vec!["pool:x".parse().unwrap(), "pool=y".parse().unwrap()];
    let mut cluster = TestCluster::new(settings);
    cluster
        .node(node("n", "cpu=4").label("pool", "x"))
        .pod(pod("a", "cpu=3").on("n"))
        .node(node("n", "cpu=4"));
    assert_eq!(cluster.pod(pod("b", "cpu=1")).pod(pod("c", "cpu=2")).settle().actions(), "");
    assert_eq!(cluster.node(node("n", "cpu=4").label("pool", "y")).settle().actions(), "b -> n");
    assert!(["pool", ":x", "a:b:c", "a b:c"].iter().all(|text| text.parse::<NodeLabel>().is_err()));
}

#[test]
fn room_is_freed_by_a_shrink_and_by_the_end_of_a_termination() {
    let mut cluster = TestCluster::default();
    cluster
        .node(node("n", "cpu=4"))
        .pod(pod("a", "cpu=4").on("n"))
        .pod(pod("b", "cpu=3"))
        .pod(pod("c", "cpu=1").created(1));
    assert_eq!(cluster.settle().actions(), "");
    assert_eq!(cluster.pod(pod("a", "cpu=1").on("n")).settle().actions(), "b -> n");
    assert_eq!(
        cluster
            .pod(pod("a", "cpu=1").on("n").edit(|pod| pod.lifecycle = Lifecycle::Terminating))
            .settle()
            .actions(),
        ""
    );
    assert_eq!(cluster.delete("a").settle().actions(), "c -> n");
}

#[test]
fn huge_pods_fill_a_node_and_leave_it_exactly_empty() {
    let mut cluster = TestCluster::default();
    cluster
        .node(node("n", "cpu=1, memory=8Gi"))
        .pod(pod("a", "memory=9E").on("n"))
        .pod(pod("b", "memory=9E").on("n"));
    assert_eq!(
        cluster.pod(pod("all", "memory=8Gi")).pod(pod("more", "memory=1").created(1)).settle().actions(),
        ""
    );
    assert_eq!(cluster.delete("a").delete("b").settle().actions(), "all -> n");
}
