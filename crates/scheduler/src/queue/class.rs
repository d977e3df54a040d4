//! Twins that wait together.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use bayplan_framework::engine::Blame;
use bayplan_framework::extender::Audience;
use bayplan_framework::model::{Likeness, Name};
use bayplan_framework::snapshot::Revision;
use bayplan_objects::QuotaId;

use super::capacity_watch::CapacityWatch;
use super::keys::{OrderKey, OrderScope};
use super::wake_groups::WakeGroupId;
use crate::api::WaitReason;
use crate::state::{GangId, PodId, QueueId, for_each};

/// A changed message is repeated to a whole group no faster than this for each member.
pub(crate) const REPORT_INTERVAL_PER_POD: Duration = Duration::from_millis(10);

/// Where a group waits.
#[derive(Debug)]
pub(crate) enum SubQueue {
    /// Its first member is tried in turn.
    Active,
    /// It becomes active after a while.
    Backoff(Backoff),
    /// It was rejected, and waits for a change that could help.
    Unschedulable(Parked),
    /// Nodes are not what it lacks.
    Blocked(Blocker),
    /// It may not be tried yet. Without anyone to blame, only a change to the pod helps.
    Gated { blame: Option<Blame>, sweep_at: SystemTime },
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Blocker {
    /// It waits for room under this limit.
    Limit(QuotaId, Option<WakeGroupId>),
    /// It waits behind an earlier application in a strict queue.
    Turn,
    /// Its gang cannot be tried, for this reason.
    Gang(WaitReason),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Backoff {
    pub(crate) until: SystemTime,
    /// Whether it must sit the time out even when no other pod waits.
    pub(crate) is_strict: bool,
}

#[derive(Debug)]
pub(crate) struct Parked {
    pub(crate) blame: Blame,
    pub(crate) revision: Revision,
    pub(crate) backoff: Option<Backoff>,
    pub(crate) sweep_at: SystemTime,
    pub(crate) wake_group: Option<WakeGroupId>,
    /// If set, this hears of the pods that end, in place of the plugins.
    pub(crate) capacity_watch: Option<Box<CapacityWatch>>,
}

/// What the members of a group have in common.
#[derive(Debug)]
pub(super) enum ClassKind {
    Alone,
    /// The same nodes would refuse them.
    Equivalent(Likeness),
    Gang(GangId),
}

/// Pods that wait together. Only the first is ever tried, so parking and waking
/// them costs the same however many they are.
#[derive(Debug)]
pub(super) struct EquivalenceClass {
    pub(super) kind: ClassKind,
    /// `None` for a pod that no queue takes.
    pub(super) scope: Option<OrderScope>,
    pub(super) audience: Audience,
    pub(super) sub_queue: SubQueue,
    /// The members that have been told why the group waits, and those that have not.
    told: BTreeSet<OrderKey>,
    untold: BTreeSet<OrderKey>,
    pub(super) message: Name,
    last_retold: Option<SystemTime>,
    /// When the told members are to hear that the message has changed.
    pub(super) retell_at: Option<SystemTime>,
    /// When it is tried again though nothing has woken it.
    pub(super) retry_at: Option<SystemTime>,
    /// The member that hopes for something on its behalf.
    pub(super) representative: Option<PodId>,
    /// How often in a row it was woken for nothing.
    pub(super) futile_wake_ups: u32,
    /// How many pods had been placed when it was last woken.
    pub(super) woken_at: u64,
    /// The line's progress when it was last parked.
    pub(super) parked_at: u64,
    /// How many openings there had been by then.
    pub(super) tried_at: u64,
}

impl EquivalenceClass {
    pub(super) fn new(
        kind: ClassKind,
        scope: Option<OrderScope>,
        audience: Audience,
        sub_queue: SubQueue,
    ) -> Self {
        Self {
            kind,
            retry_at: None,
            representative: None,
            scope,
            audience,
            sub_queue,
            told: BTreeSet::new(),
            untold: BTreeSet::new(),
            message: Name::default(),
            last_retold: None,
            retell_at: None,
            futile_wake_ups: 0,
            woken_at: 0,
            parked_at: 0,
            tried_at: 0,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.told.len() + self.untold.len()
    }

    pub(super) fn head(&self) -> Option<&OrderKey> {
        self.told.first().into_iter().chain(self.untold.first()).min()
    }

    pub(super) fn members(&self) -> impl Iterator<Item = &OrderKey> {
        self.told.iter().chain(&self.untold)
    }

    /// The strict queue in which it may keep others waiting, or wait for them.
    pub(super) fn strict_queue(&self) -> Option<QueueId> {
        let scope = self.scope.as_ref().filter(|scope| scope.is_strict)?;
        (!matches!(self.sub_queue, SubQueue::Gated { .. } | SubQueue::Blocked(Blocker::Gang(_))))
            .then_some(scope.queue)
    }

    /// Whether its members hear why they wait from the count against their limits, and not from the group.
    pub(super) fn is_counted(&self) -> bool {
        matches!(self.sub_queue, SubQueue::Unschedulable(_) | SubQueue::Blocked(Blocker::Limit(..)))
            && self.scope.as_ref().is_some_and(OrderScope::is_limited)
    }

    pub(super) fn insert(&mut self, order_key: OrderKey) {
        self.untold.insert(order_key);
    }

    pub(super) fn remove(&mut self, order_key: &OrderKey) {
        _ = self.untold.remove(order_key) || self.told.remove(order_key);
    }

    pub(super) fn wake_group(&self) -> Option<WakeGroupId> {
        match &self.sub_queue {
            SubQueue::Unschedulable(Parked { wake_group, .. })
            | SubQueue::Blocked(Blocker::Limit(_, wake_group)) => *wake_group,
            _ => None,
        }
    }

    pub(super) fn capacity_watch(&self) -> Option<&CapacityWatch> {
        if let SubQueue::Unschedulable(parked) = &self.sub_queue {
            parked.capacity_watch.as_deref()
        } else {
            None
        }
    }

    pub(super) fn blame(&self) -> Option<&Blame> {
        match &self.sub_queue {
            SubQueue::Unschedulable(parked) => Some(&parked.blame),
            SubQueue::Gated { blame, .. } => blame.as_ref(),
            SubQueue::Active | SubQueue::Backoff(_) | SubQueue::Blocked(_) => None,
        }
    }

    pub(super) fn deadline(&self) -> Option<SystemTime> {
        let (sweep_at, is_resting) = match &self.sub_queue {
            SubQueue::Active => return None,
            SubQueue::Backoff(backoff) => return Some(backoff.until),
            SubQueue::Blocked(_) => (None, true),
            SubQueue::Unschedulable(parked) => (Some(parked.sweep_at), true),
            SubQueue::Gated { sweep_at, .. } => (Some(*sweep_at), false),
        };
        [self.retell_at, self.retry_at].into_iter().flatten().filter(|_| is_resting).chain(sweep_at).min()
    }

    pub(super) fn set_message(&mut self, message: Name, now: SystemTime) {
        if message != self.message {
            self.repeat_message(now);
        }
        self.message = message;
    }

    pub(super) fn repeat_message(&mut self, now: SystemTime) {
        if !self.told.is_empty() && self.retell_at.is_none() {
            let pause = for_each(REPORT_INTERVAL_PER_POD, self.told.len());
            self.retell_at = Some(self.last_retold.map_or(now, |last| last + pause));
        }
    }

    /// Has the next [`take_pods_to_report`](Self::take_pods_to_report) that finds a new message return everyone.
    pub(super) fn lift_pace(&mut self) {
        self.last_retold = None;
        self.retell_at = self.retell_at.map(|_| SystemTime::UNIX_EPOCH);
    }

    /// The members that are to hear the message now.
    pub(super) fn take_pods_to_report(&mut self, now: SystemTime) -> Vec<PodId> {
        let mut listeners = Vec::new();
        if self.retell_at.take_if(|due| *due <= now).is_some() || self.told.is_empty() {
            self.last_retold = Some(now);
            listeners.extend(self.told.iter().map(|order_key| order_key.id));
        }
        listeners.extend(self.untold.iter().map(|order_key| order_key.id));
        // One by one: `append` would rebuild the whole tree for a single newcomer.
        self.told.extend(std::mem::take(&mut self.untold));
        listeners
    }
}
