//! Whether owed work should have the free room that a new plan would fill.
//!
//! No plan can take room that is held for another. So owed work with no victims of its own would wait until the holder
//! had started, and might then reclaim from it. The holder's victims would have gone for nothing.

use super::decision::Findings;
use super::fit::find_room;
use crate::queue::SchedulingQueue;
use crate::state::{Hold, HoldId, PodId, State, Txn, Work};

/// So many pieces of owed work are tried in the plans' room.
const MOST_TRIED: usize = 8;

/// Parked work that could start at once if some of the `plans` were given up, and the fewest of those that it needs.
pub(crate) fn overtaking_work(
    txn: &mut Txn<'_>,
    scheduling_queue: &SchedulingQueue,
    plans: &[HoldId],
) -> Option<(PodId, Vec<HoldId>)> {
    let waiters = scheduling_queue.first_reclaim_waiters().filter_map(|id| work_without_plan(txn, id));
    let claims = waiters.filter_map(|work| {
        let may_pass =
            |id: &&HoldId| txn.holds().get(**id).is_some_and(|hold| is_owed_against(txn, &work, hold));
        let passable: Vec<_> = plans.iter().filter(may_pass).copied().collect();
        (!passable.is_empty()).then_some((work, passable))
    });
    claims.take(MOST_TRIED).collect::<Vec<_>>().into_iter().find_map(|(work, mut passed)| {
        let mut fits = |passed: &[HoldId]| {
            let (txn, mut work) = (&mut txn.what_if(), Work { passed: passed.to_vec(), ..work.clone() });
            txn.lift_holds(passed);
            find_room(txn, scheduling_queue, &mut work, &mut Findings::default()).is_ok()
        };
        fits(&passed).then_some(())?;
        // The earlier plans are the first to be left standing.
        for id in passed.clone() {
            let fewer: Vec<_> = passed.iter().copied().filter(|other| *other != id).collect();
            if fits(&fewer) {
                passed = fewer;
            }
        }
        (!passed.is_empty()).then_some((work.head, passed))
    })
}

/// The work that a parked pod stands for, if no pod is leaving for it and nothing but room keeps it from starting.
fn work_without_plan(state: &State, id: PodId) -> Option<Work> {
    // A gang's minimum goes before the extra members of another.
    let pending = Some(&state.pending()[id]).filter(|_| !state.is_extra_member(id))?;
    let work = match state.gangs().forming(&pending.submission) {
        Some(gang) => state.minimum_of(gang, id)?,
        None => state.single_pod_work(id)?,
    };
    let is_pausing =
        pending.attempts.reservation_backoff.paused_until.is_some_and(|until| until > state.now());
    // A member is also extra once a plan has been made for others of its gang.
    let mut planned = work.gang.into_iter().flat_map(|gang| state.planned_holds_of(gang));
    let has_victims = pending.pod().nominated_node.is_some()
        || state.awaited_victim(&work).is_some()
        || planned.any(|id| state.holds().preemptions.contains(&id) && !work.holds.contains(&id));
    (!has_victims && !is_pausing && !work.asks_extenders && pending.attempts.failures == 0).then_some(work)
}

fn is_owed_against(state: &State, work: &Work, hold: &Hold) -> bool {
    let queues = &state.ledger().queues;
    let levels = queues.side(work.queue, hold.queue);
    hold.partition_id == work.partition_id
        && queues.compare((work.queue, work.priority), (hold.queue, hold.priority)).is_ge()
        && queues.check_owed(state.claimant(work).against(&levels), |_| false).is_ok()
}
