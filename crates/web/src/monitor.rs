//! What the scheduling thread and the daemon have said of themselves.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant, SystemTime};

use bayplan_framework::model::Name;
use bayplan_locking::{Mutex, Token, rank};
use bayplan_objects::Cluster;
use bayplan_scheduler::{Action, Attempt, Desk, Start, Stats};

use crate::api::SchedulerSettings;
use crate::link::Unlinked;
use crate::metrics::{CountsCache, Decisions, RecentMax, Shown};
use crate::refusal::RefusalKind;
use crate::shadow::Findings;
use crate::{Link, Role};

/// Takes the scheduling thread's reports, and answers for its health and metrics. A reader holds a lock that a report
/// needs only for as long as it takes to copy what is behind it.
#[derive(Debug)]
pub struct Monitor {
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) link: Box<dyn Link>,
    pub(crate) desk: Option<Desk>,
    pub(crate) validator: Option<Validator>,
    /// Tells the events of one run from those of the next.
    pub(crate) instance: String,
    pub(crate) start_time: SystemTime,
    last_turn: Mutex<rank::Leaf, (Instant, Stats)>,
    longest_stall: Mutex<rank::Leaf, RecentMax>,
    settings: Mutex<rank::Leaf, Option<Arc<SchedulerSettings>>>,
    is_ready: AtomicBool,
    pub(crate) decisions: Decisions,
    pub(crate) findings: Findings,
    pub(crate) applied_reloads: AtomicU64,
    pub(crate) refused_reloads: AtomicU64,
    pub(crate) is_last_reload_ok: AtomicBool,
    pub(crate) is_config_from_cluster: AtomicBool,
    pub(crate) refusals: [AtomicU64; RefusalKind::ALL.len()],
    /// Only scrapes use these two.
    pub(crate) cluster_counts: CountsCache,
    pub(crate) shown: Shown,
}

type Validate = dyn Fn(&[u8]) -> Result<(), String> + Send + Sync;

pub(crate) struct Validator(pub(crate) Box<Validate>);

impl fmt::Debug for Validator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Validator")
    }
}

impl Monitor {
    /// A monitor of the loop that keeps `cluster` and answers to the names `profiles`. One that a reload adds
    /// shows from its first attempt.
    pub fn new(cluster: Arc<Cluster>, profiles: impl IntoIterator<Item = Name>) -> Self {
        Self {
            cluster,
            link: Box::new(Unlinked(Role::Leader)),
            desk: None,
            validator: None,
            instance: random_uuid(),
            start_time: SystemTime::now(),
            last_turn: Mutex::new((Instant::now(), Stats::default())),
            longest_stall: Mutex::new(RecentMax::default()),
            settings: Mutex::default(),
            is_ready: AtomicBool::new(false),
            decisions: Decisions::new(profiles.into_iter().collect()),
            findings: Findings::default(),
            applied_reloads: AtomicU64::new(0),
            refused_reloads: AtomicU64::new(0),
            is_last_reload_ok: AtomicBool::new(true),
            is_config_from_cluster: AtomicBool::new(false),
            refusals: Default::default(),
            cluster_counts: CountsCache::default(),
            shown: Shown::default(),
        }
    }

    /// Has it ask `link` about the API server. Without one, the process is taken for a leader that watches nothing.
    pub fn with_link(self, link: impl Link) -> Self {
        Self { link: Box::new(link), ..self }
    }

    /// Has it put questions to the loop, which the page and nearly all of the REST API need.
    pub fn with_desk(self, desk: Desk) -> Self {
        Self { desk: Some(desk), ..self }
    }

    /// Has `/ws/v1/validate-conf` check a configuration file with `validate`, which says what is wrong.
    #[doc(hidden)]
    pub fn with_validator(
        self,
        validate: impl Fn(&[u8]) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        Self { validator: Some(Validator(Box::new(validate))), ..self }
    }

