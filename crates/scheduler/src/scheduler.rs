//! The loop's state, and the step function.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use bayplan_framework::engine::Engine;
use bayplan_framework::model::{Name, Node, Uid};
use bayplan_framework::plugin::Needs;
use bayplan_framework::profile::Registry;
use bayplan_framework::snapshot::Snapshot;
use bayplan_objects::Cluster;
use foldhash::{HashMap, HashSet};

use crate::admission::Intake;
use crate::allowance::Allowance;
use crate::avoidance::Avoidance;
use crate::brakes::Restraint;
use crate::claims::Claimants;
use crate::desk::Clerk;
use crate::evict::Order;
use crate::explain::Awaited;
use crate::forecast::Forecast;
use crate::gangs::{Gangs, Placeholders};
use crate::holds::{Aspirants, Borrowers, Holds};
use crate::ledger::Ledger;
use crate::line::Line;
use crate::outstanding::Outstanding;
use crate::owners::Owners;
use crate::plan::Overfull;
use crate::record::{Bound, PendingPods};
use crate::replay::Replay;
use crate::services::Services;
use crate::stats::Totals;
use crate::task::{Done, Serial};
use crate::work::Hopefuls;
use crate::{Action, Attempt, Channel, Event, Settings, SettingsError, Stats, Submission};

/// The scheduling loop. Only one thread drives it; others read its [`cluster`](Self::cluster).
#[derive(Debug)]
pub struct Scheduler {
    pub(crate) settings: Settings,
    pub(crate) engine: Engine,
    pub(crate) snapshot: Snapshot,
    pub(crate) ledger: Ledger,

    pub(crate) pending: PendingPods,
    /// Boxed, as the pending pods are, so that the tables of a million stay small and one's memory serves the other.
    pub(crate) bound: HashMap<Uid, Box<Bound>>,
    /// The waiting pods of other schedulers, and the nodes that the selector hides. New settings may claim them.
    pub(crate) strangers: HashMap<Uid, Submission>,
    pub(crate) hidden: BTreeMap<Name, Arc<Node>>,
    pub(crate) claimants: Claimants,
    pub(crate) intake: Intake,
    pub(crate) line: Line,
    pub(crate) outstanding: Outstanding,
    pub(crate) services: Services,
    pub(crate) replay: Replay,
    pub(crate) evicting: HashMap<Uid, Order>,
    /// The pods that are in a gang, or have asked to be spared.
    pub(crate) guarded: HashSet<Uid>,
    pub(crate) owners: Owners,
    pub(crate) overfull: Overfull,
    pub(crate) restraint: Restraint,
    pub(crate) avoidance: Avoidance,
    pub(crate) gangs: Gangs,
    pub(crate) placeholders: Placeholders,
    pub(crate) holds: Holds,
    pub(crate) borrowers: Borrowers,
    pub(crate) aspirants: Aspirants,
    pub(crate) hopefuls: Hopefuls,
    pub(crate) forecast: Forecast,
    pub(crate) clerk: Clerk,
    pub(crate) awaited: Option<Awaited>,
    /// Whether the trial in progress is only to answer a question.
    pub(crate) is_explaining: bool,

    pub(crate) in_flight: BTreeMap<Allowance, usize>,
    /// Set at the cap on binds and cleared a quarter below it, so that decisions come in runs: long enough
    /// to warm the caches, and short enough to end within one time slice on a busy machine.
    pub(crate) is_throttled: bool,
    pub(crate) serial: Serial,
    synced: [bool; 3],
    pub(crate) totals: Totals,

    /// The time and the actions of the call in progress.
    pub(crate) now: SystemTime,
    pub(crate) actions: Vec<Action>,
}

