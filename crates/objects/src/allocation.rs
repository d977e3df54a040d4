//! An allocation: one pod, from waiting to released.

use std::{fmt, sync::Arc, time::SystemTime};

use bayplan_locking::{Mutex, Root, Token, rank};
use bayplan_resources::Amount;

use crate::{AllocationKey, Application, Node, usage::Charge};

/// What is needed of a pod to account for it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Pod {
    /// Its UID. The caller keeps one allocation for each; nothing here looks pods up by it.
    pub key: AllocationKey,
    /// What it takes. Share one between pods of the same size.
    pub size: Arc<Amount>,
    /// Its priority.
    pub priority: i32,
    /// When it was created.
    pub created: SystemTime,
}

impl Pod {
    /// A pod with these fields.
    pub fn new(key: AllocationKey, size: Arc<Amount>, priority: i32, created: SystemTime) -> Self {
        Self { key, size, priority, created }
    }
}

/// Where a pod is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AllocationState {
    /// It waits for a node.
    Pending,
    /// It is charged to a node, and its bind is in flight.
    Assumed,
    /// The API server has it on a node.
    Bound,
    /// It is gone, and charged to nothing.
    Released,
}

/// What can happen to a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AllocationEvent {
    /// The scheduler chose a node.
    Assume,
    /// The bind failed.
    Unassume,
    /// The API server has it on a node.
    Bind,
    /// It ended or was deleted.
    Release,
}

impl AllocationState {
    pub(crate) fn after(self, event: AllocationEvent) -> Option<Self> {
        use AllocationEvent::{Assume, Bind, Release, Unassume};
        match (self, event) {
            (Self::Pending | Self::Assumed, Assume) => Some(Self::Assumed),
            (Self::Pending | Self::Assumed, Unassume) => Some(Self::Pending),
            (Self::Pending | Self::Assumed | Self::Bound, Bind) => Some(Self::Bound),
            (_, Release) => Some(Self::Released),
            (Self::Bound, Assume | Unassume) | (Self::Released, Assume | Unassume | Bind) => None,
        }
    }
}

impl fmt::Display for AllocationState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// One pod's charge to a queue and a node.
///
/// The handle's owner must [release](crate::Partition::release) it. One that is just dropped stays charged,
/// and a [recount](crate::Partition::recount) says so.
#[derive(Debug)]
pub struct Allocation {
    key: AllocationKey,
    priority: i32,
    created: SystemTime,
    application: Option<Arc<Application>>,
    /// Its place in its application's table of pods or, for a foreign pod, its partition's.
    pub(crate) slot: usize,
    data: Mutex<rank::Allocation, AllocationData>,
}

/// All that can change about a pod, and so all that decides what it is charged.
#[derive(Clone)]
pub(crate) struct AllocationData {
    pub(crate) state: AllocationState,
    pub(crate) size: Arc<Amount>,
    /// Set while assumed or bound.
    pub(crate) node: Option<Arc<Node>>,
}

impl AllocationData {
    /// What it takes of its node, if it has one.
    pub(crate) fn on_node(&self) -> Option<&Amount> {
        self.node.as_ref().map(|_| &*self.size)
    }

    /// What its application and queues are charged.
    pub(crate) fn charge(&self) -> Option<Charge<'_>> {
        match self.state {
            AllocationState::Pending => Some(Charge::Pending(&self.size)),
            AllocationState::Assumed | AllocationState::Bound => Some(Charge::Allocated(&self.size)),
            AllocationState::Released => None,
        }
    }
}

impl Allocation {
    /// A pending allocation, not yet charged.
    pub(crate) fn new(pod: Pod, application: Option<Arc<Application>>, slot: usize) -> Arc<Self> {
        let data = AllocationData { state: AllocationState::Pending, size: pod.size, node: None };
        Arc::new(Self {
            key: pod.key,
            priority: pod.priority,
            created: pod.created,
            application,
            slot,
            data: Mutex::new(data),
        })
    }

    /// The pod's UID.
    pub fn key(&self) -> &AllocationKey {
        &self.key
    }

    /// The pod's priority.
    pub fn priority(&self) -> i32 {
        self.priority
    }

    /// When the pod was created.
    pub fn created(&self) -> SystemTime {
        self.created
    }

    /// The pod's application; another scheduler's pod has none.
    pub fn application(&self) -> Option<&Arc<Application>> {
        self.application.as_ref()
    }

    /// The present state.
    pub fn state(&self) -> AllocationState {
        self.data.lock(&mut Token::root()).state
    }

    /// What the pod takes.
    pub fn size(&self) -> Arc<Amount> {
        Arc::clone(&self.data.lock(&mut Token::root()).size)
    }

    /// The node that it is assumed or bound on.
    pub fn node(&self) -> Option<Arc<Node>> {
        self.data.lock(&mut Token::root()).node.clone()
    }

    pub(crate) fn data(&self, token: &mut Token<Root>) -> AllocationData {
        self.data.lock(token).clone()
    }

    pub(crate) fn set_data(&self, data: AllocationData, token: &mut Token<Root>) {
        *self.data.lock(token) = data;
    }
}
