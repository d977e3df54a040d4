//! The searches for victims that have failed since anything last happened.
//!
//! Jobs that differ only in their run times are classes of their own. When their queue comes to be owed room they are all woken, and
//! each would make the same search.

use std::time::SystemTime;

use bayplan_framework::model::EquivalenceKey;
use foldhash::HashMap;

use super::SchedulingQueue;
use crate::state::{HoldId, QueueId, Shield, State, Work};

/// What a search has found in place of a plan.
#[derive(Clone, Debug)]
pub(crate) struct FailedReclaim {
    pub(crate) shield: Option<Shield>,
    /// When it might succeed though nothing happens.
    pub(crate) retry_at: Option<SystemTime>,
    pub(crate) awaits_budgets: bool,
}

/// All that a search knows of some work, but its age.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Search {
    queue: QueueId,
    pods: EquivalenceKey,
    members: usize,
    is_protected: bool,
    passed: Vec<HoldId>,
}

impl Search {
    /// `None` if anything else about the work has a say.
    fn of(state: &State, work: &Work) -> Option<Self> {
        let first = &state.pending()[work.members[0]];
        let is_plain = state.may_ever_reclaim(work)
            && work.holds.is_empty()
            && !work.is_urgent
            && !state.is_extra_member(work.head)
            && !state.keeps_to_domains(work)
            && !state.has_mixed_shapes(&work.members)
            && state.gang_with_spares(work).is_none()
            && state.limit_request_of(work).is_none()
            && state.bookings().is_empty()
            && first.pod().claims.is_empty()
            && first.pod().nominated_node.is_none();
        is_plain.then(|| Self {
            queue: work.queue,
            pods: first.pod().equivalence_key(),
            members: work.members.len(),
            is_protected: work.members.iter().any(|id| state.pending()[*id].entry.is_protected()),
            passed: work.passed.clone(),
        })
    }
}

/// The scheduling queue's progress, and which holds there are.
type Moment = (u64, Option<HoldId>, usize);

#[derive(Debug, Default)]
pub(super) struct FailedReclaims {
    moment: Moment,
    /// Each with when its work was first seen. Older work may take more.
    all: HashMap<Search, (SystemTime, FailedReclaim)>,
}

impl SchedulingQueue {
    pub(crate) fn note_failed_reclaim(&mut self, state: &State, work: &Work, failure: FailedReclaim) {
        let moment = self.moment(state);
        if std::mem::replace(&mut self.failed_reclaims.moment, moment) != moment {
            self.failed_reclaims.all.clear();
        }
        if let Some(search) = Search::of(state, work) {
            self.failed_reclaims.all.insert(search, (state.pending()[work.head].first_seen, failure));
        }
    }

    pub(crate) fn failed_reclaim_like(&self, state: &State, work: &Work) -> Option<&FailedReclaim> {
        let FailedReclaims { moment, all } = &self.failed_reclaims;
        (!all.is_empty() && *moment == self.moment(state)).then_some(())?;
        let (first_seen, failure) = all.get(&Search::of(state, work)?)?;
        let still_holds = failure.retry_at.is_none_or(|due| due > state.now());
        (still_holds && *first_seen <= state.pending()[work.head].first_seen).then_some(failure)
    }

    fn moment(&self, state: &State) -> Moment {
        (self.progress, state.holds().all.last_key_value().map(|(id, _)| *id), state.holds().all.len())
    }
}
