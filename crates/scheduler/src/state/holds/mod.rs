//! Room that is held for waiting pods.
//!
//! A hold places a copy of the pod on a node in the snapshot, where it may overlap with pods that have yet to
//! leave. Other pods see the copy as they see any pod, so holds add no cost to their scheduling. Work that may take
//! the room anyway is tried again with the copies lifted off.

mod admitted;
mod backfill;
mod nominations;
mod reservations;

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::SystemTime;

use bayplan_framework::model::{Lifecycle, Name, Pod, Uid};
use bayplan_framework::plugin::Change;
use bayplan_framework::snapshot::{PartitionId, PlacedId};
use bayplan_resources::Amount;
use foldhash::HashMap;

use self::backfill::Borrowers;
pub(crate) use self::reservations::{Firmness, Reservation, Seniority};
use super::State;
use super::gangs::GangId;
use super::ledger::{AmountsByApplication, Counting};
use super::pods::{Pending, Phase, PodId};
use super::queues::QueueId;
use super::run_times::Estimate;
use super::work::Work;
use crate::api::{EvictionCause, HoldKind};

/// Names a hold. An older hold has a lower id, and none is reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct HoldId(u64);

/// Why room is held.
#[derive(Debug)]
pub(crate) enum HoldPurpose {
    /// It is a gang member's, and counts toward the gang's minimum.
    Member,
    /// It is what a gang was admitted with and has not taken.
    QuotaReservation,
    /// These victims are being evicted to make room for the holder.
    Preemption(Vec<Uid>, EvictionCause),
    /// It is the next place of this pod, which is being moved. The holder is its replacement, or a stand-in for that.
    Move(Uid),
    /// The holder has waited long enough to take the room as it frees up.
    Reservation(Reservation),
}

/// All that is held for one pod, or for the members of a gang that start together.
#[derive(Debug)]
pub(crate) struct Hold {
    pub(crate) purpose: HoldPurpose,
    spots: Vec<Spot>,
    /// The room on nodes of a [`QuotaReservation`](HoldPurpose::QuotaReservation), whose one pod stands for many.
    pieces: Vec<HeldCopy>,
    /// What its pods are promised under their limits.
    pub(crate) promises: AmountsByApplication,
    pub(crate) partition_id: PartitionId,
    pub(crate) queue: QueueId,
    pub(crate) priority: i32,
    /// The nodes whose changes may affect it.
    pub(crate) watched: BTreeSet<Name>,
    /// So many of its first victims are known to have gone. Each that goes must not cost a look at all before it.
    victims_gone: Cell<usize>,
}

/// One pod's part of a hold.
#[derive(Debug)]
struct Spot {
    pod: PodId,
    /// `None` if only quota is held.
    copy: Option<HeldCopy>,
}

/// A node, and the copy of a pod that keeps room on it.
type HeldCopy = (Name, PlacedId, Arc<Pod>);

impl Hold {
    pub(crate) fn first_pod(&self) -> PodId {
        self.spots[0].pod
    }

    pub(crate) fn reservation(&self) -> Option<&Reservation> {
        if let HoldPurpose::Reservation(reservation) = &self.purpose { Some(reservation) } else { None }
    }

    pub(crate) fn kind(&self) -> HoldKind {
        match &self.purpose {
            HoldPurpose::Reservation(Reservation { firmness: Firmness::Steering, .. }) => HoldKind::Steering,
            HoldPurpose::Reservation(_) => HoldKind::Reservation,
            HoldPurpose::Preemption(..) => HoldKind::Preemption,
            HoldPurpose::Member => HoldKind::Member,
            HoldPurpose::Move(_) => HoldKind::Move,
            HoldPurpose::QuotaReservation => HoldKind::Admission,
        }
    }

    fn held_copies(&self) -> impl Iterator<Item = &HeldCopy> {
        self.spots.iter().filter_map(|spot| spot.copy.as_ref()).chain(&self.pieces)
    }

    /// What it keeps on each node beyond its [spots](Self::spots).
    pub(crate) fn pieces(&self) -> impl Iterator<Item = (&Name, &Arc<Amount>)> {
        self.pieces.iter().map(|(node, _, copy)| (node, copy.shape.requests.actual()))
    }

    /// The copies of its pods in the snapshot, each with its node.
    pub(crate) fn copies(&self) -> impl Iterator<Item = (&Name, PlacedId)> {
        self.held_copies().map(|(node, placed, _)| (node, *placed))
    }

