//! When work starts to hold room, and how firmly. Held room is idle room, so a hold grows firmer only as its work waits.

use std::time::{Duration, SystemTime};

use super::outlook::Outlook;
use crate::api::LONGEST_DELAY;
use crate::queue::SchedulingQueue;
use crate::state::{Firmness, State, Work};

// The waits below are in typical run times, and were chosen on production traces. Shorter ones favour large work, and
// raise the mean wait.

/// Work that starts within such a part of a run time is not worth a plan.
const STEERING_AFTER_ONE_IN: u32 = 10;
const LATEST_STEERING: Duration = Duration::from_secs(30);
const FIRM_AFTER: u32 = 2;
const OVERDUE_AFTER: u32 = 16;

/// How long work waits before it gets a reservation.
pub(crate) fn reservation_delay(state: &State, work: &Work) -> Duration {
    if work.is_urgent {
        return Duration::ZERO;
    }
    let by_pace = || {
        let typical = state.typical_runtime(work.head);
        typical.map_or(LATEST_STEERING, |typical| LATEST_STEERING.min(typical / STEERING_AFTER_ONE_IN))
    };
    state.settings().reservations.after.unwrap_or_else(by_pace).min(LONGEST_DELAY)
}

/// How firm the work's reservation is to be. It is never less so than it `was`, or the room that it has gathered would
/// be lost.
pub(super) fn firmness_of(
    state: &State,
    scheduling_queue: &SchedulingQueue,
    work: &Work,
    outlook: &Outlook,
    was: Firmness,
) -> Firmness {
    let settings = &state.settings().reservations;
    let has_waited = |runs| has_waited_from(state, work, runs).is_some_and(|due| due <= state.now());
    let due = if work.is_urgent || settings.after.is_some() {
        Firmness::Strict
    } else if outlook.awaits_service() {
        // A service does not end, so waiting for it cannot pay.
        Firmness::Steering
    } else if has_waited(OVERDUE_AFTER) {
        Firmness::Overdue(state.now())
    } else if has_waited(FIRM_AFTER)
        || (outlook.declared_start().is_some() && settings.backfill)
        || scheduling_queue.had_reservation(work)
    {
        Firmness::Firm
    } else {
        Firmness::Steering
    };
    match (was, due) {
        (Firmness::Overdue(_), Firmness::Overdue(_)) => was,
        _ => was.max(due),
    }
}

/// When a reservation is to be planned again: when its room should be free, when it is to grow firmer, and halfway to
/// the end of its idle time, since a learnt end moves as the pods in the way get older.
pub(super) fn next_review(
    state: &State,
    work: &Work,
    firmness: Firmness,
    outlook: &Outlook,
) -> Option<SystemTime> {
    let firmer = match firmness {
        Firmness::Steering => has_waited_from(state, work, FIRM_AFTER),
        Firmness::Firm => has_waited_from(state, work, OVERDUE_AFTER),
        Firmness::Overdue(_) | Firmness::Strict => None,
    };
    let (now, least) = (state.now(), reservation_delay(state, work));
    let idle = outlook.idle_until(firmness, now).filter(|_| firmness > Firmness::Steering);
    let halfway = idle.map(|until| now + (until.duration_since(now).unwrap_or_default() / 2).max(least));
    [outlook.declared_start(), firmer, halfway].into_iter().flatten().filter(|due| *due > now).min()
}

/// From when the work has waited for so many typical run times. That goes by its place in line, which
/// outlasts a restart and an eviction.
fn has_waited_from(state: &State, work: &Work, runs: u32) -> Option<SystemTime> {
    let wait = state.typical_runtime(work.head)?.saturating_mul(runs).min(LONGEST_DELAY);
    Some(state.place_in_line(work.head).min(state.pending()[work.head].first_seen) + wait)
}
