//! Looks ahead to the extra members of a small elastic gang.
//!
//! They start singly. If each were also planned for by itself, it could take the room that a later one needs, or evict a
//! pod that a later one's victims make needless. So the work is tried with as many of them as can start at all.

use bayplan_framework::model::Name;
use bayplan_framework::snapshot::NodeView;

use super::decision::{Findings, PlannedPreemption};
use super::fit::{find_room, place_on};
use super::plan::MOST_MEMBERS;
use super::preempt::{RoomMade, evict_by_plan};
use crate::queue::SchedulingQueue;
use crate::state::{HoldPurpose, MemberState, PodId, State, Txn, Work};

/// With more gangs than this waiting for their turn, one of them is taken to be able to start.
const MOST_RIVALS: usize = 4;

/// How some members would start.
enum Outlook {
    /// In free room, on these nodes.
    Fits(Vec<(PodId, Name)>),
    /// By this plan, which the work has passed some holds for.
    Evicts(PlannedPreemption, Box<Work>),
}

/// What has come of looking ahead.
pub(super) enum Lookahead {
    /// The work has been assigned to nodes that leave room for the extra members.
    Assigned,
    /// One plan makes room for the work and for extra members.
    Planned(PlannedPreemption),
}

/// `None` if the extra members make no difference to the work.
pub(super) fn look_ahead(
    txn: &mut Txn<'_>,
    scheduling_queue: &SchedulingQueue,
    work: &mut Work,
    findings: &mut Findings,
) -> Option<Lookahead> {
    let waiting = members_to_plan_for(txn, work)?;
    // What it learns of the extra members says nothing of the work itself.
    let mut spent = Findings::default();
    let lookahead = try_with_extras(txn, scheduling_queue, work, waiting, &mut spent);
    findings.effort += spent.effort;
    lookahead
}

fn try_with_extras(
    txn: &mut Txn<'_>,
    scheduling_queue: &SchedulingQueue,
    work: &mut Work,
    waiting: Vec<PodId>,
    spent: &mut Findings,
) -> Option<Lookahead> {
    let shape = |id: &PodId| &txn.pending()[*id].pod().shape;
    let are_alike = waiting.iter().all(|id| shape(id) == shape(&work.head)) && !txn.keeps_to_domains(work);

    let mut best = outlook(txn, scheduling_queue, work.clone(), spent)?;
    // Wherever one of them goes, it leaves the others as much room.
    if are_alike && matches!(best, Outlook::Fits(_)) {
        return None;
    }
    let base = best.members();
    for extra in waiting.into_iter().filter(|id| !base.contains(id)) {
        let members = [best.members(), vec![extra]].concat();
        let extras = members.len() - base.len();
        let mut grown = Work { extras, ..txn.gang_work(work.head, members)? };
        grown.holds.clone_from(&work.holds);
        best = outlook(txn, scheduling_queue, grown, spent).unwrap_or(best);
    }

    match best {
        _ if best.members().len() == base.len() => None,
        Outlook::Evicts(plan, grown) => {
            // Extra members take nothing ahead of another gang's minimum, if that could start.
            for (number, (gang, head)) in
                scheduling_queue.active_gangs_before_extras(txn, work).into_iter().enumerate()
            {
                let minimum = txn.minimum_of(gang, head);
                if number == MOST_RIVALS
                    || minimum.is_some_and(|rival| outlook(txn, scheduling_queue, rival, spent).is_some())
                {
                    return None;
                }
            }
            work.passed = grown.passed;
            Some(Lookahead::Planned(plan))
        }
        Outlook::Fits(spots) => {
            let spots = spots.iter().filter(|(id, _)| base.contains(id));
            let spots =
                spots.map(|(id, node)| Some((*id, txn.snapshot().node_named(node).map(NodeView::id)?)));
            let (spots, mut trial) = (spots.collect::<Option<Vec<_>>>()?, txn.checkpoint());
            trial.breached_limit(&trial.gang_work(work.head, base)?).is_none().then_some(())?;
            trial.lift_holds_of(work);
            place_on(&mut trial, &spots).ok()?;
            trial.keep();
            Some(Lookahead::Assigned)
        }
    }
}

/// The waiting members of the work's gang, if they are few, some are extra, and any could evict.
fn members_to_plan_for(state: &State, work: &Work) -> Option<Vec<PodId>> {
    let ready = state.gangs()[work.gang?].members.count(MemberState::READY);
    let is_untried = |id: &PodId| {
        let pending = &state.pending()[*id];
        let hold = state.holds().of(pending).map(|hold| &hold.purpose);
        matches!(hold, None | Some(HoldPurpose::Reservation(_)))
            && (pending.attempts.failures == 0 && pending.stand_in.is_none())
            && pending.pod().nominated_node.is_none()
            && state
                .single_pod_work(*id)
                .is_some_and(|member| member.queue == work.queue && !member.asks_extenders)
    };
    let is_worth_it = (work.members.len() + 1..=MOST_MEMBERS).contains(&ready)
        && !work.is_urgent
        && !state.gangs()[work.gang?].parts().has_optional_parts()
        && work.members.iter().all(is_untried)
        && state.brake_for(work).is_none()
        && (state.may_preempt_lower_priority(work) || state.may_ever_reclaim(work));
    let mut waiting = state.pending_members(work.gang.filter(|_| is_worth_it)?, MemberState::READY);
    waiting.retain(|id| {
        is_untried(id) && (work.is_minimum || *id == work.head || state.pending()[*id].hold.is_none())
    });
    state.sort_by_preference(&mut waiting);
    Some(waiting)
}

fn outlook(
    txn: &mut Txn<'_>,
    scheduling_queue: &SchedulingQueue,
    mut work: Work,
    findings: &mut Findings,
) -> Option<Outlook> {
    let mut trial = txn.what_if();
    if find_room(&mut trial, scheduling_queue, &mut work, findings).is_ok() {
        return Some(Outlook::Fits(trial.unassign()));
    }
    drop(trial);
    let txn = &mut txn.checkpoint();
    txn.lift_holds(&work.holds);
    txn.lift_holds(&work.passed);
    match evict_by_plan(txn, &work, true, findings)? {
        RoomMade::New(plan) if !plan.evictions.is_empty() => Some(Outlook::Evicts(plan, Box::new(work))),
        _ => None,
    }
}

impl Outlook {
    fn members(&self) -> Vec<PodId> {
        let (Self::Fits(spots) | Self::Evicts(PlannedPreemption { spots, .. }, _)) = self;
        spots.iter().map(|(id, _)| *id).collect()
    }
}
