//! Makes and ends holds and nominations, and passes on the room that they free.

use bayplan_framework::model::Name;

use super::Applier;
use crate::api::HoldKind;
use crate::decide::{HoldChange, NewReservation, NextReservation};
use crate::state::{Hold, HoldId, HoldPurpose, Phase, PodId, Released, Work};

impl Applier<'_> {
    /// Holds room for waiting pods, on their nodes if they are given one, in place of any that they held.
    pub(super) fn hold(
        &mut self,
        purpose: HoldPurpose,
        places: &[(PodId, Option<Name>)],
        also_watched: &[Name],
    ) {
        if matches!(purpose, HoldPurpose::Preemption(..)) {
            // Its pods are to be told their nodes.
            for (id, _) in places {
                self.state.attempts_mut(*id).has_new_estimate = true;
            }
        }
        for former in self.state.add_hold(purpose, places, also_watched) {
            self.release_hold(former);
        }
    }

    fn release_hold(&mut self, id: HoldId) {
        let Some(Released { vacancy, freed, kept_on }) = self.state.remove_hold(id) else { return };
        // Until now a pod that has started there has counted twice.
        for node in kept_on {
            self.scheduling_queue.remeasure_freed_room(&node, self.state);
        }
        if let Some(partition_id) = vacancy {
            self.scheduling_queue.note_vacancy(partition_id);
        }
        for copy in freed {
            let change = self.state.vacate(copy);
            self.announce(change);
        }
    }

    /// Keeps room for a pending pod on `node`, in place of wherever it was kept before.
    pub(super) fn set_nomination(&mut self, id: PodId, node: Option<Name>) {
        let is_dropped = node.is_none();
        let change = self.state.replace_nomination(id, node);
        // It counted as its queue's use, which may have kept work that has just been parked from reclaiming.
        if is_dropped && change.is_some() {
            self.scheduling_queue.note_progress();
        }
        self.announce_any(change);
    }

    pub(super) fn take_reservation(
        &mut self,
        work: &Work,
        NewReservation { reservation, places, has_new_estimate, lends_longer }: NewReservation,
    ) {
        let latest = self.state.now() + self.state.settings().max_backoff;
        let attempts = self.state.attempts_mut(work.head);
        attempts.has_new_estimate |= has_new_estimate;
        // A holder has to be quick to take back the room that it has lent.
        attempts.reservation_backoff.paused_until =
            attempts.reservation_backoff.paused_until.map(|until| until.min(latest));
        self.hold(HoldPurpose::Reservation(reservation), &places, &[]);
        self.release_holds(work);
        if lends_longer {
            self.scheduling_queue.wake_for_idle_room(self.state);
        }
        let nodes: Vec<_> = places.into_iter().filter_map(|(_, node)| node).collect();
        self.displace_juniors(work, &nodes);
    }

    pub(super) fn change_holds(&mut self, work: &Work, HoldChange { release, next }: HoldChange) {
        for id in release {
            self.release_hold(id);
        }
        match next {
            None => {}
            Some(NextReservation::InTurn { is_first }) => {
                self.scheduling_queue.await_turn_to_reserve(self.state, work, is_first);
            }
            Some(NextReservation::AfterLapse(until)) => {
                let attempts = self.state.attempts_mut(work.head);
                attempts.reservation_backoff.lapses += 1;
                (attempts.reservation_backoff.rests_until, attempts.has_new_estimate) = (Some(until), true);
            }
            Some(NextReservation::AfterChange(until)) => {
                self.state.attempts_mut(work.head).reservation_backoff.never_fits_at =
                    Some((self.state.snapshot().facts_revision(), until));
            }
        }
    }

    /// Holds a gang member's own room, if the node is still in its partition and takes pods.
    pub(super) fn hold_room(&mut self, id: PodId, node: &Name) {
        let partition_id = self.state.pending()[id].entry.application().map(|application| {
            self.state.ledger().queues[self.state.ledger()[application].queue].partition_id
        });
        if partition_id.is_some_and(|partition_id| self.state.is_in(partition_id, node))
            && !self.state.avoidance().avoids(node)
        {
            self.hold(HoldPurpose::Member, &[(id, Some(node.clone()))], &[]);
        }
    }

    /// Gives each pod that still waits in a plan's hold a hold of its own. They are extra members, which start singly.
    pub(super) fn hold_singly(&mut self, id: HoldId) {
        let Some(hold) = self.state.holds().get(id) else { return };
        let HoldPurpose::Preemption(awaited, cause) = &hold.purpose else { return };
        let is_waiting = |pod: PodId| {
            let pending = &self.state.pending()[pod];
            matches!(pending.phase, Phase::Waiting)
                && pending.hold.is_some_and(|(its_hold, _)| its_hold == id)
        };
        let places: Vec<_> = hold
            .spots()
            .filter(|(pod, _)| is_waiting(*pod))
            .map(|(pod, node)| (pod, node.cloned()))
            .collect();
        if places.is_empty() {
            return;
        }
        let (awaited, cause, watched) = (awaited.clone(), *cause, Vec::from_iter(hold.watched.clone()));
        for place in places {
            self.hold(
                HoldPurpose::Preemption(awaited.clone(), cause),
                std::slice::from_ref(&place),
                &watched,
            );
            self.scheduling_queue.wake_now(self.state, place.0);
        }
    }

    /// Gives up all that is held together with this pod's room.
    pub(super) fn release_hold_of(&mut self, id: PodId) {
        if let Some((hold, _)) = self.state.pending()[id].hold {
            self.release_hold(hold);
        }
    }

    pub(super) fn release_holds(&mut self, work: &Work) {
        for id in &work.holds {
            self.release_hold(*id);
        }
    }

    /// Gives up a hold, and has its pods tried again.
    pub(super) fn revoke(&mut self, id: HoldId) {
        let Some(first) = self.state.holds().get(id).map(Hold::first_pod) else {
            return;
        };
        self.release_hold(id);
        let pending = &self.state.pending()[first];
        // A stand-in that has room is not in the scheduling queue.
        if pending.stand_in.is_some()
            && matches!(pending.phase, Phase::Waiting)
            && self.scheduling_queue.class_of(first).is_none()
        {
            self.enqueue(first);
            self.remove_if_idle(first);
        } else {
            self.scheduling_queue.wake_now(self.state, first);
        }
    }

    /// Revokes what is held on a node that goes out of use.
    pub(crate) fn revoke_on(&mut self, node: &Name) {
        for id in self.state.holds().on(node).collect::<Vec<_>>() {
            self.revoke(id);
        }
    }

    /// Wakes the holders that gave way to work which has taken room on `nodes`, or under their limits.
    pub(super) fn displace(&mut self, yielding: &[HoldId], nodes: &[Name]) {
        for id in yielding {
            let Some(hold) = self.state.holds().get(*id) else { continue };
            let is_hit = nodes.iter().any(|node| hold.watched.contains(node));
            match hold.purpose {
                HoldPurpose::Preemption(..) | HoldPurpose::Member | HoldPurpose::Move(_) if is_hit => {
                    self.revoke(*id);
                }
                _ => self.scheduling_queue.wake_holder(self.state, *id),
            }
        }
    }

    /// Junior holders have made way for the work's plan on `nodes`, and one may have lost its place to it.
    fn displace_juniors(&mut self, work: &Work, nodes: &[Name]) {
        let (its_hold, mut others) = (
            self.state.pending()[work.head].hold.map(|(hold, _)| hold),
            self.state.reservations_in(work.partition_id),
        );
        others.retain(|(seniority, id)| Some(*id) != its_hold && *seniority > self.state.seniority(work));
        for (_, id) in others.into_iter().rev() {
            let is_hit = self
                .state
                .holds()
                .get(id)
                .is_some_and(|other| nodes.iter().any(|node| other.watched.contains(node)));
            let holders = self.state.reservations_in(work.partition_id);
            let is_counted =
                self.state.holds().get(id).and_then(Hold::reservation).is_some_and(|other| !other.is_extra);
            if is_counted && !self.state.is_within_caps(work.partition_id, &holders, None) {
                self.revoke(id);
            } else if is_hit {
                self.scheduling_queue.wake_holder(self.state, id);
            }
        }
    }

    /// Has the work that an earlier scheduler held room for tried first.
    pub(crate) fn find_holds_again(&mut self) {
        let former_holders = self.state.former_holders();
        for (id, _) in former_holders.iter().filter(|(_, kind)| *kind == HoldKind::Preemption) {
            // Its nomination only showed a plan's hold, and PostFilter knows nothing of that plan.
            self.set_nomination(*id, None);
        }
        self.scheduling_queue.try_first(former_holders);
    }

    /// Ends the reservations that new settings leave no place for.
    pub(crate) fn review_reservations(&mut self) {
        for partition_id in
            self.state.ledger().queues.partitions().map(|(partition_id, _)| partition_id).collect::<Vec<_>>()
        {
            while let Some((_, junior)) = self.state.reservations_in(partition_id).pop()
                && !(self.state.settings().reservations.enabled
                    && self.state.is_within_caps(
                        partition_id,
                        &self.state.reservations_in(partition_id),
                        None,
                    ))
            {
                self.revoke(junior);
            }
        }
    }

    /// Ends a reservation, and keeps its work from taking another at once.
    pub(super) fn suspend_reservation(&mut self, id: HoldId) {
        let spots = self.state.holds().get(id).into_iter().flat_map(Hold::spots);
        for pod in spots.map(|(pod, _)| pod).collect::<Vec<_>>() {
            self.state.attempts_mut(pod).reservation_backoff.rests_until =
                Some(self.state.now() + self.state.settings().max_backoff);
        }
        self.revoke(id);
    }
}
