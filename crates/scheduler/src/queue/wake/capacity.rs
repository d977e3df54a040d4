//! Counts the room that frees up for the classes that keep a capacity watch.

use std::time::Duration;

use bayplan_resources::Amount;

use crate::queue::SchedulingQueue;
use crate::queue::capacity_watch::{Gain, Prospect};
use crate::queue::room_change::{Held, RoomChange};
use crate::queue::wake_groups::WakeTarget;
use crate::state::State;
use crate::state::copies;

/// A holder plans again this soon when a pod in its way has ended, but no whole member's room is free yet.
pub(crate) const REPLAN_WITHIN: Duration = Duration::from_mins(2);

/// In a cluster of so few nodes plans are cheap, so it plans again at once.
const FEW_NODES: usize = 32;

impl SchedulingQueue {
    /// Counts the room that a change has made.
    pub(super) fn update_capacity_watches(&mut self, state: &State, change: &RoomChange<'_>) {
        let (node, is_new) = (change.node, change.freed.is_none());
        let (mut gains, mut woken, mut nearer, mut hopeful) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        // With one hold, room for a member is gained either beside it or under it.
        let is_uncounted = change.was_held || state.holds().on(&node.name).nth(1).is_some();
        let lowest = state.snapshot().lowest_priority();
        for (size, capacity_watches) in self.capacity_watches() {
            // Most pods that end had none of what the work lacks, and that must cost next to nothing.
            let is_short = |(name, units)| change.free_before(Held::Taken, name) < units;
            let is_freed = |name| change.freed.as_ref().is_none_or(|freed| freed.get(name) > 0);
            let was_in_way = size.iter().any(|(name, units)| is_freed(name) && is_short((name, units)));
            let gain = if was_in_way || !size.iter().any(is_short) {
                gain_of(change, size)
            } else {
                Gain::default()
            };
            if gain == Gain::default() && !was_in_way {
                continue;
            }
            for (target, head, watch) in
                capacity_watches.filter(|(.., watch)| is_new || watch.nodes.contains(node.id()))
            {
                let has_victims =
                    lowest.zip(watch.outranks_below).is_some_and(|(lowest, bound)| lowest < bound);
                let may_pass = was_in_way
                    && (gain != Gain::default() || is_uncounted || watch.needed.is_none())
                    && watch.fits_but_for_holds()
                    && state.holds().has_other_on(&node.name, &state.pending()[head]);
                if has_victims {
                    woken.push(target);
                } else {
                    hopeful.extend(may_pass.then_some(target));
                    nearer.extend((watch.is_holder && (gain.free == 0 || may_pass)).then_some(target));
                }
                gains.push((target, gain));
            }
        }
        for (target, gain) in gains {
            let Some(watch) = self.capacity_watch_mut(target) else { continue };
            watch.nodes.insert(node.id());
            match watch.gains(gain) {
                Some(Prospect::Start) => hopeful.push(target),
                Some(Prospect::Reservation) => woken.push(target),
                None => {}
            }
        }
        for target in nearer {
            match target {
                WakeTarget::Class(class) if state.snapshot().node_count() > FEW_NODES => {
                    self.retry_by(class, Some(state.now() + REPLAN_WITHIN));
                }
                _ => woken.push(target),
            }
        }
        if !hopeful.is_empty() {
            self.recounts.note_room_on(node.id());
            self.recounts.request(hopeful);
        }
        woken.sort_unstable();
        woken.dedup();
        for target in woken {
            self.wake_target(target, state.now());
        }
    }
}

/// For how many more pods of this size the change has made room.
fn gain_of(change: &RoomChange<'_>, size: &Amount) -> Gain {
    let gain = |held| {
        copies(size, |name| change.free(held, name)) - copies(size, |name| change.free_before(held, name))
    };
    let if_empty =
        if change.freed.is_none() { copies(size, |name| change.node.allocatable.get(name)) } else { 0 };
    Gain {
        free: gain(Held::Taken),
        but_for_holds: if change.was_held { 0 } else { gain(Held::Free) },
        if_empty,
    }
}
