//! New settings for a loop that runs.

use std::time::Duration;

use bayplan_framework::model::Name;
use bayplan_framework::plugin::{ContextMut, Extensions, Permission, Permit, Plugin, Status};
use bayplan_framework::profile::{Disabled, ProfileSpec};
use bayplan_scheduler::{Reconfiguration, Settings};

use super::*;

fn without(plugin: &str, mut settings: Settings) -> Settings {
    settings.profiles[0].multi_point.disabled = Disabled::Named(vec![plugin.into()]);
    settings
}

fn answering_to_other(mut settings: Settings) -> Settings {
    settings.profiles.push(ProfileSpec::new("other"));
    settings
}

/// Has every pod wait at Permit.
#[derive(Default)]
struct AlwaysWait;

impl Plugin for AlwaysWait {
    const NAME: &'static str = "AlwaysWait";
    type State = ();

    fn register(&self, extensions: &mut Extensions<Self>) {
        extensions.permit();
    }
}

impl Permit for AlwaysWait {
    fn permit(&self, _: &mut ContextMut<'_>, (): &mut (), _: &Name) -> Result<Permission, Status> {
        Ok(Permission::Wait(Duration::from_mins(1)))
    }
}

fn waiting_at_permit(tree: &[&str]) -> Settings {
    let mut settings = queues(tree);
    settings.profiles = vec![crate::harness::profile().enable(AlwaysWait::NAME, 1)];
    settings
}

#[test]
fn bad_settings_never_reach_the_loop_and_good_ones_wake_the_pods_that_they_help() {
    let mut cluster = TestCluster::new(queues(&["q: max cpu=1; user * cpu=2"])).with_node("cpu=9");
    assert_eq!(cluster.submit_many(4, &job("p", "cpu=1").queue("q")).settle().binds(), "p0");
    let mistyped = std::iter::once(("scoringStrategi", "x")).collect();
    for profile in [
        ProfileSpec::new("").enable("Unknown", 1),
        ProfileSpec::new("").with_arguments("NodeResourcesFit", mistyped),
    ] {
        let mut settings = queues(&["q"]);
        settings.profiles = vec![profile];
        assert!(Reconfiguration::new(&bayplan_plugins::registry(), settings).is_err());
    }
    assert_eq!(cluster.reload(queues(&["q: max cpu=3"])).settle().binds(), "p1 p2");
    assert!(cluster.queue("q").settings.limits.is_empty());
}

#[test]
fn a_lower_maximum_stops_new_pods_and_leaves_the_rest() {
    let mut cluster = TestCluster::new(queues(&["q"])).with_node("cpu=2");
    cluster.submit_many(3, &job("p", "cpu=1").queue("q")).settle();
    assert!(cluster.why("p2").starts_with("Unschedulable"));
    assert_eq!(cluster.reload(queues(&["q: max cpu=1"])).delete("p0").settle().binds(), "");
    assert!(cluster.why("p2").starts_with("QuotaExceeded"));
    assert_eq!(cluster.delete("p1").settle().binds(), "p2");
}

#[test]
fn new_rules_move_waiting_applications_but_not_those_that_run() {
    let mut settings = queues(&["a: max cpu=1", "b"]);
    let mut cluster = TestCluster::new(settings.clone()).with_node("cpu=9");
    cluster
        .submit_many(2, &job("x", "cpu=1").queue("a").application("x"))
        .submit(job("y", "cpu=1").queue("a").application("y"))
        .settle();
    settings.partitions[0].placement = vec![rule("fixed=b")];
    assert_eq!(cluster.reload(settings).settle().binds(), "y");
    assert_eq!([cluster.queue_of("x1"), cluster.queue_of("y")], ["root.a", "root.b"]);
}

#[test]
fn a_reload_that_changes_nothing_tells_nobody_anything() {
    let settings = queues(&["q: max cpu=3"]);
    let mut cluster = TestCluster::new(settings.clone()).with_node("cpu=1");
    cluster
        .submit_many(5, &job("p", "cpu=1").queue("q"))
        .submit(job("big", "cpu=5"))
        .submit(job("lost", "cpu=1").queue("x"));
    cluster.settle();
    cluster.skip(60).settle();
    let told = cluster.skip(1).output.reports.len();
    assert_eq!(
        (cluster.reload(settings).skip(60).settle().binds(), cluster.output.reports.len()),
        (String::new(), told)
    );
}

