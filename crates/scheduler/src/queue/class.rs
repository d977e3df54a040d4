//! Equivalence classes: pods that would fare alike, and so wait together.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use bayplan_framework::engine::RejectingPlugins;
use bayplan_framework::internal::ExtenderSet;
use bayplan_framework::model::{EquivalenceKey, Name};
use bayplan_framework::plugin::Events;
use bayplan_framework::snapshot::Revision;
use bayplan_objects::QuotaId;

use super::capacity_watch::CapacityWatch;
use super::keys::{OrderKey, OrderScope};
use super::need::Need;
use super::wake_groups::WakeGroupId;
use crate::api::WaitReason;
use crate::state::{GangPart, PodId, QueueId, pause_for_each};

/// A changed message is repeated to a whole class no faster than this for each member.
pub(crate) const REPORT_INTERVAL_PER_POD: Duration = Duration::from_millis(10);

/// Where a class waits.
#[derive(Debug)]
pub(crate) enum SubQueue {
    /// Its first member is tried in turn.
    Active,
    /// It becomes active after a while.
    Backoff(Backoff),
    /// It was rejected, and waits for a change that could help.
    Unschedulable(Parked),
    /// A limit, an earlier application or its own gang keeps it from being tried.
    Blocked(Blocker),
    /// It may not be tried yet. If no plugin is to blame, only a change to the pod helps.
    Gated { rejecting_plugins: Option<RejectingPlugins>, sweep_at: SystemTime },
}

