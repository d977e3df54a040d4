//! Tries the kinds of eviction in order: what is owed to the work, then the PostFilter plugins, and then a plan for
//! what those cannot do. The victims of a plan, and so those of every gang, are chosen in `plan`.

mod by_plan;
mod custom_policy;
mod post_filter;
mod prospects;

use bayplan_framework::engine::{Cycle, Rejection};
use bayplan_framework::internal::RejectionExt;
use bayplan_framework::internal::has_claims;
use bayplan_framework::preemption::{Candidate, Remedy};

use self::by_plan::outrank_by_plan;
pub(super) use self::by_plan::{evict_by_plan, is_search_backing_off};
pub(crate) use self::post_filter::{awaits_only, eviction_for};
pub(super) use self::post_filter::{choose_candidate, harm_of, is_allowed, post_filter};
pub(super) use self::prospects::obstacle_to_reclaim;
pub(crate) use self::prospects::{eviction_prospects, plan_by_priority};
use super::decision::{Decision, Findings, PlannedPreemption, Preemption, Shortage, WaitDecision};
use crate::state::{State, Txn, Work};

/// What has come of the search for victims.
pub(super) enum Victims {
    Planned(RoomMade),
    /// A PostFilter plugin has these ways to make room.
    Offered(Vec<Candidate>),
    /// None are to go, for the reason in the message. If that `applies_to_class`, equivalent pods would fare alike.
    None {
        message: String,
        applies_to_class: bool,
    },
}

/// Room that pods are to leave for the work.
pub(super) enum RoomMade {
    /// They are leaving already, by an earlier plan.
    Earlier,
    New(PlannedPreemption),
}

impl RoomMade {
    pub(super) fn into_decision(self, shortage: Shortage) -> Decision {
        match self {
            Self::Earlier => Decision::Wait(WaitDecision::ForVictims(shortage)),
            Self::New(plan) => Decision::Preempt(Preemption::Planned(Box::new(plan), shortage)),
        }
    }
}

pub(super) fn seek_victims(
    txn: &mut Txn<'_>,
    work: &Work,
    cycle: &Cycle,
    rejection: &mut Rejection,
    findings: &mut Findings,
) -> Victims {
    // A nominee has had its evictions, and PostFilter knows to wait for them.
    let is_nominee = |state: &State| state.pending()[work.head].pod().nominated_node.is_some();
    let was_nominee = is_nominee(txn);
    // More victims would only leave more volumes to be detached.
    if let Some(deadline) = txn.awaited_detach(work) {
        findings.retry_by(Some(deadline));
        if !was_nominee {
            return Victims::Planned(RoomMade::Earlier);
        }
        let message =
            format!("{} It waits for volumes to be detached from its nominated node.", rejection.message());
        return Victims::None { message, applies_to_class: false };
    }
    if !was_nominee {
        if let Some(room) = evict_by_plan(txn, work, false, findings) {
            return Victims::Planned(room);
        }
        if outranks_a_borrower(txn, work)
            && let Some(room) = outrank_by_plan(txn, work, findings)
        {
            return Victims::Planned(room);
        }
    }
    let (mut message, mut applies_to_class) = (rejection.message().to_owned(), !was_nominee);
    let mut needs_plan = txn.is_composite(work) || txn.pending()[work.head].stand_in.is_some();
    if !needs_plan {
        let (result, has_withheld) = post_filter(txn, work, cycle, rejection, findings);
        if let Some(Remedy::Evict(mut candidates)) = result.remedy {
            candidates.retain(|candidate| is_allowed(txn, work, candidate));
            if !candidates.is_empty() {
                return Victims::Offered(candidates);
            }
            message.push_str(" preemption: every way to make room would break a disruption budget.");
            needs_plan = true;
        } else {
            message = result.message;
            applies_to_class &= result.remedy.is_none();
            // The plugins have not seen the nodes that a room limit closes.
            needs_plan = has_withheld || txn.may_ever_reclaim(work) || !txn.room_limits(work).is_empty();
            if !result.keeps_nomination {
                txn.withdraw_nomination(work.head);
                findings.drops_nomination = true;
                // As a nominee it has not tried to reclaim.
                findings.retry_by((was_nominee && txn.may_ever_reclaim(work)).then(|| txn.now()));
            }
        }
    }
    if needs_plan
        && !is_nominee(txn)
        && let Some(room) = outrank_by_plan(txn, work, findings)
    {
        return Victims::Planned(room);
    }
    if needs_plan && (txn.may_preempt_lower_priority(work) || txn.may_ever_reclaim(work)) {
        let members = work.members.iter().map(|id| txn.pending()[*id].pod());
        members.filter(|pod| has_claims(pod)).for_each(|pod| rejection.wake_on_all_filters_of(pod));
    }
    Victims::None { message, applies_to_class }
}

/// Whether the work outranks a pod whose time on lent room is up. That goes before any other victim, which
/// no PostFilter plugin knows.
fn outranks_a_borrower(state: &State, work: &Work) -> bool {
    let mut borrowers = state.holds().borrowers.keys().filter_map(|uid| state.on_node(uid));
    state.may_preempt_lower_priority(work)
        && borrowers.any(|borrower| {
            borrower.submission.pod.shape.priority < work.priority && state.is_recallable(&borrower, None)
        })
}
