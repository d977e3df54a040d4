//! The scheduling loop as the daemon sets it up, with an API server that answers at once and costs nothing.

use bayplan_scheduler::{Host, Inbox};
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use bayplan_config::{Config, Source};
use bayplan_framework::model::{Name, Uid};
use bayplan_framework::profile::Registry;
use bayplan_kubernetes::api::Offline;
use bayplan_kubernetes::{Convert, Converter, wire};
use bayplan_scheduler::{Action, Channel, Desk, Event, Scheduler, Settings, Submission};
use foldhash::HashMap;
use serde_json::Value;

use crate::objects::{self, Object};

pub(crate) fn registry() -> Registry {
    let mut registry = bayplan_plugins::registry();
    bayplan_kubernetes::register(&mut registry, Arc::new(Offline));
    registry
}

pub(crate) fn settings(config: &str) -> Settings {
    let config = Config::from_sources(&[Source::new("the workload", config)], &registry());
    let mut settings = config.expect("the configuration is valid").config.settings();
    // With a limit on evictions a preemption would wait, and the benchmark would not measure its work.
    (settings.adopts_all_pods, settings.brakes.evictions_per_minute) = (true, None);
    settings
}

pub(crate) struct Harness {
    pub(crate) scheduler: Scheduler,
    pub(crate) desk: Desk,
    converter: Converter,
    now: SystemTime,
    events: Vec<Event>,
    /// The waiting pods that are more than a [`Submission::new`].
    special: HashMap<Uid, Submission>,
    created: usize,
    /// The pods that it has bound, the earliest first.
    pub(crate) running: VecDeque<Uid>,
    pub(crate) evictions: usize,
    /// How long the loop has run.
    pub(crate) spent: Duration,
}

impl Harness {
    /// An empty cluster under a native configuration.
    pub(crate) fn new(config: &str) -> Self {
        Self::with_settings(settings(config))
    }

    pub(crate) fn with_settings(settings: Settings) -> Self {
        let mut scheduler = Scheduler::new(&registry(), settings).expect("the profiles are valid");
        Self {
            desk: scheduler.open_desk(Duration::from_hours(1)),
            converter: Converter::new(scheduler.needs()),
            scheduler,
            now: SystemTime::UNIX_EPOCH,
            events: Channel::ALL.map(Event::Synced).into(),
            special: HashMap::default(),
            created: 0,
            running: VecDeque::new(),
            evictions: 0,
            spent: Duration::ZERO,
        }
    }

    pub(crate) fn with_nodes(count: usize) -> Self {
        let mut harness = Self::new("");
        harness.nodes((0..count).map(objects::node));
        harness
    }

    pub(crate) fn nodes(&mut self, nodes: impl IntoIterator<Item = Value>) {
        for (number, node) in nodes.into_iter().enumerate() {
            self.add::<wire::Node>(node);
            if number % 1000 == 999 {
                self.settle();
            }
        }
    }

    /// Creates the pod that `make` gives for the next number, and returns its UID.
    pub(crate) fn pod(&mut self, make: impl FnOnce(usize) -> Value) -> Uid {
        let uid = format!("00000000-0000-4000-8000-{:012}", self.created);
        self.add::<wire::Pod>(make(self.created).with("metadata.uid", &*uid));
        self.created += 1;
        if let Some(Event::Pod(submission)) = self.events.last_mut() {
            Arc::make_mut(&mut submission.pod).created =
                SystemTime::UNIX_EPOCH + Duration::from_micros(self.created as u64);
            if submission.queue.is_some() || submission.gang.is_some() || !submission.pod.claims.is_empty() {
                self.special.insert(submission.pod.uid.clone(), submission.clone());
            }
        }
        uid.into()
    }

    pub(crate) fn pods(&mut self, count: usize, make: impl Fn(usize) -> Value) {
        (0..count).for_each(|_| _ = self.pod(&make));
    }

    pub(crate) fn add<T: Convert>(&mut self, object: Value) {
        let object: T = serde_json::from_value(object).expect("the object is well-formed");
        let converted = self.converter.convert(&object, None);
        assert!(converted.invalid.is_empty(), "{:?}", converted.invalid);
        self.send(converted.event);
    }