    /// Its pods, each with the node that is held for it if one is.
    pub(crate) fn spots(&self) -> impl ExactSizeIterator<Item = (PodId, Option<&Name>)> {
        self.spots.iter().map(|spot| (spot.pod, spot.copy.as_ref().map(|(node, ..)| node)))
    }
}

/// All holds, indexed by purpose and by node.
#[derive(Debug, Default)]
pub(crate) struct Holds {
    pub(crate) all: BTreeMap<HoldId, Hold>,
    pub(crate) preemptions: BTreeSet<HoldId>,
    pub(crate) reservations: BTreeSet<HoldId>,
    pub(crate) moves: BTreeSet<HoldId>,
    with_pieces: BTreeSet<HoldId>,
    by_node: HashMap<Name, BTreeSet<HoldId>>,
    pub(crate) borrowers: Borrowers,
    /// Numbers the holds.
    made: u64,
    /// How many stand-ins have their room, and so are not in the scheduling queue.
    pub(crate) stand_ins: usize,
}

impl Holds {
    pub(crate) fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// The nodes on which anything is held or awaited, in no particular order.
    pub(crate) fn nodes(&self) -> impl Iterator<Item = &Name> {
        self.by_node.keys()
    }

    /// On how many nodes anything is held or awaited.
    pub(crate) fn node_count(&self) -> usize {
        self.by_node.len()
    }

    /// The holds that work other than a node's agent may come to pass.
    pub(crate) fn passable(&self) -> impl Iterator<Item = HoldId> {
        self.reservations.iter().chain(&self.preemptions).chain(&self.moves).chain(&self.with_pieces).copied()
    }

    pub(crate) fn get(&self, id: HoldId) -> Option<&Hold> {
        self.all.get(&id)
    }

    /// The hold that keeps room for a pod.
    pub(crate) fn of(&self, pending: &Pending) -> Option<&Hold> {
        self.get(pending.hold?.0)
    }

    /// Whether a pod has room as a member of a gang, and so counts toward the minimum.
    pub(crate) fn has_room(&self, pending: &Pending) -> bool {
        self.of(pending).is_some_and(|hold| matches!(hold.purpose, HoldPurpose::Member))
    }

    /// Whether `node` has any hold other than this pod's.
    pub(crate) fn has_other_on(&self, node: &str, pending: &Pending) -> bool {
        let pods_hold = pending.hold.map(|(id, _)| id);
        self.by_node.get(node).is_some_and(|ids| ids.iter().any(|id| Some(*id) != pods_hold))
    }

    /// The node that is held for a pod, and the copy on it.
    pub(crate) fn spot_of<'a>(&'a self, pending: &Pending) -> Option<(&'a Name, PlacedId)> {
        let (id, index) = pending.hold?;
        self.get(id)?.spots[index].copy.as_ref().map(|(node, placed, _)| (node, *placed))
    }

    /// When the room that is reserved for a pod should be free.
    pub(crate) fn estimate_for(&self, pending: &Pending) -> Option<Estimate> {
        self.of(pending)?.reservation()?.announced
    }

    /// The node that a plan's victims are leaving for a pod.
    pub(crate) fn planned_node_of<'a>(&'a self, pending: &Pending) -> Option<&'a Name> {
        let (node, _) = self.spot_of(pending)?;
        matches!(self.of(pending)?.purpose, HoldPurpose::Preemption(..) | HoldPurpose::Move(_))
            .then_some(node)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (HoldId, &Hold)> {
        self.all.iter().map(|(id, hold)| (*id, hold))
    }

    /// The holds that keep or await room on `node`.
    pub(crate) fn on<'a>(&'a self, node: &str) -> impl Iterator<Item = HoldId> + use<'a> {
        self.by_node.get(node).into_iter().flatten().copied()
    }
}

/// What the end of a hold has freed.
pub(crate) struct Released {
    /// The partition in which another reservation may be made now.
    pub(crate) vacancy: Option<PartitionId>,
    /// Each has yet to be [vacated](State::vacate).
    pub(crate) freed: Vec<FreedCopy>,
    /// The nodes on which its room has passed to the pod itself, or to a new hold.
    pub(crate) kept_on: Vec<Name>,
}

/// A copy that an ended hold has left on a node.
pub(crate) struct FreedCopy(HeldCopy);

impl State {
    /// Takes a copy off its node. Each change must be announced before the next, since what it frees is worked out from
    /// the node as it then is.
    pub(crate) fn vacate(&mut self, FreedCopy((node, placed, copy)): FreedCopy) -> Change {
        self.snapshot.unplace(placed);
        Change::Pod { node, old: Some(copy), new: None }
    }

