//! Which write goes next. A step function: it is told the time, and does no I/O.
//!
//! Binds never pass through here, so nothing can hold them up. Groups' statuses, evictions, repairs of Jobs'
//! pods and failures are urgent, since work waits for them, and go at once. Pods' statuses and events, together
//! called notes, wait while the server is busy with binds. So do background writes.

mod background;
mod evictions;
mod failures;
mod groups;
mod job_repairs;
#[cfg(test)]
mod tests;
mod write_queue;

use std::fmt;
use std::mem::{Discriminant, discriminant};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use bayplan_framework::model::{Name, Pod, Uid};
use bayplan_kubernetes::api::ApiError;
use bayplan_kubernetes::wire;
use bayplan_kubernetes::writes::{PodEvent, Waiting};
use bayplan_scheduler::WaitReason;
use foldhash::{HashMap, HashSet};

pub(crate) use self::background::BackgroundWrite;
use self::background::BackgroundWrites;
pub(crate) use self::evictions::Eviction;
use self::evictions::Evictions;
pub(crate) use self::failures::Failure;
use self::groups::{GroupUpdate, Groups};
pub(crate) use self::job_repairs::JobRepair;
use self::job_repairs::JobRepairs;
use self::write_queue::WriteQueue;
use crate::backoff::{is_transient, is_worth_repeating};
use crate::clock::Now;

const CONCURRENT_URGENT_WRITES: usize = 16;
/// Groups go first among those, and leave the rest to the others.
const CONCURRENT_GROUP_UPDATES: usize = 8;
const CONCURRENT_NOTES: usize = 16;
/// From this many binds in flight, notes would compete with them.
const BUSY_FROM_BINDS: usize = 8;
/// A note that has waited this long behind binds goes anyway, a few at a time.
const LONGEST_WAIT_BEHIND_BINDS: Duration = Duration::from_secs(3);
const CONCURRENT_OVERDUE_NOTES: usize = 2;
/// A status that looks wrong is written again after this long. Usually the watch is only behind, and catches up
/// meanwhile. If another writer keeps changing the status, this limits the rate.
const CORRECTION_DELAY: Duration = Duration::from_secs(2);
/// Past half of this, notes no longer wait for binds; past all of it, the oldest events are dropped.
/// Statuses need no limit: there is at most one for each waiting pod.
const MOST_EVENTS: usize = 200_000;

/// An unbound pod, as the API server last showed it.
#[derive(Clone, Debug)]
pub struct Published {
    pub(crate) version: String,
    /// Its reason and message, if it has the condition `PodScheduled=False`.
    pub(crate) status: Option<Waiting>,
}

impl Published {
    /// `None` for a pod that is bound or has finished.
    pub fn of(pod: &wire::Pod) -> Option<Self> {
        if pod.node().is_some() || pod.is_finished() {
            return None;
        }
        let refusal = pod.scheduled_condition().filter(|condition| condition.status == "False");
        let status = refusal.map(|condition| Waiting {
            reason: condition.reason.as_str().into(),
            message: condition.message.as_str().into(),
            nominated_node: pod.nominated_node().map(Name::from),
        });
        Some(Self { version: pod.metadata.resource_version.to_string(), status })
    }
}

/// The status that a waiting pod should have.
#[derive(Clone, Debug)]
pub(crate) struct Status {
    pub(crate) pod: Arc<Pod>,
    reason: WaitReason,
    pub(crate) waiting: Waiting,
}

#[derive(Debug)]
pub(crate) struct Event {
    pub(crate) pod: Arc<Pod>,
    pub(crate) news: PodEvent,
    pub(crate) time: SystemTime,
}

type EventKey = (Uid, Discriminant<PodEvent>);

/// A write to make, and then to hand back to [`Outbox::finish`].
#[derive(Debug)]
pub(crate) enum Write {
    /// The first step in evicting a Job's pod. It leaves in the eviction what the pod then is.
    Untracking {
        eviction: Eviction,
        is_with_gang: bool,
    },
    Eviction(Eviction),
    JobRepair(JobRepair),
    /// It holds only while the pod is as published, so it cannot land after the pod's bind.
    Status(Status, Published),
    /// Likewise, it holds only while the pod is at this version.
    Failure {
        failure: Failure,
        version: String,
    },
    Group(GroupUpdate),
    Event(Event),
    BackgroundWrite(BackgroundWrite),
}

