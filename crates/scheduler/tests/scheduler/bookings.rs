//! Nodes that are empty from one time to another, or are for one queue alone.

use std::num::NonZeroUsize;
use std::time::{Duration, SystemTime};

use bayplan_scheduler::{Booking, BookingPhase, Settings};

use crate::harness::{TestCluster, queues};

/// Of the nodes of the model `x`, from the 1,000th second until the 2,000th.
fn booking(name: &str, edit: impl FnOnce(&mut Booking)) -> Booking {
    let [from, until] = [1000, 2000].map(|second| SystemTime::UNIX_EPOCH + Duration::from_secs(second));
    let mut booking = Booking::new(name, from, until);
    booking.node_selector = vec!["model=x".parse().unwrap()];
    edit(&mut booking);
    booking
}

fn settings(bookings: impl Into<Vec<Booking>>) -> Settings {
    let mut settings = queues(&["default", "a", "b", "safe: protected"]);
    settings.bookings = bookings.into();
    settings
}

/// The node `x0`, which is booked, and `y0`. Each has four CPUs.
fn new_cluster(edit: impl FnOnce(&mut Booking)) -> TestCluster {
    let mut cluster = TestCluster::new(settings([booking("rack", edit)]));
    cluster.model_node("x0", "x", "cpu=4").model_node("y0", "y", "cpu=4");
    cluster
}

fn booked_nodes(cluster: &TestCluster, index: usize) -> String {
    cluster.scheduler.survey().bookings[index].nodes.join(" ")
}

#[test]
fn booked_nodes_run_what_ends_in_time_and_the_rest_waits_for_the_end() {
    let mut cluster = new_cluster(|_| ());
    cluster
        .create("full", "cpu=4; on y0")
        .create("long", "cpu=1; lasts 1001")
        .create("short", "cpu=1; lasts 1000");
    cluster.create("protected", "cpu=1; queue safe");
    assert_eq!(cluster.run(1500).timeline(), "0s: short -> x0");
    let booked = "Booking rack keeps 1 node(s) empty from 1970-01-01T00:16:40Z until 1970-01-01T00:33:20Z.";
    assert!(cluster.why("long").contains(booked), "{}", cluster.why("long"));
    assert_eq!(
        cluster.create("tiny", "cpu=1; lasts 1").create("agent", "cpu=1; agent").run(499).binds(),
        "agent"
    );
    assert_eq!(cluster.run(1).affected(), "long protected tiny");
    assert!(cluster.output.warnings.last().unwrap().starts_with("booking rack is over"));
}

#[test]
fn work_of_unknown_length_goes_elsewhere_while_it_can_and_is_evicted_at_the_start() {
    for restarts in [false, true] {
        let mut cluster = new_cluster(|_| ());
        assert_eq!(cluster.create_many(3, "p", "cpu=2").run(10).actions(), "p0 -> y0, p1 -> y0, p2 -> x0");
        if restarts {
            cluster.restart();
        }
        assert_eq!(cluster.run(1100).timeline(), "1000s: evict p2");
        assert!(cluster.why_evicted("p2").starts_with("booking: Evicted, because booking rack has begun"));
    }
}

#[test]
fn what_ran_there_before_the_booking_was_known_is_reported_and_stays() {
    let mut cluster = TestCluster::new(settings([]));
    cluster.model_node("x0", "x", "cpu=4").create("before", "cpu=1").run(10);
    cluster.reload(settings([booking("rack", |_| ())])).create("overstays", "cpu=1; declares 100").run(10);
    assert_eq!(cluster.run(1100).timeline(), "1000s: evict overstays");
    let warning = cluster.output.warnings.last().unwrap();
    assert!(
        warning.starts_with("booking rack has begun, and its nodes still run default/before,"),
        "{warning}"
    );
    let entry = &cluster.scheduler.survey().bookings[0];
    assert_eq!((entry.phase, entry.in_the_way.len()), (BookingPhase::Active, 1));
}

#[test]
fn a_booking_that_is_moved_forward_evicts_nothing_that_was_placed_for_its_old_start() {
    let mut cluster = new_cluster(|_| ());
    cluster.create("full", "cpu=4; on y0").create("p", "cpu=1; lasts 900").run(10);
    cluster.reload(settings([booking("rack", |booking| booking.from -= Duration::from_secs(500))]));
    assert_eq!(cluster.run(1000).timeline(), "");
}

#[test]
fn a_gang_goes_whole_and_no_budget_is_broken() {
    let mut cluster = new_cluster(|_| ());
    cluster.create_many(2, "g", "cpu=3; gang g 2").run(1);
    cluster.create_many(2, "web", "cpu=1; app web").budget("web", 0).run(1);
    assert_eq!(cluster.run(1100).affected(), "evict:g0 evict:g1");
    assert_eq!(cluster.budget("web", 1).run(40).affected(), "evict:web1");
}

