//! Counts the room that frees up for the classes that keep a capacity watch.

use std::time::Duration;

use bayplan_framework::plugin::Change;

use crate::queue::SchedulingQueue;
use crate::queue::capacity_watch::copies;
use crate::state::State;

/// A holder plans again this soon when a pod in its way has ended, but no whole member's room is free yet.
pub(crate) const REPLAN_WITHIN: Duration = Duration::from_mins(2);

/// In a cluster of so few nodes plans are cheap, so it plans again at once.
const FEW_NODES: usize = 32;

impl SchedulingQueue {
    /// Counts the room that a pod's end has freed.
    pub(super) fn update_capacity_watches(&mut self, state: &State, change: &Change) {
        let Change::Pod { node: name, old: Some(ended), new: None } = change else { return };
        let Some(node) = self.has_capacity_watches().then(|| state.snapshot().node_named(name)).flatten()
        else {
            return;
        };
        let (ended, requested) = (ended.shape.requests.actual(), node.requested());
        let after = |name| node.allocatable.get(name).saturating_sub(requested.get(name));
        let before = |name| after(name).saturating_sub(ended.get(name));
        let (mut woken, mut nearer, lowest) = (Vec::new(), Vec::new(), state.snapshot().lowest_priority());
        for (size, capacity_watches) in self.capacity_watches() {
            // Most pods that end had none of what the work lacks, and that must cost next to nothing.
            let is_short = |(name, units)| before(name) < units;
            let was_in_way = size.iter().any(|(name, units)| ended.get(name) > 0 && is_short((name, units)));
            let could_gain = was_in_way || !size.iter().any(is_short);
            let gain = if could_gain { copies(size, after) - copies(size, before) } else { 0 };
            if gain == 0 && !was_in_way {
                continue;
            }
            for (class, head, watch) in capacity_watches.filter(|(.., watch)| watch.nodes.contains(node.id()))
            {
                let has_victims =
                    lowest.zip(watch.outranks_below).is_some_and(|(lowest, bound)| lowest < bound);
                if has_victims || (was_in_way && state.holds().has_other_on(name, &state.pending()[head])) {
                    // It may preempt, or pass the other hold, so the count of free room does not decide.
                    woken.push((class, usize::MAX));
                } else if gain > 0 {
                    woken.push((class, gain));
                } else if watch.is_holder {
                    nearer.push(class);
                }
            }
        }
        if state.snapshot().node_count() <= FEW_NODES {
            woken.extend(nearer.drain(..).map(|class| (class, usize::MAX)));
        }
        for class in nearer {
            self.retry_by(class, Some(state.now() + REPLAN_WITHIN));
        }
        for (class, gain) in woken {
            if self.capacity_watch_mut(class).is_some_and(|watch| watch.gains(gain)) {
                self.wake(class, state.now());
            }
        }
    }
}
