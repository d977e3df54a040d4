//! Which nodes are whose, and what counts toward shares.

use bayplan_framework::model::{
    Enforcement, LabelSelector, Lifecycle, Requirement, SpreadConstraint, Taint, TaintEffect, Toleration,
};
use bayplan_framework::testing::{HOSTNAME, pod};
use bayplan_objects::PartitionState;
use bayplan_resources::ResourceName;
use bayplan_scheduler::{Scheduler, Settings};

use super::*;

const GPU: &str = "nvidia.com/gpu";

fn equals() -> Settings {
    queues(&["a: weight 1", "b: weight 1"])
}

fn with_edge(mut settings: Settings) -> Settings {
    settings.partitions.push(partition("edge", &["a: max cpu=4"]));
    settings
}

fn usable_cpus(cluster: &TestCluster, partition: &str) -> u128 {
    cluster.queue_tree(partition)[0].entitled.get(&ResourceName::CPU).unwrap_or(0) / 1000
}

#[test]
fn two_equal_queues_on_five_of_ten_nodes_deserve_25_each_and_not_50() {
    let mut settings = equals();
    settings.node_selector = vec!["role:training".parse().unwrap()];
    let mut cluster = TestCluster::new(settings);
    for number in 0..10 {
        let role = if number < 5 { "training" } else { "serving" };
        cluster.node(node(&format!("n{number}"), "nvidia.com/gpu=10").label("role", role));
    }
    cluster
        .submit_many(60, &job("a", "nvidia.com/gpu=1").queue("a"))
        .submit_many(60, &job("b", "nvidia.com/gpu=1").queue("b"));
    cluster.settle();
    assert_eq!([cluster.entitled(GPU), cluster.allocated()], ["a=25 b=25"; 2]);
    assert!(
        cluster
            .server
            .pods
            .values()
            .filter_map(|stored| stored.pod.node.as_ref())
            .all(|node| node.as_str() < "n5")
    );
}

#[test]
fn cordoned_nodes_unready_nodes_and_foreign_pods_are_left_out_of_shares() {
    let mut cluster = TestCluster::new(equals()).with_node("cpu=10");
    cluster.node(node("cordoned", "cpu=4").edit(|node| node.unschedulable = true));
    cluster.node(node("down", "cpu=6").edit(|node| node.ready = false));
    cluster
        .submit(job("theirs", "cpu=2").foreign().on("n"))
        .submit(job("aside", "cpu=3").foreign().on("cordoned"));
    cluster.submit(job("a", "cpu=99").queue("a")).submit(job("b", "cpu=99").queue("b")).settle();
    assert_eq!(cluster.entitled("cpu"), "a=4 b=4");
    cluster.node(node("down", "cpu=6")).settle();
    assert_eq!(cluster.entitled("cpu"), "a=7 b=7");
    cluster.delete("theirs").node(node("cordoned", "cpu=4")).settle();
    assert_eq!(cluster.entitled("cpu"), "a=8500m b=8500m");
}

#[test]
fn a_tainted_node_goes_to_the_queue_that_tolerates_it_whatever_its_share() {
    let mut cluster = TestCluster::new(equals()).with_node("cpu=4");
    cluster.submit_many(4, &job("a", "cpu=1").queue("a")).settle();
    cluster.node(node("special", "cpu=4").taint(Taint::new("team", "a", TaintEffect::NoSchedule)));
    let tolerant = job("t", "cpu=2").queue("a").spec(|spec| spec.tolerations.push(Toleration::default()));
    assert_eq!(
        cluster.submit_many(4, &job("b", "cpu=1").queue("b")).submit_many(2, &tolerant).settle().binds(),
        "t0 t1"
    );
}