#[derive(Debug)]
pub(crate) enum Blocker {
    /// It waits for room under this limit.
    Limit(QuotaId, Option<WakeGroupId>, Option<Box<Need>>),
    /// It waits behind an earlier application in a strict queue.
    Turn,
    /// Its gang cannot be tried, for this reason.
    Gang(WaitReason),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Backoff {
    pub(crate) until: SystemTime,
    /// Whether it must wait until then even when no other pod is active.
    pub(crate) is_strict: bool,
}

#[derive(Debug)]
pub(crate) struct Parked {
    pub(crate) rejecting_plugins: RejectingPlugins,
    pub(crate) revision: Revision,
    pub(crate) backoff: Option<Backoff>,
    pub(crate) sweep_at: SystemTime,
    pub(crate) wake_group: Option<WakeGroupId>,
    pub(crate) room_wait: Option<RoomWait>,
    /// The changes about which the hints are asked, where `room_wait` is followed.
    pub(crate) other_events: Events,
}

/// How a parked class that lacks only room learns of some, in place of asking the plugins' hints.
#[derive(Debug)]
pub(crate) enum RoomWait {
    /// Room for one pod is offered to it in its turn.
    Offer(Box<Need>),
    /// It counts the room that frees up. In a wake group, the group does.
    Watch(Box<CapacityWatch>),
}

/// What the members of a class have in common.
#[derive(Debug)]
pub(super) enum ClassKind {
    Alone,
    /// The same nodes would refuse them.
    Equivalent(EquivalenceKey),
    Gang(GangPart),
}

/// Pods that wait together. Only the first is ever tried, so parking and waking
/// them costs the same however many they are.
#[derive(Debug)]
pub(super) struct EquivalenceClass {
    pub(super) kind: ClassKind,
    /// `None` for a pod that no queue takes.
    pub(super) scope: Option<OrderScope>,
    pub(super) extenders: ExtenderSet,
    pub(super) sub_queue: SubQueue,
    /// The members that have been told why the class waits, and those that have not.
    reported: BTreeSet<OrderKey>,
    unreported: BTreeSet<OrderKey>,
    pub(super) message: Name,
    /// The end of `message`, which is about its own queue and so is not shared with its wake group.
    pub(super) note: Name,
    last_reported: Option<SystemTime>,
    /// When a changed message is to be repeated to the `reported` members.
    pub(super) report_again_at: Option<SystemTime>,
    /// When it is tried again though nothing has woken it.
    pub(super) retry_at: Option<SystemTime>,
    /// The member that is listed as a reclaim or reservation waiter on its behalf.
    pub(super) representative: Option<PodId>,
    /// How often in a row it was woken for nothing.
    pub(super) futile_wake_ups: u32,
    /// How many pods had been placed when it was last woken.
    pub(super) woken_at: u64,
    /// The scheduling queue's progress when it was last parked or blocked.
    pub(super) parked_at: u64,
    /// How often room had been freed when it was last parked or blocked.
    pub(super) tried_at: u64,
    /// Whether its members have been counted against their limits since a limit began to block it.
    pub(super) is_told_of_limit: bool,
}

impl EquivalenceClass {
    pub(super) fn new(
        kind: ClassKind,
        scope: Option<OrderScope>,
        extenders: ExtenderSet,
        sub_queue: SubQueue,
    ) -> Self {
        Self {
            kind,
            retry_at: None,
            representative: None,
            scope,
            extenders,
            sub_queue,
            reported: BTreeSet::new(),
            unreported: BTreeSet::new(),
            message: Name::default(),
            note: Name::default(),
            last_reported: None,
            report_again_at: None,
            futile_wake_ups: 0,
            woken_at: 0,
            parked_at: 0,
            tried_at: 0,
            is_told_of_limit: false,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.reported.len() + self.unreported.len()
    }

    pub(super) fn head(&self) -> Option<&OrderKey> {
        self.reported.first().into_iter().chain(self.unreported.first()).min()
    }

    pub(super) fn members(&self) -> impl Iterator<Item = &OrderKey> {
        self.reported.iter().chain(&self.unreported)
    }

    /// The strict queue in which it may keep others waiting, or wait for them.
    pub(super) fn strict_queue(&self) -> Option<QueueId> {
        let scope = self.scope.as_ref().filter(|scope| scope.is_strict)?;
        (!matches!(self.sub_queue, SubQueue::Gated { .. } | SubQueue::Blocked(Blocker::Gang(_))))
            .then_some(scope.queue)
    }

    /// Whether its members get their reports from the periodic count against their limits, and not from the class.
    pub(super) fn is_counted(&self) -> bool {
        matches!(self.sub_queue, SubQueue::Unschedulable(_) | SubQueue::Blocked(Blocker::Limit(..)))
            && self.scope.as_ref().is_some_and(OrderScope::is_limited)
    }

    pub(super) fn insert(&mut self, order_key: OrderKey) {
        self.unreported.insert(order_key);
    }

    pub(super) fn remove(&mut self, order_key: &OrderKey) {
        _ = self.unreported.remove(order_key) || self.reported.remove(order_key);
    }

    pub(super) fn wake_group(&self) -> Option<WakeGroupId> {
        match &self.sub_queue {
            SubQueue::Unschedulable(Parked { wake_group, .. })
            | SubQueue::Blocked(Blocker::Limit(_, wake_group, _)) => *wake_group,
            _ => None,
        }
    }

    pub(super) fn capacity_watch(&self) -> Option<&CapacityWatch> {
        match &self.sub_queue {
            SubQueue::Unschedulable(Parked { room_wait: Some(RoomWait::Watch(watch)), .. }) => Some(watch),
            _ => None,
        }
    }

    pub(super) fn need(&self) -> Option<&Need> {
        match &self.sub_queue {
            SubQueue::Unschedulable(Parked { room_wait: Some(RoomWait::Offer(need)), .. })
            | SubQueue::Blocked(Blocker::Limit(_, _, Some(need))) => Some(need),
            _ => None,
        }
    }

    /// Notes that the room which has been freed `count` times is of no use to it, and its run time as it is known now.
    pub(super) fn pass_over(&mut self, count: u64, runtime: Duration) {
        self.tried_at = count;
        if let SubQueue::Unschedulable(Parked { room_wait: Some(RoomWait::Offer(need)), .. })
        | SubQueue::Blocked(Blocker::Limit(_, _, Some(need))) = &mut self.sub_queue
        {
            need.runtime = runtime;
        }
    }

    pub(super) fn rejecting_plugins(&self) -> Option<&RejectingPlugins> {
        match &self.sub_queue {
            SubQueue::Unschedulable(parked) => Some(&parked.rejecting_plugins),
            SubQueue::Gated { rejecting_plugins, .. } => rejecting_plugins.as_ref(),
            SubQueue::Active | SubQueue::Backoff(_) | SubQueue::Blocked(_) => None,
        }
    }

    pub(super) fn deadline(&self) -> Option<SystemTime> {
        let (sweep_at, is_parked_or_blocked) = match &self.sub_queue {
            SubQueue::Active => return None,
            SubQueue::Backoff(backoff) => return Some(backoff.until),
            SubQueue::Blocked(_) => (None, true),
            SubQueue::Unschedulable(parked) => (Some(parked.sweep_at), true),
            SubQueue::Gated { sweep_at, .. } => (Some(*sweep_at), false),
        };
        [self.report_again_at, self.retry_at]
            .into_iter()
            .flatten()
            .filter(|_| is_parked_or_blocked)
            .chain(sweep_at)
            .min()
    }

    /// Sets its message, to which its `note` is added.
    pub(super) fn set_message(&mut self, message: Name, now: SystemTime) {
        let message = if self.note.is_empty() { message } else { format!("{message}{}", self.note).into() };
        if message != self.message {
            self.repeat_message(now);
        }
        self.message = message;
    }

    pub(super) fn repeat_message(&mut self, now: SystemTime) {
        if !self.reported.is_empty() && self.report_again_at.is_none() {
            let interval = pause_for_each(REPORT_INTERVAL_PER_POD, self.reported.len());
            self.report_again_at = Some(self.last_reported.map_or(now, |last| last + interval));
        }
    }

    /// Has the next [`take_pods_to_report`](Self::take_pods_to_report) that finds a new message return everyone.
    pub(super) fn report_at_once(&mut self) {
        self.last_reported = None;
        self.report_again_at = self.report_again_at.map(|_| SystemTime::UNIX_EPOCH);
    }

    /// The members that are due a report now.
    pub(super) fn take_pods_to_report(&mut self, now: SystemTime) -> Vec<PodId> {
        let mut pods = Vec::new();
        if self.report_again_at.take_if(|due| *due <= now).is_some() || self.reported.is_empty() {
            self.last_reported = Some(now);
            pods.extend(self.reported.iter().map(|order_key| order_key.id));
        }
        pods.extend(self.unreported.iter().map(|order_key| order_key.id));
        // One by one: `append` would rebuild the whole tree for a single newcomer.
        self.reported.extend(std::mem::take(&mut self.unreported));
        pods
    }
}
