//! What must hold. The checks do their own arithmetic, on the model's objects.

mod decisions;
mod moves;
mod pairs;
mod reclaims;
mod rest;
mod room;
mod takeover;
mod view;
mod writes;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::rc::Rc;

use self::moves::Moves;
pub(crate) use self::rest::first_unfinished;
use self::takeover::LastChanges;
use self::view::View;
use crate::policy::Policy;
use crate::replica::ReplicaId;

/// A rule that the scheduler keeps whatever goes wrong around it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Invariant {
    /// No bind takes a node past its size, or puts a pod beside one that it must avoid.
    NodeHasRoom,
    /// No bind takes a queue past its maximum.
    QueueHasRoom,
    /// A pod is placed only on a node, and in a queue, that its loop knows to be open to it.
    PlaceIsOpen,
    /// No loop binds a pod that it knows to be bound, or announces a bind twice or falsely.
    BoundOnce,
    /// A write reaches only the pod that it was meant for, and a waiting pod's status no bound one.
    RightTarget,
    /// Only the lease's holder sends a write, and no bind that travels briefly lands under a successor.
    OnlyTheLeaderWrites,
    /// A leader decides nothing until it knows of every change that came before its lease.
    ViewIsCurrent,
    /// A gang or a subgroup starts with its minimum, and an eviction leaves it all of that or nothing.
    GangsAreWhole,
    /// A member is placed in the zone of the rest of its segment.
    SegmentsKeepToDomains,
    /// Preemption by priority takes only pods of lower priority.
    VictimsAreLower,
    /// Reclaim takes only from a queue that has more than its guarantee, or more for its weight than the claimant's.
    ReclaimIsJustified,
    /// Only a pod that has agreed, and that a controller replaces, is moved.
    MovesAreAgreed,
    /// No loop moves the replacement of a pod that it has moved for the same start.
    MovedOnce,
    /// The loop's running totals equal a recount.
    BooksBalance,
    /// Nothing asks again and again to be run at once.
    NoSpinning,
    /// Nothing panics.
    NoPanic,
    /// At rest, one replica decides, and each knows just what the server stores.
    ViewsConverge,
    /// At rest, nothing waits that fits beside the held room, or that would fit by preemption.
    WhatFitsIsPlaced,
    /// At rest, nothing waits that is within its entitlement, and would fit if others gave up what is beyond theirs.
    WhatIsOwedIsReclaimed,
    /// At rest, each waiting pod gives a true reason, and each group a true count.
    StatusIsTrue,
    /// Once faults stop, so do evictions and all other writes.
    ComesToRest,
}

/// An invariant that did not hold.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Violation {
    /// Which.
    pub invariant: Invariant,
    /// The objects and the numbers.
    pub detail: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.invariant, self.detail)
    }
}

impl std::error::Error for Violation {}

pub(crate) type CheckResult<T = ()> = Result<T, Violation>;

macro_rules! ensure {
    ($condition:expr, $invariant:expr, $($detail:tt)+) => {
        if !$condition {
            return Err($crate::checks::Violation { invariant: $invariant, detail: format!($($detail)+) });
        }
    };
}
pub(crate) use ensure;

/// Remembers what each loop was told and what it decided, so that none is blamed for what it could not know.
#[derive(Default)]
pub(crate) struct Checker {
    /// They outlive their replicas, as requests do.
    views: BTreeMap<ReplicaId, View>,
    /// The pods that a deposed leader or somebody else bound, which the leader could not foresee.
    pub(crate) unfenced: BTreeSet<u64>,
    /// The pods that were on nodes when the lease was last taken.
    inherited: Vec<u64>,
    last_changes: LastChanges,
    moves: Moves,
}

impl Checker {
    pub(crate) fn add_replica(&mut self, replica: ReplicaId, policy: Rc<Policy>) {
        self.views.insert(replica, View::new(policy));
    }

    fn view(&mut self, replica: ReplicaId) -> &mut View {
        self.views.get_mut(&replica).expect("a replica is introduced when its loop starts")
    }
}
