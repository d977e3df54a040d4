//! All of the shim's bookkeeping, as one step function: it is told what happened and the time, and does no I/O.

mod actions;
mod complaints;
mod conflicts;
mod leaving;
mod settings;
mod sightings;

use std::collections::VecDeque;
use std::time::Instant;

use bayplan_kubernetes::api::ApiError;
use bayplan_scheduler::{Channel, Event};

use self::complaints::Complaints;
use self::leaving::Leaving;
use self::settings::Recall;
use super::task::{Finished, Job, Outcome, Task};
use crate::Duties;
use crate::clock::Now;
use crate::conflicts::ConflictDetector;
use crate::mirror::Mirror;
use crate::outbox::{Chore, Outbox, Write};

/// What becomes of the loop's decisions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// There are none until the lease is won.
    Standby,
    /// They are carried out.
    Leader,
    /// They are logged.
    Shadow,
}

/// Something for the clerk's caller to do, before it tells the clerk anything more.
#[derive(Debug)]
pub enum Order {
    /// Start this beside the other tasks, and [hand back](Clerk::finish) what comes of it.
    Run(Task),
    /// Start every watch afresh with a list, and drop what the old ones have yet to bring.
    Relist,
    /// The cluster has been read for the first time.
    Ready,
    /// Have the loop stop. Pass on its last actions, and then [say so](Clerk::loop_ended).
    EndLoop,
    /// All is done, or time is up.
    Exit,
}

/// Stands between the watches, the loop and the writes.
///
/// After telling it anything, and at its [deadline](Self::next_deadline), take its [events](Self::events) to
/// the loop and then [poll](Self::poll) it until it has no more orders.
#[derive(Debug)]
pub struct Clerk {
    role: Role,
    leaving: Option<Leaving>,
    is_ready: bool,
    may_evict: bool,
    mirror: Mirror,
    outbox: Outbox,
    conflicts: ConflictDetector,
    recall: Recall,
    binds_in_flight: usize,
    for_loop: Vec<Event>,
    orders: VecDeque<Order>,
    complaints: Complaints,
}

impl Clerk {
    /// A clerk for one watch on each of `channels`. `archive` is what the log calls the history's place.
    pub fn new(
        now: Now,
        role: Role,
        duties: &Duties,
        channels: impl IntoIterator<Item = Channel>,
        archive: String,
    ) -> Self {
        let mut clerk = Self {
            role,
            leaving: None,
            is_ready: false,
            may_evict: true,
            mirror: Mirror::new(channels),
            outbox: Outbox::default(),
            conflicts: ConflictDetector::default(),
            recall: Recall::Unneeded,
            binds_in_flight: 0,
            for_loop: Vec::new(),
            orders: VecDeque::new(),
            complaints: Complaints::new(archive),
        };
        clerk.take_on(now, duties);
        if role != Role::Standby {
            clerk.mirror.lead(&mut clerk.for_loop);
        }
        clerk
    }

    /// Its present role.
    pub fn role(&self) -> Role {
        self.role
    }

    /// The standby has won the lease.
    pub fn won(&mut self) {
        self.role = Role::Leader;
        self.orders.push_back(Order::Relist);
        self.mirror.lead(&mut self.for_loop);
    }

    /// Takes what came of a task.
    pub fn finish(&mut self, now: Now, finished: Finished) {
        match finished.0 {
            Outcome::Bind(pod, event) => {
                self.binds_in_flight -= 1;
                let is_in_doubt = matches!(&event, Event::Done(outcome) if outcome.doubtful_bind().is_some());
                if is_in_doubt {
                    self.outbox.doubt(&pod);
                }
                self.conflicts.bind_answered(now, &pod, is_in_doubt);
                self.for_loop.push(event);
            }
            Outcome::Errand(event) => self.for_loop.push(event),
            Outcome::Recall(history) => self.mirror.recalled(history, &mut self.for_loop),
            Outcome::Write(write, outcome) => {
                self.complain(now.instant, &write, &outcome);
                self.for_loop.extend(self.outbox.finish(now, write, &outcome));
            }
        }
    }

    /// What the loop is yet to be told. Take from the front as many as it has room for.
    pub fn events(&mut self, now: Now) -> &mut Vec<Event> {
        self.heed_conflicts(now);
        &mut self.for_loop
    }

    /// The next thing to do.
    pub fn poll(&mut self, now: Now) -> Option<Order> {
        if let Some(order) = self.orders.pop_front() {
            return Some(order);
        }
        if !self.is_ready && self.mirror.is_complete() {
            self.is_ready = true;
            let [nodes, pods] = [Channel::Nodes, Channel::Pods].map(|channel| self.mirror.count(channel));
            tracing::info!(nodes, pods, "read the cluster");
            return Some(Order::Ready);
        }
        // Writes first: the outbox drops a status that is out of date when its turn comes, and that may empty it.
        let job = self.next_job(now);
        job.map(|job| Order::Run(Task(job))).or_else(|| self.go_on_leaving(now.instant))
    }

    /// When to [`poll`](Self::poll) again, if nothing else happens before.
    pub fn next_deadline(&self) -> Option<Instant> {
        let write = self.outbox.next_deadline(self.binds_in_flight).filter(|_| !self.holds_writes());
        let change = self.leaving.map(|leaving| leaving.until).or(self.conflicts.stands_by_until());
        write.into_iter().chain(change).min()
    }

    fn next_job(&mut self, now: Now) -> Option<Job> {
        if self.holds_writes() {
            return None;
        }
        self.recall_if_due()
            .or_else(|| Some(Job::Write(self.outbox.poll(now, self.binds_in_flight)?, now.wall)))
    }

    fn start(&mut self, job: Job) {
        self.orders.push_back(Order::Run(Task(job)));
    }

    fn complain(&mut self, now: Instant, write: &Write, outcome: &Result<(), ApiError>) {
        match (write, outcome) {
            (Write::Chore(Chore::History(_)), _) => self.complaints.stored_history(outcome),
            // An object that has gone or changed meanwhile is nobody's fault.
            (_, Err(error)) if !matches!(error.code(), Some(404 | 409)) => {
                self.complaints.make(now, format_args!("cannot {write}: {error}"));
            }
            _ => {}
        }
        if self.complaints.is_due(now)
            && let dropped @ 1.. = self.outbox.take_dropped_events()
        {
            let cause = "they are made faster than the API server takes them";
            self.complaints.make(now, format_args!("dropped {dropped} events: {cause}"));
        }
    }
}
