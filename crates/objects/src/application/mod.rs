//! An application: the pods that are queued together.

mod consumption;
mod state;

use std::{
    mem,
    sync::{Arc, Weak},
    time::SystemTime,
};

use bayplan_locking::{Root, RwLock, Token, rank};
use slab::Slab;

pub use self::consumption::Consumption;
use self::state::ApplicationEvent;
pub use self::state::ApplicationState;
use crate::{
    Allocation, AllocationState, ApplicationCompleted, ApplicationId, GroupName, Pod, Principal, Queue,
    Quota, Totals, User,
    tracker::Tracker,
    usage::{Charge, ChargeChange},
};

/// So many of an application's latest states are kept. One that keeps emptying and filling would otherwise grow its
/// log for ever.
const LOGGED_STATES: usize = 16;

/// A group of pods in one queue, with one owner.
#[derive(Debug)]
pub struct Application {
    id: ApplicationId,
    queue: Arc<Queue>,
    user: Arc<User>,
    created: SystemTime,
    data: RwLock<rank::Application, ApplicationData>,
}

struct ApplicationData {
    state: ApplicationState,
    log: Vec<(SystemTime, ApplicationState)>,
    /// Why it was rejected or failed.
    cause: Option<String>,
    totals: Totals,
    consumption: Option<Box<Consumption>>,
    /// Weak, because each allocation holds its application.
    pods: Slab<Weak<Allocation>>,
    /// The trackers of its user and its group, for each queue from its own up to `root`.
    trackers: Vec<Arc<Tracker>>,
    /// When it leaves its queue; set while it is empty.
    expires: Option<SystemTime>,
    /// Whether the partition has a timer for it. One is enough, however often it empties.
    has_timer: bool,
}

impl ApplicationData {
    /// Returns whether the event applies in the present state.
    fn handle(&mut self, event: ApplicationEvent, now: SystemTime) -> bool {
        let Some(next) = self.state.after(event) else { return false };
        if mem::replace(&mut self.state, next) != next {
            if self.log.len() == LOGGED_STATES {
                self.log.remove(0);
            }
            self.log.push((now, next));
        }
        match event {
            ApplicationEvent::PodAdded => self.expires = None,
            ApplicationEvent::StayedEmpty => (self.pods, self.expires) = (Slab::new(), None),
            _ => {}
        }
        true
    }

    fn finish(&mut self, now: SystemTime) {
        // An application that was resumed before it had a pod has never been emptied, and cannot complete until it
        // has.
        self.handle(ApplicationEvent::Emptied, now);
        self.handle(ApplicationEvent::StayedEmpty, now);
    }
}

/// What an application's timer found.
pub(crate) enum Expiry {
    Finished,
    /// It had pods meanwhile, and is empty again.
    Later(SystemTime),
    InUse,
}

impl Application {
    /// The caller sets a timer for `expires`.
    pub(crate) fn new(
        id: ApplicationId,
        queue: Arc<Queue>,
        user: Arc<User>,
        created: SystemTime,
        expires: SystemTime,
    ) -> Arc<Self> {
        let data = RwLock::new(ApplicationData {
            state: ApplicationState::New,
            log: Vec::new(),
            cause: None,
            totals: Totals::default(),
            consumption: None,
            pods: Slab::new(),
            trackers: Vec::new(),
            expires: Some(expires),
            has_timer: true,
        });
        Arc::new(Self { id, queue, user, created, data })
    }

    /// The id, unique within the queue.
    pub fn id(&self) -> &ApplicationId {
        &self.id
    }

    /// The queue that it is charged to; `root` for one that was rejected.
    pub fn queue(&self) -> &Arc<Queue> {
        &self.queue
    }

    /// Its owner.
    pub fn user(&self) -> &Arc<User> {
        &self.user
    }

    /// The group that it is charged to, if any limit on its path names one of its user's.
    pub fn group(&self) -> Option<GroupName> {
        self.data.read(&mut Token::root()).trackers.iter().find_map(|tracker| match &tracker.principal {
            Principal::Group(name) => Some(name.clone()),
            Principal::User(_) => None,
        })
    }

    /// When it was made.
    pub fn created(&self) -> SystemTime {
        self.created
    }

    /// The present state.
    pub fn state(&self) -> ApplicationState {
        self.data.read(&mut Token::root()).state
    }

    /// The last 16 states that it entered, and when; the oldest first.
    pub fn state_log(&self) -> Vec<(SystemTime, ApplicationState)> {
        self.data.read(&mut Token::root()).log.clone()
    }

    /// Why it was rejected or failed.
    pub fn cause(&self) -> Option<String> {
        self.data.read(&mut Token::root()).cause.clone()
    }

    /// What it has and waits for.
    pub fn totals(&self) -> Totals {
        self.data.read(&mut Token::root()).totals.clone()
    }

    /// Every limit that it is under, from its own queue upwards.
    pub fn quotas(&self) -> Vec<Quota> {
        let trackers = self.data.read(&mut Token::root()).trackers.clone();
        Quota::for_path(&self.queue, &trackers)
    }

    /// Its pods, by creation time and then key.
    pub fn allocations(&self) -> Vec<Arc<Allocation>> {
        let mut pods = self.unsorted_allocations(&mut Token::root());
        pods.sort_by(|a, b| (a.created(), a.key()).cmp(&(b.created(), b.key())));
        pods
    }

