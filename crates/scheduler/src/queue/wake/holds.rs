//! Wakes holders, and the pods from whose plugins' hints a hold hides a change.

use bayplan_framework::plugin::{Change, Events};

use super::ROOM_EVENTS;
use crate::queue::SchedulingQueue;
use crate::state::{HoldId, HoldPurpose, State, Txn};

impl SchedulingQueue {
    /// Wakes the holders that `change` may concern. Returns the holds on its node that other pods may pass.
    pub(super) fn wake_holders(&mut self, state: &State, change: &Change) -> Vec<HoldId> {
        let may_make_room = change.events().intersects(ROOM_EVENTS);
        let Some(node) = change.node_name().filter(|_| may_make_room && !state.holds().all.is_empty()) else {
            return Vec::new();
        };
        let here: Vec<_> = state.holds().on(node).collect();
        let was_overfull = !here.is_empty() && was_overfull(state, change);
        for id in state.holds().reservations.iter().copied().collect::<Vec<_>>() {
            if was_overfull && here.contains(&id) && is_ready(state, id, node) {
                self.wake_now(state, state.holds().all[&id].first_pod());
            } else if change.events() != Events::POD_REMOVED || !self.has_capacity_watch(state, id) {
                // Room may now come sooner elsewhere.
                self.wake_holder(state, id);
            }
        }
        let mut passable = Vec::new();
        for id in here {
            let hold = &state.holds().all[&id];
            match &hold.purpose {
                HoldPurpose::Preemption(..) => {
                    let (first, is_alone) = (hold.first_pod(), hold.spots().len() == 1);
                    if is_alone
                        || state
                            .single_pod_work(first)
                            .is_none_or(|work| state.awaited_victim(&work).is_none())
                    {
                        self.wake_now(state, first);
                    }
                }
                HoldPurpose::Move(_) => self.wake_now(state, hold.first_pod()),
                HoldPurpose::Member if !state.has_waiting_agent(node) => continue,
                HoldPurpose::Reservation(_) | HoldPurpose::QuotaReservation | HoldPurpose::Member => {}
            }
            passable.push(id);
        }
        passable
    }

    fn has_capacity_watch(&self, state: &State, id: HoldId) -> bool {
        let class = self.class_of(state.holds().all[&id].first_pod());
        class.is_some_and(|class| self.classes[class.0].capacity_watch().is_some())
    }

    /// Has a holder tried again, once its back-off is over.
    pub(crate) fn wake_holder(&mut self, state: &State, id: HoldId) {
        let Some(hold) = state.holds().get(id) else { return };
        if let Some(class) = self.class_of(hold.first_pod()) {
            self.wake(class, state.now());
        }
    }

    /// Wakes the pods that may pass `holds`, and that `change` could help if those were not there.
    pub(super) fn wake_borrowers(&mut self, txn: &mut Txn<'_>, holds: &[HoldId], change: &Change) {
        let txn = &mut txn.checkpoint();
        txn.lift_holds_where(holds, |_, node| Some(node) == change.node_name());
        let subscribers = self.subscribers_of(txn, change);
        let helped =
            self.helped_by(change.events(), subscribers.as_deref(), |rejecting_plugins, head, is_alone| {
                rejecting_plugins.could_help(txn.pending()[head].pod(), txn.snapshot(), change)
                    && (!is_alone || self.may_pass(txn, head, holds))
            });
        for target in helped {
            self.wake_target(target, txn.now());
        }
    }
}

/// Whether the node lacked room for its pods and holds before `change`. Only the end of a pod can show that it did
/// not.
fn was_overfull(state: &State, change: &Change) -> bool {
    let Change::Pod { node, old: Some(old), new: None } = change else { return true };
    let node = state.snapshot().node_named(node);
    node.is_none_or(|node| {
        let (requested, ended) = (node.requested(), old.shape.requests.actual());
        let is_over =
            |(name, _)| requested.get(name).saturating_add(ended.get(name)) > node.allocatable.get(name);
        requested.iter().chain(ended.iter()).any(is_over)
    })
}

/// Whether every node of a hold has room for all that is held on it. `first` is the likeliest not to.
fn is_ready(state: &State, id: HoldId, first: &str) -> bool {
    let has_room = |name: &str| {
        state.snapshot().node_named(name).is_some_and(|node| node.requested().fits_in(&node.allocatable))
    };
    has_room(first) && state.holds().all[&id].watched.iter().all(|name| has_room(name))
}
