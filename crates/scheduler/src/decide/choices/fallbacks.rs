//! Which members settle for a later alternative of their claims, so that enough is left for the others.

use std::collections::BTreeSet;

use super::Search;
use crate::state::{PodId, Txn};

/// The members of one shape fall back in at most so many batches.
const MOST_BATCHES: usize = 8;

/// So many assignments of fallbacks are tried, apart from those in which all members settle alike.
const MOST_ASSIGNMENTS: usize = 128;

/// After so many assignments, those in which all members settle alike have their turn.
const BEFORE_UNIFORM: usize = 8;

/// Of one member. Two requests of four alternatives have so many.
const MOST_FALLBACKS: usize = 15;

/// Members of one shape that settle for the same.
struct Batch<'a> {
    members: &'a [PodId],
    fallbacks: usize,
    /// Whether the batch before it has its shape.
    follows_its_like: bool,
}

impl Search<'_> {
    /// Tries the assignments of fallbacks, those that give up least first. Returns whether the gang is assigned.
    pub(super) fn fall_back(&mut self, txn: &mut Txn<'_>, sharers: &[Vec<PodId>]) -> bool {
        let work = self.work;
        let shape = |id: &PodId| &txn.pending()[*id].pod().shape;
        let runs: Vec<_> = work.members.chunk_by(|a, b| shape(a) == shape(b)).collect();
        let mut batches = Vec::new();
        for run in runs {
            let fallbacks = txn.count_fallbacks(run[0]);
            self.findings.is_cut_short |= fallbacks > MOST_FALLBACKS;
            let chunks = run.chunks(run.len().div_ceil(MOST_BATCHES)).enumerate().filter(|_| fallbacks > 0);
            batches.extend(chunks.map(|(position, members)| Batch {
                members,
                fallbacks: fallbacks.min(MOST_FALLBACKS),
                follows_its_like: position > 0,
            }));
        }
        let assignments = assignments(&batches);
        let is_partial = assignments.len() >= MOST_ASSIGNMENTS;
        for assignment in assignments {
            if !self.spend(1) {
                break;
            }
            let mut trial = txn.checkpoint();
            for (batch, fallback) in batches.iter().zip(assignment).filter(|(_, fallback)| *fallback > 0) {
                batch.members.iter().for_each(|id| trial.set_fallback(*id, fallback));
            }
            if self.try_start(&mut trial, sharers) {
                trial.keep_assignments();
                return true;
            }
        }
        self.findings.is_cut_short |= is_partial;
        false
    }
}

/// A fallback for each batch, by rising sum. Among members of one shape the first settle for the least, since a later
/// one falls back by itself where it has to.
fn assignments(batches: &[Batch<'_>]) -> Vec<Vec<usize>> {
    let mut all = vec![vec![0; batches.len()]];
    let mut next = 0;
    while let Some(assignment) = all.get(next).filter(|_| all.len() <= MOST_ASSIGNMENTS).cloned() {
        for (position, batch) in batches.iter().enumerate() {
            let most = if batch.follows_its_like { assignment[position - 1] } else { batch.fallbacks };
            if assignment[position] < most && all.len() <= MOST_ASSIGNMENTS {
                let mut raised = assignment.clone();
                raised[position] += 1;
                all.extend((!all.contains(&raised)).then_some(raised));
            }
        }
        next += 1;
    }
    // A large gang meets the bound on steps after a few trials.
    let most = batches.iter().map(|batch| batch.fallbacks).max().unwrap_or(0);
    let uniform =
        (1..=most).map(|fallback| batches.iter().map(|batch| batch.fallbacks.min(fallback)).collect());
    let later = all.split_off(all.len().min(1 + BEFORE_UNIFORM));
    let mut seen = BTreeSet::new();
    all.into_iter()
        .skip(1)
        .chain(uniform)
        .chain(later)
        .filter(|assignment| seen.insert(assignment.clone()))
        .collect()
}
