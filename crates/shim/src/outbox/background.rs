//! Background writes, which carry no scheduling decision: what Volcano's queues have allocated, the removal of its
//! scheduling gate, and the fairness history.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bayplan_framework::model::{Name, Pod, Uid};
use bayplan_kubernetes::api::ApiError;
use bayplan_kubernetes::wire::Quantities;
use bayplan_kubernetes::writes::volcano::QUEUE_GATE;
use bayplan_resources::Amount;
use bayplan_scheduler::History;
use foldhash::HashMap;

use super::write_queue::WriteQueue;
use super::{BUSY_FROM_BINDS, LONGEST_WAIT_BEHIND_BINDS};
use crate::backoff::is_worth_repeating;

const CONCURRENT_WRITES: usize = 2;
/// A status that has been changed is put right after this long, so that a rival writer causes no flood of writes.
const CORRECTION_DELAY: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(crate) enum BackgroundWrite {
    Usage { queue: Name, allocated: Box<Amount>, published: Quantities },
    GateRemoval(Arc<Pod>),
    History(History),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Key {
    Usage(Name),
    GateRemoval(Uid),
    History,
}

#[derive(Debug, Default)]
struct Usage {
    /// As the API server last showed it.
    published: Quantities,
    /// As the loop last told it.
    actual: Option<Box<Amount>>,
}

#[derive(Debug, Default)]
pub(crate) struct BackgroundWrites {
    queues: HashMap<Name, Usage>,
    publishes_usage: bool,
    /// The pods that have Volcano's gate, whoever schedules them.
    gated: HashMap<Uid, Arc<Pod>>,
    /// The scheduler names whose pods lose that gate.
    ungated_names: Vec<Name>,
    pending: WriteQueue<Key, BackgroundWrite>,
}

impl BackgroundWrites {
    pub(crate) fn publish_usage(&mut self, now: Instant, is_on: bool) {
        if std::mem::replace(&mut self.publishes_usage, is_on) != is_on {
            let mut queues: Vec<_> = self.queues.keys().cloned().collect();
            queues.sort_unstable();
            for queue in queues {
                self.reconcile(now, queue);
            }
        }
    }

    /// Volcano keeps its gate on while a queue is full, to hide the pod from autoscalers. Here such a pod's reason does
    /// that, so the gate goes at once.
    pub(crate) fn remove_gates_for(&mut self, now: Instant, names: &[Name]) {
        self.ungated_names = names.to_vec();
        let mut pods: Vec<_> = self.gated.values().cloned().collect();
        pods.sort_unstable_by(|a, b| a.uid.cmp(&b.uid));
        for pod in pods {
            self.saw_pod(now, &pod);
        }
    }

    pub(crate) fn saw_pod(&mut self, now: Instant, pod: &Arc<Pod>) {
        if pod.shape.gates.iter().all(|gate| *gate != QUEUE_GATE) {
            return self.pod_gone(&pod.uid);
        }
        self.gated.insert(pod.uid.clone(), Arc::clone(pod));
        let key = Key::GateRemoval(pod.uid.clone());
        if self.ungated_names.contains(&pod.shape.scheduler_name) {
            self.pending.put(now, key, BackgroundWrite::GateRemoval(Arc::clone(pod)));
        } else {
            self.pending.cancel(&key);
        }
    }

    pub(crate) fn pod_gone(&mut self, pod: &Uid) {
        if self.gated.remove(pod).is_some() {
            self.pending.cancel(&Key::GateRemoval(pod.clone()));
        }
    }

    /// The watch shows the queue. It may lag behind a write, so each watch event is compared afresh.
    pub(crate) fn saw_queue(&mut self, now: Instant, queue: Name, published: Quantities) {
        self.queues.entry(queue.clone()).or_default().published = published;
        self.reconcile(now + CORRECTION_DELAY, queue);
    }

    pub(crate) fn queue_gone(&mut self, queue: &Name) {
        self.queues.remove(queue);
        self.pending.cancel(&Key::Usage(queue.clone()));
    }

    pub(crate) fn usage(&mut self, now: Instant, queue: Name, allocated: Box<Amount>) {
        if let Some(usage) = self.queues.get_mut(&queue) {
            usage.actual = Some(allocated);
            self.reconcile(now, queue);
        }
    }

    pub(crate) fn remember(&mut self, now: Instant, history: History) {
        self.pending.put(now, Key::History, BackgroundWrite::History(history));
    }

    pub(super) fn poll(&mut self, now: Instant, binds_in_flight: usize) -> Option<BackgroundWrite> {
        self.pending
            .take(now.checked_sub(self.delay(binds_in_flight)?)?)
            .map(|(_, background_write)| background_write)
    }

    pub(super) fn next_deadline(&self, binds_in_flight: usize) -> Option<Instant> {
        Some(self.pending.due()? + self.delay(binds_in_flight)?)
    }

    pub(super) fn finish(
        &mut self,
        now: Instant,
        background_write: BackgroundWrite,
        outcome: &Result<(), ApiError>,
    ) {
        let key = match &background_write {
            BackgroundWrite::Usage { queue, .. } => Key::Usage(queue.clone()),
            BackgroundWrite::GateRemoval(pod) => Key::GateRemoval(pod.uid.clone()),
            // The loop sends a fresher one by itself.
            BackgroundWrite::History(_) => return self.pending.finish(now, Key::History, None),
        };
        self.pending.finish(
            now,
            key,
            outcome.as_ref().is_err_and(is_worth_repeating).then_some(background_write),
        );
    }

    pub(super) fn len(&self) -> usize {
        self.pending.len()
    }

    fn delay(&self, binds_in_flight: usize) -> Option<Duration> {
        let delay =
            if binds_in_flight >= BUSY_FROM_BINDS { LONGEST_WAIT_BEHIND_BINDS } else { Duration::ZERO };
        (self.pending.in_flight() < CONCURRENT_WRITES).then_some(delay)
    }

    fn reconcile(&mut self, due: Instant, queue: Name) {
        let key = Key::Usage(queue.clone());
        match self.queues.get(&queue) {
            Some(Usage { published, actual: Some(actual) })
                if self.publishes_usage && **actual != published.units().collect() =>
            {
                let background_write =
                    BackgroundWrite::Usage { queue, allocated: actual.clone(), published: published.clone() };
                self.pending.put(due, key, background_write);
            }
            _ => self.pending.cancel(&key),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    struct Fixture(BackgroundWrites, Instant);

    impl Fixture {
        fn new(publishes_usage: bool, published: Value) -> Self {
            let mut fixture =
                Self(BackgroundWrites { publishes_usage, ..BackgroundWrites::default() }, Instant::now());
            fixture.see(published);
            fixture
        }

        fn see(&mut self, published: Value) {
            self.0.saw_queue(self.1, "q".into(), serde_json::from_value(published).unwrap());
        }

        fn tell(&mut self, allocated: &str) {
            self.0.usage(self.1, "q".into(), Box::new(allocated.parse().unwrap()));
        }

        /// Has every write succeed until none is left, and lists them.
        fn drain(&mut self) -> Vec<String> {
            let mut written = Vec::new();
            while let Some(due) = self.0.next_deadline(0) {
                let background_write = self.0.poll(due, 0).unwrap();
                let BackgroundWrite::Usage { allocated, .. } = &background_write else {
                    panic!("{background_write:?}")
                };
                written.push(allocated.to_string());
                self.0.finish(due, background_write, &Ok(()));
            }
            written
        }
    }

    #[test]
    fn only_the_last_usage_is_written_and_only_if_it_is_news() {
        let mut fixture = Fixture::new(true, json!({"cpu": "1000m", "memory": "0"}));
        fixture.tell("cpu=2");
        fixture.tell("cpu=1");
        assert!(fixture.drain().is_empty());
        fixture.tell("cpu=2");
        fixture.tell("cpu=3");
        assert_eq!(fixture.drain(), ["cpu=3"]);
        fixture.see(json!({"cpu": 3}));
        assert!(fixture.drain().is_empty());
    }

    #[test]
    fn a_watch_that_lags_leaves_no_stale_usage_behind() {
        let mut fixture = Fixture::new(true, json!({"cpu": 1}));
        fixture.tell("cpu=2");
        assert_eq!(fixture.drain(), ["cpu=2"]);
        fixture.tell("cpu=1");
        fixture.see(json!({"cpu": 2}));
        assert_eq!(fixture.drain(), ["cpu=1"]);
    }

    #[test]
    fn usage_is_written_only_while_it_is_ours_to_write_and_the_queue_exists() {
        let mut fixture = Fixture::new(false, json!({}));
        fixture.tell("cpu=1");
        assert!(fixture.drain().is_empty());
        fixture.0.publish_usage(fixture.1, true);
        assert_eq!(fixture.drain(), ["cpu=1"]);
        fixture.tell("cpu=2");
        fixture.0.queue_gone(&"q".into());
        fixture.tell("cpu=3");
        assert!(fixture.drain().is_empty());
    }

    #[test]
    fn a_background_write_waits_behind_binds_but_not_for_ever() {
        let mut fixture = Fixture::new(true, json!({}));
        fixture.tell("cpu=1");
        assert!(fixture.0.poll(fixture.1, BUSY_FROM_BINDS).is_none());
        assert!(fixture.0.poll(fixture.0.next_deadline(BUSY_FROM_BINDS).unwrap(), BUSY_FROM_BINDS).is_some());
    }
}
