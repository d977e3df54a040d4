//! Twins that wait together.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use bayplan_framework::engine::Blame;
use bayplan_framework::extender::Audience;
use bayplan_framework::model::{Likeness, Name, Pod};
use bayplan_framework::plugin::SortKey;
use bayplan_framework::snapshot::Revision;

use crate::record::PodId;

/// A changed message is repeated to a whole group no faster than this for each member.
const RETELL_PACE: Duration = Duration::from_millis(10);

/// A pod's place in the order of all waiting pods.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket {
    key: SortKey,
    created: SystemTime,
    name: Name,
    namespace: Name,
    pub(super) id: PodId,
}

impl Ticket {
    pub(crate) fn new(id: PodId, pod: &Pod, key: SortKey) -> Self {
        Self { key, created: pod.created, name: pod.name.clone(), namespace: pod.namespace.clone(), id }
    }
}

/// Where a group waits.
#[derive(Debug)]
pub(crate) enum Band {
    /// Its first member is tried in turn.
    Active,
    /// It becomes active after a while.
    Backoff(Backoff),
    /// It was rejected, and waits for a change that could help.
    Unschedulable(Parked),
    /// It may not be tried yet. Without anyone to blame, only a change to the pod helps.
    Gated { blame: Option<Blame>, sweep_at: SystemTime },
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
}

/// Waiting pods that the same nodes would refuse. Only the first is ever tried, so parking and waking
/// them costs the same however many they are.
#[derive(Debug)]
pub(super) struct Group {
    /// `None` for a pod that waits alone.
    pub(super) likeness: Option<Likeness>,
    pub(super) audience: Audience,
    pub(super) band: Band,
    /// The members that have been told why the group waits, and those that have not.
    told: BTreeSet<Ticket>,
    untold: BTreeSet<Ticket>,
    pub(super) message: Name,
    last_retold: Option<SystemTime>,
    /// When the told members are to hear that the message has changed.
    pub(super) retell_at: Option<SystemTime>,
    /// How often in a row it was woken for nothing.
    pub(super) false_alarms: u32,
    /// The line's progress when it was last parked.
    pub(super) parked_at: u64,
}

impl Group {
    pub(super) fn new(likeness: Option<Likeness>, audience: Audience, band: Band) -> Self {
        Self {
            likeness,
            audience,
            band,
            told: BTreeSet::new(),
            untold: BTreeSet::new(),
            message: Name::default(),
            last_retold: None,
            retell_at: None,
            false_alarms: 0,
            parked_at: 0,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.told.len() + self.untold.len()
    }

    pub(super) fn head(&self) -> Option<&Ticket> {
        self.told.first().into_iter().chain(self.untold.first()).min()
    }

    pub(super) fn insert(&mut self, ticket: Ticket) {
        self.untold.insert(ticket);
    }

    pub(super) fn remove(&mut self, ticket: &Ticket) {
        _ = self.untold.remove(ticket) || self.told.remove(ticket);
    }

    pub(super) fn blame(&self) -> Option<&Blame> {
        match &self.band {
            Band::Unschedulable(parked) => Some(&parked.blame),
            Band::Gated { blame, .. } => blame.as_ref(),
            Band::Active | Band::Backoff(_) => None,
        }
    }

    pub(super) fn deadline(&self) -> Option<SystemTime> {
        match &self.band {
            Band::Active => None,
            Band::Backoff(backoff) => Some(backoff.until),
            Band::Unschedulable(parked) => {
                Some(self.retell_at.unwrap_or(parked.sweep_at).min(parked.sweep_at))
            }
            Band::Gated { sweep_at, .. } => Some(*sweep_at),
        }
    }

    pub(super) fn set_message(&mut self, message: Name, now: SystemTime) {
        if !self.told.is_empty() && message != self.message && self.retell_at.is_none() {
            let pause = RETELL_PACE.saturating_mul(u32::try_from(self.told.len()).unwrap_or(u32::MAX));
            self.retell_at = Some(self.last_retold.map_or(now, |last| last + pause));
        }
        self.message = message;
    }

    /// Has the next [`take_listeners`](Self::take_listeners) that finds a new message return everyone.
    pub(super) fn lift_pace(&mut self) {
        self.last_retold = None;
        self.retell_at = self.retell_at.map(|_| SystemTime::UNIX_EPOCH);
    }

    /// The members that are to hear the message now.
    pub(super) fn take_listeners(&mut self, now: SystemTime) -> Vec<PodId> {
        let mut listeners = Vec::new();
        if self.retell_at.take_if(|due| *due <= now).is_some() || self.told.is_empty() {
            self.last_retold = Some(now);
            listeners.extend(self.told.iter().map(|ticket| ticket.id));
        }
        listeners.extend(self.untold.iter().map(|ticket| ticket.id));
        // One by one: `append` would rebuild the whole tree for a single newcomer.
        self.told.extend(std::mem::take(&mut self.untold));
        listeners
    }
}