impl fmt::Display for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Untracking { eviction, .. } | Self::Eviction(eviction) => {
                write!(f, "evict {}", eviction.victim)
            }
            Self::JobRepair(JobRepair::Retrack(pod)) => write!(f, "give {pod} its Job's finalizer back"),
            Self::JobRepair(JobRepair::IndexFailures(pod, _)) => {
                write!(f, "record the earlier failures of its index on {pod}")
            }
            Self::Status(status, _) => write!(f, "update the status of {}", status.pod),
            Self::Failure { failure, .. } => write!(f, "fail {}", failure.pod),
            Self::Group(update) => write!(f, "update the status of the PodGroup {}", update.gang),
            Self::Event(event) => write!(f, "record an event for {}", event.pod),
            Self::BackgroundWrite(BackgroundWrite::Usage { queue, .. }) => {
                write!(f, "update the status of the queue {queue}")
            }
            Self::BackgroundWrite(BackgroundWrite::GateRemoval(pod)) => {
                write!(f, "remove Volcano's scheduling gate from {pod}")
            }
            Self::BackgroundWrite(BackgroundWrite::History(_)) => f.write_str("store the fairness history"),
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Outbox {
    unbound: HashMap<Uid, Published>,
    /// The status that the loop last reported for each pod.
    intended: HashMap<Uid, Status>,
    in_doubt: HashSet<Uid>,
    failures: WriteQueue<Uid, Failure>,
    statuses: WriteQueue<Uid, Status>,
    events: WriteQueue<EventKey, Event>,
    is_events_turn: bool,
    dropped_events: usize,
    pub(crate) evictions: Evictions,
    pub(crate) job_repairs: JobRepairs,
    pub(crate) groups: Groups,
    pub(crate) background: BackgroundWrites,
}

impl Outbox {
    /// The watch shows the pod with no node. A write that was given up on, or a former leader's, may have landed late.
    pub(crate) fn saw_unbound(&mut self, now: Instant, pod: Uid, published: Published) {
        let says = |waiting: &Waiting| (waiting.reason.clone(), waiting.message.clone());
        let is_wrong =
            |intended: &&Status| published.status.as_ref().map(says) != Some(says(&intended.waiting));
        if let Some(status) = self.intended.get(&pod).filter(is_wrong) {
            self.statuses.put(now + CORRECTION_DELAY, pod.clone(), status.clone());
        }
        self.unbound.insert(pod, published);
    }

    /// The pod is bound or gone, so why it waited is no longer worth saying.
    pub(crate) fn stopped_waiting(&mut self, pod: &Uid) {
        if self.unbound.remove(pod).is_some() {
            self.in_doubt.remove(pod);
            self.cancel_status(pod);
            self.failures.cancel(pod);
            self.events.cancel(&(pod.clone(), discriminant(&PodEvent::FailedScheduling(Name::default()))));
        }
    }

    /// A bind has failed, and may take effect all the same.
    pub(crate) fn note_bind_in_doubt(&mut self, pod: &Uid) {
        if self.unbound.contains_key(pod) {
            self.in_doubt.insert(pod.clone());
        }
    }

    /// Whether any such pod is not known to be bound or gone.
    pub(crate) fn has_binds_in_doubt(&self) -> bool {
        !self.in_doubt.is_empty()
    }

    /// A bind is on its way, so the pod's queued status is dropped.
    pub(crate) fn binding(&mut self, pod: &Uid) {
        self.cancel_status(pod);
    }

    fn cancel_status(&mut self, pod: &Uid) {
        self.intended.remove(pod);
        self.statuses.cancel(pod);
    }

    pub(crate) fn report(&mut self, now: Now, pod: Arc<Pod>, reason: WaitReason, message: Name) {
        if reason == WaitReason::SchedulingGated {
            self.cancel_status(&pod.uid);
        } else if self.unbound.contains_key(&pod.uid) {
            let nominated_node = pod.nominated_node.clone();
            let waiting = Waiting { reason: reason.as_str().into(), message, nominated_node };
            let (uid, status) = (pod.uid.clone(), Status { pod, reason, waiting });
            self.intended.insert(uid.clone(), status.clone());
            self.statuses.put(now.instant, uid, status);
        }
    }

