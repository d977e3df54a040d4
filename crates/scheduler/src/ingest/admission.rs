//! Gives pods their queues, and gives them others when the rules change.

use foldhash::HashSet;

use super::nodes::update_node;
use crate::apply::Applier;
use crate::state::{StandIn, TreeChange};

pub(super) fn admit_pods(apply: &mut Applier<'_>) {
    let mut waiting = apply.state.admit_bound_pods();
    // The stand-in for a moved pod stays charged where that pod was, and goes as soon as the replacement is admitted.
    waiting.retain(|id| apply.state.pending()[*id].stand_in != Some(StandIn::Move));
    // All leave before any returns, so that none joins a class that is still parked under the old rules.
    for id in &waiting {
        apply.withdraw(*id);
    }
    for id in waiting {
        apply.admit(id);
    }
}

/// Acts on what admitting pods has done to the queue trees.
pub(super) fn follow_tree(apply: &mut Applier<'_>, changes: &[TreeChange]) {
    if changes.contains(&TreeChange::QueuesAddedOrRemoved) {
        apply.state.readmit_refused();
    }
    let redefined = changes
        .iter()
        .filter_map(|change| if let TreeChange::Redefined(queue) = change { Some(*queue) } else { None });
    let redefined: HashSet<_> = redefined.collect();
    if redefined.is_empty() {
        return;
    }
    let mut queued = apply.state.reread_limits(&redefined);
    queued.retain(|id| apply.scheduling_queue.class_of(*id).is_some());
    for id in &queued {
        apply.withdraw(*id);
    }
    for id in queued {
        apply.enqueue(id);
    }
}

/// Goes on as if the loop had been started with the present settings and declared queues.
pub(super) fn restructure(apply: &mut Applier<'_>) {
    let problems = apply.state.configure_queues();
    apply.note_queue_problems(problems);
    for node in apply.state.known_nodes() {
        update_node(apply, node);
    }
    apply.state.readmit_all();
    admit_pods(apply);
    apply.review_reservations();
    apply.state.finish_restructuring();
}
