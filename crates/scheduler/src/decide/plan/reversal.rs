//! Whether a plan's victims would reclaim their room by their share as soon as the work ran.
//!
//! Waiting work may be entitled through room on nodes that it then does not start on. Once it runs, its queue is above its
//! share, and the two queues would evict each other in turns.

use crate::state::Shield;
use bayplan_resources::ResourceName;

use super::Plan;
use super::victim_sets::{QueueLoad, size_of};
use crate::api::EvictionCause;
use crate::decide::decision::Findings;
use crate::decide::victims::VictimReason;
use crate::state::{Load, LoadChange, SharesAfter, State, Work};

/// So many steps of a division cost about as much as one pod's decision.
const STEPS_PER_EFFORT: usize = 1000;

/// Whether the work's start would take its queue's share below what it then uses, while a victim became owed room.
pub(super) fn would_be_reversed(state: &State, work: &Work, plan: &Plan, findings: &mut Findings) -> bool {
    let changes = load_changes(state, work, plan);
    let Some(after) = state.ledger().queues.shares_after(work.partition_id, &changes) else { return false };
    findings.effort += after.steps() / STEPS_PER_EFFORT;
    let mut reclaimed =
        plan.sets.iter().filter(|set| set.reason == VictimReason::Evicted(EvictionCause::Reclaim));
    let shield = reclaimed.find_map(|set| {
        let size = size_of(set.least_to_come_back(state));
        let is_returned = |load: &QueueLoad| {
            size.iter().find_map(|(name, units)| reversal(state, &after, work, load, (name, units)))
        };
        set.loads.iter().find_map(is_returned)
    });
    shield.map(|shield| findings.shield = Some(shield)).is_some()
}

/// The members start, and the victims wait again.
fn load_changes<'a>(state: &'a State, work: &Work, plan: &'a Plan) -> Vec<LoadChange<'a>> {
    let ledger = state.ledger();
    let starts = plan.spots.iter().filter_map(|(id, node)| {
        let account = state.pending()[*id].entry.account.as_ref()?;
        let to = ledger.class_of(work.partition_id, node)?.alone();
        Some(LoadChange { queue: work.queue, size: &account.size, from: account.load()?, to, starts: true })
    });
    let ends = plan.victims().filter_map(|pod| {
        let account = state.on_node(&pod.uid)?.entry.account.as_ref()?;
        let from @ Load::Use(class) = account.load()? else { return None };
        let to = ledger.queues[work.partition_id].usable_by(&pod.shape, state.snapshot()) | class.alone();
        Some(LoadChange {
            queue: ledger[account.application].queue,
            size: &account.size,
            from,
            to,
            starts: false,
        })
    });
    starts.chain(ends).collect()
}

/// The entitlement of the work's that a victim's queue could reclaim `units` from.
fn reversal(
    state: &State,
    after: &SharesAfter<'_>,
    work: &Work,
    victim: &QueueLoad,
    (name, units): (&ResourceName, u128),
) -> Option<Shield> {
    let queues = &state.ledger().queues;
    let (taking, giving) = (queues.side(work.queue, victim.queue), queues.side(victim.queue, work.queue));
    let is_within =
        |level, entitled: Option<u128>| entitled.is_some_and(|most| after.used(level, name) <= most);
    let lowered = taking.iter().find(|level| is_within(**level, queues[**level].shares.owed(name)))?;
    let is_shielded = taking.iter().any(|level| is_within(*level, after.shielded(*level, name)));
    let mut owed = giving.iter().filter_map(|level| Some((*level, after.owed(*level, name)?))).peekable();
    let is_owed = owed.peek().is_some()
        && owed.all(|(level, owed)| after.used(level, name).saturating_add(units) <= owed);
    (queues[work.queue].can_lose_pods() && is_owed && !is_shielded)
        .then(|| Shield::Unowed(*lowered, name.clone()))
}
