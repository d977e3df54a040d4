//! All of the shim's bookkeeping, as one step function: it is told what happened and the time, and does no I/O.

mod actions;
mod conflicts;
mod failure_log;
mod settings;
mod shutdown;
mod takeover;
mod watch_events;

use std::collections::VecDeque;
use std::time::Instant;

use bayplan_kubernetes::api::ApiError;
use bayplan_scheduler::{Channel, Event};

use self::failure_log::FailureLog;
use self::settings::LoadHistory;
use self::shutdown::Shutdown;
use self::takeover::MarkerCandidates;
use super::task::{Finished, Job, Outcome, Task};
use crate::Duties;
use crate::clock::Now;
use crate::conflicts::ConflictDetector;
use crate::mirror::Mirror;
use crate::outbox::{BackgroundWrite, Outbox, Write};

/// Whether the loop decides, and what is done with its decisions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// There are none until the lease is won.
    Standby,
    /// They are carried out.
    Leader,
    /// They are logged.
    Shadow,
}

/// Something for the coordinator's caller to do, before it tells the coordinator anything more.
#[derive(Debug)]
pub enum Command {
    /// Start this beside the other tasks, and [hand back](Coordinator::finish) what comes of it.
    Run(Task),
    /// Have every watch [show](crate::watch::CatchUp) that it is current.
    CatchUp,
    /// The cluster has been read for the first time.
    Ready,
    /// Have the loop stop. Pass on its last actions, and then [say so](Coordinator::loop_ended).
    EndLoop,
    /// All is done, or time is up.
    Exit,
}

/// Stands between the watches, the loop and the writes.
///
/// After telling it anything, and at its [deadline](Self::next_deadline), take its [events](Self::events) to
/// the loop and then [poll](Self::poll) it until it has no more commands.
#[derive(Debug)]
pub struct Coordinator {
    role: Role,
    shutdown: Option<Shutdown>,
    is_ready: bool,
    may_evict: bool,
    mirror: Mirror,
    outbox: Outbox,
    conflicts: ConflictDetector,
    /// `None` once no marker can be needed.
    marker_candidates: Option<MarkerCandidates>,
    history_load: LoadHistory,
    binds_in_flight: usize,
    for_loop: Vec<Event>,
    commands: VecDeque<Command>,
    failure_log: FailureLog,
}

impl Coordinator {
    /// A coordinator for one watch on each of `channels`. `history_store` names the history's ConfigMap in the log.
    pub fn new(
        now: Now,
        role: Role,
        duties: &Duties,
        channels: impl IntoIterator<Item = Channel>,
        history_store: String,
    ) -> Self {
        let mut coordinator = Self {
            role,
            shutdown: None,
            is_ready: false,
            may_evict: true,
            mirror: Mirror::new(channels),
            outbox: Outbox::default(),
            conflicts: ConflictDetector::default(),
            marker_candidates: (role == Role::Standby).then(MarkerCandidates::default),
            history_load: LoadHistory::Unneeded,
            binds_in_flight: 0,
            for_loop: Vec::new(),
            commands: VecDeque::new(),
            failure_log: FailureLog::new(history_store),
        };
        coordinator.apply_duties(now, duties);
        if role != Role::Standby {
            coordinator.mirror.lead(&mut coordinator.for_loop);
        }
        coordinator
    }

    /// Its present role.
    pub fn role(&self) -> Role {
        self.role
    }

    /// Takes a task's result.
    pub fn finish(&mut self, now: Now, finished: Finished) {
        match finished.0 {
            Outcome::Bind(pod, event) => {
                self.binds_in_flight -= 1;
                let is_in_doubt = matches!(&event, Event::Done(outcome) if outcome.doubtful_bind().is_some());
                if is_in_doubt {
                    self.outbox.note_bind_in_doubt(&pod);
                }
                self.conflicts.bind_answered(now, &pod, is_in_doubt);
                self.for_loop.push(event);
            }
            Outcome::Marker => {}
            Outcome::PluginCall(event) => self.for_loop.push(event),
            Outcome::LoadHistory(history) => self.mirror.history_loaded(history, &mut self.for_loop),
            Outcome::Write(write, outcome) => {
                self.log_failure(now.instant, &write, &outcome);
                self.for_loop.extend(self.outbox.finish(now, write, &outcome));
            }
        }
    }

    /// What the loop is yet to be told. Take from the front as many as it has room for.
    pub fn events(&mut self, now: Now) -> &mut Vec<Event> {
        self.apply_conflicts(now);
        &mut self.for_loop
    }

    /// The next thing to do.
    pub fn poll(&mut self, now: Now) -> Option<Command> {
        if let Some(command) = self.commands.pop_front() {
            return Some(command);
        }
        if !self.is_ready && self.mirror.is_complete() {
            self.is_ready = true;
            let [nodes, pods] = [Channel::Nodes, Channel::Pods].map(|channel| self.mirror.count(channel));
            tracing::info!(nodes, pods, "read the cluster");
            return Some(Command::Ready);
        }
        // Writes first: the outbox drops a status that is out of date when its turn comes, and that may empty it.
        let job = self.next_job(now);
        job.map(|job| Command::Run(Task(job))).or_else(|| self.advance_shutdown(now.instant))
    }

    /// When to [`poll`](Self::poll) again, if nothing else happens before.
    pub fn next_deadline(&self) -> Option<Instant> {
        let write = self.outbox.next_deadline(self.binds_in_flight).filter(|_| !self.holds_writes());
        let change = self.shutdown.map(|shutdown| shutdown.until).or(self.conflicts.stands_by_until());
        write.into_iter().chain(change).min()
    }

    fn next_job(&mut self, now: Now) -> Option<Job> {
        if self.holds_writes() {
            return None;
        }
        self.load_history_if_due()
            .or_else(|| Some(Job::Write(self.outbox.poll(now, self.binds_in_flight)?, now.wall)))
    }

    fn start(&mut self, job: Job) {
        self.commands.push_back(Command::Run(Task(job)));
    }

    fn log_failure(&mut self, now: Instant, write: &Write, outcome: &Result<(), ApiError>) {
        match (write, outcome) {
            (Write::BackgroundWrite(BackgroundWrite::History(_)), _) => {
                self.failure_log.stored_history(outcome);
            }
            // An object that has gone or changed meanwhile is routine, and not worth a warning.
            (_, Err(error)) if !matches!(error.code(), Some(404 | 409)) => {
                self.failure_log.warn(now, format_args!("cannot {write}: {error}"));
            }
            _ => {}
        }
        if self.failure_log.is_due(now)
            && let dropped @ 1.. = self.outbox.take_dropped_events()
        {
            let cause = "they are made faster than the API server takes them";
            self.failure_log.warn(now, format_args!("dropped {dropped} events: {cause}"));
        }
    }
}
