//! An application: the pods that are queued together.

use std::{
    fmt, mem,
    sync::{Arc, Weak},
    time::SystemTime,
};

use bayplan_locking::{Root, RwLock, Token, rank};
use slab::Slab;

use crate::{Allocation, ApplicationCompleted, ApplicationId, Pod, Queue, Totals, usage::Charge};

/// Where an application is in its life, under YuniKorn's names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum ApplicationState {
    /// It has had no pod yet.
    New,
    /// It has pods, and none has had a node.
    Accepted,
    /// It has had a pod on a node, or has come back from `Completing`.
    Running,
    /// Its last pod is gone. Another brings it back.
    Completing,
    /// It stayed empty and has left its queue.
    Completed,
}

#[derive(Clone, Copy)]
enum ApplicationEvent {
    PodAdded,
    PodAllocated,
    Emptied,
    StayedEmpty,
}

impl ApplicationState {
    fn after(self, event: ApplicationEvent) -> Option<Self> {
        use ApplicationEvent::{Emptied, PodAdded, PodAllocated, StayedEmpty};
        match (self, event) {
            (Self::New | Self::Accepted, PodAdded) => Some(Self::Accepted),
            (Self::Running | Self::Completing, PodAdded) | (Self::Accepted | Self::Running, PodAllocated) => {
                Some(Self::Running)
            }
            (Self::Accepted | Self::Running | Self::Completing, Emptied) => Some(Self::Completing),
            (Self::New | Self::Completing | Self::Completed, StayedEmpty) => Some(Self::Completed),
            _ => None,
        }
    }
}

impl fmt::Display for ApplicationState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// A group of pods in one leaf queue.
#[derive(Debug)]
pub struct Application {
    id: ApplicationId,
    queue: Arc<Queue>,
    created: SystemTime,
    data: RwLock<rank::Application, ApplicationData>,
}

struct ApplicationData {
    state: ApplicationState,
    totals: Totals,
    /// Weak, because each allocation holds its application.
    pods: Slab<Weak<Allocation>>,
    /// When it completes; set while it is empty.
    expires: Option<SystemTime>,
    /// Whether the partition has a timer for it. One is enough, however often it empties.
    has_timer: bool,
}

impl ApplicationData {
    /// Returns whether the event applies in the present state.
    fn handle(&mut self, event: ApplicationEvent) -> bool {
        let Some(next) = self.state.after(event) else { return false };
        self.state = next;
        match next {
            ApplicationState::Accepted | ApplicationState::Running => self.expires = None,
            ApplicationState::Completed => self.pods = Slab::new(),
            ApplicationState::New | ApplicationState::Completing => {}
        }
        true
    }
}

/// What an application's timer found.
pub(crate) enum Expiry {
    Completed,
    /// It had pods meanwhile, and is empty again.
    Later(SystemTime),
    InUse,
}

impl Application {
    /// The caller sets a timer for `expires`.
    pub(crate) fn new(
        id: ApplicationId,
        queue: Arc<Queue>,
        created: SystemTime,
        expires: SystemTime,
    ) -> Arc<Self> {
        let data = RwLock::new(ApplicationData {
            state: ApplicationState::New,
            totals: Totals::default(),
            pods: Slab::new(),
            expires: Some(expires),
            has_timer: true,
        });
        Arc::new(Self { id, queue, created, data })
    }

    /// The id, unique within the queue.
    pub fn id(&self) -> &ApplicationId {
        &self.id
    }

    /// The leaf queue that it is charged to.
    pub fn queue(&self) -> &Arc<Queue> {
        &self.queue
    }

    /// When it was made.
    pub fn created(&self) -> SystemTime {
        self.created
    }

    /// The present state.
    pub fn state(&self) -> ApplicationState {
        self.data.read(&mut Token::root()).state
    }

    /// What it has and waits for.
    pub fn totals(&self) -> Totals {
        self.data.read(&mut Token::root()).totals.clone()
    }

    /// Its pods, by creation time and then key.
    pub fn allocations(&self) -> Vec<Arc<Allocation>> {
        let mut pods = self.unsorted_allocations(&mut Token::root());
        pods.sort_by(|a, b| (a.created(), a.key()).cmp(&(b.created(), b.key())));
        pods
    }

    pub(crate) fn unsorted_allocations(&self, token: &mut Token<Root>) -> Vec<Arc<Allocation>> {
        self.data.read(token).pods.iter().filter_map(|(_, pod)| pod.upgrade()).collect()
    }

    /// Adds a pending pod and charges it.
    pub(crate) fn add(
        self: &Arc<Self>,
        pod: Pod,
        token: &mut Token<Root>,
    ) -> Result<Arc<Allocation>, ApplicationCompleted> {
        let mut guard = self.data.write(token);
        let (data, token) = guard.split();
        if !data.handle(ApplicationEvent::PodAdded) {
            return Err(ApplicationCompleted {
                queue: self.queue.path().clone(),
                application: self.id.clone(),
            });
        }
        let charge = Some(Charge::Pending(&pod.size));
        data.totals.replace(None, charge);
        self.queue.recharge(None, charge, token);

        let slot = data.pods.vacant_entry();
        let allocation = Allocation::new(pod, Some(Arc::clone(self)), slot.key());
        slot.insert(Arc::downgrade(&allocation));
        Ok(allocation)
    }

    /// Replaces a pod's charge, here and in the queues.
    pub(crate) fn recharge(&self, old: Option<Charge<'_>>, new: Option<Charge<'_>>, token: &mut Token<Root>) {
        let mut guard = self.data.write(token);
        let (data, token) = guard.split();
        data.totals.replace(old, new);
        if let Some(Charge::Allocated(_)) = new {
            data.handle(ApplicationEvent::PodAllocated);
        }
        self.queue.recharge(old, new, token);
    }

    /// Drops a pod that is no longer charged. Returns whether the caller must set a timer for `expires`.
    pub(crate) fn remove(&self, slot: usize, expires: SystemTime, token: &mut Token<Root>) -> bool {
        let mut data = self.data.write(token);
        data.pods.try_remove(slot);
        if !(data.totals.is_empty() && data.handle(ApplicationEvent::Emptied)) {
            return false;
        }
        data.expires = Some(expires);
        !mem::replace(&mut data.has_timer, true)
    }

    /// Answers its timer. On [`Expiry::Later`] the caller sets the timer again.
    pub(crate) fn expire(&self, now: SystemTime, token: &mut Token<Root>) -> Expiry {
        let mut data = self.data.write(token);
        match data.expires {
            Some(later) if later > now => Expiry::Later(later),
            Some(_) => {
                data.handle(ApplicationEvent::StayedEmpty);
                Expiry::Completed
            }
            None => {
                data.has_timer = false;
                Expiry::InUse
            }
        }
    }
}
