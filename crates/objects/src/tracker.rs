//! A tracker: what one user or group has in one queue and below.

use std::sync::Arc;

use bayplan_locking::{Mutex, Token, rank};

use crate::{Principal, QueuePath, Usage, usage::ChargeChange};

/// It exists while any application is charged to it.
#[derive(Debug)]
pub(crate) struct Tracker {
    pub(crate) principal: Principal,
    pub(crate) queue: QueuePath,
    data: Mutex<rank::Tracker, TrackerData>,
}

#[derive(Default)]
struct TrackerData {
    allocated: Usage,
    running: usize,
}

/// What one user or group has in one queue and below, at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TrackerReport {
    /// The user or group.
    pub principal: Principal,
    /// The queue.
    pub queue: QueuePath,
    /// Their pods on nodes.
    pub allocated: Usage,
    /// How many of their applications have a pod on a node.
    pub running_applications: usize,
}

impl Tracker {
    pub(crate) fn new(principal: Principal, queue: QueuePath) -> Arc<Self> {
        Arc::new(Self { principal, queue, data: Mutex::new(TrackerData::default()) })
    }

    pub(crate) fn report(&self) -> TrackerReport {
        self.read_usage(|allocated, running_applications| TrackerReport {
            principal: self.principal.clone(),
            queue: self.queue.clone(),
            allocated: allocated.clone(),
            running_applications,
        })
    }

    /// Reads the usage and the number of running applications under one lock.
    pub(crate) fn read_usage<T>(&self, read: impl FnOnce(&Usage, usize) -> T) -> T {
        let mut token = Token::root();
        let data = self.data.lock(&mut token);
        read(&data.allocated, data.running)
    }

    pub(crate) fn replace_charge(&self, change: ChargeChange<'_>, token: &mut Token<rank::Application>) {
        let (old, new) = change.allocated();
        if old.is_some() || new.is_some() {
            let mut data = self.data.lock(token);
            data.allocated.replace(old, new);
            data.running = data.running.saturating_add_signed(change.running);
        }
    }

    /// Adds all of one application's pods on nodes.
    pub(crate) fn add_application(&self, allocated: &Usage, token: &mut Token<rank::Application>) {
        let mut data = self.data.lock(token);
        data.allocated.merge(allocated);
        data.running += usize::from(allocated.pods > 0);
    }

    /// Subtracts all of one application's pods on nodes.
    pub(crate) fn remove_application(&self, allocated: &Usage, token: &mut Token<rank::Application>) {
        let mut data = self.data.lock(token);
        data.allocated.amount.saturating_sub_assign(&allocated.amount);
        data.allocated.pods = data.allocated.pods.saturating_sub(allocated.pods);
        data.running = data.running.saturating_sub(usize::from(allocated.pods > 0));
    }
}