impl Scheduler {
    /// A loop that knows of nothing yet, with the plugins that its profiles enable.
    pub fn new(registry: &Registry, settings: Settings) -> Result<Self, SettingsError> {
        let (engine, snapshot) = settings.start_engine(registry)?;
        let mut ledger = Ledger::new();
        ledger.queues.configure(&settings);
        Ok(Self {
            settings: settings.within_bounds(),
            engine,
            snapshot,
            ledger,
            pending: PendingPods::default(),
            bound: HashMap::default(),
            strangers: HashMap::default(),
            hidden: BTreeMap::new(),
            claimants: Claimants::default(),
            intake: Intake::default(),
            line: Line::default(),
            outstanding: Outstanding::default(),
            services: Services::default(),
            replay: Replay::default(),
            evicting: HashMap::default(),
            guarded: HashSet::default(),
            owners: Owners::default(),
            overfull: Overfull::default(),
            restraint: Restraint::default(),
            avoidance: Avoidance::default(),
            gangs: Gangs::default(),
            placeholders: Placeholders::default(),
            holds: Holds::default(),
            borrowers: Borrowers::default(),
            aspirants: Aspirants::default(),
            hopefuls: Hopefuls::default(),
            forecast: Forecast::default(),
            clerk: Clerk::default(),
            awaited: None,
            is_explaining: false,
            in_flight: BTreeMap::new(),
            is_throttled: false,
            serial: Serial::default(),
            synced: [false; 3],
            totals: Totals::default(),
            now: SystemTime::UNIX_EPOCH,
            actions: Vec::new(),
        })
    }

    /// Applies `events`, decides all that can be decided, and appends what is to be done to `out`.
    /// Returns when to step again if no event comes first.
    pub fn step(
        &mut self,
        now: SystemTime,
        events: impl IntoIterator<Item = Event>,
        out: &mut Vec<Action>,
    ) -> Option<SystemTime> {
        self.sample(Some(now));
        for event in events {
            self.apply(now, event, out);
        }
        self.expire(now, out);
        while self.decide(now, out).is_some() {}
        self.ledger.starts.clear();
        self.next_deadline()
    }

    /// What the enabled plugins need from the code that reads the cluster.
    pub fn needs(&self) -> &Needs {
        self.engine.needs()
    }

    /// The cluster as the plugins see it.
    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    /// The queues, applications and nodes, which any thread may read while the loop runs.
    pub fn cluster(&self) -> &Arc<Cluster> {
        &self.ledger.queues.cluster
    }

    /// Counts of what it holds and has done.
    pub fn stats(&self) -> Stats {
        let bands = self.line.counts();
        let resting = bands.backoff + bands.unschedulable + bands.held + bands.gated;
        let beyond_limits = self.outstanding.beyond_limits.min(bands.unschedulable);
        Stats {
            is_synced: self.is_synced(),
            nodes: self.snapshot.node_count(),
            placed: self.bound.len() + self.totals.assumed,
            assumed: self.totals.assumed,
            active: self.pending.len() - self.totals.assumed - self.holds.stand_ins - resting,
            reservations: self.holds.reservations.len(),
            waiting_gangs: self.line.gang_count(),
            unschedulable: bands.unschedulable - beyond_limits,
            held: bands.held + beyond_limits,
            warnings: self.services.warning_count(),
            avoided_nodes: self.avoidance.count(),
            brakes: self.engaged_brakes(),
            attempts: self.totals.attempts,
            preemption_attempts: self.totals.preemption_attempts,
            evictions: self.totals.evictions,
            backoff: bands.backoff,
            gated: bands.gated,
        }
    }