    pub(crate) fn scheduled(&mut self, now: Now, pod: Arc<Pod>, node: Name) {
        self.stopped_waiting(&pod.uid);
        self.announce(now, pod, PodEvent::Scheduled(node));
    }

    /// Takes back the evictions that have no write in flight, and returns their victims.
    pub(crate) fn take_evictions(&mut self, now: Instant) -> Vec<Uid> {
        let give_up = |Eviction { victim, job_pod, .. }| {
            if let Some(pod) = job_pod.filter(|pod| !pod.is_tracked()) {
                self.job_repairs.retrack(now, pod);
            }
            victim.uid.clone()
        };
        self.evictions.take_back().into_iter().map(give_up).collect()
    }

    /// The next write that may start now.
    pub(crate) fn poll(&mut self, now: Now, binds_in_flight: usize) -> Option<Write> {
        self.next_urgent(now)
            .or_else(|| self.next_note(now.instant, binds_in_flight))
            .or_else(|| self.background.poll(now.instant, binds_in_flight).map(Write::BackgroundWrite))
    }

    fn next_urgent(&mut self, now: Now) -> Option<Write> {
        if !self.has_urgent_slot() {
            return None;
        }
        if self.has_group_slot()
            && let Some(update) = self.groups.poll(now)
        {
            return Some(Write::Group(update));
        }
        (self.evictions.poll())
            .or_else(|| self.next_repair(now.instant))
            .or_else(|| self.next_failure(now.instant))
    }

    fn next_repair(&mut self, now: Instant) -> Option<Write> {
        self.job_repairs.poll(now, |pod| self.evictions.is_under_way(pod)).map(Write::JobRepair)
    }

    fn has_urgent_slot(&self) -> bool {
        let to_pods = self.evictions.in_flight() + self.job_repairs.in_flight() + self.failures.in_flight();
        self.groups.in_flight() + to_pods < CONCURRENT_URGENT_WRITES
    }

    fn has_group_slot(&self) -> bool {
        self.groups.in_flight() < CONCURRENT_GROUP_UPDATES
    }

    fn next_note(&mut self, now: Instant, binds_in_flight: usize) -> Option<Write> {
        let due_by = now.checked_sub(self.delay_of_notes(binds_in_flight)?)?;
        // In turns, so that a flood of one kind does not starve the other.
        let write = if self.is_events_turn {
            self.next_event(due_by).or_else(|| self.next_status(now, due_by))
        } else {
            self.next_status(now, due_by).or_else(|| self.next_event(due_by))
        }?;
        self.is_events_turn = matches!(write, Write::Status(..));
        Some(write)
    }

    /// When to [`poll`](Self::poll) again, if nothing else happens before.
    pub(crate) fn next_deadline(&self, binds_in_flight: usize) -> Option<Instant> {
        let due = self.statuses.due().into_iter().chain(self.events.due()).min();
        let note = due.zip(self.delay_of_notes(binds_in_flight)).map(|(due, delay)| due + delay);
        let group = self.groups.due().filter(|_| self.has_group_slot());
        let urgent = [group, self.job_repairs.due(), self.failures.due()];
        let urgent = urgent.into_iter().flatten().filter(|_| self.has_urgent_slot());
        urgent.chain(note).chain(self.background.next_deadline(binds_in_flight)).min()
    }

    /// Takes a write's outcome. The loop is to be told what this returns.
    pub(crate) fn finish(
        &mut self,
        now: Now,
        write: Write,
        outcome: &Result<(), ApiError>,
    ) -> Option<bayplan_scheduler::Event> {
        match write {
            Write::Untracking { eviction, .. } if outcome.is_ok() => self.evictions.untracked(eviction),
            Write::Untracking { eviction, .. } => {
                self.evictions.untracking_failed(&eviction);
                return self.finish_eviction(now, eviction, outcome);
            }
            Write::Eviction(eviction) => {
                self.evictions.ended(&eviction);
                return self.finish_eviction(now, eviction, outcome);
            }
            Write::JobRepair(repair) => self.job_repairs.finish(now.instant, repair, outcome),
            Write::Status(status, before) => self.finish_status(now, status, &before, outcome),
            Write::Failure { failure, .. } => self.finish_failure(now.instant, failure, outcome),
            Write::Group(update) => self.groups.finish(now.instant, update, outcome),
            Write::Event(event) => {
                let key = (event.pod.uid.clone(), discriminant(&event.news));
                self.events.finish(
                    now.instant,
                    key,
                    outcome.as_ref().is_err_and(is_transient).then_some(event),
                );
            }
            Write::BackgroundWrite(background_write) => {
                self.background.finish(now.instant, background_write, outcome);
            }
        }
        None
    }

