//! Searches the choices that a member makes for its whole gang, where those that it made by itself have failed.
//!
//! These are where a shared claim goes, and how much a member's claims settle for. Each is tried as a restriction on
//! some members, under which the gang is placed as ever.

mod fallbacks;
mod shared_claims;

use bayplan_framework::model::Uid;
use bayplan_framework::snapshot::NodeSet;

use super::decision::{Findings, STEPS_PER_EFFORT};
use super::fit::FitError;
use crate::state::{PodId, Txn, Work};

/// A part of all that one decision may spend, so that some is left for a plan.
const MOST_STEPS: usize = 500_000;

/// What placing one member again costs.
const STEPS_PER_MEMBER: usize = 50;

/// Assigns all the members of some work, or none.
type Start = fn(&mut Txn<'_>, &Work, &mut Findings) -> Result<(), FitError>;

/// Runs `start` and then, if a member has no node, runs it under other choices. The error is that of the first run.
pub(super) fn search_choices(
    txn: &mut Txn<'_>,
    work: &Work,
    findings: &mut Findings,
    start: Start,
) -> Result<(), FitError> {
    let outcome = start(txn, work, findings);
    let Err(FitError::Nodes(failed, _)) = &outcome else { return outcome };
    if work.members.len() < 2 || work.members.iter().all(|id| txn.pending()[*id].pod().claims.is_empty()) {
        return outcome;
    }
    let (failed, mut search) = (failed.0.pod(), Search { work, findings, start, steps: 0 });
    // No choice of the others helps a member that has no node by itself.
    if search.member(txn, &failed.uid).is_some_and(|id| search.open_nodes(&mut txn.what_if(), id).is_empty())
    {
        return outcome;
    }
    let sharers = shared_claims::sharers(txn, work);
    let has_started = search.place_claims(txn, &sharers, &failed.uid)
        || (!failed.claims.is_empty() && search.fall_back(txn, &sharers));
    if has_started { Ok(()) } else { outcome }
}

struct Search<'a> {
    work: &'a Work,
    findings: &'a mut Findings,
    start: Start,
    steps: usize,
}

impl Search<'_> {
    /// Tries the gang under the transaction's restrictions, and then with each of the claims that `sharers` have in
    /// other places. Returns whether it is assigned.
    fn try_start(&mut self, txn: &mut Txn<'_>, sharers: &[Vec<PodId>]) -> bool {
        if !self.spend(STEPS_PER_EFFORT + STEPS_PER_MEMBER * self.work.members.len()) {
            return false;
        }
        match (self.start)(txn, self.work, self.findings) {
            Ok(()) => true,
            Err(FitError::Nodes(failed, _)) => self.place_claims(txn, sharers, &failed.0.pod().uid),
            Err(_) => false,
        }
    }

    fn member(&self, txn: &Txn<'_>, pod: &Uid) -> Option<PodId> {
        self.work.members.iter().copied().find(|id| txn.pending()[*id].pod().uid == *pod)
    }

    /// The nodes that pass the filters for a member now.
    fn open_nodes(&mut self, txn: &mut Txn<'_>, id: PodId) -> NodeSet {
        self.spend(STEPS_PER_EFFORT + txn.snapshot().node_count());
        txn.start_cycle(id).ok().and_then(|mut cycle| txn.feasible_ids(&mut cycle).ok()).unwrap_or_default()
    }

    /// Counts steps, and returns whether the search may go on.
    fn spend(&mut self, steps: usize) -> bool {
        self.steps += steps;
        self.findings.is_cut_short |= self.steps > MOST_STEPS;
        self.findings.spend(steps) && self.steps <= MOST_STEPS
    }
}