    /// Makes it the monitor of a simulation that has ended with `stats`, and so is ready and never turns.
    #[doc(hidden)]
    pub fn of_simulation(self, stats: &Stats) -> Self {
        self.mark_ready();
        self.turned(stats);
        self.with_link(Unlinked(Role::Simulation))
    }

    /// The first lists are in.
    pub fn mark_ready(&self) {
        self.is_ready.store(true, Relaxed);
    }

    /// The configuration files changed, and were applied or else refused.
    pub fn reloaded(&self, is_ok: bool) {
        self.is_last_reload_ok.store(is_ok, Relaxed);
        self.is_config_from_cluster.fetch_and(!is_ok, Relaxed);
        (if is_ok { &self.applied_reloads } else { &self.refused_reloads }).fetch_add(1, Relaxed);
    }

    /// Has `/ws/v1/settings` give these from now on.
    #[doc(hidden)]
    pub fn set_settings(&self, settings: SchedulerSettings) {
        *self.settings.lock(&mut Token::root()) = Some(Arc::new(settings));
    }

    pub(crate) fn settings(&self) -> Option<Arc<SchedulerSettings>> {
        self.settings.lock(&mut Token::root()).clone()
    }

    /// The files were refused at start. The configuration that is stored in the cluster stands in until a reload.
    #[doc(hidden)]
    pub fn fell_back(&self) {
        self.is_last_reload_ok.store(false, Relaxed);
        self.is_config_from_cluster.store(true, Relaxed);
    }

    /// One decision took `elapsed`.
    pub fn attempted(&self, attempt: &Attempt, elapsed: Duration) {
        self.decisions.attempted(attempt, elapsed);
    }

    /// A pod has been bound.
    pub fn started(&self, start: &Start) {
        self.decisions.started(start);
    }

    /// The loop has ordered `actions`.
    pub fn acted(&self, actions: &[Action]) {
        self.decisions.acted(actions);
        for action in actions {
            if let Action::Compared(comparison) = action {
                self.findings.note(comparison, SystemTime::now());
            }
        }
    }

    /// For so long, the loop has not looked for events.
    pub fn was_busy(&self, elapsed: Duration) {
        self.longest_stall.lock(&mut Token::root()).observe(Instant::now(), elapsed);
    }

    pub(crate) fn longest_stall(&self) -> Duration {
        self.longest_stall.lock(&mut Token::root()).get(Instant::now())
    }

    /// The loop has ended a turn.
    pub fn turned(&self, stats: &Stats) {
        *self.last_turn.lock(&mut Token::root()) = (Instant::now(), *stats);
    }

    pub(crate) fn refused(&self, cause: RefusalKind) {
        self.refusals[cause as usize].fetch_add(1, Relaxed);
    }

    pub(crate) fn stats(&self) -> Stats {
        self.last_turn.lock(&mut Token::root()).1
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.is_ready.load(Relaxed)
    }

    /// Says so if the loop has not turned for longer than `timeout`.
    pub(crate) fn stoppage(&self, timeout: Duration) -> Option<String> {
        let silence = self.last_turn.lock(&mut Token::root()).0.elapsed();
        (silence > timeout && self.link.role() != Role::Simulation)
            .then(|| format!("the scheduling loop has not turned for {} s", silence.as_secs()))
    }

    /// Says so if any watch is stale.
    pub(crate) fn staleness(&self) -> Option<String> {
        let stale: Vec<_> = self
            .link
            .watches()
            .into_iter()
            .filter(|watch| watch.is_stale)
            .map(|watch| watch.resource)
            .collect();
        (!stale.is_empty()).then(|| format!("the watch of {} is stale; the log says why", stale.join(", ")))
    }
}

fn random_uuid() -> String {
    let digits = |count| std::iter::repeat_with(|| fastrand::digit(16)).take(count).collect::<String>();
    format!("{}-{}-4{}-8{}-{}", digits(8), digits(4), digits(3), digits(3), digits(12))
}
