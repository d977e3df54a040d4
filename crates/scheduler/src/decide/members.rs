//! The one search over a gang's members: which of them make up its minimum, and in what order they are placed.
//!
//! A start and a plan differ only in how they place one member.

use bayplan_framework::model::Shape;

use crate::state::{PodId, State, Txn, Work};

/// How often members of different shapes are put in another order.
const REORDERINGS: usize = 3;

/// A failure that other members, or another order, may mend.
pub(super) trait Misfit {
    /// Whether a member that fails although it went first may need a later one beside it.
    const MAY_NEED_OTHERS_FIRST: bool;

    /// The shape of the member that found no node, if that is why it failed.
    fn shape(&self) -> Option<&Shape>;

    /// Whether it got less far than `other` did.
    fn is_worse_than(&self, other: &Self) -> bool;
}

/// Runs `place` on the work. If a member fits nowhere and the gang has enough others, those are tried in its place,
/// provided that `is_allowed` accepts them. The error is the first attempt's.
pub(super) fn search_members<T, E: Misfit>(
    txn: &mut Txn<'_>,
    work: &Work,
    is_allowed: impl FnOnce(&State, &Work) -> bool,
    mut place: impl FnMut(&mut Txn<'_>, &Work) -> Result<T, E>,
) -> Result<T, E> {
    place(txn, work).or_else(|misfit| {
        let others = misfit
            .shape()
            .and_then(|shape| txn.minimum_without(work, shape))
            .filter(|others| is_allowed(txn, others));
        others.and_then(|others| place(txn, &others).ok()).ok_or(misfit)
    })
}

/// Runs `place` on the members, the largest first. One may fail for want of room that a less particular one has
/// taken, or of a member that it is drawn to. So those of its shape then go first or, if they were first, last.
pub(super) fn search_orders<T, E: Misfit>(
    txn: &mut Txn<'_>,
    work: &Work,
    mut place: impl FnMut(&mut Txn<'_>, &[PodId]) -> Result<T, E>,
) -> Result<T, E> {
    let mut outcome = place(txn, &work.members);
    let mut tried = vec![work.members.clone()];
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