    /// The writes that are queued or in flight.
    pub(crate) fn len(&self) -> usize {
        let urgent = self.groups.len() + self.evictions.len() + self.job_repairs.len() + self.failures.len();
        urgent + self.statuses.len() + self.events.len() + self.background.len()
    }

    /// How many events were dropped for want of room since this was last asked.
    pub(crate) fn take_dropped_events(&mut self) -> usize {
        std::mem::take(&mut self.dropped_events)
    }

    /// How long past its time a note must be to start; `None` if enough are in flight.
    fn delay_of_notes(&self, binds_in_flight: usize) -> Option<Duration> {
        let yields = binds_in_flight >= BUSY_FROM_BINDS && self.events.len() < MOST_EVENTS / 2;
        let (slots, delay) = if yields {
            (CONCURRENT_OVERDUE_NOTES, LONGEST_WAIT_BEHIND_BINDS)
        } else {
            (CONCURRENT_NOTES, Duration::ZERO)
        };
        (self.statuses.in_flight() + self.events.in_flight() < slots).then_some(delay)
    }

    fn next_event(&mut self, due_by: Instant) -> Option<Write> {
        self.events.take(due_by).map(|(_, event)| Write::Event(event))
    }

    fn next_status(&mut self, now: Instant, due_by: Instant) -> Option<Write> {
        loop {
            let (uid, status) = self.statuses.take(due_by)?;
            match self.unbound.get(&uid).filter(|pod| pod.status.as_ref() != Some(&status.waiting)) {
                Some(published) => return Some(Write::Status(status, published.clone())),
                None => self.statuses.finish(now, uid, None),
            }
        }
    }

    fn finish_status(
        &mut self,
        now: Now,
        status: Status,
        before: &Published,
        outcome: &Result<(), ApiError>,
    ) {
        let uid = status.pod.uid.clone();
        // Until the watch shows what came of this write, the old status must not pass for the current one.
        if let Some(published) = self.unbound.get_mut(&uid).filter(|pod| pod.version == before.version) {
            match outcome {
                Ok(()) => published.status = Some(status.waiting.clone()),
                Err(error) if error.code().is_none_or(|code| code >= 500) => published.status = None,
                Err(_) => {}
            }
        }
        let is_news = before.status.as_ref().is_none_or(|old| old.message != status.waiting.message);
        let is_failure =
            ![WaitReason::WaitingOnPermit, WaitReason::WaitingOnPreBind].contains(&status.reason);
        if outcome.is_ok() && is_news && is_failure && self.unbound.contains_key(&uid) {
            self.announce(
                now,
                Arc::clone(&status.pod),
                PodEvent::FailedScheduling(status.waiting.message.clone()),
            );
        }
        let is_retried = outcome.as_ref().is_err_and(is_worth_repeating);
        self.statuses.finish(now.instant, uid, is_retried.then_some(status));
    }

    fn finish_eviction(
        &mut self,
        now: Now,
        Eviction { victim, preemption, job_pod, .. }: Eviction,
        outcome: &Result<(), ApiError>,
    ) -> Option<bayplan_scheduler::Event> {
        if let Some(pod) = job_pod.filter(|_| outcome.as_ref().is_err_and(|error| error.code() != Some(404)))
        {
            self.job_repairs.retrack(now.instant, pod);
        }
        match outcome {
            Ok(()) => self.announce(now, victim, PodEvent::Preempted(preemption)),
            Err(gone_or_replaced) if matches!(gone_or_replaced.code(), Some(404 | 409)) => {}
            Err(error) => {
                let (victim, cause) = (victim.uid.clone(), error.to_string());
                return Some(bayplan_scheduler::Event::eviction_failed(victim, cause));
            }
        }
        None
    }

    fn announce(&mut self, now: Now, pod: Arc<Pod>, news: PodEvent) {
        let key = (pod.uid.clone(), discriminant(&news));
        self.events.put(now.instant, key, Event { pod, news, time: now.wall });
        if self.events.len() > MOST_EVENTS {
            self.events.shed();
            self.dropped_events += 1;
        }
    }
}
