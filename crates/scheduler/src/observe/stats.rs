//! Counts of what the loop holds and has done.

use crate::api::Stats;
use crate::apply::Notices;
use crate::queue::SchedulingQueue;
use crate::state::State;

/// Of the pods that no node would take, `beyond_limits` were beyond a limit too.
pub(crate) fn stats(
    state: &State,
    scheduling_queue: &SchedulingQueue,
    notices: &Notices,
    beyond_limits: usize,
) -> Stats {
    let counts = scheduling_queue.counts();
    let inactive = counts.backoff + counts.unschedulable + counts.blocked + counts.gated;
    let beyond_limits = beyond_limits.min(counts.unschedulable);
    Stats {
        is_synced: state.is_synced(),
        nodes: state.snapshot().node_count(),
        placed: state.bound().len() + state.totals().assumed,
        assumed: state.totals().assumed,
        active: state.pending().len() - state.totals().assumed - state.holds().stand_ins - inactive,
        reservations: state.holds().reservations.len(),
        waiting_gangs: scheduling_queue.gang_count(),
        unschedulable: counts.unschedulable - beyond_limits,
        held: counts.blocked + beyond_limits,
        warnings: notices.warnings().count(),
        avoided_nodes: state.avoidance().count(),
        brakes: state.engaged_brakes(),
        attempts: state.totals().attempts,
        preemption_attempts: state.totals().preemption_attempts,
        evictions: state.totals().evictions,
        backoff: counts.backoff,
        gated: counts.gated,
    }
}
