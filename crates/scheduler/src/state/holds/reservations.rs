//! Reservations, and the caps on them.

use std::cmp::Reverse;
use std::time::SystemTime;

use bayplan_framework::model::{Name, Uid};
use bayplan_framework::snapshot::PartitionId;
use bayplan_resources::{Amount, Share};

use super::{Hold, HoldId, HoldPurpose};
use crate::api::HoldKind;
use crate::state::State;
use crate::state::node_classes::suits_node;
use crate::state::pods::PodId;
use crate::state::queues::Claimant;
use crate::state::run_times::Estimate;
use crate::state::work::Work;

/// So many reservations of a partition may be [extra](Reservation::is_extra).
const MOST_EXTRA: usize = 16;

/// The order in which work gets reservations; lower goes first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Seniority {
    priority: Reverse<i32>,
    /// A gang that runs and lacks a member wastes its other nodes while it waits.
    is_urgent: Reverse<bool>,
    place_in_line: SystemTime,
    first_seen: SystemTime,
    name: Name,
    head: PodId,
}

impl Seniority {
    pub(crate) fn head(&self) -> PodId {
        self.head
    }

    pub(crate) fn is_urgent(&self) -> bool {
        self.is_urgent.0
    }
}

/// How firmly a reservation keeps its room from work of its own priority. Lower priorities may only borrow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Firmness {
    /// Other work uses the room if it has no other.
    Steering,
    /// Other work uses the room if it should end in time, or has the higher response ratio.
    Firm,
    /// Since this time, only if it should end before the pods that were there already.
    Overdue(SystemTime),
    /// Other work may only borrow the room.
    Strict,
}

/// The progress of work that holds room as it frees up.
#[derive(Clone, Debug)]
pub(crate) struct Reservation {
    /// The first pod of the work.
    pub(crate) head: Uid,
    pub(crate) seniority: Seniority,
    pub(crate) firmness: Firmness,
    /// Whether it does not count toward the cap on holders, since none of them had a node that its work could use.
    pub(crate) is_extra: bool,
    /// When the pods in its way should have ended, if all have declared a run time.
    pub(crate) start: Option<SystemTime>,
    /// Otherwise, until when work may use its room on the strength of learnt run times.
    pub(crate) idle_until: Option<SystemTime>,
    /// The estimated start that the pods' owners were told.
    pub(crate) announced: Option<Estimate>,
    /// Whether a service's pod is in its way. Only then does it lapse.
    pub(crate) awaits_service: bool,
    /// The fewest pods that have been in its way.
    pub(crate) fewest: usize,
    /// When it last came nearer to its start, or waited for no service.
    pub(crate) progressed: SystemTime,
    /// When it was last planned.
    pub(crate) planned: SystemTime,
    /// When it is to be planned again, even if nothing happens.
    pub(crate) review_at: Option<SystemTime>,
    /// The scheduling queue's progress count when it was last planned.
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
        self.counted_holders(holders) + usize::from(newcomer.is_some())
            <= self.settings.reservations.max_holders.get()
            && self.is_within_percentage(partition_id, holders, newcomer)
    }

    /// How many of these reservations count toward the cap on holders.
    pub(crate) fn counted_holders(&self, holders: &[(Seniority, HoldId)]) -> usize {
        let reservations = holders.iter().filter_map(|(_, id)| self.holds.all[id].reservation());
        reservations.filter(|reservation| !reservation.is_extra).count()
    }

    /// Whether work may hold room though the holders' places are taken, because they all wait for other nodes. Else
    /// those that wait weeks for one GPU model would leave work on another with no protection.
    pub(crate) fn may_hold_extra(&self, work: &Work, size: &Amount) -> bool {
        let (holders, shape) =
            (self.reservations_in(work.partition_id), &self.pods.pending[work.head].pod().shape);
        let could_use = |node: &Name| {
            let node = self.snapshot.node_named(node);
            node.is_some_and(|node| {
                suits_node(shape, &node) && shape.requests.actual().fits_in(&node.allocatable)
            })
        };
        let is_rival = |hold: &Hold| {
            hold.watched.iter().any(could_use) || (hold.watched.is_empty() && hold.queue == work.queue)
        };
        let counted = self.counted_holders(&holders);
        counted >= self.settings.reservations.max_holders.get()
            && holders.len() - counted < MOST_EXTRA
            && !holders.iter().any(|(_, id)| is_rival(&self.holds.all[id]))
            && self.is_within_percentage(work.partition_id, &holders, Some(size))
    }

    fn is_within_percentage(
        &self,
        partition_id: PartitionId,
        holders: &[(Seniority, HoldId)],
        newcomer: Option<&Amount>,
    ) -> bool {
        let most = self.settings.reservations.max_percent;
        let held = holders.iter().map(|(_, id)| self.holds.all[id].promises.total()).chain(newcomer.cloned());
        most >= 100
            || held.sum::<Amount>().dominant_share(&self.ledger.queues.usable(partition_id))
                <= Share::new(most.into(), 100)
    }

    pub(crate) fn seniority(&self, work: &Work) -> Seniority {
        self.seniority_of(work.head, work.priority, work.is_urgent)
    }

    pub(crate) fn seniority_of(&self, head: PodId, priority: i32, is_urgent: bool) -> Seniority {
        let pending = &self.pods.pending[head];
        Seniority {
            priority: Reverse(priority),
            is_urgent: Reverse(is_urgent),
            place_in_line: self.place_in_line(head),
            first_seen: pending.first_seen,
            name: pending.pod().name.clone(),
            head,
        }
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

    /// The waiting pods that an earlier scheduler has told of a hold, the most senior first.
    pub(crate) fn former_holders(&self) -> Vec<(PodId, HoldKind)> {
        let without_hold = self.pods.pending.iter().filter(|(_, pending)| pending.hold.is_none());
        let told = without_hold.filter_map(|(id, pending)| Some((id, pending.submission.earlier_hold?)));
        // Steering has gathered no room, so it is no reason to go before others.
        let mut told: Vec<_> = told.filter(|(_, kind)| *kind != HoldKind::Steering).collect();
        told.sort_by_cached_key(|(id, _)| {
            self.seniority_of(*id, self.pods.pending[*id].pod().shape.priority, false)
        });
        told
    }
}
