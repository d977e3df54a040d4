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
fn after_a_binge(settings: Settings) -> Site {
    let mut site = Site::of("cpu=12", settings);
    site.submit(job("binge", "cpu=12").namespace("a")).settle();
    site.wait(HOUR).end("binge").settle();
    site
}

fn contest(site: &mut Site) -> String {
    site.many(12, &job("a", "cpu=1").namespace("a")).many(12, &job("b", "cpu=1").namespace("b"));
    site.stage.wait(60);
    site.settle();
    site.running()
}

#[test]
fn a_queue_that_used_more_lately_yields_until_that_has_faded() {
    assert_eq!(contest(&mut after_a_binge(queues(&["a: weight 1", "b: weight 1"]))), "a=6 b=6");
    assert_eq!(contest(&mut after_a_binge(equals())), "a=4 b=8");
    assert_eq!(contest(after_a_binge(equals()).wait(10 * HOUR)), "a=6 b=6");
}

#[test]
fn a_queue_made_on_demand_does_not_shed_its_past_by_going() {
    let mut site = after_a_binge(remembering(&["root: template weight 1"]));
    site.wait(30).settle();
    assert_eq!(site.states(), "");
    assert_eq!(contest(&mut site), "a=4 b=8");
}

#[test]
fn queues_take_turns_at_what_cannot_be_divided() {
    for settings in [equals(), remembering(&["a", "b"])] {
        let mut site = Site::of("cpu=1", settings);
        site.many(9, &job("a", "cpu=1").queue("a")).many(9, &job("b", "cpu=1").queue("b"));
        let mut turns = vec![site.settle()];
        for turn in 0..3 {
            turns.push(site.wait(HOUR).end(&turns[turn]).settle());
        }
        assert_eq!(turns, ["a0", "b0", "a1", "b1"]);
    }
}

#[test]
fn the_history_carries_over_a_restart_and_losing_it_is_harmless() {
    let site = after_a_binge(equals());
    let history = site.stage.history.clone().unwrap();
    let [RecentUse { partition, queue, share, .. }] = &history.queues[..] else { panic!("{history:?}") };
    assert_eq!((partition.as_str(), queue.as_str(), history.taken), ("default", "root.a", site.stage.now));
    assert!((share - 0.5).abs() < 1e-9, "{share}");

    let restart_with = |history: &History| {
        let mut fresh = site.restart();
        fresh.stage.inbox.insert(0, Event::History(history.clone()));
        fresh
    };
    assert_eq!(contest(&mut restart_with(&history)), "a=4 b=8");
    assert_eq!(contest(&mut site.restart()), "a=6 b=6");

    let mut idle = restart_with(&history);
    idle.wait(HOUR).settle();
    assert!((idle.stage.history.unwrap().queues[0].share - 0.25).abs() < 1e-9);
}

#[test]
fn nonsense_in_a_history_is_ignored_or_bounded() {
    for (share, running) in [(f64::NAN, "a=6 b=6"), (-1.0, "a=6 b=6"), (f64::INFINITY, "a=3 b=9")] {
        let mut site = Site::of("cpu=12", equals());
        let uses =
            ["a", "unknown"].map(|queue| RecentUse::new("default".into(), queue.parse().unwrap(), share));
        site.send(Event::History(History::new(site.stage.now + Duration::from_hours(999), uses.into())));
        assert_eq!(contest(&mut site), running);
    }
}

#[test]
fn a_reload_keeps_the_past_unless_it_turns_the_option_off() {
    assert_eq!(
        contest(after_a_binge(equals()).reload(remembering(&["a: weight 2", "b: weight 2"]))),
        "a=4 b=8"
    );
    assert_eq!(contest(after_a_binge(equals()).reload(queues(&["a: weight 1", "b: weight 1"]))), "a=6 b=6");
}