#[test]
fn a_pod_on_a_cordoned_node_counts_toward_the_share_and_one_on_its_way_out_only_toward_max() {
    for (is_cordoned, binds) in [(true, "b0 b1 a0 b2"), (false, "b0 a0 b1 b2")] {
        let mut cluster =
            TestCluster::new(queues(&["a: weight 1; max cpu=3", "b: weight 1"])).with_node("cpu=2");
        cluster.submit(job("old", "cpu=2").queue("a")).settle();
        if is_cordoned {
            cluster.node(node("n", "cpu=2").edit(|node| node.unschedulable = true));
        } else {
            cluster.edit_pod("old", |job| job.edit(|pod| pod.lifecycle = Lifecycle::Terminating));
        }
        cluster
            .node(node("m", "cpu=4"))
            .submit_many(2, &job("a", "cpu=1").queue("a"))
            .submit_many(4, &job("b", "cpu=1").queue("b"));
        assert_eq!(cluster.settle().binds(), binds);
        assert!(cluster.why("a1").starts_with("QuotaExceeded"), "{}", cluster.why("a1"));
    }
}

#[test]
fn a_node_belongs_to_the_first_partition_that_matches_and_a_pod_sees_only_its_own() {
    let mut settings = with_edge(queues(&[]));
    settings.partitions.push(partition("late", &["q"]));
    settings.partitions[2].node_selector.push("zone=x".parse().unwrap());
    let mut cluster = TestCluster::new(settings).with_node("cpu=1");
    cluster
        .node(node("both", "cpu=2").label("pool", "edge").label("zone", "x"))
        .node(node("x", "cpu=4").label("zone", "x"));
    cluster.tenant("far", |tenant| tenant.partition = Some("edge".into()));
    cluster
        .submit(job("by-label", "cpu=1").partition("edge"))
        .submit(job("by-namespace", "cpu=1").namespace("far"));
    cluster
        .submit(job("label-wins", "cpu=1").namespace("far").partition("default"))
        .submit(job("big", "cpu=3"))
        .settle();

    assert_eq!(["default", "edge", "late"].map(|name| usable_cpus(&cluster, name)), [1, 2, 4]);
    let nodes = ["by-label", "by-namespace", "label-wins"]
        .map(|pod| cluster.server.pods[pod].pod.node.clone().unwrap());
    assert_eq!(nodes, ["both", "both", "n"]);
    assert!(
        cluster.why("big").starts_with("Unschedulable: 0/1 nodes are available"),
        "{}",
        cluster.why("big")
    );
}

#[test]
fn a_node_that_changes_partition_keeps_its_pods_and_they_keep_their_charge() {
    let mut cluster = TestCluster::new(with_edge(queues(&["a: max cpu=3"]))).with_node("cpu=4");
    cluster.submit(job("old", "cpu=3").queue("a")).settle();
    cluster
        .submit(job("small", "cpu=1").partition("edge"))
        .submit(job("large", "cpu=2").partition("edge"))
        .settle();

    assert_eq!(cluster.node(node("n", "cpu=4").label("pool", "edge")).settle().binds(), "small");
    assert_eq!(
        (cluster.queue_of("old").as_str(), usable_cpus(&cluster, "default"), usable_cpus(&cluster, "edge")),
        ("root.a", 0, 1)
    );
    assert_eq!(cluster.node(node("m", "cpu=4")).submit(job("next", "cpu=1").queue("a")).settle().binds(), "");
    let mut fresh = cluster.restarted();
    assert_eq!((fresh.settle().binds(), usable_cpus(&fresh, "edge")), (String::new(), 1));

    assert_eq!(cluster.delete("old").settle().binds(), "large next");
    assert_eq!(usable_cpus(&cluster, "edge"), 4);
}

