use bayplan_framework::model::PodSpec;
use bayplan_kubernetes::writes::Preemption;

use super::*;

/// An outbox on a clock that moves only when it is told to.
struct Fixture {
    outbox: Outbox,
    now: Now,
}

fn pod(name: &str) -> Arc<Pod> {
    Arc::new(Pod::new(name, "default", name, PodSpec::default().into()))
}

fn refused(code: u16) -> Result<(), ApiError> {
    Err(ApiError::Status { code, message: String::new() })
}

fn describe(write: &Write) -> String {
    match write {
        Write::Eviction(eviction) => format!("evict {}", eviction.victim.name),
        Write::Status(status, at) => {
            format!("{}@{}: {}", status.pod.name, at.version, status.waiting.message)
        }
        Write::Event(event) => match event.news {
            PodEvent::Scheduled(_) => format!("Scheduled {}", event.pod.name),
            PodEvent::FailedScheduling(_) => format!("FailedScheduling {}", event.pod.name),
            _ => format!("Preempted {}", event.pod.name),
        },
        Write::Failure { failure, version } => format!("fail {}@{version}", failure.pod.name),
        _ => write.to_string(),
    }
}

impl Fixture {
    fn new() -> Self {
        Self { outbox: Outbox::default(), now: Now::read() }
    }

    fn see(&mut self, name: &str, version: &str, message: Option<&str>) {
        let says = |message: &str| Waiting {
            reason: "Unschedulable".into(),
            message: message.into(),
            nominated_node: None,
        };
        self.outbox.saw_unbound(
            self.now.instant,
            name.into(),
            Published { version: version.to_owned(), status: message.map(says) },
        );
    }

    fn report(&mut self, name: &str, message: &str) {
        self.outbox.report(self.now, pod(name), WaitReason::Unschedulable, message.into());
    }

    fn evict(&mut self, name: &str) {
        let preemption = Preemption { by: Some(pod("high")), message: "for high".into() };
        self.outbox.evictions.push(pod(name), "n".into(), preemption, false);
    }

    fn start(&mut self, binds_in_flight: usize) -> Vec<Write> {
        std::iter::from_fn(|| self.outbox.poll(self.now, binds_in_flight)).collect()
    }

    /// Starts the one write that is due, and ends it with `outcome`.
    fn answer(&mut self, outcome: &Result<(), ApiError>) -> Option<bayplan_scheduler::Event> {
        let [write] = self.start(0).try_into().unwrap();
        self.outbox.finish(self.now, write, outcome)
    }

    /// Has every write succeed until none is left, and lists them.
    fn drain(&mut self) -> Vec<String> {
        let mut written = Vec::new();
        while self.outbox.len() > 0 {
            self.now.instant = self.now.instant.max(self.outbox.next_deadline(0).unwrap_or(self.now.instant));
            for write in self.start(0) {
                written.push(describe(&write));
                self.outbox.finish(self.now, write, &Ok(()));
            }
        }
        written
    }
}

#[test]
fn reports_on_one_pod_merge_into_the_last() {
    let mut fixture = Fixture::new();
    fixture.see("p", "1", None);
    fixture.report("p", "first");
    fixture.report("p", "second");
    assert_eq!(fixture.drain(), ["p@1: second", "FailedScheduling p"]);
}

#[test]
fn nothing_is_written_for_a_pod_that_says_the_same_is_gated_or_is_bound() {
    let mut fixture = Fixture::new();
    fixture.see("same", "1", Some("full"));
    fixture.report("same", "full");
    fixture.see("gated", "1", None);
    fixture.outbox.report(fixture.now, pod("gated"), WaitReason::SchedulingGated, "held".into());
    fixture.see("bound", "1", None);
    fixture.report("bound", "full");
    fixture.outbox.stopped_waiting(&"bound".into());
    fixture.report("bound", "late");
    assert_eq!(fixture.drain(), [""; 0]);
}

#[test]
fn a_new_nomination_alone_is_written_without_an_event() {
    let mut fixture = Fixture::new();
    fixture.see("p", "1", Some("full"));
    let mut nominated = Pod::clone(&pod("p"));
    nominated.nominated_node = Some("n".into());
    fixture.outbox.report(fixture.now, nominated.into(), WaitReason::Unschedulable, "full".into());
    assert_eq!(fixture.drain(), ["p@1: full"]);
}

#[test]
fn a_status_in_flight_is_not_retried_after_the_bind() {
    let mut fixture = Fixture::new();
    fixture.see("p", "1", None);
    fixture.report("p", "full");
    let [status] = fixture.start(0).try_into().unwrap();
    fixture.outbox.scheduled(fixture.now, pod("p"), "n".into());
    fixture.outbox.finish(fixture.now, status, &refused(409));
    assert_eq!(fixture.drain(), ["Scheduled p"]);
}

#[test]
fn a_conflict_is_retried_at_the_version_that_the_watch_brings() {
    let mut fixture = Fixture::new();
    fixture.see("p", "1", None);
    fixture.report("p", "full");
    fixture.answer(&refused(409));
    fixture.see("p", "2", None);
    assert_eq!(fixture.drain()[0], "p@2: full");
}