    pub(crate) fn apply(&mut self, now: SystemTime, mut event: Event, out: &mut Vec<Action>) {
        if let Event::Pod(submission) = &mut event {
            self.complete(submission);
            self.apply_gang_priority(submission);
            self.owners.set(&submission.pod.uid, submission.owner_pod.as_ref());
        }
        // Holders that make one another say something new would otherwise plan again for ever.
        if !self.is_echo(&event) {
            self.line.note_progress();
        }
        self.note_change(now);
        self.at(now, out, |own| match event {
            Event::Pod(submission) => own.update_pod(submission),
            Event::Gang(key, declared) => own.declare_gang(&key, declared),
            Event::GangController(name, is_expected) => own.set_gang_controller(name, is_expected),
            Event::PriorityClass(name, value) => own.set_priority_class(&name, value),
            Event::PodGone(uid) => {
                own.end_pod(&uid);
                own.gangs.note_end(uid, None);
            }
            Event::PodRejected(uid) => {
                own.note_rejection(&uid);
                own.end_pod(&uid);
            }
            Event::MemberEnded { pod, membership, scheduler_name, has_succeeded } => {
                own.end_pod(&pod);
                own.gangs.note_end(pod, Some((membership, scheduler_name, has_succeeded)));
            }
            Event::Node(node) => own.update_node(node),
            Event::NodeGone(name) => own.remove_node(&name),
            Event::Object(update) => own.update_object(update),
            Event::Synced(channel) => {
                own.synced[channel as usize] = true;
                if own.is_synced() {
                    own.ledger.queues.cluster.mark_synced();
                    own.gangs.start_over();
                    own.inherit_victims();
                    own.services.start_over(own.now);
                }
            }
            Event::Unsynced(channel) => own.synced[channel as usize] = false,
            Event::Done(outcome) => match *outcome.0 {
                Done::Bound(binding, result) => {
                    own.end_task(binding.allowance);
                    own.settle_binding(binding, result);
                }
                Done::Consulted { pod, serial, allowance, reply } => {
                    own.end_task(allowance);
                    own.settle_consultation(&pod, serial, reply);
                }
            },
            Event::EvictionFailed { victim, cause } => own.eviction_failed(&victim, &cause),
            Event::Namespace(name, tenant) => own.update_tenant(name, tenant),
            Event::Queue(name, queue) => own.declare_queue(name, queue),
            Event::Reconfigure(reconfiguration) => own.reconfigure(reconfiguration),
            Event::History(history) => own.ledger.queues.adopt(history),
            Event::Recheck => {
                own.line.recheck();
                own.outstanding.lift_pace();
                own.forecast.chore.due = Some(own.now);
                own.services.start_over(own.now);
                own.ledger.queues.refresh_fully();
            }
        });
    }

    /// Acts on plugins' signals, and on the timers that are due.
    pub(crate) fn expire(&mut self, now: SystemTime, out: &mut Vec<Action>) {
        self.at(now, out, |own| {
            own.tend_meter();
            own.heed_signals();
            while let Some((_, pod)) = own.pending.next_timer().filter(|(due, _)| *due <= own.now) {
                own.pending.set_timer(pod, None);
                own.pod_timer_due(pod);
            }
            while let Some((_, group)) = own.line.next_timer().filter(|(due, _)| *due <= own.now) {
                own.group_timer_due(group);
            }
            // A timer that failed an attempt has run Unreserve, which may have sent more.
            own.heed_signals();
            own.settle();
            own.run_services();
            own.settle();
            if own.is_synced() && own.outstanding.is_crowded_out && own.outstanding.chore.due.is_some() {
                own.count_outstanding();
            }
        });
    }

    /// Makes one whole decision, if there is one to make.
    pub(crate) fn decide(&mut self, now: SystemTime, out: &mut Vec<Action>) -> Option<Attempt> {
        self.at(now, out, |own| {
            let attempt = own.attempt_next();
            own.outstanding.is_crowded_out = attempt.is_some();
            if attempt.is_some() {
                own.heed_signals();
                own.note_change(own.now);
            } else if own.is_synced() {
                own.count_outstanding();
            }
            attempt
        })
    }

    pub(crate) fn next_deadline(&self) -> Option<SystemTime> {
        if !self.engine.signals().is_empty() {
            return Some(self.now);
        }
        let (pod, group) = (self.pending.next_timer(), self.line.next_timer());
        [pod.map(|timer| timer.0), group.map(|timer| timer.0), self.next_service()]
            .into_iter()
            .flatten()
            .min()
    }

    pub(crate) fn is_synced(&self) -> bool {
        self.synced == [true; 3]
    }

    pub(crate) fn has_synced(&self, channel: Channel) -> bool {
        self.synced[channel as usize]
    }

    fn at<T>(&mut self, now: SystemTime, out: &mut Vec<Action>, work: impl FnOnce(&mut Self) -> T) -> T {
        self.now = self.now.max(now);
        self.ledger.queues.now = self.now;
        self.begin_journal();
        let result = work(self);
        self.journal_actions();
        out.append(&mut self.actions);
        result
    }
}