    /// How many of a hold's pods are stand-ins that have their room.
    fn stand_ins_in(&self, hold: &Hold) -> usize {
        let has_room = matches!(
            hold.purpose,
            HoldPurpose::Member | HoldPurpose::QuotaReservation | HoldPurpose::Move(_)
        );
        hold.spots.iter().filter(|spot| has_room && self.pods.pending[spot.pod].stand_in.is_some()).count()
    }

    /// The node on which a gang's member has room.
    pub(crate) fn room_of(&self, id: PodId) -> Option<&Name> {
        let pending = &self.pods.pending[id];
        self.holds.spot_of(pending).filter(|_| self.holds.has_room(pending)).map(|(node, _)| node)
    }

    /// The preemption holds and reservations of a gang's members.
    pub(crate) fn planned_holds_of(&self, gang: GangId) -> impl Iterator<Item = HoldId> {
        let is_member =
            move |spot: &Spot| self.gangs.of(&self.pods.pending[spot.pod].submission) == Some(gang);
        let planned = self.holds.preemptions.iter().chain(&self.holds.reservations).copied();
        planned.filter(move |id| self.holds.all[id].spots.first().is_some_and(is_member))
    }

    /// Another pod of the hold that this pod is in.
    pub(crate) fn other_pod_in_hold(&self, id: PodId) -> Option<PodId> {
        self.holds.of(&self.pods.pending[id])?.spots.iter().map(|spot| spot.pod).find(|pod| *pod != id)
    }

    /// How a waiting pod that is not gated counts, given its hold or nomination.
    pub(crate) fn counting_of(&self, id: PodId) -> Counting {
        let pending = &self.pods.pending[id];
        match self.holds.of(pending).map(|hold| &hold.purpose) {
            Some(HoldPurpose::Member | HoldPurpose::Preemption(..) | HoldPurpose::Move(_)) => {
                Counting::Promised
            }
            Some(HoldPurpose::QuotaReservation | HoldPurpose::Reservation(_)) => Counting::Reserved,
            None if pending.pod().nominated_node.is_some() => Counting::Promised,
            None => Counting::Asking,
        }
    }

    /// Updates a pod's account after a change to its hold or nomination.
    pub(super) fn update_counting(&mut self, id: PodId) {
        if self.pods.pending[id].entry.account.as_ref().is_some_and(|account| account.counting.is_waiting()) {
            self.set_counting(id, self.counting_of(id));
        }
        self.gangs.touch(&self.pods.pending[id].submission);
    }

    /// The room in each partition that would be free but for the holds.
    pub(crate) fn idle_room(&self) -> HashMap<PartitionId, Amount> {
        let mut held: HashMap<(PartitionId, &Name), Amount> = HashMap::default();
        for hold in self.holds.all.values() {
            for (node, _, copy) in hold.held_copies() {
                *held.entry((hold.partition_id, node)).or_default() += &**copy.shape.requests.actual();
            }
        }
        let mut idle: HashMap<PartitionId, Amount> = HashMap::default();
        for ((partition_id, node), held) in held {
            let Some(node) = self.snapshot.node_named(node) else { continue };
            let free = node.allocatable.saturating_sub(&node.requested().saturating_sub(&held));
            *idle.entry(partition_id).or_default() += &free.min_each(&held);
        }
        idle
    }