    /// When the oldest of its waiting pods was created. If any waits, this visits them all.
    pub fn oldest_pending(&self) -> Option<SystemTime> {
        let token = &mut Token::root();
        if self.data.read(token).totals.pending.pods == 0 {
            return None;
        }
        let pods = self.unsorted_allocations(token).into_iter();
        pods.filter(|pod| pod.state() == AllocationState::Pending).map(|pod| pod.created()).min()
    }

    /// Records that its pods go on singly, unless one of them has had a node.
    pub fn resume(&self, now: SystemTime) {
        self.data.write(&mut Token::root()).handle(ApplicationEvent::Resume, now);
    }

    /// Records that it is being ended. It is `Failed` once it has stayed empty.
    pub fn fail(&self, cause: String, now: SystemTime) {
        self.end(ApplicationEvent::Fail, cause, now);
    }

    pub(crate) fn reject(&self, cause: String, now: SystemTime) {
        self.end(ApplicationEvent::Reject, cause, now);
    }

    fn end(&self, event: ApplicationEvent, cause: String, now: SystemTime) {
        let mut token = Token::root();
        let mut data = self.data.write(&mut token);
        if data.handle(event, now) {
            data.cause = Some(cause);
        }
    }

    /// Whether a pod of `user` with this application's id starts a new application: this one is empty, and is failing
    /// or has another owner.
    pub(crate) fn is_replaced_for(&self, user: &Arc<User>) -> bool {
        let mut token = Token::root();
        let data = self.data.read(&mut token);
        data.totals.is_empty() && (self.user != *user || data.state == ApplicationState::Failing)
    }

    pub(crate) fn finish(&self, now: SystemTime, token: &mut Token<Root>) {
        self.data.write(token).finish(now);
    }

    pub(crate) fn forget(&self, now: SystemTime, token: &mut Token<Root>) {
        self.data.write(token).handle(ApplicationEvent::Expire, now);
    }

    pub(crate) fn unsorted_allocations(&self, token: &mut Token<Root>) -> Vec<Arc<Allocation>> {
        self.data.read(token).pods.iter().filter_map(|(_, pod)| pod.upgrade()).collect()
    }

    /// Moves its charge to `trackers`, and returns those that had it.
    pub(crate) fn replace_trackers(
        &self,
        trackers: Vec<Arc<Tracker>>,
        token: &mut Token<Root>,
    ) -> Vec<Arc<Tracker>> {
        let mut guard = self.data.write(token);
        let (data, token) = guard.split();
        for tracker in &data.trackers {
            tracker.remove_application(&data.totals.allocated, token);
        }
        for tracker in &trackers {
            tracker.add_application(&data.totals.allocated, token);
        }
        mem::replace(&mut data.trackers, trackers)
    }

    /// Adds a pending pod and charges it.
    pub(crate) fn add(
        self: &Arc<Self>,
        pod: Pod,
        now: SystemTime,
        token: &mut Token<Root>,
    ) -> Result<Arc<Allocation>, ApplicationCompleted> {
        let mut guard = self.data.write(token);
        let (data, token) = guard.split();
        if !data.handle(ApplicationEvent::PodAdded, now) {
            return Err(ApplicationCompleted {
                queue: self.queue.path().clone(),
                application: self.id.clone(),
            });
        }
        let new = Some(Charge::Pending(&pod.size));
        data.totals.replace(None, new);
        self.queue.replace_charge(ChargeChange { old: None, new, running: 0 }, token);

        let slot = data.pods.vacant_entry();
        let allocation = Allocation::new(pod, Some(Arc::clone(self)), slot.key());
        slot.insert(Arc::downgrade(&allocation));
        Ok(allocation)
    }

    /// Replaces a pod's charge, here, in the queues and in the trackers.
    pub(crate) fn replace_charge(
        &self,
        old: Option<Charge<'_>>,
        new: Option<Charge<'_>>,
        now: SystemTime,
        token: &mut Token<Root>,
    ) {
        let mut guard = self.data.write(token);
        let (data, token) = guard.split();
        let was_running = data.totals.allocated.pods > 0;
        data.totals.replace(old, new);
        if let Some(Charge::Allocated(_)) = new {
            data.handle(ApplicationEvent::PodAllocated, now);
        }
        let running = isize::from(data.totals.allocated.pods > 0) - isize::from(was_running);
        let change = ChargeChange { old, new, running };
        self.queue.replace_charge(change, token);
        data.trackers.iter().for_each(|tracker| tracker.replace_charge(change, token));
    }

    /// Drops a pod that is no longer charged. Returns whether the caller must set a timer for `expires`.
    pub(crate) fn remove(
        &self,
        slot: usize,
        now: SystemTime,
        expires: SystemTime,
        token: &mut Token<Root>,
    ) -> bool {
        let mut data = self.data.write(token);
        data.pods.try_remove(slot);
        if !(data.totals.is_empty() && data.handle(ApplicationEvent::Emptied, now)) {
            return false;
        }
        data.expires = Some(expires);
        !mem::replace(&mut data.has_timer, true)
    }

    /// Handles its timer. On [`Expiry::Later`] the caller sets the timer again.
    pub(crate) fn expire(&self, now: SystemTime, token: &mut Token<Root>) -> Expiry {
        let mut data = self.data.write(token);
        match data.expires {
            Some(later) if later > now => Expiry::Later(later),
            Some(_) => {
                data.finish(now);
                Expiry::Finished
            }
            None => {
                data.has_timer = false;
                Expiry::InUse
            }
        }
    }
}
