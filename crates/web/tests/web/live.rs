//! The counters that a running loop feeds.

use std::time::{Duration, SystemTime};

use bayplan_framework::testing::{node, pod};
use bayplan_scheduler::{Action, Attempt, Channel, Event, Host, Inbox, Scheduler, Settings, Stats};

use crate::{NOW, Stage};

/// Lets the loop stop after its first turn.
struct OneTurn<'a>(&'a Stage, Option<Inbox>);

impl Host for OneTurn<'_> {
    fn now(&mut self) -> SystemTime {
        NOW
    }

    fn act(&mut self, actions: Vec<Action>) {
        self.0.monitor.acted(&actions);
    }

    fn attempted(&mut self, attempt: &Attempt, elapsed: Duration) {
        self.0.monitor.attempted(attempt, elapsed);
    }

    fn turned(&mut self, _: &Stats) {
        self.1 = None;
    }
}

#[test]
fn evictions_are_counted_by_cause_and_attempts_under_a_profile_that_was_not_there_at_start() {
    let mut settings = Settings::default();
    settings.adopts_all_pods = true;
    let mut scheduler = Scheduler::new(&bayplan_plugins::registry(), settings).unwrap();
    let (stage, (inbox, feed)) = (Stage::new(), Inbox::bounded(8));
    let pods = [pod("low", "cpu=1").on("a").build(), pod("high", "cpu=1").priority(9).build()];
    let objects = pods.map(Event::from).into_iter().chain([node("a", "cpu=1").build().into()]);
    for event in objects.chain(Channel::ALL.map(Event::Synced)) {
        inbox.send(event).unwrap();
    }
    let attempts = r#"scheduler_schedule_attempts_total{profile="bayplan",result="unschedulable"}"#;
    let evictions = |cause| stage.value(&format!(r#"bayplan_evictions_total{{cause="{cause}"}}"#));
    assert_eq!([stage.value(attempts), evictions("priority")], [None, Some(0.0)]);

    scheduler.run(&feed, &mut OneTurn(&stage, Some(inbox)));
    assert_eq!(["priority", "reclaim"].map(evictions), [1.0, 0.0].map(Some));
    assert!(stage.value(attempts) >= Some(1.0));
}