    /// Holds quota for waiting pods, and room on a node for each that is given one. Returns the pods' former holds, which the caller must remove.
    pub(crate) fn add_hold(
        &mut self,
        purpose: HoldPurpose,
        places: &[(PodId, Option<Name>)],
        also_watched: &[Name],
    ) -> BTreeSet<HoldId> {
        let queue = places.first().and_then(|(id, _)| self.pods.pending[*id].entry.application());
        let Some(queue) = queue.map(|application| self.ledger[application].queue) else {
            return BTreeSet::new();
        };
        let former: BTreeSet<_> =
            places.iter().filter_map(|(id, _)| Some(self.pods.pending[*id].hold?.0)).collect();
        self.holds.made += 1;
        let (id, partition_id) = (HoldId(self.holds.made), self.ledger.queues[queue].partition_id);
        let watched = also_watched.iter().cloned().collect();
        let (spots, promises) = (Vec::with_capacity(places.len()), AmountsByApplication::default());
        let mut hold = Hold {
            purpose,
            spots,
            pieces: Vec::new(),
            promises,
            partition_id,
            queue,
            priority: i32::MAX,
            watched,
            victims_gone: Cell::new(0),
        };
        for (index, (pod, node)) in places.iter().enumerate() {
            let pending = &mut self.pods.pending[*pod];
            pending.hold = Some((id, index));
            hold.priority = hold.priority.min(pending.pod().shape.priority);
            pending
                .entry
                .account
                .iter()
                .for_each(|account| hold.promises.add(account.application, &account.size));
            let copy = node.as_ref().map(|node| {
                let mut copy = Pod::clone(pending.pod());
                copy.lifecycle = Lifecycle::Expected;
                // A copy with no node may never start: anti-affinity counts it, but affinity does not rely on it.
                copy.node = matches!(hold.purpose, HoldPurpose::Member).then(|| node.clone());
                let copy = Arc::new(copy);
                hold.watched.insert(node.clone());
                (node.clone(), self.snapshot.place(Arc::clone(&copy), node), copy)
            });
            hold.spots.push(Spot { pod: *pod, copy });
        }
        hold.watched
            .iter()
            .for_each(|node| _ = self.holds.by_node.entry(node.clone()).or_default().insert(id));
        _ = match hold.purpose {
            HoldPurpose::Preemption(..) => self.holds.preemptions.insert(id),
            HoldPurpose::Reservation(_) => self.holds.reservations.insert(id),
            HoldPurpose::Move(_) => self.holds.moves.insert(id),
            HoldPurpose::Member | HoldPurpose::QuotaReservation => false,
        };
        self.holds.stand_ins += self.stand_ins_in(&hold);
        self.holds.all.insert(id, hold);
        for (pod, _) in places {
            self.update_counting(*pod);
        }
        former
    }

    /// Ends a hold, and returns what that frees.
    pub(crate) fn remove_hold(&mut self, id: HoldId) -> Option<Released> {
        let hold = self.holds.all.remove(&id)?;
        self.holds.stand_ins -= self.stand_ins_in(&hold);
        self.holds.preemptions.remove(&id);
        self.holds.moves.remove(&id);
        self.holds.with_pieces.remove(&id);
        let vacancy = self.holds.reservations.remove(&id).then_some(hold.partition_id);
        for node in &hold.watched {
            if self.holds.by_node.get_mut(node).is_some_and(|ids| ids.remove(&id) && ids.is_empty()) {
                self.holds.by_node.remove(node);
            }
        }
        let (mut freed, mut kept_on) = (Vec::new(), Vec::new());
        for Spot { pod, copy } in hold.spots {
            if self.pods.pending[pod].hold.take_if(|(current, _)| *current == id).is_some() {
                self.update_counting(pod);
            }
            let Some((node, placed, copy)) = copy else { continue };
            // Room that has passed to the pod itself, or to its new hold, is not free, so it wakes no pod.
            let pending = &self.pods.pending[pod];
            let is_kept = self.holds.spot_of(pending).is_some_and(|(new_node, _)| *new_node == node)
                || matches!(&pending.phase, Phase::Assumed(assumed) if assumed.node == node);
            if is_kept {
                self.snapshot.unplace(placed);
                kept_on.push(node);
            } else {
                freed.push(FreedCopy((node, placed, copy)));
            }
        }
        freed.extend(hold.pieces.into_iter().map(FreedCopy));
        Some(Released { vacancy, freed, kept_on })
    }

    /// `Some` while a victim of the work is terminating and not stuck, with the time from which it would be, if
    /// known.
    #[expect(clippy::option_option, reason = "a victim may have no deadline")]
    pub(crate) fn awaited_victim(&self, work: &Work) -> Option<Option<SystemTime>> {
        let (victims, gone) = work.holds.iter().filter_map(|id| self.holds.get(*id)).find_map(|hold| {
            let victims = match &hold.purpose {
                HoldPurpose::Preemption(victims, _) => victims.as_slice(),
                HoldPurpose::Move(victim) => std::slice::from_ref(victim),
                _ => return None,
            };
            Some((victims, &hold.victims_gone))
        })?;
        let has_gone = |uid: &&Uid| self.submission_of(uid).is_none();
        gone.set(gone.get() + victims[gone.get()..].iter().take_while(has_gone).count());
        let mut leaving = victims[gone.get()..].iter().filter_map(|uid| self.submission_of(uid));
        leaving
            .find(|victim| victim.pod.is_terminating() && !self.is_stuck(victim))
            .map(|victim| self.stuck_from(victim))
    }
}
