//! Fairness over time.

use std::time::Duration;

use bayplan_scheduler::{History, RecentUse, Settings};

use super::*;

const HOUR: u64 = 3600;

fn remembering(tree: &[&str]) -> Settings {
    let mut settings = queues(tree);
    settings.fairness_half_life = Some(Duration::from_hours(1));
    settings
}

fn equals() -> Settings {
    remembering(&["a: weight 1", "b: weight 1"])
}

/// `a` has had the whole cluster for one half-life, and has just let it go.
fn after_heavy_use(settings: Settings) -> TestCluster {
    let mut cluster = TestCluster::new(settings).with_node("cpu=12");
    cluster.submit(job("heavy", "cpu=12").namespace("a")).settle();
    cluster.skip(HOUR).delete("heavy").settle();
    cluster
}

fn contest(cluster: &mut TestCluster) -> String {
    cluster
        .submit_many(12, &job("a", "cpu=1").namespace("a"))
        .submit_many(12, &job("b", "cpu=1").namespace("b"));
    cluster.now += Duration::from_mins(1);
    cluster.settle();
    cluster.allocated()
}

#[test]
fn a_queue_that_used_more_lately_yields_until_that_has_faded() {
    assert_eq!(contest(&mut after_heavy_use(queues(&["a: weight 1", "b: weight 1"]))), "a=6 b=6");
    assert_eq!(contest(&mut after_heavy_use(equals())), "a=4 b=8");
    assert_eq!(contest(after_heavy_use(equals()).skip(10 * HOUR)), "a=6 b=6");
}

#[test]
fn a_queue_made_on_demand_does_not_shed_its_past_by_going() {
    let mut cluster = after_heavy_use(remembering(&["root: template weight 1"]));
    cluster.skip(30).settle();
    assert_eq!(cluster.queue_states(), "");
    assert_eq!(contest(&mut cluster), "a=4 b=8");
}

#[test]
fn queues_take_turns_at_what_cannot_be_divided() {
    for settings in [equals(), remembering(&["a", "b"])] {
        let mut cluster = TestCluster::new(settings).with_node("cpu=1");
        cluster.submit_many(9, &job("a", "cpu=1").queue("a")).submit_many(9, &job("b", "cpu=1").queue("b"));
        let mut turns = vec![cluster.settle().binds()];
        for turn in 0..3 {
            turns.push(cluster.skip(HOUR).delete(&turns[turn]).settle().binds());
        }
        assert_eq!(turns, ["a0", "b0", "a1", "b1"]);
    }
}

#[test]
fn the_past_alone_evicts_nothing() {
    for (pods, size, running) in [(1, "cpu=12", "a=1"), (12, "cpu=1", "a=6 b=6")] {
        let mut cluster = TestCluster::new(equals()).with_node("cpu=12");
        cluster.server.recreates_victims = true;
        cluster.create_many(pods, "a", &format!("{size}; queue a")).run(HOUR);
        cluster.create_many(pods, "b", &format!("{size}; queue b")).run(6 * HOUR);
        assert_eq!(
            (cluster.running_per_queue().as_str(), cluster.server.evictions.len()),
            (running, pods / 2)
        );
    }
}

#[test]
fn the_history_carries_over_a_restart_and_losing_it_is_harmless() {
    let cluster = after_heavy_use(equals());
    let history = cluster.output.history.clone().unwrap();
    let [RecentUse { partition, queue, share, .. }] = &history.queues[..] else { panic!("{history:?}") };
    assert_eq!((partition.as_str(), queue.as_str(), history.taken), ("default", "root.a", cluster.now));
    assert!((share - 0.5).abs() < 1e-9, "{share}");

    let restart_with = |history: &History| {
        let mut fresh = cluster.restarted();
        fresh.inbox.insert(0, Event::History(history.clone()));
        fresh
    };
    assert_eq!(contest(&mut restart_with(&history)), "a=4 b=8");
    assert_eq!(contest(&mut cluster.restarted()), "a=6 b=6");

    let mut idle = restart_with(&history);
    idle.skip(HOUR).settle();
    assert!((idle.output.history.unwrap().queues[0].share - 0.25).abs() < 1e-9);
}

#[test]
fn nonsense_in_a_history_is_ignored_or_bounded() {
    for (share, running) in [(f64::NAN, "a=6 b=6"), (-1.0, "a=6 b=6"), (f64::INFINITY, "a=2 b=10")] {
        let mut cluster = TestCluster::new(equals()).with_node("cpu=12");
        let uses =
            ["a", "unknown"].map(|queue| RecentUse::new("default".into(), queue.parse().unwrap(), share));
        cluster.send(Event::History(History::new(cluster.now + Duration::from_hours(999), uses.into())));
        assert_eq!(contest(&mut cluster), running);
    }
}

#[test]
fn a_reload_keeps_the_past_unless_it_turns_the_option_off() {
    assert_eq!(
        contest(after_heavy_use(equals()).reload(remembering(&["a: weight 2", "b: weight 2"]))),
        "a=4 b=8"
    );
    assert_eq!(contest(after_heavy_use(equals()).reload(queues(&["a: weight 1", "b: weight 1"]))), "a=6 b=6");
}