#[test]
fn a_queue_finds_its_nodes_free_and_goes_to_them_first() {
    let mut cluster = new_cluster(|booking| booking.queue = Some("b".parse().unwrap()));
    cluster.create_many(9, "a", "cpu=4; queue a; lasts 300; selects x").run(1100);
    assert_eq!(cluster.server.starts.len(), 3);
    assert_eq!(
        cluster.create_many(2, "b", "cpu=1; queue b; runs 10").run(899).actions(),
        "b0 -> x0, b1 -> x0"
    );
    assert_eq!((cluster.run(1).binds().as_str(), cluster.victims().as_str()), ("a3", ""));
}

#[test]
fn so_many_nodes_are_chosen_where_the_least_is_in_the_way_and_the_choice_lasts() {
    let two = |booking: &mut Booking| booking.nodes = NonZeroUsize::new(2);
    let mut cluster = TestCluster::new(settings([booking("first", two), booking("second", two)]));
    for name in ["x0", "x1", "x2"] {
        cluster.model_node(name, "x", "cpu=4");
    }
    cluster.create("long", "cpu=1; on x0").create("short", "cpu=1; lasts 100; on x1").run(1);
    assert_eq!([0, 1].map(|index| booked_nodes(&cluster, index)), ["x1 x2", "x0"]);
    assert!(cluster.output.warnings[0].starts_with("booking second asks for 2 nodes, and only 1"));

    cluster.delete("long").model_node("x3", "x", "cpu=4").cordon("x1").run(1);
    assert_eq!([0, 1].map(|index| booked_nodes(&cluster, index)), ["x1 x2", "x0 x3"]);
}

#[test]
fn a_booking_with_no_node_and_two_that_overlap_are_warned_of() {
    let none = booking("none", |booking| booking.node_selector = vec!["model=z".parse().unwrap()]);
    let team = booking("team", |booking| booking.queue = Some("b".parse().unwrap()));
    let mut cluster = TestCluster::new(settings([booking("rack", |_| ()), none, team]));
    cluster.model_node("x0", "x", "cpu=4").run(1);
    let warnings = cluster.output.warnings.join("\n");
    assert!(warnings.contains("booking none has no node"), "{warnings}");
    assert!(warnings.contains("bookings rack and team both have x0 at one time"), "{warnings}");
}

#[test]
fn removing_a_booking_opens_its_nodes() {
    let mut cluster = new_cluster(|_| ());
    assert_eq!(cluster.create("p", "cpu=1; selects x; declares 5000").run(10).timeline(), "");
    assert_eq!(cluster.reload(settings([])).run(1).timeline(), "10s: p -> x0");
}

#[test]
fn nodes_under_maintenance_add_to_no_share() {
    let mut settings = queues(&["a: weight 1", "b: weight 1"]);
    settings.bookings = vec![booking("rack", |_| ())];
    let mut cluster = TestCluster::new(settings);
    cluster.model_node("x0", "x", "cpu=4").model_node("y0", "y", "cpu=4").run(1000);
    cluster.create_many(4, "a", "cpu=1; queue a").run(10);
    cluster.create_many(4, "b", "cpu=1; queue b").run(60);
    assert_eq!(cluster.running_per_queue(), "a=2 b=2");
}

#[test]
fn work_of_unknown_length_takes_room_that_only_steers_it_before_a_booked_node() {
    let mut cluster = new_cluster(|_| ());
    cluster.create("old", "cpu=1; on y0").create("big", "cpu=4; selects y").run(40);
    assert_eq!(cluster.create("p", "cpu=1").run(1).actions(), "p -> y0");
}

#[test]
fn bookings_that_begin_together_share_a_budget() {
    let other = booking("other", |booking| booking.node_selector = vec!["model=y".parse().unwrap()]);
    let mut cluster = new_cluster(|_| ());
    cluster.reload(settings([booking("rack", |_| ()), other]));
    cluster.create_many(2, "web", "cpu=3; app web").budget("web", 1).run(1);
    assert_eq!(cluster.run(1100).affected(), "evict:web0");
}

#[test]
fn an_estimate_is_put_off_by_a_booking_that_the_work_would_run_into() {
    let mut cluster = new_cluster(|_| ());
    cluster.create("old", "cpu=4; lasts 900; on x0").create("p", "cpu=4; lasts 500; selects x").run(70);
    assert_eq!(
        cluster.last_report("p").estimated_start,
        Some(SystemTime::UNIX_EPOCH + Duration::from_secs(2000))
    );
}

#[test]
fn a_choice_among_unlike_nodes_is_warned_of() {
    let mut cluster = new_cluster(|booking| booking.nodes = NonZeroUsize::new(1));
    cluster.model_node("x1", "x", "cpu=4, example.com/gpu=1").run(1);
    assert!(cluster.output.warnings[0].starts_with("booking rack takes the emptiest nodes"));
}