#[test]
fn new_plugins_decide_the_waiting_pods_and_binds_in_flight_finish() {
    let mut cluster = TestCluster::new(queues(&["q"])).with_node("cpu=1");
    assert_eq!(cluster.submit_many(2, &job("p", "cpu=1").queue("q")).step().actions(), "p0 -> n");
    assert_eq!(cluster.reload(without("NodeResourcesFit", queues(&["q"]))).settle().binds(), "p0 p1");
    assert_eq!(cluster.output.scheduled, ["p0", "p1"]);
}

#[test]
fn a_bind_in_flight_keeps_its_charge_when_its_queue_is_removed() {
    let mut cluster = TestCluster::new(queues(&["q", "other"])).with_node("cpu=9");
    cluster.submit_many(2, &job("p", "cpu=1").queue("q")).step();
    cluster.reload(queues(&["other"])).step();
    let second = cluster.bindings.pop().unwrap();
    cluster.refuse(second);
    assert_eq!([cluster.skip(10).settle().binds(), cluster.allocated()], ["p0", "q=1"]);
    assert!(cluster.why("p1").starts_with("QueueUnavailable"), "{}", cluster.why("p1"));
}

#[test]
fn a_pod_at_permit_keeps_its_node_unless_the_plugins_change() {
    let mut registry = bayplan_plugins::registry();
    registry.register::<AlwaysWait>();
    let mut cluster = TestCluster::with_registry(registry, waiting_at_permit(&["q"])).with_node("cpu=1");
    cluster.submit(job("p", "cpu=1").queue("q")).settle();
    let attempts = cluster.attempts();
    cluster.reload(waiting_at_permit(&["q: weight 2"])).settle();
    assert_eq!((cluster.attempts(), cluster.allocated().as_str()), (attempts, "q=1"));

    cluster.reload(without("ImageLocality", waiting_at_permit(&["q"]))).settle();
    assert_eq!((cluster.attempts(), cluster.allocated().as_str()), (attempts + 1, "q=1"));
    cluster.reload(waiting_at_permit(&["q: max cpu=0"])).settle();
    assert_eq!(cluster.allocated(), "");
    assert!(cluster.why("p").starts_with("QuotaExceeded"), "{}", cluster.why("p"));
}

#[test]
fn a_new_scheduler_name_claims_its_pods_and_a_dropped_one_gives_them_up() {
    let mut cluster = TestCluster::new(queues(&["q"])).with_node("cpu=2");
    cluster
        .submit(job("runs", "cpu=1").queue("q").foreign().on("n"))
        .submit_many(2, &job("p", "cpu=1").queue("q").foreign());
    assert_eq!([cluster.settle().binds(), cluster.allocated()], ["", ""]);
    assert_eq!(
        [cluster.reload(answering_to_other(queues(&["q"]))).settle().binds(), cluster.allocated()],
        ["p0", "q=2"]
    );
    assert_eq!(
        [cluster.reload(queues(&["q"])).delete("runs").settle().binds(), cluster.allocated()],
        ["", ""]
    );
}

#[test]
fn a_pod_whose_scheduler_name_is_dropped_during_its_bind_is_given_up_either_way() {
    let mut cluster = TestCluster::new(answering_to_other(queues(&["q"]))).with_node("cpu=2");
    cluster.submit_many(2, &job("p", "cpu=1").queue("q").foreign()).step();
    cluster.reload(queues(&["q"])).step();
    let second = cluster.bindings.pop().unwrap();
    cluster.refuse(second);
    assert_eq!([cluster.skip(10).settle().binds(), cluster.allocated()], ["p0", ""]);
}

#[test]
fn one_reload_may_claim_a_foreign_pod_and_remove_the_partition_that_it_is_in() {
    let mut settings = queues(&[]);
    settings.partitions.push(partition("edge", &["root"]));
    let mut cluster = TestCluster::new(settings);
    cluster.node(node("e", "cpu=2").label("pool", "edge"));
    cluster.submit(job("stray", "cpu=1").partition("edge").queue("not a name").on("e"));
    cluster.submit(job("theirs", "cpu=1").foreign().on("e")).settle();
    cluster.reload(answering_to_other(queues(&[]))).settle();
    assert_eq!(cluster.allocated(), "@recovery@=1 default=1");
}
