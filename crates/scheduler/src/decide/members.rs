//! The one search over a gang's members: which of them make up its minimum, and in what order they are placed.
//!
//! A start and a plan differ only in how they place one member.

use std::ops::Deref;

use bayplan_framework::model::Shape;

use super::decision::{Findings, STEPS_PER_EFFORT};
use crate::state::{PodId, State, Txn, Work};

/// How often members of different shapes are put in another order.
const REORDERINGS: usize = 3;

/// So many other mixes of members are tried. Four of eight members can be chosen in 70 ways.
pub(super) const MOST_ALTERNATIVES: usize = 70;

/// A failure that other members, or another order, may mend.
pub(super) trait Misfit {
    /// Whether a member that fails although it went first may need a later one beside it.
    const MAY_NEED_OTHERS_FIRST: bool;

    /// The shape of the member that found no node, if that is why it failed.
    fn shape(&self) -> Option<&Shape>;

    /// Whether it got less far than `other` did.
    fn is_worse_than(&self, other: &Self) -> bool;

    /// Whether other members could fare better.
    fn depends_on_members(&self) -> bool;
}

/// Runs `place` on the work and then, if the gang has more members than it needs, on each other mix of them that
/// `is_allowed` accepts. The error is that of the first mix that got as far as the nodes.
pub(super) fn search_members<T, E: Misfit>(
    txn: &mut Txn<'_>,
    work: &Work,
    findings: &mut Findings,
    is_allowed: impl Fn(&State, &Work) -> bool,
    mut place: impl FnMut(&mut Txn<'_>, &Work, &mut Findings) -> Result<T, E>,
) -> Result<T, E> {
    let mut misfit = match place(txn, work, findings) {
        Err(misfit) if misfit.depends_on_members() => misfit,
        outcome => return outcome,
    };
    let alternatives = txn.alternatives_to(work, misfit.shape(), MOST_ALTERNATIVES);
    findings.is_cut_short |= alternatives.len() >= MOST_ALTERNATIVES;
    for (number, others) in alternatives.iter().enumerate() {
        // The first is the likeliest, and is tried however large it is.
        if number > 0 && !findings.spend(others.members.len() * STEPS_PER_EFFORT) {
            break;
        }
        match is_allowed(txn, others).then(|| place(txn, others, findings)) {
            Some(Ok(placed)) => return Ok(placed),
            Some(Err(other)) if misfit.shape().is_none() && other.shape().is_some() => misfit = other,
            _ => {}
        }
    }
    Err(misfit)
}

/// Runs `place` on the members, the largest first. One may fail for want of room that a less particular one has
/// taken, or of a member that it is drawn to. So those of its shape then go first or, if they were first, last.
pub(super) fn search_orders<S: Deref<Target = State>, T, E: Misfit>(
    txn: &mut S,
    members: &[PodId],
    mut place: impl FnMut(&mut S, &[PodId]) -> Result<T, E>,
) -> Result<T, E> {
    let mut outcome = place(txn, members);
    let mut tried = vec![members.to_vec()];
    while let Err(misfit) = &outcome
        && let Some(shape) = misfit.shape()
        && tried.len() <= REORDERINGS
    {
        let mut order = tried[tried.len() - 1].clone();
        let is_alike = |id: &PodId| txn.pending()[*id].pod().shape == *shape;
        let was_first = is_alike(&order[0]);
        order.sort_by_key(|id| is_alike(id) == was_first);
        if (was_first && !E::MAY_NEED_OTHERS_FIRST) || tried.contains(&order) {
            break;
        }
        match place(txn, &order) {
            Err(other) if other.is_worse_than(misfit) => break,
            other => outcome = other,
        }
        tried.push(order);
    }
    outcome
}