    pub(crate) fn send(&mut self, event: Event) {
        self.events.push(event);
    }

    pub(crate) fn wait(&mut self, time: Duration) {
        self.now += time;
        self.settle();
    }

    /// Steps until nothing more happens. Binds succeed and show in the watch, and victims leave at once.
    pub(crate) fn settle(&mut self) {
        let mut actions = Vec::new();
        loop {
            let started = Instant::now();
            self.scheduler.step(self.now, self.events.drain(..), &mut actions);
            let elapsed = started.elapsed();
            (self.spent, self.now) = (self.spent + elapsed, self.now + elapsed);

            for action in actions.drain(..) {
                match action {
                    Action::Bind(binding) => self.send(binding.finish(Ok(()))),
                    Action::Scheduled { pod, node, .. } => {
                        let submission =
                            self.special.remove(&pod.uid).unwrap_or_else(|| Submission::new(pod));
                        self.confirm(submission, node);
                    }
                    Action::Evict(eviction) => {
                        self.evictions += 1;
                        self.send(Event::PodGone(eviction.victim.uid.clone()));
                    }
                    _ => {}
                }
            }
            if self.events.is_empty() {
                return;
            }
        }
    }

    /// Runs the loop as the daemon does, from `later` on, for long enough to finish all that is due. No action is carried out.
    pub(crate) fn run_turns(&mut self, later: Duration) -> Turns {
        let (inbox, feed) = Inbox::bounded(self.events.len());
        self.events.drain(..).for_each(|event| inbox.send(event).expect("the channel is large enough"));
        let mut turns =
            Turns { began: (self.now + later, Instant::now()), longest: Duration::ZERO, actions: Vec::new() };
        std::thread::scope(|scope| {
            scope.spawn(move || {
                std::thread::sleep(Duration::from_secs(1));
                drop(inbox);
            });
            self.scheduler.run(&feed, &mut turns);
        });
        self.now = turns.now();
        turns
    }

    fn confirm(&mut self, mut submission: Submission, node: Name) {
        let pod = Arc::make_mut(&mut submission.pod);
        (pod.node, pod.nominated_node) = (Some(node), None);
        self.running.push_back(pod.uid.clone());
        self.send(Event::Pod(submission));
    }

    /// The loop's time, in microseconds, for each of the `count` pods that `play` must get bound.
    pub(crate) fn measure(&mut self, count: usize, play: impl FnOnce(&mut Self)) -> f64 {
        self.settle();
        self.running.clear();
        self.spent = Duration::ZERO;
        play(self);
        self.settle();
        assert_eq!(self.running.len(), count, "not every pod was bound");
        self.spent.as_secs_f64() * 1e6 / count as f64
    }

    /// The same for a backlog that arrives at once.
    pub(crate) fn backlog(&mut self, count: usize, make: impl Fn(usize) -> Value) -> f64 {
        self.measure(count, |harness| harness.pods(count, make))
    }

    /// The same for default pods that arrive by the hundred, with a `disturbance` for each.
    pub(crate) fn disturbed(&mut self, count: usize, mut disturbance: impl FnMut(&mut Self)) -> f64 {
        self.measure(count, |harness| {
            for first in (0..count).step_by(100) {
                harness.pods((count - first).min(100), objects::pod);
                disturbance(harness);
                harness.settle();
            }
        })
    }
}

/// What the loop has done in [`Harness::run_turns`].
pub(crate) struct Turns {
    began: (SystemTime, Instant),
    /// The longest time for which it has not looked at its events.
    pub(crate) longest: Duration,
    pub(crate) actions: Vec<Action>,
}

impl Host for Turns {
    fn now(&mut self) -> SystemTime {
        self.began.0 + self.began.1.elapsed()
    }

    fn act(&mut self, actions: Vec<Action>) {
        self.actions.extend(actions);
    }

    fn was_busy(&mut self, elapsed: Duration) {
        self.longest = self.longest.max(elapsed);
    }
}
