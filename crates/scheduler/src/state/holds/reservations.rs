//! Reservations, the caps on them, and the room that they lend.

use std::cmp::Reverse;
use std::time::SystemTime;

use bayplan_framework::model::{Lifecycle, Name, Uid};
use bayplan_framework::snapshot::PartitionId;
use bayplan_resources::{Amount, Share};
use foldhash::HashMap;

use super::{Hold, HoldId, HoldPurpose};
use crate::api::{Consent, EvictionMode, LONGEST_DELAY, Submission};
use crate::state::State;
use crate::state::pods::{Pending, PodId, PodOnNode};
use crate::state::queues::Claimant;
use crate::state::work::Work;

/// The order in which work gets reservations; lower goes first. By priority, then by how long it has waited.
pub(crate) type Seniority = (Reverse<i32>, SystemTime, SystemTime, Name, PodId);

/// The pods that run on lent room, each with the first pods of the work that the room is reserved for.
pub(crate) type Borrowers = HashMap<Uid, Vec<Uid>>;

/// The progress of work that holds room as it frees up.
#[derive(Clone, Debug)]
pub(crate) struct Reservation {
    /// The first pod of the work.
    pub(crate) head: Uid,
    pub(crate) seniority: Seniority,
    /// When the pods in its way should have ended, if all have declared a run time.
    pub(crate) start: Option<SystemTime>,
    /// The estimated start that the pods' owners were told.
    pub(crate) announced: Option<SystemTime>,
    /// The fewest pods that have been in its way.
    pub(crate) fewest: usize,
    /// When it last came nearer to its start, or had that in sight.
    pub(crate) progressed: SystemTime,
    /// When it was last planned.
    pub(crate) planned: SystemTime,
    /// The scheduling queue's progress count at that time.
    pub(crate) planned_at_progress: u64,
}

impl State {
    /// Whether these reservations, and a new one of the size `newcomer`, stay within the partition's caps.
    pub(crate) fn is_within_caps(
        &self,
        partition_id: PartitionId,
        holders: &[(Seniority, HoldId)],
        newcomer: Option<&Amount>,
    ) -> bool {
        let settings = &self.settings.reservations;
        let held = holders.iter().map(|(_, id)| self.holds.all[id].promises.total()).chain(newcomer.cloned());
        let share = held.sum::<Amount>().dominant_share(&self.ledger.queues.usable(partition_id));
        holders.len() + usize::from(newcomer.is_some()) <= settings.max_holders.get()
            && (settings.max_percent >= 100 || share <= Share::new(settings.max_percent.into(), 100))
    }

    pub(crate) fn seniority(&self, work: &Work) -> Seniority {
        let (head, pod) = (&self.pods.pending[work.head], self.pods.pending[work.head].pod());
        (Reverse(work.priority), head.first_seen, pod.created, pod.name.clone(), work.head)
    }

    /// A partition's reservations, the most senior first.
    pub(crate) fn reservations_in(&self, partition_id: PartitionId) -> Vec<(Seniority, HoldId)> {
        let holds = self.holds.reservations.iter().map(|id| (*id, &self.holds.all[id]));
        let mut all: Vec<_> = holds
            .filter_map(|(id, hold)| match &hold.purpose {
                HoldPurpose::Reservation(reservation) if hold.partition_id == partition_id => {
                    Some((reservation.seniority.clone(), id))
                }
                _ => None,
            })
            .collect();
        all.sort_unstable();
        all
    }

    /// Whether `work` is within its queue's entitlement, and the holder is not.
    pub(crate) fn is_more_entitled(&self, work: &Work, hold: &Hold) -> bool {
        let queues = &self.ledger.queues;
        let (claimant, holder) = (self.claimant(work), Claimant::judged_in_all(hold.promises.total()));
        let sides = [queues.side(work.queue, hold.queue), queues.side(hold.queue, work.queue)];
        let (claims, holders_claims) = (claimant.against(&sides[0]), holder.against(&sides[1]));
        let is_guaranteed_there = |claims| {
            let mut flavors =
                hold.copies().filter_map(|(node, _)| self.ledger.class_of(hold.partition_id, node)?.flavor());
            queues.flavors().next().is_some()
                && flavors.any(|flavor| queues.is_within_flavor_guarantee(claims, flavor))
        };
        let is_owed = |claims| queues.check_owed(claims, |_| false).is_ok();
        !is_guaranteed_there(holders_claims)
            && (is_guaranteed_there(claims) || (is_owed(claims) && !is_owed(holders_claims)))
    }

    /// Whether `work` may backfill a reservation: each pod ends before that starts, or agrees to be evicted.
    pub(crate) fn lends(&self, hold: &Hold, work: &Work) -> bool {
        let HoldPurpose::Reservation(reservation) = &hold.purpose else { return false };
        self.settings.reservations.backfill
            && work.members.iter().map(|id| &self.pods.pending[*id]).all(
                |Pending { submission, entry, .. }| {
                    let end = submission.max_runtime.map(|runtime| self.now + runtime.min(LONGEST_DELAY));
                    (submission.consent == Consent::Eager
                        && !entry.is_protected()
                        && !self.spares_namespace(hold.partition_id, submission)
                        && self.settings.brakes.evictions == EvictionMode::On)
                        || end.zip(reservation.start).is_some_and(|(end, start)| end <= start)
                },
            )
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
            Consent::Silent | Consent::Reluctant => placed_pod.declared_end(),
            Consent::Refused => None,
        }
    }

    /// Whether what is free on a node, reservations aside, has room for the smallest member of `work`.
    pub(crate) fn has_idle_room_for(&self, work: &Work, node: &str) -> bool {
        let Some((node, last)) = self.snapshot.node_named(node).zip(work.members.last()) else {
            return false;
        };
        let copies = node
            .pods()
            .filter(|pod| pod.lifecycle == Lifecycle::Expected)
            .map(|pod| &**pod.pod().shape.requests.actual());
        let free = node.allocatable.saturating_sub(&node.requested().saturating_sub(&copies.sum()));
        self.pods.pending[*last].pod().shape.requests.actual().fits_in(&free)
    }

    /// Whether any reserved room could be lent to `work`, if that were short enough.
    pub(crate) fn has_room_to_lend(&self, work: &Work) -> bool {
        let holds = self.holds.reservations.iter().map(|id| &self.holds.all[id]);
        let is_dated = |hold: &&Hold| matches!(&hold.purpose, HoldPurpose::Reservation(reservation) if reservation.start.is_some());
        let mut nodes = holds.filter(is_dated).flat_map(|hold| &hold.watched);
        self.settings.reservations.backfill && nodes.any(|node| self.has_idle_room_for(work, node))
    }

    /// The first pods of the work for which `lending` is held.
    pub(crate) fn lenders(&self, lending: &[HoldId]) -> Vec<Uid> {
        let head = |id| match &self.holds.get(id)?.purpose {
            HoldPurpose::Reservation(reservation) => Some(reservation.head.clone()),
            _ => None,
        };
        lending.iter().copied().filter_map(head).collect()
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
