//! Finds out whether only held room keeps work from starting, and whose it is.

use bayplan_framework::model::Name;
use foldhash::HashSet;

use super::decision::Findings;
use super::fit::try_start;
use crate::state::{Hold, HoldId, State, Txn, Work};

/// Which holds are looked at.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum HeldRoom {
    /// Those that keep room idle which the work could use. This costs no trial unless there is such room.
    Idle,
    /// Also those that only repel it, as by anti-affinity.
    Any,
}

/// A sentence that says for whom the room is held without which the work would start, if there is such room.
pub(crate) fn holder_in_the_way(
    txn: &mut Txn<'_>,
    work: &Work,
    looked_at: HeldRoom,
    findings: &mut Findings,
) -> Option<String> {
    let is_other = |id: &HoldId| !work.holds.contains(id) && !work.passed.contains(id);
    let others: Vec<_> = txn.holds().iter().map(|(id, _)| id).filter(is_other).collect();
    if others.is_empty() {
        return None;
    }
    let (txn, mut alone) = (&mut txn.what_if(), work.clone());
    let is_wanted =
        |state: &State, node: &Name| looked_at == HeldRoom::Any || state.has_idle_room_for(work, node);
    if !txn.lift_holds_where(&others, is_wanted) {
        return None;
    }
    alone.passed.extend(&others);
    try_start(txn, &alone, findings).ok()?;
    let nodes: HashSet<_> = txn.unassign().into_iter().map(|(_, node)| node).collect();
    let copies = || {
        let holds = others.iter().filter_map(|id| txn.holds().get(*id));
        holds.flat_map(|hold| hold.copies().map(move |(node, _)| (hold, node)))
    };
    // A hold on another node may repel it too.
    let (hold, node) = copies().find(|(_, node)| nodes.contains(*node)).or_else(|| copies().next())?;
    Some(format!("It would fit, but the room on {node} is held for {}.", holder_of(txn, hold)))
}

fn holder_of(state: &State, hold: &Hold) -> String {
    if let Some(victim) = state.pod_moved_to(hold) {
        return format!("the replacement of pod {victim}");
    }
    let holder = &state.pending()[hold.first_pod()].submission;
    let gang = holder.gang.as_ref().map(|membership| format!("gang {}", membership.gang));
    gang.unwrap_or_else(|| format!("pod {}", holder.pod))
}
