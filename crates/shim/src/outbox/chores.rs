//! The writes that tell of no decision: what Volcano's queues have allocated, the removal of its scheduling gate, and the
//! fairness history.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bayplan_framework::model::{Name, Pod, Uid};
use bayplan_kubernetes::api::ApiError;
use bayplan_kubernetes::wire::Quantities;
use bayplan_kubernetes::writes::volcano::QUEUE_GATE;
use bayplan_resources::Amount;
use bayplan_scheduler::History;
use foldhash::HashMap;

use super::lane::Lane;
use super::{BUSY, PATIENCE};
use crate::backoff::is_worth_repeating;

const CONCURRENT_CHORES: usize = 2;
/// A status that has been changed is put right after this long, so that a rival writer causes no storm.
const CORRECTION_DELAY: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(crate) enum Chore {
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
pub(crate) struct Chores {
    queues: HashMap<Name, Usage>,
    publishes_usage: bool,
    /// The pods that have Volcano's gate, whoever schedules them.
    gated: HashMap<Uid, Arc<Pod>>,
    /// The scheduler names whose pods lose that gate.
    ungated_names: Vec<Name>,
    lane: Lane<Key, Chore>,
}

impl Chores {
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
            self.lane.put(now, key, Chore::GateRemoval(Arc::clone(pod)));
        } else {
            self.lane.cancel(&key);
        }
    }

    pub(crate) fn pod_gone(&mut self, pod: &Uid) {
        if self.gated.remove(pod).is_some() {
            self.lane.cancel(&Key::GateRemoval(pod.clone()));
        }
    }

    /// The watch shows the queue. It may lag behind a write, so each sighting is compared afresh.
    pub(crate) fn saw_queue(&mut self, now: Instant, queue: Name, published: Quantities) {
        self.queues.entry(queue.clone()).or_default().published = published;
        self.reconcile(now + CORRECTION_DELAY, queue);
    }

    pub(crate) fn queue_gone(&mut self, queue: &Name) {
        self.queues.remove(queue);
        self.lane.cancel(&Key::Usage(queue.clone()));
    }

    pub(crate) fn usage(&mut self, now: Instant, queue: Name, allocated: Box<Amount>) {
        if let Some(usage) = self.queues.get_mut(&queue) {
            usage.actual = Some(allocated);
            self.reconcile(now, queue);
        }
    }

    pub(crate) fn remember(&mut self, now: Instant, history: History) {
        self.lane.put(now, Key::History, Chore::History(history));
    }

    pub(super) fn poll(&mut self, now: Instant, binds_in_flight: usize) -> Option<Chore> {
        self.lane.take(now.checked_sub(self.delay(binds_in_flight)?)?).map(|(_, chore)| chore)
    }

    pub(super) fn next_deadline(&self, binds_in_flight: usize) -> Option<Instant> {
        Some(self.lane.due()? + self.delay(binds_in_flight)?)
    }

    pub(super) fn finish(&mut self, now: Instant, chore: Chore, outcome: &Result<(), ApiError>) {
        let key = match &chore {
            Chore::Usage { queue, .. } => Key::Usage(queue.clone()),
            Chore::GateRemoval(pod) => Key::GateRemoval(pod.uid.clone()),
            // The loop sends a fresher one by itself.
            Chore::History(_) => return self.lane.finish(now, Key::History, None),
        };
        self.lane.finish(now, key, outcome.as_ref().is_err_and(is_worth_repeating).then_some(chore));
    }

    pub(super) fn len(&self) -> usize {
        self.lane.len()
    }

    fn delay(&self, binds_in_flight: usize) -> Option<Duration> {
        let delay = if binds_in_flight >= BUSY { PATIENCE } else { Duration::ZERO };
        (self.lane.in_flight() < CONCURRENT_CHORES).then_some(delay)
    }

    fn reconcile(&mut self, due: Instant, queue: Name) {
        let key = Key::Usage(queue.clone());
        match self.queues.get(&queue) {
            Some(Usage { published, actual: Some(actual) })
                if self.publishes_usage && **actual != published.units().collect() =>
            {
                let chore = Chore::Usage { queue, allocated: actual.clone(), published: published.clone() };
                self.lane.put(due, key, chore);
            }
            _ => self.lane.cancel(&key),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    struct Desk(Chores, Instant);

    impl Desk {
        fn new(publishes_usage: bool, published: Value) -> Self {
            let mut desk = Self(Chores { publishes_usage, ..Chores::default() }, Instant::now());
            desk.see(published);
            desk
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
                let chore = self.0.poll(due, 0).unwrap();
                let Chore::Usage { allocated, .. } = &chore else { panic!("{chore:?}") };
                written.push(allocated.to_string());
                self.0.finish(due, chore, &Ok(()));
            }
            written
        }
    }

    #[test]
    fn only_the_last_usage_is_written_and_only_if_it_is_news() {
        let mut desk = Desk::new(true, json!({"cpu": "1000m", "memory": "0"}));
        desk.tell("cpu=2");
        desk.tell("cpu=1");
        assert!(desk.drain().is_empty());
        desk.tell("cpu=2");
        desk.tell("cpu=3");
        assert_eq!(desk.drain(), ["cpu=3"]);
        desk.see(json!({"cpu": 3}));
        assert!(desk.drain().is_empty());
    }

    #[test]
    fn a_watch_that_lags_leaves_no_stale_usage_behind() {
        let mut desk = Desk::new(true, json!({"cpu": 1}));
        desk.tell("cpu=2");
        assert_eq!(desk.drain(), ["cpu=2"]);
        desk.tell("cpu=1");
        desk.see(json!({"cpu": 2}));
        assert_eq!(desk.drain(), ["cpu=1"]);
    }

    #[test]
    fn usage_is_written_only_while_it_is_ours_to_write_and_the_queue_exists() {
        let mut desk = Desk::new(false, json!({}));
        desk.tell("cpu=1");
        assert!(desk.drain().is_empty());
        desk.0.publish_usage(desk.1, true);
        assert_eq!(desk.drain(), ["cpu=1"]);
        desk.tell("cpu=2");
        desk.0.queue_gone(&"q".into());
        desk.tell("cpu=3");
        assert!(desk.drain().is_empty());
    }

    #[test]
    fn a_chore_waits_behind_binds_but_not_for_ever() {
        let mut desk = Desk::new(true, json!({}));
        desk.tell("cpu=1");
        assert!(desk.0.poll(desk.1, BUSY).is_none());
        assert!(desk.0.poll(desk.0.next_deadline(BUSY).unwrap(), BUSY).is_some());
    }
}