#[test]
fn a_node_that_leaves_the_selection_takes_its_capacity_and_leaves_the_charges() {
    let mut settings = queues(&["a: max cpu=4"]);
    settings.node_selector = vec!["pool:x".parse().unwrap()];
    let mut cluster = TestCluster::new(settings.clone());
    cluster.node(node("n", "cpu=4").label("pool", "x")).submit(job("a", "cpu=3").queue("a")).settle();
    cluster.node(node("n", "cpu=4")).submit(job("b", "cpu=1").queue("a")).submit(job("c", "cpu=2"));
    assert_eq!(
        (cluster.settle().binds(), cluster.allocated(), usable_cpus(&cluster, "default")),
        (String::new(), "a=1".into(), 0)
    );

    settings.node_selector.clear();
    assert_eq!(
        (cluster.reload(settings).settle().binds(), usable_cpus(&cluster, "default")),
        ("b".into(), 4)
    );
}

#[test]
fn a_selector_that_matches_no_node_is_a_warning_until_one_does() {
    let mut settings = with_edge(queues(&[]));
    settings.node_selector = ["pool:edge", "pool:main"].map(|label| label.parse().unwrap()).into();
    let mut cluster = TestCluster::new(settings);
    cluster.node(node("n", "cpu=1").label("pool", "main")).skip(5).node(node("other", "cpu=1")).settle();
    let [partition, selector] = &cluster.output.warnings[..] else { panic!("{:?}", cluster.output.warnings) };
    assert!(partition.starts_with("partition edge has no node: its selector [pool:edge]"), "{partition}");
    assert!(selector.starts_with("the node selector pool:edge matches no node"), "{selector}");

    cluster.skip(5).node(node("other", "cpu=1").label("pool", "edge")).settle();
    assert_eq!(cluster.scheduler.stats().warnings, 0);
    cluster.remove_node("other").skip(5).settle();
    assert_eq!((cluster.scheduler.stats().warnings, cluster.output.warnings.len()), (2, 4));
}

#[test]
fn a_removed_partition_gives_up_its_nodes_and_goes_with_its_last_pod() {
    let mut cluster = TestCluster::new(with_edge(queues(&[])));
    cluster
        .node(node("n", "cpu=4").label("pool", "edge"))
        .submit_many(2, &job("e", "cpu=3").partition("edge").queue("a"));
    cluster.submit_many(2, &job("d", "cpu=1")).settle();
    assert_eq!(cluster.reload(queues(&[])).settle().binds(), "d0");
    for mut cluster in [cluster.restarted(), cluster] {
        assert_eq!((cluster.settle().binds(), cluster.queue_of("e0")), (String::new(), "edge/root.a".into()));
        assert!(cluster.why("e1").starts_with("QueueUnavailable: partition \"edge\" does not exist"));
        let edge = cluster.scheduler.cluster().partition("edge").unwrap();
        assert_eq!(edge.state(), PartitionState::Draining);
        assert_eq!(cluster.delete("e0").skip(30).settle().binds(), "d1");
        assert_eq!(edge.state(), PartitionState::Removed);
    }
}

#[test]
fn pods_spread_over_their_own_partition_alone() {
    let mut settings = crate::harness::settings(crate::harness::profile());
    settings.partitions.push(partition("edge", &["a"]));
    settings.partitions[0].node_selector = vec!["place=edge".parse().unwrap()];
    let mut cluster = TestCluster::new(settings);
    cluster
        .node(node("a", "cpu=8"))
        .node(node("b", "cpu=8"))
        .node(node("far", "cpu=8").label("place", "edge"));
    let selector = LabelSelector::from_iter([Requirement::equals("app", "web")]);
    let apart = SpreadConstraint::new(HOSTNAME, 1, Enforcement::DoNotSchedule, selector);
    for name in ["p1", "p2", "p3"] {
        cluster.pod(pod(name, "cpu=1").label("app", "web").spec(|spec| spec.spread.push(apart.clone())));
    }
    assert_eq!(cluster.settle().actions(), "p1 -> a, p2 -> b, p3 -> a");
}

#[test]
fn two_partitions_of_one_name_are_refused() {
    let error = Scheduler::new(&bayplan_plugins::registry(), with_edge(with_edge(equals()))).unwrap_err();
    assert_eq!(error.to_string(), "there are two partitions called edge; merge them, or rename one");
}