#[test]
fn a_return_to_the_old_message_is_written_though_the_watch_lags() {
    for outcome in [Ok(()), Err(ApiError::Unanswered(String::new()))] {
        let mut fixture = Fixture::new();
        fixture.see("p", "1", Some("old"));
        fixture.report("p", "new");
        fixture.answer(&outcome);
        fixture.report("p", "old");
        assert!(fixture.drain().contains(&"p@1: old".to_owned()), "{outcome:?}");
    }
}

#[test]
fn an_event_is_retried_ever_later_until_the_answer_is_final() {
    let mut fixture = Fixture::new();
    fixture.outbox.scheduled(fixture.now, pod("p"), "n".into());
    let waits = [503, 429, 500].map(|code| {
        fixture.answer(&refused(code));
        assert!(fixture.start(0).is_empty());
        let due = fixture.outbox.next_deadline(0).unwrap();
        due - std::mem::replace(&mut fixture.now.instant, due)
    });
    assert!(waits.is_sorted_by(|a, b| a < b), "{waits:?}");
    fixture.answer(&refused(403));
    assert_eq!(fixture.outbox.len(), 0);
}

#[test]
fn writes_that_failed_together_return_apart() {
    let mut fixture = Fixture::new();
    (0..8).for_each(|i| fixture.outbox.scheduled(fixture.now, pod(&format!("p{i}")), "n".into()));
    for write in fixture.start(0) {
        fixture.outbox.finish(fixture.now, write, &refused(503));
    }
    let failed = fixture.now.instant;
    for _ in 0..8 {
        fixture.now.instant = fixture.outbox.next_deadline(0).unwrap();
        assert!((100..=200).contains(&(fixture.now.instant - failed).as_millis()));
        assert_eq!(fixture.start(0).len(), 1);
    }
}

#[test]
fn notes_wait_behind_binds_but_not_for_ever_and_evictions_not_at_all() {
    let mut fixture = Fixture::new();
    (0..40).for_each(|i| fixture.outbox.scheduled(fixture.now, pod(&format!("p{i}")), "n".into()));
    fixture.evict("low");
    assert_eq!(fixture.start(500).iter().map(describe).collect::<Vec<_>>(), ["evict low"]);

    fixture.now.instant = fixture.outbox.next_deadline(500).unwrap();
    assert_eq!(fixture.start(500).len(), CONCURRENT_OVERDUE_NOTES);
    assert_eq!(fixture.outbox.next_deadline(500), None);
    assert_eq!(fixture.start(0).len(), CONCURRENT_NOTES - CONCURRENT_OVERDUE_NOTES);
}

#[test]
fn only_a_victim_that_is_still_there_fails_its_eviction() {
    let mut fixture = Fixture::new();
    for (outcome, fails, events) in [(Ok(()), false, 1), (refused(404), false, 0), (refused(403), true, 0)] {
        fixture.evict("low");
        assert_eq!(fixture.answer(&outcome).is_some(), fails, "{outcome:?}");
        assert_eq!(fixture.drain(), vec!["Preempted low"; events]);
    }
}

#[test]
fn a_pod_is_failed_at_its_latest_version_and_only_while_it_is_unbound() {
    let mut fixture = Fixture::new();
    for name in ["p", "bound"] {
        fixture.see(name, "1", None);
        fixture.report(name, "full");
        fixture.outbox.fail(fixture.now.instant, Failure { pod: pod(name), message: "too late".into() });
    }
    fixture.outbox.stopped_waiting(&"bound".into());
    fixture.answer(&refused(409));
    fixture.see("p", "2", None);
    assert_eq!(fixture.drain(), ["fail p@2"]);
}

#[test]
fn past_the_limit_the_oldest_events_are_dropped_and_the_rest_stop_yielding() {
    let mut fixture = Fixture::new();
    let shared = pod("p");
    for i in 0..MOST_EVENTS + 3 {
        let mut pod = Pod::clone(&shared);
        (pod.uid, pod.name) = (i.to_string().into(), i.to_string().into());
        fixture.outbox.scheduled(fixture.now, pod.into(), "n".into());
    }
    assert_eq!((fixture.outbox.len(), fixture.outbox.take_dropped_events()), (MOST_EVENTS, 3));
    assert_eq!(describe(&fixture.start(500)[0]), "Scheduled 3");
}

#[test]
fn many_writes_that_keep_failing_slow_down_together() {
    let mut fixture = Fixture::new();
    (0..2000).for_each(|i| fixture.outbox.scheduled(fixture.now, pod(&format!("p{i}")), "n".into()));
    let (start, mut late_writes) = (fixture.now.instant, 0);
    while fixture.now.instant < start + Duration::from_mins(10) {
        for write in fixture.start(0) {
            late_writes += usize::from(fixture.now.instant > start + Duration::from_mins(5));
            fixture.outbox.finish(fixture.now, write, &refused(503));
        }
        fixture.now.instant = fixture.outbox.next_deadline(0).unwrap();
    }
    assert!((20..=40).contains(&(late_writes / 300)), "{late_writes}");
}

#[test]
fn a_status_that_a_late_write_has_undone_is_written_again() {
    let mut fixture = Fixture::new();
    fixture.see("p", "1", Some("right"));
    fixture.report("p", "right");
    assert!(fixture.start(0).is_empty());
    fixture.see("p", "2", Some("stale"));
    fixture.now.instant = fixture.outbox.next_deadline(0).unwrap();
    assert_eq!(fixture.start(0).iter().map(describe).collect::<Vec<_>>(), ["p@2: right"]);
}
