//! The idle room of reservations, and who may use it meanwhile.

use std::time::SystemTime;

use bayplan_framework::model::{Lifecycle, Uid};
use bayplan_framework::snapshot::PartitionId;
use bayplan_resources::Amount;
use foldhash::HashMap;
use smallvec::SmallVec;

use super::{Firmness, Hold, HoldId};
use crate::api::{Consent, EvictionMode, Submission};
use crate::state::State;
use crate::state::pods::{Pending, PodId, PodOnNode};
use crate::state::work::Work;

/// The pods that run on lent room, each with the first pods of the work that the room is reserved for.
pub(crate) type Borrowers = HashMap<Uid, Vec<Uid>>;

impl State {
    /// Whether `work` may borrow from a reservation: each pod has declared that it ends before that starts, or agrees
    /// to be evicted. The holder may take the room back.
    pub(crate) fn lends(&self, hold: &Hold, work: &Work) -> bool {
        let Some(reservation) = hold.reservation() else { return false };
        let may_borrow = |id: &PodId| {
            let Pending { submission, entry, .. } = &self.pods.pending[*id];
            let end = self.declared_runtime(*id).map(|runtime| self.now + runtime);
            (submission.consent == Consent::Eager
                && !entry.is_protected()
                && !self.spares_namespace(hold.partition_id, submission)
                && self.settings.brakes.evictions == EvictionMode::On)
                || end.zip(reservation.start).is_some_and(|(end, start)| end <= start)
        };
        self.settings.reservations.backfill && work.members.iter().all(may_borrow)
    }

    /// Whether `work` should have ended before a reservation's room is complete, as far as learnt run times tell. It
    /// may then use the idle room, and keeps it if that turns out wrong.
    pub(crate) fn should_end_in_time(&self, hold: &Hold, work: &Work) -> bool {
        let Some(until) = hold.reservation().and_then(|reservation| reservation.idle_until) else {
            return false;
        };
        let ends_in_time = |id: &PodId| self.likely_runtime(*id).is_some_and(|run| self.now + run <= until);
        self.settings.reservations.backfill && work.members.iter().all(ends_in_time)
    }

    /// Whether any reserved room is idle and could go to `work`, if that were short enough or had nowhere else to go.
    pub(crate) fn has_room_to_lend(&self, work: &Work) -> bool {
        let is_open = |hold: &&Hold| {
            hold.reservation().is_some_and(|reservation| {
                !matches!(reservation.firmness, Firmness::Strict)
                    || (reservation.start.is_some() && self.settings.reservations.backfill)
            })
        };
        let holds = self.holds.reservations.iter().map(|id| &self.holds.all[id]);
        holds.filter(is_open).flat_map(|hold| &hold.watched).any(|node| self.has_idle_room_for(work, node))
    }

    /// Whether any room is idle for the reservations of other work, and enough for a member of `work`.
    pub(crate) fn has_idle_reserved_room_for(&self, work: &Work) -> bool {
        let others = self.holds.reservations.iter().filter(|id| !work.holds.contains(id));
        others.flat_map(|id| &self.holds.all[id].watched).any(|node| self.has_idle_room_for(work, node))
    }

    /// The first pods of the work that could take its room back from `work`, among the holders of `holds`.
    pub(crate) fn lenders(&self, holds: &[HoldId], work: &Work) -> Vec<Uid> {
        let lending = holds.iter().filter_map(|id| self.holds.get(*id)).filter(|hold| self.lends(hold, work));
        lending.filter_map(|hold| Some(hold.reservation()?.head.clone())).collect()
    }

    /// Whether the pod is in a namespace whose pods are never victims.
    pub(crate) fn spares_namespace(&self, partition_id: PartitionId, submission: &Submission) -> bool {
        self.ledger.queues[partition_id]
            .catalog
            .settings
            .preemption
            .spared_namespaces
            .contains(&submission.pod.namespace)
    }

    /// From when a pod could be evicted to give back lent room, if it or its gang had borrowed any.
    pub(crate) fn yields_from(&self, placed_pod: &PodOnNode<'_>) -> Option<SystemTime> {
        let partition_id = self.ledger.queues[self.queue_of_pod(placed_pod)?].partition_id;
        match placed_pod.consent() {
            _ if self.spares_namespace(partition_id, placed_pod.submission) => None,
            Consent::Eager => Some(self.now),
            Consent::Silent | Consent::Reluctant => self.declared_end(placed_pod),
            Consent::Refused => None,
        }
    }

    /// Whether what is free on a node, reservations aside, has room for the smallest member of `work`.
    pub(crate) fn has_idle_room_for(&self, work: &Work, node: &str) -> bool {
        let Some((node, last)) = self.snapshot.node_named(node).zip(work.members.last()) else {
            return false;
        };
        let copies = node.pods().filter(|pod| pod.lifecycle == Lifecycle::Expected);
        let copies: SmallVec<[&Amount; 4]> = copies.map(|pod| &**pod.pod().shape.requests.actual()).collect();
        self.pods.pending[*last].pod().shape.requests.actual().iter().all(|(name, units)| {
            let held: u128 = copies.iter().map(|size| size.get(name)).sum();
            units
                <= node.allocatable.get(name).saturating_sub(node.requested().get(name).saturating_sub(held))
        })
    }

    /// From when `work`, or with `None` any work, may take back the room that it has lent to a pod.
    pub(crate) fn recallable_from(
        &self,
        placed_pod: &PodOnNode<'_>,
        work: Option<&Work>,
    ) -> Option<SystemTime> {
        let lenders = self.holds.borrowers.get(&placed_pod.submission.pod.uid)?;
        let is_lender = work.is_none_or(|work| lenders.contains(&self.pods.pending[work.head].pod().uid));
        self.yields_from(placed_pod).filter(|_| is_lender)
    }

    pub(crate) fn is_recallable(&self, placed_pod: &PodOnNode<'_>, work: Option<&Work>) -> bool {
        self.recallable_from(placed_pod, work).is_some_and(|from| from <= self.now)
    }

    /// Notes that a pod starts on room that is reserved for `lenders`.
    pub(crate) fn note_borrower(&mut self, id: PodId, lenders: &[Uid]) {
        self.holds.borrowers.insert(self.pods.pending[id].pod().uid.clone(), lenders.to_vec());
    }
}
